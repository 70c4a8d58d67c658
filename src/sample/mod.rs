//! Batches: neighbours, negatives and hidden targets, and the frontiers that path models walk.
//!
//! A batch has a *level* of nodes per layer boundary, each in ascending order and each holding the one
//! above it, and a [`Block`] between every two. A node's row in a level is its position there.
//!
//! Invariant: a batch is a function of the adjacency and the [`Request`] alone, so the host and the
//! card build the same one.

mod block;
mod few;
mod frontier;

mod reach;
mod rivals;
#[cfg(test)]
mod tests;
mod traits;
mod view;
mod walk;

use std::ops::Range;
use std::sync::Arc;

pub use block::{Block, Outgoing, picks};
use few::Few;
pub use frontier::{Crossing, Frontier};
pub use reach::Reach;
pub use traits::{SENDER_TRAITS, TRAITS, describe};
pub use view::View;
pub use walk::{Limits, Start};

use rayon::prelude::*;

use crate::graph::{Adjacency, BitSet, Lists, Ranked};
use crate::random::{Dropout, Key};

/// All node numbers here are the adjacency's.
#[derive(Clone, Debug)]
pub struct Request {
    /// The nodes whose outputs are wanted, in any order and with repeats. Pooling reads the lists.
    pub seeds: Lists,
    pub negatives: Option<Negatives>,
    /// Neighbours per relation at each hop, nearest first; `None` takes all.
    pub fanouts: Vec<Option<u32>>,
    pub key: Key,
    /// The ids of edges that no layer may see, in either direction.
    pub hidden: Vec<u32>,
    /// Edges with this id or a higher one lie in the future. At least 1, so that loops stay.
    pub horizon: u32,
    /// Drops edges by id, and scales nothing.
    pub dropout: Dropout,
    /// Whether the blocks need their degrees.
    pub degrees: bool,
    /// Makes the lowest level the whole graph, so that a table with a row per node needs no gather.
    /// It does nothing without `fanouts`.
    pub whole_input: bool,
    /// Makes every level the whole graph.
    pub whole_output: bool,
    /// Its batch, once [`Request::drawn`] has built that ahead of time.
    pub batch: Option<Batch>,
}

/// For each answer, `count` other nodes drawn from its range.
#[derive(Clone, Debug)]
pub struct Negatives {
    pub answers: Vec<u32>,
    pub ranges: Vec<Range<u32>>,
    pub count: u32,
    pub key: Key,
}

/// `R` holds row numbers and `B` a block, on the host or on a device.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch<R = Lists, B = Arc<Block>> {
    /// For each node type, its nodes in the lowest level, numbered within the type.
    /// `None` when the request made that level the whole graph.
    pub inputs: Option<Vec<R>>,
    /// From the input upwards.
    pub blocks: Vec<B>,
    /// The seeds' rows in the top level, in the request's lists.
    pub seeds: R,
    /// The rows in the top level of each answer and then its negatives, as one list.
    pub candidates: Option<R>,
}

impl Request {
    /// Every edge, for `layers` hops around `seeds`.
    pub fn exact(seeds: Lists, layers: usize) -> Self {
        Self {
            seeds,
            negatives: None,
            fanouts: vec![None; layers],
            key: Key::new(0),
            hidden: Vec::new(),
            horizon: u32::MAX,
            dropout: Dropout::NONE,
            degrees: false,
            whole_input: false,
            whole_output: false,
            batch: None,
        }
    }

    /// Whether it gives the same batch at every step.
    pub fn is_fixed(&self) -> bool {
        self.fanouts.iter().all(Option::is_none)
            && self.hidden.is_empty()
            && !self.dropout.is_active()
            && self.negatives.is_none()
    }

    /// With its batch, ready for a backward pass too.
    pub fn drawn(self, graph: &Adjacency) -> Self {
        let batch = sample(graph, &self);
        batch.blocks.par_iter().for_each(|block| _ = block.outgoing());
        Self { batch: Some(batch), ..self }
    }
}

impl Negatives {
    /// Each answer, followed by its negatives. A range of one node can only repeat the answer.
    pub fn candidates(&self) -> Vec<u32> {
        let mut candidates = Vec::with_capacity(self.answers.len() * (self.count as usize + 1));
        for (&answer, range) in self.answers.iter().zip(&self.ranges) {
            candidates.push(answer);
            for _ in 0..self.count {
                let node = range.start + self.key.below(candidates.len() as u32, range.len() as u32 - 1);
                candidates.push((node + u32::from(node >= answer)).min(range.end - 1));
            }
        }
        candidates
    }
}

pub fn sample(graph: &Adjacency, request: &Request) -> Batch {
    if let Some(batch) = &request.batch {
        return batch.clone();
    }
    let nodes = graph.nodes();
    let candidates = request.negatives.as_ref().map(Negatives::candidates);
    let top = match request.whole_output {
        true => BitSet::of(nodes, 0..nodes as u32),
        false => BitSet::of(nodes, request.seeds.items.iter().chain(candidates.iter().flatten()).copied()),
    }
    .ranked();
    let rows = |nodes: &[u32]| nodes.iter().map(|&node| top.rank(node)).collect();
    let seeds = Lists { offsets: request.seeds.offsets.clone(), items: rows(&request.seeds.items) };
    let candidates = candidates.map(|nodes| Lists::one(rows(&nodes)));

    let sampler = block::Sampler::new(graph, request);
    let (mut level, mut blocks) = (Some(top), Vec::<Arc<Block>>::new());
    // Once a hop over all neighbours finds no new node, every further one would build the same block.
    let mut closed = false;
    for (hop, &fanout) in request.fanouts.iter().enumerate() {
        let above = level.take().expect("only the lowest level is left out");
        let is_whole = above.members.len() == nodes;
        let whole = request.whole_input && hop + 1 == request.fanouts.len();
        if closed && fanout.is_none() {
            let same = &blocks[hop - 1];
            blocks.push(if whole && !is_whole {
                Arc::new(same.reading(&above.members))
            } else {
                same.clone()
            });
            level = (!whole).then_some(above);
            continue;
        }
        let (block, below) = sampler.block(&above.members, hop, whole);
        closed = fanout.is_none()
            && below.as_ref().is_some_and(|below| below.members.len() == above.members.len());
        blocks.push(Arc::new(block));
        level = below;
    }
    blocks.reverse();
    let inputs = level.filter(|_| !request.whole_output).map(|level| by_type(graph, &level));
    Batch { inputs, blocks, seeds, candidates }
}

fn by_type(graph: &Adjacency, level: &Ranked) -> Vec<Lists> {
    let of_type = |bounds: &[u32]| {
        let nodes = &level.members[level.rank(bounds[0]) as usize..level.rank(bounds[1]) as usize];
        Lists::one(nodes.iter().map(|node| node - bounds[0]).collect())
    };
    graph.types.windows(2).map(of_type).collect()
}
