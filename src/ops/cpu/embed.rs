//! The linear map of sparse rows.

use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::heads::{HELD, Terms, weighted_sum};
use super::simd::{Isa, axpy, row, vectorized};
use super::work::{Share, add, contribute, for_owners, sample_of, slot};
use crate::data::SparseRows;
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
    y.host_mut().par_chunks_mut(32 * cols).enumerate().share(|(task, y)| {
        let mut scratch = Default::default();
        for (i, y) in (32 * task..).zip(y.chunks_exact_mut(cols)) {
            let entries = span(&table.offsets, bag(listed, i));
            let entries = kept(table, entries, dropout, &mut scratch);
            y.copy_from_slice(biases);
            vectorized!(isa, |simd| weighted_sum(simd, y, true, cols, Named { weights, cols, entries }));
        }
    });

    let (bags, rows, shape, vars) = (bags.clone(), rows.cloned(), weight.shape(), [weight.var, bias.var]);
    tape.record(y, &vars, move |gradient, gradients| {
        let (table, listed, g) =
            (bags.host(), rows.as_ref().map(|rows| &rows.host().items[..]), gradient.host());
        if let Some((total, fresh)) = slot(gradients, vars[0], shape) {
            let work = table.values.len() * count / table.offsets.len() * cols + total.len();
            for_owners(total, cols, work, sample_of(&table.columns).copied().collect(), |own, total| {
                if fresh {
                    total.fill(0.0);
                }
                let mut scratch = Default::default();
                for i in 0..count {
                    let entries = span(&table.offsets, bag(listed, i));
                    let position = |bound| {
                        entries.start + table.columns[entries.clone()].partition_point(|&c| c < bound)
                    };
                    let entries = position(own.start)..position(own.end);
                    let entries = kept(table, entries, dropout, &mut scratch);
                    vectorized!(isa, |simd| add_to_rows(simd, total, own.start, row(g, i, cols), entries));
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

/// The columns and values of these entries, less those that dropout drops, which `scratch` then holds.
#[inline(always)]
fn kept<'a>(
    table: &'a SparseRows,
    entries: Range<usize>,
    dropout: Dropout,
    scratch: &'a mut (Vec<u32>, Vec<f32>),
) -> (&'a [u32], &'a [f32]) {
    let (columns, values) = (&table.columns[entries.clone()], &table.values[entries.clone()]);
    if !dropout.is_active() {
        return (columns, values);
    }
    scratch.0.resize(entries.len(), 0);
    scratch.1.resize(entries.len(), 0.0);
    let mut len = 0;
    for ((&column, value), item) in columns.iter().zip(values).zip(entries) {
        (scratch.0[len], scratch.1[len]) = (column, value * dropout.scale);
        len += usize::from(dropout.keeps(item as u32));
    }
    (&scratch.0[..len], &scratch.1[..len])
}

/// The rows of `weights` that a bag names, each weighed as a single head.
struct Named<'a> {
    weights: &'a [f32],
    cols: usize,
    entries: (&'a [u32], &'a [f32]),
}

impl Terms for Named<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.entries.0.len()
    }

    #[inline(always)]
    fn get(&self, term: usize, _: Range<usize>) -> (&[f32], &[f32]) {
        (row(self.weights, self.entries.0[term] as usize, self.cols), &self.entries.1[term..=term])
    }
}

/// total[column - first] += value · g, for each entry. A stretch of `g` stays in registers meanwhile.
#[inline(always)]
fn add_to_rows<S: Simd>(
    simd: S,
    total: &mut [f32],
    first: u32,
    g: &[f32],
    (columns, values): (&[u32], &[f32]),
) {
    let (cols, span) = (g.len(), HELD * S::F32_LANES);
    for (at, part) in g.chunks(span).enumerate() {
        let held = S::as_simd_f32s(part).0.first_chunk::<HELD>().copied();
        for (&column, &value) in columns.iter().zip(values) {
            let total = &mut total[(column - first) as usize * cols + at * span..];
            match &held {
                Some(held) => axpy(simd, &mut total[..span], value, bytemuck::cast_slice(held)),
                None => axpy(simd, &mut total[..part.len()], value, part),
            }
        }
    }
}
