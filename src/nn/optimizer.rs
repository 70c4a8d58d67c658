//! AdamW's state, keyed by the weights' names.

use super::Gradient;
use super::weights::{Array, Arrays, Weights, restore};
use crate::error::Result;
use crate::ops::{AdamW, Tensor, Update};

const MOMENTS: [&str; 2] = ["mean", "square"];

pub struct Optimizer {
    moments: Vec<[Tensor; 2]>,
}

impl Optimizer {
    pub fn new(weights: &Weights) -> Result<Self> {
        let zeros = |like: &Tensor| weights.ops.zeros(like.rows, like.cols);
        let moments = weights.list.iter().map(|weight| Ok([zeros(&weight.tensor)?, zeros(&weight.tensor)?]));
        Ok(Self { moments: moments.collect::<Result<_>>()? })
    }

    /// `gradients` are in the weights' order.
    pub fn step(&mut self, weights: &mut Weights, gradients: Vec<Gradient>, settings: AdamW) -> Result<()> {
        let all = weights.list.iter_mut().zip(&mut self.moments).zip(gradients);
        let updates = all.map(|((weight, [mean, square]), gradient)| Update {
            weight: &mut weight.tensor,
            mean,
            square,
            gradient: gradient.values,
            rows: gradient.rows,
        });
        weights.ops.adamw(updates.collect(), settings)
    }

    pub fn download(&self, weights: &Weights) -> Result<Arrays> {
        let mut arrays = Arrays::new();
        for (weight, moments) in weights.list.iter().zip(&self.moments) {
            for (moment, tensor) in MOMENTS.iter().zip(moments) {
                arrays.insert(format!("{moment}.{}", weight.name), Array::of(&*weights.ops, tensor)?);
            }
        }
        Ok(arrays)
    }

    pub fn upload(&mut self, weights: &Weights, arrays: &Arrays) -> Result<()> {
        for (weight, moments) in weights.list.iter().zip(&mut self.moments) {
            for (moment, tensor) in MOMENTS.iter().zip(moments) {
                restore(&*weights.ops, tensor, arrays, &format!("{moment}.{}", weight.name))?;
            }
        }
        Ok(())
    }
}
