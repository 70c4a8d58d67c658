//! The last layer, folded into the linear map that follows it. With a few classes, a node's own state and
//! each head's messages then need only a column per class, and not the hidden width.

use super::Pass;
use super::weights::Id;
use crate::error::Result;
use crate::ops::{Backend, Tensor};

/// Heads are kept to whole vectors.
const LANES: usize = 8;

pub struct Narrow {
    /// `[hidden, outputs]`
    output: Id,
    pub(super) heads: Option<Heads>,
}

/// Constants for heads that each hold their share of the outputs, and last their source's half of the logit.
pub(super) struct Heads {
    /// `[outputs, width]` and its transpose: an output's column in every head.
    spread: Tensor,
    gather: Tensor,
    /// `[hidden, width]`: whether a hidden column belongs to that column's head.
    owns: Tensor,
    /// `[heads, width]`: a head's last column.
    last: Tensor,
    /// `[relations, width]`: every head's last column.
    pub vectors: Tensor,
}

impl Narrow {
    /// `shape` is that of `output`. It is no use unless the outputs are far fewer than the hidden columns.
    pub(super) fn new(
        ops: &dyn Backend,
        output: Id,
        [hidden, outputs]: [usize; 2],
        heads: usize,
        relations: usize,
    ) -> Result<Option<Self>> {
        let depth = (outputs + 1).next_multiple_of(LANES);
        let matrix = |rows: usize, cols: usize, is_one: &dyn Fn(usize, usize) -> bool| {
            let values: Vec<_> = (0..rows * cols).map(|at| f32::from(is_one(at / cols, at % cols))).collect();
            ops.upload(&values, rows, cols)
        };
        let width = heads * depth;
        let narrowed = (2 * width <= hidden).then(|| {
            Ok(Heads {
                spread: matrix(outputs, width, &|output, col| col % depth == output)?,
                gather: matrix(width, outputs, &|col, output| col % depth == output)?,
                owns: matrix(hidden, width, &|row, col| row / (hidden / heads) == col / depth)?,
                last: matrix(heads, width, &|head, col| col + 1 == (head + 1) * depth)?,
                vectors: matrix(relations, width, &|_, col| col % depth == depth - 1)?,
            })
        });
        let heads = narrowed.transpose()?;
        Ok((2 * outputs <= hidden).then_some(Self { output, heads }))
    }

    /// `x` times the output's matrix.
    pub(super) fn apply(&self, pass: &mut Pass, x: Tensor) -> Result<Tensor> {
        pass.linear(x, None, pass.weight(self.output), None)
    }

    /// The relations' matrices for narrow heads. `halves` are theirs for the sources' halves of the logits.
    pub(super) fn values(
        &self,
        pass: &mut Pass,
        heads: &Heads,
        matrix: Tensor,
        halves: Option<Tensor>,
    ) -> Result<Tensor> {
        let everywhere = pass.linear(pass.weight(self.output), None, heads.spread.clone(), None)?;
        let by_head = pass.ops.multiply(&mut pass.tape, everywhere, heads.owns.clone(), false)?;
        let mut terms = vec![pass.linear(matrix, None, by_head, None)?];
        terms.extend(halves.map(|halves| pass.linear(halves, None, heads.last.clone(), None)).transpose()?);
        pass.sum(terms)
    }

    /// The outputs that come from a layer's summed messages.
    pub(super) fn read(&self, pass: &mut Pass, messages: Tensor) -> Result<Tensor> {
        match &self.heads {
            Some(heads) => pass.linear(messages, None, heads.gather.clone(), None),
            None => self.apply(pass, messages),
        }
    }
}
