//! The immutable typed adjacency that messages flow over.
//!
//! Nodes are numbered across types, each type in one run. Every relation has a reverse, which for an
//! undirected relation is itself. A *segment* is a (destination, relation) with at least one edge,
//! and a *source* is a (relation, source node) with at least one edge.

use std::ops::Range;

use rayon::prelude::*;

use super::{BitSet, Lists, accumulate};

/// The id of the self-loops that `root = "loop"` adds. They are never hidden or dropped.
pub const LOOP: u32 = 0;

/// The edges of one relation, before their reverses are derived.
#[derive(Clone, Debug, Default)]
pub struct EdgeList {
    pub src: Vec<u32>,
    pub dst: Vec<u32>,
    /// Ascending. Ids are given out in order of time, and an edge shares its id with its reverse.
    pub ids: Vec<u32>,
    pub undirected: bool,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Adjacency {
    /// Type `t` has the nodes `types[t]..types[t + 1]`.
    pub types: Vec<u32>,
    /// Each node's segments, as their relations in ascending order.
    pub segments: Lists,
    /// Each segment's incoming edges, in ascending order of id.
    pub entries: Lists<Entry>,
    /// Each relation's sources, as their nodes in ascending order.
    pub sources: Lists,
    /// For each source, the segment that holds the reverses of its edges.
    pub source_segment: Vec<u32>,
    /// One more than the largest edge id.
    pub edge_ids: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Entry {
    /// A position in [`Adjacency::sources`].
    pub source: u32,
    pub id: u32,
}

/// Some entries, each with its segment.
type Run = [(u32, Entry)];

/// One direction of an [`EdgeList`].
struct Direction<'a> {
    from: &'a [u32],
    to: &'a [u32],
    list: &'a EdgeList,
    reverse: usize,
}

impl Direction<'_> {
    /// Calls `visit(from, to, id)` in ascending order of id.
    #[inline]
    fn for_each(&self, mut visit: impl FnMut(u32, u32, u32)) {
        for ((&from, &to), &id) in self.from.iter().zip(self.to).zip(&self.list.ids) {
            visit(from, to, id);
            if self.list.undirected && from != to {
                visit(to, from, id);
            }
        }
    }
}

impl Adjacency {
    /// A directed list becomes two relations, itself and then its reverse.
    pub fn new(types: Vec<u32>, lists: &[EdgeList]) -> Self {
        let nodes = *types.last().expect("types holds offsets") as usize;
        let mut directions = Vec::new();
        for list in lists {
            let at = directions.len();
            let reverse = at + usize::from(!list.undirected);
            directions.push(Direction { from: &list.src, to: &list.dst, list, reverse });
            if !list.undirected {
                directions.push(Direction { from: &list.dst, to: &list.src, list, reverse: at });
            }
        }
        let senders = |direction: &Direction| {
            let mut set = BitSet::new(nodes);
            direction.for_each(|from, _, _| set.insert(from));
            set.ranked()
        };
        let senders: Vec<_> = directions.par_iter().map(senders).collect();
        let sources: Lists = senders.iter().map(|set| set.members.iter().copied()).collect();

        // A relation's destinations are the sources of its reverse.
        let mirrored = directions.iter().zip(0u32..).flat_map(|(direction, relation)| {
            let sources = &sources;
            sources.range(direction.reverse).map(move |at| (sources.items[at], (relation, at as u32)))
        });
        let Lists { offsets, items } = Lists::group(nodes, mirrored);
        let mut source_segment = vec![0; items.len()];
        items.iter().zip(0..).for_each(|(&(_, source), segment)| source_segment[source as usize] = segment);
        let segments = Lists { offsets, items: items.iter().map(|&(relation, _)| relation).collect() };

        // Every thread reads all the edges and writes only its own nodes', so none waits for another.
        let source_of = |relation: usize, node| sources.offsets[relation] + senders[relation].rank(node);
        let for_each_into = |own: &Range<u32>, visit: &mut dyn FnMut(&Run)| {
            // Handed over in runs, so that the cache misses of one run overlap.
            let mut run = Vec::with_capacity(1024);
            for (relation, direction) in directions.iter().enumerate() {
                direction.for_each(|from, to, id| {
                    if own.contains(&to) {
                        run.push((
                            source_of(direction.reverse, to),
                            Entry { source: source_of(relation, from), id },
                        ));
                        if run.len() == run.capacity() {
                            run.iter_mut().for_each(|(at, _)| *at = source_segment[*at as usize]);
                            visit(&run);
                            run.clear();
                        }
                    }
                });
            }
            run.iter_mut().for_each(|(at, _)| *at = source_segment[*at as usize]);
            visit(&run);
        };
        let share = nodes.div_ceil(rayon::current_num_threads().min(8)).max(1);
        let owners: Vec<_> =
            (0..nodes).step_by(share).map(|at| at as u32..(at + share).min(nodes) as u32).collect();
        let first_segment = |node: u32| segments.offsets[node as usize] as usize;
        let owned_segments = |own: &Range<u32>| first_segment(own.start)..first_segment(own.end);

        let mut offsets = vec![0; segments.items.len() + 1];
        let counts = carve(&mut offsets[1..], owners.iter().map(|own| owned_segments(own).len()));
        counts.into_par_iter().zip(&owners).for_each(|(counts, own)| {
            let first = first_segment(own.start);
            for_each_into(own, &mut |run| run.iter().for_each(|&(at, _)| counts[at as usize - first] += 1));
        });
        accumulate(&mut offsets);

        let mut items: Vec<Entry> = bytemuck::zeroed_vec(offsets[offsets.len() - 1] as usize);
        let sizes =
            owners.iter().map(owned_segments).map(|own| (offsets[own.end] - offsets[own.start]) as usize);
        carve(&mut items, sizes).into_par_iter().zip(&owners).for_each(|(items, own)| {
            let first = first_segment(own.start);
            let mut next: Vec<_> =
                offsets[owned_segments(own)].iter().map(|at| at - offsets[first]).collect();
            for_each_into(own, &mut |run| {
                for &(segment, entry) in run {
                    let next = &mut next[segment as usize - first];
                    items[*next as usize] = entry;
                    *next += 1;
                }
            });
        });
        let edge_ids = 1 + lists.iter().filter_map(|list| list.ids.last()).max().unwrap_or(&LOOP);
        Self { types, segments, entries: Lists { offsets, items }, sources, source_segment, edge_ids }
    }

    pub fn nodes(&self) -> usize {
        self.segments.count()
    }

    /// Reverses included.
    pub fn relations(&self) -> usize {
        self.sources.count()
    }

    /// The edges into `node`, over all relations.
    pub fn incoming(&self, node: u32) -> &[Entry] {
        &self.entries.items[self.incoming_range(node)]
    }

    pub(super) fn incoming_range(&self, node: u32) -> Range<usize> {
        let segments = self.segments.range(node as usize);
        self.entries.offsets[segments.start] as usize..self.entries.offsets[segments.end] as usize
    }

    /// The node that `entry` comes from.
    pub fn sender(&self, entry: Entry) -> u32 {
        self.sources.items[entry.source as usize]
    }
}

/// Splits `slice` into consecutive parts of these sizes.
pub fn carve<T>(mut slice: &mut [T], sizes: impl IntoIterator<Item = usize>) -> Vec<&mut [T]> {
    sizes.into_iter().map(|size| slice.split_off_mut(..size).expect("the parts fit the slice")).collect()
}
