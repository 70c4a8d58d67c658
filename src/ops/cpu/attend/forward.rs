//! The forward pass: each edge's weight, and the weighted sums.

use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::{Inputs, Kind, leaky, specialized};
use crate::graph::carve;
use crate::ops::cpu::simd::{Isa, axpy, dot, exp, row, row_mut, vectorized};
use crate::ops::cpu::work::cut;

/// The values of the source rows that are weighed at a time, and still cached when they are summed.
const CACHED: usize = 6 * 1024;

/// Adds the messages to `output`. Each weight in `attention` is negated where the additive logit was
/// not positive, which is all that the backward pass needs to know of it.
pub fn run(inputs: Inputs, output: &mut [f32], attention: &mut [f32]) {
    let (tasks, heads, width) = (inputs.tasks(), inputs.heads, inputs.width());
    let outputs = carve(output, tasks.iter().map(|task| task.len() * width));
    let attentions = carve(attention, tasks.iter().map(|task| inputs.edges_into(task).len() * heads));
    (tasks, outputs, attentions).into_par_iter().for_each(|(task, mut output, mut attention)| {
        let mut scratch = Scratch { row: vec![0.0; width], shifted: Vec::new() };
        for run in cut(task, (CACHED / width).max(8), |destination| inputs.first_edge(destination)) {
            let weights = attention
                .split_off_mut(..inputs.edges_into(&run).len() * heads)
                .expect("a task holds its runs");
            let output = output.split_off_mut(..run.len() * width).expect("a task holds its runs");
            let segments = inputs.first_segment(run.start)..inputs.first_segment(run.end);
            if inputs.kind.has_softmax() {
                specialized!(inputs, |simd| logits(
                    simd,
                    inputs,
                    segments.clone(),
                    weights,
                    &mut scratch.row
                ));
                softmax(inputs, segments, weights, &mut scratch.shifted);
            } else {
                fixed_weights(inputs, segments, weights);
            }
            specialized!(inputs, |simd| sum(simd, inputs, run.clone(), weights, output, &mut scratch.row));
        }
    });
}

struct Scratch {
    row: Vec<f32>,
    shifted: Vec<f32>,
}

fn fixed_weights(inputs: Inputs, segments: Range<usize>, weights: &mut [f32]) {
    let (block, mut weights) = (inputs.block, weights.chunks_exact_mut(inputs.heads));
    for segment in segments {
        let sources = block.edges.get(segment);
        for (&source, weights) in sources.iter().zip(&mut weights) {
            let weight = match inputs.kind {
                Kind::Sum => block.segment_degree[segment],
                Kind::Symmetric => {
                    (block.segment_degree[segment] / block.source_degree[source as usize]).sqrt()
                }
                _ => 1.0,
            };
            weights.fill(weight / sources.len() as f32);
        }
    }
}

#[inline(always)]
fn logits<S: Simd>(simd: S, inputs: Inputs, segments: Range<usize>, logits: &mut [f32], scratch: &mut [f32]) {
    let Inputs { block, kind, heads, depth, .. } = inputs;
    let (width, mut logits) = (inputs.width(), logits.chunks_exact_mut(heads));
    let (table, root) =
        (if kind == Kind::Dot { inputs.keys } else { inputs.values }, (depth as f32).sqrt().recip());
    for segment in segments {
        let (edges, relation) = (block.edges.range(segment), block.segments.items[segment] as usize);
        let query = row(
            inputs.queries,
            block.segment_query[segment] as usize,
            if kind == Kind::Additive { heads } else { width },
        );
        let vector = if kind == Kind::Dot { query } else { row(inputs.vectors, relation, width) };
        if kind != Kind::Additive
            && let Some(&next) = block.segment_query.get(segment + 4)
        {
            crate::ops::cpu::simd::prefetch_row(inputs.queries, next, width);
        }
        for (edge, logits) in edges.zip(&mut logits) {
            inputs.fetch_ahead(table, edge);
            let key = inputs.carried(simd, table, edge, relation, scratch);
            let by_head = logits.iter_mut().zip(key.chunks_exact(depth).zip(vector.chunks_exact(depth)));
            match kind {
                Kind::Additive => {
                    for ((logit, (key, vector)), query) in by_head.zip(query) {
                        *logit = leaky(dot(simd, key, vector) + query);
                    }
                }
                Kind::Dynamic => {
                    for ((logit, (key, vector)), query) in by_head.zip(query.chunks_exact(depth)) {
                        *logit = dynamic_logit(simd, key, query, vector);
                    }
                }
                _ => {
                    for (logit, (key, query)) in by_head {
                        *logit = dot(simd, key, query) * root;
                    }
                }
            }
        }
    }
}

/// vector · leaky_relu(key + query)
#[inline(always)]
fn dynamic_logit<S: Simd>(simd: S, key: &[f32], query: &[f32], vector: &[f32]) -> f32 {
    let [keys, queries, vectors] = [S::as_simd_f32s(key), S::as_simd_f32s(query), S::as_simd_f32s(vector)];
    let (mut sum, leak) = (simd.splat_f32s(0.0), simd.splat_f32s(crate::ops::LEAK));
    for ((&key, &query), &vector) in keys.0.iter().zip(queries.0).zip(vectors.0) {
        let x = simd.add_f32s(key, query);
        sum = simd.mul_add_e_f32s(simd.max_f32s(x, simd.mul_f32s(x, leak)), vector, sum);
    }
    let mut sum = simd.reduce_sum_f32s(sum);
    for ((key, query), vector) in keys.1.iter().zip(queries.1).zip(vectors.1) {
        sum += leaky(key + query) * vector;
    }
    sum
}

/// Turns logits into signed weights. Heads go by in fixed-size groups, each a short vector.
fn softmax(inputs: Inputs, segments: Range<usize>, weights: &mut [f32], shifted: &mut Vec<f32>) {
    shifted.resize(weights.len(), 0.0);
    let offsets = &inputs.block.edges.offsets[segments.start..=segments.end];
    vectorized!(
        inputs.isa,
        match inputs.heads {
            heads if heads % 8 == 0 => softmax_in_groups::<8>(offsets, heads / 8, weights, shifted),
            heads if heads % 4 == 0 => softmax_in_groups::<4>(offsets, heads / 4, weights, shifted),
            heads => softmax_in_groups::<1>(offsets, heads, weights, shifted),
        }
    );
}

#[inline(always)]
fn softmax_in_groups<const N: usize>(
    offsets: &[u32],
    groups: usize,
    weights: &mut [f32],
    shifted: &mut [f32],
) {
    let weights = weights.as_chunks_mut::<N>().0;
    let edges = |bounds: &[u32]| (bounds[0] - offsets[0]) as usize..(bounds[1] - offsets[0]) as usize;
    for group in 0..groups {
        let shifted = shifted.as_chunks_mut::<N>().0;
        for bounds in offsets.windows(2) {
            let mut most = [f32::NEG_INFINITY; N];
            for edge in edges(bounds) {
                let logits = weights[edge * groups + group];
                most = std::array::from_fn(|h| if logits[h] > most[h] { logits[h] } else { most[h] });
            }
            for edge in edges(bounds) {
                let logits = weights[edge * groups + group];
                shifted[edge * groups + group] = std::array::from_fn(|h| logits[h] - most[h]);
            }
        }
    }
    for x in shifted.iter_mut() {
        *x = exp(*x);
    }
    let powers = shifted.as_chunks::<N>().0;
    for group in 0..groups {
        for bounds in offsets.windows(2) {
            let mut total = [0.0; N];
            for edge in edges(bounds) {
                let powers = powers[edge * groups + group];
                total = std::array::from_fn(|h| total[h] + powers[h]);
            }
            let share = total.map(f32::recip);
            for edge in edges(bounds) {
                let (logits, powers) = (weights[edge * groups + group], powers[edge * groups + group]);
                weights[edge * groups + group] =
                    std::array::from_fn(|h| powers[h] * if logits[h] > 0.0 { share[h] } else { -share[h] });
            }
        }
    }
}

#[inline(always)]
fn sum<S: Simd>(
    simd: S,
    inputs: Inputs,
    destinations: Range<usize>,
    weights: &[f32],
    output: &mut [f32],
    scratch: &mut [f32],
) {
    let Inputs { block, heads, depth, dropout, .. } = inputs;
    let (width, mut weights) = (inputs.width(), weights.chunks_exact(heads));
    let is_cached = matches!(inputs.kind, Kind::Additive | Kind::Dynamic);
    for (at, destination) in destinations.enumerate() {
        crate::ops::cpu::simd::prefetch_row(output, at as u32 + 4, width);
        let output = row_mut(output, at, width);
        for segment in block.segments.range(destination) {
            let (edges, relation) = (block.edges.range(segment), block.segments.items[segment] as usize);
            // A long segment has pushed its own first rows out of the cache.
            let fetch = !is_cached || edges.len() * width > 8 * CACHED;
            for (edge, weights) in edges.zip(&mut weights) {
                if fetch {
                    inputs.fetch_ahead(inputs.values, edge);
                }
                let value = inputs.carried(simd, inputs.values, edge, relation, scratch);
                let by_head = output.chunks_exact_mut(depth).zip(value.chunks_exact(depth)).zip(weights);
                for (head, ((output, value), weight)) in by_head.enumerate() {
                    let factor =
                        if dropout.is_active() { dropout.factor((edge * heads + head) as u32) } else { 1.0 };
                    axpy(simd, output, weight.abs() * factor, value);
                }
            }
        }
    }
}
