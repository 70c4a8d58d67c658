//! The `[task]`, `[model]` and `[train]` tables. docs/config.md says what each key does.

use serde::{Deserialize, Serialize};

use super::{Count, Interval, Names};

/// Declares an enum that a config spells in snake case. The first variant is the default.
macro_rules! choice {
    ($($name:ident { $first:ident $(, $variant:ident)* })*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { #[default] $first $(, $variant)* }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

choice! {
    TaskKind { Link, Node, Graph, Edge }
    Objective { Classify, Multilabel, Regress }
    SplitBy { Random, Time, TimePerSrc }
    ClassWeights { None, Balanced }
    Rank { Both, Dst, Src }
    Decoder { Distmult, Complex, Dot, None }
    Loss { Bce, Softmax }
    Layer { Gat, Gatv2, Transformer, Sage, Gcn, Gin }
    Activation { Elu, Relu, Sigmoid, None }
    Paths { None, Typed, Attend }
    Root { Linear, Loop }
    Norm { None, Layer }
    Residual { None, Previous, Input }
    Pool { Mean, Sum, Max }
    Relations { Separate, Shared }
    Vectors { Featureless, All, None }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    pub kind: TaskKind,
    pub target: Option<Names>,
    /// One column, or for `multilabel` a column per label.
    pub label: Option<Names>,
    /// Without it, the labels decide.
    pub objective: Option<Objective>,
    pub split: Option<String>,
    pub valid: f64,
    pub test: f64,
    pub split_by: Option<SplitBy>,
    /// Without it, `seed` deals the split too.
    pub split_seed: Option<u64>,
    pub snapshots: u32,
    pub folds: Option<u32>,
    /// Which of the `folds` this run holds out, from 1. Without it, each gets a run.
    pub fold: Option<u32>,
    pub metric: Option<String>,
    pub positive: Option<String>,
    pub class_weights: ClassWeights,
    pub rank: Rank,
    pub negatives: Count,
    pub decoder: Decoder,
    /// Gives each relation a vector for either end that is asked for.
    pub reciprocal: bool,
    pub penalty: f64,
    pub loss: Loss,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    pub layer: Layer,
    pub layers: usize,
    pub hidden: usize,
    pub heads: usize,
    pub activation: Activation,
    pub dropout: f64,
    pub input_dropout: f64,
    pub output_dropout: f64,
    pub attention_dropout: f64,
    pub edge_dropout: f64,
    pub root: Root,
    pub norm: Norm,
    pub residual: Residual,
    /// The input's share in each layer's output, with `residual = "input"` (GCNII's alpha).
    pub input_share: f64,
    /// Keeps deep layers' matrices near the identity (GCNII's lambda).
    pub identity: Option<f64>,
    pub pool: Pool,
    pub relations: Relations,
    /// Which node types get a learned vector per node.
    pub vectors: Vectors,
    pub paths: Paths,
    pub path_hops: usize,
    pub path_width: usize,
    /// Edges a hop, for each query.
    pub path_budget: usize,
    /// With it, the paths and the decoder each train alone, and the paths' score counts this much.
    pub path_weight: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Train {
    pub epochs: Option<u64>,
    pub max_steps: Option<u64>,
    pub batch_size: Count,
    /// With `model.path_weight`, how many of a batch's edges the paths train on.
    pub path_batch: u32,
    /// Nearest hop first. Empty until the defaults are filled in.
    pub fanout: Vec<i64>,
    pub lr: f64,
    pub weight_decay: f64,
    pub l2: f64,
    pub lr_decay: f64,
    /// A step updates only the learned node vectors that it read.
    pub sparse: bool,
    pub patience: u64,
    pub checkpoint_every: Interval,
    pub evaluate: bool,
}

impl Layer {
    pub fn attends(self) -> bool {
        matches!(self, Self::Gat | Self::Gatv2 | Self::Transformer)
    }
}

impl Model {
    /// A layer without attention has one head.
    pub fn attending_heads(&self) -> usize {
        if self.layer.attends() { self.heads } else { 1 }
    }
}

impl Train {
    /// Neighbours per relation at each hop; `None` takes all.
    pub fn fanouts(&self) -> Vec<Option<u32>> {
        self.fanout.iter().map(|&n| u32::try_from(n).ok()).collect()
    }
}
