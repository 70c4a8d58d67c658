//! From a node's features, or its learned vector, to its first state:
//!   h = dense · W_dense + sparse · W_sparse + bias + vector,   with the parts that its type has.

use super::state::{Fold, Pending, State};
use super::weights::{Axis, Id, Init};
use super::{Pass, Weights};
use crate::config::{Activation, Model, Relations, Residual, Vectors};
use crate::data::{Dataset, Matrix, NodeType, SparseRows};
use crate::error::Result;
use crate::graph::span;
use crate::ops::{Bags, Rows, Tensor};

/// Sparse rows up to this wide are faster as dense ones.
const NARROW: usize = 16;

pub(super) struct Input {
    types: Vec<TypeInput>,
    dropout: f64,
    sparse: bool,
    /// Present if the input is one dense map that the first layer can take over.
    fold: Option<Fold>,
    /// Whether the first layer reads a table with a row per node where it lies.
    pub in_place: bool,
}

struct TypeInput {
    dense: Option<(Tensor, Id)>,
    sparse: Option<(Bags, Id)>,
    bias: Option<Id>,
    vectors: Option<Id>,
}

impl Input {
    pub fn new(weights: &mut Weights, model: &Model, data: &Dataset, directions: usize) -> Result<Self> {
        let types =
            data.nodes.iter().enumerate().map(|(at, nodes)| TypeInput::new(weights, model, at, nodes));
        let types = types.collect::<Result<Vec<_>>>()?;
        let feeds_linear_maps = model.layers > 0 && model.residual != Residual::Input;
        let (fold, is_table) = match &types[..] {
            [TypeInput { dense: Some((x, _)), sparse: None, vectors: None, .. }]
                if feeds_linear_maps && x.cols <= model.hidden =>
            {
                (Some(Fold::new(&*weights.ops, x.cols, directions)?), true)
            }
            [TypeInput { bias: None, .. }] => (None, feeds_linear_maps && !weights.sparse),
            _ => (None, false),
        };
        let in_place = is_table && model.input_dropout == 0.0 && model.relations == Relations::Separate;
        Ok(Self { types, dropout: model.input_dropout, sparse: weights.sparse, fold, in_place })
    }

    /// `rows` are [`Batch::inputs`](crate::sample::Batch::inputs).
    pub fn forward(&self, pass: &mut Pass, rows: Option<&[Rows]>) -> Result<State<'_>> {
        let rows_of = |node_type: usize| rows.map(|rows| &rows[node_type]);
        if let (Some(fold), [TypeInput { dense: Some((x, weight)), bias: Some(bias), .. }]) =
            (&self.fold, &self.types[..])
        {
            let pending = Some(Pending { weight: pass.weight(*weight), bias: pass.weight(*bias), fold });
            return Ok(State { x: self.dropped(pass, x.clone(), rows_of(0))?, pending });
        }
        let parts = self.types.iter().enumerate().map(|(at, input)| self.of_type(pass, input, rows_of(at)));
        let mut parts = parts.collect::<Result<Vec<_>>>()?;
        Ok(State::new(if parts.len() == 1 {
            parts.remove(0)
        } else {
            pass.ops.concat(&mut pass.tape, parts)?
        }))
    }

    fn of_type(&self, pass: &mut Pass, input: &TypeInput, rows: Option<&Rows>) -> Result<Tensor> {
        let (mut terms, mut bias) = (Vec::new(), input.bias.map(|bias| pass.weight(bias)));
        if let Some((bags, weight)) = &input.sparse {
            let (weight, bias, dropout) = (
                pass.weight(*weight),
                bias.take().expect("features have a bias"),
                pass.dropout(self.dropout),
            );
            terms.push(pass.ops.embed(&mut pass.tape, bags, rows, weight, bias, dropout)?);
        }
        if let Some((x, weight)) = &input.dense {
            let (x, rows) = if self.dropout > 0.0 {
                (self.dropped(pass, x.clone(), rows)?, None)
            } else {
                (x.clone(), rows)
            };
            terms.push(pass.linear(x, rows, pass.weight(*weight), bias)?);
        }
        if let Some(vectors) = input.vectors {
            let (vectors, rows) = match rows.filter(|_| self.sparse) {
                Some(rows) => (pass.look_up(vectors, rows)?, None),
                None => (pass.weight(vectors), rows),
            };
            terms.push(self.dropped(pass, vectors, rows)?);
        }
        pass.sum(terms)
    }

    fn dropped(&self, pass: &mut Pass, table: Tensor, rows: Option<&Rows>) -> Result<Tensor> {
        let x = match rows {
            Some(rows) => pass.gather(table, rows)?,
            None => table,
        };
        pass.activate(x, Activation::None, self.dropout)
    }
}

impl TypeInput {
    fn new(weights: &mut Weights, model: &Model, at: usize, nodes: &NodeType) -> Result<Self> {
        let (ops, hidden, count) = (weights.ops.clone(), model.hidden, nodes.ids.len());
        let mut add = |part: &str, axis, rows, init| {
            weights.add(format!("input.{}.{part}", nodes.name), axis, [rows, hidden], init)
        };
        let mut map = |part, axis, rows| add(part, axis, rows, Init::glorot(rows, hidden));
        let (mut dense, mut sparse) = (None, None);
        if let Some(matrix) = nodes.features.dense.as_ref().filter(|matrix| matrix.cols() > 0) {
            dense = Some((ops.features(matrix)?, map("dense", Axis::Dense(at), matrix.cols())?));
        }
        if let Some(rows) = nodes.features.sparse.as_ref().filter(|rows| rows.width > 0) {
            let weight = map("sparse", Axis::Sparse(at), rows.width)?;
            if dense.is_none() && rows.width <= NARROW {
                dense = Some((ops.features(&spread(rows))?, weight));
            } else {
                sparse = Some((ops.bags(rows)?, weight));
            }
        }
        let has_features = dense.is_some() || sparse.is_some();
        let has_vectors =
            model.vectors == Vectors::All || model.vectors == Vectors::Featureless && !has_features;
        if !has_features && !has_vectors {
            dense = Some((
                ops.features(&Matrix::new(vec![1.0; count], count, 1))?,
                map("constant", Axis::Whole, 1)?,
            ));
        }
        let bias =
            (has_features || !has_vectors).then(|| add("bias", Axis::Whole, 1, Init::ZERO)).transpose()?;
        // A standard deviation of 0.1, or less beside features, which should speak first.
        let init = Init { center: 0.0, spread: if has_features { 0.02 } else { 0.17 } };
        let vectors = has_vectors.then(|| add("vectors", Axis::Nodes(at), count, init)).transpose()?;
        Ok(Self { dense, sparse, bias, vectors })
    }
}

fn spread(rows: &SparseRows) -> Matrix {
    let count = rows.offsets.len() - 1;
    let mut values = vec![0.0; count * rows.width];
    for (row, values) in values.chunks_exact_mut(rows.width).enumerate() {
        span(&rows.offsets, row).for_each(|k| values[rows.columns[k] as usize] = rows.values[k]);
    }
    Matrix::new(values, count, rows.width)
}
