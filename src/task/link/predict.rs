//! Scores for whoever uses a trained model: of given links, and of each query's best new ones.

use super::{Head, Known, Link, Query, candidates};
use crate::error::Result;
use crate::graph::Lists;
use crate::nn::{End, Pass};
use crate::ops::Candidates;
use crate::sample::Request;
use crate::task::Model;

/// Queries or links at a time, and answers held at a time. They bound the memory.
const CHUNK: usize = 1 << 14;
const MOST_ANSWERS: usize = 1 << 22;

impl Head<'_> {
    /// The links' scores, without the edges whose ids are `hidden`.
    pub fn scores(&self, model: &Model, links: &[Link], hidden: &[u32]) -> Result<Vec<f32>> {
        let mut scores = self
            .decoder
            .as_ref()
            .map_or(Ok(vec![0.0; links.len()]), |_| self.decoded(model, links, hidden))?;
        if let Some(paths) = &self.paths {
            scores
                .iter_mut()
                .zip(self.path_scores(paths, model, links, hidden)?)
                .for_each(|(score, more)| *score += more);
        }
        Ok(scores)
    }

    fn decoded(&self, model: &Model, links: &[Link], hidden: &[u32]) -> Result<Vec<f32>> {
        let mut ends: Vec<_> = links.iter().flat_map(|link| [link.src, link.dst]).collect();
        ends.sort_unstable();
        ends.dedup();
        let request = Request { hidden: hidden.into(), ..model.encoder.request(Lists::one(ends.clone())) };
        let (ops, mut pass) = (model.ops(), Pass::new(&model.weights, None));
        let (batch, level) = model.encode(&mut pass, request, false)?;
        let vectors = pass.gather(level, &batch.seeds)?;
        let row = |node: u32| ends.partition_point(|&other| other < node) as u32;

        let mut scores = Vec::with_capacity(links.len());
        for links in links.chunks(CHUNK) {
            let query = |link: &Link| Query { relation: link.relation, end: End::Dst, anchor: row(link.src) };
            let asked = self.ask(model, &vectors, &links.iter().map(query).collect::<Vec<_>>())?;
            let answers = pass.rows(links.iter().map(|link| row(link.dst)).collect())?;
            scores.extend(ops.download(&ops.dot(
                &mut pass.tape,
                asked,
                vectors.clone(),
                Some((&answers, 1)),
            )?)?);
        }
        Ok(scores)
    }

    /// Shows `visit` each query with its `count` best answers and their scores, in order. It offers no
    /// known edge, no row that `where` turned away, and a node to itself only in a relation with loops.
    pub fn best_new(
        &self,
        model: &Model,
        mut queries: impl Iterator<Item = Query>,
        count: usize,
        mut visit: impl FnMut(Query, &[(u32, f32)]) -> Result<()>,
    ) -> Result<()> {
        let (problem, vectors) = (self.problem, self.vectors(model, u32::MAX, false)?);
        let (edges, relations) = (&problem.edges, &problem.data.relations);
        let has_loops: Vec<_> = (0..relations.len())
            .map(|at| edges.rows.range(at).any(|e| edges.src[e] == edges.dst[e]))
            .collect();
        let size = (MOST_ANSWERS / count.clamp(1, problem.graph.adjacency.nodes().max(1))).clamp(1, CHUNK);
        let mut next =
            || Some(queries.by_ref().take(size).collect::<Vec<_>>()).filter(|part| !part.is_empty());
        let Some(first) = next() else { return Ok(()) };
        let known = self.not_new((first.len() < size).then_some(&first));

        for part in [first].into_iter().chain(std::iter::from_fn(next)) {
            let mut rivals = Candidates::default();
            for &query in &part {
                let (range, mut excluded) =
                    (candidates(problem, query.relation, query.end), known.answers(query).to_vec());
                if let Err(at) = excluded.binary_search(&query.anchor)
                    && range.contains(&query.anchor)
                    && !has_loops[query.relation]
                {
                    excluded.insert(at, query.anchor);
                }
                rivals.ranges.push(range);
                rivals.excluded.push(excluded);
            }
            let best = match (&self.paths, &vectors) {
                (Some(paths), _) => {
                    self.top_by_paths(paths, model, vectors.as_ref(), &part, &rivals, count)?
                }
                (None, vectors) => {
                    let vectors = vectors.as_ref().expect("a model without paths has a decoder");
                    model.ops().top(&self.ask(model, vectors, &part)?, vectors, &rivals, count)?
                }
            };
            part.iter().zip(best.iter()).try_for_each(|(&query, answers)| visit(query, answers))?;
        }
        Ok(())
    }

    /// The rows of the target relations, whether they count as edges or not. If all the queries are
    /// known beforehand, it has only their anchors' rows.
    fn not_new(&self, only: Option<&Vec<Query>>) -> Known {
        let problem = self.problem;
        let nodes = problem.graph.adjacency.nodes();
        let anchors = only.map(|all| crate::graph::BitSet::of(nodes, all.iter().map(|query| query.anchor)));
        let rows = problem.targets.iter().flat_map(|&relation| {
            let (own, first) =
                (&problem.data.relations[relation], |end| candidates(problem, relation, end).start);
            let [from, to] = [End::Src, End::Dst].map(first);
            let pairs =
                own.src.iter().copied().zip(own.dst.iter().copied()).chain(own.rejected.iter().copied());
            pairs.map(move |(src, dst)| Link::new(relation, from + src, to + dst))
        });
        let is_asked =
            |link: &Link| anchors.as_ref().is_none_or(|set| set.contains(link.src) || set.contains(link.dst));
        Known::new(problem, rows.filter(is_asked))
    }
}
