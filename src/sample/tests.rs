//! Batches against a plain list of messages.

use std::collections::BTreeSet;

use super::*;
use crate::graph::adjacency_tests::{Message, Plain};
use crate::graph::{EdgeList, LOOP};

fn visible(request: &Request, id: u32) -> bool {
    id == LOOP || id < request.horizon && !request.hidden.contains(&id) && request.dropout.keeps(id)
}

/// A block's messages, given the nodes of the level `below` it, and the nodes of the level above.
fn decode(block: &Block, below: &[u32]) -> (Vec<Message>, Vec<u32>) {
    let above: Vec<_> = block.own.items.iter().map(|&row| below[row as usize]).collect();
    assert_eq!((block.destinations(), block.queries.items.len()), (above.len(), block.edges.count()));
    let (mut messages, mut outgoing) = (Vec::new(), vec![Vec::new(); block.sources.items.len()]);
    for (at, &dst) in above.iter().enumerate() {
        for segment in block.segments.range(at) {
            let (relation, query) = (block.segments.items[segment], block.segment_query[segment]);
            assert!(block.queries.range(relation as usize).contains(&(query as usize)));
            assert_eq!(below[block.queries.items[query as usize] as usize], dst);
            assert!(!block.edges.range(segment).is_empty());
            for edge in block.edges.range(segment) {
                let source = block.edges.items[edge] as usize;
                assert!(block.sources.range(relation as usize).contains(&source));
                let src = below[block.sources.items[source] as usize];
                messages.push(Message { dst, relation, id: block.edge_ids[edge], src });
                outgoing[source].push(Outgoing { edge: edge as u32, dst: at as u32, query });
            }
        }
    }
    assert!(outgoing.iter().all(|edges| !edges.is_empty()));
    assert_eq!(block.outgoing(), &outgoing.into_iter().collect());
    let mut groups = [&block.own, &block.sources, &block.queries].into_iter().flat_map(Lists::iter);
    assert!(groups.all(|rows| rows.is_sorted_by(|a, b| a < b)));
    (messages, above)
}

fn check_degrees(plain: &Plain, request: &Request, block: &Block, messages: &[Message]) {
    let count = |test: &dyn Fn(&Message) -> bool| {
        plain.messages.iter().filter(|m| test(m) && visible(request, m.id)).count() as f32
    };
    for segment in 0..block.edges.count() {
        for edge in block.edges.range(segment) {
            let Message { dst, relation, src, .. } = messages[edge];
            assert_eq!(block.segment_degree[segment], count(&|m| (m.dst, m.relation) == (dst, relation)));
            let source = block.edges.items[edge] as usize;
            assert_eq!(block.source_degree[source], count(&|m| (m.src, m.relation) == (src, relation)));
        }
    }
}

/// Each segment into `above` has all its visible edges, or those among `fanout` picks from its past.
fn check_edges(plain: &Plain, request: &Request, fanout: Option<u32>, above: &[u32], messages: &[Message]) {
    let taken: BTreeSet<_> = messages.iter().collect();
    let mut expected = 0;
    let segments = plain.messages.chunk_by(|a, b| (a.dst, a.relation) == (b.dst, b.relation));
    for segment in segments.filter(|segment| above.contains(&segment[0].dst)) {
        let past = segment.iter().filter(|m| m.id < request.horizon).count();
        let allowed = segment.iter().filter(|m| visible(request, m.id));
        let (found, unseen) = (allowed.clone().filter(|m| taken.contains(m)).count(), past - allowed.count());
        let picks = fanout.map_or(past, |fanout| past.min(fanout as usize));
        assert!(picks.saturating_sub(unseen) <= found && found <= picks, "{segment:?}");
        expected += found;
    }
    assert_eq!(messages.len(), expected, "an edge is hidden, in the future, made up or repeated");
}

fn check(plain: &Plain, graph: &Adjacency, request: &Request) {
    let batch = sample(graph, request);
    let whole_input = request.whole_output || request.whole_input && !request.fanouts.is_empty();
    assert_eq!((batch.inputs.is_none(), batch.blocks.len()), (whole_input, request.fanouts.len()));
    let all: Vec<_> = (0..graph.nodes() as u32).collect();
    let mut level = batch.inputs.as_ref().map_or(all.clone(), |inputs| {
        let of_type = inputs.iter().zip(&graph.types);
        of_type.flat_map(|(nodes, first)| nodes.items.iter().map(move |node| first + node)).collect()
    });
    for (at, (block, &fanout)) in batch.blocks.iter().zip(request.fanouts.iter().rev()).enumerate() {
        let (messages, above) = decode(block, &level);
        check_edges(plain, request, fanout, &above, &messages);
        if request.degrees {
            check_degrees(plain, request, block, &messages);
        }
        for (rows, bounds) in block.own.iter().zip(graph.types.windows(2)) {
            assert!(rows.iter().all(|&row| (bounds[0]..bounds[1]).contains(&level[row as usize])));
        }
        let needed: BTreeSet<_> = messages.iter().map(|m| m.src).chain(above.iter().copied()).collect();
        assert!(at == 0 && whole_input || needed.iter().eq(&level));
        level = above;
    }
    let nodes = |rows: &Lists| rows.items.iter().map(|&row| level[row as usize]).collect::<Vec<_>>();
    let candidates = request.negatives.as_ref().map(Negatives::candidates);
    assert_eq!(Lists { offsets: batch.seeds.offsets.clone(), items: nodes(&batch.seeds) }, request.seeds);
    assert_eq!(batch.candidates.as_ref().map(nodes), candidates);
    let wanted: BTreeSet<_> =
        request.seeds.items.iter().chain(candidates.iter().flatten()).copied().collect();
    assert_eq!(level, if request.whole_output { all } else { wanted.into_iter().collect() });
}

#[test]
fn every_layer_has_the_visible_edges_and_no_other() {
    let fanouts: [&[Option<u32>]; 6] = [
        &[],
        &[None],
        &[None; 9],
        &[Some(2), Some(1)],
        &[None, Some(3), None],
        &[None, None, None, None, None, None, None, Some(1), None],
    ];
    for seed in 0..3 {
        let plain = Plain::random(seed, 2 + 4 * seed as u32);
        let graph = plain.adjacency(1 + seed as usize);
        for (fanouts, options) in fanouts.into_iter().flat_map(|f| (0..128).map(move |options| (f, options)))
        {
            let (key, on) = (Key::new(seed).with(options), |bit: u64| options >> bit & 1 == 1);
            let draw = |name, count: u32, bound: u32| -> Vec<_> {
                (0..count).map(|at| key.named(name).below(at, bound)).collect()
            };
            let nodes = graph.nodes() as u32;
            let seeds =
                [draw("a", options as u32 % 5, nodes), Vec::new(), draw("b", options as u32 % 3, nodes)];
            let negatives =
                Negatives { answers: draw("c", 2, nodes), ranges: vec![0..nodes; 2], count: 2, key };
            let request = Request {
                batch: None,
                seeds: seeds.into_iter().collect(),
                negatives: on(0).then_some(negatives),
                fanouts: fanouts.into(),
                key,
                hidden: draw("hidden", if on(1) { graph.edge_ids / 3 } else { 0 }, graph.edge_ids),
                horizon: if on(2) { 1 + key.below(0, graph.edge_ids) } else { u32::MAX },
                dropout: if on(3) { Dropout::new(0.3, key) } else { Dropout::NONE },
                degrees: on(4),
                whole_input: on(5),
                whole_output: on(6),
            };
            check(&plain, &graph, &request);
        }
    }
}

#[test]
fn a_level_that_stops_growing_reuses_its_block() {
    let graph = Plain::random(0, 4).adjacency(1);
    let batch = sample(&graph, &Request::exact(Lists::one(vec![0]), 20));
    assert!(Arc::ptr_eq(&batch.blocks[0], &batch.blocks[1]));
    assert!(!Arc::ptr_eq(&batch.blocks[18], &batch.blocks[19]));
}

#[test]
fn a_batch_depends_on_its_key_and_not_on_the_threads() {
    let plain = Plain::random(0, 2_000);
    let on = |threads, seed| {
        let (graph, exact) =
            (plain.adjacency(threads), Request::exact(Lists::one((0..20_000).step_by(2).collect()), 2));
        let request =
            Request { fanouts: vec![Some(2); 2], key: Key::new(seed), hidden: (1..900).collect(), ..exact };
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| sample(&graph, &request))
    };
    assert!(on(1, 0) == on(5, 0));
    assert!(on(1, 0) != on(1, 1));
}

#[test]
fn negatives_are_even_over_their_range_and_never_the_answer() {
    let (answers, ranges) = (vec![10, 12, 14, 7], vec![10..15, 10..15, 10..15, 7..8]);
    let negatives = Negatives { answers, ranges, count: 4_000, key: Key::new(0) };
    let candidates = negatives.candidates();
    let rows: Vec<_> = candidates.chunks(4_001).collect();
    for (row, &answer) in rows[..3].iter().zip(&negatives.answers) {
        assert_eq!(row[0], answer);
        assert!(row[1..].iter().all(|node| (10..15).contains(node) && *node != answer));
        for node in (10..15).filter(|&node| node != answer) {
            assert!((900..1_100).contains(&row.iter().filter(|&&other| other == node).count()));
        }
    }
    assert_eq!(rows[3], [7; 4_001]);
}

#[test]
fn a_frontier_keeps_to_its_budget_and_to_the_visible_edges() {
    // Node 0 is a hub, and 1 - 2 - 3 is a chain that hangs off it.
    let (src, dst): (Vec<u32>, Vec<u32>) =
        (4..500).map(|leaf| (0, leaf)).chain([(0, 1), (1, 2), (2, 3), (1, 3)]).unzip();
    let last = src.len() as u32;
    let graph =
        Adjacency::new(vec![0, 500], &[EdgeList { src, dst, ids: (1..=last).collect(), undirected: true }]);
    let view = View::new(&graph, &[(last, [(1, 0), (3, 0)])], u32::MAX);
    assert_eq!([0, 1, 2, 3].map(|node| view.degree(node)), [497, 2, 2, 1]);

    let start = Start {
        anchor: 1,
        relations: [0, 0],
        candidates: 0..500,
        horizon: 0,
        answers: Vec::new(),
        rivals: [4, 2],
        key: Key::new(0),
    };
    let explore = |start: Start| {
        Frontier::new(&view, &[start], Limits { hops: 3, budget: 10, widens: true }).reaches.remove(0)
    };
    let edges = |reach: &Reach| reach.hops.iter().map(|hop| hop.edges.items.len()).collect::<Vec<_>>();
    let whole = explore(start.clone());
    assert_eq!(edges(&whole), [2, 10, 10]);
    assert!(whole.hops.iter().flat_map(|hop| &hop.edges.items).all(|&(_, id)| id != last));
    // The hub's own frontier is as wide as its answers are many.
    assert_eq!(edges(&explore(Start { anchor: 0, ..start.clone() }))[0], 310);

    // The chain is followed before the hub, and the anchor's known neighbours are no rivals.
    let cut = explore(Start { answers: vec![3], ..start });
    assert!(cut.answer() < cut.hops[1].edges.count() && cut.nodes.len() < whole.nodes.len() + 2);
    let entrants = cut.contests.get(0);
    assert!((3..=7).contains(&entrants.len()));
    assert!(entrants.iter().all(|&(state, _)| ![0, 2].contains(&cut.nodes[state as usize])));
}
