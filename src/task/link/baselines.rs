//! Scorers that need no training, ranked by the same rules as the model.

use rayon::prelude::*;

use super::queries::{Questions, Replies};
use super::{Link, Query};
use crate::data::Split;
use crate::graph::{LOOP, Lists};
use crate::nn::End;
use crate::ops::Standing;
use crate::ops::cpu::count_rivals;
use crate::task::Problem;

#[derive(Clone, Copy)]
pub(super) enum Baseline {
    /// How many training edges of the relation have the candidate at the asked end.
    Popularity,
    /// Resource allocation (Zhou et al., 2009): Σ 1 / degree over the common neighbours, in any relation.
    CommonNeighbours,
}

/// Scores that are 0 for most nodes, and never negative.
struct Tally {
    scores: Vec<f32>,
    touched: Vec<u32>,
    /// The scores of the touched nodes that are candidates.
    listed: Vec<f32>,
}

impl Tally {
    fn add(&mut self, node: u32, amount: f32) {
        if self.scores[node as usize] == 0.0 {
            self.touched.push(node);
        }
        self.scores[node as usize] += amount;
    }

    fn clear(&mut self) {
        self.touched.drain(..).for_each(|node| self.scores[node as usize] = 0.0);
    }
}

/// What a baseline reads, for one horizon.
pub(super) enum Scorer {
    /// For each relation and end, the nodes at that end of its training edges.
    Ends(Lists),
    /// Each node's distinct neighbours.
    Neighbours(Lists),
}

impl Baseline {
    pub const ALL: [(&str, Self); 2] =
        [("popularity", Self::Popularity), ("common_neighbours", Self::CommonNeighbours)];

    pub fn scorer(self, problem: &Problem, horizon: u32) -> Scorer {
        match self {
            Self::Popularity => {
                let ends = problem.examples(Split::Train).iter().flat_map(|&edge| {
                    let link = Link::of(problem, edge, horizon);
                    let mirror =
                        problem.data.relations[link.relation].is_symmetric().then_some([link.src, link.dst]);
                    let lists = [2 * link.relation as u32, 2 * link.relation as u32 + 1];
                    mirror
                        .into_iter()
                        .chain([[link.dst, link.src]])
                        .flat_map(move |nodes| lists.into_iter().zip(nodes))
                });
                Scorer::Ends(Lists::group(2 * problem.data.relations.len(), ends))
            }
            Self::CommonNeighbours => {
                let graph = &problem.graph.adjacency;
                let of = |node: u32| {
                    let entries =
                        graph.incoming(node).iter().filter(|entry| entry.id != LOOP && entry.id < horizon);
                    let mut nodes: Vec<_> =
                        entries.map(|&entry| graph.sender(entry)).filter(|&other| other != node).collect();
                    nodes.sort_unstable();
                    nodes.dedup();
                    nodes
                };
                Scorer::Neighbours((0..graph.nodes() as u32).map(of).collect())
            }
        }
    }
}

impl Scorer {
    /// Whether two queries give every node the same score.
    fn is_same(&self, a: Query, b: Query) -> bool {
        (a.relation, a.end) == (b.relation, b.end) && (matches!(self, Self::Ends(_)) || a.anchor == b.anchor)
    }

    fn score(&self, query: Query, tally: &mut Tally) {
        match self {
            Self::Ends(ends) => {
                ends.get(2 * query.relation + usize::from(query.end == End::Src))
                    .iter()
                    .for_each(|&node| tally.add(node, 1.0));
            }
            Self::Neighbours(neighbours) => {
                for &middle in neighbours.get(query.anchor as usize) {
                    let others = neighbours.get(middle as usize);
                    others.iter().for_each(|&node| tally.add(node, 1.0 / others.len() as f32));
                }
                // A node shares all its neighbours with itself, which says nothing.
                tally.scores[query.anchor as usize] = 0.0;
            }
        }
    }

    pub fn reply(&self, nodes: usize, questions: &Questions) -> Replies {
        let start = || (Tally { scores: vec![0.0; nodes], touched: Vec::new(), listed: Vec::new() }, None);
        let one = |(tally, last): &mut (Tally, Option<Query>), at: usize| {
            let (query, range) = (questions.queries[at], &questions.candidates.ranges[at]);
            if last.replace(query).is_none_or(|last| !self.is_same(last, query)) {
                tally.clear();
                self.score(query, tally);
                tally.listed.clear();
                tally.listed.extend(
                    tally
                        .touched
                        .iter()
                        .filter(|node| range.contains(node))
                        .map(|&node| tally.scores[node as usize]),
                );
            }
            let score = |node: u32| tally.scores[node as usize];
            let answers = questions.answers.get(at);
            let mut all: Vec<_> =
                answers.iter().map(|&node| Standing { score: score(node), above: 0, tied: 0 }).collect();
            let mut excluded = all.clone();
            count_rivals(&mut all, &tally.listed);
            count_rivals(
                &mut excluded,
                &questions.candidates.excluded.get(at).iter().map(|&node| score(node)).collect::<Vec<_>>(),
            );
            let (untouched, decoys) =
                ((range.len() - tally.listed.len()) as u32, &questions.decoys[questions.answers.range(at)]);
            let reply = |((all, excluded), decoy): ((Standing, Standing), &Option<u32>)| {
                let tied = all.tied + if all.score == 0.0 { untouched } else { 0 } - excluded.tied;
                (
                    Standing { above: all.above - excluded.above, tied, ..all },
                    [all.score, decoy.map_or(all.score, score)],
                )
            };
            all.into_iter().zip(excluded).zip(decoys).map(reply).collect::<Vec<_>>()
        };
        let queries = (0..questions.queries.len()).into_par_iter().with_min_len(256);
        let (standings, duels) = queries.map_init(start, one).flatten_iter().unzip();
        Replies { standings, duels }
    }
}
