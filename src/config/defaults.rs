//! Defaults. They depend on the task and on the graph's size, never on which data set it is.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;

/// What the defaults may know about the data.
#[derive(Default)]
pub struct Shape {
    pub nodes: usize,
    /// Those of the types that have no features.
    pub featureless: usize,
    pub edges: usize,
    pub relations: usize,
    /// Training examples.
    pub examples: usize,
    /// Whether a class has under a tenth of the training examples that the largest has.
    pub has_rare_class: bool,
    /// Whether some node type has wide sparse features.
    pub has_words: bool,
    pub has_node_features: bool,
    pub has_edge_features: bool,
}

impl Shape {
    /// Whether a model has to be held back from learning the labels by heart, and one batch can hold them.
    pub(super) fn has_few_labels(&self) -> bool {
        self.examples <= 5000 && self.edges <= MANY_EDGES
    }
}

impl Default for Task {
    fn default() -> Self {
        Self {
            kind: TaskKind::Link,
            target: None,
            label: None,
            objective: None,
            split: None,
            valid: 0.1,
            test: 0.1,
            split_by: None,
            split_seed: None,
            snapshots: 16,
            folds: None,
            fold: None,
            metric: None,
            positive: None,
            class_weights: ClassWeights::None,
            rank: Rank::Both,
            negatives: Count::Some(64),
            decoder: Decoder::Complex,
            reciprocal: false,
            penalty: 0.0,
            loss: Loss::Softmax,
        }
    }
}

/// The plain model, which is what a config that names its `layer` starts from.
impl Default for Model {
    fn default() -> Self {
        Self {
            layer: Layer::Gat,
            layers: 2,
            hidden: 64,
            heads: 4,
            activation: Activation::Elu,
            dropout: 0.1,
            input_dropout: 0.0,
            output_dropout: 0.0,
            attention_dropout: 0.0,
            edge_dropout: 0.0,
            root: Root::Linear,
            norm: Norm::None,
            residual: Residual::None,
            input_share: 0.1,
            identity: None,
            pool: Pool::Mean,
            relations: Relations::Separate,
            vectors: Vectors::Featureless,
            paths: Paths::None,
            path_hops: 3,
            path_width: 32,
            path_budget: 1000,
            path_weight: None,
        }
    }
}

impl Default for Train {
    fn default() -> Self {
        Self {
            epochs: None,
            max_steps: None,
            batch_size: Count::Some(1024),
            path_batch: 32,
            fanout: Vec::new(),
            lr: 0.005,
            weight_decay: 0.01,
            l2: 0.0,
            lr_decay: 0.0,
            sparse: false,
            patience: 10,
            checkpoint_every: Interval::Seconds(60.0),
            evaluate: true,
        }
    }
}

/// Above this many edges, a step over every neighbour takes seconds on a CPU.
const MANY_EDGES: usize = 2_000_000;
/// Above this many relations, a matrix for each costs more than it learns.
const MANY_RELATIONS: usize = 32;
/// Above this many learned vectors, updating them all takes longer than the rest of a sampled step.
const MANY_VECTORS: usize = 500_000;
/// Up to this many nodes, scoring all of them costs no more than the layers do.
const FEW_NODES: usize = 8_000;

impl Config {
    /// Fills in the settings that the user left out.
    pub fn fill_defaults(&mut self, shape: &Shape) -> Result<()> {
        let (mut task, mut model, mut train) = self.plain(shape);
        if !self.names_model() {
            self.choose_model(shape, &mut task, &mut model, &mut train);
        }
        if self.task.loss == Loss::Bce {
            task.negatives = Count::Some(5);
        }
        self.task = self.over("task", task);
        self.model = self.over("model", model);
        self.train = self.over("train", train);
        self.fit_together(shape)?;
        self.choose_optimizer(shape);
        self.refuse_idle(shape)?;
        self.validate()
    }

    /// The defaults that add nothing to the model that a config names.
    fn plain(&self, shape: &Shape) -> (Task, Model, Train) {
        let Task { objective, positive, split_by, .. } = self.task.clone();
        let (mut task, mut model, mut train) =
            (Task { objective, positive, split_by, ..Task::default() }, Model::default(), Train::default());
        if shape.has_rare_class {
            task.class_weights = ClassWeights::Balanced;
        }
        if shape.relations > MANY_RELATIONS {
            model.relations = Relations::Shared;
        }
        match self.task.kind {
            TaskKind::Link if self.model.paths != Paths::None && self.model.path_weight.is_none() => {
                train.batch_size = Count::Some(32)
            }
            TaskKind::Link if shape.nodes <= FEW_NODES => task.negatives = Count::All,
            TaskKind::Node if shape.has_few_labels() => train.batch_size = Count::All,
            // A vector of one graph's node says nothing about another graph.
            TaskKind::Graph => (model.vectors, train.batch_size) = (Vectors::None, Count::Some(64)),
            _ => {}
        }
        if self.task.decoder == Decoder::None {
            (model.layers, model.vectors) = (0, Vectors::None);
        }
        (task, model, train)
    }

    /// The sparse optimizer trains a slightly different model, so a config that names its own has to ask.
    fn choose_optimizer(&mut self, shape: &Shape) {
        let vectors = self.learned_vectors(shape);
        if vectors <= MANY_VECTORS || self.gives("train.sparse") || self.train.batch_size == Count::All {
            return;
        }
        self.train.sparse = !self.names_model();
        if !self.train.sparse {
            tracing::info!(
                "each step updates all {vectors} learned vectors; `train.sparse = true` would be far faster"
            );
        }
    }

    fn learned_vectors(&self, shape: &Shape) -> usize {
        match self.model.vectors {
            Vectors::All => shape.nodes,
            Vectors::Featureless => shape.featureless,
            Vectors::None => 0,
        }
    }

    fn names_model(&self) -> bool {
        self.gives("model.layer") || self.gives("task.decoder")
    }

    /// Refuses the settings that this model would not read.
    fn refuse_idle(&mut self, shape: &Shape) -> Result<()> {
        let (has_paths, has_decoder) = (self.model.paths != Paths::None, self.task.decoder != Decoder::None);
        if !has_paths && !has_decoder {
            return Err(self
                .error("task.decoder", "with no decoder and no paths, nothing scores a link")
                .hint("set `model.paths` to \"typed\" or \"attend\""));
        }
        if !has_decoder && (self.model.layers > 0 || self.model.vectors != Vectors::None) {
            let key = if self.model.layers > 0 { "model.layers" } else { "model.vectors" };
            return Err(self
                .error(key, "without a decoder, nothing reads the nodes' vectors")
                .hint("remove it, or choose another `task.decoder`"));
        }
        if shape.has_edge_features && self.model.layers == 0 && self.task.kind != TaskKind::Edge {
            return Err(self
                .error("model.layers", "without layers, nothing reads the edges' features")
                .hint("add a layer, or remove the features"));
        }
        for key in ["model.path_hops", "model.path_width", "model.path_budget"] {
            self.retire(key, !has_paths, "without `model.paths`")?;
        }
        self.refuse_unused(
            "model.path_weight",
            !has_paths || !has_decoder,
            "without both paths and a decoder",
        )?;
        self.retire("train.path_batch", self.model.path_weight.is_none(), "without `model.path_weight`")?;
        self.refuse_unused(
            "train.sparse",
            self.train.sparse && self.learned_vectors(shape) == 0,
            "without learned vectors",
        )?;
        self.retire("task.penalty", !has_decoder, "without a decoder")?;
        self.refuse_unused(
            "task.reciprocal",
            self.task.reciprocal && matches!(self.task.decoder, Decoder::Dot | Decoder::None),
            "with this decoder",
        )
    }

    /// The defaults that follow from other settings.
    fn fit_together(&mut self, shape: &Shape) -> Result<()> {
        let gives = |key| self.source.gives(key);
        let (model, train) = (&mut self.model, &mut self.train);
        if !gives("model.heads") {
            model.heads = (1..=model.heads).rev().find(|heads| model.hidden % heads == 0).unwrap_or(1);
        } else if !gives("model.hidden") {
            model.hidden = model.hidden.next_multiple_of(2 * model.heads);
        }
        if !gives("train.fanout") {
            let sampled = shape.edges > MANY_EDGES
                && self.task.kind != TaskKind::Graph
                && train.batch_size != Count::All;
            train.fanout = vec![if sampled { 10 } else { -1 }; model.layers];
        } else if !gives("model.layers") {
            model.layers = train.fanout.len();
        }

        // Small data needs many epochs to make enough steps, and more patience to go with them.
        let steps = match train.batch_size {
            Count::Some(size) => shape.examples.div_ceil(size as usize).max(1) as u64,
            Count::All => 1,
        };
        if train.epochs.is_none() && train.max_steps.is_none() {
            train.epochs = Some((3000 / steps).clamp(50, 1000));
        }
        if !gives("train.patience") {
            train.patience = (300 / steps).clamp(5, 100);
        }
        if self.task.kind == TaskKind::Link && self.task.decoder == Decoder::Complex && model.hidden % 2 == 1
        {
            if gives("task.decoder") {
                return Err(self
                    .error("model.hidden", "the `complex` decoder needs an even `model.hidden`")
                    .hint("change `hidden`, or set `task.decoder` to \"distmult\""));
            }
            self.task.decoder = Decoder::Distmult;
        }
        Ok(())
    }

    /// The user's keys of table `name`, laid over `defaults`.
    fn over<T: Serialize + DeserializeOwned>(&self, name: &str, defaults: T) -> T {
        let mut table = toml::Table::try_from(defaults).expect("settings are a table");
        table.extend(
            self.source.table.get(name).and_then(|given| given.as_table().cloned()).unwrap_or_default(),
        );
        table.try_into().expect("the user's keys were checked when the config was read")
    }
}
