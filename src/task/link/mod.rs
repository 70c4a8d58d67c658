//! Link prediction: given one end of an edge and its relation, score the nodes at the other end.

mod baselines;
mod contests;
mod evaluate;
mod known;
mod paths;
mod predict;
mod queries;
mod routes;
mod step;

use std::cell::OnceCell;
use std::ops::Range;

pub use known::Known;
pub use queries::Query;
pub use routes::Route;
pub(super) use step::Plan;

use super::Problem;
use crate::config::{self, Rank};
use crate::data::Split;
use crate::error::Result;
use crate::nn::{Decoder, End, Pass, Paths, Weights};
use crate::ops::Tensor;

pub struct Head<'a> {
    problem: &'a Problem,
    /// A model has one of these two, or both.
    decoder: Option<Decoder>,
    paths: Option<Paths>,
    known: OnceCell<Known>,
    known_in_training: OnceCell<Known>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link {
    pub relation: usize,
    pub src: u32,
    pub dst: u32,
    /// Its snapshot's, and then its own, up to which paths may go.
    pub horizons: [u32; 2],
}

impl Link {
    /// A link that may see every edge.
    pub fn new(relation: usize, src: u32, dst: u32) -> Self {
        Self { relation, src, dst, horizons: [u32::MAX; 2] }
    }

    /// From a relation and two nodes numbered within their types.
    pub fn within_types(problem: &Problem, (relation, src, dst): (usize, u32, u32)) -> Self {
        let first = |end| candidates(problem, relation, end).start;
        Self::new(relation, first(End::Src) + src, first(End::Dst) + dst)
    }

    pub fn of(problem: &Problem, edge: u32) -> Self {
        let edges = &problem.edges;
        Self::new(edges.relation_of(edge), edges.src[edge as usize], edges.dst[edge as usize])
    }

    /// The same link from its other end, if its relation has no direction.
    pub fn mirror(self, problem: &Problem) -> Option<Self> {
        problem.data.relations[self.relation].is_symmetric().then_some(Self {
            src: self.dst,
            dst: self.src,
            ..self
        })
    }

    /// One value for a link and its mirror image.
    pub fn canonical(self, problem: &Problem) -> Self {
        self.mirror(problem).map_or(self, |mirror| mirror.min(self))
    }

    /// The query for this end, and its answer.
    pub fn ask(self, end: End) -> (Query, u32) {
        let (anchor, answer) = if end == End::Dst { (self.src, self.dst) } else { (self.dst, self.src) };
        (Query { relation: self.relation, end, anchor }, answer)
    }
}

/// These examples, each with the horizon of its snapshot.
pub(super) fn held_out(problem: &Problem, examples: &[u32]) -> Vec<Link> {
    let snapshots = problem.snapshots(examples);
    snapshots
        .iter()
        .flat_map(|own| {
            own.examples.iter().map(|&edge| Link {
                horizons: [own.horizon, problem.horizon(edge)],
                ..Link::of(problem, edge)
            })
        })
        .collect()
}

/// The nodes that can stand at this end of the relation.
pub fn candidates(problem: &Problem, relation: usize, end: End) -> Range<u32> {
    let relation = &problem.data.relations[relation];
    problem.edges.nodes_of(if end == End::Dst { relation.to } else { relation.from })
}

fn ranked_ends(problem: &Problem) -> &'static [End] {
    match problem.config.task.rank {
        Rank::Both => &[End::Dst, End::Src],
        Rank::Dst => &[End::Dst],
        Rank::Src => &[End::Src],
    }
}

impl<'a> Head<'a> {
    pub(super) fn new(weights: &mut Weights, problem: &'a Problem) -> Result<Self> {
        let (config, relations) = (&problem.config, problem.data.relations.len());
        let decoder = Decoder::new(weights, config, &problem.data)?;
        let paths = (config.model.paths != config::Paths::None)
            .then(|| Paths::new(weights, &config.model, relations, problem.graph.relations.len()));
        Ok(Self {
            problem,
            decoder,
            paths: paths.transpose()?,
            known: OnceCell::new(),
            known_in_training: OnceCell::new(),
        })
    }

    /// Every edge of the target relations, in any split.
    pub fn known(&self) -> &Known {
        self.known.get_or_init(|| {
            let edges =
                self.problem.targets.iter().flat_map(|&relation| self.problem.edges.rows.range(relation));
            Known::new(self.problem, edges.map(|edge| Link::of(self.problem, edge as u32)))
        })
    }

    /// Without the test split, which must have no say in which checkpoint is the best.
    fn known_in_training(&self) -> &Known {
        self.known_in_training.get_or_init(|| {
            let edges = self.problem.graph.edges().iter().chain(self.problem.examples(Split::Valid));
            let links = edges.map(|&edge| Link::of(self.problem, edge));
            Known::new(self.problem, links.filter(|link| self.problem.targets.contains(&link.relation)))
        })
    }

    fn queries(&self, pass: &mut Pass, anchors: Tensor, queries: &[Query]) -> Result<Tensor> {
        let decoder = self.decoder.as_ref().expect("only a decoder asks with vectors");
        decoder.queries(pass, anchors, Query::kinds(queries))
    }
}
