//! Operations that pick rows and put them together.

use rayon::prelude::*;

use super::simd::{Isa, axpy, prefetch_row, row, row_mut, vectorized};
use super::work::{add, contribute, for_owners, for_rows, sample_of, slot};
use crate::config::Pool;
use crate::ops::{Gradients, Rows, Tape, Tensor, Var, host};
use crate::par::carve;

/// Calls `add(i, the gradient's row rows[i])` for every `i`, in order for any one row.
pub fn scatter(
    gradients: &mut Gradients,
    var: Var,
    shape: [usize; 2],
    rows: &[u32],
    add: impl Fn(usize, &mut [f32]) + Sync,
) {
    let Some((total, fresh)) = slot(gradients, var, shape) else { return };
    let cols = shape[1];
    if fresh {
        for_rows(total, 1, |_, total| total.fill(0.0));
    }
    for_owners(total, cols, rows.len() * cols, sample_of(rows).copied().collect(), |own, total| {
        for (i, row) in rows.iter().enumerate().filter(|(_, row)| own.contains(row)) {
            add(i, row_mut(total, (row - own.start) as usize, cols));
        }
    });
}

pub fn gather(isa: Isa, tape: &mut Tape, x: Tensor, rows: &Rows) -> Tensor {
    let (listed, input, [count, cols], var) = (&rows.host().items[..], x.host(), x.shape(), x.var);
    if listed.iter().copied().eq(0..count as u32) {
        return x;
    }
    let mut y = host::dirty(listed.len(), cols);
    for_rows(y.host_mut(), cols, |first, y| {
        for (i, y) in (first..).zip(y.chunks_exact_mut(cols)) {
            prefetch_row(input, listed[(i + 8).min(listed.len() - 1)], cols);
            y.copy_from_slice(row(input, listed[i] as usize, cols));
        }
    });
    let rows = rows.clone();
    tape.record(y, &[var], move |gradient, gradients| {
        let g = gradient.host();
        scatter(gradients, var, [count, cols], &rows.host().items, |i, total| {
            vectorized!(isa, add(total, row(g, i, cols)))
        });
        Ok(())
    })
}

fn copy(from: &[f32], to: &mut [f32]) {
    for_rows(to, 1, |first, to| to.copy_from_slice(&from[first..][..to.len()]));
}

pub fn concat(isa: Isa, tape: &mut Tape, parts: Vec<Tensor>) -> Tensor {
    let (cols, (vars, counts)): (_, (Vec<_>, Vec<_>)) =
        (parts[0].cols, parts.iter().map(|part| (part.var, part.rows)).unzip());
    let mut y = host::dirty(counts.iter().sum(), cols);
    let spaces = carve(y.host_mut(), counts.iter().map(|count| count * cols));
    parts.iter().zip(spaces).for_each(|(part, space)| copy(part.host(), space));
    tape.record(y, &vars.clone(), move |gradient, gradients| {
        let mut rest = gradient.host();
        for (var, count) in vars.into_iter().zip(counts) {
            let own = rest.split_off(..count * cols).expect("the parts make up the whole");
            if var.needs_gradient() {
                let mut part = host::dirty(count, cols);
                copy(own, part.host_mut());
                contribute(isa, gradients, var, part);
            }
        }
        Ok(())
    })
}

pub fn pool(isa: Isa, tape: &mut Tape, x: Tensor, rows: &Rows, pool: Pool) -> Tensor {
    let (groups, input, [count, cols], var) = (rows.host(), x.host(), x.shape(), x.var);
    let share = move |members: usize| if pool == Pool::Mean { 1.0 / members as f32 } else { 1.0 };
    let mut y = host::zeros(groups.count(), cols);
    // For a maximum, the position in `rows` of the row that has it.
    let mut winners = vec![0; if pool == Pool::Max { groups.count() * cols } else { 0 }];
    let winner_rows = carve(&mut winners, vec![cols * usize::from(pool == Pool::Max); groups.count()]);
    y.host_mut().par_chunks_mut(cols).zip(winner_rows).enumerate().with_min_len(16).for_each(
        |(group, (y, winners))| {
            let members = groups.range(group);
            vectorized!(isa, |simd| for at in members.clone() {
                let x = row(input, groups.items[at] as usize, cols);
                if pool != Pool::Max {
                    axpy(simd, y, share(members.len()), x);
                    continue;
                }
                for ((most, winner), &x) in y.iter_mut().zip(&mut *winners).zip(x) {
                    let wins = at == members.start || x > *most || x.is_nan();
                    (*most, *winner) = if wins { (x, at as u32) } else { (*most, *winner) };
                }
            });
        },
    );
    let rows = rows.clone();
    tape.record(y, &[var], move |gradient, gradients| {
        let (groups, g) = (rows.host(), gradient.host());
        let group_of: Vec<_> =
            (0..groups.count()).flat_map(|group| groups.range(group).map(move |_| group)).collect();
        scatter(gradients, var, [count, cols], &groups.items, |at, total| {
            let (group, g) = (group_of[at], row(g, group_of[at], cols));
            vectorized!(isa, |simd| if pool == Pool::Max {
                for ((total, g), &winner) in total.iter_mut().zip(g).zip(&winners[group * cols..]) {
                    *total += if winner == at as u32 { *g } else { 0.0 };
                }
            } else {
                axpy(simd, total, share(groups.range(group).len()), g);
            });
        });
        Ok(())
    })
}
