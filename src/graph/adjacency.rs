//! The immutable typed adjacency that messages flow over.
//!
//! Nodes are numbered across types, each type in one run. Every relation has a reverse, which for an
//! undirected relation is itself. A *segment* is a (destination, relation) with at least one edge,
//! and a *source* is a (relation, source node) with at least one edge.

use std::iter::once;
use std::ops::Range;

use rayon::prelude::*;

use super::{BitSet, Lists, Ranked};
use crate::cache::stored;
use crate::par;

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

stored!(Adjacency { types, segments, entries, sources, source_segment: flat, edge_ids });

#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Entry {
    /// A position in [`Adjacency::sources`].
    pub source: u32,
    pub id: u32,
}

/// One direction of an [`EdgeList`].
struct Direction<'a> {
    from: &'a [u32],
    to: &'a [u32],
    list: &'a EdgeList,
    reverse: usize,
}

/// The nodes that send in one [`Direction`].
enum Senders {
    /// In ascending order. With many relations, a bit per node for each would outweigh the edges.
    Few(Vec<u32>),
    Many(Ranked),
}

impl Direction<'_> {
    /// The (from, to, id) of these edges, in ascending order of id.
    #[inline]
    fn messages(&self, edges: Range<usize>) -> impl Iterator<Item = (u32, u32, u32)> {
        let (from, to, ids) = (&self.from[edges.clone()], &self.to[edges.clone()], &self.list.ids[edges]);
        from.iter().zip(to).zip(ids).flat_map(|((&from, &to), &id)| {
            once((from, to, id)).chain((self.list.undirected && from != to).then_some((to, from, id)))
        })
    }

    fn senders(&self, nodes: usize) -> Senders {
        let senders = |edges: Range<usize>| {
            let mirrored = if self.list.undirected { &self.to[edges.clone()] } else { &[] };
            self.from[edges].iter().chain(mirrored).copied()
        };
        if self.from.len() >= nodes / 64 {
            return Senders::Many(BitSet::par_of(nodes, self.from.len(), senders).ranked());
        }
        let mut members: Vec<_> = senders(0..self.from.len()).collect();
        members.sort_unstable();
        members.dedup();
        Senders::Few(members)
    }
}

impl Senders {
    fn members(&self) -> &[u32] {
        match self {
            Self::Few(members) | Self::Many(Ranked { members, .. }) => members,
        }
    }

    #[inline]
    fn rank(&self, node: u32) -> u32 {
        match self {
            Self::Few(members) => members.partition_point(|&member| member < node) as u32,
            Self::Many(set) => set.rank(node),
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
        let senders: Vec<_> = directions.par_iter().map(|direction| direction.senders(nodes)).collect();
        let sources = Lists::concat(senders.par_iter().map(|own| own.members().to_vec()).collect());
        let reverses: Vec<_> = directions.iter().map(|direction| direction.reverse).collect();
        let (segments, source_segment) = segments(nodes, &sources, &reverses);

        // Relation after relation, so that a node's entries come in the order of its segments.
        let starts = par::offsets(directions.iter().map(|direction| direction.from.len()));
        let incoming = Lists::par_group(nodes, starts[directions.len()] as usize, |range| {
            par::runs(&starts, range).flat_map(|(relation, edges)| {
                let (first, senders) = (sources.offsets[relation], &senders[relation]);
                let entry = move |(from, to, id)| (to, Entry { source: first + senders.rank(from), id });
                directions[relation].messages(edges).map(entry)
            })
        });
        let mut offsets = vec![0; segments.items.len() + 1];
        par::for_lists(&segments.offsets, &mut offsets[1..], |nodes, ends| {
            let own = nodes.flat_map(|node| segments.get(node).iter().map(move |&relation| (node, relation)));
            for (end, (node, relation)) in ends.iter_mut().zip(own) {
                let is_no_later = |entry: &Entry| entry.source < sources.offsets[relation as usize + 1];
                *end = incoming.offsets[node]
                    + match incoming.get(node) {
                        all if all.last().is_some_and(is_no_later) => all.len(),
                        all => all.partition_point(is_no_later),
                    } as u32;
            }
        });
        let edge_ids = 1 + lists.iter().filter_map(|list| list.ids.last()).max().unwrap_or(&LOOP);
        let entries = Lists { offsets, items: incoming.items };
        Self { types, segments, entries, sources, source_segment, edge_ids }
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
        let (segments, offsets) = (self.segments.range(node as usize), &self.entries.offsets);
        &self.entries.items[offsets[segments.start] as usize..offsets[segments.end] as usize]
    }

    /// The node that `entry` comes from.
    pub fn sender(&self, entry: Entry) -> u32 {
        self.sources.items[entry.source as usize]
    }
}

/// [`Adjacency::segments`] and [`Adjacency::source_segment`]: a relation's destinations are the sources of its reverse.
fn segments(nodes: usize, sources: &Lists, reverses: &[usize]) -> (Lists, Vec<u32>) {
    let (count, starts) =
        (sources.items.len(), par::offsets(reverses.iter().map(|&at| sources.range(at).len())));
    let Lists { offsets, items } = Lists::par_group(nodes, count, |range| {
        par::runs(&starts, range).flat_map(|(relation, own)| {
            let first = sources.offsets[reverses[relation]] as usize;
            own.map(move |at| (sources.items[first + at], [relation as u32, (first + at) as u32]))
        })
    });
    let source_segment = par::scatter(count, count, |range| range.map(|at| (items[at][1], at as u32)));
    (Lists { offsets, items: par::map(count, |at| items[at][0]) }, source_segment)
}
