//! Holds a back end against `burn`: seeded cases of every operation, values and gradients.
//!
//! Inputs have at most 10 significant bits, so a card's TF32 products lose nothing on them and one
//! tolerance serves every back end. Only the cases that chain operations allow a card more.

mod attend;
mod dense;
mod graphs;
mod learn;
mod rank;
mod step;
#[cfg(test)]
mod tests;
mod trial;

use trial::{Mode, Reading, Trial};

use super::Backend;
use super::burn::Burn;
use crate::error::Result;
use crate::random::Key;

/// Room for another order of summation and another `exp`.
const TOLERANCE: f64 = 1e-4;

/// TF32 keeps 11 bits of each product's factors, and the errors add up along a chain.
const CHAINED_TF32_TOLERANCE: f64 = 1e-2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Every operation, on a few dozen rows.
    Quick,
    /// Every variant, width and way of sharing tensors, with hubs, empty batches and thousands of rows.
    Thorough,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// The operation, then its variant.
    pub name: String,
    /// The largest difference from burn in any result, over that result's largest value (or 1, if that
    /// is more). Infinite where a shape, a count or a NaN differs.
    pub error: f64,
    /// The result that has that error.
    pub worst: String,
    pub passed: bool,
}

pub fn run(backend: &dyn Backend, depth: Depth) -> Result<Vec<Outcome>> {
    run_matching(backend, depth, "")
}

/// Only the cases whose names contain `part`.
pub fn run_matching(backend: &dyn Backend, depth: Depth, part: &str) -> Result<Vec<Outcome>> {
    cases(depth).iter().filter(|case| case.name.contains(part)).map(|case| case.judge(backend)).collect()
}

fn cases(depth: Depth) -> Vec<Case> {
    let mut suite = Suite { depth, cases: Vec::new() };
    for add in [graphs::cases, dense::cases, attend::cases, learn::cases, rank::cases, step::cases] {
        add(&mut suite);
    }
    suite.cases
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Size {
    Empty,
    Small,
    /// Enough rows to cross the kernels' chunks.
    Large,
}

impl Size {
    fn rows(self) -> usize {
        match self {
            Self::Empty => 0,
            Self::Small => 37,
            Self::Large => 4_321,
        }
    }
}

/// Heads and the width of each: with and without a SIMD tail, below and above a warp.
const WIDTHS: [(usize, usize); 6] = [(3, 7), (1, 1), (8, 8), (4, 16), (4, 32), (2, 80)];

#[derive(Clone, Copy, Debug)]
struct Shape {
    size: Size,
    heads: usize,
    width: usize,
}

struct Suite {
    depth: Depth,
    cases: Vec<Case>,
}

impl Suite {
    /// Adds a case of one shape. A small one is run in every mode, and the others take turns.
    fn add_one(&mut self, name: &str, shape: Shape, body: impl Fn(&mut Trial) -> Result<()> + 'static) {
        let Shape { size, heads, width } = shape;
        let name = format!("{name}, {}, {heads} x {}", format!("{size:?}").to_lowercase(), width / heads);
        let modes = match (self.depth, size) {
            (Depth::Quick, _) => vec![Mode::Shared],
            (Depth::Thorough, Size::Large) => vec![Mode::ALL[Key::new(0).named(&name).below(0, 3) as usize]],
            (Depth::Thorough, _) => Mode::ALL.to_vec(),
        };
        self.cases.push(Case { name, shape, modes, body: Box::new(body) });
    }

    /// Adds a case in each shape that the depth asks for.
    fn add(&mut self, name: &str, body: impl Fn(&mut Trial) -> Result<()> + Clone + 'static) {
        let mut shapes = vec![(Size::Small, WIDTHS[0])];
        if self.depth == Depth::Thorough {
            shapes.extend(WIDTHS[1..].iter().map(|&width| (Size::Small, width)));
            let other = WIDTHS[1 + Key::new(0).named(name).below(0, 5) as usize];
            shapes.extend([(Size::Empty, WIDTHS[0]), (Size::Large, WIDTHS[0]), (Size::Large, other)]);
        }
        for (size, (heads, each)) in shapes {
            self.add_one(name, Shape { size, heads, width: heads * each }, body.clone());
        }
    }

    /// Adds a case that the quick set leaves out.
    fn add_thorough(&mut self, name: &str, body: impl Fn(&mut Trial) -> Result<()> + Clone + 'static) {
        self.add_if(false, name, body);
    }

    fn add_if(&mut self, quick: bool, name: &str, body: impl Fn(&mut Trial) -> Result<()> + Clone + 'static) {
        if quick || self.depth == Depth::Thorough {
            self.add(name, body);
        }
    }
}

type Body = Box<dyn Fn(&mut Trial) -> Result<()>>;

struct Case {
    name: String,
    shape: Shape,
    modes: Vec<Mode>,
    body: Body,
}

impl Case {
    /// Each mode has inputs of its own, so that a reused buffer never holds the right answer already.
    fn trial<'a>(&self, backend: &'a dyn Backend, mode: Mode) -> Trial<'a> {
        Trial::new(backend, self.shape, mode, Key::new(mode as u64).named(&self.name))
    }

    fn judge(&self, backend: &dyn Backend) -> Result<Outcome> {
        let burn = Burn::default();
        let mut outcome = Outcome { name: self.name.clone(), error: 0.0, worst: String::new(), passed: true };
        let is_chained = self.name.starts_with(step::NAME) || self.name.contains(attend::THROUGH);
        let tf32 = is_chained && backend.name().starts_with("cuda");
        let tolerance = if tf32 { CHAINED_TF32_TOLERANCE } else { TOLERANCE };
        for &mode in &self.modes {
            let found = self.trial(backend, mode).run(&self.body)?;
            let expected = self.trial(&burn, mode).run(&self.body)?;
            for (at, expected) in expected.iter().enumerate() {
                let error = found.get(at).map_or(f64::INFINITY, |found| error(found, expected));
                outcome.passed &= error <= tolerance;
                if error > outcome.error {
                    (outcome.error, outcome.worst) = (error, format!("{} ({mode:?})", expected.name));
                }
            }
        }
        Ok(outcome)
    }
}

fn error(found: &Reading, expected: &Reading) -> f64 {
    if found.name != expected.name || found.values.len() != expected.values.len() {
        return f64::INFINITY;
    }
    let scale = expected.values.iter().filter(|value| value.is_finite()).fold(1f32, |a, b| a.max(b.abs()));
    let difference = |(&a, &b): (&f32, &f32)| match a == b || a.is_nan() && b.is_nan() {
        true => 0.0,
        false if expected.exact || !(a - b).is_finite() => f64::INFINITY,
        false => f64::from((a - b).abs() / scale),
    };
    found.values.iter().zip(&expected.values).map(difference).fold(0.0, f64::max)
}
