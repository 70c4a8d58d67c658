//! The two loops over one segment's raw rows.

use super::{Inputs, Layout};
use crate::ops::cpu::heads::{for_heads, load, store};
use crate::ops::cpu::simd::{Lanes, prefetch, prefetch_row, row};

/// How many edges ahead the sums fetch rows, a line at a time: past the end of most sampled segments.
const AHEAD: usize = 24;

pub struct Segment<'a> {
    inputs: Inputs<'a>,
    cols: usize,
    wide: usize,
    pub number: usize,
    /// The raw row of each of its edges, and then those of the segments that follow.
    rows: &'a [u32],
    pub count: usize,
}

impl<'a> Segment<'a> {
    #[inline(always)]
    pub fn new(inputs: Inputs<'a>, layout: &'a Layout, query: usize) -> Self {
        let (number, rows) = (layout.segments[query] as usize, &layout.rows[layout.starts[query] as usize..]);
        Self {
            inputs,
            cols: layout.cols,
            wide: layout.wide,
            number,
            rows,
            count: layout.edges(&(query..query + 1)),
        }
    }

    /// Writes each edge's wide row times each head's row of `table` to `products`, `[edges, heads]`.
    #[inline(always)]
    pub fn dots<S: Lanes>(&self, simd: S, table: &[f32], products: &mut [f32]) {
        let (&Self { cols, wide, count, .. }, Inputs { heads, values, .. }) = (self, self.inputs);
        // Two edges at a time, so that enough sums are under way to hide their latency.
        for at in (0..count).step_by(2) {
            let pair = [at, (at + 1).min(count - 1)];
            for &next in self.rows[..count].iter().skip(at + AHEAD).take(2) {
                prefetch_row(values, next, cols);
            }
            let (a, b) = (
                row(values, self.rows[pair[0]] as usize, cols),
                row(values, self.rows[pair[1]] as usize, cols),
            );
            let ((a, a_tail), (b, b_tail)) = (S::as_simd_f32s(a), S::as_simd_f32s(b));
            for_heads!(heads, |first, N| {
                let table = &table[first * wide..][..N * wide];
                let mut theirs = [a; N];
                for (h, theirs) in theirs.iter_mut().enumerate() {
                    *theirs = &S::as_simd_f32s(&table[h * wide..][..cols]).0[..a.len()];
                }
                let mut sums = [[simd.splat_f32s(0.0); 4]; 2];
                for v in 0..a.len() {
                    for h in 0..N {
                        sums[0][h] = simd.mul_add_e_f32s(a[v], theirs[h][v], sums[0][h]);
                        sums[1][h] = simd.mul_add_e_f32s(b[v], theirs[h][v], sums[1][h]);
                    }
                }
                for (sums, tail, edge) in [(sums[0], a_tail, pair[0]), (sums[1], b_tail, pair[1])] {
                    let mut totals = load::<N>(&simd.reduce_four(sums), 0);
                    for (col, x) in (cols - tail.len()..).zip(tail.iter().chain(&[1.0])) {
                        (0..N).for_each(|h| totals[h] += x * table[h * wide + col]);
                    }
                    store(products, edge * heads + first, totals);
                }
            });
        }
    }

    /// Adds the sum of the wide rows under each head's `weights` to `sums`, `[heads, wide]`.
    #[inline(always)]
    pub fn sum<S: Lanes>(&self, simd: S, weights: &[f32], sums: &mut [f32]) {
        let (&Self { cols, wide, count, .. }, Inputs { heads, values, .. }) = (self, self.inputs);
        for_heads!(heads, |first, N| {
            let (sums, weights, mut col) = (&mut sums[first * wide..][..N * wide], &weights[first..], 0);
            while col + 2 * S::F32_LANES <= cols {
                self.tile::<S, N, 2>(simd, weights, sums, col);
                col += 2 * S::F32_LANES;
            }
            if col + S::F32_LANES <= cols {
                self.tile::<S, N, 1>(simd, weights, sums, col);
                col += S::F32_LANES;
            }
            for col in col..=cols {
                let mut totals = [0.0; N];
                for (at, &own) in self.rows[..count].iter().enumerate() {
                    let x = if col < cols { values[own as usize * cols + col] } else { 1.0 };
                    totals
                        .iter_mut()
                        .zip(load::<N>(weights, at * heads))
                        .for_each(|(total, weight)| *total += weight * x);
                }
                (0..N).for_each(|h| sums[h * wide + col] += totals[h]);
            }
        });
    }

    /// `V` vectors from column `col` on, for `N` heads.
    #[inline(always)]
    fn tile<S: Lanes, const N: usize, const V: usize>(
        &self,
        simd: S,
        weights: &[f32],
        sums: &mut [f32],
        col: usize,
    ) {
        let (&Self { cols, wide, count, .. }, Inputs { heads, values, .. }) = (self, self.inputs);
        let (span, mut totals) = (V * S::F32_LANES, [[simd.splat_f32s(0.0); V]; N]);
        for (at, &own) in self.rows[..count].iter().enumerate() {
            if let Some(&next) = self.rows.get(at + AHEAD) {
                prefetch(values.as_ptr().wrapping_add(next as usize * cols + col), span);
            }
            let (x, weights) = (
                S::as_simd_f32s(&values[own as usize * cols + col..][..span]).0,
                &weights[at * heads..][..N],
            );
            for h in 0..N {
                for v in 0..V {
                    totals[h][v] = simd.mul_add_e_f32s(simd.splat_f32s(weights[h]), x[v], totals[h][v]);
                }
            }
        }
        for (h, totals) in totals.into_iter().enumerate() {
            for (sum, total) in
                S::as_mut_simd_f32s(&mut sums[h * wide + col..][..span]).0.iter_mut().zip(totals)
            {
                *sum = simd.add_f32s(*sum, total);
            }
        }
    }

    /// The weights after dropout.
    #[inline(always)]
    pub fn kept(&self, weights: &[f32], kept: &mut [f32]) {
        let first = self.inputs.block.edges.range(self.number).start * self.inputs.heads;
        for ((kept, weight), item) in kept.iter_mut().zip(weights).zip(first..) {
            *kept = weight.abs() * self.inputs.dropout.factor(item as u32);
        }
    }
}
