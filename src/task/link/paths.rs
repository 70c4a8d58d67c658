//! Links scored by the paths between their nodes, with the decoder's score added if there is one.

use rayon::prelude::*;

use super::queries::{Questions, Replies};
use super::{Head, Link, Query, candidates};
use crate::config::{Config, SplitBy};
use crate::error::Result;
use crate::graph::Lists;
use crate::nn::{End, Pass, Paths};
use crate::ops::cpu::count_rivals;
use crate::ops::{Standing, Tensor};
use crate::random::Key;
use crate::sample::{Frontier, Limits, Reach, Start, View, describe};
use crate::task::{Model, Problem};

/// Edges in the frontiers of the queries that are evaluated at a time, and scores held for them.
const EDGES_AT_A_TIME: usize = 1 << 18;
const SCORES_AT_A_TIME: usize = 1 << 24;

pub(super) fn view<'a>(problem: &'a Problem, hidden: &[u32], horizon: u32) -> View<'a> {
    let ends = |&id: &u32| {
        let link = Link::of(problem, problem.graph.edge(id)?);
        let [forward, reverse] = problem.graph.directions[link.relation];
        Some((id, [(link.dst, forward), (link.src, reverse)]))
    };
    View::new(&problem.graph.adjacency, &hidden.iter().filter_map(ends).collect::<Vec<_>>(), horizon)
}

pub(super) fn limits(problem: &Problem) -> Limits {
    let Config { model, task, .. } = &problem.config;
    // Timed answers each have a moment of their own, so they can't share a wide frontier.
    let widens = task.split_by.is_none_or(|by| by == SplitBy::Random);
    Limits { hops: model.path_hops, budget: model.path_budget, widens }
}

/// As in evaluation, where a query's frontier is the same every time.
pub(super) fn start(problem: &Problem, query: Query, horizon: u32) -> Start {
    // An edge's destination finds its source among its own incoming edges.
    let [forward, reverse] = problem.graph.directions[query.relation];
    Start {
        anchor: query.anchor,
        relations: if query.end == End::Dst { [reverse, forward] } else { [forward, reverse] },
        candidates: candidates(problem, query.relation, query.end),
        horizon,
        answers: Vec::new(),
        rivals: [0; 2],
        key: Key::new(query.anchor.into()),
    }
}

impl Head<'_> {
    /// The frontier of the paths to each query's answer, and its rows' scores.
    pub(super) fn explore(
        &self,
        paths: &Paths,
        pass: &mut Pass,
        view: &View,
        asked: &[(Query, u32)],
    ) -> Result<(Frontier, Tensor)> {
        let of = |&(query, answer): &(Query, u32)| {
            (Start { answers: vec![answer], ..start(self.problem, query, u32::MAX) }, query.kind())
        };
        let (starts, kinds): (Vec<_>, Vec<_>) = asked.iter().map(of).unzip();
        let frontier = Frontier::new(view, &starts, limits(self.problem));
        let scores = paths.forward(pass, &frontier, &kinds)?;
        Ok((frontier, scores))
    }

    /// The paths' part of some scores.
    fn weighed(&self, model: &Model, scores: &Tensor) -> Result<Vec<f32>> {
        let weight = self.problem.config.model.path_weight.unwrap_or(1.0) as f32;
        Ok(model.ops().download(scores)?.into_iter().map(|score| weight * score).collect())
    }

    /// `each(query, its candidates' scores)` for every query, each with its own horizon. `vectors` are
    /// those of all the nodes.
    pub(super) fn with_all_scores<T: Send>(
        &self,
        paths: &Paths,
        model: &Model,
        vectors: Option<&Tensor>,
        view: &View,
        (queries, horizons): (&[Query], &[u32]),
        each: impl Fn(usize, &mut [f32]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (ops, nodes, limits) = (model.ops(), view.graph.nodes(), limits(self.problem));
        let at_a_time = (EDGES_AT_A_TIME / (limits.hops * limits.budget))
            .clamp(16, 256)
            .min(SCORES_AT_A_TIME / nodes + 1);
        // What the unreached score depends on the relation and the end, so those go together.
        let mut order: Vec<_> = (0..queries.len()).collect();
        order.sort_by_key(|&at| queries[at].kind());
        let mut results = Vec::with_capacity(queries.len());
        for mut same in order.chunk_by(|&a, &b| queries[a].kind() == queries[b].kind()) {
            let start = |&at: &usize| start(self.problem, queries[at], horizons[at]);
            let (Start { relations, candidates, .. }, kind) = (start(&same[0]), queries[same[0]].kind());
            let mut unreached = Vec::with_capacity(candidates.len());
            for first in candidates.clone().step_by(EDGES_AT_A_TIME) {
                let nodes = first..candidates.end.min(first.saturating_add(EDGES_AT_A_TIME as u32));
                let traits: Vec<_> =
                    nodes.into_par_iter().map(|node| describe(view, relations, node)).collect();
                let scores =
                    paths.unreached(&mut Pass::new(&model.weights, None), traits.as_flattened(), kind)?;
                unreached.extend(self.weighed(model, &scores)?);
            }
            while !same.is_empty() {
                let mut room = at_a_time as i64;
                let fits = |start: &Start| {
                    let before = room;
                    room -= i64::from(start.breadth(view, limits));
                    before > 0
                };
                let starts: Vec<_> = same.iter().map(start).take_while(fits).collect();
                let part = same.split_off(..starts.len()).expect("they were taken from it");
                let (frontier, mut pass) =
                    (Frontier::new(view, &starts, limits), Pass::new(&model.weights, None));
                let by_row =
                    self.weighed(model, &paths.forward(&mut pass, &frontier, &vec![kind; part.len()])?)?;
                let decode = |vectors: &Tensor| {
                    let asked =
                        self.ask(model, vectors, &part.iter().map(|&at| queries[at]).collect::<Vec<_>>())?;
                    ops.download(&ops.dot(&mut pass.tape, asked, vectors.clone(), None)?)
                };
                let decoded = vectors.map(decode).transpose()?;
                let one = |scores: &mut Vec<f32>, (at, reach): (usize, &Reach)| {
                    scores.clone_from(&unreached);
                    let rows = reach.nodes.iter().zip(frontier.rows.get(at));
                    for (node, &row) in rows.filter(|(node, _)| candidates.contains(node)) {
                        scores[(node - candidates.start) as usize] = by_row[row as usize];
                    }
                    if let Some(decoded) = &decoded {
                        let own = &decoded[at * nodes + candidates.start as usize..];
                        scores.iter_mut().zip(own).for_each(|(score, more)| *score += more);
                    }
                    (part[at], each(part[at], scores))
                };
                results.par_extend(frontier.reaches.par_iter().enumerate().map_init(Vec::new, one));
            }
        }
        results.sort_by_key(|(at, _)| *at);
        Ok(results.into_iter().map(|(_, result)| result).collect())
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
        let replies = self.with_all_scores(
            paths,
            model,
            vectors,
            &view(self.problem, &[], part.horizon),
            (&part.queries, &part.horizons),
            reply,
        )?;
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
            .with_all_scores(
                paths,
                model,
                vectors,
                &view(self.problem, &[], u32::MAX),
                (queries, &vec![u32::MAX; queries.len()]),
                best,
            )?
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
        let (view, mut scores) = (view(self.problem, hidden, u32::MAX), Vec::with_capacity(links.len()));
        for links in links.chunks(256) {
            let asked: Vec<_> = links.iter().map(|link| link.ask(End::Dst)).collect();
            let (frontier, by_row) =
                self.explore(paths, &mut Pass::new(&model.weights, None), &view, &asked)?;
            let (by_row, reaches) =
                (self.weighed(model, &by_row)?, frontier.reaches.iter().zip(frontier.rows.iter()));
            scores.extend(reaches.map(|(reach, rows)| by_row[rows[reach.answer()] as usize]));
        }
        Ok(scores)
    }
}
