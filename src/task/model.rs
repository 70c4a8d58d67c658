//! A problem's model on a back end.

use std::cell::RefCell;
use std::rc::Rc;

use super::plan::Work;
use super::{Depth, Evaluation, Plan, Planner, Problem, labelled, link};
use crate::config::{self, TaskKind};
use crate::data::Split;
use crate::error::{Error, Result};
use crate::graph::Lists;
use crate::nn::{Arrays, Encoder, Gradient, Pass, Weights};
use crate::ops::{Backend, Batch, Resident, Tensor};

use crate::sample::Request;

pub struct Model<'a> {
    pub problem: &'a Problem,
    pub weights: Weights,
    pub encoder: Encoder,
    pub head: Head<'a>,
    pub planner: Planner<'a>,
    resident: Resident,
    /// The batches that come again and again: a full training batch, and the validation split's.
    kept: RefCell<Vec<(Request, Batch)>>,
}

pub enum Head<'a> {
    Link(link::Head<'a>),
    Labelled(labelled::Head),
}

impl<'a> Model<'a> {
    pub fn new(problem: &'a Problem, ops: Rc<dyn Backend>) -> Result<Self> {
        let mut model = Self::with_settings(problem, ops, &problem.config.model, None)?;
        problem.origin.iter().try_for_each(|origin| origin.carry_into(&mut model))?;
        Ok(model)
    }

    /// With these weights, each of which must have the shape that the problem calls for.
    pub fn trained(problem: &'a Problem, ops: Rc<dyn Backend>, weights: Arrays) -> Result<Self> {
        Self::with_settings(problem, ops, &problem.config.model, Some(weights))
    }

    /// As [`Model::trained`] with no layers, where each node's input vector is already the last layer's.
    pub fn of_vectors(problem: &'a Problem, ops: Rc<dyn Backend>, weights: Arrays) -> Result<Self> {
        let (activation, vectors) = (config::Activation::None, config::Vectors::All);
        let settings = config::Model { layers: 0, activation, vectors, ..problem.config.model.clone() };
        Self::with_settings(problem, ops, &settings, Some(weights))
    }

    /// The same task on the features alone, if there are any: the model with no layers and no learned vectors.
    pub fn features_only(problem: &'a Problem, ops: Rc<dyn Backend>) -> Result<Option<Self>> {
        let has_features = |node_type: usize| {
            let features = &problem.data.nodes[node_type].features;
            features.dense.is_some() || features.sparse.is_some()
        };
        let mut relations = problem.targets.iter().map(|&at| &problem.data.relations[at]);
        let applies = match problem.kind() {
            TaskKind::Link => false,
            TaskKind::Node => has_features(problem.targets[0]),
            TaskKind::Graph => (0..problem.data.nodes.len()).any(has_features),
            TaskKind::Edge => {
                relations.any(|r| r.features.is_some() || has_features(r.from) || has_features(r.to))
            }
        };
        let settings =
            config::Model { layers: 0, vectors: config::Vectors::None, ..problem.config.model.clone() };
        applies.then(|| Self::with_settings(problem, ops, &settings, None)).transpose()
    }

    fn with_settings(
        problem: &'a Problem,
        ops: Rc<dyn Backend>,
        settings: &config::Model,
        given: Option<Arrays>,
    ) -> Result<Self> {
        let resident = ops.graph(&problem.graph.adjacency)?;
        let mut weights = Weights::new(ops, problem.config.seed);
        (weights.given, weights.sparse) = (given, problem.config.train.sparse);
        let encoder = Encoder::new(&mut weights, settings, &problem.data, &problem.graph)?;
        let head = match problem.kind() {
            TaskKind::Link => Head::Link(link::Head::new(&mut weights, problem)?),
            _ => Head::Labelled(labelled::Head::new(&mut weights, problem, settings, &encoder)?),
        };
        let (exact, samples) = (encoder.request(Lists::default()), weights.ops.samples_on_host());
        let planner = Planner { problem, exact, edge_dropout: settings.edge_dropout, samples };
        Ok(Self { problem, weights, encoder, head, planner, resident, kept: RefCell::default() })
    }

    /// Refuses a model whose nodes' vectors no score depends on, and which were therefore never trained.
    pub fn require_vectors(&self) -> Result<()> {
        if self.problem.kind() == TaskKind::Link && self.problem.config.task.decoder == config::Decoder::None
        {
            return Err(Error::input(
                "this model scores links by their paths alone, so it has no vector for a node",
            )
            .hint("train one with another `task.decoder`"));
        }
        Ok(())
    }

    pub fn ops(&self) -> &dyn Backend {
        &*self.weights.ops
    }

    /// A training step's loss, and each weight's gradient.
    pub fn gradients(&self, plan: Plan) -> Result<(Tensor, Vec<Gradient>)> {
        let mut pass = Pass::new(&self.weights, Some(plan.key.named("dropout")));
        match (&self.head, plan.work) {
            (Head::Link(head), Work::Link(plan)) => head.train(self, &mut pass, *plan)?,
            (Head::Labelled(head), Work::Labelled { examples, request, recurs }) => {
                let outputs = head.train(self, &mut pass, &examples, *request, recurs)?;
                pass.add_loss(
                    outputs,
                    &self.problem.labels().target(&examples, self.problem.config.task.class_weights),
                )?;
            }
            _ => unreachable!("a plan is for its own task"),
        }
        pass.backward()
    }

    pub fn evaluate(&self, split: Split, depth: Depth) -> Result<Evaluation> {
        let examples = self.problem.examples(split);
        let mut evaluation = match &self.head {
            Head::Link(head) => head.evaluate(self, &link::held_out(self.problem, examples), depth)?,
            Head::Labelled(head) => head.evaluate(self, examples, depth)?,
        };
        evaluation.split = split.name().into();
        evaluation.left_out = self.problem.left_out(split);
        Ok(evaluation)
    }

    /// The batch for `request`, and its top level's vectors.
    pub fn encode(&self, pass: &mut Pass, request: Request, recurs: bool) -> Result<(Batch, Tensor)> {
        if pass.is_plain()
            && let Some(encoded) = self.encode_in_pieces(&request, super::pieces::MOST_VALUES)?
        {
            return Ok(encoded);
        }
        let batch = self.batch(request, recurs)?;
        let vectors = self.encoder.forward(pass, &batch, None)?;
        Ok((batch, vectors))
    }

    /// With `recurs`, the batch is kept for next time.
    pub(super) fn batch(&self, request: Request, recurs: bool) -> Result<Batch> {
        let is_fixed = request.is_fixed();
        let same = |other: &Request| {
            (&other.seeds, other.horizon, other.whole_output)
                == (&request.seeds, request.horizon, request.whole_output)
        };
        let mut kept = self.kept.borrow_mut();
        let batch = match kept.iter().find(|(other, _)| is_fixed && same(other)) {
            Some((_, batch)) => batch.clone(),
            None => {
                let batch = self.ops().sample(&self.resident, &request)?;
                if recurs && is_fixed && kept.len() < 2 {
                    kept.push((request, batch.clone()));
                }
                batch
            }
        };
        Ok(batch)
    }
}
