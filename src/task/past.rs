//! What a model was trained and validated on, so that a run which starts from it holds none of that out.
//!
//! An example is remembered by a hash of its ids, since the files and their order will have changed.
//!
//! Invariant: two examples that share a hash can only keep one out of the test split, never let one in.

use std::hint::black_box;

use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Problem;
use super::link::Link;
use crate::config::TaskKind;
use crate::data::{Dataset, Split};
use crate::graph::Edges;

/// The parts of an edge's print: its two nodes in either order, its relation, the ways it points, and
/// its time or else zero.
const PAIR: u64 = !0 << 24;
const RELATION: u64 = 0x3ff << 14;
const FORWARD: u64 = 1 << 13;
const BACKWARD: u64 = 1 << 12;
const TIME: u64 = 0xfff;
/// Examples whose nodes stay in the cache together.
const TOGETHER: usize = 512;

/// The prints of examples, with those of the runs that a run started from.
#[derive(Clone, Debug, Default)]
pub struct Past {
    pub trained: Vec<u64>,
    pub validated: Vec<u64>,
}

/// Works out the prints of one data set's examples.
struct Printer<'a> {
    data: &'a Dataset,
    edges: &'a Edges,
    /// Of every node in link and edge tasks, and otherwise of every example.
    ids: Vec<u64>,
    relations: Vec<u64>,
    on_edges: bool,
}

impl<'a> Printer<'a> {
    fn new(kind: TaskKind, data: &'a Dataset, edges: &'a Edges, targets: &[usize]) -> Self {
        let tables: Vec<_> = match (kind, &data.graphs) {
            (TaskKind::Graph, Some(graphs)) => vec![("", &graphs.ids)],
            (TaskKind::Node, _) => vec![(&data.nodes[targets[0]].name, &data.nodes[targets[0]].ids)],
            _ => data.nodes.iter().map(|nodes| (&*nodes.name, &nodes.ids)).collect(),
        };
        let mut ids = Vec::new();
        for (name, table) in tables {
            let seed = xxh3_64(name.as_bytes());
            ids.par_extend(
                (0..table.len() as u32)
                    .into_par_iter()
                    .map(|at| xxh3_64_with_seed(table.name(at).as_bytes(), seed)),
            );
        }
        let names = data.schema.relations.values();
        let relations = names.map(|relation| xxh3_64(relation.name.as_bytes()) & RELATION).collect();
        Self { data, edges, ids, relations, on_edges: matches!(kind, TaskKind::Link | TaskKind::Edge) }
    }

    fn link(&self, relation: usize, src: u32, dst: u32) -> u64 {
        let [src, dst] = [src, dst].map(|node| self.ids[node as usize]);
        let ways = match src < dst {
            _ if self.data.relations[relation].is_symmetric() => FORWARD | BACKWARD,
            true => FORWARD,
            false => BACKWARD,
        };
        let pair = [src.min(dst), src.max(dst)].map(u64::to_le_bytes);
        xxh3_64(pair.as_flattened()) & PAIR | self.relations[relation] | ways
    }

    fn prints(&self, examples: &[u32]) -> Vec<u64> {
        let touch = |examples: &[u32]| {
            // Fetched in a loop with nothing else to do, so that the cache misses overlap.
            let ends =
                |&edge: &u32| [&self.edges.src, &self.edges.dst].map(|end| end[edge as usize] as usize);
            let ends = examples.iter().filter(|_| self.on_edges).map(ends);
            black_box(ends.fold(0, |all, [src, dst]| all ^ self.ids[src] ^ self.ids[dst]));
        };
        let mut prints = vec![0; examples.len()];
        (prints.par_chunks_mut(TOGETHER), examples.par_chunks(TOGETHER)).into_par_iter().for_each(
            |(prints, own)| {
                touch(own);
                prints.iter_mut().zip(own).for_each(|(print, &example)| *print = self.print(example));
            },
        );
        prints
    }

    fn print(&self, example: u32) -> u64 {
        let (edges, at) = (self.edges, example as usize);
        if !self.on_edges {
            return self.ids[at];
        }
        let relation = edges.relation_of(example);
        let time =
            self.data.relations[relation].marks.time.as_ref().map_or(0, |times| {
                (xxh3_64(&times[edges.rows.items[at] as usize].to_le_bytes()) & TIME).max(1)
            });
        self.link(relation, edges.src[at], edges.dst[at]) | time
    }
}

/// Looks a data set's examples up in a sorted [`Past`].
pub(super) struct Recall<'a> {
    past: &'a Past,
    printer: Printer<'a>,
}

impl Past {
    pub fn of(problem: &Problem) -> Self {
        let printer = Printer::new(problem.kind(), &problem.data, &problem.edges, &problem.targets);
        let with = |own: &[u32], earlier: fn(&Self) -> &[u64]| {
            let mut prints = printer.prints(own);
            if let Some(origin) = &problem.origin {
                prints.extend(earlier(&origin.past));
                prints.par_sort_unstable();
                prints.dedup();
            }
            prints
        };
        // A link model learns from every edge that it sees, whether that is an example or not.
        let is_link = problem.kind() == TaskKind::Link;
        let trained = if is_link { problem.graph.edges() } else { problem.examples(Split::Train) };
        Self {
            trained: with(trained, |past| &past.trained),
            validated: with(problem.examples(Split::Valid), |past| &past.validated),
        }
    }

    pub(super) fn sort(&mut self) {
        self.trained.par_sort_unstable();
        self.validated.par_sort_unstable();
    }

    pub(super) fn recall<'a>(
        &'a self,
        kind: TaskKind,
        data: &'a Dataset,
        edges: &'a Edges,
        targets: &[usize],
    ) -> Recall<'a> {
        Recall { past: self, printer: Printer::new(kind, data, edges, targets) }
    }
}

impl Recall<'_> {
    /// The prints of the same node, graph or pair of nodes.
    fn kin<'p>(&self, prints: &'p [u64], print: u64) -> &'p [u64] {
        let part = if self.printer.on_edges { PAIR } else { !0 };
        let later = &prints[prints.partition_point(|&other| other < print & part)..];
        &later[..later.partition_point(|&other| other & part == print & part)]
    }

    /// The split of whatever a random split would deal out together with this example.
    pub fn split_of_group(&self, example: u32) -> Option<Split> {
        let print = self.printer.print(example);
        let splits = [(Split::Train, &self.past.trained), (Split::Valid, &self.past.validated)];
        splits.into_iter().find(|(_, prints)| !self.kin(prints, print).is_empty()).map(|(split, _)| split)
    }

    /// Whether this very example was trained on.
    pub fn was_trained(&self, example: u32) -> bool {
        self.knows(self.printer.print(example))
    }

    fn knows(&self, print: u64) -> bool {
        let is_same = |&old: &u64| {
            // A relation that is gone may be here under another name.
            let relation =
                (old ^ print) & RELATION == 0 || !self.printer.relations.contains(&(old & RELATION));
            let time = old & TIME == 0 || print & TIME == 0 || (old ^ print) & TIME == 0;
            old == print || relation && time && old & print & (FORWARD | BACKWARD) != 0
        };
        self.kin(&self.past.trained, print).iter().any(is_same)
    }
}

impl Problem {
    /// Tells whether a run that this one started from trained on a link.
    pub(super) fn inherited_links(&self) -> impl Fn(Link) -> bool {
        let past = self.origin.as_ref().map(|origin| &origin.past);
        let recall = past.map(|past| past.recall(self.kind(), &self.data, &self.edges, &self.targets));
        move |link| {
            recall.as_ref().is_some_and(|own| own.knows(own.printer.link(link.relation, link.src, link.dst)))
        }
    }
}
