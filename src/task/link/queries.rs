//! Held-out links as queries, so that links which share one are ranked in one go.

use std::ops::Range;

use super::{Known, Link, candidates, ranked_ends};
use crate::graph::Lists;
use crate::nn::End;
use crate::ops::{Candidates, Standing};
use crate::random::Key;
use crate::task::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub relation: usize,
    pub end: End,
    pub anchor: u32,
}

impl Query {
    /// Its row in a table with one for each relation and end.
    pub(super) fn kind(&self) -> u32 {
        2 * self.relation as u32 + self.end as u32
    }

    pub(super) fn kinds(queries: &[Self]) -> Vec<u32> {
        queries.iter().map(Self::kind).collect()
    }
}

/// Distinct queries that share a horizon.
#[derive(Default)]
pub(super) struct Questions {
    pub horizon: u32,
    pub queries: Vec<Query>,
    /// For each query, the earliest of its links' own horizons.
    pub horizons: Vec<u32>,
    pub candidates: Candidates,
    pub answers: Lists,
    /// For each answer: its link, and a node that is no answer, to set against it.
    pub links: Vec<usize>,
    pub decoys: Vec<Option<u32>>,
}

/// What a scorer made of each answer in some [`Questions`].
pub(super) struct Replies {
    pub standings: Vec<Standing>,
    /// The scores of the answer and of its decoy, or of the answer twice.
    pub duels: Vec<[f32; 2]>,
}

/// Queries at a time, which bounds the memory for their vectors.
const CHUNK: usize = 1 << 15;

/// In order of horizon.
pub(super) fn questions(problem: &Problem, known: &Known, links: &[Link]) -> Vec<Questions> {
    let ends = ranked_ends(problem);
    let asked = links
        .iter()
        .enumerate()
        .flat_map(|(at, link)| ends.iter().map(move |&end| (link.horizons[0], link.ask(end), at)));
    let mut asked: Vec<_> = asked.collect();
    asked.sort_unstable();
    let key = Key::new(problem.config.task.split_seed.unwrap_or(problem.config.seed)).named("decoys");
    let mut all = Vec::<Questions>::new();
    for same in asked.chunk_by(|a, b| (a.0, a.1.0) == (b.0, b.1.0)) {
        let (horizon, (query, _), _) = same[0];
        if all.last().is_none_or(|last| last.horizon != horizon || last.queries.len() == CHUNK) {
            all.push(Questions { horizon, ..Questions::default() });
        }
        let (part, range, known) = (
            all.last_mut().expect("one was just added"),
            candidates(problem, query.relation, query.end),
            known.answers(query),
        );
        part.queries.push(query);
        part.horizons.extend(same.iter().map(|&(.., link)| links[link].horizons[1]).min());
        part.candidates.ranges.push(range.clone());
        part.candidates.excluded.push(known.iter().copied());
        part.answers.push(same.iter().map(|&(_, (_, answer), _)| answer));
        for &(_, (_, answer), link) in same {
            let key = key.with(query.relation as u64).with(query.anchor.into()).with(answer.into());
            part.links.push(link);
            part.decoys
                .push((query.end == ends[0]).then(|| decoy(key, &range, known, query.anchor)).flatten());
        }
    }
    all
}

/// A node of `range` that is neither known nor the anchor, each as likely as any other.
fn decoy(key: Key, range: &Range<u32>, known: &[u32], anchor: u32) -> Option<u32> {
    let free = (range.len() - known.len()) as u32;
    let nth = |n: u32| {
        // known[i] - start - i nodes are free before known[i].
        let (mut low, mut high) = (0, known.len());
        while low < high {
            let middle = (low + high) / 2;
            if known[middle] - range.start - middle as u32 <= n { low = middle + 1 } else { high = middle }
        }
        range.start + n + low as u32
    };
    (0..if free > 0 { 32 } else { 0 })
        .map(|attempt| nth(key.below(attempt, free)))
        .find(|&node| node != anchor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoys_are_the_free_nodes() {
        let drawn = (0..200).filter_map(|seed| decoy(Key::new(seed), &(10..18), &[10, 12, 13, 17], 15));
        assert_eq!(drawn.collect::<std::collections::BTreeSet<_>>(), [11, 14, 16].into());
        assert_eq!(decoy(Key::new(0), &(0..2), &[0, 1], 0), None);
    }
}
