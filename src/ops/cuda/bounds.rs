//! How large a batch can get. The host sizes buffers and grids from these, as it never reads a count back.
//!
//! Invariant: a bound depends only on the graph and the request, and is never below the true count.

use std::collections::BTreeMap;

use crate::graph::{Adjacency, BitSet};
use crate::sample::Request;

/// Up to this many candidates, the host draws them too, only to size the batch. Beyond it, that would
/// take longer than the card takes for a step.
const FEW_CANDIDATES: usize = 1 << 14;

/// How many lists there are of each size.
pub struct Sizes(BTreeMap<usize, usize>);

impl Sizes {
    pub fn between(offsets: impl Iterator<Item = u32> + Clone) -> Self {
        let mut counts = BTreeMap::new();
        offsets
            .clone()
            .zip(offsets.skip(1))
            .for_each(|(start, end)| *counts.entry((end - start) as usize).or_default() += 1);
        Self(counts)
    }

    /// The most that `count` of the lists can hold, each cut to `cap`.
    pub fn largest(&self, mut count: usize, cap: usize) -> usize {
        let mut total = 0;
        for (&size, &lists) in self.0.iter().rev() {
            let taken = lists.min(count);
            total += taken * size.min(cap);
            count -= taken;
            if count == 0 {
                break;
            }
        }
        total
    }
}

/// What the host knows of a level.
pub enum Level {
    Whole,
    /// These nodes. If `closed`, no edge reaches them from outside, as in a batch of whole graphs.
    Known {
        nodes: Vec<u32>,
        closed: bool,
    },
    AtMost(usize),
}

impl Level {
    pub fn top(graph: &Adjacency, request: &Request) -> Self {
        if request.whole_output {
            return Self::Whole;
        }
        let (mut nodes, mut undrawn) = (request.seeds.items.clone(), 0);
        match &request.negatives {
            Some(many) if many.answers.len() * many.count as usize > FEW_CANDIDATES => {
                undrawn = many.answers.len() * (many.count as usize + 1);
            }
            few => nodes.extend(few.iter().flat_map(|few| few.candidates())),
        }
        nodes.sort_unstable();
        nodes.dedup();
        if nodes.len() == graph.nodes() {
            return Self::Whole;
        }
        if undrawn > 0 {
            return Self::AtMost((nodes.len() + undrawn).min(graph.nodes()));
        }
        let set = BitSet::of(graph.nodes(), nodes.iter().copied());
        let stays = |&node: &u32| graph.incoming(node).iter().all(|&entry| set.contains(graph.sender(entry)));
        Self::Known { closed: nodes.iter().all(stays), nodes }
    }

    pub fn bound(&self, graph: &Adjacency) -> usize {
        match self {
            Self::Whole => graph.nodes(),
            Self::Known { nodes, .. } => nodes.len(),
            Self::AtMost(bound) => *bound,
        }
    }

    /// Whether the level below is this one again.
    pub fn is_closed(&self) -> bool {
        matches!(self, Self::Whole | Self::Known { closed: true, .. })
    }
}

pub struct Hop {
    pub edges: usize,
    pub segments: usize,
    pub sources: usize,
    pub below: usize,
}

/// The sizes of a graph's lists.
pub struct Profile {
    node_edges: Sizes,
    node_segments: Sizes,
    segment_edges: Sizes,
}

impl Profile {
    pub fn new(graph: &Adjacency) -> Self {
        let (nodes, segments) = (graph.segments.offsets.iter().copied(), &graph.entries.offsets);
        Self {
            node_edges: Sizes::between(nodes.clone().map(|segment| segments[segment as usize])),
            node_segments: Sizes::between(nodes),
            segment_edges: Sizes::between(segments.iter().copied()),
        }
    }

    /// The most edges of one segment, and so of one source, as every edge has its reverse.
    pub fn longest(&self) -> usize {
        self.segment_edges.largest(1, usize::MAX)
    }

    pub fn hop(&self, graph: &Adjacency, level: &Level, fanout: usize) -> Hop {
        let count = level.bound(graph);
        let (segments, edges) = if let Level::Known { nodes, .. } = level {
            let segments = nodes.iter().flat_map(|&node| graph.segments.range(node as usize));
            segments.fold((0, 0), |(count, edges), segment| {
                (count + 1, edges + graph.entries.range(segment).len().min(fanout))
            })
        } else {
            let segments = self.node_segments.largest(count, usize::MAX);
            (
                segments,
                self.segment_edges.largest(segments, fanout).min(self.node_edges.largest(count, usize::MAX)),
            )
        };
        // A node is a source in as many relations as it has segments.
        let sources = edges.min(if level.is_closed() { segments } else { graph.sources.items.len() });
        Hop { edges, segments, sources, below: (count + sources).min(graph.nodes()) }
    }
}
