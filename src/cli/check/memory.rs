//! The memory that training will need, from the model's weights and the shape of its first batch.

use serde::Serialize;

use crate::config::{Count, Device, Layer, Norm, Paths, Relations, Residual, TaskKind};
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::device;
use crate::random::Key;
use crate::sample::{Negatives, Request, sample};
use crate::task::{Model, Problem, Schedule, labelled};

/// The program itself, its threads and its allocator's slack.
const PROCESS: usize = 24 << 20;

/// In bytes, for training on the CPU.
#[derive(Serialize)]
pub struct Memory {
    pub parameters: usize,
    /// The tables and the adjacency.
    pub graph: u64,
    /// With their gradients, AdamW's two moments, and the copy that a checkpoint writes.
    pub weights: u64,
    /// One step's activations and their gradients.
    pub batch: u64,
    pub total: u64,
    pub available: Option<u64>,
}

impl Memory {
    pub fn estimate(problem: &Problem) -> Result<Self> {
        let available = Some(crate::cli::doctor::memory().0).filter(|&total| total > 0);
        // Learned vectors that would fill the machine are counted, not made.
        let featureless = problem
            .data
            .nodes
            .iter()
            .filter(|nodes| nodes.features.dense.is_none() && nodes.features.sparse.is_none());
        let vectors = featureless.map(|nodes| nodes.ids.len() * problem.config.model.hidden).sum::<usize>();
        let parameters = match available {
            Some(available) if 16 * vectors as u64 > available && problem.kind() != TaskKind::Graph => {
                vectors
            }
            _ => Model::new(problem, device::open(Device::Cpu)?)?.weights.parameters(),
        };
        let [graph, weights, batch] =
            [graph(problem), 4 * 7 * parameters, batch(problem)].map(|bytes| bytes as u64);
        Ok(Self {
            parameters,
            graph,
            weights,
            batch,
            total: PROCESS as u64 + graph + weights + batch,
            available,
        })
    }
}

fn graph(problem: &Problem) -> usize {
    // An edge is a row of its table, an example, and an entry in each direction of the adjacency.
    const PER_EDGE: usize = 64;
    // Its id's bounds and slot, and its place in the adjacency.
    const PER_NODE: usize = 48;
    let nodes = problem.data.nodes.iter().map(|nodes| {
        let (dense, sparse) = (nodes.features.dense.as_ref(), nodes.features.sparse.as_ref());
        let features = dense.map_or(0, |dense| 4 * dense.values().len())
            + sparse.map_or(0, |sparse| 16 * sparse.values.len());
        features + nodes.ids.iter().map(|id| id.len() + PER_NODE).sum::<usize>()
    });
    let features =
        problem.data.relations.iter().flat_map(|relation| &relation.features).chain(&problem.graph.features);
    nodes.sum::<usize>()
        + PER_EDGE * problem.edges.count()
        + features.map(|matrix| 4 * matrix.values().len()).sum::<usize>()
}

fn batch(problem: &Problem) -> usize {
    let (config, edges) = (&problem.config, &problem.edges);
    let (model, examples) = (&config.model, Schedule::new(problem).batch(0).examples);
    let request = |seeds| Request { fanouts: config.train.fanouts(), ..Request::exact(seeds, model.layers) };
    let nodes = problem.graph.adjacency.nodes();
    let (request, scores) = match (problem.kind(), config.task.negatives) {
        (TaskKind::Link, negatives) => {
            let request =
                request(Lists::one(examples.iter().map(|&edge| edges.src[edge as usize]).collect()));
            let answers: Vec<_> = examples.iter().map(|&edge| edges.dst[edge as usize]).collect();
            let ranges = answers.iter().map(|&node| edges.nodes_of(edges.type_of(node))).collect();
            match negatives {
                Count::Some(count) => {
                    let negatives = Some(Negatives { answers, ranges, count, key: Key::new(0) });
                    (Request { negatives, ..request }, 4 * examples.len() * count as usize)
                }
                Count::All => (Request { whole_output: true, ..request }, examples.len() * nodes),
            }
        }
        _ => {
            let outputs = problem.truth.as_ref().map_or(0, |truth| truth.names.len());
            (request(labelled::Head::seeds(problem, &examples)), examples.len() * (outputs + model.hidden))
        }
    };
    let projections = match model.layer {
        Layer::Transformer => 3,
        Layer::Gatv2 => 2,
        _ => 1,
    };
    let states = 2 + usize::from(model.norm != Norm::None) + usize::from(model.residual != Residual::None);
    let (mut kept, mut widest) = (2 * scores, 0);
    for block in &sample(&problem.graph.adjacency, &request).blocks {
        let sources = block.sources.items.len();
        let rows = projections * sources + states * block.destinations();
        let shared = if model.relations == Relations::Shared { sources.min(nodes) } else { 0 };
        kept += (rows + shared) * model.hidden + block.edges.items.len() * (6 + model.heads);
        widest = widest.max(rows * model.hidden);
    }
    // Each edge that a query crosses may reach a new node, and several rows are kept for each of those.
    let crossed = examples.len() * model.path_hops * model.path_budget.min(2 * edges.count());
    kept += crossed
        * (16 + model.path_width)
        * match model.paths {
            Paths::None => 0,
            Paths::Typed => 6,
            Paths::Attend => 10,
        };
    // Gradients live only while their layer's backward pass runs.
    4 * (kept + widest)
}
