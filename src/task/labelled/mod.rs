//! Node, graph and edge tasks. They differ only in how an example's vector is read off the nodes'.

mod calibration;
mod evaluate;
mod metrics;
mod truth;

pub use calibration::{Calibration, log_sum_exp};
pub use metrics::likeliest;
pub use truth::{Priors, Truth};

use super::{Model, Problem, Snapshot};
use crate::config::{self, TaskKind};
use crate::error::Result;
use crate::graph::Lists;
use crate::nn::{EdgeHead, Linear, Pass, Weights};
use crate::ops::{Target, Tensor};
use crate::random::Key;
use crate::sample::Request;

/// Graphs share no edge, so they are evaluated about this many nodes at a time.
const GRAPH_NODES: usize = 1 << 18;

pub struct Head {
    edge: Option<EdgeHead>,
    output: Linear,
}

impl Head {
    pub(super) fn new(weights: &mut Weights, problem: &Problem, model: &config::Model) -> Result<Self> {
        let edge = (problem.kind() == TaskKind::Edge).then(|| {
            let undirected = problem.targets.iter().all(|&at| problem.data.relations[at].is_symmetric());
            EdgeHead::new(weights, model, own_features(problem).iter().sum(), undirected)
        });
        let edge = edge.transpose()?;
        Ok(Self { edge, output: Linear::new(weights, "output", model.hidden, problem.labels().names.len())? })
    }

    /// The nodes that these examples are read from.
    pub fn seeds(problem: &Problem, examples: &[u32]) -> Lists {
        let (edges, examples) = (&problem.edges, examples.iter().map(|&example| example as usize));
        match problem.kind() {
            TaskKind::Node => {
                Lists::one(examples.map(|node| edges.types[problem.targets[0]] + node as u32).collect())
            }
            TaskKind::Graph => examples.map(|graph| problem.members.get(graph).iter().copied()).collect(),
            _ => Lists::one(examples.flat_map(|edge| [edges.src[edge], edges.dst[edge]]).collect()),
        }
    }

    /// Each example's vector, for a request made of its [`Head::seeds`].
    pub fn vectors(
        &self,
        model: &Model,
        pass: &mut Pass,
        examples: &[u32],
        request: Request,
        recurs: bool,
    ) -> Result<Tensor> {
        let (problem, (batch, nodes)) = (model.problem, model.encode(pass, request, recurs)?);
        if problem.kind() == TaskKind::Graph {
            return pass.ops.pool(&mut pass.tape, nodes, &batch.seeds, problem.config.model.pool);
        }
        let seeds = pass.gather(nodes, &batch.seeds)?;
        let Some(edge) = &self.edge else { return Ok(seeds) };
        let mut end = |end: u32| {
            pass.gather(
                seeds.clone(),
                &pass.ops.rows(Lists::one((0..examples.len() as u32).map(|at| 2 * at + end).collect()))?,
            )
        };
        let (src, dst) = (end(0)?, end(1)?);

        let [features, relations] = own_features(problem);
        let mut own = vec![0.0; examples.len() * (features + relations)];
        for (&example, own) in examples.iter().zip(own.chunks_exact_mut((features + relations).max(1))) {
            problem.edges.copy_features(&problem.data, example, own);
            if relations > 0 {
                own[features
                    + problem.targets.partition_point(|&at| at < problem.edges.relation_of(example))] = 1.0;
            }
        }
        let own =
            (features + relations > 0).then(|| pass.ops.upload(&own, examples.len(), features + relations));
        edge.forward(pass, src, dst, own.transpose()?)
    }

    /// `[examples, outputs]`: logits, or standardised numbers.
    pub fn outputs(
        &self,
        model: &Model,
        pass: &mut Pass,
        examples: &[u32],
        request: Request,
        recurs: bool,
    ) -> Result<Tensor> {
        let vectors = self.vectors(model, pass, examples, request, recurs)?;
        self.output.forward(pass, vectors)
    }

    pub(super) fn train(
        &self,
        model: &Model,
        pass: &mut Pass,
        batch: &Snapshot,
        key: Key,
    ) -> Result<(Tensor, Target)> {
        let problem = model.problem;
        let request = model.training_request(Self::seeds(problem, &batch.examples), batch, key);
        let outputs = self.outputs(model, pass, &batch.examples, request, model.is_full_batch(batch))?;
        Ok((outputs, problem.labels().target(&batch.examples, problem.config.task.class_weights)))
    }

    /// The outputs for `examples`, which are in ascending order. They are exact: each layer is worked
    /// out once for all the nodes that the next one needs, over all their neighbours.
    pub fn predict(&self, model: &Model, examples: &[u32], recurs: bool) -> Result<Vec<f32>> {
        let (problem, cols) = (model.problem, model.problem.labels().names.len());
        let mut all = vec![0.0; examples.len() * cols];
        for snapshot in problem.snapshots(examples) {
            let per_pass = match problem.kind() {
                TaskKind::Graph => GRAPH_NODES * problem.members.count() / problem.members.items.len().max(1),
                _ => examples.len(),
            };
            for part in snapshot.examples.chunks(per_pass.max(1)) {
                let request = Request {
                    horizon: snapshot.horizon,
                    ..model.encoder.request(Self::seeds(problem, part))
                };
                let outputs = self.outputs(
                    model,
                    &mut Pass::new(&model.weights, None),
                    part,
                    request,
                    recurs && part.len() == examples.len(),
                )?;
                for (example, row) in part.iter().zip(model.ops().download(&outputs)?.chunks_exact(cols)) {
                    all[examples.partition_point(|other| other < example) * cols..][..cols]
                        .copy_from_slice(row);
                }
            }
        }
        Ok(all)
    }
}

/// What a labelled edge knows of itself: its features, and which relation it is in if there are several.
fn own_features(problem: &Problem) -> [usize; 2] {
    let widths =
        problem.targets.iter().filter_map(|&at| Some(problem.data.relations[at].features.as_ref()?.cols()));
    [widths.max().unwrap_or(0), if problem.targets.len() > 1 { problem.targets.len() } else { 0 }]
}

impl Problem {
    /// Of a node, graph or edge task.
    pub fn labels(&self) -> &Truth {
        self.truth.as_ref().expect("only link tasks have no labels")
    }
}
