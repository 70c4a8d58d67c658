//! Scorers that need no training, ranked by the same rules as the model.

use rayon::prelude::*;

use super::paths::view;
use super::queries::{Questions, Replies};
use super::{Link, Query};
use crate::data::Split;
use crate::graph::Lists;
use crate::nn::End;
use crate::ops::Standing;
use crate::ops::cpu::count_rivals;
use crate::sample::View;
use crate::task::Problem;

/// The path count takes this many of a larger node's neighbours, evenly spaced, to stand for them all.
const HUB: usize = 1024;

#[derive(Clone, Copy)]
pub(super) enum Baseline {
    /// How many training edges of the relation have the candidate at the asked end.
    Popularity,
    /// Resource allocation (Zhou et al., 2009): Σ 1 / degree over the common neighbours, in any relation.
    CommonNeighbours,
    /// Σ 1 / (degree(a) sqrt(degree(b))) over the paths anchor - a - b - candidate whose last edge is in
    /// the asked relation.
    Paths,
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
pub(super) enum Scorer<'a> {
    /// For each relation and end, the nodes at that end of its training edges.
    Ends(Lists),
    /// Each node's distinct neighbours, and the graph.
    Neighbours(Lists, View<'a>),
    /// The same, with each relation's two directions.
    Paths(Lists, View<'a>, &'a [[u32; 2]]),
}

impl Baseline {
    pub const ALL: [(&'static str, Self); 3] = [
        ("popularity", Self::Popularity),
        ("common_neighbours", Self::CommonNeighbours),
        ("paths", Self::Paths),
    ];

    pub fn scorer<'a>(self, problem: &'a Problem, horizon: u32) -> Scorer<'a> {
        let view = view(problem, &[], horizon);
        match self {
            Self::Popularity => {
                let ends = problem.examples(Split::Train).iter().flat_map(|&edge| {
                    let link = Link::of(problem, edge);
                    let mirror = link.mirror(problem).map(|mirror| [mirror.dst, mirror.src]);
                    let lists = [2 * link.relation as u32, 2 * link.relation as u32 + 1];
                    mirror
                        .into_iter()
                        .chain([[link.dst, link.src]])
                        .flat_map(move |nodes| lists.into_iter().zip(nodes))
                });
                Scorer::Ends(Lists::group(2 * problem.data.relations.len(), ends))
            }
            Self::CommonNeighbours => Scorer::Neighbours(all_neighbours(&view), view),
            Self::Paths => Scorer::Paths(all_neighbours(&view), view, &problem.graph.directions),
        }
    }
}

fn neighbours(view: &View, node: u32) -> Vec<u32> {
    let entries = view.graph.incoming(node).iter().filter(|&&entry| view.shows(entry));
    let mut nodes: Vec<_> =
        entries.map(|&entry| view.graph.sender(entry)).filter(|&other| other != node).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

fn all_neighbours(view: &View) -> Lists {
    let (nodes, mut all) = (view.graph.nodes() as u32, Lists::default());
    for first in (0..nodes).step_by(1 << 16) {
        let some = (first..nodes.min(first.saturating_add(1 << 16))).into_par_iter();
        some.map(|node| neighbours(view, node)).collect::<Vec<_>>().into_iter().for_each(|own| all.push(own));
    }
    all
}

impl Scorer<'_> {
    /// Whether two queries give every node the same score.
    fn is_same(&self, a: Query, b: Query) -> bool {
        (a.relation, a.end) == (b.relation, b.end) && (matches!(self, Self::Ends(_)) || a.anchor == b.anchor)
    }

    /// The anchor's own edges count up to the query's `horizon`, as they do for a path model.
    fn score(&self, query: Query, horizon: u32, tally: &mut Tally, midway: &mut Tally) {
        match self {
            Self::Ends(ends) => {
                ends.get(2 * query.relation + usize::from(query.end == End::Src))
                    .iter()
                    .for_each(|&node| tally.add(node, 1.0));
            }
            Self::Neighbours(all, view) => {
                for middle in neighbours(&view.until(horizon), query.anchor) {
                    let others = all.get(middle as usize);
                    others.iter().for_each(|&node| tally.add(node, 1.0 / others.len() as f32));
                }
                // A node shares all its neighbours with itself, which says nothing.
                tally.scores[query.anchor as usize] = 0.0;
            }
            Self::Paths(all, view, directions) => {
                for first in neighbours(&view.until(horizon), query.anchor) {
                    let seconds =
                        all.get(first as usize).iter().step_by(all.range(first as usize).len() / HUB + 1);
                    let share = 1.0 / seconds.len() as f32;
                    seconds.for_each(|&second| midway.add(second, share));
                }
                // A node's destinations send to it in the reverse direction.
                let direction = directions[query.relation][usize::from(query.end == End::Dst)];
                for &second in midway.touched.iter().filter(|&&second| second != query.anchor) {
                    if let Some(segment) = view.segment(second, direction) {
                        let share =
                            midway.scores[second as usize] / (all.range(second as usize).len() as f32).sqrt();
                        view.edges(segment).for_each(|entry| tally.add(view.graph.sender(entry), share));
                    }
                }
                midway.clear();
                tally.scores[query.anchor as usize] = 0.0;
            }
        }
    }

    pub fn reply(&self, nodes: usize, questions: &Questions) -> Replies {
        let tally = || Tally { scores: vec![0.0; nodes], touched: Vec::new(), listed: Vec::new() };
        let start = || (tally(), tally(), None);
        let one = |(tally, midway, last): &mut (Tally, Tally, Option<Query>), at: usize| {
            let (query, range) = (questions.queries[at], &questions.candidates.ranges[at]);
            if last.replace(query).is_none_or(|last| !self.is_same(last, query)) {
                tally.clear();
                self.score(query, questions.horizons[at], tally, midway);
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
        let queries = (0..questions.queries.len()).into_par_iter().with_min_len(128).with_max_len(512);
        let (standings, duels) = queries.map_init(start, one).flatten_iter().unzip();
        Replies { standings, duels }
    }
}
