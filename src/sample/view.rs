//! The graph as one batch may see it.

use super::block::before;
use crate::graph::{Adjacency, BitSet, Entry, LOOP};

/// Invariant: every figure here counts visible edges only. A degree that counted a hidden edge would
/// tell a model which candidate it led to.
pub struct View<'a> {
    pub graph: &'a Adjacency,
    hidden: BitSet,
    horizon: u32,
    segment_degree: Vec<u32>,
    node_degree: Vec<u32>,
}

impl<'a> View<'a> {
    /// Without loops, the edges from `horizon` on, and the `hidden` ones, each an id and the two ends.
    pub fn new(graph: &'a Adjacency, hidden: &[(u32, [u32; 2])], horizon: u32) -> Self {
        let ids = BitSet::of(
            if hidden.is_empty() { 0 } else { graph.edge_ids as usize },
            hidden.iter().map(|&(id, _)| id),
        );
        let segment_degree = graph
            .entries
            .iter()
            .map(|entries| {
                (before(graph, entries, horizon).len() - usize::from(entries[0].id == LOOP)) as u32
            })
            .collect();
        let mut view = Self { graph, hidden: ids, horizon, segment_degree, node_degree: Vec::new() };
        for node in BitSet::of(graph.nodes(), hidden.iter().flat_map(|&(_, ends)| ends)).ranked().members {
            for segment in graph.segments.range(node as usize) {
                view.segment_degree[segment] = view.edges(segment).count() as u32;
            }
        }
        view.node_degree = (0..graph.nodes())
            .map(|node| view.segment_degree[graph.segments.range(node)].iter().sum())
            .collect();
        view
    }

    #[inline]
    pub fn shows(&self, entry: Entry) -> bool {
        entry.id != LOOP && entry.id < self.horizon && !self.hidden.contains(entry.id)
    }

    /// A segment's edges before the horizon, the hidden ones too.
    pub fn past(&self, segment: usize) -> &'a [Entry] {
        before(self.graph, self.graph.entries.get(segment), self.horizon)
    }

    pub fn edges(&self, segment: usize) -> impl Iterator<Item = Entry> {
        self.graph.entries.get(segment).iter().copied().filter(|&entry| self.shows(entry))
    }

    /// The segment of the edges into `node` in `relation`, if there is one.
    pub fn segment(&self, node: u32, relation: u32) -> Option<usize> {
        let at = self.graph.segments.get(node as usize).binary_search(&relation).ok()?;
        Some(self.graph.segments.offsets[node as usize] as usize + at)
    }

    pub fn segment_degree(&self, segment: usize) -> u32 {
        self.segment_degree[segment]
    }

    pub fn degree(&self, node: u32) -> u32 {
        self.node_degree[node as usize]
    }
}
