//! Inner products of queries with candidates: for training, for ranking and for the best few.

use pulp::Simd;
use rayon::prelude::*;

use super::gemm::{Output, Packed, RowSet, Start, View, product, product_over_rows};
use super::select::scatter;
use super::simd::{self, Isa, axpy, prefetch_row, row, vectorized};
use super::work::{Share, contribute, slot};
use crate::graph::Lists;
use crate::ops::buffer::Buffer;
use crate::ops::{Candidates, Rows, Standing, Tape, Tensor, host};

/// Queries in a task. Each pass over the candidates' rows is shared among them.
const QUERIES: usize = 96;

pub fn dot_listed(isa: Isa, tape: &mut Tape, queries: Tensor, x: Tensor, rows: &Rows, k: usize) -> Tensor {
    let (cols, per_task) = (x.cols, 256usize.div_ceil(k));
    let mut y = host::dirty(queries.rows, k);
    let (q, table, listed) = (queries.host(), x.host(), &rows.host().items[..]);
    y.host_mut().par_chunks_mut(k).enumerate().with_min_len(per_task).for_each(|(i, y)| {
        vectorized!(isa, |simd| for (at, y) in (i * k..).zip(y) {
            prefetch_row(table, listed[(at + 8).min(listed.len() - 1)], cols);
            *y = simd::dot(simd, row(q, i, cols), row(table, listed[at] as usize, cols));
        });
    });
    let rows = rows.clone();
    tape.record(y, &[queries.var, x.var], move |gradient, gradients| {
        let (q, table, listed, g) = (queries.host(), x.host(), &rows.host().items[..], gradient.host());
        let mut total = host::dirty(queries.rows, cols);
        total.host_mut().par_chunks_mut(cols).enumerate().with_min_len(per_task).for_each(|(i, total)| {
            total.fill(0.0);
            vectorized!(isa, |simd| for at in i * k..(i + 1) * k {
                prefetch_row(table, listed[(at + 8).min(listed.len() - 1)], cols);
                axpy(simd, total, g[at], row(table, listed[at] as usize, cols));
            });
        });
        contribute(isa, gradients, queries.var, total);
        scatter(gradients, x.var, x.shape(), listed, |at, total| {
            vectorized!(isa, |simd| axpy(simd, total, g[at], row(q, at / k, cols)))
        });
        Ok(())
    })
}

fn transposed(isa: Isa, x: &Tensor) -> Packed {
    let mut packed = Packed::empty(isa, x.cols, x.rows);
    packed.fill_transposed(x.host());
    packed
}

/// left · right, a few rows to a task.
fn times(isa: Isa, left: &Tensor, right: &Packed, cols: usize) -> Tensor {
    let (mut y, values, depth, rows) = (host::dirty(left.rows, cols), left.host(), left.cols, QUERIES / 2);
    if cols == 0 || depth == 0 {
        return host::zeros(left.rows, cols);
    }
    y.host_mut().par_chunks_mut(rows * cols).enumerate().share(|(task, y)| {
        let left = View::rows(values, depth, RowSet::Run { first: task * rows, len: y.len() / cols });
        product(isa, left, right.all(), Output::all(y, cols, Start::Zero), &[]);
    });
    y
}

pub fn dot_all(isa: Isa, tape: &mut Tape, queries: Tensor, x: Tensor) -> Tensor {
    let y = times(isa, &queries, &transposed(isa, &x), x.rows);
    tape.record(y, &[queries.var, x.var], move |gradient, gradients| {
        let ([count, cols], q, g) = (x.shape(), queries.host(), gradient.host());
        let mut packed = Packed::empty(isa, count, cols);
        packed.fill(isa, x.host());
        contribute(isa, gradients, queries.var, times(isa, &gradient, &packed, cols));
        if let Some((total, fresh)) = slot(gradients, x.var, x.shape()) {
            let (block, rows) = (2 * QUERIES, RowSet::first(queries.rows));
            total.par_chunks_mut(block * cols).enumerate().share(|(task, total)| {
                let columns = View::rows(g.get(task * block..).unwrap_or_default(), count, rows);
                product_over_rows(isa, columns, total.len() / cols, q, cols, total, fresh);
            });
        }
        Ok(())
    })
}

/// Shows each query's state its candidates' scores, a stretch at a time, with NaN for the excluded.
fn scan<T: Send>(
    isa: Isa,
    queries: &Tensor,
    x: &Tensor,
    candidates: &Candidates,
    start: impl Fn(usize) -> T + Sync,
    visit: impl Fn(&mut T, u32, &[f32]) + Sync,
) -> Vec<T> {
    let (packed, q, cols) = (transposed(isa, x), queries.host(), x.cols);
    let stretch = packed.resident_cols();
    let task = |(task, ranges): (usize, &[std::ops::Range<u32>])| {
        let rows = task * QUERIES..task * QUERIES + ranges.len();
        let mut states: Vec<_> =
            rows.clone().map(|query| (start(query), candidates.excluded.get(query))).collect();
        let mut scores = Buffer::new(ranges.len() * stretch);
        let low = ranges.iter().map(|range| range.start).min().unwrap_or(0) as usize;
        let high = ranges.iter().map(|range| range.end).max().unwrap_or(0) as usize;
        for first in (low - low % stretch..high).step_by(stretch) {
            let right = packed.columns(first, stretch);
            let scores = &mut scores[..ranges.len() * right.cols];
            let left = View::rows(q, cols, RowSet::Run { first: rows.start, len: rows.len() });
            product(isa, left, right, Output::all(scores, right.cols, Start::Zero), &[]);
            let (first, end) = (first as u32, (first + right.cols) as u32);
            for (((state, excluded), range), scores) in
                states.iter_mut().zip(ranges).zip(scores.chunks_exact_mut(right.cols))
            {
                while let Some(&row) = excluded.first().filter(|&&row| row < end) {
                    scores[(row - first) as usize] = f32::NAN;
                    *excluded = &excluded[1..];
                }
                let (from, to) = (range.start.clamp(first, end), range.end.clamp(first, end));
                visit(state, from, &scores[(from - first) as usize..(to - first) as usize]);
            }
        }
        states.into_iter().map(|(state, _)| state)
    };
    candidates.ranges.par_chunks(QUERIES).enumerate().with_max_len(1).flat_map_iter(task).collect()
}

/// The very sum that the matrix product makes, so that an answer ties with its twin.
#[inline(always)]
fn chained<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let mut sum = simd.splat_f32s(0.0);
    for (&a, &b) in a.iter().zip(b) {
        sum = simd.mul_add_e_f32s(simd.splat_f32s(a), simd.splat_f32s(b), sum);
    }
    bytemuck::cast_slice(&[sum])[0]
}

/// Counts `scores` into each standing.
pub fn count(isa: Isa, standings: &mut [Standing], scores: &[f32]) {
    vectorized!(
        isa,
        for standing in standings {
            let (mut above, mut tied, own) = (0u32, 0u32, standing.score);
            for &score in scores {
                above = above.wrapping_add(u32::from(score > own));
                tied = tied.wrapping_add(u32::from(score == own));
            }
            standing.above += above;
            standing.tied += tied;
        }
    );
}

pub fn rank(
    isa: Isa,
    queries: &Tensor,
    x: &Tensor,
    candidates: &Candidates,
    answers: &Lists,
) -> Vec<Standing> {
    let (q, table, cols) = (queries.host(), x.host(), x.cols);
    let start = |query: usize| {
        let rivals = candidates.ranges[query].len() - candidates.excluded.get(query).len();
        let standing = |&answer: &u32| {
            let score = vectorized!(isa, |simd| chained(
                simd,
                row(q, query, cols),
                row(table, answer as usize, cols)
            ));
            Standing::uncounted(score, rivals)
        };
        answers.get(query).iter().map(standing).collect::<Vec<_>>()
    };
    scan(isa, queries, x, candidates, start, |standings, _, scores| count(isa, standings, scores)).concat()
}

pub fn top(
    isa: Isa,
    queries: &Tensor,
    x: &Tensor,
    candidates: &Candidates,
    count: usize,
) -> Lists<(u32, f32)> {
    scan(isa, queries, x, candidates, |_| Best { isa, ..Best::new(count) }, Best::offer)
        .into_iter()
        .map(Best::finish)
        .collect()
}

/// The best few of some scores, which are offered in the order of their rows.
pub struct Best {
    isa: Isa,
    count: usize,
    found: Vec<(u32, f32)>,
    /// A lower score can't be among them.
    bar: f32,
}

impl Best {
    pub fn new(count: usize) -> Self {
        Self { isa: Isa::default(), count, found: Vec::new(), bar: f32::NEG_INFINITY }
    }

    /// The scores of the rows from `first` on. NaN is never taken.
    pub fn offer(&mut self, first: u32, scores: &[f32]) {
        let bar = self.bar;
        if vectorized!(self.isa, scores.iter().fold(false, |any, &score| any | (score >= bar))) {
            self.found.extend((first..).zip(scores.iter().copied()).filter(|&(_, score)| score >= bar));
            if self.found.len() >= self.count.saturating_mul(2) {
                self.trim();
                self.bar = self.found.last().map_or(f32::INFINITY, |last| last.1.next_up());
            }
        }
    }

    pub fn finish(mut self) -> Vec<(u32, f32)> {
        self.trim();
        self.found
    }

    /// The sort is stable, so the lower of two rows with one score stays first.
    fn trim(&mut self) {
        self.found.sort_by(|a, b| b.1.partial_cmp(&a.1).expect("NaN is never taken"));
        self.found.truncate(self.count);
    }
}
