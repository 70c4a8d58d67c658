//! A data set's edges, merged, and numbered across relations.
//!
//! Invariant: an edge is a (source, relation, destination) triple, never a row of a file. Only rows
//! with a time, a label or features of their own stay apart, as separate events.

use rayon::prelude::*;

use super::Lists;
use crate::data::{Dataset, Relation};
use crate::error::{Error, Result};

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
        let mut types: Vec<_> =
            [0].into_iter().chain(data.nodes.iter().map(|nodes| nodes.ids.len() as u32)).collect();
        super::accumulate(&mut types);
        let rows: Lists =
            data.relations.par_iter().map(distinct_rows).collect::<Vec<_>>().into_iter().collect();
        let (mut src, mut dst) = (Vec::with_capacity(rows.items.len()), Vec::with_capacity(rows.items.len()));
        for (relation, rows) in data.relations.iter().zip(rows.iter()) {
            src.extend(rows.iter().map(|&row| types[relation.from] + relation.src[row as usize]));
            dst.extend(rows.iter().map(|&row| types[relation.to] + relation.dst[row as usize]));
        }
        Ok(Self { types, rows, src, dst })
    }

    pub fn count(&self) -> usize {
        self.src.len()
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
    pub fn map<T>(&self, data: &Dataset, value: impl Fn(&Relation, usize) -> T) -> Vec<T> {
        let rows = data.relations.iter().zip(self.rows.iter());
        rows.flat_map(|(relation, rows)| rows.iter().map(|&row| value(relation, row as usize))).collect()
    }

    /// All the edges between two nodes, in any relation and either direction, are one group. Any of
    /// them may be a copy or a mirror image of another, whatever the config says.
    pub fn by_pair(&self) -> Groups {
        Groups::by(self.count(), |edge| pair(self.src[edge], self.dst[edge], true))
    }

    /// Only the repeats of one triple are a group.
    pub fn by_triple(&self, data: &Dataset) -> Groups {
        Groups::by(self.count(), |edge| {
            let relation = self.relation_of(edge as u32);
            (relation as u32, pair(self.src[edge], self.dst[edge], data.relations[relation].is_symmetric()))
        })
    }
}

impl Groups {
    fn by<K: Ord + Copy + Send>(count: usize, key: impl Fn(usize) -> K + Sync) -> Self {
        let mut keyed: Vec<_> = (0..count).into_par_iter().map(|item| (key(item), item as u32)).collect();
        keyed.par_sort_unstable();
        let members: Lists =
            keyed.chunk_by(|a, b| a.0 == b.0).map(|run| run.iter().map(|&(_, item)| item)).collect();
        let mut of = vec![0; count];
        for (members, group) in members.iter().zip(0..) {
            members.iter().for_each(|&item| of[item as usize] = group);
        }
        Self { of, members }
    }

    /// Every item is a group of its own.
    pub fn singles(count: usize) -> Self {
        let of: Vec<_> = (0..count as u32).collect();
        Self { members: Lists { offsets: (0..=count as u32).collect(), items: of.clone() }, of }
    }

    /// The group that `item` is in, itself included.
    pub fn with(&self, item: u32) -> &[u32] {
        self.members.get(self.of[item as usize] as usize)
    }
}

fn pair(src: u32, dst: u32, unordered: bool) -> [u32; 2] {
    if unordered && dst < src { [dst, src] } else { [src, dst] }
}

/// The first row of each triple, in each given split that has it.
fn distinct_rows(relation: &Relation) -> Vec<u32> {
    let (marks, rows) = (&relation.marks, relation.src.len() as u32);
    if marks.time.is_some() || marks.labels.is_some() || relation.features.is_some() {
        return (0..rows).collect();
    }
    let split = |row: u32| marks.split.as_ref().map(|split| split[row as usize]);
    let key = |row: u32| {
        let unordered = relation.is_symmetric();
        let [low, high] = pair(relation.src[row as usize], relation.dst[row as usize], unordered);
        (u64::from(low) << 32 | u64::from(high), row)
    };
    let mut keyed: Vec<_> = (0..rows).into_par_iter().map(key).collect();
    keyed.par_sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| (split(a.1), a.1).cmp(&(split(b.1), b.1))));
    keyed.dedup_by(|a, b| a.0 == b.0 && split(a.1) == split(b.1));
    let kept = super::BitSet::of(rows as usize, keyed.into_iter().map(|(_, row)| row));
    kept.ranked().members
}

impl Relation {
    /// Whether an edge is its own mirror image. Between two node types, each direction has its own weights.
    pub fn is_symmetric(&self) -> bool {
        self.undirected && self.from == self.to
    }
}
