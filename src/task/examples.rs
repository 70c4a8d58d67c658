//! Which examples are for training, validation and test, and which edges that leaves to be seen.
//!
//! Invariant: training hides with each example exactly what the split holds out with one, so that a
//! model meets at test time what it met in training.

use rayon::prelude::*;

use super::past::Recall;
use crate::cache::stored;
use crate::config::TaskKind;
use crate::data::Split;
use crate::graph::{BitSet, Groups};
use crate::par;

#[derive(Default)]
pub(super) struct Examples {
    pub train: Vec<u32>,
    pub valid: Vec<u32>,
    pub test: Vec<u32>,
    pub left_out: [usize; 3],
    /// The edges that messages may flow over.
    pub seen: BitSet,
    pub hiding: Option<Groups>,
    pub timeline: Option<Timeline>,
}

/// Minus infinity stands for what was always there.
pub(super) struct Timeline {
    pub examples: Vec<f64>,
    pub edges: Vec<f64>,
    pub nodes: Vec<f64>,
}

stored!(Examples { train: flat, valid: flat, test: flat, left_out, seen, hiding, timeline });
stored!(Timeline { examples: flat, edges: flat, nodes: flat });

impl Examples {
    pub fn of(&self, split: Split) -> &[u32] {
        [&self.train, &self.valid, &self.test][split as usize]
    }

    /// Takes the examples that `goes` out of the splits from `first` on.
    fn remove(&mut self, first: Split, goes: impl Fn(u32, &Self) -> bool + Sync) {
        for split in [Split::Train, Split::Valid, Split::Test].into_iter().filter(|&split| split >= first) {
            let kept: Vec<_> = self.of(split).par_iter().copied().filter(|&own| !goes(own, self)).collect();
            self.left_out[split as usize] += self.of(split).len() - kept.len();
            *[&mut self.train, &mut self.valid, &mut self.test][split as usize] = kept;
        }
    }

    /// A link that repeats an earlier training edge carries messages but is no example. With its source's
    /// other known links filtered out, it would be the only candidate one hop away, and always rank first.
    pub fn keep_new_links(&mut self, triples: &Groups) {
        let times = &self.timeline.as_ref().expect("the examples are timed").examples;
        let first = par::map(triples.members.count(), |group| {
            let seen = triples.members.get(group).iter().copied().filter(|&edge| self.seen.contains(edge));
            seen.min_by(|&a, &b| times[a as usize].total_cmp(&times[b as usize]))
        });
        self.remove(Split::Train, |example, _| {
            first[triples.of[example as usize] as usize].is_some_and(|first| first != example)
        });
    }

    /// A split that is given, or goes by time, can't move an example to training, so it does without it.
    pub fn leave_out(&mut self, past: &Recall) {
        self.remove(Split::Valid, |example, _| past.was_trained(example));
    }

    /// For a split that the user gave: leaves out held-out links that are training edges too, and works
    /// out what the split holds out together. It goes by the validation split, as test must not steer training.
    pub fn follow_given(
        &mut self,
        kind: TaskKind,
        pairs: Groups,
        triples: Groups,
        is_partly_dealt: bool,
    ) -> Groups {
        if kind == TaskKind::Link {
            self.remove(Split::Valid, |example, own| own.shows(&triples, example));
        }
        let valid = self.of(Split::Valid);
        let spares_pairs = !valid.is_empty() && !valid.par_iter().any(|&example| self.shows(&pairs, example));
        if spares_pairs || is_partly_dealt { pairs } else { triples }
    }

    /// Whether messages flow over some edge of the example's group.
    fn shows(&self, groups: &Groups, example: u32) -> bool {
        groups.with(example).iter().any(|&edge| self.seen.contains(edge))
    }
}
