//! Ranks and best candidates, counted one by one over burn's scores.

use indexmap::IndexSet;

use super::bridge::*;
use crate::graph::Lists;
use crate::ops::{Candidates, Standing, Tensor};

/// How many scores are held at a time.
const CHUNK: usize = 1 << 22;

pub fn rank(queries: &Tensor, x: &Tensor, candidates: &Candidates, answers: &Lists) -> Vec<Standing> {
    let mut standings = Vec::new();
    for_each_query(queries, x, |query, scores| {
        let rivals = rivals(candidates, query, scores);
        let count = |test: &dyn Fn(f32) -> bool| rivals.iter().filter(|rival| test(rival.1)).count() as u32;
        standings.extend(answers.get(query).iter().map(|&answer| scores[answer as usize]).map(|score| {
            Standing {
                score,
                above: count(&|rival| score.is_nan() || rival > score),
                tied: count(&|rival| rival == score),
            }
        }));
    });
    standings
}

pub fn top(queries: &Tensor, x: &Tensor, candidates: &Candidates, count: usize) -> Lists<(u32, f32)> {
    let mut best = Lists::default();
    for_each_query(queries, x, |query, scores| {
        let mut rivals = rivals(candidates, query, scores);
        rivals.retain(|rival| !rival.1.is_nan());
        rivals.sort_by(|a, b| b.1.partial_cmp(&a.1).expect("NaN was left out"));
        best.push(rivals.into_iter().take(count));
    });
    best
}

/// A query's candidates in ascending order, with their scores.
fn rivals(candidates: &Candidates, query: usize, scores: &[f32]) -> Vec<(u32, f32)> {
    let excluded = candidates.excluded.get(query);
    let rows = candidates.ranges[query].clone().filter(|row| excluded.binary_search(row).is_err());
    rows.map(|row| (row, scores[row as usize])).collect()
}

/// Calls `visit` with each query and its score for every row of `x`.
fn for_each_query(queries: &Tensor, x: &Tensor, mut visit: impl FnMut(usize, &[f32])) {
    if x.rows == 0 {
        return (0..queries.rows).for_each(|query| visit(query, &[]));
    }
    // Equal rows are scored once: a matrix product need not round alike in all its columns.
    let mut distinct = IndexSet::<&[u32]>::new();
    let bits: &[u32] = bytemuck::cast_slice(x.host());
    let places: Vec<_> = bits.chunks(x.cols).map(|row| distinct.insert_full(row).0).collect();
    let table = distinct.iter().flat_map(|row| row.iter().copied().map(f32::from_bits)).collect();
    let table = constant(table, [distinct.len(), x.cols]).transpose();
    let step = CHUNK.div_ceil(x.rows);
    for first in (0..queries.rows).step_by(step) {
        let chunk = Inputs::default().rows(queries, first..queries.rows.min(first + step));
        for (scores, query) in values(chunk.matmul(table.clone())).chunks(distinct.len()).zip(first..) {
            visit(query, &places.iter().map(|&at| scores[at]).collect::<Vec<_>>());
        }
    }
}
