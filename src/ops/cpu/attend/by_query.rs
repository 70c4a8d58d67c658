//! The two light ends of the backward pass, which have a row per query.

use rayon::prelude::*;

use super::{AHEAD, Inputs, Kind, slope, specialized};
use crate::graph::span;
use crate::ops::cpu::heads::{dots, for_heads, load, store, weighted_sum};
use crate::ops::cpu::simd::{Isa, Lanes, prefetch_row, row, row_mut, vectorized};
use crate::ops::cpu::work::{Share, for_owners, sample_of};
use crate::ops::{Tensor, host};
use crate::par::carve;

/// `[queries, heads]`: what the softmax subtracts from each weight's gradient. It is Σ α (g · v) over
/// a segment, and so g · the segment's sum. A lone edge has all the weight, and needs none.
pub fn centers(inputs: Inputs, sums: &[f32], gradient: &[f32]) -> Tensor {
    let (block, heads, width, tasks) = (inputs.block, inputs.heads, inputs.width(), inputs.tasks());
    let counts: Vec<_> = tasks.iter().map(|task| inputs.count_contested(task)).collect();
    let starts: Vec<_> =
        counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect();
    let (mut in_order, mut by_query) =
        (host::dirty(sums.len() / width, heads), host::zeros(block.segment_query.len(), heads));
    let parts = (&tasks, starts, carve(in_order.host_mut(), counts.iter().map(|count| count * heads)));
    let of_task = |(task, start, centers): (_, usize, &mut [f32])| {
        let mut contested = inputs.contested(task);
        specialized!(inputs, |simd| for (at, centers) in (start..).zip(centers.chunks_exact_mut(heads)) {
            let Some(destination) = contested.next() else { break };
            let (g, sum) = (row(gradient, destination, width), row(sums, at, width));
            prefetch_row(sums, at as u32 + 4, width);
            for_heads!(heads, |first, N| store::<N>(centers, first, dots(simd, g, sum, first, inputs.depth)));
        });
    };
    // The next pass needs the edges by source, and sorting them is work for one thread.
    rayon::join(|| block.outgoing(), || parts.into_par_iter().share(of_task));
    let (table, in_order, mut next) = (by_query.host_mut(), in_order.host(), 0);
    for (segment, &query) in block.segment_query.iter().enumerate().filter(|_| !in_order.is_empty()) {
        // A lone edge gets a neighbour's figure, which saves a branch.
        let from = next.min(in_order.len() - heads);
        for_heads!(heads, |first, N| store::<N>(
            table,
            query as usize * heads + first,
            load(in_order, from + first)
        ));
        next += heads * usize::from(block.edges.range(segment).len() > 1);
    }
    by_query
}

/// The queries' gradient, from `slopes`: those of the logits' inner products, in the order of the sources.
pub fn gradient(inputs: Inputs, slopes: &[f32]) -> Tensor {
    let (block, heads) = (inputs.block, inputs.heads);
    let cols = if inputs.kind == Kind::Additive { heads } else { inputs.width() };
    let (outgoing, mut totals) = (block.outgoing(), host::dirty(block.segment_query.len(), cols));
    for_owners(
        totals.host_mut(),
        cols,
        outgoing.items.len() * cols,
        sample_of(&outgoing.items).map(|edge| edge.query).collect(),
        |own, totals| {
            totals.fill(0.0);
            let (mut picked, mut scratch) = ([0; 512], vec![0.0; cols]);
            let is_relevant = |&relation: &usize| {
                block.queries.offsets[relation] < own.end && own.start < block.queries.offsets[relation + 1]
            };
            for relation in (0..block.sources.count()).filter(is_relevant) {
                let sources = span(&block.sources.offsets, relation);
                let edges = outgoing.offsets[sources.start] as usize..outgoing.offsets[sources.end] as usize;
                for first in edges.clone().step_by(picked.len()) {
                    // Picked without a branch, since whose an edge is can't be predicted.
                    let mut count = 0;
                    for at in first..edges.end.min(first + picked.len()) {
                        picked[count] = at;
                        count +=
                            usize::from(outgoing.items[at].query.wrapping_sub(own.start) < own.len() as u32);
                    }
                    let run = Run { edges: &picked[..count], relation, first_query: own.start, slopes };
                    specialized!(inputs, |simd| run.add_to(simd, inputs, totals, &mut scratch));
                }
            }
        },
    );
    totals
}

/// Some edges of one relation, as positions in the order of the sources.
struct Run<'a> {
    edges: &'a [usize],
    relation: usize,
    first_query: u32,
    slopes: &'a [f32],
}

impl Run<'_> {
    #[inline(always)]
    fn add_to<S: Lanes>(&self, simd: S, inputs: Inputs, totals: &mut [f32], scratch: &mut [f32]) {
        let (Inputs { kind, heads, depth, queries, .. }, width) = (inputs, inputs.width());
        let outgoing = &inputs.block.outgoing().items[..];
        if kind == Kind::Additive {
            for (position, &at) in self.edges.iter().enumerate() {
                if let Some(&next) = self.edges.get(position + 2 * AHEAD) {
                    prefetch_row(totals, outgoing[next].query - self.first_query, heads);
                }
                let (total, slopes) = (
                    row_mut(totals, (outgoing[at].query - self.first_query) as usize, heads),
                    row(self.slopes, at, heads),
                );
                for_heads!(heads, |first, N| {
                    let (old, more) = (load::<N>(total, first), load::<N>(slopes, first));
                    store::<N>(total, first, std::array::from_fn(|h| old[h] + more[h]));
                });
            }
            return;
        }
        for (position, &at) in self.edges.iter().enumerate() {
            if let Some(&next) = self.edges.get(position + AHEAD) {
                prefetch_row(totals, outgoing[next].query - self.first_query, width);
                prefetch_row(queries, outgoing[next].query, if kind == Kind::Dynamic { width } else { 0 });
            }
            let (edge, query, slopes) =
                (outgoing[at].edge as usize, outgoing[at].query, row(self.slopes, at, heads));
            let total = row_mut(totals, (query - self.first_query) as usize, width);
            let key = inputs.carried(
                simd,
                if kind == Kind::Dot { inputs.keys } else { inputs.values },
                edge,
                self.relation,
                scratch,
            );
            if kind == Kind::Dot {
                weighted_sum(simd, total, true, depth, (key, slopes));
                continue;
            }
            for (head, factor) in slopes.iter().enumerate() {
                let (query, vector) = (
                    row(queries, query as usize * heads + head, depth),
                    row(inputs.vectors, self.relation * heads + head, depth),
                );
                let terms = row(key, head, depth).iter().zip(query).zip(vector);
                for (total, ((key, query), vector)) in row_mut(total, head, depth).iter_mut().zip(terms) {
                    *total += factor * vector * slope(key + query);
                }
            }
        }
    }
}
