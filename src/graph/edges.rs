//! A data set's edges, merged, and numbered across relations.
//!
//! Invariant: an edge is a (source, relation, destination) triple, never a row of a file. Only rows
//! with a time, a label or features of their own stay apart, as separate events.

use rayon::prelude::*;

use super::{BitSet, Lists};
use crate::cache::stored;
use crate::data::{Dataset, Relation};
use crate::error::{Error, Result};
use crate::par;

#[derive(Debug)]
pub struct Edges {
    /// Node type `t` has the nodes `types[t]..types[t + 1]`.
    pub types: Vec<u32>,
    /// Each relation's edges, as their rows in its table. An edge's number is its position here.
    pub rows: Lists,
    pub src: Vec<u32>,
    pub dst: Vec<u32>,
}

/// Edges that are split, and hidden, together.
#[derive(Debug)]
pub struct Groups {
    pub of: Vec<u32>,
    pub members: Lists,
}

stored!(Edges { types, rows, src: flat, dst: flat });
stored!(Groups { of: flat, members });

impl Edges {
    pub fn new(data: &Dataset) -> Result<Self> {
        let nodes: usize = data.nodes.iter().map(|nodes| nodes.ids.len()).sum();
        let edges: usize = data.relations.iter().map(|relation| relation.src.len()).sum();
        // Each edge is stored in both directions, and each node may get a loop.
        if 2 * (edges + nodes) >= u32::MAX as usize {
            return Err(Error::input(format!(
                "the graph has {nodes} nodes and {edges} edges, which is too many"
            ))
            .hint("together they must stay under 2.1 billion"));
        }
        let types = par::offsets(data.nodes.iter().map(|nodes| nodes.ids.len()));
        let distinct = |relation: &Relation| distinct_rows(relation, data.nodes[relation.from].ids.len());
        let rows = Lists::concat(data.relations.par_iter().map(distinct).collect());
        let mut edges = Self { types, rows, src: Vec::new(), dst: Vec::new() };
        edges.src = edges.map(data, |relation, row| edges.types[relation.from] + relation.src[row]);
        edges.dst = edges.map(data, |relation, row| edges.types[relation.to] + relation.dst[row]);
        Ok(edges)
    }

    pub fn count(&self) -> usize {
        self.rows.offsets[self.rows.count()] as usize
    }

    pub fn relation_of(&self, edge: u32) -> usize {
        self.rows.offsets.partition_point(|&first| first <= edge) - 1
    }

    pub fn type_of(&self, node: u32) -> usize {
        self.types.partition_point(|&first| first <= node) - 1
    }

    pub fn nodes_of(&self, node_type: usize) -> std::ops::Range<u32> {
        self.types[node_type]..self.types[node_type + 1]
    }

    /// A node's id, as the user typed it.
    pub fn id_of<'a>(&self, data: &'a Dataset, node: u32) -> &'a str {
        let node_type = self.type_of(node);
        data.nodes[node_type].ids.name(node - self.types[node_type])
    }

    /// `value(relation, row)` for each edge.
    pub fn map<T: Clone + Default + Send>(
        &self,
        data: &Dataset,
        value: impl Fn(&Relation, usize) -> T + Sync,
    ) -> Vec<T> {
        let value = &value;
        par::collect(self.rows.items.len(), |range| {
            par::runs(&self.rows.offsets, range).flat_map(|(at, own)| {
                let relation = &data.relations[at];
                self.rows.get(at)[own].iter().map(move |&row| value(relation, row as usize))
            })
        })
    }

    /// All the edges between two nodes, in any relation and either direction, are one group. Any of
    /// them may be a copy or a mirror image of another, whatever the config says.
    pub fn by_pair(&self) -> Groups {
        self.groups(|_| true, |_, _| true)
    }

    /// Only the repeats of one triple are a group.
    pub fn by_triple(&self, data: &Dataset) -> Groups {
        self.groups(
            |edge| data.relations[self.relation_of(edge as u32)].is_symmetric(),
            |a, b| self.relation_of(a) == self.relation_of(b),
        )
    }

    /// The edges that share a pair of nodes and are `alike`. The groups are numbered in the order of the pairs.
    fn groups(
        &self,
        unordered: impl Fn(usize) -> bool + Sync,
        alike: impl Fn(u32, u32) -> bool + Sync,
    ) -> Groups {
        let (nodes, count) = (self.types[self.types.len() - 1] as usize, self.count());
        let pairs = sort_by_pair(nodes, count, |edge| pair(self.src[edge], self.dst[edge], unordered(edge)));
        let is_same = |a: &u64, b: &u64| a >> 32 == b >> 32 && alike(*a as u32, *b as u32);
        // The extra node stands for the end of the last group.
        let offsets = par::flatten(nodes + 1, |range| {
            range.flat_map(|node| {
                let (first, own) = (pairs.offsets[node], if node < nodes { pairs.get(node) } else { &[0] });
                let starts = (0..own.len()).filter(move |&at| at == 0 || !is_same(&own[at - 1], &own[at]));
                starts.map(move |at| first + at as u32)
            })
        });
        let members = Lists { offsets, items: par::map(count, |at| pairs.items[at] as u32) };
        drop(pairs);
        let of = par::scatter(count, members.count(), |groups| {
            groups.flat_map(|group| members.get(group).iter().map(move |&edge| (edge, group as u32)))
        });
        Groups { of, members }
    }
}

impl Groups {
    /// Every item is a group of its own.
    pub fn singles(count: usize) -> Self {
        let numbers = |count| par::map(count, |item| item as u32);
        Self { members: Lists { offsets: numbers(count + 1), items: numbers(count) }, of: numbers(count) }
    }

    /// The group that `item` is in, itself included.
    pub fn with(&self, item: u32) -> &[u32] {
        self.members.get(self.of[item as usize] as usize)
    }
}

/// For each of `nodes` nodes, the rows whose `pair` starts with it. Each is the pair's other node and then
/// the row's number, in 32 bits each and in ascending order.
fn sort_by_pair(nodes: usize, rows: usize, pair: impl Fn(usize) -> [u32; 2] + Sync) -> Lists<u64> {
    let keyed = |row: usize| {
        let [first, other] = pair(row);
        (first, u64::from(other) << 32 | row as u64)
    };
    Lists::par_group(nodes, rows, |rows| rows.map(&keyed)).sorted()
}

#[inline]
fn pair(src: u32, dst: u32, unordered: bool) -> [u32; 2] {
    if unordered { [src.min(dst), src.max(dst)] } else { [src, dst] }
}

/// The first row of each triple, in each given split that has it. Its sources are among `nodes` nodes.
fn distinct_rows(relation: &Relation, nodes: usize) -> Vec<u32> {
    let (marks, rows, unordered) = (&relation.marks, relation.src.len(), relation.is_symmetric());
    if marks.time.is_some() || marks.labels.is_some() || relation.features.is_some() {
        return par::map(rows, |row| row as u32);
    }
    let ends = |row: usize| pair(relation.src[row], relation.dst[row], unordered);
    let split = |row: u32| marks.split.as_ref().and_then(|split| split[row as usize]);
    // A list for each node would cost a small relation more than its rows do.
    if rows < nodes / 8 {
        let mut met = hashbrown::HashSet::with_capacity(rows);
        return (0..rows as u32).filter(|&row| met.insert((ends(row as usize), split(row)))).collect();
    }
    let pairs = sort_by_pair(nodes, rows, ends);
    let repeats = BitSet::par_of(rows, nodes, |nodes| {
        let runs = nodes.flat_map(|node| pairs.get(node).chunk_by(|a, b| a >> 32 == b >> 32));
        runs.filter(|run| run.len() > 1).flat_map(|run| {
            let mut met = [false; 4];
            run.iter().map(|&row| row as u32).filter(move |&row| {
                std::mem::replace(&mut met[split(row).map_or(3, |split| split as usize)], true)
            })
        })
    });
    drop(pairs);
    par::select(rows, |row| !repeats.contains(row))
}
