//! A training step of a link model.

use super::contests::Contests;
use super::{Head, Link, Query, candidates, ranked_ends};
use crate::config::{self, Count, Loss};
use crate::error::Result;
use crate::graph::Lists;
use crate::nn::{End, Pass};
use crate::ops::{Choices, Target, Tensor};
use crate::random::Key;
use crate::sample::{Negatives, Request};
use crate::task::{Model, Planner, Snapshot};

/// What a step draws before it reads any weight.
pub struct Plan {
    decoding: Option<Decoding>,
    contests: Option<Contests>,
}

struct Decoding {
    queries: Vec<Query>,
    request: Request,
    per_query: usize,
    /// The decoder's own loss. Without one, its scores are added to those of the contests.
    choices: Option<Choices>,
}

impl Plan {
    /// Each edge of the batch is asked for at one end, drawn afresh at each step.
    pub(in crate::task) fn new(planner: &Planner, batch: &Snapshot, key: Key) -> Self {
        let (problem, coin) = (planner.problem, key.named("ends"));
        let (task, model) = (&problem.config.task, &problem.config.model);
        let has_paths = model.paths != config::Paths::None;
        // Drawn by place in the batch, as an edge's number depends on how many are held out.
        let ask = |(&edge, place): (&u32, u32)| {
            let link = Link::of(problem, edge);
            // Weights that belong to one end would otherwise be served untrained.
            let needs_both =
                has_paths || task.reciprocal || problem.data.relations[link.relation].is_symmetric();
            let ends = if needs_both { &[End::Dst, End::Src] } else { ranked_ends(problem) };
            link.ask(ends[coin.below(place, ends.len() as u32) as usize])
        };
        let asked: Vec<_> = batch.examples.iter().zip(0..).map(ask).collect();
        if !has_paths {
            return Self { decoding: Some(Decoding::alone(planner, batch, &asked, key)), contests: None };
        }
        if model.path_weight.is_some() {
            let (count, all) = (problem.config.train.path_batch as usize, asked.len());
            let places = crate::sample::picks(key.named("paths"), all as u32, count.min(all) as u32);
            let (examples, part): (_, Vec<_>) = places.map(|at| (batch.examples[at], asked[at])).unzip();
            let contests = Contests::new(problem, &Snapshot { examples, ..*batch }, &part, key);
            return Self {
                decoding: Some(Decoding::alone(planner, batch, &asked, key)),
                contests: Some(contests),
            };
        }
        let contests = Contests::new(problem, batch, &asked, key);
        let decoding =
            (task.decoder != config::Decoder::None).then(|| Decoding::beside(planner, &contests, key));
        Self { decoding, contests: Some(contests) }
    }
}

impl Decoding {
    fn alone(planner: &Planner, batch: &Snapshot, asked: &[(Query, u32)], key: Key) -> Self {
        let (problem, (queries, answers)): (_, (Vec<_>, _)) =
            (planner.problem, asked.iter().copied().unzip());
        let (task, request) = (&problem.config.task, planner.request(anchors(&queries), batch, key));
        let ranges: Vec<_> =
            queries.iter().map(|query| candidates(problem, query.relation, query.end)).collect();
        let (request, labels, ranges, per_query) = match task.negatives {
            Count::Some(count) => {
                let negatives = Some(Negatives { answers, ranges, count, key: key.named("negatives") });
                (Request { negatives, ..request }, vec![0; queries.len()], None, count as usize + 1)
            }
            Count::All => (Request { whole_output: true, ..request }, answers, Some(ranges), 1),
        };
        let terms = queries.len() * if task.loss == Loss::Bce { per_query } else { 1 };
        let choices = Some(Choices { labels, weights: vec![1.0 / terms as f32; queries.len()], ranges });
        Self { queries, request: planner.drawn(request), per_query, choices }
    }

    fn beside(planner: &Planner, contests: &Contests, key: Key) -> Self {
        let ranges = contests.nodes.iter().map(|&node| node..node + 1).collect();
        let negatives = Some(Negatives { ranges, answers: contests.nodes.clone(), count: 0, key });
        let request =
            Request { negatives, ..planner.request(anchors(&contests.asked), &contests.batch, key) };
        Self {
            queries: contests.asked.clone(),
            request: planner.drawn(request),
            per_query: contests.cols,
            choices: None,
        }
    }
}

fn anchors(queries: &[Query]) -> Lists {
    Lists::one(queries.iter().map(|query| query.anchor).collect())
}

impl Head<'_> {
    /// Adds the step's losses to the pass.
    pub(in crate::task) fn train(&self, model: &Model, pass: &mut Pass, plan: Plan) -> Result<()> {
        let target =
            if self.problem.config.task.loss == Loss::Bce { Target::OneHot } else { Target::Softmax };
        let mut terms = Vec::new();
        if let Some(Decoding { queries, request, per_query, choices }) = plan.decoding {
            let scores = self.decode(model, pass, &queries, request, per_query)?;
            match choices {
                Some(choices) => pass.add_loss(scores, &target(choices))?,
                None => terms.push(scores),
            }
        }
        let Some((paths, contests)) = self.paths.as_ref().zip(plan.contests) else { return Ok(()) };
        let (ops, count, cols) = (pass.ops, contests.asked.len(), contests.cols);
        let by_row = paths.forward(pass, &contests.frontier, &Query::kinds(&contests.queries))?;
        let (ones, rows) = (ops.upload(&vec![1.0; count], count, 1)?, pass.rows(contests.rows)?);
        terms.push(ops.dot(&mut pass.tape, ones, by_row, Some((&rows, cols)))?);
        terms.push(ops.upload(&contests.shifts, count, cols)?);
        let scores = pass.sum(terms)?;
        pass.add_loss(scores, &target(contests.choices))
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
}
