//! The states of a level's nodes, as a layer reads them.

use super::Pass;
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{Backend, Rows, Tensor};

/// Either `x`, or `x · weight + bias` not yet worked out. Nothing but linear maps read a first layer's
/// input, so the input's own map can be folded into their small matrices instead of applied to every node.
pub(super) struct State<'a> {
    pub x: Tensor,
    pub pending: Option<Pending<'a>>,
}

pub(super) struct Pending<'a> {
    pub weight: Tensor,
    pub bias: Tensor,
    pub fold: &'a Fold,
}

/// The rows of the pending weight, and of its bias, once for each direction.
pub(super) struct Fold([Rows; 2]);

impl Fold {
    pub fn new(ops: &dyn Backend, features: usize, directions: usize) -> Result<Self> {
        let repeated = |rows: usize| ops.rows((0..directions).map(|_| 0..rows as u32).collect::<Lists>());
        Ok(Self([repeated(features)?, repeated(1)?]))
    }
}

impl State<'_> {
    pub fn new(x: Tensor) -> Self {
        Self { x, pending: None }
    }

    /// [`Backend::linear`] of the states. With a pending map, there is one group or one per direction.
    pub fn project(
        &self,
        pass: &mut Pass,
        rows: Option<&Rows>,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<Tensor> {
        let (weight, bias) = self.map(pass, weight, bias)?;
        pass.linear(self.x.clone(), rows, weight, bias)
    }

    /// The map of `x` that equals this map of the states.
    pub fn map(
        &self,
        pass: &mut Pass,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<(Tensor, Option<Tensor>)> {
        let Some(pending) = &self.pending else { return Ok((weight, bias)) };
        let repeated = |part: usize| (weight.rows != pending.weight.cols).then_some(&pending.fold.0[part]);
        let folded = pass.linear(pending.weight.clone(), repeated(0), weight.clone(), None)?;
        Ok((folded, Some(pass.linear(pending.bias.clone(), repeated(1), weight.clone(), bias)?)))
    }

    /// The states of these rows.
    pub fn select(&self, pass: &mut Pass, rows: &Rows) -> Result<Tensor> {
        match &self.pending {
            Some(Pending { weight, bias, .. }) => {
                pass.linear(self.x.clone(), Some(rows), weight.clone(), Some(bias.clone()))
            }
            None => pass.gather(self.x.clone(), rows),
        }
    }
}
