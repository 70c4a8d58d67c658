//! The frontiers of a batch of queries, side by side, as blocks for the shared attention kernels.

use std::sync::Arc;

use rayon::prelude::*;

use super::reach::Reach;
use super::traits::{self, Anchor};
use super::walk::{Limits, Start};
use super::{Block, View};
use crate::graph::Lists;

/// A *row* is one query's state at one node. Rows are in the order of the hop that first reached them,
/// so a hop only adds rows at the end; those that no path reaches come last.
pub struct Frontier {
    pub reaches: Vec<Reach>,
    /// For each query, the row of each of its states.
    pub rows: Lists,
    /// Each row's query.
    pub owners: Vec<u32>,
    /// `[rows, TRAITS]`
    pub traits: Vec<f32>,
    pub hops: Vec<Crossing>,
}

pub struct Crossing {
    /// It has one relation, and a destination for every row reached so far. Its degrees make
    /// [`Score::Symmetric`](crate::ops::Score) a sum, each edge weighed by 1 / sqrt(its sender's degree).
    pub block: Arc<Block>,
    /// For each of the block's sources, `relation * queries + query`.
    pub kinds: Vec<u32>,
    /// `[sources, SENDER_TRAITS]`
    pub traits: Vec<f32>,
}

impl Frontier {
    /// A walk sees up to its own horizon. Candidates are described by `view`, like those that none reaches.
    pub fn new(view: &View, starts: &[Start], limits: Limits) -> Self {
        let explore = |start: &Start| {
            let own = view.until(start.horizon);
            let (reach, anchor) = (Reach::new(&own, start, limits), Anchor::new(&own, start));
            let traits = traits::of_states(&reach, view, start, anchor);
            (reach, (anchor, traits))
        };
        let (reaches, (anchors, traits)): (Vec<_>, (Vec<_>, Vec<_>)) =
            starts.par_iter().with_max_len(1).map(explore).unzip();

        let mut rows: Lists = reaches.iter().map(|reach| reach.nodes.iter().map(|_| 0)).collect();
        let (mut owners, mut in_order) =
            (Vec::with_capacity(rows.items.len()), Vec::with_capacity(rows.items.len()));
        for level in 0..limits.hops + 2 {
            for (query, reach) in reaches.iter().enumerate() {
                let (first, states) = (rows.offsets[query] as usize, reach.new_at(level));
                rows.items[first + states.start..first + states.end]
                    .iter_mut()
                    .zip(owners.len() as u32..)
                    .for_each(|(row, next)| *row = next);
                owners.extend(states.clone().map(|_| query as u32));
                in_order.extend_from_slice(&traits[query][states]);
            }
        }
        let hops = (0..limits.hops).into_par_iter().with_max_len(1);
        let hops = hops.map(|hop| Crossing::new(&reaches, &anchors, &rows, hop)).collect();
        Self { reaches, rows, owners, traits: in_order.into_flattened(), hops }
    }
}

impl Crossing {
    fn new(reaches: &[Reach], anchors: &[Anchor], rows: &Lists, hop: usize) -> Self {
        let (mut block, mut senders, mut firsts) = (Block::default(), Vec::new(), Vec::new());
        let (mut kinds, mut traits) = (Vec::new(), Vec::new());
        for (query, (reach, rows)) in reaches.iter().zip(rows.iter()).enumerate() {
            let own = &reach.hops[hop].senders;
            firsts.push(senders.len() as u32);
            senders.extend(own.iter().map(|sender| rows[sender.state as usize]));
            kinds.extend(own.iter().map(|sender| sender.relation * reaches.len() as u32 + query as u32));
            traits.extend(own.iter().map(|sender| traits::of_sender(sender, anchors[query])));
            block.source_degree.extend(own.iter().map(|sender| sender.degree as f32));
        }
        for level in 0..hop + 2 {
            for (reach, first) in reaches.iter().zip(&firsts) {
                for edges in reach.new_at(level).map(|state| reach.hops[hop].edges.get(state)) {
                    if !edges.is_empty() {
                        block.edges.push(edges.iter().map(|&(sender, _)| first + sender));
                        block.edge_ids.extend(edges.iter().map(|&(_, id)| id));
                        block.segment_degree.push((edges.len() as f32).powi(2));
                    }
                    block.segments.push((!edges.is_empty()).then_some(0));
                }
            }
        }
        block.segment_query = (0..block.edges.count() as u32).collect();
        block.sources = Lists::one(senders);
        Self { block: Arc::new(block), kinds, traits: traits.into_flattened() }
    }
}
