//! Defaults. They depend on the task and on the graph's size, never on which data set it is.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;

/// What the defaults may know about the data.
pub struct Shape {
    pub nodes: usize,
    pub edges: usize,
    pub relations: usize,
    /// Training examples.
    pub examples: usize,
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

impl Config {
    /// Fills in the model and training settings that the user left out.
    pub fn fill_defaults(&mut self, shape: &Shape) -> Result<()> {
        let _ = (shape.nodes, shape.edges, shape.relations, shape.examples);
        self.model = self.over("model", Model::default());
        self.train = self.over("train", Train::default());
        self.validate()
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
