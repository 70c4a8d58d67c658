//! What the larger operations take and give.

use std::ops::Range;

use super::{Block, Rows, Tensor};
use crate::graph::Lists;
use crate::random::Dropout;

/// The slope of the leaky ReLU in attention logits.
pub const LEAK: f32 = 0.2;
pub const NORM_EPSILON: f32 = 1e-5;

/// Sums messages over a block. For each edge `e` from source `j` in segment `s` of relation `r`:
///   t_e   = features[id of e] · weight[r]                 (zero without `edges`)
///   v_e   = values[j] + t_e
///   out_i = base_i + Σ_{s of i} Σ_{e in s} dropout(α_e) v_e,   per head, with α from `score`
/// Shapes: values `[sources, width]`, base and out `[destinations, width]`. Head `h` owns the columns
/// `h * width / heads..`, and its dropout item is `e * heads + h`.
#[derive(Clone)]
pub struct Attend {
    pub block: Block,
    pub heads: usize,
    pub values: Tensor,
    pub score: Score,
    pub edges: Option<EdgeInput>,
    pub base: Option<Tensor>,
    pub dropout: Dropout,
}

/// How an edge is weighed. `n` is the number of edges that its segment has in the block, and `q` the
/// segment's row of `queries`. The last three give logits, and α is their softmax over the segment.
#[derive(Clone)]
pub enum Score {
    /// α = segment degree / n, which is 1 unless neighbours were sampled.
    Sum,
    /// α = 1 / n.
    Mean,
    /// α = sqrt(segment degree / source degree) / n.
    Symmetric,
    /// leaky_relu(vectors[r] · v_e + q). Queries `[segments, heads]`, vectors `[relations, width]`.
    Additive { queries: Tensor, vectors: Tensor },
    /// vectors[r] · leaky_relu(v_e + q). Queries `[segments, width]`.
    Dynamic { queries: Tensor, vectors: Tensor },
    /// q · (keys[j] + t_e) / sqrt(width / heads). Queries `[segments, width]`, keys `[sources, width]`.
    Dot { queries: Tensor, keys: Tensor },
}

/// A [`Score`] without its tensors, in the order of the kernels' `Score`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScoreKind {
    Sum,
    Mean,
    Symmetric,
    Additive,
    Dynamic,
    Dot,
}

impl ScoreKind {
    #[inline(always)]
    pub fn has_softmax(self) -> bool {
        matches!(self, Self::Additive | Self::Dynamic | Self::Dot)
    }
}

impl Score {
    /// Its kind, and those of the keys, the queries and the vectors that it has.
    pub fn parts(&self) -> (ScoreKind, [Option<&Tensor>; 3]) {
        match self {
            Self::Sum => (ScoreKind::Sum, [None; 3]),
            Self::Mean => (ScoreKind::Mean, [None; 3]),
            Self::Symmetric => (ScoreKind::Symmetric, [None; 3]),
            Self::Additive { queries, vectors } => {
                (ScoreKind::Additive, [None, Some(queries), Some(vectors)])
            }
            Self::Dynamic { queries, vectors } => (ScoreKind::Dynamic, [None, Some(queries), Some(vectors)]),
            Self::Dot { queries, keys } => (ScoreKind::Dot, [Some(keys), Some(queries), None]),
        }
    }
}

#[derive(Clone)]
pub struct EdgeInput {
    /// `[edge ids, features]`, a constant.
    pub features: Tensor,
    /// `[relations * features, width]`.
    pub weight: Tensor,
}

pub struct Attended {
    pub output: Tensor,
    /// `[edges, heads]`, a constant whose absolute values are α before dropout. The signs are the back
    /// end's own. Only the scores with a softmax give it.
    pub attention: Option<Tensor>,
}

/// What scores `[rows, cols]` should have been. Each loss is Σ of its terms, so the weights hold the mean.
#[derive(Clone, Debug)]
pub enum Target {
    /// Cross-entropy: weights[i] · -log softmax(row i)[labels[i]].
    Softmax(Choices),
    /// weights[i] · binary cross-entropy of each logit in row `i`, against 1 at labels[i] and 0 elsewhere.
    OneHot(Choices),
    /// weights[i, c] · binary cross-entropy of logit [i, c] against values[i, c].
    Binary { values: Vec<f32>, weights: Vec<f32> },
    /// weights[i, c] · (score[i, c] - values[i, c])².
    Squared { values: Vec<f32>, weights: Vec<f32> },
}

#[derive(Clone, Debug)]
pub struct Choices {
    pub labels: Vec<u32>,
    pub weights: Vec<f32>,
    /// The columns that count in each row, which hold its label. Without it, all do.
    pub ranges: Option<Vec<Range<u32>>>,
}

/// One step of AdamW (Loshchilov and Hutter, 2019). For each weight `w` with gradient `g`:
///   g += l2 w;   m = β1 m + (1 - β1) g;   v = β2 v + (1 - β2) g²
///   w  = w (1 - lr weight_decay) - lr (m / (1 - β1^step)) / (sqrt(v / (1 - β2^step)) + ε)
#[derive(Clone, Copy, Debug)]
pub struct AdamW {
    pub lr: f32,
    pub weight_decay: f32,
    pub l2: f32,
    /// From 1.
    pub step: u64,
}

impl AdamW {
    pub const BETA1: f32 = 0.9;
    pub const BETA2: f32 = 0.999;
    pub const EPSILON: f32 = 1e-8;

    /// `1 / (1 - β^step)` for the mean and for the square.
    pub fn corrections(&self) -> [f32; 2] {
        [Self::BETA1, Self::BETA2].map(|beta| (1.0 / (1.0 - f64::from(beta).powf(self.step as f64))) as f32)
    }
}

/// A weight with its optimizer state, all of one shape.
pub struct Update<'a> {
    pub weight: &'a mut Tensor,
    pub mean: &'a mut Tensor,
    pub square: &'a mut Tensor,
    /// `None` stands for zeros.
    pub gradient: Option<Tensor>,
    /// With these, which are strictly ascending, the gradient has a row for each, and no other row changes.
    pub rows: Option<Rows>,
}

/// For each query, the rows that compete for it: its range, less the excluded ones.
#[derive(Clone, Debug, Default)]
pub struct Candidates {
    pub ranges: Vec<Range<u32>>,
    /// Ascending, distinct and inside the range.
    pub excluded: Lists,
}

/// Where an answer stands among its query's candidates. NaN is below every number, and an answer
/// whose score is NaN has every candidate above it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    pub score: f32,
    pub above: u32,
    pub tied: u32,
}

impl Standing {
    /// Before any of its `rivals` is counted.
    pub fn uncounted(score: f32, rivals: usize) -> Self {
        Self { score, above: if score.is_nan() { rivals as u32 } else { 0 }, tied: 0 }
    }

    /// From 1, with ties given their mean rank.
    pub fn rank(self) -> f64 {
        1.0 + f64::from(self.above) + f64::from(self.tied) / 2.0
    }
}
