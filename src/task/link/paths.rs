//! Links scored by the paths between their nodes, with the decoder's score added if there is one.

use rayon::prelude::*;

use super::queries::{Questions, Replies};
use super::{Head, Link, Query, candidates};
use crate::config::{Count, Loss};
use crate::error::Result;
use crate::graph::Lists;
use crate::nn::{End, Pass, Paths};
use crate::ops::cpu::count_rivals;
use crate::ops::{Choices, Standing, Tensor};
use crate::random::Key;
use crate::sample::{Frontier, Limits, Negatives, Request, Start, View, describe};
use crate::task::{Model, Snapshot};

/// Edges in the frontiers of the queries that are evaluated at a time, and scores held for them.
const EDGES_AT_A_TIME: usize = 1 << 18;
const SCORES_AT_A_TIME: usize = 1 << 24;

impl Head<'_> {
    pub(super) fn view(&self, hidden: &[u32], horizon: u32) -> View<'_> {
        let (edges, graph) = (&self.problem.edges, &self.problem.graph);
        let ends =
            |&id: &u32| graph.edge(id).map(|edge| (id, [edges.src[edge as usize], edges.dst[edge as usize]]));
        View::new(&graph.adjacency, &hidden.iter().filter_map(ends).collect::<Vec<_>>(), horizon)
    }

    fn limits(&self) -> Limits {
        Limits { hops: self.problem.config.model.path_hops, budget: self.problem.config.model.path_budget }
    }

    /// As in evaluation, where a query's frontier is the same every time.
    pub(super) fn start(&self, query: Query, answer: Option<u32>) -> Start {
        // An edge's destination finds its source among its own incoming edges.
        let [forward, reverse] = self.problem.graph.directions[query.relation];
        let relations = if query.end == End::Dst { [reverse, forward] } else { [forward, reverse] };
        let candidates = candidates(self.problem, query.relation, query.end);
        Start {
            anchor: query.anchor,
            relations,
            candidates,
            answer,
            draws: 0,
            key: Key::new(query.anchor.into()),
        }
    }

    /// The frontier from `starts`, and its rows' scores.
    pub(super) fn explore(
        &self,
        paths: &Paths,
        pass: &mut Pass,
        view: &View,
        queries: &[Query],
        starts: &[Start],
    ) -> Result<(Frontier, Tensor)> {
        let frontier = Frontier::new(view, starts, self.limits());
        let scores = paths.forward(pass, &frontier, &queries.iter().map(Query::kind).collect::<Vec<_>>())?;
        Ok((frontier, scores))
    }

    /// Each answer competes with every candidate that a path reaches. The others are stood for by
    /// `negatives` draws, each of which counts in a softmax for its share of them.
    pub(super) fn train_paths(
        &self,
        paths: &Paths,
        model: &Model,
        pass: &mut Pass,
        (queries, answers): (&[Query], &[u32]),
        batch: &Snapshot,
        key: Key,
    ) -> Result<(Tensor, Choices)> {
        let (task, ops, count) = (&self.problem.config.task, pass.ops, queries.len());
        let draws = if let Count::Some(draws) = task.negatives { draws } else { u32::MAX };
        let start = |((&query, &answer), at): ((&Query, &u32), u64)| Start {
            draws,
            key: key.named("walks").with(at),
            ..self.start(query, Some(answer))
        };
        let starts: Vec<_> = queries.iter().zip(answers).zip(0..).map(start).collect();
        let view = self.view(&self.problem.hidden(&batch.examples), batch.horizon);
        let (frontier, by_row) = self.explore(paths, pass, &view, queries, &starts)?;

        // A query with fewer rivals than another repeats its answer, past the end of its range.
        let cols = frontier.walks.iter().map(|walk| walk.rivals.len()).max().unwrap_or(1);
        let (mut rows, mut nodes, mut shifts) = (Vec::new(), Vec::new(), Vec::new());
        for ((walk, own), start) in frontier.walks.iter().zip(frontier.rows.iter()).zip(&starts) {
            let states = walk
                .rivals
                .iter()
                .chain(std::iter::repeat(&walk.rivals[0]))
                .take(cols)
                .map(|&state| state as usize);
            let shift = if task.loss == Loss::Softmax {
                (start.candidates.len() as f32 / draws as f32).max(1.0).ln()
            } else {
                0.0
            };
            rows.extend(states.clone().map(|state| own[state]));
            nodes.extend(states.clone().filter(|_| self.decoder.is_some()).map(|state| walk.nodes[state]));
            shifts.extend(
                states
                    .enumerate()
                    .map(|(at, state)| if at > 0 && state >= walk.reached() { shift } else { 0.0 }),
            );
        }
        let (ones, rows) = (ops.upload(&vec![1.0; count], count, 1)?, pass.rows(rows)?);
        let mut terms = vec![
            ops.dot(&mut pass.tape, ones, by_row, Some((&rows, cols)))?,
            ops.upload(&shifts, count, cols)?,
        ];
        if self.decoder.is_some() {
            let listed = Negatives {
                ranges: nodes.iter().map(|&node| node..node + 1).collect(),
                answers: nodes,
                count: 0,
                key,
            };
            let request =
                Request { negatives: Some(listed), ..self.training_request(model, queries, batch, key) };
            terms.push(self.decode(model, pass, queries, request, cols)?);
        }
        let ranges = Some(frontier.walks.iter().map(|walk| 0..walk.rivals.len() as u32).collect());
        // An answer with no other edge could only teach that such nodes are answers: see `describe`.
        let weights =
            answers.iter().map(|&answer| f32::from(view.degree(answer) > 0) / count as f32).collect();
        Ok((pass.sum(terms)?, Choices { labels: vec![0; count], weights, ranges }))
    }

    /// `each(query, its candidates' scores)` for every query. `vectors` are those of all the nodes.
    pub(super) fn with_all_scores<T: Send>(
        &self,
        paths: &Paths,
        model: &Model,
        vectors: Option<&Tensor>,
        view: &View,
        queries: &[Query],
        each: impl Fn(usize, &mut [f32]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (ops, nodes, limits, mut results) =
            (model.ops(), view.graph.nodes(), self.limits(), Vec::with_capacity(queries.len()));
        let at_a_time = (EDGES_AT_A_TIME / (limits.hops * limits.budget))
            .clamp(16, 256)
            .min(SCORES_AT_A_TIME / nodes + 1);
        for same in queries.chunk_by(|a, b| a.kind() == b.kind()) {
            let Start { relations, candidates, .. } = self.start(same[0], None);
            let traits: Vec<_> =
                candidates.clone().flat_map(|node| describe(view, relations, node)).collect();
            let unreached = ops.download(&paths.unreached(
                &mut Pass::new(&model.weights, None),
                &traits,
                same[0].kind(),
            )?)?;
            for part in same.chunks(at_a_time) {
                let (starts, mut pass): (Vec<_>, _) = (
                    part.iter().map(|&query| self.start(query, None)).collect(),
                    Pass::new(&model.weights, None),
                );
                let (frontier, by_row) = self.explore(paths, &mut pass, view, part, &starts)?;
                let decode = |vectors: &Tensor| {
                    ops.download(&ops.dot(
                        &mut pass.tape,
                        self.ask(model, vectors, part)?,
                        vectors.clone(),
                        None,
                    )?)
                };
                let (by_row, decoded, first) =
                    (ops.download(&by_row)?, vectors.map(decode).transpose()?, results.len());
                let one = |scores: &mut Vec<f32>, (at, walk): (usize, &crate::sample::Walk)| {
                    scores.clone_from(&unreached);
                    for (node, &row) in walk
                        .nodes
                        .iter()
                        .zip(frontier.rows.get(at))
                        .filter(|(node, _)| candidates.contains(node))
                    {
                        scores[(node - candidates.start) as usize] = by_row[row as usize];
                    }
                    if let Some(decoded) = &decoded {
                        scores
                            .iter_mut()
                            .zip(&decoded[at * nodes + candidates.start as usize..])
                            .for_each(|(score, more)| *score += more);
                    }
                    each(first + at, scores)
                };
                results.par_extend(frontier.walks.par_iter().enumerate().map_init(Vec::new, one));
            }
        }
        Ok(results)
    }

    pub(super) fn reply_by_paths(
        &self,
        paths: &Paths,
        model: &Model,
        vectors: Option<&Tensor>,
        part: &Questions,
    ) -> Result<Replies> {
        let reply = |query: usize, scores: &mut [f32]| {
            let (first, excluded) =
                (part.candidates.ranges[query].start, part.candidates.excluded.get(query));
            let score = |node: u32| scores[(node - first) as usize];
            let duel = |at: usize| {
                [part.answers.items[at], part.decoys[at].unwrap_or(part.answers.items[at])].map(score)
            };
            let duels: Vec<_> = part.answers.range(query).map(duel).collect();
            let mut standings: Vec<_> = duels
                .iter()
                .map(|duel| Standing::uncounted(duel[0], scores.len() - excluded.len()))
                .collect();
            excluded.iter().for_each(|node| scores[(node - first) as usize] = f32::NAN);
            count_rivals(&mut standings, scores);
            standings.into_iter().zip(duels)
        };
        let replies =
            self.with_all_scores(paths, model, vectors, &self.view(&[], part.horizon), &part.queries, reply)?;
        let (standings, duels) = replies.into_iter().flatten().unzip();
        Ok(Replies { standings, duels })
    }

    /// As [`Backend::top`](crate::ops::Backend::top).
    pub(super) fn top_by_paths(
        &self,
        paths: &Paths,
        model: &Model,
        vectors: Option<&Tensor>,
        queries: &[Query],
        rivals: &crate::ops::Candidates,
        count: usize,
    ) -> Result<Lists<(u32, f32)>> {
        let best = |query: usize, scores: &mut [f32]| {
            let (first, mut best) = (rivals.ranges[query].start, crate::ops::cpu::Best::new(count));
            rivals.excluded.get(query).iter().for_each(|node| scores[(node - first) as usize] = f32::NAN);
            scores
                .chunks(512)
                .zip((first..).step_by(512))
                .for_each(|(scores, first)| best.offer(first, scores));
            best.finish()
        };
        Ok(self
            .with_all_scores(paths, model, vectors, &self.view(&[], u32::MAX), queries, best)?
            .into_iter()
            .collect())
    }

    /// The paths' part of these links' scores.
    pub(super) fn path_scores(
        &self,
        paths: &Paths,
        model: &Model,
        links: &[Link],
        hidden: &[u32],
    ) -> Result<Vec<f32>> {
        let (view, mut scores) = (self.view(hidden, u32::MAX), Vec::with_capacity(links.len()));
        for links in links.chunks(64) {
            let asked = links.iter().map(|link| link.ask(End::Dst));
            let (queries, starts): (Vec<_>, Vec<_>) =
                asked.map(|(query, answer)| (query, self.start(query, Some(answer)))).unzip();
            let (frontier, by_row) =
                self.explore(paths, &mut Pass::new(&model.weights, None), &view, &queries, &starts)?;
            let by_row = model.ops().download(&by_row)?;
            scores.extend(
                frontier
                    .walks
                    .iter()
                    .zip(frontier.rows.iter())
                    .map(|(walk, rows)| by_row[rows[walk.rivals[0] as usize] as usize]),
            );
        }
        Ok(scores)
    }
}
