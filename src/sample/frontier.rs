//! The frontiers of a batch of queries, side by side, as blocks for the shared attention kernels.

use std::sync::Arc;

use rayon::prelude::*;

use super::walk::{CHANCES, Limits, Slots, Start, Walk};
use super::{Block, View};
use crate::graph::Lists;

/// What the readout knows of a candidate besides its state: see [`describe`].
pub const TRAITS: usize = CHANCES + 6;

/// A *row* is one query's state at one node. Rows are in the order of the hop that first reached them,
/// so a hop only adds rows at the end; those that no path reaches come last.
pub struct Frontier {
    pub walks: Vec<Walk>,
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
    /// For each of the block's sources: its row, and `relation * queries + query`.
    pub senders: Vec<u32>,
    pub kinds: Vec<u32>,
}

impl Frontier {
    pub fn new(view: &View, starts: &[Start], limits: Limits) -> Self {
        let slots = || Slots(vec![0; view.graph.nodes()]);
        let walk = |slots: &mut Slots, start| {
            let walk = Walk::new(view, start, limits, slots);
            let traits = walk.traits(view, start);
            (walk, traits)
        };
        let (walks, traits): (Vec<_>, Vec<_>) =
            starts.par_iter().with_max_len(8).map_init(slots, walk).unzip();

        let mut rows: Lists = walks.iter().map(|walk| walk.nodes.iter().map(|_| 0)).collect();
        let (mut owners, mut in_order) =
            (Vec::with_capacity(rows.items.len()), Vec::with_capacity(rows.items.len()));
        for level in 0..limits.hops + 2 {
            for (query, walk) in walks.iter().enumerate() {
                let (first, states) = (rows.offsets[query] as usize, walk.new_at(level));
                rows.items[first + states.start..first + states.end]
                    .iter_mut()
                    .zip(owners.len() as u32..)
                    .for_each(|(row, next)| *row = next);
                owners.extend(states.clone().map(|_| query as u32));
                in_order.extend_from_slice(&traits[query][states]);
            }
        }
        let hops = (0..limits.hops)
            .into_par_iter()
            .rev()
            .with_max_len(1)
            .map(|hop| Crossing::new(&walks, &rows, hop));
        let mut hops: Vec<_> = hops.collect();
        hops.reverse();
        Self { walks, rows, owners, traits: in_order.into_flattened(), hops }
    }
}

impl Walk {
    /// The states that are new at a level: the anchor, those of each hop, and then the unreached.
    fn new_at(&self, level: usize) -> std::ops::Range<usize> {
        let end = |level: usize| {
            if level == 0 {
                1
            } else {
                self.hops.get(level - 1).map_or(self.nodes.len(), |hop| hop.edges.count())
            }
        };
        level.checked_sub(1).map_or(0, end)..end(level)
    }

    fn traits(&self, view: &View, start: &Start) -> Vec<[f32; TRAITS]> {
        let own = |(state, (&node, chances)): (usize, (&u32, &[f32; CHANCES]))| {
            let mut traits = describe(view, start.relations, node);
            if state < self.reached() {
                let (found, by_chance) = traits[3..].split_at_mut(3);
                found.copy_from_slice(&[1.0, f32::from(state == 0), scaled(view.degree(start.anchor))]);
                by_chance
                    .iter_mut()
                    .zip(chances)
                    .for_each(|(to, chance)| *to = log2(1.0 + 1e7 * chance) / 8.0);
            }
            traits
        };
        self.nodes.iter().zip(&self.chances).enumerate().map(own).collect()
    }
}

/// The traits of a node that no path reaches: its degree in the asked relation, whether that is 0, and
/// its whole degree. One that is reached also has: 1, whether it is the anchor, the anchor's degree,
/// and the walk's chances.
///
/// A node with no edge passes for one with a single edge. Where the nodes are those that the edges name,
/// it is only there because of a held-out edge, and standing out would give that away.
pub fn describe(view: &View, relations: [u32; 2], node: u32) -> [f32; TRAITS] {
    let asked = view.segment(node, relations[1]).map_or(0, |segment| view.segment_degree(segment));
    let (asked, whole) = if view.degree(node) == 0 { (1, 1) } else { (asked, view.degree(node)) };
    let mut traits = [0.0; TRAITS];
    traits[..3].copy_from_slice(&[scaled(asked), f32::from(asked == 0), scaled(whole)]);
    traits
}

fn scaled(degree: u32) -> f32 {
    log2(1.0 + degree as f32) / 4.0
}

/// Straight between powers of two, which is near enough for a feature, and the same on every machine.
fn log2(x: f32) -> f32 {
    (x.to_bits() - 1f32.to_bits()) as f32 / (1 << 23) as f32
}

impl Crossing {
    fn new(walks: &[Walk], rows: &Lists, hop: usize) -> Self {
        let (mut block, mut senders, mut kinds, mut firsts) =
            (Block::default(), Vec::new(), Vec::new(), Vec::new());
        for (query, (walk, rows)) in walks.iter().zip(rows.iter()).enumerate() {
            let own = &walk.hops[hop].senders;
            firsts.push(senders.len() as u32);
            senders.extend(own.iter().map(|sender| rows[sender.state as usize]));
            kinds.extend(own.iter().map(|sender| sender.relation * walks.len() as u32 + query as u32));
            block.source_degree.extend(own.iter().map(|sender| sender.degree as f32));
        }
        for level in 0..hop + 2 {
            for (walk, first) in walks.iter().zip(&firsts) {
                for edges in walk.new_at(level).map(|state| walk.hops[hop].edges.get(state)) {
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
        block.sources = Lists::one(senders.clone());
        Self { block: Arc::new(block), senders, kinds }
    }
}
