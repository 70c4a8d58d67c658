//! Losses, each with its gradient written over the scores.

use rayon::prelude::*;

use super::simd::{Isa, exp, row, sigmoid, vectorized};
use super::work::GRAIN;
use crate::ops::{Choices, Target, Tensor, host};

/// Sums are kept in this many lanes, so that they vectorise without being reordered.
const LANES: usize = 8;

pub fn loss(isa: Isa, mut scores: Tensor, target: &Target) -> (Tensor, Tensor) {
    let (cols, rows) = (scores.cols.max(1), (GRAIN / 4).div_ceil(scores.cols.max(1)));
    let task = |(task, scores): (usize, &mut [f32])| {
        let mut total = 0.0;
        vectorized!(
            isa,
            for (i, scores) in (task * rows..).zip(scores.chunks_exact_mut(cols)) {
                total += f64::from(of_row(target, i, scores));
            }
        );
        total
    };
    let totals: Vec<f64> = scores.host_mut().par_chunks_mut(rows * cols).enumerate().map(task).collect();
    (host::copy(&[totals.iter().sum::<f64>() as f32], 1, 1), scores)
}

#[inline(always)]
fn of_row(target: &Target, i: usize, scores: &mut [f32]) -> f32 {
    let cols = scores.len();
    match target {
        Target::Softmax(choices) => {
            let (scores, label, weight) = choices.narrow(i, scores);
            let most = fold(scores, f32::NEG_INFINITY, |a, b| if b > a { b } else { a });
            let own = scores[label] - most;
            for score in scores.iter_mut() {
                *score = exp(*score - most);
            }
            let total = fold(scores, 0.0, |a, b| a + b);
            let share = weight / total;
            scores.iter_mut().for_each(|power| *power *= share);
            scores[label] -= weight;
            weight * (total.ln() - own)
        }
        Target::OneHot(choices) => {
            let (scores, label, weight) = choices.narrow(i, scores);
            let (mut total, own) = (0.0, scores[label]);
            // Σ ln(1 + e) is taken as the logarithm of a product, which 64 factors up to 2 can't overflow.
            for scores in scores.chunks_mut(64) {
                let (mut factors, mut positive) = ([1.0; 64], [0.0; 64]);
                for ((score, factor), positive) in scores.iter_mut().zip(&mut factors).zip(&mut positive) {
                    let (probability, power) = sigmoid(*score);
                    (*positive, *factor, *score) = (score.max(0.0), 1.0 + power, weight * probability);
                }
                total +=
                    f64::from(fold(&factors, 1.0, |a, b| a * b).ln() + fold(&positive, 0.0, |a, b| a + b));
            }
            scores[label] -= weight;
            weight * (total - f64::from(own)) as f32
        }
        Target::Binary { values, weights } | Target::Squared { values, weights } => {
            let mut total = 0.0;
            for ((score, &value), &weight) in
                scores.iter_mut().zip(row(values, i, cols)).zip(row(weights, i, cols))
            {
                let (term, slope) = if matches!(target, Target::Binary { .. }) {
                    let (probability, power) = sigmoid(*score);
                    (score.max(0.0) - *score * value + power.ln_1p(), probability - value)
                } else {
                    ((*score - value) * (*score - value), 2.0 * (*score - value))
                };
                total += weight * term;
                *score = weight * slope;
            }
            total
        }
    }
}

#[inline(always)]
fn fold(values: &[f32], start: f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let ((whole, tail), mut lanes) = (values.as_chunks::<LANES>(), [start; LANES]);
    for values in whole {
        lanes = std::array::from_fn(|lane| join(lanes[lane], values[lane]));
    }
    lanes.iter().chain(tail).fold(start, |a, &b| join(a, b))
}

impl Choices {
    /// The scores that count in row `i`, the label among them, and the weight. The rest are zeroed.
    #[inline(always)]
    fn narrow<'a>(&self, i: usize, scores: &'a mut [f32]) -> (&'a mut [f32], usize, f32) {
        let range =
            self.ranges.as_ref().map_or(0..scores.len(), |all| all[i].start as usize..all[i].end as usize);
        scores[..range.start].fill(0.0);
        scores[range.end..].fill(0.0);
        (&mut scores[range.clone()], self.labels[i] as usize - range.start, self.weights[i])
    }
}
