//! Evaluation of labelled examples, beside the baselines that need no training.

use std::collections::HashMap;

use super::metrics::Predicted;
use super::{Head, likeliest};
use crate::config::{Objective, TaskKind};
use crate::data::Split;
use crate::error::Result;
use crate::task::evaluation::slices;
use crate::task::{Depth, Evaluation, Model, Problem, Scores, Slice};

/// With more classes than this, a confusion matrix is too large to read.
const CONFUSED_CLASSES: usize = 100;

impl Head {
    pub(in crate::task) fn evaluate(
        &self,
        model: &Model,
        examples: &[u32],
        depth: Depth,
    ) -> Result<Evaluation> {
        let (problem, truth) = (model.problem, model.problem.labels());
        let (values, cols) =
            (truth.interpret(&self.predict(model, examples, depth == Depth::Quick)?), truth.names.len());
        let of_all = |values| {
            Predicted::new(truth, examples.iter().copied().zip(<[f64]>::chunks_exact(values, cols)).collect())
        };
        let predicted = of_all(&values);
        let (metrics, columns) = predicted.metrics();
        let mut evaluation = Evaluation { examples: examples.len(), metrics, ..Evaluation::default() };
        if depth < Depth::Full {
            return Ok(evaluation);
        }

        if cols > 1 {
            evaluation.by_class = truth.names.iter().cloned().zip(columns).collect();
        }
        if truth.objective == Objective::Classify && cols <= CONFUSED_CLASSES {
            (evaluation.confusion, evaluation.classes) = (predicted.confusion(), truth.names.clone());
        }
        let slice = |members: &[usize]| {
            let rows = members.iter().map(|&at| (examples[at], &values[at * cols..][..cols])).collect();
            Slice {
                examples: members.len(),
                candidates: None,
                metrics: Predicted::new(truth, rows).metrics().0,
            }
        };
        if problem.kind() != TaskKind::Graph {
            let seeds = Self::seeds(problem, examples).items;
            let ends = seeds.len() / examples.len().max(1);
            evaluation.split_by_degree(
                |at| {
                    seeds[at * ends..][..ends]
                        .iter()
                        .map(|&node| problem.graph.degree(node))
                        .min()
                        .unwrap_or(0)
                },
                slice,
            );
        }
        if problem.kind() == TaskKind::Edge {
            let name = |relation: usize| problem.data.relations[relation].name.clone();
            evaluation.by_relation =
                slices(examples.len(), |at| problem.edges.relation_of(examples[at]), name, slice);
        }

        let is_number = truth.objective == Objective::Regress;
        let constant = truth.priors.means.repeat(examples.len());
        evaluation
            .baselines
            .insert(if is_number { "mean" } else { "majority" }.into(), of_all(&constant).metrics().0);
        let by_ends =
            (is_number && problem.kind() == TaskKind::Edge).then(|| means_of_ends(problem, examples));
        if let Some(values) = &by_ends {
            evaluation.baselines.insert("src_and_dst_means".into(), of_all(values).metrics().0);
        }
        if depth == Depth::Scores {
            evaluation.scores = scores(problem, examples, &values);
        }
        Ok(evaluation)
    }
}

/// The overall mean, plus how far from it the training edges of each of the two ends lie on average.
fn means_of_ends(problem: &Problem, examples: &[u32]) -> Vec<f64> {
    let (truth, edges) = (problem.labels(), &problem.edges);
    let ends = |edge: u32| {
        let is_directed = !problem.data.relations[edges.relation_of(edge)].is_symmetric();
        [(edges.src[edge as usize], false), (edges.dst[edge as usize], is_directed)]
    };
    let mut sums = HashMap::<_, (f64, f64)>::new();
    for (output, mean) in truth.priors.means.iter().enumerate() {
        for &edge in
            problem.examples(Split::Train).iter().filter(|&&edge| !truth.value(edge, output).is_nan())
        {
            for end in ends(edge) {
                let (sum, count) = sums.entry((end, output)).or_default();
                (*sum, *count) = (*sum + truth.value(edge, output) - mean, *count + 1.0);
            }
        }
    }
    let shift = |end, output| sums.get(&(end, output)).map_or(0.0, |(sum, count)| sum / count);
    let row =
        |&edge: &u32| {
            truth.priors.means.iter().enumerate().map(move |(output, mean)| {
                mean + ends(edge).map(|end| shift(end, output)).iter().sum::<f64>()
            })
        };
    examples.iter().flat_map(row).collect()
}

impl Problem {
    /// A node's or a graph's id, or an edge's row among those of its relation, from 1.
    pub fn example_id(&self, example: u32) -> String {
        match (self.kind(), &self.data.graphs) {
            (TaskKind::Node, _) => self.data.nodes[self.targets[0]].ids.name(example).into(),
            (TaskKind::Graph, Some(graphs)) => graphs.ids.name(example).into(),
            _ => (self.edges.rows.items[example as usize] + 1).to_string(),
        }
    }
}

fn scores(problem: &Problem, examples: &[u32], values: &[f64]) -> Scores {
    let (truth, is_edge) = (problem.labels(), problem.kind() == TaskKind::Edge);
    let (names, outputs) = (&truth.names, 0..truth.names.len());
    let per_name = |prefix: &'static str| names.iter().map(move |name| format!("{prefix}_{name}"));
    let mut header: Vec<_> = ["id", "label", "predicted"].map(String::from).into();
    match truth.objective {
        Objective::Classify => header.extend(per_name("p")),
        Objective::Multilabel => header.extend(per_name("p").chain(per_name("label"))),
        Objective::Regress if names.len() > 1 => {
            header.extend(per_name("predicted").chain(per_name("label")))
        }
        Objective::Regress => {}
    }
    let is_wide = header.len() > 3;
    header.extend(["src", "relation", "dst"].map(String::from).into_iter().filter(|_| is_edge));

    let row = |(&example, predicted): (&u32, &[f64])| {
        let known = |output| Some(truth.value(example, output) as f32).filter(|value| !value.is_nan());
        let labels: Vec<_> = outputs
            .clone()
            .map(|output| known(output).map_or(String::new(), |value| value.to_string()))
            .collect();
        let numbers: Vec<_> = predicted.iter().map(f64::to_string).collect();
        let listed = |has: &dyn Fn(usize) -> bool| {
            outputs
                .clone()
                .filter(|&output| has(output))
                .map(|output| &*names[output])
                .collect::<Vec<_>>()
                .join("|")
        };
        let mut row = vec![problem.example_id(example)];
        row.extend(match truth.objective {
            Objective::Classify => {
                [truth.class(example) as usize, likeliest(predicted)].map(|class| names[class].clone())
            }
            Objective::Multilabel => {
                [listed(&|output| known(output) == Some(1.0)), listed(&|output| predicted[output] > 0.5)]
            }
            Objective::Regress => [labels.join("|"), numbers.join("|")],
        });
        if is_wide {
            row.extend(
                numbers
                    .into_iter()
                    .chain(labels.into_iter().filter(|_| truth.objective != Objective::Classify)),
            );
        }
        if is_edge {
            let (edges, edge) = (&problem.edges, example as usize);
            let relation = &problem.data.relations[edges.relation_of(example)].name;
            row.extend(
                [problem.id_of(edges.src[edge]), relation, problem.id_of(edges.dst[edge])].map(String::from),
            );
        }
        row
    };
    Scores { header, rows: examples.iter().zip(values.chunks_exact(names.len())).map(row).collect() }
}
