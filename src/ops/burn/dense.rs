//! The operations on rows.

use burn::tensor::activation::{relu, sigmoid};

use super::bridge::*;
use crate::config::{Activation, Pool};
use crate::data::SparseRows;
use crate::graph::{Lists, span};
use crate::ops::{NORM_EPSILON, Tensor};
use crate::random::Dropout;

pub fn linear(
    inputs: &mut Inputs,
    x: &Tensor,
    rows: &Lists,
    weight: &Tensor,
    bias: Option<&Tensor>,
) -> Floats {
    let (a, x) = (x.cols, inputs.all(x));
    let group = |(g, rows): (usize, &[u32])| {
        let y = match a {
            0 => zeros(rows.len(), weight.cols),
            _ => take(x.clone(), rows).matmul(inputs.rows(weight, g * a..(g + 1) * a)),
        };
        match bias {
            Some(bias) => y + inputs.rows(bias, g..g + 1),
            None => y,
        }
    };
    concat(rows.iter().enumerate().filter(|(_, rows)| !rows.is_empty()).map(group).collect(), weight.cols)
}

pub fn scale(x: Floats, rows: &Lists, vectors: Floats, cols: usize) -> Floats {
    sum_runs(take(x, &rows.items) * take(vectors, &owners(rows)), cols)
}

pub fn embed(bags: &SparseRows, rows: &[u32], weight: Floats, bias: Floats, dropout: Dropout) -> Floats {
    let entries: Lists =
        rows.iter().map(|&row| span(&bags.offsets, row as usize).map(|k| k as u32)).collect();
    if entries.items.is_empty() {
        return take(bias, &vec![0; rows.len()]);
    }
    let columns: Vec<_> = entries.items.iter().map(|&k| bags.columns[k as usize]).collect();
    let values = entries.items.iter().map(|&k| bags.values[k as usize] * dropout.factor(k)).collect();
    sum_by(take(weight, &columns) * constant(values, [columns.len(), 1]), &owners(&entries), rows.len())
        + bias
}

pub fn concat(mut parts: Vec<Floats>, cols: usize) -> Floats {
    parts.retain(|part| part.dims()[0] > 0);
    if parts.is_empty() { zeros(0, cols) } else { Floats::cat(parts, 0) }
}

pub fn activate(x: Floats, activation: Activation, dropout: Dropout) -> Floats {
    let y = match activation {
        // burn's own `elu` takes exp of the positive side too, and its gradient is NaN where that overflows.
        Activation::Elu => {
            let positive = x.clone().greater_scalar(0);
            (x.clone().mask_fill(positive.clone(), 0).exp() - 1.0).mask_where(positive, x)
        }
        Activation::Relu => relu(x),
        Activation::Sigmoid => sigmoid(x),
        Activation::None => x,
    };
    drop_out(y, dropout)
}

/// The item of each value is its place in `x`.
pub fn drop_out(x: Floats, dropout: Dropout) -> Floats {
    let shape = x.dims();
    if dropout.is_active() { x * tabulate(shape, |at| dropout.factor(at as u32)) } else { x }
}

pub fn norm(x: Floats, gain: Floats, bias: Floats) -> Floats {
    let centred = x.clone() - x.mean_dim(1);
    let variance = centred.clone().square().mean_dim(1);
    centred / (variance + NORM_EPSILON).sqrt() * gain + bias
}

pub fn multiply_complex(a: Floats, b: Floats) -> Floats {
    let half = a.dims()[1] / 2;
    let parts = |x: Floats| (x.clone().narrow(1, 0, half), x.narrow(1, half, half));
    let ((a, ai), (b, bi)) = (parts(a), parts(b));
    Floats::cat(vec![a.clone() * b.clone() - ai.clone() * bi.clone(), a * bi + ai * b], 1)
}

pub fn dot(queries: Floats, x: Floats, candidates: &[u32], k: usize) -> Floats {
    let [rows, cols] = queries.dims();
    let products = queries.reshape([rows, 1, cols]) * take(x, candidates).reshape([rows, k, cols]);
    products.sum_dim(2).reshape([rows, k])
}

pub fn pool(x: Floats, rows: &Lists, pool: Pool) -> Floats {
    if rows.items.is_empty() {
        return zeros(rows.count(), x.dims()[1]);
    }
    let (x, owners) = (take(x, &rows.items), owners(rows));
    let shares = match pool {
        Pool::Sum => tabulate([owners.len(), 1], |_| 1.0),
        Pool::Mean => tabulate([owners.len(), 1], |at| 1.0 / rows.range(owners[at] as usize).len() as f32),
        Pool::Max => first_maxima(&x, rows),
    };
    sum_by(x * shares, &owners, rows.count())
}
