//! The first backward pass: through the softmax, to the logits and the queries.

use std::ops::Range;

use pulp::Simd;
use rayon::prelude::*;

use super::{Inputs, Kind, slope, specialized};
use crate::graph::carve;
use crate::ops::cpu::simd::{Isa, axpy, dot, prefetch_row, row, row_mut, vectorized};
use crate::ops::{LEAK, Tensor, host};

/// Gives each edge's *factors*, and the queries' gradient. An edge's factors are its weights after
/// dropout and then, with a softmax, the gradients of its logits' inner products: side by side, as the
/// pass by source meets the edges in no order.
pub fn run(inputs: Inputs, attention: &[f32], gradient: &[f32]) -> (Tensor, Tensor) {
    let (block, heads, tasks) = (inputs.block, inputs.heads, inputs.tasks());
    let (cols, query_cols) = match inputs.kind {
        Kind::Additive => (2 * heads, heads),
        Kind::Dynamic | Kind::Dot => (2 * heads, inputs.width()),
        _ => (heads, 0),
    };
    let mut factors = host::dirty(block.edge_ids.len(), cols);
    let mut query_gradient = host::dirty(block.segment_query.len(), query_cols);
    let query_rows = QueryRows(query_gradient.host_mut().as_mut_ptr(), block.segment_query.len(), query_cols);
    let parts = carve(factors.host_mut(), tasks.iter().map(|task| inputs.edges_into(task).len() * cols));
    let all = || {
        (tasks, parts).into_par_iter().for_each(|(task, factors)| {
            if inputs.kind.has_softmax() {
                let mut scratch = vec![0.0; inputs.width()];
                specialized!(inputs, |simd| through_softmax(
                    simd,
                    inputs,
                    task,
                    attention,
                    gradient,
                    factors,
                    &query_rows,
                    &mut scratch
                ));
            } else {
                for (factor, item) in factors.iter_mut().zip(inputs.first_edge(task.start) * heads..) {
                    *factor = attention[item] * inputs.dropout.factor(item as u32);
                }
            }
        })
    };
    // The next pass needs the edges by source, and sorting them is work for one thread.
    rayon::join(|| block.outgoing(), all);
    (factors, query_gradient)
}

/// The queries' gradient `[rows, cols]`, whose rows are in another order than the segments that own them.
struct QueryRows(*mut f32, usize, usize);

// SAFETY: tasks write only the rows of their own segments.
unsafe impl Sync for QueryRows {}

#[allow(clippy::too_many_arguments, reason = "a kernel's arguments")]
#[inline(always)]
fn through_softmax<S: Simd>(
    simd: S,
    inputs: Inputs,
    destinations: Range<usize>,
    attention: &[f32],
    gradient: &[f32],
    mut factors: &mut [f32],
    query_rows: &QueryRows,
    scratch: &mut [f32],
) {
    let Inputs { block, kind, heads, depth, dropout, .. } = inputs;
    let (width, &QueryRows(query_start, queries, query_cols)) = (inputs.width(), query_rows);
    let root = (depth as f32).sqrt().recip();
    for destination in destinations {
        prefetch_row(gradient, destination as u32 + 4, width);
        let g = row(gradient, destination, width);
        for segment in block.segments.range(destination) {
            let (edges, relation) = (block.edges.range(segment), block.segments.items[segment] as usize);
            let weights = &attention[edges.start * heads..edges.end * heads];
            let factors = factors.split_off_mut(..2 * weights.len()).expect("a task holds its edges");
            let query = block.segment_query[segment] as usize;
            assert!(query < queries);
            // SAFETY: the row exists, and the sampler gives each segment a row of its own.
            let query_gradient =
                unsafe { std::slice::from_raw_parts_mut(query_start.add(query * query_cols), query_cols) };

            for (edge, factors) in edges.clone().zip(factors.chunks_exact_mut(2 * heads)) {
                inputs.fetch_ahead(inputs.values, edge);
                let value = inputs.carried(simd, inputs.values, edge, relation, scratch);
                let (kept, slopes) = factors.split_at_mut(heads);
                let by_head =
                    value.chunks_exact(depth).zip(g.chunks_exact(depth)).zip(row(attention, edge, heads));
                for (head, ((kept, slope), ((value, g), weight))) in
                    kept.iter_mut().zip(slopes).zip(by_head).enumerate()
                {
                    *kept = weight.abs()
                        * if dropout.is_active() {
                            dropout.factor((edge * heads + head) as u32)
                        } else {
                            1.0
                        };
                    *slope = *kept * dot(simd, value, g);
                }
            }
            let slopes = match kind {
                Kind::Additive => [1.0, LEAK],
                Kind::Dot => [root; 2],
                _ => [1.0; 2],
            };
            let sums = (kind == Kind::Additive).then_some(&mut *query_gradient);
            match heads {
                _ if heads % 8 == 0 => center::<8>(heads / 8, weights, factors, slopes, sums),
                _ if heads % 4 == 0 => center::<4>(heads / 4, weights, factors, slopes, sums),
                _ => center::<1>(heads, weights, factors, slopes, sums),
            }
            if kind == Kind::Additive {
                continue;
            }

            query_gradient.fill(0.0);
            // A lone edge has all the weight, whatever its logit.
            if edges.len() == 1 {
                continue;
            }
            for (edge, factors) in edges.zip(factors.chunks_exact(2 * heads)) {
                let table = if kind == Kind::Dot { inputs.keys } else { inputs.values };
                inputs.fetch_ahead(table, edge);
                let key = inputs.carried(simd, table, edge, relation, scratch);
                for (head, &factor) in factors[heads..].iter().enumerate() {
                    let (total, key) = (row_mut(query_gradient, head, depth), row(key, head, depth));
                    if kind == Kind::Dot {
                        axpy(simd, total, factor, key);
                    } else {
                        let query = row(inputs.queries, query * heads + head, depth);
                        let vector = row(inputs.vectors, relation * heads + head, depth);
                        for c in 0..depth {
                            total[c] += factor * vector[c] * slope(key[c] + query[c]);
                        }
                    }
                }
            }
        }
    }
}

/// The softmax's own step, for one segment: each α dα becomes (α dα - α Σ α dα) times the slope for
/// the sign of its weight. Their totals go to `sums`.
#[inline(always)]
fn center<const N: usize>(
    groups: usize,
    weights: &[f32],
    factors: &mut [f32],
    slopes: [f32; 2],
    mut sums: Option<&mut [f32]>,
) {
    let (weights, factors) = (weights.as_chunks::<N>().0, factors.as_chunks_mut::<N>().0);
    let edges = factors.len() / (2 * groups);
    for group in 0..groups {
        let at = |edge| (2 * edge + 1) * groups + group;
        let (mut mean, mut sum) = ([0.0; N], [0.0; N]);
        for edge in 0..edges {
            let term = factors[at(edge)];
            mean = std::array::from_fn(|h| mean[h] + term[h]);
        }
        for edge in 0..edges {
            let (term, weight) = (factors[at(edge)], weights[edge * groups + group]);
            let slope = |h: usize| if weight[h].is_sign_positive() { slopes[0] } else { slopes[1] };
            let term: [f32; N] = std::array::from_fn(|h| (term[h] - weight[h].abs() * mean[h]) * slope(h));
            factors[at(edge)] = term;
            sum = std::array::from_fn(|h| sum[h] + term[h]);
        }
        if let Some(sums) = &mut sums {
            sums.as_chunks_mut::<N>().0[group] = sum;
        }
    }
}
