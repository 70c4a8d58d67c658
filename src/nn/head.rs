//! From vectors to a labelled task's outputs.

use super::weights::{Axis, Id, Init};
use super::{Pass, Weights};
use crate::config::Model;
use crate::error::Result;
use crate::ops::Tensor;

/// `[_, inputs]` -> `[_, outputs]`, with a bias.
pub struct Linear {
    pub(super) weight: Id,
    bias: Id,
}

impl Linear {
    pub fn new(weights: &mut Weights, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        Ok(Self {
            weight: weights.add(
                name.into(),
                Axis::Whole,
                [inputs, outputs],
                Init::glorot(inputs, outputs),
            )?,
            bias: weights.add(format!("{name}_bias"), Axis::Whole, [1, outputs], Init::ZERO)?,
        })
    }

    pub fn forward(&self, pass: &mut Pass, x: Tensor) -> Result<Tensor> {
        pass.linear(x, None, pass.weight(self.weight), Some(pass.weight(self.bias)))
    }

    /// For `rows` rows that a [`Narrow`](super::Narrow) has already multiplied.
    pub fn add_bias(&self, pass: &mut Pass, x: Tensor, rows: usize) -> Result<Tensor> {
        let bias =
            pass.linear(pass.ops.upload(&vec![1.0; rows], rows, 1)?, None, pass.weight(self.bias), None)?;
        pass.sum([x, bias])
    }
}

/// An edge's vector, from those of its ends and its own features `e`:
///   activation(src · W_src + dst · W_dst + (src ⊙ dst) · W_both + e · W_own + bias)
/// For undirected edges the two ends share a matrix, so that their order does not matter.
pub struct EdgeHead {
    src: Linear,
    dst: Option<Linear>,
    both: Linear,
    own: Option<Linear>,
    model: Model,
}

impl EdgeHead {
    pub fn new(weights: &mut Weights, model: &Model, features: usize, undirected: bool) -> Result<Self> {
        let mut map =
            |name: &str, inputs| Linear::new(weights, &format!("edge.{name}"), inputs, model.hidden);
        Ok(Self {
            src: map("src", model.hidden)?,
            dst: (!undirected).then(|| map("dst", model.hidden)).transpose()?,
            both: map("both", model.hidden)?,
            own: (features > 0).then(|| map("own", features)).transpose()?,
            model: model.clone(),
        })
    }

    /// Shapes: `[edges, hidden]` twice and `[edges, features]` -> `[edges, hidden]`.
    pub fn forward(
        &self,
        pass: &mut Pass,
        src: Tensor,
        dst: Tensor,
        features: Option<Tensor>,
    ) -> Result<Tensor> {
        let both = pass.ops.multiply(&mut pass.tape, src.clone(), dst.clone(), false)?;
        let maps = [(&self.src, src), (self.dst.as_ref().unwrap_or(&self.src), dst), (&self.both, both)];
        let terms =
            maps.into_iter().chain(self.own.as_ref().zip(features)).map(|(map, x)| map.forward(pass, x));
        let terms = terms.collect::<Result<Vec<_>>>()?;
        let sum = pass.sum(terms)?;
        pass.activate(sum, self.model.activation, self.model.dropout)
    }
}
