//! Which examples each step trains on.
//!
//! Invariant: a step's batch follows from the seed and the step alone, so resuming replays nothing.

use std::ops::Range;

use rand::seq::SliceRandom;

use super::{Problem, Snapshot};
use crate::config::Count;
use crate::data::Split;
use crate::par;
use crate::random::Key;

/// A batch hides its own edges, so it may be only this part of them, or the layers would see too little.
const HIDDEN_PARTS: usize = 4;

pub struct Schedule {
    key: Key,
    snapshots: Vec<Snapshot>,
    /// A snapshot and a run of its shuffled examples.
    batches: Vec<(usize, Range<usize>)>,
    /// The epoch that `shuffled` and `order` are for.
    epoch: Option<u64>,
    shuffled: Vec<Vec<u32>>,
    order: Vec<usize>,
}

fn asked_size(problem: &Problem) -> usize {
    match problem.config.train.batch_size {
        Count::Some(size) => size as usize,
        Count::All => problem.examples(Split::Train).len(),
    }
}

impl Schedule {
    /// The most examples in a batch.
    pub fn batch_size(problem: &Problem) -> usize {
        let parts = if problem.hides_examples() { HIDDEN_PARTS } else { 1 };
        asked_size(problem).min(problem.examples(Split::Train).len().div_ceil(parts))
    }

    pub fn new(problem: &Problem) -> Self {
        let (examples, size) = (problem.examples(Split::Train), Self::batch_size(problem).max(1));
        if problem.hides_examples() && size < asked_size(problem) {
            tracing::info!(
                "batches hold {size} edges, a quarter of them all, since a batch's own edges are hidden from it"
            );
        }
        let snapshots = problem.snapshots(examples);
        let runs = |(at, snapshot): (usize, &Snapshot)| {
            let count = snapshot.examples.len();
            (0..count).step_by(size).map(move |first| (at, first..count.min(first + size)))
        };
        let batches = snapshots.iter().enumerate().flat_map(runs).collect();
        Self {
            key: Key::new(problem.config.seed).named("order"),
            snapshots,
            batches,
            epoch: None,
            shuffled: Vec::new(),
            order: Vec::new(),
        }
    }

    pub fn steps_per_epoch(&self) -> u64 {
        self.batches.len() as u64
    }

    /// The batch of step `step`, from 0, in ascending order.
    pub fn batch(&mut self, step: u64) -> Snapshot {
        let (epoch, at) = (step / self.steps_per_epoch(), (step % self.steps_per_epoch()) as usize);
        if self.batches.len() == 1 {
            return Snapshot {
                horizon: self.snapshots[0].horizon,
                examples: self.snapshots[0].examples.clone(),
            };
        }
        if self.epoch.replace(epoch) != Some(epoch) {
            let mut rng = self.key.with(epoch).rng();
            self.shuffled = self.snapshots.iter().map(|own| par::shuffled(&own.examples, &mut rng)).collect();
            self.order = (0..self.batches.len()).collect();
            self.order.shuffle(&mut rng);
        }
        let (snapshot, run) = self.batches[self.order[at]].clone();
        let mut examples = self.shuffled[snapshot][run].to_vec();
        examples.sort_unstable();
        Snapshot { horizon: self.snapshots[snapshot].horizon, examples }
    }
}
