//! Filtered ranking: each held-out link against every node of the right type, with all other known
//! edges left out and ties given their mean rank.

use super::baselines::Baseline;
use super::queries::{Questions, Replies, questions};
use super::{Head, Known, Link, Query, candidates, ranked_ends};
use crate::error::Result;
use crate::graph::Lists;
use crate::nn::{End, Pass};
use crate::ops::Tensor;
use crate::random::Key;
use crate::sample::Request;
use crate::task::evaluation::slices;
use crate::task::metrics::{auc_and_ap, defined, mean};
use crate::task::{Depth, Evaluation, Model, Problem, Scores, Slice};

/// Links × nodes that are ranked between epochs (a fraction of a second), and at the end (minutes).
const QUICK_BUDGET: usize = 200_000_000;
const FULL_BUDGET: usize = 50_000_000_000;
/// However large the graph, a sample has this many links.
const LEAST_LINKS: usize = 2000;
const TOP: usize = 10;

/// How one link fared.
#[derive(Clone, Copy, Default)]
struct Outcome {
    /// By [`End`].
    ranks: [Option<f64>; 2],
    score: f32,
    decoy: Option<f32>,
}

impl Head<'_> {
    /// Every node's vector, from the edges before `horizon`, unless the model has no decoder to read them.
    pub fn vectors(&self, model: &Model, horizon: u32, recurs: bool) -> Result<Option<Tensor>> {
        let request = Request { horizon, whole_output: true, ..model.encoder.request(Lists::default()) };
        let encode = |_| Ok(model.encode(&mut Pass::new(&model.weights, None), request, recurs)?.1);
        self.decoder.as_ref().map(encode).transpose()
    }

    /// The vectors whose inner products with `vectors` are these queries' scores.
    pub fn ask(&self, model: &Model, vectors: &Tensor, queries: &[Query]) -> Result<Tensor> {
        let mut pass = Pass::new(&model.weights, None);
        let anchors = pass.rows(queries.iter().map(|query| query.anchor).collect())?;
        let anchors = pass.gather(vectors.clone(), &anchors)?;
        self.queries(&mut pass, anchors, queries)
    }

    /// Scores links from elsewhere, given as (relation, src, dst) within their node types.
    pub fn evaluate_others(
        &self,
        model: &Model,
        others: &[(usize, u32, u32)],
        depth: Depth,
    ) -> Result<Evaluation> {
        let problem = self.problem;
        let link = |&other| Link::within_types(problem, other);
        let mut listed = std::collections::BTreeSet::new();
        let is_first = |link: &Link| listed.insert(link.canonical(problem));
        let mut links: Vec<_> = others.iter().map(link).filter(is_first).collect();
        let of = |edge: u32| Link::of(problem, edge);
        let trained = Known::new(problem, problem.graph.edges().iter().copied().map(of));
        let is_inherited = problem.inherited_links();
        let left_out = links.extract_if(.., |link| trained.has(*link) || is_inherited(*link)).count();
        let known =
            Known::new(problem, (0..problem.edges.count() as u32).map(of).chain(links.iter().copied()));
        Ok(Evaluation { left_out, ..self.evaluate_among(model, &known, &links, depth)? })
    }

    pub(in crate::task) fn evaluate(
        &self,
        model: &Model,
        links: &[Link],
        depth: Depth,
    ) -> Result<Evaluation> {
        let known = if depth == Depth::Quick { self.known_in_training() } else { self.known() };
        self.evaluate_among(model, known, links, depth)
    }

    fn evaluate_among(&self, model: &Model, known: &Known, all: &[Link], depth: Depth) -> Result<Evaluation> {
        let problem = self.problem;
        let (links, nodes) = (&affordable(problem, all, depth), problem.graph.adjacency.nodes());
        let questions = questions(problem, known, links);
        let snapshots = || questions.chunk_by(|a, b| a.horizon == b.horizon);
        let mut outcomes = vec![Outcome::default(); links.len()];
        for parts in snapshots() {
            let vectors =
                self.vectors(model, parts[0].horizon, depth == Depth::Quick && parts[0].horizon == u32::MAX)?;
            for part in parts {
                record(&mut outcomes, part, self.reply(model, vectors.as_ref(), part)?);
            }
        }

        let (ends, every): (_, Vec<_>) = (ranked_ends(problem), (0..links.len()).collect());
        let slice = |members: &[usize]| summarize(problem, links, &outcomes, members, ends);
        let sampled = (links.len() < all.len()).then(|| {
            format!(
                "{} of {} edges, those of a seeded sample of sources, each against all candidates",
                links.len(),
                all.len()
            )
        });
        let mut evaluation = Evaluation {
            examples: links.len(),
            sampled,
            metrics: slice(&every).metrics,
            ..Evaluation::default()
        };
        if depth < Depth::Full {
            return Ok(evaluation);
        }
        evaluation.by_relation = slices(
            links.len(),
            |at| links[at].relation,
            |relation| problem.data.relations[relation].name.clone(),
            slice,
        );
        let by_end = |&end: &End| {
            (
                if end == End::Dst { "dst" } else { "src" }.into(),
                summarize(problem, links, &outcomes, &every, &[end]),
            )
        };
        evaluation.by_end = ends.iter().map(by_end).collect();
        evaluation.split_by_degree(
            |at| problem.graph.degree(links[at].src).min(problem.graph.degree(links[at].dst)),
            slice,
        );
        for (name, baseline) in Baseline::ALL {
            let mut outcomes = vec![Outcome::default(); links.len()];
            for parts in snapshots() {
                let scorer = baseline.scorer(problem, parts[0].horizon);
                parts.iter().for_each(|part| record(&mut outcomes, part, scorer.reply(nodes, part)));
            }
            evaluation
                .baselines
                .insert(name.into(), summarize(problem, links, &outcomes, &every, ends).metrics);
        }
        if depth == Depth::Scores {
            evaluation.scores = scores(problem, links, &outcomes);
        }
        Ok(evaluation)
    }

    fn reply(&self, model: &Model, vectors: Option<&Tensor>, part: &Questions) -> Result<Replies> {
        if let Some(paths) = &self.paths {
            return self.reply_by_paths(paths, model, vectors, part);
        }
        let vectors = vectors.expect("a model without paths has a decoder");
        let (ops, asked, mut pass) =
            (model.ops(), self.ask(model, vectors, &part.queries)?, Pass::new(&model.weights, None));
        let standings = ops.rank(&asked, vectors, &part.candidates, &part.answers)?;
        // Both sides of a duel come from one operation, so that rounding favours neither.
        let owners =
            part.answers.iter().zip(0..).flat_map(|(answers, query)| answers.iter().map(move |_| query));
        let asked = pass.gather(asked, &pass.rows(owners.collect())?)?;
        let sides = part
            .answers
            .items
            .iter()
            .zip(&part.decoys)
            .flat_map(|(&answer, decoy)| [answer, decoy.unwrap_or(answer)]);
        let sides = pass.rows(sides.collect())?;
        let duels = ops.dot(&mut pass.tape, asked, vectors.clone(), Some((&sides, 2)))?;
        Ok(Replies { standings, duels: ops.download(&duels)?.as_chunks().0.to_vec() })
    }
}

/// As many of the links as the budget allows, keeping a source's links together.
fn affordable(problem: &Problem, links: &[Link], depth: Depth) -> Vec<Link> {
    let budget = if depth == Depth::Quick { QUICK_BUDGET } else { FULL_BUDGET };
    let most = (budget / problem.graph.adjacency.nodes().max(1)).max(LEAST_LINKS);
    let key = Key::new(problem.config.task.split_seed.unwrap_or(problem.config.seed)).named("ranked");
    let mut draws: Vec<_> = links.iter().map(|link| key.draw(link.src)).collect();
    let last = if links.len() > most { *draws.select_nth_unstable(most - 1).1 } else { u32::MAX };
    links.iter().copied().filter(|link| key.draw(link.src) <= last).collect()
}

fn record(outcomes: &mut [Outcome], part: &Questions, replies: Replies) {
    for (query, at) in part
        .queries
        .iter()
        .enumerate()
        .flat_map(|(i, query)| part.answers.range(i).map(move |at| (query, at)))
    {
        let (outcome, [score, decoy]) = (&mut outcomes[part.links[at]], replies.duels[at]);
        outcome.ranks[query.end as usize] = Some(replies.standings[at].rank());
        if outcome.decoy.is_none() {
            (outcome.score, outcome.decoy) = (score, part.decoys[at].map(|_| decoy));
        }
    }
}

fn summarize(
    problem: &Problem,
    links: &[Link],
    outcomes: &[Outcome],
    members: &[usize],
    ends: &[End],
) -> Slice {
    let asked = || members.iter().flat_map(|&at| ends.iter().map(move |&end| (at, end)));
    let over_ranks = |value: &dyn Fn(f64) -> f64| {
        mean(asked().filter_map(|(at, end)| outcomes[at].ranks[end as usize]).map(value))
    };
    let hits = |most: f64| over_ranks(&|rank| f64::from(rank <= most));
    // The duels are fought at one end only.
    let duels = members
        .iter()
        .filter(|_| ends[0] == ranked_ends(problem)[0])
        .filter_map(|&at| Some((outcomes[at].score, outcomes[at].decoy?)));
    let [auc, ap] =
        auc_and_ap(duels.flat_map(|(score, decoy)| [(score.into(), true), (decoy.into(), false)]));
    let [recall, ndcg] = per_source(links, outcomes, if ends.contains(&End::Dst) { members } else { &[] });
    let ranking = [
        ("mrr", over_ranks(&f64::recip)),
        ("hits@1", hits(1.0)),
        ("hits@3", hits(3.0)),
        ("hits@10", hits(10.0)),
    ];
    Slice {
        examples: members.len(),
        candidates: Some(
            mean(asked().map(|(at, end)| candidates(problem, links[at].relation, end).len() as f64)).round()
                as usize,
        ),
        metrics: defined(ranking.into_iter().chain([
            ("auc", auc),
            ("ap", ap),
            ("recall@10", recall),
            ("ndcg@10", ndcg),
        ])),
    }
}

/// Recall and NDCG of the top ten destinations, averaged over each source and relation.
fn per_source(links: &[Link], outcomes: &[Outcome], members: &[usize]) -> [f64; 2] {
    let ranked = |&at: &usize| {
        Some(((links[at].relation, links[at].src), links[at].dst, outcomes[at].ranks[End::Dst as usize]?))
    };
    let mut ranked: Vec<_> = members.iter().filter_map(ranked).collect();
    // A destination that a source meets twice has one place in its list.
    ranked.sort_by_key(|&(source, dst, _)| (source, dst));
    ranked.dedup_by_key(|&mut (source, dst, _)| (source, dst));
    ranked.sort_by(|a, b| a.0.cmp(&b.0).then(a.2.total_cmp(&b.2)));
    let gain = |place: f64| (place + 1.0).log2().recip();
    let of_source = |own: &[(_, u32, f64)]| {
        // A filtered rank leaves out the source's other held-out links, which take places in one list.
        let places = own
            .iter()
            .enumerate()
            .map(|(before, &(.., rank))| rank + before as f64)
            .filter(|&place| place <= TOP as f64);
        let ideal: f64 = (1..=own.len().min(TOP)).map(|place| gain(place as f64)).sum();
        [
            places.clone().count() as f64 / own.len() as f64,
            places.map(gain).fold(0.0, |sum, gain| sum + gain) / ideal,
        ]
    };
    let sources: Vec<_> = ranked.chunk_by(|a, b| a.0 == b.0).map(of_source).collect();
    [0, 1].map(|metric| mean(sources.iter().map(|source| source[metric])))
}

fn scores(problem: &Problem, links: &[Link], outcomes: &[Outcome]) -> Scores {
    let row = |(link, outcome): (&Link, &Outcome)| {
        let [dst_rank, src_rank] =
            outcome.ranks.map(|rank| rank.map_or(String::new(), |rank| rank.to_string()));
        let relation = problem.data.relations[link.relation].name.clone();
        vec![
            problem.id_of(link.src).into(),
            relation,
            problem.id_of(link.dst).into(),
            outcome.score.to_string(),
            src_rank,
            dst_rank,
        ]
    };
    let header = ["src", "relation", "dst", "score", "src_rank", "dst_rank"].map(String::from).into();
    Scores { header, rows: links.iter().zip(outcomes).map(row).collect() }
}
