//! Defaults. They depend on the task and on the graph's size, never on which data set it is.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;

/// What the defaults may know about the data.
#[derive(Default)]
pub struct Shape {
    pub nodes: usize,
    pub edges: usize,
    pub relations: usize,
    /// Training examples.
    pub examples: usize,
    /// Whether a class has under a tenth of the training examples that the largest has.
    pub has_rare_class: bool,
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
        }
    }
}

impl Default for Train {
    fn default() -> Self {
        Self {
            epochs: None,
            max_steps: None,
            batch_size: Count::Some(1024),
            fanout: Vec::new(),
            lr: 0.005,
            weight_decay: 0.01,
            l2: 0.0,
            lr_decay: 0.0,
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
/// Up to this many nodes, scoring all of them costs no more than the layers do.
const FEW_NODES: usize = 8_000;
/// Up to this many labels, a model has to be held back from learning them by heart.
const FEW_LABELS: usize = 5_000;

impl Config {
    /// Fills in the settings that the user left out.
    pub fn fill_defaults(&mut self, shape: &Shape) -> Result<()> {
        let mut task = Task {
            objective: self.task.objective,
            positive: self.task.positive.clone(),
            split_by: self.task.split_by,
            ..Task::default()
        };
        if shape.has_rare_class {
            task.class_weights = ClassWeights::Balanced;
        }
        if shape.nodes <= FEW_NODES && (self.task.loss == Loss::Softmax) {
            task.negatives = Count::All;
        }
        if self.task.loss == Loss::Bce {
            task.negatives = Count::Some(5);
        }
        self.task = self.over("task", task);

        let (model, train) = self.starting_point(shape);
        self.model = self.over("model", model);
        self.train = self.over("train", train);
        self.fit_together(shape)?;
        self.validate()
    }

    fn starting_point(&self, shape: &Shape) -> (Model, Train) {
        let (mut model, mut train) = (Model::default(), Train::default());
        let is_free = !self.gives("model.layer");
        if shape.relations > MANY_RELATIONS {
            model.relations = Relations::Shared;
        }
        match self.task.kind {
            TaskKind::Link | TaskKind::Edge if is_free => model.vectors = Vectors::All,
            TaskKind::Link | TaskKind::Edge => {}
            TaskKind::Node if shape.examples <= FEW_LABELS && shape.edges <= MANY_EDGES => {
                train.batch_size = Count::All;
                if is_free {
                    model = Model {
                        root: Root::Loop,
                        dropout: 0.5,
                        input_dropout: 0.5,
                        output_dropout: 0.5,
                        ..model
                    };
                    train = Train { lr: 0.01, l2: 5e-4, weight_decay: 0.0, ..train };
                }
            }
            TaskKind::Node => {}
            TaskKind::Graph => {
                // A vector of one graph's node says nothing about another graph.
                model.vectors = Vectors::None;
                train.batch_size = Count::Some(64);
            }
        }
        (model, train)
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
