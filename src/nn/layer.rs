//! The message-passing layers. All have one form, over each relation `r` and its edges j -> i:
//!
//! ```text
//! out_i = x_i · W_own[type] + bias[type] + Σ_r Σ_j α_ij (x_j · W_r + e_ij · W_edge,r)
//!
//! gat          α = softmax of leaky_relu(a_src · W x_j + a_dst · W x_i)   Veličković et al., 2018
//! gatv2        α = softmax of a · leaky_relu(W x_j + W_query x_i)         Brody et al., 2022
//! transformer  α = softmax of W_query x_i · W_key x_j / sqrt(depth)       Shi et al., 2021
//! sage         α = 1 / degree_i                                           Hamilton et al., 2017
//! gcn          α = 1 / sqrt(degree_i degree_j)                            Kipf and Welling, 2017
//! gin          α = 1, then an activation and a second linear map          Xu et al., 2019
//! ```
//! Shapes: `[lower level, hidden]` -> `[upper level, hidden]`. A relation with no edge into `i` adds
//! nothing. With `root = "loop"` the first two terms are left out, as the graph has loops.

use super::state::State;
use super::weights::{Axis, Id, Init};
use super::{Linear, Narrow, Pass, Weights};
use crate::config::{self, Model, Relations, Root};
use crate::error::Result;
use crate::graph::{Lists, Messages};
use crate::ops::{Attend, Block, EdgeInput, Rows, Score, Tensor};

pub(super) struct Layer {
    own: Option<(Id, Id)>,
    values: Map,
    weighing: Weighing,
    edge: Option<Id>,
    /// The second half of GIN's perceptron.
    after: Option<Linear>,
    /// The share of the learned matrix in `values`, and the identity matrices that make up the rest.
    identity: Option<(f32, Tensor)>,
}

enum Weighing {
    Fixed(Score),
    /// `matrices` has each relation's rows of `values`, when those are separate.
    Gat {
        src: Id,
        dst: Id,
        matrices: Option<Rows>,
    },
    Gatv2 {
        queries: Map,
        vectors: Id,
    },
    Transformer {
        queries: Map,
        keys: Map,
    },
}

/// A linear map for each relation: a matrix each, or one matrix and a vector each that scales its output.
struct Map {
    matrix: Id,
    scales: Option<Id>,
}

/// Declares one layer's weights.
struct Builder<'a> {
    weights: &'a mut Weights,
    model: &'a Model,
    prefix: String,
    relations: usize,
}

impl Builder<'_> {
    fn add(&mut self, name: &str, axis: Axis, rows: usize, init: Init) -> Result<Id> {
        self.weights.add(format!("{}.{name}", self.prefix), axis, [rows, self.model.hidden], init)
    }

    fn map(&mut self, name: &str) -> Result<Map> {
        let (hidden, init) = (self.model.hidden, Init::glorot(self.model.hidden, self.model.hidden));
        if self.model.relations == Relations::Separate {
            return Ok(Map {
                matrix: self.add(name, Axis::Directions, self.relations * hidden, init)?,
                scales: None,
            });
        }
        let scales = self.add(
            &format!("{name}_scale"),
            Axis::Directions,
            self.relations,
            Init { center: 0.0, spread: 1.0 },
        )?;
        Ok(Map { matrix: self.add(name, Axis::Whole, hidden, init)?, scales: Some(scales) })
    }

    fn attention(&mut self, name: &str) -> Result<Id> {
        self.add(
            name,
            Axis::Directions,
            self.relations,
            Init::glorot(self.model.heads, self.model.hidden / self.model.heads),
        )
    }

    fn weighing(&mut self) -> Result<Weighing> {
        Ok(match self.model.layer {
            config::Layer::Gat => {
                let hidden = self.model.hidden as u32;
                let matrices: Lists =
                    (0..self.relations as u32).map(|r| r * hidden..(r + 1) * hidden).collect();
                let matrices =
                    (self.model.relations == Relations::Separate).then(|| self.weights.ops.rows(matrices));
                Weighing::Gat {
                    src: self.attention("attend_src")?,
                    dst: self.attention("attend_dst")?,
                    matrices: matrices.transpose()?,
                }
            }
            config::Layer::Gatv2 => {
                Weighing::Gatv2 { queries: self.map("query")?, vectors: self.attention("attend")? }
            }
            config::Layer::Transformer => {
                Weighing::Transformer { queries: self.map("query")?, keys: self.map("key")? }
            }
            config::Layer::Sage => Weighing::Fixed(Score::Mean),
            config::Layer::Gcn => Weighing::Fixed(Score::Symmetric),
            config::Layer::Gin => Weighing::Fixed(Score::Sum),
        })
    }
}

impl Layer {
    /// Layer `depth`, from 0.
    pub fn new(weights: &mut Weights, model: &Model, graph: &Messages, depth: usize) -> Result<Self> {
        let (hidden, types, relations) =
            (model.hidden, graph.adjacency.types.len() - 1, graph.relations.len());
        let mut build = Builder { weights, model, prefix: format!("layers.{depth}"), relations };
        let mut own = None;
        if model.root == Root::Linear {
            let matrix = build.add("own", Axis::NodeTypes, types * hidden, Init::glorot(hidden, hidden))?;
            own = Some((matrix, build.add("own_bias", Axis::NodeTypes, types, Init::ZERO)?));
        }
        let (values, weighing) = (build.map("value")?, build.weighing()?);
        let edge = |features: usize| {
            build.add("edge", Axis::Directions, relations * features, Init::glorot(features, hidden))
        };
        let edge = graph.features.as_ref().map(|features| features.cols()).map(edge).transpose()?;
        let after = (model.layer == config::Layer::Gin)
            .then(|| Linear::new(weights, &format!("layers.{depth}.after"), hidden, hidden));

        // GCNII's identity mapping (Chen et al., 2020).
        let identity = |lambda: f64| {
            let rows = weights.list[values.matrix.0].tensor.rows;
            let ones: Vec<_> =
                (0..rows * hidden).map(|at| f32::from(at / hidden % hidden == at % hidden)).collect();
            Ok((
                (lambda / (depth + 1) as f64).ln_1p().min(1.0) as f32,
                weights.ops.upload(&ones, rows, hidden)?,
            ))
        };
        let identity = model.identity.map(identity).transpose()?;
        Ok(Self { own, values, weighing, edge, after: after.transpose()?, identity })
    }

    /// Whether [`Layer::forward`] can take a [`Narrow`].
    pub fn can_narrow(&self) -> bool {
        let weighs_by_few_columns = matches!(self.weighing, Weighing::Fixed(_) | Weighing::Gat { .. });
        weighs_by_few_columns && self.values.scales.is_none() && self.edge.is_none() && self.after.is_none()
    }

    /// With `narrow`, it gives the layer's output times the matrix of that.
    pub fn forward(
        &self,
        pass: &mut Pass,
        model: &Model,
        x: &State,
        block: &Block,
        edge_features: Option<&Tensor>,
        narrow: Option<&Narrow>,
    ) -> Result<Tensor> {
        let mut matrix = pass.weight(self.values.matrix);
        if let Some((share, identity)) = &self.identity {
            matrix = pass.ops.mix(&mut pass.tape, matrix, identity.clone(), [*share, 1.0 - share])?;
        }
        let shared = self.values.scales.map(|_| x.project(pass, None, matrix.clone(), None)).transpose()?;
        let mut score = self.score(pass, model.heads, x, block, shared.as_ref().unwrap_or(&matrix))?;
        if let Some((narrow, heads)) = narrow.and_then(|narrow| Some((narrow, narrow.heads.as_ref()?))) {
            let mut halves = None;
            if let (Weighing::Gat { matrices: Some(matrices), .. }, Score::Additive { vectors, .. }) =
                (&self.weighing, &mut score)
            {
                let src = std::mem::replace(vectors, heads.vectors.clone());
                halves = Some(pass.ops.scale(&mut pass.tape, matrix.clone(), matrices, src, model.heads)?);
            }
            matrix = narrow.values(pass, heads, matrix, halves)?;
        }
        let own = |(matrix, bias)| {
            let [matrix, bias] = [matrix, bias]
                .map(|id| narrow.map_or(Ok(pass.weight(id)), |narrow| narrow.apply(pass, pass.weight(id))));
            x.project(pass, Some(&block.own), matrix?, Some(bias?))
        };
        let mut own = self.own.map(own).transpose()?;
        let attend = Attend {
            block: block.clone(),
            heads: model.attending_heads(),
            values: x.x.clone(),
            score,
            edges: self.edge.zip(edge_features).map(|(weight, features)| EdgeInput {
                features: features.clone(),
                weight: pass.weight(weight),
            }),
            base: own.take_if(|_| narrow.is_none()),
            dropout: pass.dropout(model.attention_dropout),
        };
        let mut output = match shared {
            Some(shared) => {
                let values = self.values.scaled(pass, shared, &block.sources)?;
                pass.attend(Attend { values, ..attend })?
            }
            None => {
                let (matrix, bias) = x.map(pass, matrix, None)?;
                pass.attend_through(attend, matrix, bias)?
            }
        };
        if let Some(narrow) = narrow {
            let messages = narrow.read(pass, output)?;
            output = pass.sum([messages].into_iter().chain(own))?;
        }
        let Some(after) = &self.after else { return Ok(output) };
        let inner = pass.activate(output, model.activation, 0.0)?;
        after.forward(pass, inner)
    }

    /// `values` are the relations' matrices, or, if they share one, the whole level times it.
    fn score(
        &self,
        pass: &mut Pass,
        heads: usize,
        x: &State,
        block: &Block,
        values: &Tensor,
    ) -> Result<Score> {
        Ok(match &self.weighing {
            Weighing::Fixed(score) => score.clone(),
            Weighing::Gat { src, dst, matrices } => {
                let (rows, dst) = (matrices.as_ref().unwrap_or(&block.queries), pass.weight(*dst));
                let mut queries = pass.ops.scale(&mut pass.tape, values.clone(), rows, dst, heads)?;
                // a · (W x) = (a W) · x, so a destination needs no projection.
                if matrices.is_some() {
                    queries = x.project(pass, Some(&block.queries), queries, None)?;
                }
                Score::Additive { queries, vectors: pass.weight(*src) }
            }
            Weighing::Gatv2 { queries, vectors } => Score::Dynamic {
                queries: queries.apply(pass, x, &block.queries)?,
                vectors: pass.weight(*vectors),
            },
            Weighing::Transformer { queries, keys } => Score::Dot {
                queries: queries.apply(pass, x, &block.queries)?,
                keys: keys.apply(pass, x, &block.sources)?,
            },
        })
    }
}

impl Map {
    fn apply(&self, pass: &mut Pass, x: &State, rows: &Rows) -> Result<Tensor> {
        let projected =
            x.project(pass, self.scales.is_none().then_some(rows), pass.weight(self.matrix), None)?;
        self.scaled(pass, projected, rows)
    }

    /// For a shared matrix: these rows of the whole level times it, each scaled for its relation.
    fn scaled(&self, pass: &mut Pass, projected: Tensor, rows: &Rows) -> Result<Tensor> {
        let Some(scales) = self.scales.map(|id| pass.weight(id)) else { return Ok(projected) };
        let cols = projected.cols;
        pass.ops.scale(&mut pass.tape, projected, rows, scales, cols)
    }
}
