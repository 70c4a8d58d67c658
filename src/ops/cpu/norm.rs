//! Layer norm. Rows go by in batches, a step at a time, so that one row's sum need not wait for another's.

use pulp::Simd;
use rayon::prelude::*;

use super::simd::{Isa, Lanes, dot, vectorized};
use super::work::{GRAIN, Partials, Share, contribute, for_rows, pieces, rows_of};
use crate::ops::{NORM_EPSILON, Tape, Tensor, host};

const BATCH: usize = 16;

/// Writes each row's `(x - mean) / deviation`, and gives each `1 / deviation`.
#[inline(always)]
fn standardize<S: Lanes>(simd: S, x: &[f32], shares: &[f32], units: &mut [f32]) -> [f32; BATCH] {
    let (cols, mut scales) = (shares.len(), [0.0; BATCH]);
    let means = means(simd, x, shares);
    for ((unit, x), mean) in units.chunks_exact_mut(cols).zip(x.chunks_exact(cols)).zip(means) {
        update(
            simd,
            unit,
            [x, x],
            #[inline(always)]
            |_, [x, _]| simd.sub_f32s(x, simd.splat_f32s(mean)),
        );
    }
    for (scale, unit) in scales.iter_mut().zip(units.chunks_exact(cols)) {
        *scale = dot(simd, unit, unit);
    }
    let scales = scales.map(|squares| (squares * shares[0] + NORM_EPSILON).sqrt().recip());
    for (unit, scale) in units.chunks_exact_mut(cols).zip(scales) {
        update(
            simd,
            unit,
            [shares, shares],
            #[inline(always)]
            |unit, _| simd.mul_f32s(unit, simd.splat_f32s(scale)),
        );
    }
    scales
}

/// `shares` is a row of 1 / its length.
#[inline(always)]
fn means<S: Lanes>(simd: S, x: &[f32], shares: &[f32]) -> [f32; BATCH] {
    let mut means = [0.0; BATCH];
    for (mean, x) in means.iter_mut().zip(x.chunks_exact(shares.len())) {
        *mean = dot(simd, x, shares);
    }
    means
}

/// y = change(y, [a, b]), a vector at a time.
#[inline(always)]
fn update<S: Lanes>(
    simd: S,
    y: &mut [f32],
    [a, b]: [&[f32]; 2],
    change: impl Fn(S::f32s, [S::f32s; 2]) -> S::f32s,
) {
    let (a, b) = (S::as_simd_f32s(&a[..y.len()]), S::as_simd_f32s(&b[..y.len()]));
    let (y, tail) = S::as_mut_simd_f32s(y);
    for ((y, &a), &b) in y.iter_mut().zip(a.0).zip(b.0) {
        *y = change(*y, [a, b]);
    }
    if !tail.is_empty() {
        let changed =
            change(simd.partial_load_f32s(tail), [simd.partial_load_f32s(a.1), simd.partial_load_f32s(b.1)]);
        simd.partial_store_f32s(tail, changed);
    }
}

pub fn norm(isa: Isa, tape: &mut Tape, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor {
    let (cols, shares, bias_var, isa) =
        (x.cols, vec![1.0 / x.cols as f32; x.cols], bias.var, isa.fitting(x.cols));
    let mut y = host::dirty(x.rows, cols);
    let (input, gains, biases) = (x.host(), gain.host(), bias.host());
    for_rows(y.host_mut(), cols, |first, y| {
        vectorized!(isa, |simd| for (y, x) in
            y.chunks_mut(BATCH * cols).zip(input[first * cols..].chunks(BATCH * cols))
        {
            standardize(simd, &x[..y.len()], &shares, y);
            for y in y.chunks_exact_mut(cols) {
                update(
                    simd,
                    y,
                    [gains, biases],
                    #[inline(always)]
                    |y, [gain, bias]| simd.mul_add_e_f32s(y, gain, bias),
                );
            }
        });
    });
    tape.record(y, &[x.var, gain.var, bias_var], move |mut gradient, gradients| {
        let (input, gains) = (x.host(), gain.host());
        let tasks = pieces(&[0, x.rows as u32], GRAIN.div_ceil(cols).max(x.rows / 256), |i| i);
        let mut sums = Partials::new(&tasks, 2 * cols);
        (&tasks, rows_of(gradient.host_mut(), &tasks, cols), sums.parts()).into_par_iter().share(
            |(piece, g, sums)| {
                sums.fill(0.0);
                let (x, mut units) = (&input[piece.items.start * cols..][..g.len()], vec![0.0; BATCH * cols]);
                vectorized!(
                    isa,
                    |simd| for (g, x) in g.chunks_mut(BATCH * cols).zip(x.chunks(BATCH * cols)) {
                        backward(simd, x, g, [gains, &shares], &mut units[..x.len()], sums);
                    }
                );
            },
        );
        sums.add_to(isa, gradients, gain.var, [1, cols], 1, 0);
        sums.add_to(isa, gradients, bias_var, [1, cols], 1, cols);
        contribute(isa, gradients, x.var, gradient);
        Ok(())
    })
}

/// Turns a batch's `g` into the gradient of `x`, and adds those of the gain and the bias to `sums`.
#[inline(always)]
fn backward<S: Lanes>(
    simd: S,
    x: &[f32],
    g: &mut [f32],
    [gains, shares]: [&[f32]; 2],
    units: &mut [f32],
    sums: &mut [f32],
) {
    let (cols, scales, mut alongs) = (gains.len(), standardize(simd, x, shares, units), [0.0; BATCH]);
    let (gain_sum, bias_sum) = sums.split_at_mut(cols);
    for ((g, unit), along) in g.chunks_exact_mut(cols).zip(units.chunks_exact(cols)).zip(&mut alongs) {
        update(
            simd,
            gain_sum,
            [g, unit],
            #[inline(always)]
            |sum, [g, unit]| simd.mul_add_e_f32s(g, unit, sum),
        );
        update(
            simd,
            bias_sum,
            [g, g],
            #[inline(always)]
            |sum, [g, _]| simd.add_f32s(sum, g),
        );
        update(
            simd,
            g,
            [gains, gains],
            #[inline(always)]
            |g, [gain, _]| simd.mul_f32s(g, gain),
        );
        *along = dot(simd, g, unit) * shares[0];
    }
    let means = means(simd, g, shares);
    for (at, (g, unit)) in g.chunks_exact_mut(cols).zip(units.chunks_exact(cols)).enumerate() {
        let [mean, along, scale] =
            [simd.splat_f32s(means[at]), simd.splat_f32s(alongs[at]), simd.splat_f32s(scales[at])];
        update(
            simd,
            g,
            [unit, unit],
            #[inline(always)]
            |g, [unit, _]| {
                simd.mul_f32s(simd.negate_mul_add_e_f32s(unit, along, simd.sub_f32s(g, mean)), scale)
            },
        );
    }
}
