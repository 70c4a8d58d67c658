//! The adjacency against a plain list of messages.

use std::collections::BTreeSet;

use super::{Adjacency, EdgeList, LOOP};
use crate::random::Key;

/// One direction of one edge. The fields are in the adjacency's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message {
    pub dst: u32,
    pub relation: u32,
    pub id: u32,
    pub src: u32,
}

pub struct Plain {
    pub types: Vec<u32>,
    pub lists: Vec<EdgeList>,
    /// Sorted.
    pub messages: Vec<Message>,
    /// Each relation's reverse.
    pub reverses: Vec<u32>,
}

impl Plain {
    /// Has repeats, self-loops, a hub, an empty relation, a tiny one, an empty type and isolated nodes.
    pub fn random(seed: u64, scale: u32) -> Self {
        let (a, b) = (0..6 * scale, 7 * scale..10 * scale);
        let relations = [
            (&a, &a, 5, false),
            (&a, &b, 0, false),
            (&b, &a, 4, false),
            (&b, &b, 6, true),
            (&a, &(0..1), 4, false),
        ];
        let mut lists = Vec::new();
        for ((src, dst, density, undirected), at) in relations.into_iter().zip(0u32..) {
            let edges = 0..density * scale;
            let ends = |end, nodes: &std::ops::Range<u32>| {
                let key = Key::new(seed).with(at.into()).named(end);
                edges.clone().map(|edge| nodes.start + key.below(edge, nodes.len() as u32)).collect()
            };
            let ids = edges.clone().map(|edge| 1 + at + 5 * edge).collect();
            lists.push(EdgeList { src: ends("src", src), dst: ends("dst", dst), ids, undirected });
        }
        let (src, dst) = (vec![b.start, 0, b.start], vec![1, 2, 0]);
        lists.push(EdgeList {
            src,
            dst,
            ids: (1..4).map(|edge| 30 * scale + edge).collect(),
            undirected: true,
        });
        lists.push(EdgeList {
            ids: vec![LOOP; b.len()],
            src: b.clone().collect(),
            dst: b.collect(),
            undirected: true,
        });

        let (mut messages, mut reverses) = (BTreeSet::new(), Vec::new());
        for list in &lists {
            let forward = reverses.len() as u32;
            let reverse = forward + u32::from(!list.undirected);
            reverses.extend([reverse].into_iter().chain((!list.undirected).then_some(forward)));
            for ((&src, &dst), &id) in list.src.iter().zip(&list.dst).zip(&list.ids) {
                messages.insert(Message { dst, relation: forward, id, src });
                messages.insert(Message { dst: src, relation: reverse, id, src: dst });
            }
        }
        let types = [0, 7, 7, 10].map(|at| at * scale).into();
        Self { types, lists, messages: messages.into_iter().collect(), reverses }
    }

    pub fn adjacency(&self, threads: usize) -> Adjacency {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Adjacency::new(self.types.clone(), &self.lists))
    }
}

#[test]
fn holds_every_edge_and_its_reverse_in_order_on_any_number_of_threads() {
    for (seed, (scale, threads)) in
        [(1, 16), (4, 1), (13, 2), (500, 1), (500, 3), (500, 8)].into_iter().enumerate()
    {
        let plain = Plain::random(seed as u64, scale);
        let graph = plain.adjacency(threads);
        assert_eq!((graph.nodes(), graph.relations()), (10 * scale as usize, plain.reverses.len()));
        assert_eq!(graph.edge_ids, 1 + plain.messages.iter().map(|message| message.id).max().unwrap());

        let mut messages = Vec::new();
        for dst in 0..graph.nodes() as u32 {
            let before = messages.len();
            for segment in graph.segments.range(dst as usize) {
                let relation = graph.segments.items[segment];
                assert!(!graph.entries.get(segment).is_empty());
                for &entry in graph.entries.get(segment) {
                    assert!(graph.sources.range(relation as usize).contains(&(entry.source as usize)));
                    let src = graph.sender(entry);
                    let back = graph.source_segment[entry.source as usize] as usize;
                    assert!(graph.segments.range(src as usize).contains(&back));
                    assert_eq!(graph.segments.items[back], plain.reverses[relation as usize]);
                    messages.push(Message { dst, relation, id: entry.id, src });
                }
            }
            let incoming = graph.incoming(dst).iter().map(|entry| entry.id);
            assert!(incoming.eq(messages[before..].iter().map(|message| message.id)));
        }
        assert_eq!(messages, plain.messages);

        let sources: BTreeSet<_> = messages.iter().map(|message| (message.relation, message.src)).collect();
        let listed =
            graph.sources.iter().zip(0..).flat_map(|(nodes, r)| nodes.iter().map(move |&node| (r, node)));
        assert!(listed.eq(sources));
    }
}

#[test]
fn a_graph_may_have_no_edge_and_no_node() {
    for nodes in [0, 3] {
        let graph = Adjacency::new(vec![0, nodes], &[EdgeList::default()]);
        assert_eq!((graph.nodes(), graph.relations(), graph.entries.count()), (nodes as usize, 2, 0));
        assert!((0..nodes).all(|node| graph.incoming(node).is_empty()));
    }
}
