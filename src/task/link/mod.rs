//! Link prediction: given one end of an edge and its relation, score the nodes at the other end.

mod baselines;
mod evaluate;
mod known;
mod paths;
mod predict;
mod queries;
mod routes;

use std::cell::OnceCell;
use std::ops::Range;

pub use known::Known;
pub use queries::Query;
pub use routes::Route;

use super::{Model, Problem, Snapshot};
use crate::config::{self, Count, Loss, Rank};
use crate::data::Split;
use crate::error::Result;
use crate::graph::Lists;
use crate::nn::{Decoder, End, Pass, Paths, Weights};
use crate::ops::{Choices, Target, Tensor};
use crate::random::Key;
use crate::sample::{Negatives, Request};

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
    /// Its snapshot's.
    pub horizon: u32,
}

impl Link {
    pub fn of(problem: &Problem, edge: u32, horizon: u32) -> Self {
        let edges = &problem.edges;
        Self {
            relation: edges.relation_of(edge),
            src: edges.src[edge as usize],
            dst: edges.dst[edge as usize],
            horizon,
        }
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
        .flat_map(|own| own.examples.iter().map(|&edge| Link::of(problem, edge, own.horizon)))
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
            Known::new(self.problem, edges.map(|edge| Link::of(self.problem, edge as u32, 0)))
        })
    }

    /// Without the test split, which must have no say in which checkpoint is the best.
    fn known_in_training(&self) -> &Known {
        self.known_in_training.get_or_init(|| {
            let edges = self.problem.graph.edges().iter().chain(self.problem.examples(Split::Valid));
            let links = edges.map(|&edge| Link::of(self.problem, edge, 0));
            Known::new(self.problem, links.filter(|link| self.problem.targets.contains(&link.relation)))
        })
    }

    /// Each edge of the batch is asked for at one end, drawn afresh at each step.
    pub(super) fn train(
        &self,
        model: &Model,
        pass: &mut Pass,
        batch: &Snapshot,
        key: Key,
    ) -> Result<(Tensor, Target)> {
        let (problem, task, coin) = (self.problem, &self.problem.config.task, key.named("ends"));
        // Drawn by place in the batch, as an edge's number depends on how many are held out.
        let ask = |(&edge, place): (&u32, u32)| {
            let link = Link::of(problem, edge, batch.horizon);
            // Weights that belong to one end would otherwise be served untrained.
            let ends = if self.paths.is_some()
                || task.reciprocal
                || problem.data.relations[link.relation].is_symmetric()
            {
                &[End::Dst, End::Src]
            } else {
                ranked_ends(problem)
            };
            link.ask(ends[coin.below(place, ends.len() as u32) as usize])
        };
        let (queries, answers): (Vec<_>, Vec<_>) = batch.examples.iter().zip(0..).map(ask).unzip();
        let (scores, choices) = match &self.paths {
            Some(paths) => self.train_paths(paths, model, pass, (&queries, &answers), batch, key)?,
            None => self.train_vectors(model, pass, (&queries, answers), batch, key)?,
        };
        Ok((scores, if task.loss == Loss::Bce { Target::OneHot(choices) } else { Target::Softmax(choices) }))
    }

    fn train_vectors(
        &self,
        model: &Model,
        pass: &mut Pass,
        (queries, answers): (&[Query], Vec<u32>),
        batch: &Snapshot,
        key: Key,
    ) -> Result<(Tensor, Choices)> {
        let (task, request) = (&self.problem.config.task, self.training_request(model, queries, batch, key));
        let ranges: Vec<_> =
            queries.iter().map(|query| candidates(self.problem, query.relation, query.end)).collect();
        let (request, labels, ranges, per_query) = match task.negatives {
            Count::Some(count) => {
                let negatives = Some(Negatives { answers, ranges, count, key: key.named("negatives") });
                (Request { negatives, ..request }, vec![0; queries.len()], None, count as usize + 1)
            }
            Count::All => (Request { whole_output: true, ..request }, answers, Some(ranges), 1),
        };
        let terms = queries.len() * if task.loss == Loss::Bce { per_query } else { 1 };
        let choices = Choices { labels, weights: vec![1.0 / terms as f32; queries.len()], ranges };
        Ok((self.decode(model, pass, queries, request, per_query)?, choices))
    }

    fn training_request(&self, model: &Model, queries: &[Query], batch: &Snapshot, key: Key) -> Request {
        model.training_request(Lists::one(queries.iter().map(|query| query.anchor).collect()), batch, key)
    }

    /// The decoder's scores of the request's `per_query` candidates for each query, or else of all nodes.
    fn decode(
        &self,
        model: &Model,
        pass: &mut Pass,
        queries: &[Query],
        request: Request,
        per_query: usize,
    ) -> Result<Tensor> {
        let (sampled, vectors) = model.encode(pass, request, false)?;
        let anchors = pass.gather(vectors.clone(), &sampled.seeds)?;
        let asked = self.queries(pass, anchors, queries)?;
        pass.ops.dot(
            &mut pass.tape,
            asked,
            vectors,
            sampled.candidates.as_ref().map(|rows| (rows, per_query)),
        )
    }

    fn queries(&self, pass: &mut Pass, anchors: Tensor, queries: &[Query]) -> Result<Tensor> {
        let decoder = self.decoder.as_ref().expect("only a decoder asks with vectors");
        decoder.queries(pass, anchors, queries.iter().map(Query::kind).collect())
    }
}
