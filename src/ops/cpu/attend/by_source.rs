//! The backward pass proper: to the logits, the values, the keys, and each relation's weights.

use std::ops::Range;

use rayon::prelude::*;

use super::{AHEAD, Inputs, Kind, slope, specialized};
use crate::ops::cpu::heads::{Terms, dots, for_heads, load, store, weighted_sum};
use crate::ops::cpu::simd::{Isa, Lanes, axpy, prefetch, prefetch_row, row, row_mut, vectorized};
use crate::ops::cpu::work::{Partials, Piece, Share, add, contribute, pieces, rows_of};
use crate::ops::{Gradients, Tensor, Var, host};
use crate::par::carve;
use crate::sample::Outgoing;

/// Edges at a time, so that their destinations' gradients are still cached when they are read again.
const BATCH: usize = 16;

/// What the pass reads besides the arguments.
#[derive(Clone, Copy)]
pub struct Upstream<'a> {
    pub attention: &'a [f32],
    pub centers: &'a [f32],
    pub gradient: &'a [f32],
}

/// `vars` are those of the values, the keys, the vectors and the edges' weight. With a softmax, it gives
/// the gradients of the logits' inner products, `[edges, heads]` in the order of the sources.
pub fn run(inputs: Inputs, upstream: Upstream, vars: [Var; 4], gradients: &mut Gradients) -> Tensor {
    let (block, width, isa) = (inputs.block, inputs.width(), inputs.isa);
    let (outgoing, relations) = (block.outgoing(), block.sources.count());
    let (sources, first_edge) = (outgoing.count(), |source| outgoing.offsets[source] as usize);
    let cost = |source| first_edge(source) + source;
    let tasks = pieces(&block.sources.offsets, Inputs::grain(cost(sources)), cost);
    let key_cols = if inputs.kind == Kind::Dot { width } else { 0 };
    let slope_cols = if inputs.kind.has_softmax() { inputs.heads } else { 0 };
    let (mut values, mut keys) = (host::dirty(sources, width), host::dirty(sources, key_cols));
    let mut slopes = host::dirty(outgoing.items.len(), slope_cols);
    // A row for the relation's vector, and one per edge feature.
    let mut sums = Partials::new(&tasks, (1 + inputs.features) * width);
    let slope_parts = carve(
        slopes.host_mut(),
        tasks.iter().map(|task| (first_edge(task.items.end) - first_edge(task.items.start)) * slope_cols),
    );
    let parts = (
        &tasks,
        rows_of(values.host_mut(), &tasks, width),
        rows_of(keys.host_mut(), &tasks, key_cols),
        slope_parts,
        sums.parts(),
    );
    parts.into_par_iter().share(|(piece, values, keys, slopes, sums)| {
        sums.fill(0.0);
        let (weights, slope_sums) = (vec![0.0; BATCH * inputs.heads], vec![0.0; inputs.heads]);
        specialized!(inputs, |simd| {
            let mut pass = Pass {
                simd,
                inputs,
                upstream,
                outgoing: &outgoing.items,
                relation: piece.group,
                slopes,
                weights,
                slope_sums,
            };
            pass.sources(piece, values, keys, sums)
        });
    });
    contribute(isa, gradients, vars[0], values);
    contribute(isa, gradients, vars[1], keys);
    sums.add_to(isa, gradients, vars[2], [relations, width], relations, 0);
    sums.add_to(isa, gradients, vars[3], [relations * inputs.features, width], relations, width);
    slopes
}

struct Pass<'a, S> {
    simd: S,
    inputs: Inputs<'a>,
    upstream: Upstream<'a>,
    outgoing: &'a [Outgoing],
    relation: usize,
    /// Those not yet written.
    slopes: &'a mut [f32],
    /// A batch's weights after dropout, and the sum of its slopes.
    weights: Vec<f32>,
    slope_sums: Vec<f32>,
}

/// The gradients that a batch of edges writes, or adds to if `adds`. It always adds to `vector`.
struct Totals<'a> {
    value: &'a mut [f32],
    key: &'a mut [f32],
    vector: &'a mut [f32],
    adds: bool,
}

/// A row of `table` for each edge: its destination's, or else its query's.
struct Targets<'a> {
    table: &'a [f32],
    edges: &'a [Outgoing],
    by_query: bool,
    weights: &'a [f32],
    heads: usize,
    width: usize,
}

impl Terms for Targets<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.edges.len()
    }

    #[inline(always)]
    fn get(&self, term: usize, _: Range<usize>) -> (&[f32], &[f32]) {
        let at = if self.by_query { self.edges[term].query } else { self.edges[term].dst };
        (row(self.table, at as usize, self.width), row(self.weights, term, self.heads))
    }
}

impl<S: Lanes> Pass<'_, S> {
    #[inline(always)]
    fn sources(&mut self, piece: &Piece, values: &mut [f32], keys: &mut [f32], sums: &mut [f32]) {
        let (simd, inputs, width) = (self.simd, self.inputs, self.inputs.width());
        let (key_cols, lists) = (keys.len() / piece.items.len(), inputs.block.outgoing());
        let (vector, edge_weight) = sums.split_at_mut(width);
        let (mut carried, mut own) = (vec![0.0; width], vec![0.0; width + key_cols]);
        // With features each edge carries a row of its own, whose gradient also goes to their weight.
        let (has_features, batch) = (inputs.features > 0, if inputs.features > 0 { 1 } else { BATCH });
        for (at, source) in piece.items.clone().enumerate() {
            prefetch_row(values, at as u32 + 2, width);
            prefetch_row(inputs.values, source as u32 + 2, if inputs.kind.has_softmax() { width } else { 0 });
            let (value, key, edges) =
                (row_mut(values, at, width), row_mut(keys, at, key_cols), lists.range(source));
            let mut first = edges.start;
            while first < edges.end {
                let (adds, edge, (own_value, own_key)) =
                    (first > edges.start, self.outgoing[first].edge as usize, own.split_at_mut(width));
                let (carried, totals) = match has_features {
                    true => (
                        inputs.carried(simd, inputs.values, edge, self.relation, &mut carried),
                        Totals { value: own_value, key: own_key, vector, adds: false },
                    ),
                    false => (row(inputs.values, source, width), Totals { value, key, vector, adds }),
                };
                self.edges(first..edges.end.min(first + batch), carried, totals);
                first += batch;
                if has_features {
                    if !adds {
                        value.fill(0.0);
                        key.fill(0.0);
                    }
                    add(value, own_value);
                    add(key, own_key);
                    add(own_value, own_key);
                    for (&feature, total) in
                        inputs.features_of(edge).iter().zip(edge_weight.chunks_exact_mut(width))
                    {
                        if feature != 0.0 {
                            axpy(simd, total, feature, own_value);
                        }
                    }
                }
            }
        }
    }

    /// The gradients from a batch of edges that all carry the row `carried`.
    #[inline(always)]
    fn edges(&mut self, batch: Range<usize>, carried: &[f32], totals: Totals) {
        let Inputs { kind, heads, depth, queries, dropout, .. } = self.inputs;
        let Upstream { attention, centers, gradient } = self.upstream;
        let (simd, width, edges, by_sign) =
            (self.simd, heads * depth, &self.outgoing[batch.clone()], self.inputs.slopes());
        let slopes = self.slopes.split_off_mut(..edges.len() * heads).unwrap_or_default();
        for_heads!(heads, |first, N| {
            let mut sum = [0.0; N];
            for (at, &Outgoing { edge, dst, query }) in edges.iter().enumerate() {
                if let Some(next) = self.outgoing.get(batch.start + at + AHEAD) {
                    prefetch(
                        gradient.as_ptr().wrapping_add(next.dst as usize * width + first * depth),
                        N * depth,
                    );
                    prefetch(attention.as_ptr().wrapping_add(next.edge as usize * heads + first), 1);
                    prefetch(centers.as_ptr().wrapping_add(next.query as usize * heads + first), 1);
                    if matches!(kind, Kind::Dynamic | Kind::Dot) {
                        prefetch(
                            queries.as_ptr().wrapping_add(next.query as usize * width + first * depth),
                            N * depth,
                        );
                    }
                }
                let item = edge as usize * heads + first;
                let signed = load::<N>(attention, item);
                let mut kept = signed.map(f32::abs);
                if dropout.is_active() {
                    kept = std::array::from_fn(|h| kept[h] * dropout.factor((item + h) as u32));
                }
                store(&mut self.weights, at * heads + first, kept);
                if kind.has_softmax() {
                    let dots = dots::<S, N>(simd, carried, row(gradient, dst as usize, width), first, depth);
                    let centers = load::<N>(centers, query as usize * heads + first);
                    let own: [f32; N] = std::array::from_fn(|h| {
                        let slope = (kept[h] * dots[h] - signed[h].abs() * centers[h])
                            * if signed[h] > 0.0 { by_sign[0] } else { by_sign[1] };
                        // An edge with all the weight keeps it, whatever its logit.
                        if signed[h].abs() == 1.0 { 0.0 } else { slope }
                    });
                    store(slopes, at * heads + first, own);
                    sum = std::array::from_fn(|h| sum[h] + own[h]);
                }
            }
            store(&mut self.slope_sums, first, sum);
        });
        let targets = |table, by_query, weights| Targets { table, edges, by_query, weights, heads, width };
        weighted_sum(simd, totals.value, totals.adds, depth, targets(gradient, false, &self.weights));
        match kind {
            Kind::Additive => {
                weighted_sum(
                    simd,
                    totals.value,
                    true,
                    depth,
                    (row(self.inputs.vectors, self.relation, width), &self.slope_sums[..]),
                );
                weighted_sum(simd, totals.vector, true, depth, (carried, &self.slope_sums[..]));
            }
            Kind::Dot => weighted_sum(simd, totals.key, totals.adds, depth, targets(queries, true, slopes)),
            Kind::Dynamic => {
                for (edge, slopes) in edges.iter().zip(slopes.chunks_exact(heads)) {
                    for (head, &factor) in slopes.iter().enumerate() {
                        let (query, vector) = (
                            row(queries, edge.query as usize * heads + head, depth),
                            row(self.inputs.vectors, self.relation * heads + head, depth),
                        );
                        dynamic(
                            row_mut(totals.value, head, depth),
                            row_mut(totals.vector, head, depth),
                            factor,
                            row(carried, head, depth),
                            query,
                            vector,
                        );
                    }
                }
            }
            _ => {}
        }
    }
}

/// Backward through `factor` · vector · leaky_relu(carried + query).
#[inline(always)]
fn dynamic(
    value_total: &mut [f32],
    vector_total: &mut [f32],
    factor: f32,
    carried: &[f32],
    query: &[f32],
    vector: &[f32],
) {
    for c in 0..value_total.len() {
        let x = carried[c] + query[c];
        value_total[c] += factor * slope(x) * vector[c];
        vector_total[c] += factor * slope(x) * x;
    }
}
