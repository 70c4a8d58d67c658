//! The labels of a node, graph or edge task, and what the training examples say of them.

use serde::{Deserialize, Serialize};

use crate::config::{ClassWeights, Config, Objective, TaskKind};
use crate::data::{Dataset, Labels, Marks};
use crate::error::{Result, suggest};
use crate::graph::Edges;
use crate::ops::{Choices, Target};
use crate::task::metrics::mean;

/// A class is rare with under this share of the largest one's examples.
const RARE: f64 = 0.1;

pub struct Truth {
    pub objective: Objective,
    /// The classes, labels or numeric columns: one for each of the model's outputs.
    pub names: Vec<String>,
    pub priors: Priors,
    /// A row per example: its class, or a value per name. NaN is unknown.
    values: Vec<f32>,
    cols: usize,
}

/// Taken from the training split alone.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Priors {
    /// Each class's or label's share, or each column's mean.
    pub means: Vec<f64>,
    /// A model of numbers works in these units, around the means.
    pub deviations: Vec<f64>,
    /// The one to find, of two classes.
    pub positive: Option<usize>,
}

impl Truth {
    pub(in crate::task) fn read(
        config: &Config,
        data: &Dataset,
        edges: &Edges,
        targets: &[usize],
    ) -> Result<Option<Self>> {
        if config.task.kind == TaskKind::Link {
            return Ok(None);
        }
        let Some(schema) = &data.schema.labels else {
            return Err(config
                .error("task.label", "the task has no labels")
                .hint("name their column in `task.label`"));
        };
        let cols = if schema.objective == Objective::Classify { 1 } else { schema.names.len() };
        let mut values = Vec::new();
        let mut add = |marks: &Marks, row: usize| match &marks.labels {
            Some(Labels::Classes(classes)) => {
                values.push(classes[row].map_or(f32::NAN, |class| class as f32))
            }
            Some(Labels::Values(matrix)) => values.extend(&matrix.values()[row * cols..][..cols]),
            None => values.extend(std::iter::repeat_n(f32::NAN, cols)),
        };
        match (config.task.kind, &data.graphs) {
            (TaskKind::Graph, Some(graphs)) => (0..graphs.ids.len()).for_each(|row| add(&graphs.marks, row)),
            (TaskKind::Graph, None) => {
                return Err(config
                    .error("task.kind", "a graph task needs a [graphs] table")
                    .hint("add one, with each graph's id and label"));
            }
            (TaskKind::Node, _) => {
                (0..data.nodes[targets[0]].ids.len()).for_each(|row| add(&data.nodes[targets[0]].marks, row))
            }
            _ => {
                for (relation, rows) in data.relations.iter().zip(edges.rows.iter()) {
                    rows.iter().for_each(|&row| add(&relation.marks, row as usize));
                }
            }
        }
        Ok(Some(Self {
            objective: schema.objective,
            names: schema.names.clone(),
            priors: Priors::default(),
            values,
            cols,
        }))
    }

    /// Sets the priors.
    pub(in crate::task) fn learn(&mut self, config: &Config, training: &[u32]) -> Result<()> {
        let column = |output: usize| training.iter().map(move |&example| (example, output));
        let known = |output| {
            column(output)
                .map(|(example, output)| self.value(example, output))
                .filter(|value| !value.is_nan())
        };
        let mut means: Vec<_> = vec![0.0; self.names.len()];
        let mut deviations = vec![1.0; self.names.len()];
        if self.objective == Objective::Classify {
            training.iter().for_each(|&example| means[self.class(example) as usize] += 1.0);
            means.iter_mut().for_each(|count| *count /= training.len() as f64);
        } else {
            for (output, (center, deviation)) in means.iter_mut().zip(&mut deviations).enumerate() {
                *center = Some(mean(known(output))).filter(|center| center.is_finite()).unwrap_or(0.0);
                let spread = mean(known(output).map(|value| (value - *center).powi(2))).sqrt();
                *deviation = if spread > 0.0 && self.objective == Objective::Regress { spread } else { 1.0 };
            }
        }
        let is_binary = self.objective == Objective::Classify && self.names.len() == 2;
        config.refuse_unused("task.positive", !is_binary, "unless there are exactly two classes")?;
        let weighs = config.task.class_weights == ClassWeights::Balanced;
        config.refuse_unused(
            "task.class_weights",
            weighs && self.objective == Objective::Regress,
            "on numbers",
        )?;
        let positive = match &config.task.positive {
            Some(name) => Some(self.names.iter().position(|class| class == name).ok_or_else(|| {
                config
                    .error("task.positive", format!("there is no class {name:?}"))
                    .hint(suggest(name, self.names.iter().map(String::as_str)))
            })?),
            None => is_binary.then(|| usize::from(means[1] <= means[0])),
        };
        self.priors = Priors { means, deviations, positive };
        Ok(())
    }

    fn row(&self, example: u32) -> &[f32] {
        &self.values[example as usize * self.cols..][..self.cols]
    }

    pub fn is_labelled(&self, example: u32) -> bool {
        self.row(example).iter().any(|value| !value.is_nan())
    }

    /// Of a labelled example, when classifying.
    pub fn class(&self, example: u32) -> u32 {
        self.row(example)[0] as u32
    }

    /// What this output should be: 0 or 1 for a class or a label, and NaN if that is unknown.
    pub fn value(&self, example: u32, output: usize) -> f64 {
        match self.objective {
            Objective::Classify => f64::from(self.class(example) as usize == output),
            _ => self.row(example)[output].into(),
        }
    }

    pub fn has_rare_class(&self) -> bool {
        let shares = self.priors.means.iter().filter(|&&share| share > 0.0);
        match self.objective {
            Objective::Classify => {
                shares.clone().any(|share| shares.clone().any(|other| *share < RARE * other))
            }
            Objective::Multilabel => shares.clone().any(|share| *share < RARE * (1.0 - share)),
            Objective::Regress => false,
        }
    }

    /// With a rare class, never one that a model could win by ignoring it.
    pub(in crate::task) fn default_metric(&self) -> &'static str {
        match (self.objective, self.priors.positive.is_some(), self.has_rare_class()) {
            (Objective::Regress, ..) => "rmse",
            (Objective::Classify, false, false) => "accuracy",
            (Objective::Classify, false, true) => "macro_f1",
            (.., true) => "ap",
            (.., false) => "auc",
        }
    }

    /// The loss of a batch: a mean over its known values.
    pub(in crate::task) fn target(&self, examples: &[u32], class_weights: ClassWeights) -> Target {
        let Priors { means, deviations, .. } = &self.priors;
        let classes = if self.objective == Objective::Classify {
            means.iter().filter(|&&share| share > 0.0).count()
        } else {
            2
        };
        let weight = |share: f64| {
            if class_weights == ClassWeights::Balanced && share > 0.0 {
                1.0 / (classes as f64 * share)
            } else {
                1.0
            }
        };
        if self.objective == Objective::Classify {
            let labels: Vec<_> = examples.iter().map(|&example| self.class(example)).collect();
            let weights = labels
                .iter()
                .map(|&class| (weight(means[class as usize]) / examples.len() as f64) as f32)
                .collect();
            return Target::Softmax(Choices { labels, weights, ranges: None });
        }
        let cells = || examples.iter().flat_map(|&example| self.row(example).iter().enumerate());
        let known = cells().filter(|(_, value)| !value.is_nan()).count() as f64;
        let cell = |(output, &value): (usize, &f32)| match self.objective {
            _ if value.is_nan() => (0.0, 0.0),
            Objective::Regress => {
                (((f64::from(value) - means[output]) / deviations[output]) as f32, (1.0 / known) as f32)
            }
            _ => (
                value,
                (weight(if value > 0.5 { means[output] } else { 1.0 - means[output] }) / known) as f32,
            ),
        };
        let (values, weights) = cells().map(cell).unzip();
        if self.objective == Objective::Regress {
            Target::Squared { values, weights }
        } else {
            Target::Binary { values, weights }
        }
    }

    /// A model's raw outputs as probabilities, or as numbers in the labels' units.
    pub fn interpret(&self, outputs: &[f32]) -> Vec<f64> {
        let mut all: Vec<_> = outputs.iter().map(|&output| f64::from(output)).collect();
        for row in all.chunks_exact_mut(self.names.len()) {
            match self.objective {
                Objective::Classify => {
                    let most = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                    row.iter_mut().for_each(|logit| *logit = (*logit - most).exp());
                    let total: f64 = row.iter().sum();
                    row.iter_mut().for_each(|power| *power /= total);
                }
                Objective::Multilabel => {
                    row.iter_mut().for_each(|logit| *logit = 1.0 / (1.0 + (-*logit).exp()))
                }
                Objective::Regress => {
                    let units = self.priors.means.iter().zip(&self.priors.deviations);
                    row.iter_mut()
                        .zip(units)
                        .for_each(|(value, (mean, deviation))| *value = *value * deviation + mean);
                }
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::Metrics;
    use crate::task::labelled::metrics::{Predicted, likeliest};

    /// As scripts/expected_metrics.py writes it.
    #[derive(Deserialize)]
    struct Case {
        objective: Objective,
        positive: Option<usize>,
        truth: Vec<Vec<f64>>,
        predicted: Vec<Vec<f64>>,
        metrics: Metrics,
    }

    #[test]
    fn metrics_agree_with_scikit_learn() {
        for case in serde_json::from_str::<Vec<Case>>(include_str!("expected_metrics.json")).unwrap() {
            let values: Vec<_> = match case.objective {
                Objective::Classify => case.truth.iter().map(|row| likeliest(row) as f32).collect(),
                _ => case.truth.iter().flatten().map(|&value| value as f32).collect(),
            };
            let truth = Truth {
                objective: case.objective,
                names: vec![String::new(); case.truth[0].len()],
                priors: Priors { positive: case.positive, ..Priors::default() },
                cols: values.len() / case.truth.len(),
                values,
            };
            let (found, _) =
                Predicted::new(&truth, (0..).zip(case.predicted.iter().map(Vec::as_slice)).collect())
                    .metrics();
            assert_eq!(found.len(), case.metrics.len());
            for (name, expected) in &case.metrics {
                assert!((found[name] - expected).abs() < 1e-12, "{name} of {}: {found:?}", case.objective);
            }
        }
    }
}
