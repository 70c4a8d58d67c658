//! The graph that a model sees: the edges that are not held out, in order of time, with their reverses.
//!
//! Invariant: a held-out edge has no id, so nothing built from the adjacency can depend on it.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Adjacency, EdgeList, Edges, LOOP, Lists, span};
use crate::cache::stored;
use crate::data::{Dataset, Matrix, Relation};
use crate::par;

#[derive(Debug)]
pub struct Messages {
    pub adjacency: Arc<Adjacency>,
    /// The adjacency's relations, reverses and loops included.
    pub relations: Vec<String>,
    /// For each of the data set's relations, its position among those and its reverse's.
    pub directions: Vec<[u32; 2]>,
    /// By edge id, as wide as the widest relation's.
    pub features: Option<Matrix>,
    /// The edge that has each id from 1 on.
    edges: Vec<u32>,
    /// Their times, if the graph has any.
    times: Vec<f64>,
    /// What [`Messages::with_own_past`] added to the ids of edges later than their destination.
    postponed: u32,
}

stored!(Messages { adjacency: shared, relations, directions, features, edges: flat, times: flat, postponed });

impl Messages {
    /// `included` lists the edges in ascending order, and `times` has one for every edge, with minus
    /// infinity for those that were always there.
    pub fn new(
        data: &Dataset,
        edges: &Edges,
        mut included: Vec<u32>,
        times: Option<&[f64]>,
        loops: bool,
    ) -> Self {
        if let Some(times) = times {
            included.par_sort_by(|&a, &b| times[a as usize].total_cmp(&times[b as usize]));
        }
        let by_relation = Lists::par_group(data.relations.len(), included.len(), |range| {
            range.map(|at| (edges.relation_of(included[at]) as u32, at as u32 + 1))
        });
        let list = |(at, relation): (usize, &Relation)| {
            let ids = by_relation.get(at);
            let end =
                |nodes: &[u32]| par::map(ids.len(), |at| nodes[included[ids[at] as usize - 1] as usize]);
            let (ids, undirected) = (par::map(ids.len(), |at| ids[at]), relation.is_symmetric());
            EdgeList { src: end(&edges.src), dst: end(&edges.dst), ids, undirected }
        };
        let mut lists: Vec<_> = data.relations.par_iter().enumerate().map(list).collect();
        drop(by_relation);
        let (mut relations, mut directions) = (Vec::new(), Vec::new());
        for relation in &data.relations {
            let undirected = relation.is_symmetric();
            directions.push([0, u32::from(!undirected)].map(|reverse| relations.len() as u32 + reverse));
            relations.push(relation.name.clone());
            relations.extend((!undirected).then(|| format!("{} (reverse)", relation.name)));
        }
        for (node_type, nodes) in data.nodes.iter().enumerate().filter(|_| loops) {
            let own: Vec<_> = (0..data.relations.len())
                .filter(|&r| [data.relations[r].from, data.relations[r].to] == [node_type; 2])
                .collect();
            // With one undirected relation a node is among its own neighbours, as in the GAT and GCN
            // papers. With more, a loop in each would multiply the edges.
            let list = match own[..] {
                [only] if lists[only].undirected => only,
                _ => {
                    lists.push(EdgeList { undirected: true, ..EdgeList::default() });
                    relations.push(format!("{} (loop)", nodes.name));
                    lists.len() - 1
                }
            };
            let (list, nodes) = (&mut lists[list], edges.nodes_of(node_type));
            for (own, first) in [
                (&mut list.ids, vec![LOOP; nodes.len()]),
                (&mut list.src, nodes.clone().collect()),
                (&mut list.dst, nodes.collect()),
            ] {
                *own = par::concat(vec![first, std::mem::take(own)]);
            }
        }
        let adjacency = Arc::new(Adjacency::new(edges.types.clone(), &{ lists }));
        Self {
            adjacency,
            relations,
            directions,
            features: edge_features(data, edges, &included),
            times: times
                .map_or(Vec::new(), |times| par::map(included.len(), |at| times[included[at] as usize])),
            edges: included,
            postponed: 0,
        }
    }

    /// Lets each node see the edges up to its own time, whatever the horizon. Nothing later than an
    /// example reaches it that way either, since an edge is no earlier than its ends. Without this, a
    /// node newer than its snapshot would have no edges at all.
    pub fn with_own_past(mut self, node_times: &[f64]) -> Self {
        self.postponed = self.edges.len() as u32;
        let adjacency = Arc::get_mut(&mut self.adjacency).expect("it is not shared yet");
        let starts = par::map(node_times.len() + 1, |node| {
            adjacency.entries.offsets[adjacency.segments.offsets[node] as usize]
        });
        par::for_lists(&starts, &mut adjacency.entries.items, |nodes, mut entries| {
            for node in nodes {
                let last = self.times.partition_point(|&edge| edge <= node_times[node]) as u32;
                let own = entries.split_off_mut(..span(&starts, node).len()).expect("the lists fit");
                own.iter_mut().filter(|entry| entry.id > last).for_each(|entry| entry.id += self.postponed);
            }
        });
        adjacency.edge_ids += self.postponed;
        self.features = self.features.map(|features| {
            let values = [features.values(), &features.values()[features.cols()..]].concat();
            Matrix::new(values, 2 * features.rows() - 1, features.cols())
        });
        self
    }

    /// The horizon that shows the edges before `time`, or up to it if `inclusive`.
    pub fn horizon(&self, time: f64, inclusive: bool) -> u32 {
        self.postponed
            + 1
            + self.times.partition_point(|&edge| edge < time || inclusive && edge == time) as u32
    }

    /// The edges that are not held out.
    pub fn edges(&self) -> &[u32] {
        &self.edges
    }

    /// Frees [`Messages::edges`], which [`Messages::edge`] and [`Messages::ids`] need too.
    pub fn forget_edges(&mut self) {
        self.edges = Vec::new();
    }

    /// The edge with this id, unless it is a loop.
    pub fn edge(&self, id: u32) -> Option<u32> {
        (id != LOOP).then(|| self.edges[(id as usize - 1) % self.edges.len()])
    }

    /// The id of each of `count` edges, with [`LOOP`] for those left out.
    pub fn ids(&self, count: usize) -> Vec<u32> {
        par::scatter(count, self.edges.len(), |range| range.map(|at| (self.edges[at], at as u32 + 1)))
    }

    /// A node's edges, not counting its loop.
    pub fn degree(&self, node: u32) -> usize {
        let incoming = self.adjacency.incoming(node);
        let segments = self.adjacency.segments.range(node as usize);
        incoming.len() - segments.filter(|&segment| self.adjacency.entries.get(segment)[0].id == LOOP).count()
    }
}

fn edge_features(data: &Dataset, edges: &Edges, included: &[u32]) -> Option<Matrix> {
    let cols = data.relations.iter().filter_map(|relation| Some(relation.features.as_ref()?.cols())).max()?;
    let mut values = vec![0.0; (included.len() + 1) * cols];
    values[cols..]
        .par_chunks_mut(cols.max(1))
        .zip(included)
        .for_each(|(values, &edge)| edges.copy_features(data, edge, values));
    (cols > 0).then(|| Matrix::new(values, included.len() + 1, cols))
}

impl Edges {
    /// Writes the edge's features, if it has any, to the start of `to`.
    pub fn copy_features(&self, data: &Dataset, edge: u32, to: &mut [f32]) {
        if let Some(features) = &data.relations[self.relation_of(edge)].features {
            let (row, cols) = (self.rows.items[edge as usize] as usize, features.cols());
            to[..cols].copy_from_slice(&features.values()[row * cols..][..cols]);
        }
    }
}
