//! Cases for the losses and the optimizer.

use super::{Suite, Trial};
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{AdamW, Choices, Target, Update};

type MakeTarget = fn(&Trial, usize, usize) -> Target;

pub const TARGETS: [(&str, MakeTarget); 6] = [
    ("Softmax in ranges", |t, rows, cols| Target::Softmax(choices(t, rows, cols, true))),
    ("OneHot in ranges", |t, rows, cols| Target::OneHot(choices(t, rows, cols, true))),
    ("Binary", |t, rows, cols| {
        let values = t.noise("values", rows * cols).into_iter().map(|x| (2.0 * x).clamp(0.0, 1.0)).collect();
        Target::Binary { values, weights: weights(t, rows * cols) }
    }),
    ("Squared", |t, rows, cols| Target::Squared {
        values: t.noise("values", rows * cols),
        weights: weights(t, rows * cols),
    }),
    ("Softmax", |t, rows, cols| Target::Softmax(choices(t, rows, cols, false))),
    ("OneHot", |t, rows, cols| Target::OneHot(choices(t, rows, cols, false))),
];

pub fn cases(suite: &mut Suite) {
    for (at, (name, target)) in TARGETS.into_iter().enumerate() {
        let quick = at < 4;
        suite.add_if(quick, &format!("loss {name}"), move |t| loss(t, target, false, 4.0));
        suite.add_thorough(&format!("loss {name} huge"), move |t| loss(t, target, false, 256.0));
        if name.starts_with("Softmax") || name.starts_with("OneHot") {
            let wide = move |t: &mut Trial| loss(t, target, true, 4.0);
            suite.add_thorough(&format!("loss {name} with long rows"), wide);
        }
    }
    suite.add("adamw with decay", |t| adamw(t, 0.1, 0.05, 1, false));
    suite.add("adamw on some rows", |t| adamw(t, 0.1, 0.05, 1, true));
    suite.add_thorough("adamw late in a run", |t| adamw(t, 0.0, 0.0, 5_000, false));
}

/// A quarter of them are zero.
fn weights(t: &Trial, len: usize) -> Vec<f32> {
    t.noise("weights", len).into_iter().map(|x| (x + 0.5).max(0.0)).collect()
}

pub fn choices(t: &Trial, rows: usize, cols: usize, ranged: bool) -> Choices {
    let (labels, key) = (t.picks("labels", rows, cols), t.key("ranges"));
    let around = |(&label, row): (&u32, u32)| {
        key.below(2 * row, label + 1)..label + 1 + key.below(2 * row + 1, cols as u32 - label)
    };
    let ranges = ranged.then(|| labels.iter().zip(0..).map(around).collect());
    Choices { labels, weights: weights(t, rows), ranges }
}

fn loss(t: &mut Trial, target: MakeTarget, long: bool, reach: f32) -> Result<()> {
    let (rows, cols) = if long { (t.shape.heads, t.dims().0 + 1) } else { t.dims() };
    let scores = t.input_with("scores", rows, cols, |x| x * reach)?;
    let (loss, gradient) = t.backend.loss(scores, &target(t, rows, cols))?;
    t.read("loss", &loss)?;
    t.read("gradient", &gradient)
}

/// Weights of unlike sizes in one call, each of which goes without a gradient at one step.
fn adamw(t: &mut Trial, weight_decay: f32, l2: f32, first: u64, sparse: bool) -> Result<()> {
    let (backend, (n, width)) = (t.backend, t.dims());
    let mut states = Vec::new();
    for (at, rows) in [n, 1, 0, 5].into_iter().enumerate() {
        let weight = backend.upload(&t.noise(&format!("weight {at}"), rows * width), rows, width)?;
        states.push([weight, backend.zeros(rows, width)?, backend.zeros(rows, width)?]);
    }
    for step in 0..4 {
        let mut updates = Vec::new();
        for (at, [weight, mean, square]) in states.iter_mut().enumerate() {
            let key = t.key(&format!("rows {at} {step}"));
            let picked: Vec<_> =
                (0..weight.rows as u32).filter(|&row| !sparse || key.below(row, 3) > 0).collect();
            // Large enough for the mean square to count in the comparison.
            let values = t.noise(&format!("gradient {at} {step}"), picked.len() * width);
            let values: Vec<_> = values.into_iter().map(|x| 64.0 * x).collect();
            let gradient = backend.upload(&values, picked.len(), width)?;
            let rows = sparse.then(|| backend.rows(Lists::one(picked))).transpose()?;
            t.hold("weight", weight)?;
            t.hold("gradient", &gradient)?;
            updates.push(Update {
                weight,
                mean,
                square,
                gradient: (3 - at != step).then_some(gradient),
                rows,
            });
        }
        backend.adamw(updates, AdamW { lr: 0.1, weight_decay, l2, step: first + step as u64 })?;
    }
    let mut tensors = states.iter().flat_map(|state| ["weight", "mean", "square"].into_iter().zip(state));
    tensors.try_for_each(|(name, tensor)| t.read(name, tensor))
}
