//! Loops over a row that is divided into heads. They are inlined where `depth`, the columns per head,
//! is often a constant, and then they unroll.

use super::simd::{Lanes, axpy, dot, row};

/// Vectors of a row that are held in registers while the terms of a sum go by.
pub const HELD: usize = 8;

/// Calls `$body` for each run of `$n` heads from `$first` on, with `$n` a constant: fours, then ones.
macro_rules! for_heads {
    ($heads:expr, |$first:ident, $n:ident| $body:expr) => {{
        let mut $first = 0;
        while $first + 4 <= $heads {
            const $n: usize = 4;
            $body;
            $first += 4;
        }
        while $first < $heads {
            const $n: usize = 1;
            $body;
            $first += 1;
        }
    }};
}
pub(super) use for_heads;

/// `N` values from `at` on.
#[inline(always)]
pub fn load<const N: usize>(values: &[f32], at: usize) -> [f32; N] {
    *values[at..].first_chunk().expect("the heads lie within the row")
}

#[inline(always)]
pub fn store<const N: usize>(values: &mut [f32], at: usize, new: [f32; N]) {
    values[at..][..N].copy_from_slice(&new);
}

/// The inner products of two rows within each of `N` heads from `first` on.
#[inline(always)]
pub fn dots<S: Lanes, const N: usize>(simd: S, a: &[f32], b: &[f32], first: usize, depth: usize) -> [f32; N] {
    let (a, b, mut totals) = (&a[first * depth..][..N * depth], &b[first * depth..][..N * depth], [0.0; N]);
    if N == 4 && depth.is_multiple_of(S::F32_LANES) {
        let (a, b, per_head) = (S::as_simd_f32s(a).0, S::as_simd_f32s(b).0, depth / S::F32_LANES);
        let mut sums = [simd.splat_f32s(0.0); 4];
        for v in 0..per_head {
            for (head, sum) in sums.iter_mut().enumerate() {
                *sum = simd.mul_add_e_f32s(a[head * per_head + v], b[head * per_head + v], *sum);
            }
        }
        totals.copy_from_slice(&simd.reduce_four(sums)[..N]);
    } else {
        for (head, total) in totals.iter_mut().enumerate() {
            *total = dot(simd, row(a, head, depth), row(b, head, depth));
        }
    }
    totals
}

/// The terms of a weighted sum.
pub trait Terms {
    fn count(&self) -> usize;

    /// A row, and its weight for each head. `columns` are about to be read.
    fn get(&self, term: usize, columns: std::ops::Range<usize>) -> (&[f32], &[f32]);
}

impl Terms for (&[f32], &[f32]) {
    #[inline(always)]
    fn count(&self) -> usize {
        1
    }

    #[inline(always)]
    fn get(&self, _: usize, _: std::ops::Range<usize>) -> (&[f32], &[f32]) {
        *self
    }
}

/// Writes the sum of `terms` to `total`, or adds it if `adds`.
#[inline(always)]
pub fn weighted_sum<S: Lanes>(simd: S, total: &mut [f32], adds: bool, depth: usize, terms: impl Terms) {
    let tiled = tiles::<S, HELD>(simd, total, 0, adds, depth, &terms);
    let (tiled, width) = (tiles::<S, { HELD / 2 }>(simd, total, tiled, adds, depth, &terms), total.len());
    if tiled == width {
        return;
    }
    for head in tiled / depth..width / depth {
        let mut columns = head * depth..(head + 1) * depth;
        runs::<S, HELD>(simd, total, &mut columns, adds, head, &terms);
        runs::<S, 3>(simd, total, &mut columns, adds, head, &terms);
        runs::<S, 2>(simd, total, &mut columns, adds, head, &terms);
        runs::<S, 1>(simd, total, &mut columns, adds, head, &terms);
        let total = &mut total[columns.clone()];
        if !adds {
            total.fill(0.0);
        }
        for term in 0..if total.is_empty() { 0 } else { terms.count() } {
            let (values, weights) = terms.get(term, columns.clone());
            axpy(simd, total, weights[head], &values[columns.start..]);
        }
    }
}

/// Sums as many runs of `N` vectors as fit in `columns`, which lie in one head, and leaves the rest there.
#[inline(always)]
fn runs<S: Lanes, const N: usize>(
    simd: S,
    total: &mut [f32],
    columns: &mut std::ops::Range<usize>,
    adds: bool,
    head: usize,
    terms: &impl Terms,
) {
    while columns.len() >= N * S::F32_LANES {
        tile::<S, N>(simd, total, columns.start, adds, terms, head..head + 1, |_| 0);
        columns.start += N * S::F32_LANES;
    }
}

/// Sums as many runs of `N` vectors as fit, from column `first` on, and gives the column after them.
#[inline(always)]
fn tiles<S: Lanes, const N: usize>(
    simd: S,
    total: &mut [f32],
    mut first: usize,
    adds: bool,
    depth: usize,
    terms: &impl Terms,
) -> usize {
    let span = N * S::F32_LANES;
    let fits =
        depth.is_multiple_of(S::F32_LANES) && (span.is_multiple_of(depth) || depth.is_multiple_of(span));
    while fits && first + span <= total.len() {
        let heads = first / depth..first / depth + span.div_ceil(depth);
        tile::<S, N>(simd, total, first, adds, terms, heads, |v| {
            if depth >= span { 0 } else { v * S::F32_LANES / depth }
        });
        first += span;
    }
    first
}

/// Sums the `N` vectors from column `first` on. Vector `v` lies in the `head_of(v)`th of `heads`.
#[inline(always)]
fn tile<S: Lanes, const N: usize>(
    simd: S,
    total: &mut [f32],
    first: usize,
    adds: bool,
    terms: &impl Terms,
    heads: std::ops::Range<usize>,
    head_of: impl Fn(usize) -> usize,
) {
    let span = N * S::F32_LANES;
    let (total, mut sums) = (S::as_mut_simd_f32s(&mut total[first..][..span]).0, [simd.splat_f32s(0.0); N]);
    if adds {
        sums.copy_from_slice(total);
    }
    for term in 0..terms.count() {
        let (row, weights) = terms.get(term, first..first + span);
        let (row, weights) =
            (S::as_simd_f32s(&row[first..][..span]).0, &weights[heads.start..][..heads.end - heads.start]);
        for v in 0..N {
            sums[v] = simd.mul_add_e_f32s(simd.splat_f32s(weights[head_of(v)]), row[v], sums[v]);
        }
    }
    total.copy_from_slice(&sums);
}
