//! Metrics' names, and the two that every task shares.

use indexmap::IndexMap;

use super::labelled::Truth;
use crate::config::{Config, Objective, Rank};

/// A metric that is undefined on the examples at hand, such as `auc` with one class, is absent.
pub type Metrics = IndexMap<String, f64>;

pub(super) fn names(config: &Config, truth: Option<&Truth>) -> Vec<&'static str> {
    let all: &[_] = match truth.map(|truth| truth.objective) {
        None => &["mrr", "hits@1", "hits@3", "hits@10", "auc", "ap", "recall@10", "ndcg@10"],
        Some(Objective::Classify) => &["accuracy", "macro_f1", "auc", "ap", "loss"],
        Some(Objective::Multilabel) => &["accuracy", "macro_f1", "micro_f1", "auc", "ap", "loss"],
        Some(Objective::Regress) => &["rmse", "mae", "r2"],
    };
    let per_source = |name: &str| matches!(name, "recall@10" | "ndcg@10");
    all.iter().copied().filter(|name| config.task.rank != Rank::Src || !per_source(name)).collect()
}

impl super::Problem {
    /// Every metric that this task reports.
    pub fn metric_names(&self) -> Vec<&'static str> {
        names(&self.config, self.truth.as_ref())
    }
}

pub fn is_better(metric: &str, new: f64, old: f64) -> bool {
    if matches!(metric, "loss" | "rmse" | "mae") { new < old } else { new > old }
}

/// The finite ones of these values.
pub(super) fn defined<'a>(values: impl IntoIterator<Item = (&'a str, f64)>) -> Metrics {
    values
        .into_iter()
        .filter(|(_, value)| value.is_finite())
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// NaN for no values.
pub(super) fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// The area under the ROC curve and the average precision of (score, is positive), or NaN without both
/// kinds. Tied scores share a threshold, and a NaN score is below all others.
pub(super) fn auc_and_ap(scored: impl IntoIterator<Item = (f64, bool)>) -> [f64; 2] {
    let mut scored: Vec<_> =
        scored.into_iter().map(|(score, is_positive)| (score.max(f64::NEG_INFINITY), is_positive)).collect();
    scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let (mut positives, mut negatives, mut area, mut precisions) = (0.0, 0.0, 0.0, 0.0);
    for tied in scored.chunk_by(|a, b| a.0 == b.0) {
        let hits = tied.iter().filter(|(_, is_positive)| *is_positive).count() as f64;
        let misses = tied.len() as f64 - hits;
        area += misses * (positives + hits / 2.0);
        (positives, negatives) = (positives + hits, negatives + misses);
        precisions += hits * positives / (positives + negatives);
    }
    if positives * negatives == 0.0 {
        [f64::NAN; 2]
    } else {
        [area / (positives * negatives), precisions / positives]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_count_half_and_nan_comes_last() {
        assert_eq!(auc_and_ap([(1.0, true), (1.0, false), (1.0, false), (1.0, false)]), [0.5, 0.25]);
        assert_eq!(auc_and_ap([(f64::NAN, true), (-5.0, false)]), [0.0, 0.5]);
        assert!(auc_and_ap([(0.3, true)])[0].is_nan());
    }
}
