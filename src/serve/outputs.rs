//! Links, labels and vectors, handed over a part at a time so that memory stays bounded.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};

use super::{Question, Served};
use crate::config::TaskKind;
use crate::error::{Error, Result};
use crate::graph::Lists;
use crate::nn::{End, Pass};
use crate::task::link::{Link, Query, candidates};
use crate::task::{Head, labelled};

/// Examples × the wider of the outputs and the hidden state, at a time.
const MOST_VALUES: usize = 1 << 26;
/// Graphs share no edge, so a part of them costs no more than its share.
const GRAPHS: usize = 1 << 12;

impl Served<'_> {
    /// Whether any of these nodes lacks its learned vector, or `None` if no node can.
    pub fn is_cold(&self, nodes: &[u32]) -> Option<bool> {
        self.cold.as_ref().map(|cold| nodes.iter().any(|&node| cold.contains(node)))
    }

    pub(super) fn link(&self, pair: (usize, u32, u32)) -> Link {
        Link::within_types(self.model.problem, pair)
    }

    fn queries(&self, asked: &[(usize, End, Range<u32>)]) -> impl Iterator<Item = Query> {
        asked.iter().cloned().flat_map(move |(relation, end, nodes)| {
            nodes.map(move |node| self.link((relation, node, node)).ask(end).0)
        })
    }

    /// In a link task: the pairs with their scores, or the `top` new links of each node, best first.
    pub fn links(
        &self,
        question: &Question,
        top: usize,
        mut visit: impl FnMut(Link, f32) -> Result<()>,
    ) -> Result<()> {
        let Head::Link(head) = &self.model.head else { unreachable!("the task is of links") };
        let Question::Around(asked) = question else {
            let links: Vec<_> = question.pairs().iter().map(|&pair| self.link(pair)).collect();
            let scores = head.scores(&self.model, &links, &[])?;
            return links.into_iter().zip(scores).try_for_each(|(link, score)| visit(link, score));
        };
        head.best_new(&self.model, self.queries(asked), top, |Query { relation, end, anchor }, answers| {
            answers.iter().try_for_each(|&(answer, score)| {
                let (src, dst) = if end == End::Dst { (anchor, answer) } else { (answer, anchor) };
                visit(Link::new(relation, src, dst), score)
            })
        })
    }

    /// In a labelled task: the examples that the question is about, in its order.
    pub fn examples(&self, question: &Question) -> Result<Vec<u32>> {
        let problem = self.model.problem;
        let rows =
            || problem.targets.iter().flat_map(|&at| problem.edges.rows.range(at)).map(|edge| edge as u32);
        let link = |edge| Link::of(problem, edge);
        let either_way = |link: Link| [link].into_iter().chain(link.mirror(problem));
        let pairs = match question {
            Question::Examples(examples) => return Ok(examples.clone()),
            Question::Around(asked) => {
                // Every node in every relation would be far more queries than there are rows.
                let (whole, some): (Vec<_>, Vec<_>) =
                    asked.iter().cloned().partition(|(relation, end, nodes)| {
                        let anchors = if *end == End::Dst { End::Src } else { End::Dst };
                        nodes.len() == candidates(problem, *relation, anchors).len()
                    });
                let whole: HashSet<_> = whole.into_iter().map(|(relation, end, _)| (relation, end)).collect();
                let some: HashSet<_> = self.queries(&some).map(|q| (q.relation, q.end, q.anchor)).collect();
                let is_asked = |link: Link| {
                    [(End::Dst, link.src), (End::Src, link.dst)].into_iter().any(|(end, anchor)| {
                        whole.contains(&(link.relation, end)) || some.contains(&(link.relation, end, anchor))
                    })
                };
                return Ok(rows().filter(|&edge| either_way(link(edge)).any(is_asked)).collect());
            }
            Question::Pairs(pairs) => pairs,
        };
        let key = |link: Link| (link.relation, link.src, link.dst);
        let mut found: HashMap<_, _> = pairs.iter().map(|&pair| (key(self.link(pair)), Vec::new())).collect();
        for edge in rows() {
            let mut own: Vec<_> = either_way(link(edge)).map(key).collect();
            // Without features, each pair has a silent row that is written its way round.
            own.truncate(if problem.data.relations[own[0].0].features.is_some() { 2 } else { 1 });
            own.dedup();
            own.iter().for_each(|key| found.get_mut(key).into_iter().for_each(|rows| rows.push(edge)));
        }
        let mut examples = Vec::new();
        for link in pairs.iter().map(|&pair| self.link(pair)) {
            let (rows, relation) = (&found[&key(link)], &problem.data.relations[link.relation]);
            if rows.is_empty() {
                let (src, dst, name) = (problem.id_of(link.src), problem.id_of(link.dst), &relation.name);
                return Err(Error::input(format!(
                    "`{name}` has no row from {src:?} to {dst:?}, so its features are unknown"
                ))
                .hint("name tables that have the row with --data CONFIG"));
            }
            examples.extend(&rows[if relation.features.is_some() { 0 } else { rows.len() - 1 }..]);
        }
        Ok(examples)
    }

    pub(super) fn labelled(&self) -> &labelled::Head {
        let Head::Labelled(head) = &self.model.head else { unreachable!("the task has labels") };
        head
    }

    /// The nodes that an example is read from.
    pub fn seeds(&self, example: u32) -> Vec<u32> {
        labelled::Head::seeds(self.model.problem, &[example]).items
    }

    pub(super) fn calibrated(&self, mut outputs: Vec<f32>) -> Vec<f32> {
        self.calibration.iter().for_each(|calibration| calibration.apply(&mut outputs));
        outputs
    }

    /// Each example with its calibrated probabilities, or its numbers.
    pub fn labels(&self, examples: &[u32], mut visit: impl FnMut(u32, &[f64]) -> Result<()>) -> Result<()> {
        let (truth, hidden) = (self.model.problem.labels(), self.model.problem.config.model.hidden);
        let cols = truth.names.len();
        for part in examples.chunks((MOST_VALUES / cols.max(hidden)).max(1)) {
            let mut distinct = part.to_vec();
            distinct.sort_unstable();
            distinct.dedup();
            let outputs = self.calibrated(self.labelled().predict(&self.model, &distinct, false)?);
            for &example in part {
                let row = distinct.partition_point(|&other| other < example);
                visit(example, &truth.interpret(&outputs[row * cols..][..cols]))?;
            }
        }
        Ok(())
    }

    /// What the last layer makes of each node of these types, in order.
    pub fn node_vectors(
        &self,
        types: Range<usize>,
        mut visit: impl FnMut(u32, &[f32]) -> Result<()>,
    ) -> Result<()> {
        self.model.require_vectors()?;
        let (model, bounds) = (&self.model, &self.model.problem.edges.types);
        let (nodes, mut pass) = (bounds[types.start]..bounds[types.end], Pass::new(&model.weights, None));
        let request = model.encoder.request(Lists::one(nodes.clone().collect()));
        let (batch, level) = model.encode(&mut pass, request, false)?;
        let values = model.ops().download(&pass.gather(level, &batch.seeds)?)?;
        nodes
            .zip(values.chunks_exact(model.problem.config.model.hidden))
            .try_for_each(|(node, row)| visit(node, row))
    }

    /// Each graph's pooled vector, in order.
    pub fn graph_vectors(&self, mut visit: impl FnMut(u32, &[f32]) -> Result<()>) -> Result<()> {
        let (model, problem) = (&self.model, self.model.problem);
        assert_eq!(problem.kind(), TaskKind::Graph);
        for part in (0..problem.members.count() as u32).collect::<Vec<_>>().chunks(GRAPHS) {
            let (mut pass, seeds) = (Pass::new(&model.weights, None), labelled::Head::seeds(problem, part));
            let vectors =
                self.labelled().vectors(model, &mut pass, part, model.encoder.request(seeds), false)?;
            let values = model.ops().download(&vectors)?;
            part.iter()
                .zip(values.chunks_exact(vectors.cols))
                .try_for_each(|(&graph, row)| visit(graph, row))?;
        }
        Ok(())
    }
}
