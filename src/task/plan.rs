//! The part of a training step that reads no weight, so that it can be done during the step before.

use super::{Model, Problem, Schedule, Snapshot, labelled, link};
use crate::config::{Count, TaskKind};
use crate::data::Split;
use crate::graph::Lists;
use crate::random::{Dropout, Key};
use crate::sample::Request;

pub struct Plan {
    pub(super) key: Key,
    pub(super) work: Work,
}

pub(super) enum Work {
    Link(Box<link::Plan>),
    Labelled { examples: Vec<u32>, request: Box<Request>, recurs: bool },
}

/// What planning needs of a model. Unlike the model, threads can share it.
#[derive(Clone)]
pub struct Planner<'a> {
    pub(super) problem: &'a Problem,
    /// The encoder's request, without seeds.
    pub(super) exact: Request,
    pub(super) edge_dropout: f64,
    /// Whether the back end leaves sampling to the host.
    pub(super) samples: bool,
}

impl Planner<'_> {
    pub fn plan(&self, batch: Snapshot, key: Key) -> Plan {
        let problem = self.problem;
        if problem.kind() == TaskKind::Link {
            return Plan { key, work: Work::Link(Box::new(link::Plan::new(self, &batch, key))) };
        }
        let request = self.request(labelled::Head::seeds(problem, &batch.examples), &batch, key);
        let is_full = problem.config.train.batch_size == Count::All
            || batch.examples.len() == problem.examples(Split::Train).len();
        let recurs = is_full && request.is_fixed();
        let request = Box::new(if recurs { request } else { self.drawn(request) });
        Plan { key, work: Work::Labelled { examples: batch.examples, request, recurs } }
    }

    /// The request of a training step on `batch`.
    pub(super) fn request(&self, seeds: Lists, batch: &Snapshot, key: Key) -> Request {
        Request {
            seeds,
            fanouts: self.problem.config.train.fanouts().into_iter().take(self.exact.fanouts.len()).collect(),
            key: key.named("neighbours"),
            hidden: self.problem.hidden(&batch.examples),
            horizon: batch.horizon,
            dropout: Dropout::new(self.edge_dropout, key.named("edges")),
            ..self.exact.clone()
        }
    }

    /// With its batch, if that is the host's to draw.
    pub(super) fn drawn(&self, request: Request) -> Request {
        if self.samples { request.drawn(&self.problem.graph.adjacency) } else { request }
    }
}

/// Plans each step while the one before it runs.
pub struct Steps<'a> {
    pub schedule: Schedule,
    planner: Planner<'a>,
    next: Option<(u64, Plan)>,
}

impl<'a> Steps<'a> {
    pub fn new(model: &Model<'a>) -> Self {
        Self { schedule: Schedule::new(model.problem), planner: model.planner.clone(), next: None }
    }

    /// Gives `work` the plan of `step`, from 0. Another step follows unless this `is_last`.
    pub fn run<T>(&mut self, step: u64, is_last: bool, work: impl FnOnce(Plan) -> T) -> T {
        let Self { schedule, planner, next } = self;
        let steps = Key::new(planner.problem.config.seed).named("steps");
        let mut plan = |step| (step, planner.plan(schedule.batch(step), steps.with(step)));
        let (_, current) = next.take().filter(|(planned, _)| *planned == step).unwrap_or_else(|| plan(step));
        rayon::in_place_scope(|scope| {
            if !is_last {
                scope.spawn(|_| *next = Some(plan(step + 1)));
            }
            work(current)
        })
    }
}
