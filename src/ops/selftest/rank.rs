//! Cases for `rank` and `top`. Counts and rows must agree exactly.

use super::trial::coarse;
use super::{Suite, Trial};
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{Candidates, Tensor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scores {
    /// Exact in any order of summation, and often equal.
    Tied,
    /// The same, with NaN in some queries and some rows.
    Nan,
    /// Every row is the same, and the scores depend on the order of summation.
    Constant,
}

pub fn cases(suite: &mut Suite) {
    for scores in [Scores::Nan, Scores::Tied, Scores::Constant] {
        let quick = scores == Scores::Nan;
        suite.add_if(quick, &format!("rank {scores:?}"), move |t| rank(t, scores));
        suite.add_if(quick, &format!("top {scores:?}"), move |t| top(t, scores));
    }
}

/// Queries, rows and candidates. Some ranges are whole, some short and some empty.
fn contest(t: &mut Trial, scores: Scores) -> Result<(Tensor, Tensor, Candidates)> {
    let (n, width) = t.dims();
    let (count, rows) = (n.min(141), 2 * n + 3);
    let [mut queries, mut x] =
        [("queries", count), ("x", rows)].map(|(name, rows)| t.noise(name, rows * width));
    if scores == Scores::Constant {
        x = (0..x.len()).map(|at| x[at % width] / (1 << (at % width % 11)) as f32).collect();
    } else {
        queries.iter_mut().chain(&mut x).for_each(|value| *value = coarse(*value, 4.0));
    }
    if scores == Scores::Nan {
        for values in [&mut queries, &mut x] {
            values.iter_mut().step_by(9 * width + 1).for_each(|value| *value = f32::NAN);
        }
    }
    let (ends, shares) = (t.picks("ends", 2 * count, rows + 1), [2, 0, 30, 2, 100]);
    let range = |query: usize| match (query % 7, ends[2 * query], ends[2 * query + 1]) {
        (0..3, ..) => 0..rows as u32,
        (3, a, _) => a..a,
        (_, a, b) => a.min(b)..a.max(b),
    };
    let ranges: Vec<_> = (0..count).map(range).collect();
    let excluded = |(range, query): (&std::ops::Range<u32>, usize)| {
        let key = t.key("excluded").with(query as u64);
        range.clone().filter(move |&row| key.below(row, 100) < shares[query % shares.len()])
    };
    let excluded = ranges.iter().zip(0..).map(excluded).collect();
    let (queries, x) = (t.backend.upload(&queries, count, width)?, t.backend.upload(&x, rows, width)?);
    t.hold("queries", &queries)?;
    t.hold("x", &x)?;
    Ok((queries, x, Candidates { ranges, excluded }))
}

fn rank(t: &mut Trial, scores: Scores) -> Result<()> {
    let (queries, x, candidates) = contest(t, scores)?;
    let most = [1, 3, 0, 40, 1, 2].into_iter().cycle();
    let answers: Lists = candidates
        .excluded
        .iter()
        .zip(most)
        .map(|(rows, most)| rows.iter().rev().take(most).copied())
        .collect();
    let standings = t.backend.rank(&queries, &x, &candidates, &answers)?;
    t.note("scores", standings.iter().map(|standing| standing.score).collect());
    t.note_exact("above", standings.iter().map(|standing| standing.above));
    t.note_exact("tied", standings.iter().map(|standing| standing.tied));
    Ok(())
}

fn top(t: &mut Trial, scores: Scores) -> Result<()> {
    let (queries, x, candidates) = contest(t, scores)?;
    for count in [10, if t.shape.heads == 1 { 1 } else { 100 }] {
        let best = t.backend.top(&queries, &x, &candidates, count)?;
        t.note("scores", best.items.iter().map(|&(_, score)| score).collect());
        t.note_exact("rows", best.items.iter().map(|&(row, _)| row));
        t.note_exact("offsets", best.offsets);
    }
    Ok(())
}
