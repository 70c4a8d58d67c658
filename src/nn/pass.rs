//! One forward pass, and its backward pass if it trains.

use super::weights::{Id, Weights};
use crate::config::Activation;
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{Attend, Backend, Rows, Tape, Target, Tensor, Var};
use crate::random::{Dropout, Key};

pub struct Pass<'a> {
    pub ops: &'a dyn Backend,
    pub tape: Tape,
    weights: Vec<Tensor>,
    /// For each weight, the rows that [`Pass::look_up`] took.
    looked_up: Vec<Option<Rows>>,
    /// Each loss, with the scores that it is of and their gradient.
    losses: Vec<(Tensor, Var, Tensor)>,
    /// Where the next dropout mask comes from. Only a training pass has it.
    key: Option<Key>,
    /// Set it to `Some` to collect each layer's [`attention`](crate::ops::Attended::attention).
    pub attention: Option<Vec<Option<Tensor>>>,
}

/// A weight's gradient, as [`Update`](crate::ops::Update) takes it.
pub struct Gradient {
    pub values: Option<Tensor>,
    pub rows: Option<Rows>,
}

impl<'a> Pass<'a> {
    /// With a `key` the pass trains: it applies dropout and records its operations.
    pub fn new(weights: &'a Weights, key: Option<Key>) -> Self {
        let mut tape = Tape::default();
        let tensors = weights.list.iter().map(|weight| weight.tensor.clone());
        let tensors = tensors.map(|tensor| if key.is_some() { tape.watch(tensor) } else { tensor }).collect();
        Self {
            ops: &*weights.ops,
            tape,
            weights: tensors,
            looked_up: vec![None; weights.list.len()],
            losses: Vec::new(),
            key,
            attention: None,
        }
    }

    /// Adds the loss of `scores`, which nothing else may read.
    pub fn add_loss(&mut self, scores: Tensor, target: &Target) -> Result<()> {
        let var = scores.var;
        let (loss, gradient) = self.ops.loss(scores, target)?;
        self.losses.push((Tensor { var: Var::CONSTANT, ..loss }, var, gradient));
        Ok(())
    }

    /// The sum of the losses, and each weight's gradient.
    pub fn backward(mut self) -> Result<(Tensor, Vec<Gradient>)> {
        let (mut total, var, gradient) = self.losses.pop().expect("a step has a loss");
        for (loss, var, gradient) in std::mem::take(&mut self.losses) {
            total = self.sum([total, loss])?;
            self.tape.seed(var, gradient);
        }
        let mut gradients = self.tape.backward(var, gradient)?;
        let weights = self.weights.iter().zip(self.looked_up);
        Ok((
            total,
            weights.map(|(weight, rows)| Gradient { values: gradients.take(weight.var), rows }).collect(),
        ))
    }

    pub(super) fn weight(&self, id: Id) -> Tensor {
        self.weights[id.0].clone()
    }

    /// Whether its output is all that is wanted of it: no gradients and no attention.
    pub fn is_plain(&self) -> bool {
        self.key.is_none() && self.attention.is_none()
    }

    /// A mask that no other call in this pass gets.
    pub(super) fn dropout(&mut self, rate: f64) -> Dropout {
        self.key = self.key.map(|key| key.with(0));
        self.key.map_or(Dropout::NONE, |key| Dropout::new(rate, key))
    }

    pub(super) fn activate(&mut self, x: Tensor, activation: Activation, rate: f64) -> Result<Tensor> {
        let dropout = self.dropout(rate);
        if activation == Activation::None && !dropout.is_active() {
            return Ok(x);
        }
        self.ops.activate(&mut self.tape, x, activation, dropout)
    }

    pub(super) fn linear(
        &mut self,
        x: Tensor,
        rows: Option<&Rows>,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<Tensor> {
        self.ops.linear(&mut self.tape, x, rows, weight, bias)
    }

    pub(super) fn attend(&mut self, attend: Attend) -> Result<Tensor> {
        let attended = self.ops.attend(&mut self.tape, attend)?;
        self.attention.iter_mut().for_each(|all| all.push(attended.attention.clone()));
        Ok(attended.output)
    }

    pub(super) fn attend_through(
        &mut self,
        attend: Attend,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<Tensor> {
        if self.attention.is_none() {
            return self.ops.attend_through(&mut self.tape, attend, weight, bias);
        }
        let attend = attend.projected(self.ops, &mut self.tape, weight, bias)?;
        self.attend(attend)
    }

    /// These rows of a weight, which are strictly ascending. Its gradient is then of them alone, so nothing
    /// else in the pass may read it.
    pub(super) fn look_up(&mut self, id: Id, rows: &Rows) -> Result<Tensor> {
        let picked = self.gather(Tensor { var: Var::CONSTANT, ..self.weight(id) }, rows)?;
        if self.key.is_none() {
            return Ok(picked);
        }
        let picked = self.tape.watch(picked);
        (self.weights[id.0].var, self.looked_up[id.0]) = (picked.var, Some(rows.clone()));
        Ok(picked)
    }

    pub fn rows(&self, rows: Vec<u32>) -> Result<Rows> {
        self.ops.rows(Lists::one(rows))
    }

    pub fn gather(&mut self, x: Tensor, rows: &Rows) -> Result<Tensor> {
        self.ops.gather(&mut self.tape, x, rows)
    }

    /// Trains as if the loss had `share` times the mean squared length of the rows of `x` added to it.
    pub(super) fn penalize(&mut self, x: &Tensor, share: f64) -> Result<()> {
        if share > 0.0 && x.var.needs_gradient() {
            let slope = (2.0 * share / x.rows as f64) as f32;
            let values = Tensor { var: Var::CONSTANT, ..x.clone() };
            let gradient = self.ops.mix(&mut self.tape, values.clone(), values, [slope, 0.0])?;
            self.tape.seed(x.var, gradient);
        }
        Ok(())
    }

    /// The sum of at least one tensor.
    pub fn sum(&mut self, terms: impl IntoIterator<Item = Tensor>) -> Result<Tensor> {
        let mut terms = terms.into_iter();
        let first = terms.next().expect("there is a term");
        terms.try_fold(first, |sum, term| self.ops.mix(&mut self.tape, sum, term, [1.0; 2]))
    }
}
