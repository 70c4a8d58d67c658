//! The grouped linear map with gather, and its diagonal cousin.

use std::ops::Range;

use rayon::prelude::*;

use super::gemm::{Output, Packed, RowSet, Start, TILE, View, product, product_over_rows};
use super::simd::{Isa, axpy, dot, prefetch_row, row, row_mut, vectorized};
use super::work::{GRAIN, Partials, Piece, Share, pieces, rows_of, slot};
use crate::graph::{Lists, span};
use crate::ops::{Gradients, Rows, Tape, Tensor, Var, host};

/// Multiply-adds in a task: about 25 µs of work.
const TASK: usize = 1 << 20;
/// The most pieces that a weight's gradient is summed in, besides one per group.
const PARTIALS: usize = 64;

/// Which rows of `x` each group reads.
#[derive(Clone, Copy)]
pub(super) struct Groups<'a> {
    offsets: &'a [u32],
    rows: RowSet<'a>,
}

impl<'a> Groups<'a> {
    fn new(rows: Option<&'a Rows>, all: &'a [u32; 2]) -> Self {
        match rows.map(Rows::host) {
            Some(lists) => Self::of(lists),
            None => Self { offsets: all, rows: RowSet::first(all[1] as usize) },
        }
    }

    pub fn of(lists: &'a Lists) -> Self {
        Self { offsets: &lists.offsets, rows: RowSet::Listed(&lists.items) }
    }

    fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    fn pieces(&self, rows: usize) -> Vec<Piece> {
        pieces(self.offsets, rows.max(1), |i| i)
    }

    /// Calls `add(group, items, first row, rows)` for the items that read each block of the rows of
    /// `x`, group after group. So a block's gradient stays in the cache, and has one owner.
    pub fn scatter(
        &self,
        gradients: &mut Gradients,
        x: &Tensor,
        add: impl Fn(usize, Range<usize>, usize, &mut [f32]) + Sync,
    ) {
        let Some((total, fresh)) = slot(gradients, x.var, x.shape()) else { return };
        let used: Vec<_> = (0..self.count()).filter(|&group| !span(self.offsets, group).is_empty()).collect();
        // Long enough for an average group to fill a few tiles, yet leaving a block for every thread.
        let filling = 4 * TILE * used.len() * x.rows / self.rows.len().max(1);
        let block = filling
            .max(2 * GRAIN / x.cols)
            .min(x.rows.div_ceil(4 * rayon::current_num_threads()))
            .max(8 * TILE);
        let cols = x.cols;
        total.par_chunks_mut(block * cols).enumerate().share(|(at, total)| {
            if fresh {
                total.fill(0.0);
            }
            let (first, end) = (at * block, at * block + total.len() / cols);
            for &group in &used {
                let items = span(self.offsets, group);
                let position = |row: usize| match self.rows.slice(items.clone()) {
                    RowSet::Listed(rows) => items.start + rows.partition_point(|&r| (r as usize) < row),
                    RowSet::Run { .. } => row,
                };
                let items = position(first)..position(end);
                if !items.is_empty() {
                    add(group, items, first, total);
                }
            }
        });
    }

    /// The matrix of each group that has rows, as `fill` packs it.
    fn pack(
        &self,
        isa: Isa,
        weight: &Tensor,
        [depth, cols]: [usize; 2],
        fill: impl Fn(&mut Packed, &[f32]) + Sync,
    ) -> Vec<Option<Packed>> {
        let empty = |group| (!span(self.offsets, group).is_empty()).then(|| Packed::empty(isa, depth, cols));
        let mut packed: Vec<_> = (0..self.count()).map(empty).collect();
        let matrices = packed.par_iter_mut().zip(weight.host().par_chunks(depth * cols));
        matrices
            .with_min_len(GRAIN.div_ceil(depth * cols))
            .for_each(|(packed, matrix)| packed.iter_mut().for_each(|p| fill(p, matrix)));
        packed
    }
}

pub fn linear(
    isa: Isa,
    tape: &mut Tape,
    x: Tensor,
    rows: Option<&Rows>,
    weight: Tensor,
    bias: Option<Tensor>,
) -> Tensor {
    let (a, b, all) = (x.cols, weight.cols, [0, x.rows as u32]);
    let groups = Groups::new(rows, &all);
    assert_eq!(weight.rows, groups.count() * a);
    let task_rows =
        (TASK / (a * b.max(32))).max(8 * TILE).max(groups.rows.len() / 256).next_multiple_of(TILE);

    let mut y = host::dirty(groups.rows.len(), b);
    let packed = groups.pack(isa, &weight, [a, b], |packed, matrix| packed.fill(isa, matrix));
    let (input, biases, tasks) = (x.host(), bias.as_ref().map(Tensor::host), groups.pieces(task_rows));
    rows_of(y.host_mut(), &tasks, b).into_par_iter().zip(&tasks).share(|(y, piece)| {
        let start = biases.map_or(Start::Zero, |biases| Start::Bias(row(biases, piece.group, b)));
        let matrix = packed[piece.group].as_ref().expect("a piece's group has rows").all();
        let x = View::rows(input, a, groups.rows.slice(piece.items.clone()));
        product(isa, x, matrix, Output::all(y, b, start), &[]);
    });

    let (rows, bias) = (rows.cloned(), Var::of(bias.as_ref()));
    tape.record(y, &[x.var, weight.var, bias], move |gradient, gradients| {
        let (groups, input, g) = (Groups::new(rows.as_ref(), &all), x.host(), gradient.host());
        if weight.var.needs_gradient() || bias.needs_gradient() {
            let tasks =
                groups.pieces((2 * task_rows).max(groups.rows.len() / PARTIALS).next_multiple_of(128));
            let mut sums = Partials::new(&tasks, (a + usize::from(bias.needs_gradient())) * b);
            sums.parts().into_par_iter().zip(&tasks).share(|(sum, Piece { items, .. })| {
                let x = View::rows(input, a, groups.rows.slice(items.clone()));
                product_over_rows(isa, x, a, &g[items.start * b..items.end * b], b, sum, true);
            });
            sums.add_to(isa, gradients, weight.var, weight.shape(), groups.count(), 0);
            sums.add_to(isa, gradients, bias, [groups.count(), b], groups.count(), a * b);
        }
        if x.var.needs_gradient() {
            let packed = groups.pack(isa, &weight, [b, a], Packed::fill_transposed);
            groups.scatter(gradients, &x, |group, items, first, values| {
                let matrix = packed[group].as_ref().expect("the group has rows").all();
                let g = View::rows(g, b, RowSet::Run { first: items.start, len: items.len() });
                product(
                    isa,
                    g,
                    matrix,
                    Output { values, rows: groups.rows.slice(items), first, stride: a, start: Start::Itself },
                    &[],
                );
            });
        }
        Ok(())
    })
}

pub fn scale(isa: Isa, tape: &mut Tape, x: Tensor, rows: &Rows, vectors: Tensor, cols: usize) -> Tensor {
    const AHEAD: usize = 4;
    let (a, run, all) = (x.cols, x.cols / cols, [0; 2]);
    let isa = if run > 1 { isa.fitting(run) } else { isa };
    let (groups, listed) = (Groups::new(Some(rows), &all), &rows.host().items[..]);
    let mut y = host::dirty(listed.len(), cols);
    let (input, factors, tasks) = (x.host(), vectors.host(), groups.pieces(GRAIN.div_ceil(a)));
    rows_of(y.host_mut(), &tasks, cols).into_par_iter().zip(&tasks).share(|(y, piece)| {
        let vector = row(factors, piece.group, a);
        vectorized!(isa, |simd| for (i, y) in piece.items.clone().zip(y.chunks_exact_mut(cols)) {
            prefetch_row(input, listed[(i + AHEAD).min(listed.len() - 1)], a);
            let x = row(input, listed[i] as usize, a);
            if run == 1 {
                y.iter_mut().zip(x).zip(vector).for_each(|((y, x), v)| *y = x * v);
            } else {
                for (c, y) in y.iter_mut().enumerate() {
                    *y = dot(simd, row(x, c, run), row(vector, c, run));
                }
            }
        });
    });

    /// total += factors ⊙ g, with each value of `g` standing for a run of columns.
    #[inline(always)]
    fn spread<S: pulp::Simd>(simd: S, total: &mut [f32], factors: &[f32], g: &[f32], run: usize) {
        if run == 1 {
            total.iter_mut().zip(factors).zip(g).for_each(|((total, f), g)| *total += f * g);
        } else {
            for (c, &g) in g.iter().enumerate() {
                axpy(simd, row_mut(total, c, run), g, row(factors, c, run));
            }
        }
    }

    let rows = rows.clone();
    tape.record(y, &[x.var, vectors.var], move |gradient, gradients| {
        let (groups, listed) = (Groups::new(Some(&rows), &all), &rows.host().items[..]);
        let (input, factors, g) = (x.host(), vectors.host(), gradient.host());
        let tasks = groups.pieces(GRAIN.div_ceil(a).max(listed.len() / PARTIALS));
        let mut sums = Partials::new(&tasks, a);
        sums.parts().into_par_iter().zip(&tasks).share(|(sum, piece)| {
            sum.fill(0.0);
            vectorized!(isa, |simd| for i in piece.items.clone() {
                prefetch_row(input, listed[(i + AHEAD).min(listed.len() - 1)], a);
                spread(simd, sum, row(input, listed[i] as usize, a), row(g, i, cols), run);
            });
        });
        sums.add_to(isa, gradients, vectors.var, vectors.shape(), groups.count(), 0);
        groups.scatter(gradients, &x, |group, items, first, total| {
            vectorized!(isa, |simd| for i in items {
                spread(
                    simd,
                    row_mut(total, listed[i] as usize - first, a),
                    row(factors, group, a),
                    row(g, i, cols),
                    run,
                );
            });
        });
        Ok(())
    })
}
