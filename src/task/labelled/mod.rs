//! Node, graph and edge tasks. They differ only in how an example's vector is read off the nodes'.

mod calibration;
mod evaluate;
mod metrics;
mod truth;

pub use calibration::{Calibration, log_sum_exp};
pub use metrics::likeliest;
pub use truth::{Priors, Truth};

use super::{Model, Problem};
use crate::config::{self, TaskKind};
use crate::error::Result;
use crate::graph::Lists;
use crate::nn::{EdgeHead, Encoder, Linear, Narrow, Pass, Weights};
use crate::ops::{Rows, Tensor};
use crate::sample::Request;

/// Graphs share no edge, so they are evaluated about this many nodes at a time.
const GRAPH_NODES: usize = 1 << 18;

pub struct Head {
    edge: Option<EdgeHead>,
    output: Linear,
    narrow: Option<Narrow>,
}

impl Head {
    pub(super) fn new(
        weights: &mut Weights,
        problem: &Problem,
        model: &config::Model,
        encoder: &Encoder,
    ) -> Result<Self> {
        let edge = (problem.kind() == TaskKind::Edge).then(|| {
            let undirected = problem.targets.iter().all(|&at| problem.data.relations[at].is_symmetric());
            EdgeHead::new(weights, model, own_features(problem).iter().sum(), undirected)
        });
        let edge = edge.transpose()?;
        let output = Linear::new(weights, "output", model.hidden, problem.labels().names.len())?;
        let reads_linearly = problem.kind() == TaskKind::Node
            || problem.kind() == TaskKind::Graph && model.pool != config::Pool::Max;
        let narrow = reads_linearly.then(|| encoder.narrow(weights, &output, problem.graph.relations.len()));
        Ok(Self { edge, output, narrow: narrow.transpose()?.flatten() })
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
        let seeds = read(problem, pass, nodes, &batch.seeds)?;
        let Some(edge) = &self.edge else { return Ok(seeds) };
        let mut end = |end: u32| {
            pass.gather(
                seeds.clone(),
                &pass.rows((0..examples.len() as u32).map(|at| 2 * at + end).collect())?,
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

    /// As [`Head::outputs`], by the cheapest route.
    pub(super) fn train(
        &self,
        model: &Model,
        pass: &mut Pass,
        examples: &[u32],
        request: Request,
        recurs: bool,
    ) -> Result<Tensor> {
        // Folding costs as much as projecting a few rows per hidden column.
        let pays = request.seeds.items.len() >= 8 * model.problem.config.model.hidden;
        let Some(narrow) = self.narrow.as_ref().filter(|_| pays) else {
            return self.outputs(model, pass, examples, request, recurs);
        };
        let batch = model.batch(request, recurs)?;
        let nodes = model.encoder.forward(pass, &batch, Some(narrow))?;
        let outputs = read(model.problem, pass, nodes, &batch.seeds)?;
        self.output.add_bias(pass, outputs, examples.len())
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

/// A row for each graph, or else for each seed.
fn read(problem: &Problem, pass: &mut Pass, nodes: Tensor, seeds: &Rows) -> Result<Tensor> {
    match problem.kind() {
        TaskKind::Graph => pass.ops.pool(&mut pass.tape, nodes, seeds, problem.config.model.pool),
        _ => pass.gather(nodes, seeds),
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
