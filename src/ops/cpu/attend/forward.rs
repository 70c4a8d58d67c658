//! The forward pass: each edge's weight, and the weighted sums.

use std::ops::Range;

use rayon::prelude::*;

use super::softmax::softmax;
use super::{AHEAD, Inputs, Kind, leaky, specialized};
use crate::ops::cpu::heads::{Terms, dots, for_heads, load, store, weighted_sum};
use crate::ops::cpu::simd::{Isa, Lanes, prefetch, prefetch_row, row, row_mut, vectorized};
use crate::ops::cpu::work::{GRAIN, Share, add, cut, pieces, rows_of};
use crate::ops::{LEAK, Tensor, host};
use crate::par::carve;

/// The values of the source rows that are weighed at a time, and still cached when they are summed.
const CACHED: usize = 6 * 1024;

/// Adds the messages to `output`, and gives two things. One is the weights, each negated where its
/// logit was not positive, which is all that the backward pass needs to know of that. The other, if it
/// `keeps` them, is the sums of the segments that have several edges, in order.
pub fn run(inputs: Inputs, output: &mut [f32], keeps: bool) -> (Tensor, Tensor) {
    let (tasks, heads, width) = (inputs.tasks(), inputs.heads, inputs.width());
    let counts: Vec<_> =
        tasks.iter().map(|task| if keeps { inputs.count_contested(task) } else { 0 }).collect();
    let (mut attention, mut sums) =
        (host::dirty(inputs.block.edge_ids.len(), heads), host::dirty(counts.iter().sum(), width));
    let halves = source_halves(inputs);
    let halves = halves.as_ref().map(Tensor::host);

    let outputs = carve(output, tasks.iter().map(|task| task.len() * width));
    let attentions =
        carve(attention.host_mut(), tasks.iter().map(|task| inputs.edges_into(task).len() * heads));
    let kept_sums = carve(sums.host_mut(), counts.iter().map(|count| count * width));
    (tasks, outputs, attentions, kept_sums).into_par_iter().share(
        |(task, mut output, mut attention, mut sums)| {
            let (mut scratch, mut factors) = (vec![0.0; width], Vec::new());
            let reads_rows_twice = inputs.kind.has_softmax() && halves.is_none();
            for run in cut(task, (CACHED / if reads_rows_twice { width } else { 4 * heads }).max(8), |at| {
                inputs.first_edge(at)
            }) {
                let (edges, segments) =
                    (inputs.edges_into(&run), inputs.first_segment(run.start)..inputs.first_segment(run.end));
                let weights = attention.split_off_mut(..edges.len() * heads).expect("a task holds its runs");
                let output = output.split_off_mut(..run.len() * width).expect("a task holds its runs");
                factors.resize(weights.len(), 0.0);
                match halves {
                    Some(halves) => {
                        vectorized!(inputs.isa, added_logits(inputs, halves, segments.clone(), weights))
                    }
                    None if reads_rows_twice => specialized!(inputs, |simd| logits(
                        simd,
                        inputs,
                        segments.clone(),
                        weights,
                        &mut scratch
                    )),
                    None => fixed_weights(inputs, segments.clone(), weights),
                }
                vectorized!(inputs.isa, {
                    if inputs.kind.has_softmax() {
                        softmax(
                            &inputs.block.edges.offsets[segments.start..=segments.end],
                            heads,
                            weights,
                            &mut factors,
                        );
                    }
                    for ((factor, weight), item) in
                        factors.iter_mut().zip(&*weights).zip(edges.start * heads..)
                    {
                        *factor = weight.abs() * inputs.dropout.factor(item as u32);
                    }
                });
                specialized!(inputs, |simd| sum(
                    simd,
                    inputs,
                    run.clone(),
                    &factors,
                    output,
                    &mut sums,
                    &mut scratch
                ));
            }
        },
    );
    (attention, sums)
}

/// Each source's half of its edges' additive logits, where it has enough edges to be worth a pass.
fn source_halves(inputs: Inputs) -> Option<Tensor> {
    let (sources, heads, width) = (&inputs.block.sources, inputs.heads, inputs.width());
    if inputs.kind != Kind::Additive
        || inputs.features > 0
        || inputs.block.edge_ids.len() < 2 * sources.items.len()
    {
        return None;
    }
    let (mut halves, tasks) =
        (host::dirty(sources.items.len(), heads), pieces(&sources.offsets, 2 * GRAIN / width + 1, |at| at));
    (rows_of(halves.host_mut(), &tasks, heads), &tasks).into_par_iter().share(|(halves, piece)| {
        let vector = row(inputs.vectors, piece.group, width);
        specialized!(inputs, |simd| for (source, halves) in
            piece.items.clone().zip(halves.chunks_exact_mut(heads))
        {
            let value = row(inputs.values, source, width);
            for_heads!(heads, |first, N| store::<N>(
                halves,
                first,
                dots(simd, value, vector, first, inputs.depth)
            ));
        });
    });
    Some(halves)
}

pub fn fixed_weights(inputs: Inputs, segments: Range<usize>, weights: &mut [f32]) {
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
fn added_logits(inputs: Inputs, halves: &[f32], segments: Range<usize>, logits: &mut [f32]) {
    let (block, heads) = (inputs.block, inputs.heads);
    for_heads!(heads, |first, N| {
        let mut at = first;
        for segment in segments.clone() {
            let query = load::<N>(inputs.queries, block.segment_query[segment] as usize * heads + first);
            for edge in block.edges.range(segment) {
                if let Some(&next) = block.edges.items.get(edge + 2 * AHEAD) {
                    prefetch(halves.as_ptr().wrapping_add(next as usize * heads), 1);
                }
                let half = load::<N>(halves, block.edges.items[edge] as usize * heads + first);
                store::<N>(logits, at, std::array::from_fn(|h| leaky(half[h] + query[h])));
                at += heads;
            }
        }
    });
}

#[inline(always)]
fn logits<S: Lanes>(
    simd: S,
    inputs: Inputs,
    segments: Range<usize>,
    logits: &mut [f32],
    scratch: &mut [f32],
) {
    let Inputs { block, kind, heads, depth, .. } = inputs;
    let (width, mut logits) = (inputs.width(), logits.chunks_exact_mut(heads));
    let (table, root) = (if kind == Kind::Dot { inputs.keys } else { inputs.values }, inputs.slopes()[0]);
    let query_cols = if kind == Kind::Additive { heads } else { width };
    for segment in segments {
        let (edges, relation) = (block.edges.range(segment), block.segments.items[segment] as usize);
        let query = row(inputs.queries, block.segment_query[segment] as usize, query_cols);
        let vector = if kind == Kind::Dot { query } else { row(inputs.vectors, relation, width) };
        if let Some(&next) = block.segment_query.get(segment + 4) {
            prefetch_row(inputs.queries, next, query_cols);
        }
        for (edge, logits) in edges.zip(&mut logits) {
            if let Some(&next) = block.edges.items.get(edge + AHEAD) {
                prefetch_row(table, next, width);
            }
            let key = inputs.carried(simd, table, edge, relation, scratch);
            match kind {
                Kind::Additive => for_heads!(heads, |first, N| {
                    let (half, query) =
                        (dots::<S, N>(simd, key, vector, first, depth), load::<N>(query, first));
                    store::<N>(logits, first, std::array::from_fn(|h| leaky(half[h] + query[h])));
                }),
                Kind::Dynamic => {
                    for (head, logit) in logits.iter_mut().enumerate() {
                        *logit = dynamic_logit(
                            simd,
                            row(key, head, depth),
                            row(query, head, depth),
                            row(vector, head, depth),
                        );
                    }
                }
                _ => for_heads!(heads, |first, N| store::<N>(
                    logits,
                    first,
                    dots(simd, key, query, first, depth).map(|dot| dot * root)
                )),
            }
        }
    }
}

/// vector · leaky_relu(key + query)
#[inline(always)]
fn dynamic_logit<S: Lanes>(simd: S, key: &[f32], query: &[f32], vector: &[f32]) -> f32 {
    let [keys, queries, vectors] = [S::as_simd_f32s(key), S::as_simd_f32s(query), S::as_simd_f32s(vector)];
    let (mut sum, leak) = (simd.splat_f32s(0.0), simd.splat_f32s(LEAK));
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

/// The rows that a segment's edges come from.
struct Incoming<'a> {
    values: &'a [f32],
    /// From the segment's first edge to the block's last.
    sources: &'a [u32],
    factors: &'a [f32],
    count: usize,
    heads: usize,
    width: usize,
}

impl Terms for Incoming<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    fn get(&self, term: usize, columns: Range<usize>) -> (&[f32], &[f32]) {
        if let Some(&next) = self.sources.get(term + 2 * AHEAD) {
            prefetch(
                self.values.as_ptr().wrapping_add(next as usize * self.width + columns.start),
                columns.len(),
            );
        }
        (row(self.values, self.sources[term] as usize, self.width), row(self.factors, term, self.heads))
    }
}

#[inline(always)]
fn sum<S: Lanes>(
    simd: S,
    inputs: Inputs,
    destinations: Range<usize>,
    mut factors: &[f32],
    output: &mut [f32],
    sums: &mut &mut [f32],
    scratch: &mut [f32],
) {
    let (Inputs { block, heads, depth, values, .. }, width) = (inputs, inputs.width());
    for (at, destination) in destinations.enumerate() {
        prefetch_row(output, at as u32 + 4, width);
        let output = row_mut(output, at, width);
        for segment in block.segments.range(destination) {
            let edges = block.edges.range(segment);
            let factors = factors.split_off(..edges.len() * heads).expect("the run holds its segments");
            let mut kept = if edges.len() > 1 { sums.split_off_mut(..width) } else { None };
            let (adds, total) = (kept.is_none(), kept.as_deref_mut().unwrap_or(&mut *output));
            if inputs.features == 0 {
                let sources = &block.edges.items[edges.start..];
                weighted_sum(
                    simd,
                    total,
                    adds,
                    depth,
                    Incoming { values, sources, factors, count: edges.len(), heads, width },
                );
            } else {
                for (term, edge) in edges.enumerate() {
                    let value =
                        inputs.carried(simd, values, edge, block.segments.items[segment] as usize, scratch);
                    weighted_sum(simd, total, adds || term > 0, depth, (value, row(factors, term, heads)));
                }
            }
            if let Some(kept) = kept {
                prefetch_row(kept, 2, width);
                add(output, kept);
            }
        }
    }
}
