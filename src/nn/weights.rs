//! A model's named weights.
//!
//! Invariant: a weight's first values depend only on the seed and its name, and it is stored by name,
//! row-major and unpadded. So a model belongs to no device, and adding a weight changes no other.

use std::rc::Rc;

use indexmap::IndexMap;
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::ops::{Backend, Tensor};
use crate::random::Key;

/// A position in [`Weights`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Id(pub usize);

pub struct Weights {
    pub ops: Rc<dyn Backend>,
    pub list: Vec<Weight>,
    /// Trained values, which take the place of drawn ones as the weights are declared.
    pub given: Option<Arrays>,
    /// Whether a step updates only the learned node vectors that it read.
    pub sparse: bool,
    key: Key,
}

pub struct Weight {
    pub name: String,
    pub axis: Axis,
    pub tensor: Tensor,
}

/// What a weight's rows belong to. Each owner has an equal run of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Whole,
    NodeTypes,
    /// Those of [`Messages::relations`](crate::graph::Messages::relations).
    Directions,
    /// The data set's.
    Relations,
    /// The nodes, the dense columns or the sparse columns of this node type.
    Nodes(usize),
    Dense(usize),
    Sparse(usize),
}

/// Values drawn uniformly from `center ± spread`.
#[derive(Clone, Copy)]
pub(super) struct Init {
    pub center: f32,
    pub spread: f32,
}

impl Init {
    pub const ZERO: Self = Self { center: 0.0, spread: 0.0 };
    pub const ONE: Self = Self { center: 1.0, spread: 0.0 };

    /// Keeps the variance through a map, forwards and backwards (Glorot and Bengio, 2010).
    pub fn glorot(inputs: usize, outputs: usize) -> Self {
        Self { center: 0.0, spread: (6.0 / (inputs + outputs) as f32).sqrt() }
    }
}

/// A matrix in main memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub shape: [usize; 2],
    pub values: Vec<f32>,
}

pub type Arrays = IndexMap<String, Array>;

impl Weights {
    pub fn new(ops: Rc<dyn Backend>, seed: u64) -> Self {
        Self { ops, list: Vec::new(), given: None, sparse: false, key: Key::new(seed).named("weights") }
    }

    pub(super) fn add(
        &mut self,
        name: String,
        axis: Axis,
        [rows, cols]: [usize; 2],
        init: Init,
    ) -> Result<Id> {
        let key = self.key.named(&name);
        let draw = |item: usize| init.center + init.spread * key.signed(item as u64);
        let values = match self.given.as_mut().map(|given| given.swap_remove(&name)) {
            None => (0..rows * cols).into_par_iter().with_min_len(1 << 14).map(draw).collect(),
            Some(Some(array)) if array.shape == [rows, cols] => array.values,
            Some(_) => return Err(missing(&name, [rows, cols])),
        };
        self.list.push(Weight { name, axis, tensor: self.ops.upload(&values, rows, cols)? });
        Ok(Id(self.list.len() - 1))
    }

    pub fn parameters(&self) -> usize {
        self.list.iter().map(|weight| weight.tensor.rows * weight.tensor.cols).sum()
    }

    pub fn download(&self) -> Result<Arrays> {
        self.list
            .iter()
            .map(|weight| Ok((weight.name.clone(), Array::of(&*self.ops, &weight.tensor)?)))
            .collect()
    }

    pub fn upload(&mut self, arrays: &Arrays) -> Result<()> {
        self.list
            .iter_mut()
            .try_for_each(|weight| restore(&*self.ops, &mut weight.tensor, arrays, &weight.name))
    }
}

impl Array {
    pub(super) fn of(ops: &dyn Backend, tensor: &Tensor) -> Result<Self> {
        Ok(Self { shape: [tensor.rows, tensor.cols], values: ops.download(tensor)? })
    }

    pub fn is_finite(&self) -> bool {
        self.values
            .par_chunks(1 << 16)
            .all(|values| values.iter().fold(true, |all, value| all & value.is_finite()))
    }
}

/// Replaces `tensor` with the array `name`, which must have its shape.
pub(super) fn restore(ops: &dyn Backend, tensor: &mut Tensor, arrays: &Arrays, name: &str) -> Result<()> {
    let shape = [tensor.rows, tensor.cols];
    let array = arrays.get(name).filter(|array| array.shape == shape).ok_or_else(|| missing(name, shape))?;
    *tensor = ops.upload(&array.values, shape[0], shape[1])?;
    Ok(())
}

fn missing(name: &str, shape: [usize; 2]) -> Error {
    Error::input(format!("the checkpoint has no `{name}` of shape {shape:?}"))
        .hint("it was trained with other settings: undo the changes to the run's config.toml")
}
