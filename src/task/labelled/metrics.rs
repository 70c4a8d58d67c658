//! Metrics of classes, labels and numbers, defined as scikit-learn defines them.

use rayon::prelude::*;

use super::Truth;
use crate::config::Objective;
use crate::task::metrics::{auc_and_ap, defined, mean};
use crate::task::{Metrics, Slice};

/// Some examples, each with what was predicted for it: a probability or a number for each output.
pub(super) struct Predicted<'a> {
    truth: &'a Truth,
    rows: Vec<(u32, &'a [f64])>,
    /// Each row's class, when classifying.
    classes: Vec<usize>,
}

/// One output's figures, and for a class or a label its true and false positives and false negatives.
struct Column {
    slice: Slice,
    counts: [f64; 3],
}

/// The class with the highest probability, and the first of equals.
pub fn likeliest(probabilities: &[f64]) -> usize {
    (0..probabilities.len())
        .fold(0, |best, class| if probabilities[class] > probabilities[best] { class } else { best })
}

fn f1([hits, false_alarms, misses]: [f64; 3]) -> f64 {
    2.0 * hits / (2.0 * hits + false_alarms + misses)
}

impl<'a> Predicted<'a> {
    pub fn new(truth: &'a Truth, rows: Vec<(u32, &'a [f64])>) -> Self {
        let classes = rows
            .iter()
            .filter(|_| truth.objective == Objective::Classify)
            .map(|(_, row)| likeliest(row))
            .collect();
        Self { truth, rows, classes }
    }

    /// The rows in which this output is known: (row, truth, prediction).
    fn known(&self, output: usize) -> impl Iterator<Item = (usize, f64, f64)> + Clone {
        let all = self
            .rows
            .iter()
            .enumerate()
            .map(move |(at, &(example, row))| (at, self.truth.value(example, output), row[output]));
        all.filter(|(_, truth, _)| !truth.is_nan())
    }

    fn says(&self, at: usize, output: usize) -> bool {
        self.classes.get(at).map_or_else(|| self.rows[at].1[output] > 0.5, |&class| class == output)
    }

    fn column(&self, output: usize) -> Column {
        let known = self.known(output);
        if self.truth.objective == Objective::Regress {
            let over = |term: &dyn Fn(f64, f64) -> f64| {
                mean(known.clone().map(|(_, truth, predicted)| term(truth, predicted)))
            };
            let (center, squared) =
                (over(&|truth, _| truth), over(&|truth, predicted| (truth - predicted).powi(2)));
            let r2 = 1.0 - squared / over(&|truth, _| (truth - center).powi(2));
            let metrics = defined([
                ("rmse", squared.sqrt()),
                ("mae", over(&|truth, predicted| (truth - predicted).abs())),
                ("r2", r2),
            ]);
            return Column {
                slice: Slice { examples: known.count(), candidates: None, metrics },
                counts: [0.0; 3],
            };
        }
        let count = |is, said| {
            known.clone().filter(|&(at, truth, _)| (truth > 0.5, self.says(at, output)) == (is, said)).count()
                as f64
        };
        let counts @ [hits, false_alarms, misses] =
            [count(true, true), count(false, true), count(true, false)];
        let [auc, ap] = auc_and_ap(known.clone().map(|(_, truth, predicted)| (predicted, truth > 0.5)));
        let precision = hits / (hits + false_alarms).max(1.0);
        let metrics = defined([
            ("precision", precision),
            ("recall", hits / (hits + misses)),
            ("f1", f1(counts)),
            ("auc", auc),
            ("ap", ap),
        ]);
        Column { slice: Slice { examples: (hits + misses) as usize, candidates: None, metrics }, counts }
    }

    /// The overall metrics, and those of each output.
    pub fn metrics(&self) -> (Metrics, Vec<Slice>) {
        let (truth, outputs) = (self.truth, 0..self.truth.names.len());
        let columns: Vec<_> = outputs.clone().into_par_iter().map(|output| self.column(output)).collect();
        let over = |columns: &[Column], name: &str| {
            mean(columns.iter().filter_map(|column| column.slice.metrics.get(name).copied()))
        };
        let ranked = truth.priors.positive.map_or(&columns[..], |positive| &columns[positive..=positive]);
        let surprise = |probability: f64| -probability.max(1e-15).ln();

        let overall = if truth.objective == Objective::Regress {
            defined(["rmse", "mae", "r2"].map(|name| (name, over(&columns, name))))
        } else {
            let (accuracy, micro_f1, loss);
            if truth.objective == Objective::Classify {
                accuracy = mean(
                    self.rows
                        .iter()
                        .zip(&self.classes)
                        .map(|(&(example, _), &class)| truth.value(example, class)),
                );
                (micro_f1, loss) = (
                    f64::NAN,
                    mean(
                        self.rows.iter().map(|&(example, row)| surprise(row[truth.class(example) as usize])),
                    ),
                );
            } else {
                let is_wrong = |at: usize, output| {
                    truth.value(self.rows[at].0, output) == f64::from(!self.says(at, output))
                };
                accuracy = mean(
                    (0..self.rows.len())
                        .map(|at| f64::from(!outputs.clone().any(|output| is_wrong(at, output)))),
                );
                micro_f1 = f1([0, 1, 2].map(|kind| columns.iter().map(|column| column.counts[kind]).sum()));
                let cells = outputs.clone().flat_map(|output| self.known(output));
                loss = mean(cells.map(|(_, truth, predicted)| {
                    surprise(if truth > 0.5 { predicted } else { 1.0 - predicted })
                }));
            }
            let macro_f1 = over(&columns, "f1");
            defined([
                ("accuracy", accuracy),
                ("macro_f1", macro_f1),
                ("micro_f1", micro_f1),
                ("auc", over(ranked, "auc")),
                ("ap", over(ranked, "ap")),
                ("loss", loss),
            ])
        };
        (overall, columns.into_iter().map(|column| column.slice).collect())
    }

    /// Counts by true class and then by predicted one.
    pub fn confusion(&self) -> Vec<Vec<usize>> {
        let mut counts = vec![vec![0; self.truth.names.len()]; self.truth.names.len()];
        self.rows
            .iter()
            .zip(&self.classes)
            .for_each(|(&(example, _), &class)| counts[self.truth.class(example) as usize][class] += 1);
        counts
    }
}
