//! The memory that training will need, worked out before any weight is made.

use indicatif::HumanBytes;
use serde::Serialize;

use crate::config::{Count, Layer, Norm, Paths, Relations, Residual, Root, TaskKind, Vectors};
use crate::data::{Matrix, NodeType, Split};
use crate::error::{Error, Result};
use crate::graph::Lists;
use crate::machine::{self, MEMORY_VARIABLE};
use crate::ops::Backend;
use crate::random::Key;
use crate::sample::{Negatives, Request, sample};
use crate::task::{Problem, Schedule, labelled};

/// The program itself, its threads and its allocator's slack.
const PROCESS: u64 = 24 << 20;
/// A weight, its gradient and AdamW's two moments, which are on the card if there is one.
const WORKING_COPIES: u64 = 4;
/// The best weights, and a checkpoint's copy of the weights and the moments. The gradient is seldom whole then.
const SAVED_COPIES: u64 = 3;
/// Deeper blocks are taken to be like the last of these, since sampling them all could itself fill the memory.
const SAMPLED_HOPS: usize = 4;

/// In bytes, for training on the CPU.
#[derive(Serialize)]
pub struct Memory {
    /// Without the biases and the like, unless [`Memory::with_parameters`] gave the true count.
    pub parameters: u64,
    /// The tables and the adjacency.
    pub graph: u64,
    /// With their gradients, AdamW's two moments, and the copy that a checkpoint writes.
    pub weights: u64,
    /// One step's activations and their gradients.
    pub batch: u64,
    pub total: u64,
    pub available: u64,
}

/// A block's sources, destinations and edges.
type Size = [usize; 3];

impl Memory {
    pub fn estimate(problem: &Problem) -> Result<Self> {
        let available = machine::memory()?.bytes;
        // Sampling draws every negative, so a batch whose scores alone are too many is not sampled.
        let blocks = if batch(problem, &[]) > available { Vec::new() } else { sampled_blocks(problem) };
        Ok(Self::of(problem, &blocks, available))
    }

    fn of(problem: &Problem, blocks: &[Size], available: u64) -> Self {
        let (graph, batch) = (graph(problem), batch(problem, blocks));
        Self { parameters: 0, graph, weights: 0, batch, total: 0, available }
            .with_parameters(parameters(problem))
    }

    pub fn with_parameters(self, parameters: u64) -> Self {
        let weights = parameters.saturating_mul(4 * (WORKING_COPIES + SAVED_COPIES));
        let total = [self.graph, weights, self.batch].into_iter().fold(PROCESS, u64::saturating_add);
        Self { parameters, weights, total, ..self }
    }

    /// Refuses a problem that cannot fit in main memory. A card says for itself when it is full.
    pub fn check(problem: &Problem, ops: &dyn Backend) -> Result<()> {
        // No block is larger than the graph, and most problems fit even so.
        let most = Self::of(problem, &whole_blocks(problem), machine::memory()?.bytes);
        if ops.name().starts_with("cuda") {
            let on_host = Self { batch: 0, ..most }.with_parameters(most.parameters);
            let on_card = on_host.weights / (WORKING_COPIES + SAVED_COPIES) * (WORKING_COPIES - 1);
            return Self { weights: on_host.weights - on_card, total: on_host.total - on_card, ..on_host }
                .refuse_excess(problem);
        }
        if most.total <= most.available { Ok(()) } else { Self::estimate(problem)?.refuse_excess(problem) }
    }

    pub fn refuse_excess(&self, problem: &Problem) -> Result<()> {
        if self.total <= self.available {
            return Ok(());
        }
        let (key, remedy) = self.remedy(problem);
        let cause = format!(
            "training needs {self}, and {} {}",
            machine::memory()?.source,
            HumanBytes(self.available)
        );
        let error: Error = problem.config.error(key, cause);
        Err(error.hint(format!("{remedy}. To try all the same, set {MEMORY_VARIABLE} to a higher number")))
    }

    /// The setting that the largest part follows, and what to do.
    fn remedy(&self, problem: &Problem) -> (&'static str, &'static str) {
        let (model, task) = (&problem.config.model, &problem.config.task);
        if self.graph > self.weights.max(self.batch) {
            ("edges", "the graph is the largest part: ask for more memory, or leave rows out with `where`")
        } else if self.weights > self.batch && 2 * vectors(problem) * model.hidden as u64 > self.parameters {
            (
                "model.hidden",
                "lower `model.hidden`, or do without a vector per node: `model.vectors = \"none\"`",
            )
        } else if self.weights > self.batch && 2 * path_parameters(problem) > self.parameters {
            ("model.path_width", "lower `model.path_width` or `model.path_hops`")
        } else if self.weights > self.batch {
            ("model.hidden", "lower `model.hidden` or `model.layers`, or set `model.relations = \"shared\"`")
        } else if 8 * path_values(problem) > self.batch && model.path_weight.is_some() {
            ("train.path_batch", "lower `train.path_batch`, `model.path_budget` or `model.path_width`")
        } else if 8 * path_values(problem) > self.batch {
            ("train.batch_size", "lower `train.batch_size`, `model.path_budget` or `model.path_width`")
        } else if task.kind == TaskKind::Link && 16 * scores(problem) > self.batch {
            ("train.batch_size", "lower `train.batch_size` or `task.negatives`")
        } else {
            ("train.batch_size", "lower `train.batch_size`, `train.fanout` or `model.hidden`")
        }
    }
}

impl std::fmt::Display for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [graph, weights, batch, total] =
            [self.graph, self.weights, self.batch, self.total].map(HumanBytes);
        let parameters = self.parameters;
        write!(
            f,
            "about {total} ({graph} for the graph, {weights} for {parameters} parameters, {batch} for a batch)"
        )
    }
}

fn product(factors: impl IntoIterator<Item = usize>) -> u64 {
    factors.into_iter().fold(1, |product: u64, factor| product.saturating_mul(factor as u64)).min(1 << 54)
}

fn graph(problem: &Problem) -> u64 {
    // An edge is a row of its table, an example, and an entry in each direction of the adjacency.
    const PER_EDGE: usize = 64;
    // Its id, that id's bounds and slot, and its place in the adjacency.
    const PER_NODE: usize = 60;
    // The system takes a mapped file's pages back when it needs them.
    let owned = |matrix: &Matrix| if matrix.is_mapped() { 0 } else { 4 * matrix.values().len() };
    let nodes = problem.data.nodes.iter().map(|nodes| {
        let (dense, sparse) = (nodes.features.dense.as_ref(), nodes.features.sparse.as_ref());
        dense.map_or(0, owned)
            + sparse.map_or(0, |sparse| 16 * sparse.values.len())
            + PER_NODE * nodes.ids.len()
    });
    let features =
        problem.data.relations.iter().flat_map(|relation| &relation.features).chain(&problem.graph.features);
    (nodes.sum::<usize>() + PER_EDGE * problem.edges.count() + features.map(owned).sum::<usize>()) as u64
}

fn feature_width(nodes: &NodeType) -> usize {
    let (dense, sparse) = (nodes.features.dense.as_ref(), nodes.features.sparse.as_ref());
    dense.map_or(0, Matrix::cols) + sparse.map_or(0, |sparse| sparse.width)
}

/// The nodes that get a learned vector.
fn vectors(problem: &Problem) -> u64 {
    let learns = |nodes: &&NodeType| match problem.config.model.vectors {
        Vectors::Featureless => feature_width(nodes) == 0,
        choice => choice == Vectors::All,
    };
    problem.data.nodes.iter().filter(learns).map(|nodes| nodes.ids.len() as u64).sum()
}

/// The maps that a layer has for each relation.
fn projections(layer: Layer) -> usize {
    match layer {
        Layer::Transformer => 3,
        Layer::Gatv2 => 2,
        _ => 1,
    }
}

fn parameters(problem: &Problem) -> u64 {
    let (model, data) = (&problem.config.model, &problem.data);
    let (hidden, directions) = (model.hidden, problem.graph.relations.len());
    let per_map =
        if model.relations == Relations::Shared { hidden + directions } else { hidden * directions };
    let own = if model.root == Root::Linear { data.nodes.len() } else { 0 }
        + usize::from(model.layer == Layer::Gin);
    let edges = directions * problem.graph.features.as_ref().map_or(0, Matrix::cols);
    let head = match &problem.truth {
        Some(truth) => truth.names.len() + if problem.kind() == TaskKind::Edge { 3 * hidden } else { 0 },
        None => data.relations.len(),
    };
    let rows = product([model.layers, projections(model.layer) * per_map + own * hidden + edges])
        + (head + data.nodes.iter().map(feature_width).sum::<usize>()) as u64
        + vectors(problem);
    product([rows as usize, hidden]) + path_parameters(problem)
}

fn path_parameters(problem: &Problem) -> u64 {
    let model = &problem.config.model;
    let maps = usize::from(model.paths != Paths::None) + usize::from(model.paths == Paths::Attend);
    product([maps, model.path_hops, problem.graph.relations.len(), model.path_width + 1, model.path_width])
}

fn whole_blocks(problem: &Problem) -> Vec<Size> {
    let graph = &problem.graph.adjacency;
    vec![[graph.sources.items.len(), graph.nodes(), graph.entries.items.len()]; problem.config.model.layers]
}

/// Those of a batch of examples from all over the training split.
fn sampled_blocks(problem: &Problem) -> Vec<Size> {
    let (config, edges, all) = (&problem.config, &problem.edges, problem.examples(Split::Train));
    let (size, layers) = (Schedule::batch_size(problem), config.model.layers);
    let examples: Vec<_> = (0..size).map(|at| all[at * all.len() / size]).collect();
    let fanouts: Vec<_> = config.train.fanouts().into_iter().take(SAMPLED_HOPS).collect();
    let scores_all = problem.kind() == TaskKind::Link && config.task.negatives == Count::All;
    let takes_all = fanouts.iter().all(Option::is_none);
    if layers == 0 || takes_all && (scores_all || 2 * size > problem.graph.adjacency.nodes()) {
        return whole_blocks(problem);
    }
    let request = |seeds| Request { fanouts, whole_output: scores_all, ..Request::exact(seeds, 0) };
    let request = if problem.kind() == TaskKind::Link {
        let answers: Vec<_> = examples.iter().map(|&edge| edges.dst[edge as usize]).collect();
        let ranges = answers.iter().map(|&node| edges.nodes_of(edges.type_of(node))).collect();
        let negatives = match config.task.negatives {
            Count::Some(count) => Some(Negatives { answers, ranges, count, key: Key::new(0) }),
            Count::All => None,
        };
        Request {
            negatives,
            ..request(Lists::one(examples.iter().map(|&edge| edges.src[edge as usize]).collect()))
        }
    } else {
        request(labelled::Head::seeds(problem, &examples))
    };
    let batch = sample(&problem.graph.adjacency, &request);
    let mut sizes: Vec<_> = batch
        .blocks
        .iter()
        .map(|block| [block.sources.items.len(), block.destinations(), block.edges.items.len()])
        .collect();
    sizes.resize(layers, sizes[0]);
    sizes
}

fn scores(problem: &Problem) -> u64 {
    let each = match (&problem.truth, problem.config.task.negatives) {
        (Some(truth), _) => truth.names.len() + problem.config.model.hidden,
        (None, Count::Some(count)) => 4 * count as usize,
        (None, Count::All) => problem.graph.adjacency.nodes(),
    };
    product([Schedule::batch_size(problem), each])
}

/// Each edge that a query crosses may reach a new node, and several rows are kept for each of those.
fn path_values(problem: &Problem) -> u64 {
    let model = &problem.config.model;
    let rows = match model.paths {
        Paths::None => 0,
        Paths::Typed => 6,
        Paths::Attend => 10,
    };
    let crossed = model.path_budget.min(2 * problem.edges.count());
    let (batch, is_apart) = (Schedule::batch_size(problem), model.path_weight.is_some());
    let queries = if is_apart { batch.min(problem.config.train.path_batch as usize) } else { batch };
    // With every candidate a rival, each gets a row of the readout.
    let takes_all = !is_apart && problem.config.task.negatives == Count::All;
    let rivals = if takes_all { problem.graph.adjacency.nodes() } else { 0 };
    // The first hop crosses just one node's edges, and only the paths to the rivals are kept.
    let (hops, kept_part) = ((model.path_hops - 1).max(1), if takes_all { 1 } else { 3 });
    product([queries, hops, crossed, rows, 16 + model.path_width]) / kept_part
        + product([queries, rivals, rows, 64])
}

fn batch(problem: &Problem, blocks: &[Size]) -> u64 {
    let (model, nodes) = (&problem.config.model, problem.graph.adjacency.nodes());
    let states = 2 + usize::from(model.norm != Norm::None) + usize::from(model.residual != Residual::None);
    let (mut kept, mut widest) = (2 * scores(problem) + path_values(problem), 0);
    for &[sources, destinations, edges] in blocks {
        let rows = projections(model.layer) * sources + states * destinations;
        let shared = if model.relations == Relations::Shared { sources.min(nodes) } else { 0 };
        kept += product([rows + shared, model.hidden]) + product([edges, 6 + model.heads]);
        widest = widest.max(product([rows, model.hidden]));
    }
    // Gradients live only while their layer's backward pass runs.
    4 * (kept + widest)
}
