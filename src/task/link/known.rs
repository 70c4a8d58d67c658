//! The answers that each query is known to have.

use super::{Link, Query};
use crate::graph::Lists;
use crate::nn::End;
use crate::par;
use crate::task::Problem;

pub struct Known {
    /// For each anchor, the [`Query::kind`] that each of its answers is to, in ascending order.
    kinds: Box<Lists>,
    answers: Vec<u32>,
    /// By relation. The two ends of such a one have the same answers, which are kept once.
    is_symmetric: Box<[bool]>,
}

fn kind(query: Query, is_symmetric: &[bool]) -> u32 {
    if is_symmetric[query.relation] { Query { end: End::Dst, ..query } } else { query }.kind()
}

impl Known {
    pub fn new(problem: &Problem, links: impl IntoIterator<Item = Link>) -> Self {
        let is_symmetric: Box<[_]> = problem.data.relations.iter().map(|own| own.is_symmetric()).collect();
        let nodes = problem.graph.adjacency.nodes();
        let links: Vec<_> =
            links.into_iter().map(|link| [link.relation as u32, link.src, link.dst]).collect();
        let asked = |&[relation, src, dst]: &[u32; 3]| {
            [(End::Dst, src, dst), (End::Src, dst, src)].map(|(end, anchor, answer)| {
                let kind = kind(Query { relation: relation as usize, end, anchor }, &is_symmetric);
                (anchor, u64::from(kind) << 32 | u64::from(answer))
            })
        };
        let all = Lists::par_group(nodes, links.len(), |own| links[own].iter().flat_map(asked)).sorted();
        drop(links);
        let distinct = |node: usize| all.get(node).chunk_by(|a, b| a == b).map(|run| run[0]);
        let half = |shift: u32| {
            par::flatten(nodes, |own| own.flat_map(distinct).map(move |both| (both >> shift) as u32))
        };
        let offsets = par::offsets(par::map(nodes, |node| distinct(node).count()));
        Self { kinds: Box::new(Lists { offsets, items: half(32) }), answers: half(0), is_symmetric }
    }

    /// In ascending order.
    pub fn answers(&self, query: Query) -> &[u32] {
        let (kind, kinds) = (kind(query, &self.is_symmetric), self.kinds.get(query.anchor as usize));
        let own = kinds.partition_point(|&other| other < kind)..kinds.partition_point(|&other| other <= kind);
        &self.answers[self.kinds.range(query.anchor as usize)][own]
    }

    pub fn has(&self, link: Link) -> bool {
        let (query, answer) = link.ask(End::Dst);
        self.answers(query).binary_search(&answer).is_ok()
    }
}
