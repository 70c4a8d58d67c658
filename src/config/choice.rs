//! The model for a config that names none. docs/accuracy.md has the measurements behind the choices.

use super::*;

/// Keys that mean nothing without layers, so that giving one asks for them.
const LAYER_KEYS: [&str; 9] = [
    "model.heads",
    "model.root",
    "model.norm",
    "model.residual",
    "model.identity",
    "model.relations",
    "model.attention_dropout",
    "model.edge_dropout",
    "train.fanout",
];
/// Up to this many nodes, a step can afford to update a learned vector for each.
const TABLE_NODES: usize = 200_000;
/// The edges that the queries of a batch may cross in a hop, together. It bounds a step's memory.
const BATCH_EDGES: usize = 256_000;
/// Paths have few weights, and have learnt most of what they will in this many steps.
const PATH_STEPS: u64 = 2500;

impl Config {
    pub(super) fn choose_model(&self, shape: &Shape, task: &mut Task, model: &mut Model, train: &mut Train) {
        match self.task.kind {
            TaskKind::Link => self.choose_for_links(shape, task, model, train),
            TaskKind::Edge if shape.nodes <= TABLE_NODES => model.vectors = Vectors::All,
            // Only attention has heads.
            _ if self.gives("model.heads") => {}
            TaskKind::Node if shape.has_few_labels() && shape.has_words => hold_back(shape, model, train),
            TaskKind::Graph => {
                let hidden = if shape.has_few_labels() { 32 } else { 64 };
                *model = Model {
                    layer: Layer::Gin,
                    layers: 3,
                    hidden,
                    norm: Norm::Layer,
                    pool: Pool::Max,
                    ..model.clone()
                };
            }
            _ => {}
        }
    }

    fn choose_for_links(&self, shape: &Shape, task: &mut Task, model: &mut Model, train: &mut Train) {
        let needs_layers = shape.has_edge_features || LAYER_KEYS.iter().any(|key| self.gives(key));
        (task.reciprocal, task.penalty, train.lr, train.lr_decay) = (true, 0.01, 0.01, 0.002);
        if !needs_layers && (!self.gives("model.layers") || self.model.layers == 0) {
            (model.layers, model.activation) = (0, Activation::None);
        }

        let density = shape.edges / shape.nodes.max(1);
        let is_small_and_dense = shape.nodes <= 5000 && shape.relations >= 10 && density >= 10;
        let refuses_paths = self.gives("model.paths") && self.model.paths == Paths::None;
        // In a small, dense knowledge graph every node has edges enough for a wide vector of its own.
        if is_small_and_dense || refuses_paths {
            (model.vectors, model.hidden, train.batch_size) = (Vectors::All, 256, Count::Some(256));
        } else {
            (model.hidden, model.dropout) = (if shape.has_words { 64 } else { 32 }, 0.5);
            // DistMult starts out as the likeness of two nodes, which features can give at once.
            (task.decoder, task.negatives) = (Decoder::Distmult, Count::Some(32));
            train.batch_size = Count::Some(if shape.has_words {
                512
            } else if model.layers > 0 {
                128
            } else {
                32
            });
        }
        if refuses_paths {
            return;
        }

        // A decoder that is strong alone learns the training edges by heart, which would leave the paths
        // nothing to learn beside it.
        if is_small_and_dense || shape.has_words {
            model.path_weight = Some(0.5);
        } else {
            (train.lr, train.lr_decay) = (0.02, 0.005);
        }
        self.choose_paths(shape, density, model, train);
        if shape.nodes > TABLE_NODES && !self.gives("model.vectors") {
            model.vectors = Vectors::None;
            if !shape.has_node_features && model.layers == 0 {
                (task.decoder, task.reciprocal) = (Decoder::None, false);
            }
        }
    }

    fn choose_paths(&self, shape: &Shape, density: usize, model: &mut Model, train: &mut Train) {
        let batch = if self.gives("train.batch_size") { self.train.batch_size } else { train.batch_size };
        let is_apart = model.path_weight.or(self.model.path_weight).is_some();
        let queries = match batch {
            Count::Some(size) => size as usize,
            Count::All => shape.examples,
        };
        let queries = if is_apart { queries.min(self.train.path_batch as usize) } else { queries };
        // The sparser the graph, the further apart a link's ends lie, and the fewer edges on the way.
        let (hops, width, budget) =
            if density < 3 { (5, 32, 400) } else { (3, 16, shape.nodes.clamp(300, 5000)) };
        (model.paths, model.path_hops, model.path_width) = (Paths::Typed, hops, width);
        model.path_budget = budget.min(BATCH_EDGES / queries.max(1)).max(50);
        if !self.gives("train.epochs") && !self.gives("train.max_steps") {
            (train.epochs, train.max_steps) = (Some(if is_apart { 100 } else { 10 }), Some(PATH_STEPS));
        }
    }
}

/// Thousands of words and a few labels: the weights are kept small and near the identity, so that the
/// layers mostly smooth the input over the graph, as in APPNP and GCNII.
fn hold_back(shape: &Shape, model: &mut Model, train: &mut Train) {
    // Several relations add up, so each hop has to do more than smooth.
    let (layers, identity, dropout, input_dropout, l2) =
        if shape.relations > 1 { (3, 0.5, 0.5, 0.5, 2e-3) } else { (6, 0.1, 0.3, 0.8, 3e-3) };
    *model = Model {
        layer: Layer::Gcn,
        layers,
        activation: Activation::Relu,
        dropout,
        input_dropout,
        output_dropout: 0.5,
        root: Root::Loop,
        residual: Residual::Input,
        identity: Some(identity),
        ..model.clone()
    };
    *train = Train { lr: 0.01, weight_decay: 0.0, l2, ..train.clone() };
}
