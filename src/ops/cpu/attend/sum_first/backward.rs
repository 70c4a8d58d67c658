//! The backward pass of summing first. It makes each segment's sums again, as their rows must be read anyway.

use std::ops::Range;

use rayon::prelude::*;

use super::{Inputs, Kind, Layout, Segment, TILE, tiles};
use crate::ops::buffer::Buffer;
use crate::ops::cpu::attend::slope;
use crate::ops::cpu::gemm::{Output, Packed, RowSet, Start, View, product, product_over_rows};
use crate::ops::cpu::heads::{Terms, for_heads, load, store, weighted_sum};
use crate::ops::cpu::linear::Groups;
use crate::ops::cpu::simd::{Isa, axpy, prefetch_row, row, row_mut, vectorized};
use crate::ops::cpu::work::{Partials, Share, add, contribute, rows_of};
use crate::ops::{Gradients, Tensor, Var, host};
use crate::sample::Outgoing;

#[derive(Clone, Copy)]
pub struct Vars {
    pub x: Var,
    pub weight: Var,
    pub bias: Var,
    pub queries: Var,
    pub vectors: Var,
    pub base: Var,
}

pub fn run(
    inputs: Inputs,
    layout: &Layout,
    attention: &[f32],
    x: &Tensor,
    gradient: Tensor,
    vars: Vars,
    gradients: &mut Gradients,
) {
    let (Inputs { isa, block, heads, .. }, &Layout { cols, wide, depth, .. }) = (inputs, layout);
    let (g, width, tasks, has_logits) =
        (gradient.host(), heads * depth, &layout.tasks, inputs.kind == Kind::Additive);
    let (edges, queries, relations) = (block.edge_ids.len(), block.edges.count(), block.queries.count());
    // Only the raw rows' gradient needs those of all the sums at once.
    let stored = if vars.x.needs_gradient() { heads * wide } else { 0 };
    let (mut of_sums, mut of_queries) = (host::dirty(queries, stored), host::dirty(queries, heads));
    let (mut kept, mut slopes) = (host::dirty(edges, heads), host::dirty(edges, heads));
    // The gradients of the matrix, the bias and the vector.
    let mut partials = Partials::new(tasks, (cols + 2) * width);
    let packed = layout.pack(isa, [depth, wide], Packed::fill_transposed);
    let parts = (
        tasks,
        rows_of(of_sums.host_mut(), tasks, stored),
        rows_of(of_queries.host_mut(), tasks, heads),
        layout.by_edge(kept.host_mut(), heads),
        layout.by_edge(slopes.host_mut(), heads),
        partials.parts(),
    );
    parts.into_par_iter().share(|(task, all_of_sums, mut of_queries, mut all_kept, mut slopes, partial)| {
        let (mut sums, mut spare) = (Buffer::new(TILE * heads * wide), Buffer::new(TILE * heads * wide));
        let (mut of_matrices, mut of_halves) = (vec![0.0; (cols + 1) * width], vec![0.0; heads * wide]);
        let mut of_head = Vec::new();
        for tile in tiles(&task.items) {
            let of_sums = if stored > 0 {
                &mut all_of_sums[(tile.start - task.items.start) * stored..]
            } else {
                &mut spare[..]
            };
            let (destinations, all) = (&layout.destinations[tile.clone()], RowSet::first(tile.len()));
            for (head, matrix) in packed[task.group].iter().enumerate().filter(|_| has_logits || stored > 0) {
                let output = Output {
                    values: &mut of_sums[head * wide..],
                    rows: all,
                    first: 0,
                    stride: heads * wide,
                    start: Start::Zero,
                };
                product(
                    isa,
                    View::rows(&g[head * depth..], width, RowSet::Listed(destinations)),
                    matrix.all(),
                    output,
                    &[],
                );
            }
            vectorized!(isa, |simd| for (at, query) in tile.clone().enumerate() {
                let (segment, first) = (Segment::new(inputs, layout, query), layout.starts[query] as usize);
                let weights = &attention[first * heads..][..segment.count * heads];
                let kept = all_kept.split_off_mut(..weights.len()).expect("a task holds its edges");
                segment.kept(weights, kept);
                if has_logits {
                    let slopes = slopes.split_off_mut(..kept.len()).expect("a task holds its edges");
                    segment.dots(simd, row(of_sums, at, heads * wide), slopes);
                    through_softmax(
                        weights,
                        kept,
                        slopes,
                        of_queries.split_off_mut(..heads).expect("a task holds its queries"),
                    );
                    segment.sum(simd, slopes, &mut of_halves);
                }
                let sums = row_mut(&mut sums, at, heads * wide);
                sums.fill(0.0);
                segment.sum(simd, kept, sums);
            });
            for (head, total) in of_matrices.chunks_exact_mut((cols + 1) * depth).enumerate() {
                of_head.clear();
                destinations
                    .iter()
                    .for_each(|&at| of_head.extend_from_slice(row(g, at as usize * heads + head, depth)));
                product_over_rows(
                    isa,
                    View::rows(&sums[head * wide..], heads * wide, all),
                    cols + 1,
                    &of_head,
                    depth,
                    total,
                    false,
                );
            }
        }
        let (of_weight, of_vector) = partial.split_at_mut((cols + 1) * width);
        of_vector.fill(0.0);
        vectorized!(isa, |simd| for (head, of_vector) in of_vector.chunks_exact_mut(depth).enumerate() {
            for col in 0..=cols {
                let total = row_mut(of_weight, col * heads + head, depth);
                total.copy_from_slice(row(&of_matrices, head * (cols + 1) + col, depth));
                if has_logits {
                    let slope = of_halves[head * wide + col];
                    axpy(simd, total, slope, row(inputs.vectors, task.group * heads + head, depth));
                    axpy(
                        simd,
                        of_vector,
                        slope,
                        row(&layout.map(task.group).matrices, head * wide + col, depth),
                    );
                }
            }
        });
    });
    partials.add_to(isa, gradients, vars.weight, [relations * cols, width], relations, 0);
    partials.add_to(isa, gradients, vars.bias, [relations, width], relations, cols * width);
    partials.add_to(isa, gradients, vars.vectors, [relations, width], relations, (cols + 1) * width);
    contribute(isa, gradients, vars.queries, of_queries);
    contribute(isa, gradients, vars.base, gradient);
    if stored > 0 {
        to_rows(inputs, layout, [of_sums.host(), kept.host(), slopes.host()], x, gradients);
    }
}

/// Turns the gradients of one segment's kept weights into those of its logits' inner products, in
/// `slopes`, and sums them for each head.
#[inline(always)]
fn through_softmax(weights: &[f32], kept: &[f32], slopes: &mut [f32], totals: &mut [f32]) {
    let heads = totals.len();
    for_heads!(heads, |first, N| {
        let (edges, mut center, mut total) = ((first..weights.len()).step_by(heads), [0.0; N], [0.0; N]);
        for at in edges.clone() {
            let (kept, given) = (load::<N>(kept, at), load::<N>(slopes, at));
            center = std::array::from_fn(|h| center[h] + kept[h] * given[h]);
        }
        for at in edges {
            let (signed, kept, given) = (load::<N>(weights, at), load::<N>(kept, at), load::<N>(slopes, at));
            let own: [f32; N] = std::array::from_fn(|h| {
                (kept[h] * given[h] - signed[h].abs() * center[h]) * slope(signed[h])
            });
            store(slopes, at, own);
            total = std::array::from_fn(|h| total[h] + own[h]);
        }
        store(totals, first, total);
    });
}

/// Adds to the raw rows' gradient, source by source.
fn to_rows(
    inputs: Inputs,
    layout: &Layout,
    [of_sums, kept, slopes]: [&[f32]; 3],
    x: &Tensor,
    gradients: &mut Gradients,
) {
    let (Inputs { isa, block, heads, .. }, &Layout { cols, wide, .. }) = (inputs, layout);
    let place = |edge: &Outgoing| {
        let first = block.edges.offsets[layout.segments[edge.query as usize] as usize];
        (layout.starts[edge.query as usize] + edge.edge - first) as usize
    };
    let outgoing = block.outgoing();
    Groups::of(&block.sources).scatter(gradients, x, |relation, sources, first, totals| {
        let mut sum = vec![0.0; heads];
        vectorized!(isa, |simd| for source in sources {
            let total = row_mut(totals, block.sources.items[source] as usize - first, cols);
            sum.fill(0.0);
            for (at, edge) in outgoing.range(source).zip(outgoing.get(source)) {
                if let Some(next) = outgoing.items.get(at + 2) {
                    prefetch_row(of_sums, next.query, heads * wide);
                }
                let (rows, place) = (row(of_sums, edge.query as usize, heads * wide), place(edge));
                weighted_sum(
                    simd,
                    total,
                    true,
                    cols,
                    ByHead { rows, wide, weights: row(kept, place, heads) },
                );
                add(&mut sum, row(slopes, place, heads));
            }
            if inputs.kind == Kind::Additive {
                weighted_sum(
                    simd,
                    total,
                    true,
                    cols,
                    ByHead { rows: &layout.map(relation).halves, wide, weights: &sum },
                );
            }
        });
    });
}

/// A wide row and a weight for each head.
struct ByHead<'a> {
    rows: &'a [f32],
    wide: usize,
    weights: &'a [f32],
}

impl Terms for ByHead<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.weights.len()
    }

    #[inline(always)]
    fn get(&self, head: usize, _: Range<usize>) -> (&[f32], &[f32]) {
        (row(self.rows, head, self.wide), &self.weights[head..=head])
    }
}
