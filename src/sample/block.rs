//! One hop of neighbours, laid out for the attention kernels.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::{Few, Request};
use crate::graph::{Adjacency, BitSet, Entry, LOOP, Lists, Ranked};
use crate::random::Key;

/// The least work that is worth handing to another thread.
const TASK_NODES: usize = 1024;
const TASK_ITEMS: usize = 1 << 14;

/// The edges between two levels. Segments and sources are as in [`Adjacency`], but only those with
/// an edge in the block. Edges are numbered by destination, then relation, then as they were picked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    /// The destinations' rows in the lower level, a list per node type.
    pub own: Lists,
    /// The sources' rows in the lower level, a list per relation.
    pub sources: Lists,
    /// The rows in the lower level of the segments' destinations, a list per relation.
    pub queries: Lists,
    /// Each destination's segments, as their relations.
    pub segments: Lists,
    /// Each segment's position in `queries`.
    pub segment_query: Vec<u32>,
    /// Each segment's edges, as the positions of their sources in `sources`.
    pub edges: Lists,
    /// Each edge's id in the adjacency.
    pub edge_ids: Vec<u32>,
    /// If the request asks for degrees: how many visible edges each segment has, sampled or not.
    pub segment_degree: Vec<f32>,
    /// The same for the reverses of each source's edges, but at least 1: they may lie in the future.
    pub source_degree: Vec<f32>,
    outgoing: OnceLock<Lists<Outgoing>>,
}

/// An edge as its source sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outgoing {
    pub edge: u32,
    pub dst: u32,
    pub query: u32,
}

impl Block {
    pub fn destinations(&self) -> usize {
        self.segments.count()
    }

    /// Each source's edges in ascending order. Only a backward pass needs them.
    pub fn outgoing(&self) -> &Lists<Outgoing> {
        self.outgoing.get_or_init(|| {
            let edges = (0..self.destinations()).flat_map(|dst| {
                self.segments.range(dst).flat_map(move |segment| {
                    let (dst, query) = (dst as u32, self.segment_query[segment]);
                    let outgoing =
                        move |edge| (self.edges.items[edge], Outgoing { edge: edge as u32, dst, query });
                    self.edges.range(segment).map(outgoing)
                })
            });
            Lists::group(self.sources.items.len(), edges)
        })
    }

    /// The segments and edges of `parts`, one part's destinations after another's.
    fn joined(parts: Vec<Self>) -> Self {
        fn append(all: &mut Lists, part: Lists) {
            let before = all.items.len() as u32;
            all.offsets.extend(part.offsets[1..].iter().map(|offset| before + offset));
            all.items.extend(part.items);
        }
        let (edges, mut parts) =
            (parts.iter().skip(1).map(|part| part.edge_ids.len()).sum(), parts.into_iter());
        let mut block = parts.next().unwrap_or_default();
        block.edges.items.reserve_exact(edges);
        block.edge_ids.reserve_exact(edges);
        for part in parts {
            append(&mut block.segments, part.segments);
            append(&mut block.edges, part.edges);
            block.edge_ids.extend(part.edge_ids);
            block.segment_degree.extend(part.segment_degree);
        }
        block
    }

    /// The same block, for a lower level in which this one's row `i` is row `rows[i]`.
    pub(super) fn reading(&self, rows: &[u32]) -> Self {
        let mut block = self.clone();
        for list in [&mut block.own, &mut block.sources, &mut block.queries] {
            list.items.iter_mut().for_each(|row| *row = rows[*row as usize]);
        }
        block
    }
}

pub(super) struct Sampler<'a> {
    graph: &'a Adjacency,
    request: &'a Request,
    hidden: Few,
    /// Whether any edge before the horizon is hidden or dropped.
    filters: bool,
}

impl<'a> Sampler<'a> {
    pub fn new(graph: &'a Adjacency, request: &'a Request) -> Self {
        let filters = !request.hidden.is_empty() || request.dropout.is_active();
        Self { graph, request, hidden: Few::of(request.hidden.clone()), filters }
    }

    /// A segment's edges before the horizon.
    #[inline]
    fn past(&self, segment: usize) -> &'a [Entry] {
        before(self.graph, self.graph.entries.get(segment), self.request.horizon)
    }

    #[inline]
    fn visible(&self, entry: &Entry) -> bool {
        let (id, dropout) = (entry.id, self.request.dropout);
        !self.filters
            || id == LOOP
            || !self.hidden.contains(id) && (!dropout.is_active() || dropout.keeps(id))
    }

    fn degree(&self, segment: usize) -> f32 {
        let past = self.past(segment);
        (if self.filters { past.iter().filter(|entry| self.visible(entry)).count() } else { past.len() })
            as f32
    }

    /// The segments and the edges into `nodes`, with the adjacency's numbers for their sources.
    fn take(&self, nodes: &[u32], hop: usize) -> Block {
        let (graph, request) = (self.graph, self.request);
        let (fanout, key, mut block) = (request.fanouts[hop], request.key.with(hop as u64), Block::default());
        for &node in nodes {
            for segment in graph.segments.range(node as usize) {
                let (past, before) = (self.past(segment), block.edge_ids.len());
                let mut take = |entry: &Entry| {
                    if self.visible(entry) {
                        block.edges.items.push(entry.source);
                        block.edge_ids.push(entry.id);
                    }
                };
                match fanout.filter(|&fanout| past.len() > fanout as usize) {
                    Some(fanout) => picks(key.with(segment as u64), past.len() as u32, fanout)
                        .for_each(|at| take(&past[at])),
                    None => past.iter().for_each(take),
                }
                if block.edge_ids.len() > before {
                    block.edges.push([]);
                    block.segments.items.push(graph.segments.items[segment]);
                    block.segment_degree.extend(request.degrees.then(|| self.degree(segment)));
                }
            }
            block.segments.push([]);
        }
        block
    }

    /// The block into `nodes`, and the level below them, unless that is to be the `whole` graph.
    pub fn block(&self, nodes: &[u32], hop: usize, whole: bool) -> (Block, Option<Ranked>) {
        let (graph, request) = (self.graph, self.request);
        let share = nodes.len().div_ceil(4 * rayon::current_num_threads()).max(TASK_NODES);
        let parts: Vec<_> =
            nodes.par_chunks(share).with_max_len(1).map(|nodes| self.take(nodes, hop)).collect();
        let mut block = Block::joined(parts);
        let used = BitSet::of(graph.sources.items.len(), block.edges.items.iter().copied()).ranked();
        block
            .edges
            .items
            .par_iter_mut()
            .with_min_len(TASK_ITEMS)
            .for_each(|source| *source = used.rank(*source));
        if request.degrees {
            let degree = |&source: &u32| self.degree(graph.source_segment[source as usize] as usize).max(1.0);
            block.source_degree = used.members.par_iter().with_min_len(TASK_ITEMS).map(degree).collect();
        }

        let mut senders: Vec<_> = used
            .members
            .par_iter()
            .with_min_len(TASK_ITEMS)
            .map(|&source| graph.sources.items[source as usize])
            .collect();
        let mut own = nodes.to_vec();
        let below =
            (!whole).then(|| BitSet::of(graph.nodes(), nodes.iter().chain(&senders).copied()).ranked());
        if let Some(below) = &below {
            own.iter_mut().chain(&mut senders).for_each(|node| *node = below.rank(*node));
        }
        block.sources = Lists {
            offsets: graph.sources.offsets.iter().map(|&at| used.rank(at)).collect(),
            items: senders,
        };

        let segments = &block.segments;
        let by_relation =
            own.iter().enumerate().flat_map(|(dst, &row)| segments.get(dst).iter().map(move |&r| (r, row)));
        block.queries = Lists::group(graph.relations(), by_relation);
        let mut next = block.queries.offsets.clone();
        let query = |&relation: &u32| {
            next[relation as usize] += 1;
            next[relation as usize] - 1
        };
        block.segment_query = segments.items.iter().map(query).collect();
        let offsets =
            graph.types.iter().map(|&first| nodes.partition_point(|&node| node < first) as u32).collect();
        block.own = Lists { offsets, items: own };
        (block, below)
    }
}

/// Those of a segment's `entries` that lie before the horizon.
#[inline]
pub(super) fn before<'a>(graph: &Adjacency, entries: &'a [Entry], horizon: u32) -> &'a [Entry] {
    if horizon >= graph.edge_ids {
        entries
    } else {
        &entries[..entries.partition_point(|entry| entry.id < horizon)]
    }
}

/// `count` distinct positions below `len`, each as likely as any other: one from each of `count` equal
/// stretches, all turned by a random offset. No pick depends on another, which suits a GPU.
pub fn picks(key: Key, len: u32, count: u32) -> impl Iterator<Item = usize> {
    let turn = key.below(count, len);
    let start = move |pick: u32| (u64::from(pick) * u64::from(len) / u64::from(count)) as u32;
    (0..count).map(move |pick| {
        let at = (start(pick) + key.below(pick, start(pick + 1) - start(pick))) as usize + turn as usize;
        if at >= len as usize { at - len as usize } else { at }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_are_distinct_and_even() {
        let mut hits = [0; 11];
        for round in 0..11_000 {
            let mut picked: Vec<_> = picks(Key::new(round), 11, 4).collect();
            picked.iter().for_each(|&at| hits[at] += 1);
            picked.sort();
            picked.dedup();
            assert_eq!(picked.len(), 4);
        }
        assert!(hits.iter().all(|hits| (3800..4200).contains(hits)), "{hits:?}");
    }
}
