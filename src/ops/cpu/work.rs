//! How work is cut into tasks, and how their sums are put together.
//!
//! Invariant: where a cut affects the order of a sum, it depends on the data alone, never on the
//! number of threads.

use std::ops::Range;

use rayon::prelude::*;

use super::simd::{Isa, vectorized};
use crate::graph::span;
use crate::ops::{Gradients, Tensor, Var, host};
use crate::par::carve;

/// Values per task in a light loop: enough to be worth handing to another thread.
pub const GRAIN: usize = 16 * 1024;

pub trait Share: IndexedParallelIterator {
    /// `for_each`, with every task open to any thread. Left alone, rayon deals them in a few long runs,
    /// and one thread then waits for the other's last.
    fn share(self, task: impl Fn(Self::Item) + Sync + Send) {
        self.with_max_len(1).for_each(task);
    }
}

impl<T: IndexedParallelIterator> Share for T {}

/// Calls `task(first row, rows)` on runs of about [`GRAIN`] values.
pub fn for_rows(values: &mut [f32], cols: usize, task: impl Fn(usize, &mut [f32]) + Sync) {
    let rows = GRAIN.div_ceil(cols.max(1));
    values.par_chunks_mut(rows * cols.max(1)).enumerate().share(|(at, values)| task(at * rows, values));
}

/// Calls `task(rows, their values)` on a run of rows per thread. It is for scatters, where each task
/// looks through all the items for its own, so that the cut changes no order. The runs get about equal
/// shares of `sample`, which holds the rows of some of the items.
pub fn for_owners(
    values: &mut [f32],
    cols: usize,
    work: usize,
    mut sample: Vec<u32>,
    task: impl Fn(Range<u32>, &mut [f32]) + Sync,
) {
    let tasks = (work / GRAIN).clamp(1, rayon::current_num_threads());
    sample.sort_unstable();
    let inner = (1..tasks).filter_map(|at| sample.get(at * sample.len() / tasks).copied());
    let bounds: Vec<_> = [0].into_iter().chain(inner).chain([(values.len() / cols) as u32]).collect();
    let parts = carve(values, bounds.windows(2).map(|own| (own[1] - own[0]) as usize * cols));
    (bounds.par_windows(2), parts).into_par_iter().share(|(own, values)| task(own[0]..own[1], values));
}

/// Evenly spaced items, enough for [`for_owners`].
pub fn sample_of<T>(items: &[T]) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len() / 256 + 1)
}

/// Cuts `items` into runs that each cost about `grain`. `cost(i)` is the total for all items before `i`.
pub fn cut(
    items: Range<usize>,
    grain: usize,
    cost: impl Fn(usize) -> usize,
) -> impl Iterator<Item = Range<usize>> {
    let mut start = items.start;
    std::iter::from_fn(move || {
        let goal = cost(start) + grain;
        let (mut low, mut high) = (start + 1, items.end.min(start + grain));
        while low < high {
            let middle = (low + high) / 2;
            if cost(middle) < goal { low = middle + 1 } else { high = middle }
        }
        (start < items.end).then(|| std::mem::replace(&mut start, low)..low)
    })
}

/// A run of items within one group.
#[derive(Clone)]
pub struct Piece {
    pub group: usize,
    pub items: Range<usize>,
}

/// The groups of `offsets`, each [`cut`] into pieces.
pub fn pieces(offsets: &[u32], grain: usize, cost: impl Fn(usize) -> usize + Copy) -> Vec<Piece> {
    let of_group = |group| cut(span(offsets, group), grain, cost).map(move |items| Piece { group, items });
    (0..offsets.len() - 1).flat_map(of_group).collect()
}

/// Each piece's rows of `values`.
pub fn rows_of<'a>(values: &'a mut [f32], pieces: &[Piece], cols: usize) -> Vec<&'a mut [f32]> {
    carve(values, pieces.iter().map(|piece| piece.items.len() * cols))
}

/// A sum per piece, to be added up per group in order.
pub struct Partials<'a> {
    pieces: &'a [Piece],
    sums: Tensor,
}

impl<'a> Partials<'a> {
    pub fn new(pieces: &'a [Piece], len: usize) -> Self {
        Self { pieces, sums: host::dirty(pieces.len(), len) }
    }

    /// Each piece's sum, not yet zeroed.
    pub fn parts(&mut self) -> Vec<&mut [f32]> {
        let len = self.sums.cols;
        carve(self.sums.host_mut(), self.pieces.iter().map(|_| len))
    }

    /// Adds the values from `start` on of each sum to its group's share of the gradient of `var`.
    pub fn add_to(
        &self,
        isa: Isa,
        gradients: &mut Gradients,
        var: Var,
        shape: [usize; 2],
        groups: usize,
        start: usize,
    ) {
        let Some((total, fresh)) = slot(gradients, var, shape) else { return };
        let (sums, stride, len) = (self.sums.host(), self.sums.cols, shape[0] * shape[1] / groups.max(1));
        let pieces = self.pieces;
        for_rows(total, len, |first, totals| {
            if fresh {
                totals.fill(0.0);
            }
            let groups = first..first + totals.len() / len;
            let from = pieces.partition_point(|piece| piece.group < first);
            for (at, piece) in
                pieces.iter().enumerate().skip(from).take_while(|(_, p)| groups.contains(&p.group))
            {
                let total = &mut totals[(piece.group - first) * len..][..len];
                vectorized!(isa, add(total, &sums[at * stride + start..][..len]));
            }
        });
    }
}

#[inline(always)]
pub fn add(total: &mut [f32], part: &[f32]) {
    for (total, part) in total.iter_mut().zip(part) {
        *total += part;
    }
}

/// The gradient of `var` to add to, if it needs one, and whether it is fresh. A fresh one is left for
/// its tasks to zero, just before they use it.
pub fn slot(gradients: &mut Gradients, var: Var, [rows, cols]: [usize; 2]) -> Option<(&mut [f32], bool)> {
    let slot = gradients.slot(var)?;
    let fresh = slot.is_none();
    Some((slot.get_or_insert_with(|| host::dirty(rows, cols)).host_mut(), fresh))
}

/// Adds a finished `gradient` to that of `var`.
pub fn contribute(isa: Isa, gradients: &mut Gradients, var: Var, gradient: Tensor) {
    match gradients.slot(var) {
        Some(Some(total)) => {
            let part = gradient.host();
            for_rows(total.host_mut(), 1, |at, total| vectorized!(isa, add(total, &part[at..])));
        }
        Some(empty) => *empty = Some(gradient),
        None => {}
    }
}

impl Tensor {
    pub(super) fn shape(&self) -> [usize; 2] {
        [self.rows, self.cols]
    }
}
