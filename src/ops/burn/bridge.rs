//! Between our tensors and burn's, and from burn's autodiff to our tape.

use std::ops::Range;

use burn::tensor::{Device, IndexingUpdateOp, Int, TensorData};

use crate::graph::Lists;
use crate::ops::{Tape, Tensor, Var, host};

pub type Floats<const RANK: usize = 2> = burn::tensor::Tensor<RANK>;

/// Hands a statement its inputs, and remembers them for the backward pass.
#[derive(Default)]
pub struct Inputs {
    tracked: bool,
    vars: Vec<Var>,
    leaves: Vec<(Tensor, Range<usize>, Floats)>,
}

impl Inputs {
    pub fn all(&mut self, tensor: &Tensor) -> Floats {
        self.rows(tensor, 0..tensor.rows)
    }

    /// Cheaper than slicing, whose backward pass would make a whole gradient for each of hundreds of groups.
    pub fn rows(&mut self, tensor: &Tensor, rows: Range<usize>) -> Floats {
        let span = rows.start * tensor.cols..rows.end * tensor.cols;
        let floats = constant(tensor.host()[span.clone()].to_vec(), [rows.len(), tensor.cols]);
        self.vars.push(tensor.var);
        if !(self.tracked && tensor.var.needs_gradient()) {
            return floats;
        }
        let leaf = floats.autodiff().require_grad();
        self.leaves.push((tensor.clone(), span, leaf.clone()));
        leaf
    }
}

/// Evaluates `statement`, whose result has this shape, and records its backward pass.
pub fn state(
    tape: &mut Tape,
    [rows, cols]: [usize; 2],
    statement: impl Fn(&mut Inputs) -> Floats + 'static,
) -> Tensor {
    // burn refuses many shapes with a zero in them, and nothing flows back through one.
    if rows * cols == 0 {
        return host::zeros(rows, cols);
    }
    state_with_extra(tape, move |inputs| (statement(inputs), ())).0
}

/// The backward pass evaluates the statement again, under autodiff, so that only one operation's
/// intermediates are alive at a time.
pub fn state_with_extra<T>(
    tape: &mut Tape,
    statement: impl Fn(&mut Inputs) -> (Floats, T) + 'static,
) -> (Tensor, T) {
    let mut inputs = Inputs::default();
    let (output, extra) = statement(&mut inputs);
    let output = tape.record(ours(output), &inputs.vars, move |gradient, gradients| {
        let mut inputs = Inputs { tracked: true, ..Inputs::default() };
        let (output, _) = statement(&mut inputs);
        if !output.is_tracked() || gradient.host().is_empty() {
            return Ok(());
        }
        let mut found = (output * theirs(&gradient)).sum().backward();
        for (input, span, leaf) in inputs.leaves {
            if let (Some(part), Some(slot)) = (leaf.grad_remove(&mut found), gradients.slot(input.var)) {
                let total = slot.get_or_insert_with(|| host::zeros(input.rows, input.cols));
                total.host_mut()[span].iter_mut().zip(values(part)).for_each(|(total, part)| *total += part);
            }
        }
        Ok(())
    });
    (output, extra)
}

pub fn constant<const RANK: usize>(values: Vec<f32>, shape: [usize; RANK]) -> Floats<RANK> {
    Floats::from_data(TensorData::new(values, shape), &Device::flex())
}

/// A constant of this shape, from the place of each value in it.
pub fn tabulate([rows, cols]: [usize; 2], value: impl FnMut(usize) -> f32) -> Floats {
    constant((0..rows * cols).map(value).collect(), [rows, cols])
}

pub fn zeros(rows: usize, cols: usize) -> Floats {
    tabulate([rows, cols], |_| 0.0)
}

pub fn theirs(tensor: &Tensor) -> Floats {
    Inputs::default().all(tensor)
}

pub fn ours(floats: Floats) -> Tensor {
    let [rows, cols] = floats.dims();
    host::copy(&values(floats), rows, cols)
}

pub fn values(floats: Floats) -> Vec<f32> {
    floats.try_into_vec_as().expect("floats in main memory can be read")
}

pub fn indices(rows: &[u32]) -> burn::tensor::Tensor<1, Int> {
    let rows: Vec<_> = rows.iter().map(|&row| i64::from(row)).collect();
    burn::tensor::Tensor::from_data(rows.as_slice(), &Device::flex())
}

/// y_i = x[rows_i].
pub fn take(x: Floats, rows: &[u32]) -> Floats {
    x.select(0, indices(rows))
}

/// `count` rows, of which row `r` is the sum of the x_i with owners_i = r.
pub fn sum_by(x: Floats, owners: &[u32], count: usize) -> Floats {
    zeros(count, x.dims()[1]).select_assign(0, indices(owners), x, IndexingUpdateOp::Add)
}

/// Sums each row's runs of equal length down to `cols` columns.
pub fn sum_runs(x: Floats, cols: usize) -> Floats {
    let [rows, width] = x.dims();
    x.reshape([rows * cols, width / cols]).sum_dim(1).reshape([rows, cols])
}

/// The list that each item is in.
pub fn owners(lists: &Lists) -> Vec<u32> {
    lists.iter().zip(0..).flat_map(|(list, at)| std::iter::repeat_n(at, list.len())).collect()
}

/// For `x` with a row per item: in each list and column, 1 at the first maximum and 0 elsewhere.
pub fn first_maxima(x: &Floats, lists: &Lists) -> Floats {
    let ([rows, cols], x) = (x.dims(), values(x.clone()));
    let mut mask = vec![0.0; x.len()];
    for list in 0..lists.count() {
        for col in 0..cols {
            let places = lists.range(list).map(|row| row * cols + col);
            if let Some(best) = places.reduce(|best, at| if x[at] > x[best] { at } else { best }) {
                mask[best] = 1.0;
            }
        }
    }
    constant(mask, [rows, cols])
}
