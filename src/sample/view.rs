//! The graph as one batch may see it.

use std::sync::Arc;

use super::Few;
use super::block::before;
use crate::graph::{Adjacency, Entry, LOOP};

/// Invariant: every figure here counts visible edges only. A degree that counted a hidden edge would
/// tell a model which candidate it led to.
#[derive(Clone)]
pub struct View<'a> {
    pub graph: &'a Adjacency,
    hidden: Arc<Hidden>,
    horizon: u32,
    has_loops: bool,
}

/// The hidden edges' ids, and the segments and the nodes that each of them leads into.
struct Hidden {
    ids: Few,
    segments: Few,
    nodes: Few,
}

/// An edge's id, and each of its ends with the relation in which the edge leads into it.
pub type Ends = (u32, [(u32, u32); 2]);

impl<'a> View<'a> {
    /// Without loops, the edges from `horizon` on, and the `hidden` ones. It costs those, not the graph.
    pub fn new(graph: &'a Adjacency, hidden: &[Ends], horizon: u32) -> Self {
        let entries = hidden.iter().filter(|(id, _)| *id < horizon).flat_map(|&(id, ends)| {
            ends.into_iter()
                .filter_map(move |(node, relation)| Some((id, segment(graph, node, relation)?, node)))
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable();
        entries.dedup();
        let hidden = Hidden {
            ids: Few::of(hidden.iter().map(|&(id, _)| id).collect()),
            segments: Few::of(entries.iter().map(|&(_, segment, _)| segment as u32).collect()),
            nodes: Few::of(entries.iter().map(|&(.., node)| node).collect()),
        };
        // Either every node has one loop, or none has.
        let has_loops =
            graph.nodes() > 0 && graph.segments.range(0).any(|at| graph.entries.get(at)[0].id == LOOP);
        Self { graph, hidden: Arc::new(hidden), horizon, has_loops }
    }

    /// The same, up to a later horizon. Timed examples hide nothing, so no hidden edge comes into range.
    pub fn until(&self, horizon: u32) -> Self {
        Self { horizon: horizon.max(self.horizon), ..self.clone() }
    }

    #[inline]
    pub fn shows(&self, entry: Entry) -> bool {
        entry.id != LOOP && entry.id < self.horizon && !self.hidden.ids.contains(entry.id)
    }

    /// A segment's edges before the horizon, the hidden ones too.
    #[inline]
    pub fn past(&self, segment: usize) -> &'a [Entry] {
        let past = before(self.graph, self.graph.entries.get(segment), self.horizon);
        &past[usize::from(self.has_loops && past.first().is_some_and(|entry| entry.id == LOOP))..]
    }

    pub fn edges(&self, segment: usize) -> impl Iterator<Item = Entry> {
        self.past(segment).iter().copied().filter(|entry| !self.hidden.ids.contains(entry.id))
    }

    /// The segment of the edges into `node` in `relation`, if there is one.
    pub fn segment(&self, node: u32, relation: u32) -> Option<usize> {
        segment(self.graph, node, relation)
    }

    #[inline]
    pub fn segment_degree(&self, segment: usize) -> u32 {
        self.past(segment).len() as u32 - self.hidden.segments.count(segment as u32)
    }

    pub fn degree_in(&self, node: u32, relation: u32) -> u32 {
        self.segment(node, relation).map_or(0, |segment| self.segment_degree(segment))
    }

    #[inline]
    pub fn degree(&self, node: u32) -> u32 {
        if self.horizon < self.graph.edge_ids {
            return self.graph.segments.range(node as usize).map(|at| self.segment_degree(at)).sum();
        }
        self.graph.incoming(node).len() as u32 - u32::from(self.has_loops) - self.hidden.nodes.count(node)
    }
}

#[inline]
fn segment(graph: &Adjacency, node: u32, relation: u32) -> Option<usize> {
    let at = graph.segments.get(node as usize).binary_search(&relation).ok()?;
    Some(graph.segments.offsets[node as usize] as usize + at)
}
