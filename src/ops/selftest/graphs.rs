//! Seeded heterographs, the ways to sample them, and the cases that compare the batches themselves.

use std::sync::{Arc, LazyLock};

use super::{Size, Suite, Trial};
use crate::error::Result;
use crate::graph::{Adjacency, EdgeList, LOOP, Lists};
use crate::ops::{Batch, Rows, Tape};
use crate::random::{Dropout, Key};
use crate::sample::{Negatives, Request};

/// Candidates per answer.
pub const CANDIDATES: usize = 4;

/// All the edges of one relation end here.
const HUB: u32 = 0;

pub fn graph(size: Size) -> &'static Arc<Adjacency> {
    static SMALL: LazyLock<Arc<Adjacency>> = LazyLock::new(|| build([0, 24, 24, 34, 35], 70));
    static LARGE: LazyLock<Arc<Adjacency>> = LazyLock::new(|| build([0, 1_700, 1_700, 2_300, 2_301], 2_600));
    if size == Size::Large { &LARGE } else { &SMALL }
}

/// Four node types, of which the second has no node and the last has one. The last two nodes of the
/// first type have no edge. Ids are dealt out across the relations, as times would be.
fn build(types: [u32; 5], hub_edges: u32) -> Arc<Adjacency> {
    let (first, third) = (0..types[1] - 2, types[2]..types[3]);
    let relations = [
        (first.clone(), first.clone(), first.len() as u32, false),
        (first.clone(), third.clone(), 0, false),
        (first.clone(), HUB..HUB + 1, hub_edges, false),
        (third.clone(), first, third.len() as u32, false),
        (third.clone(), third.clone(), third.len() as u32, true),
        (third.clone(), types[3]..types[4], 5, false),
    ];
    let list = |((src, dst, edges, undirected), at): ((std::ops::Range<u32>, _, u32, _), u32)| {
        let ends = |name, nodes: std::ops::Range<u32>| {
            let key = Key::new(at.into()).named(name);
            (0..edges).map(|edge| nodes.start + key.below(edge, nodes.len() as u32)).collect()
        };
        let ids = (0..edges).map(|edge| 1 + at + 6 * (edge * hub_edges / edges)).collect();
        EdgeList { src: ends("src", src), dst: ends("dst", dst), ids, undirected }
    };
    let mut lists: Vec<_> = relations.into_iter().zip(0..).map(list).collect();
    let ids = vec![LOOP; third.len()];
    lists.push(EdgeList { src: third.clone().collect(), dst: third.collect(), ids, undirected: true });
    Arc::new(Adjacency::new(types.into(), &lists))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    All,
    Fanout,
    Hidden,
    Horizon,
    WholeInput,
    WholeOutput,
    /// Fanouts, hidden edges, a horizon and edge dropout together.
    Everything,
    /// Only seeds that have no edge.
    Isolated,
}

impl Sampling {
    pub const ALL: [Self; 8] = [
        Self::Everything,
        Self::All,
        Self::Fanout,
        Self::Hidden,
        Self::Horizon,
        Self::WholeInput,
        Self::WholeOutput,
        Self::Isolated,
    ];
}

/// Three lists of distinct seeds, the second empty. An empty trial has no seed at all.
pub fn request(t: &Trial, sampling: Sampling, layers: usize) -> Request {
    let graph = graph(t.shape.size);
    let isolated = graph.types[1] - 1;
    let mut seeds = match (t.shape.size, sampling) {
        (Size::Empty, _) => Vec::new(),
        (_, Sampling::Isolated) => vec![isolated, isolated - 1],
        _ => {
            let mut seeds = t.subsets(graph.nodes(), &[50]).items;
            seeds.retain(|node| ![HUB, isolated].contains(node));
            seeds.extend([isolated, HUB]);
            seeds
        }
    };
    seeds.sort_by_key(|&node| t.key("order").draw(node));
    let (few, rest) = seeds.split_at(seeds.len() / 3);
    let mut request = Request::exact([few, &[], rest].into_iter().map(<[u32]>::to_vec).collect(), layers);
    let has = |feature| sampling == feature || sampling == Sampling::Everything;
    request.key = t.key("sample");
    if has(Sampling::Fanout) {
        request.fanouts = [Some(40), Some(2), None].into_iter().cycle().take(layers).collect();
    }
    if has(Sampling::Hidden) {
        let ids = graph.edge_ids as usize;
        request.hidden = t.picks("hidden", ids / 5, ids - 1).into_iter().map(|id| id + 1).collect();
    }
    if has(Sampling::Horizon) {
        request.horizon = graph.edge_ids * 4 / 5;
    }
    if sampling == Sampling::Everything {
        request.dropout = Dropout::new(0.2, t.key("edge dropout"));
    }
    request.whole_input = sampling == Sampling::WholeInput;
    request.whole_output = sampling == Sampling::WholeOutput;
    request
}

/// Makes each seed an answer, with negatives of its own type.
pub fn with_negatives(t: &Trial, request: Request) -> Request {
    let (types, answers) = (&graph(t.shape.size).types, request.seeds.items.clone());
    let range = |&node: &u32| {
        let next = types.partition_point(|&first| first <= node);
        types[next - 1]..types[next]
    };
    let (ranges, count) = (answers.iter().map(range).collect(), CANDIDATES as u32 - 1);
    Request { negatives: Some(Negatives { answers, ranges, count, key: t.key("negatives") }), ..request }
}

pub fn sample(t: &Trial, request: &Request) -> Result<Batch> {
    t.backend.sample(&t.backend.graph(graph(t.shape.size))?, request)
}

pub fn cases(suite: &mut Suite) {
    for sampling in Sampling::ALL {
        let quick = sampling == Sampling::Everything;
        suite.add_if(quick, &format!("sample {sampling:?}"), move |t| batch(t, sampling));
    }
}

fn batch(t: &mut Trial, sampling: Sampling) -> Result<()> {
    let mut request = request(t, sampling, 1 + t.shape.heads % 5);
    // Seeds may repeat.
    request.seeds =
        request.seeds.iter().chain([request.seeds.get(0)]).map(<[u32]>::to_vec).collect::<Lists>();
    if sampling != Sampling::Isolated {
        request = with_negatives(t, request);
    }
    let (graph, batch) = (graph(t.shape.size), sample(t, &request)?);
    t.note_exact(
        "parts",
        [batch.inputs.is_some().into(), batch.candidates.is_some().into(), batch.blocks.len() as u32],
    );
    for rows in batch.inputs.iter().flatten() {
        read_rows(t, "inputs", rows, None)?;
    }
    for block in &batch.blocks {
        read_rows(t, "own", &block.own, Some(graph.types.len() - 1))?;
        read_rows(t, "sources", &block.sources, Some(graph.relations()))?;
        read_rows(t, "queries", &block.queries, Some(graph.relations()))?;
    }
    read_rows(t, "seeds", &batch.seeds, None)?;
    batch.candidates.iter().try_for_each(|rows| read_rows(t, "candidates", rows, None))
}

/// Reads row numbers, and which of the `groups` each is in, through the operations that use them.
fn read_rows(t: &mut Trial, name: &str, rows: &Rows, groups: Option<usize>) -> Result<()> {
    let (backend, nodes, tape) = (t.backend, graph(t.shape.size).nodes(), &mut Tape::default());
    let numbers =
        |count: usize| backend.upload(&(0..count).map(|at| at as f32).collect::<Vec<_>>(), count, 1);
    let whole = |values: Vec<f32>| values.into_iter().map(|value| value as u32);
    t.note_exact(name, whole(backend.download(&backend.gather(tape, numbers(nodes)?, rows)?)?));
    if let Some(groups) = groups {
        let ones = backend.upload(&vec![1.0; nodes], nodes, 1)?;
        let group = backend.scale(tape, ones, rows, numbers(groups)?, 1)?;
        t.note_exact(&format!("groups of {name}"), whole(backend.download(&group)?));
    }
    Ok(())
}
