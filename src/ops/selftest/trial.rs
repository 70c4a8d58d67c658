//! One run of one case on one back end: its seeded inputs, and the results read from it.

use super::Shape;
use crate::data::Matrix;
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{Backend, Rows, Tape, Tensor, Var};
use crate::random::{Dropout, Key};

/// Who owns the tensors, and which need gradients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The operation has the only clone of everything, and the gradient slots are empty.
    Owned,
    /// As `Owned`, but each slot already holds a gradient.
    Filled,
    /// As `Filled`, but the caller keeps a clone of every tensor, which must not change.
    Shared,
    EvenConstant,
    OddConstant,
    AllConstant,
}

impl Mode {
    pub const ALL: [Self; 6] =
        [Self::Owned, Self::Filled, Self::Shared, Self::EvenConstant, Self::OddConstant, Self::AllConstant];
}

/// A tensor's rows.
#[derive(Clone, Copy)]
pub enum Extent<'a> {
    Count(usize),
    /// One for each of these, which are below the bound. Only the back end knows how many there are.
    Each(&'a Rows, usize),
}

impl From<usize> for Extent<'_> {
    fn from(count: usize) -> Self {
        Self::Count(count)
    }
}

pub struct Reading {
    pub name: String,
    pub values: Vec<f32>,
    pub exact: bool,
}

struct Watched {
    name: String,
    var: Var,
    len: usize,
    /// What its gradient slot holds beforehand.
    earlier: Option<Tensor>,
}

pub struct Trial<'a> {
    pub backend: &'a dyn Backend,
    pub tape: Tape,
    pub shape: Shape,
    pub mode: Mode,
    /// Moves the input of this name, before any gather, by this much times `noise("direction")`.
    pub nudge: Option<(String, f32)>,
    key: Key,
    inputs: usize,
    watched: Vec<Watched>,
    held: Vec<(String, Tensor, Vec<f32>)>,
    readings: Vec<Reading>,
}

impl<'a> Trial<'a> {
    pub fn new(backend: &'a dyn Backend, shape: Shape, mode: Mode, key: Key) -> Self {
        let (tape, watched, held, readings) = Default::default();
        Self { backend, tape, shape, mode, nudge: None, key, inputs: 0, watched, held, readings }
    }

    pub fn key(&self, name: &str) -> Key {
        self.key.named(name)
    }

    /// The number of rows, and the width.
    pub fn dims(&self) -> (usize, usize) {
        (self.shape.size.rows(), self.shape.width)
    }

    pub fn dropout(&self, active: bool) -> Dropout {
        if active { Dropout::new(0.3, self.key("dropout")) } else { Dropout::NONE }
    }

    /// Odd multiples of 2⁻¹⁰ between -1 and 1.
    pub fn noise(&self, name: &str, len: usize) -> Vec<f32> {
        let key = self.key(name);
        (0..len as u32).map(|at| ((key.draw(at) >> 21 | 1) as f32 - 1024.0) / 1024.0).collect()
    }

    /// `count` numbers below `bound`, in any order and with repeats.
    pub fn picks(&self, name: &str, count: usize, bound: usize) -> Vec<u32> {
        let key = self.key(name);
        (0..count as u32).map(|at| key.below(at, bound as u32)).collect()
    }

    /// Strictly ascending lists of rows below `bound`, each with about its share of them, in percent.
    pub fn subsets(&self, bound: usize, shares: &[u32]) -> Lists {
        let subset = |(&share, at): (&u32, u64)| {
            let key = self.key("subsets").with(at);
            (0..bound as u32).filter(move |&row| key.below(row, 100) < share)
        };
        shares.iter().zip(0..).map(subset).collect()
    }

    fn tensor(&self, extent: Extent, cols: usize, values: impl FnOnce(usize) -> Vec<f32>) -> Result<Tensor> {
        let (Extent::Count(rows) | Extent::Each(_, rows)) = extent;
        let table = self.backend.upload(&values(rows * cols), rows, cols)?;
        match extent {
            Extent::Count(_) => Ok(table),
            Extent::Each(rows, _) => self.backend.gather(&mut Tape::default(), table, rows),
        }
    }

    /// A constant, stored as features are.
    pub fn features(&self, rows: usize, cols: usize, shape: impl Fn(f32) -> f32) -> Result<Tensor> {
        let values = self.noise("features", rows * cols).into_iter().map(shape).collect();
        self.backend.features(&Matrix::new(values, rows, cols))
    }

    pub fn input<'r>(&mut self, name: &str, rows: impl Into<Extent<'r>>, cols: usize) -> Result<Tensor> {
        self.input_with(name, rows, cols, |value| value)
    }

    /// An input whose values are `shape` of noise.
    pub fn input_with<'r>(
        &mut self,
        name: &str,
        rows: impl Into<Extent<'r>>,
        cols: usize,
        shape: impl Fn(f32) -> f32,
    ) -> Result<Tensor> {
        let rows = rows.into();
        let nudge = self.nudge.as_ref().filter(|nudge| nudge.0 == name).map(|nudge| nudge.1);
        let tensor = self.tensor(rows, cols, |len| {
            let mut values: Vec<_> = self.noise(name, len).into_iter().map(shape).collect();
            if let Some(nudge) = nudge {
                values.iter_mut().zip(self.noise("direction", len)).for_each(|(x, way)| *x += nudge * way);
            }
            values
        })?;
        if nudge.is_some() {
            self.read("nudged", &tensor)?;
        }
        self.hold(name, &tensor)?;
        self.inputs += 1;
        let constant = match self.mode {
            Mode::EvenConstant => self.inputs.is_multiple_of(2),
            Mode::OddConstant => !self.inputs.is_multiple_of(2),
            mode => mode == Mode::AllConstant,
        };
        if constant {
            return Ok(tensor);
        }
        let mut earlier = None;
        if matches!(self.mode, Mode::Filled | Mode::Shared) {
            let name = format!("earlier gradient of {name}");
            let gradient = earlier.insert(self.tensor(rows, cols, |len| self.noise(&name, len))?);
            self.hold(&name, gradient)?;
        }
        let (len, tensor) = (self.backend.download(&tensor)?.len(), self.tape.watch(tensor));
        self.watched.push(Watched { name: name.into(), var: tensor.var, len, earlier });
        Ok(tensor)
    }

    /// In the shared mode, keeps a clone, and checks at the end that it is unchanged.
    pub fn hold(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        if self.mode == Mode::Shared {
            self.held.push((name.into(), tensor.clone(), self.backend.download(tensor)?));
        }
        Ok(())
    }

    pub fn note(&mut self, name: &str, values: Vec<f32>) {
        self.readings.push(Reading { name: name.into(), values, exact: false });
    }

    pub fn note_exact(&mut self, name: &str, values: impl IntoIterator<Item = u32>) {
        let values = values.into_iter().map(|value| value as f32).collect();
        self.readings.push(Reading { name: name.into(), values, exact: true });
    }

    pub fn read(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        self.note(name, self.backend.download(tensor)?);
        Ok(())
    }

    /// Reads the output, which has these rows, and the gradients that a seeded one of its own leads to.
    pub fn check<'r>(&mut self, output: Tensor, rows: impl Into<Extent<'r>>) -> Result<()> {
        let seed = self.tensor(rows.into(), output.cols, |len| self.noise("seed", len))?;
        self.read("output", &output)?;
        self.read("seed", &seed)?;
        self.hold("output", &output)?;
        self.hold("seed", &seed)?;
        let var = output.var;
        drop(output);
        self.backward(var, seed)
    }

    pub fn backward(&mut self, output: Var, seed: Tensor) -> Result<()> {
        let (mut tape, mut watched) = (std::mem::take(&mut self.tape), std::mem::take(&mut self.watched));
        // A last step, and so the first to run backwards, fills the slots.
        let mut slots: Vec<_> = watched.iter_mut().map(|input| (input.var, input.earlier.take())).collect();
        slots.push((output, Some(seed)));
        let vars: Vec<_> = slots.iter().map(|slot| slot.0).collect();
        let nothing = self.backend.zeros(1, 1)?;
        let last = tape.record(nothing.clone(), &vars, |_, gradients| {
            for (var, gradient) in slots {
                gradients.slot(var).into_iter().for_each(|slot| slot.clone_from(&gradient));
            }
            Ok(())
        });
        let mut gradients = tape.backward(last.var, nothing)?;
        for Watched { name, var, len, .. } in watched {
            let gradient =
                gradients.take(var).map(|gradient| self.backend.download(&gradient)).transpose()?;
            self.note(&format!("gradient of {name}"), gradient.unwrap_or_else(|| vec![0.0; len]));
        }
        Ok(())
    }

    pub fn run(mut self, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<Reading>> {
        body(&mut self)?;
        for (name, tensor, before) in std::mem::take(&mut self.held) {
            let after = self.backend.download(&tensor)?;
            let changed =
                bytemuck::cast_slice::<f32, u32>(&after) != bytemuck::cast_slice::<f32, u32>(&before);
            self.note_exact(&format!("the caller's clone of {name}"), [changed.into()]);
        }
        Ok(self.readings)
    }
}

/// Rounds to a multiple of `1 / steps`, so that short sums of products are exact in any order.
pub fn coarse(value: f32, steps: f32) -> f32 {
    (value * steps).round() / steps
}
