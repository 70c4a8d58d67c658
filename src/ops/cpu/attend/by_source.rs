//! The second backward pass: to the values, the keys, and each relation's weights.

use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::{AHEAD, Inputs, Kind, slope, specialized};
use crate::ops::cpu::simd::{Isa, axpy, prefetch_row, row, row_mut, vectorized};
use crate::ops::cpu::work::{Partials, Piece, add, contribute, pieces, rows_of};
use crate::ops::{Gradients, Var, host};
use crate::sample::Outgoing;

/// `vars` are those of the values, the keys, the vectors and the edges' weight.
pub fn run(inputs: Inputs, factors: &[f32], gradient: &[f32], vars: [Var; 4], gradients: &mut Gradients) {
    let (block, width, isa) = (inputs.block, inputs.width(), inputs.isa);
    let (outgoing, relations) = (block.outgoing(), block.sources.count());
    let (sources, cost) = (outgoing.count(), |source| outgoing.offsets[source] as usize + source);
    let tasks = pieces(&block.sources.offsets, Inputs::grain(cost(sources)), cost);
    let key_cols = if inputs.kind == Kind::Dot { width } else { 0 };
    let (mut values, mut keys) = (host::dirty(sources, width), host::dirty(sources, key_cols));
    // A row for the relation's vector, and one per edge feature.
    let mut sums = Partials::new(&tasks, (1 + inputs.features) * width);
    let parts = (rows_of(values.host_mut(), &tasks, width), rows_of(keys.host_mut(), &tasks, key_cols));
    (&tasks, parts.0, parts.1, sums.parts()).into_par_iter().for_each(|(piece, values, keys, sums)| {
        sums.fill(0.0);
        specialized!(inputs, |simd| {
            Pass { simd, inputs, factors, gradient, outgoing: &outgoing.items, relation: piece.group }
                .sources(piece, values, keys, sums)
        });
    });
    contribute(isa, gradients, vars[0], values);
    contribute(isa, gradients, vars[1], keys);
    sums.add_to(isa, gradients, vars[2], [relations, width], relations, 0);
    sums.add_to(isa, gradients, vars[3], [relations * inputs.features, width], relations, width);
}

struct Pass<'a, S> {
    simd: S,
    inputs: Inputs<'a>,
    factors: &'a [f32],
    gradient: &'a [f32],
    outgoing: &'a [Outgoing],
    relation: usize,
}

/// The gradients that a run of edges adds to.
struct Totals<'a> {
    value: &'a mut [f32],
    key: &'a mut [f32],
    vector: &'a mut [f32],
}

impl<S: Simd> Pass<'_, S> {
    #[inline(always)]
    fn sources(&self, piece: &Piece, values: &mut [f32], keys: &mut [f32], sums: &mut [f32]) {
        let (simd, inputs, width) = (self.simd, self.inputs, self.inputs.width());
        let (key_cols, lists) = (keys.len() / piece.items.len(), inputs.block.outgoing());
        let (vector, edge_weight) = sums.split_at_mut(width);
        let (mut carried, mut own, mut by_head) =
            (vec![0.0; width], vec![0.0; width + key_cols], vec![0.0; inputs.heads]);
        for (at, source) in piece.items.clone().enumerate() {
            prefetch_row(values, at as u32 + 2, width);
            let (value, key) = (row_mut(values, at, width), row_mut(keys, at, key_cols));
            value.fill(0.0);
            key.fill(0.0);
            if inputs.features == 0 {
                if matches!(inputs.kind, Kind::Additive | Kind::Dynamic) {
                    prefetch_row(inputs.values, source as u32 + 2, width);
                }
                self.edges(
                    lists.range(source),
                    row(inputs.values, source, width),
                    Totals { value, key, vector },
                    &mut by_head,
                );
                continue;
            }
            // Each edge carries a row of its own, whose gradient also goes to the features' weight.
            for at in lists.range(source) {
                let edge = self.outgoing[at].edge as usize;
                own.fill(0.0);
                let (own_value, own_key) = own.split_at_mut(width);
                let carried = inputs.carried(simd, inputs.values, edge, self.relation, &mut carried);
                self.edges(
                    at..at + 1,
                    carried,
                    Totals { value: own_value, key: own_key, vector },
                    &mut by_head,
                );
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

    /// Adds the gradients from edges that all carry the row `carried`.
    #[inline(always)]
    fn edges(&self, edges: Range<usize>, carried: &[f32], totals: Totals, by_head: &mut [f32]) {
        let Inputs { kind, heads, depth, queries, vectors, .. } = self.inputs;
        let (simd, width, cols) =
            (self.simd, heads * depth, if kind.has_softmax() { 2 * heads } else { heads });
        for at in edges {
            if let Some(next) = self.outgoing.get(at + AHEAD) {
                prefetch_row(self.gradient, next.dst, width);
                prefetch_row(self.factors, next.edge, cols);
                if matches!(kind, Kind::Dynamic | Kind::Dot) {
                    prefetch_row(queries, next.query, width);
                }
            }
            let Outgoing { edge, dst, query } = self.outgoing[at];
            let (weights, slopes) = row(self.factors, edge as usize, cols).split_at(heads);
            let g = row(self.gradient, dst as usize, width).chunks_exact(depth);
            let by_value = totals.value.chunks_exact_mut(depth).zip(g).zip(weights);
            if kind == Kind::Additive {
                for (((total, g), &weight), (sum, slope)) in by_value.zip(by_head.iter_mut().zip(slopes)) {
                    axpy(simd, total, weight, g);
                    *sum += slope;
                }
                continue;
            }
            for ((total, g), &weight) in by_value {
                axpy(simd, total, weight, g);
            }
            for (head, &factor) in slopes.iter().enumerate() {
                let query = row(queries, query as usize * heads + head, depth);
                if kind == Kind::Dot {
                    axpy(simd, row_mut(totals.key, head, depth), factor, query);
                } else {
                    let vector = row(vectors, self.relation * heads + head, depth);
                    let (value, vector_total) =
                        (row_mut(totals.value, head, depth), row_mut(totals.vector, head, depth));
                    dynamic(value, vector_total, factor, row(carried, head, depth), query, vector);
                }
            }
        }
        if kind == Kind::Additive {
            for (head, sum) in by_head.iter_mut().enumerate() {
                axpy(
                    simd,
                    row_mut(totals.value, head, depth),
                    *sum,
                    row(vectors, self.relation * heads + head, depth),
                );
                axpy(simd, row_mut(totals.vector, head, depth), *sum, row(carried, head, depth));
                *sum = 0.0;
            }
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
