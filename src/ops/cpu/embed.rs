//! The linear map of sparse rows.

use rayon::prelude::*;

use super::simd::{Isa, axpy, row, row_mut, vectorized};
use super::work::{add, contribute, for_owners, slot};
use crate::graph::span;
use crate::ops::{Bags, Rows, Tape, Tensor, host};
use crate::random::Dropout;

pub fn embed(
    isa: Isa,
    tape: &mut Tape,
    bags: &Bags,
    rows: Option<&Rows>,
    weight: Tensor,
    bias: Tensor,
    dropout: Dropout,
) -> Tensor {
    let (table, listed, cols) = (bags.host(), rows.map(|rows| &rows.host().items[..]), weight.cols);
    let count = listed.map_or(table.offsets.len() - 1, <[u32]>::len);
    let bag = |listed: Option<&[u32]>, i: usize| listed.map_or(i, |listed| listed[i] as usize);
    let mut y = host::dirty(count, cols);
    let (weights, biases) = (weight.host(), bias.host());
    y.host_mut().par_chunks_mut(32 * cols).enumerate().for_each(|(task, y)| {
        let mut terms = Vec::new();
        for (i, y) in (32 * task..).zip(y.chunks_exact_mut(cols)) {
            let entries = span(&table.offsets, bag(listed, i));
            kept(&mut terms, entries.map(|k| (k, table.columns[k], table.values[k])), dropout);
            y.copy_from_slice(biases);
            vectorized!(isa, |simd| add_rows(simd, y, weights, &terms));
        }
    });

    let (bags, rows, shape, vars) = (bags.clone(), rows.cloned(), weight.shape(), [weight.var, bias.var]);
    tape.record(y, &vars, move |gradient, gradients| {
        let (table, listed, g) =
            (bags.host(), rows.as_ref().map(|rows| &rows.host().items[..]), gradient.host());
        if let Some((total, fresh)) = slot(gradients, vars[0], shape) {
            let work = table.values.len() * count / table.offsets.len() * cols + total.len();
            for_owners(total, cols, work, |own, total| {
                if fresh {
                    total.fill(0.0);
                }
                let mut terms = Vec::new();
                for i in 0..count {
                    let entries = span(&table.offsets, bag(listed, i));
                    let position = |bound| {
                        entries.start + table.columns[entries.clone()].partition_point(|&c| c < bound)
                    };
                    let entries = position(own.start)..position(own.end);
                    kept(
                        &mut terms,
                        entries.map(|k| (k, table.columns[k] - own.start, table.values[k])),
                        dropout,
                    );
                    vectorized!(isa, |simd| add_to_rows(simd, total, row(g, i, cols), &terms));
                }
            });
        }
        let mut sum = host::zeros(1, cols);
        let total = sum.host_mut();
        vectorized!(isa, g.chunks_exact(cols).for_each(|g| add(total, g)));
        contribute(isa, gradients, vars[1], sum);
        Ok(())
    })
}

/// Lists the (row, factor) of the entries (item, row, value) that dropout keeps, without a branch.
#[inline(always)]
fn kept(
    terms: &mut Vec<(u32, f32)>,
    entries: impl ExactSizeIterator<Item = (usize, u32, f32)>,
    dropout: Dropout,
) {
    terms.resize(entries.len(), (0, 0.0));
    let mut len = 0;
    for (item, row, value) in entries {
        terms[len] = (row, value * dropout.scale);
        len += usize::from(!dropout.is_active() || dropout.keeps(item as u32));
    }
    terms.truncate(len);
}

/// Vectors of a row that are held in registers while the terms go by.
const HELD: usize = 8;

/// y += Σ factor · table[row]
#[inline(always)]
fn add_rows<S: pulp::Simd>(simd: S, y: &mut [f32], table: &[f32], terms: &[(u32, f32)]) {
    let (cols, run) = (y.len(), HELD * S::F32_LANES);
    let (whole, rest) = y.split_at_mut(cols - cols % run);
    for (at, y) in whole.chunks_exact_mut(run).enumerate() {
        let y = &mut S::as_mut_simd_f32s(y).0.as_chunks_mut::<HELD>().0[0];
        let mut sums = *y;
        for &(row, factor) in terms {
            let (x, factor) =
                (S::as_simd_f32s(&table[row as usize * cols + at * run..][..run]).0, simd.splat_f32s(factor));
            for v in 0..HELD {
                sums[v] = simd.mul_add_e_f32s(factor, x[v], sums[v]);
            }
        }
        *y = sums;
    }
    for &(at, factor) in if rest.is_empty() { &[] } else { terms } {
        axpy(simd, rest, factor, &row(table, at as usize, cols)[whole.len()..]);
    }
}

/// table[row] += factor · x, for each term
#[inline(always)]
fn add_to_rows<S: pulp::Simd>(simd: S, table: &mut [f32], x: &[f32], terms: &[(u32, f32)]) {
    for &(at, factor) in terms {
        axpy(simd, row_mut(table, at as usize, x.len()), factor, x);
    }
}
