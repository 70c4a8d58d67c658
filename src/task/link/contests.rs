//! A training step of a path model: which answers it asks for, and against which rivals.

use super::Query;
use super::paths::{limits, start, view};
use crate::config::{Count, Loss};
use crate::ops::Choices;
use crate::random::Key;
use crate::sample::{Frontier, Start};
use crate::task::{Problem, Snapshot};

/// Drawn from the candidates that paths reach. More cost time, and hardly help.
const NEAR_RIVALS: u32 = 128;
/// Drawn from those that no path reaches, where `task.negatives` is the decoder's alone.
const FAR_RIVALS: u32 = 32;

/// A row for each answer, and a column for it and for each of its rivals.
pub struct Contests {
    pub frontier: Frontier,
    /// Each frontier's query.
    pub queries: Vec<Query>,
    /// The answers' edges, which no layer may see either.
    pub batch: Snapshot,
    /// Each row's query.
    pub asked: Vec<Query>,
    pub cols: usize,
    /// Each entrant's row in the frontier, its node, and what is added to its score.
    pub rows: Vec<u32>,
    pub nodes: Vec<u32>,
    pub shifts: Vec<f32>,
    pub choices: Choices,
}

impl Contests {
    /// `asked` has each example's query and answer.
    pub fn new(problem: &Problem, batch: &Snapshot, asked: &[(Query, u32)], key: Key) -> Self {
        let task = &problem.config.task;
        let far = match task.negatives {
            _ if problem.config.model.path_weight.is_some() => FAR_RIVALS,
            Count::Some(draws) => draws,
            Count::All => u32::MAX,
        };
        let rivals = [if far == u32::MAX { far } else { NEAR_RIVALS }, far];
        let (whole, mut examples) = (view(problem, &[], batch.horizon), Vec::new());
        let (mut queries, mut starts, mut shares) = (Vec::new(), Vec::new(), Vec::new());

        // A query with `n` budgets is taken one time in `n`, and then with `n` answers.
        let mut credit = 0.5 + 0.5 * key.named("credit").signed(0);
        for ((&edge, &(query, answer)), at) in batch.examples.iter().zip(asked).zip(0..) {
            let mut start = Start {
                answers: vec![answer],
                rivals,
                key: key.named("walks").with(at),
                ..start(problem, query, problem.horizon(edge))
            };
            let breadth = start.breadth(&whole, limits(problem));
            credit += 1.0 / breadth as f32;
            let is_last_chance = starts.is_empty() && at as usize + 1 == asked.len();
            if credit < 1.0 && !is_last_chance {
                continue;
            }
            credit -= 1.0;
            examples.push(edge);
            if let Some(segment) = whole.segment(query.anchor, start.relations[0]) {
                let known = whole.past(segment);
                for pick in 1..breadth {
                    let entry = known[start.key.named("answers").below(pick, known.len() as u32) as usize];
                    if !start.answers.contains(&whole.graph.sender(entry)) {
                        start.answers.push(whole.graph.sender(entry));
                        examples.extend(problem.graph.edge(entry.id));
                    }
                }
            }
            shares.push(breadth as f32 / (start.answers.len() * asked.len()) as f32);
            queries.push(query);
            starts.push(start);
        }

        let view = view(problem, &problem.hidden(&examples), batch.horizon);
        let frontier = Frontier::new(&view, &starts, limits(problem));
        let cols = frontier
            .reaches
            .iter()
            .flat_map(|reach| reach.contests.iter())
            .map(<[_]>::len)
            .max()
            .unwrap_or(1);
        let (mut asked, mut rows, mut nodes, mut shifts) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut weights, mut ranges) = (Vec::new(), Vec::new());
        for (at, (reach, own)) in frontier.reaches.iter().zip(frontier.rows.iter()).enumerate() {
            for entrants in reach.contests.iter() {
                // A short contest repeats its answer, past the end of its range.
                for &(state, count) in entrants.iter().chain(std::iter::repeat(&entrants[0])).take(cols) {
                    rows.push(own[state as usize]);
                    nodes.push(reach.nodes[state as usize]);
                    shifts.push(if task.loss == Loss::Softmax && count > 1.0 { count.ln() } else { 0.0 });
                }
                // An answer with no other edge could only teach that such nodes are answers: see `describe`.
                let has_edges = view.degree(reach.nodes[entrants[0].0 as usize]) > 0;
                weights.push(if has_edges { shares[at] } else { 0.0 });
                ranges.push(0..entrants.len() as u32);
                asked.push(queries[at]);
            }
        }
        let choices = Choices { labels: vec![0; asked.len()], weights, ranges: Some(ranges) };
        let batch = Snapshot { horizon: batch.horizon, examples };
        Self { frontier, queries, batch, asked, cols, rows, nodes, shifts, choices }
    }
}
