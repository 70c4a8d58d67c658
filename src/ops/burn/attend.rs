//! [`Attend`], with a row per edge for every term of its formula.

use burn::tensor::activation::leaky_relu;

use super::bridge::*;
use super::dense::{drop_out, linear};
use crate::graph::Lists;
use crate::ops::{Attend, EdgeInput, LEAK, Score};
use crate::sample::Block;

/// The output, and α before dropout.
pub fn attend(inputs: &mut Inputs, attend: &Attend) -> (Floats, Floats) {
    let (block, heads, width) = (attend.block.host(), attend.heads, attend.values.cols);
    let base =
        attend.base.as_ref().map_or_else(|| zeros(block.destinations(), width), |base| inputs.all(base));
    let (source, segment) = (&block.edges.items, owners(&block.edges));
    let edges = source.len();
    if edges == 0 {
        return (base, zeros(0, heads));
    }
    let per_edge = |of_segment: &[u32]| segment.iter().map(|&s| of_segment[s as usize]).collect::<Vec<_>>();
    let (relation, query) = (per_edge(&block.segments.items), per_edge(&block.segment_query));

    let t = attend.edges.as_ref().map(|input| edge_terms(inputs, input, block, &relation));
    let plus_t = |x: Floats| t.iter().fold(x, |x, t| x + t.clone());
    let v = plus_t(take(inputs.all(&attend.values), source));

    let fixed = |numerator: &dyn Fn(usize, usize) -> f32| {
        tabulate([edges, heads], |at| {
            let (s, j) = (segment[at / heads] as usize, source[at / heads] as usize);
            numerator(s, j) / block.edges.range(s).len() as f32
        })
    };
    // A block without degrees has all its neighbours.
    let degree = |s: usize| block.segment_degree.get(s).copied().unwrap_or(block.edges.range(s).len() as f32);
    let softmax = |logits| softmax(logits, &block.edges, &segment);
    let alpha = match &attend.score {
        Score::Sum => fixed(&|s, _| degree(s)),
        Score::Mean => fixed(&|_, _| 1.0),
        Score::Symmetric => fixed(&|s, j| (degree(s) / block.source_degree[j]).sqrt()),
        Score::Additive { queries, vectors } => {
            let (q, a) = (take(inputs.all(queries), &query), take(inputs.all(vectors), &relation));
            softmax(leaky_relu(sum_runs(a * v.clone(), heads) + q, LEAK.into()))
        }
        Score::Dynamic { queries, vectors } => {
            let (q, a) = (take(inputs.all(queries), &query), take(inputs.all(vectors), &relation));
            softmax(sum_runs(a * leaky_relu(v.clone() + q, LEAK.into()), heads))
        }
        Score::Dot { queries, keys } => {
            let (q, k) = (take(inputs.all(queries), &query), plus_t(take(inputs.all(keys), source)));
            softmax(sum_runs(q * k, heads) / ((width / heads) as f32).sqrt())
        }
    };

    let weights = drop_out(alpha.clone(), attend.dropout).reshape([edges * heads, 1]);
    let messages = (v.reshape([edges * heads, width / heads]) * weights).reshape([edges, width]);
    (base + sum_by(messages, &per_edge(&owners(&block.segments)), block.destinations()), alpha)
}

/// t_e: a linear map of the edges grouped by relation, put back in the block's order.
fn edge_terms(inputs: &mut Inputs, input: &EdgeInput, block: &Block, relation: &[u32]) -> Floats {
    let relations = block.sources.count();
    let edges = Lists::group(relations, relation.iter().copied().zip(0u32..));
    let ids = Lists::group(relations, relation.iter().copied().zip(block.edge_ids.iter().copied()));
    sum_by(linear(inputs, &input.features, &ids, &input.weight, None), &edges.items, relation.len())
}

fn softmax(logits: Floats, segments: &Lists, segment: &[u32]) -> Floats {
    let segment_sum = |x| take(sum_by(x, segment, segments.count()), segment);
    let peak = segment_sum(logits.clone().without_autodiff() * first_maxima(&logits, segments));
    let exp = (logits - peak).exp();
    exp.clone() / segment_sum(exp)
}
