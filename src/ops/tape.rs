//! Chains the operations' backward passes, the same way for every back end.

use super::Tensor;
use crate::error::Result;

/// A tensor's place on a tape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Var(Option<usize>);

impl Var {
    pub const CONSTANT: Self = Self(None);

    /// For an optional argument.
    pub fn of(tensor: Option<&Tensor>) -> Self {
        tensor.map_or(Self::CONSTANT, |tensor| tensor.var)
    }

    pub fn needs_gradient(self) -> bool {
        self.0.is_some()
    }
}

type Backward = Box<dyn FnOnce(Tensor, &mut Gradients) -> Result<()>>;

/// Records nothing until something is watched, so evaluation keeps no tensor alive.
#[derive(Default)]
pub struct Tape {
    steps: Vec<Option<Backward>>,
    seeds: Vec<(Var, Tensor)>,
}

impl Tape {
    /// Marks a weight as one whose gradient is wanted.
    pub fn watch(&mut self, tensor: Tensor) -> Tensor {
        self.push(tensor, None)
    }

    /// Notes that `output` was made from `inputs`. `backward` is given the output's gradient, and
    /// adds to the inputs'. It should capture only what it reads: the rest is freed early.
    pub fn record(
        &mut self,
        output: Tensor,
        inputs: &[Var],
        backward: impl FnOnce(Tensor, &mut Gradients) -> Result<()> + 'static,
    ) -> Tensor {
        match inputs.iter().any(|var| var.needs_gradient()) {
            true => self.push(output, Some(Box::new(backward))),
            false => Tensor { var: Var::CONSTANT, ..output },
        }
    }

    fn push(&mut self, tensor: Tensor, step: Option<Backward>) -> Tensor {
        self.steps.push(step);
        Tensor { var: Var(Some(self.steps.len() - 1)), ..tensor }
    }

    /// Gives `var` a gradient to start from, as a term of the loss would. A tensor gets at most one.
    pub fn seed(&mut self, var: Var, gradient: Tensor) {
        self.seeds.push((var, gradient));
    }

    /// The gradients of the watched tensors, given that of `output`.
    pub fn backward(self, output: Var, gradient: Tensor) -> Result<Gradients> {
        let mut gradients = Gradients(vec![None; self.steps.len()]);
        for (var, gradient) in self.seeds.into_iter().chain([(output, gradient)]) {
            if let Some(slot) = gradients.slot(var) {
                *slot = Some(gradient);
            }
        }
        for (at, step) in self.steps.into_iter().enumerate().rev() {
            if let Some(backward) = step
                && let Some(gradient) = gradients.0[at].take()
            {
                backward(gradient, &mut gradients)?;
            }
        }
        Ok(gradients)
    }
}

pub struct Gradients(Vec<Option<Tensor>>);

impl Gradients {
    /// Where `var`'s gradient is summed, if it needs one. An empty slot stands for zeros.
    pub fn slot(&mut self, var: Var) -> Option<&mut Option<Tensor>> {
        var.0.map(|at| &mut self.0[at])
    }

    pub fn take(&mut self, var: Var) -> Option<Tensor> {
        self.slot(var)?.take()
    }
}
