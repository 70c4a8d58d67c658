//! Cross-validation: a run per fold, inside the run that was asked for.

use std::rc::Rc;

use indexmap::IndexMap;

use super::{Watcher, train_one};
use crate::config::Config;
use crate::error::Result;
use crate::ops::Backend;
use crate::run::{Folds, Run, Summary};
use crate::task::{Metrics, Problem};

/// The folds' numbers, if the config stands for all of them.
pub fn folds_of(config: &Config) -> Option<std::ops::RangeInclusive<u32>> {
    config.task.folds.filter(|_| config.task.fold.is_none()).map(|folds| 1..=folds)
}

pub(super) fn train_folds(
    whole: &Problem,
    ops: &Rc<dyn Backend>,
    run: &Run,
    watcher: &mut dyn Watcher,
) -> Result<Summary> {
    let mut summaries = Vec::new();
    for fold in folds_of(&whole.config).into_iter().flatten() {
        tracing::info!("fold {fold} of {}", whole.config.task.folds.unwrap_or(0));
        // The defaults were filled in once, so that every fold has the same settings.
        let problem = Problem::new(run.config(&[format!("task.fold={fold}")])?, whole.data.clone())?;
        let own = Run::claim(&run.fold_folder(fold))?;
        if !Run::exists(&own.folder) {
            own.describe(&problem.config, &problem.data)?;
        }
        summaries.push(train_one(&problem, ops, &own, watcher)?);
    }
    let over = |metrics: fn(&Summary) -> &Metrics| {
        mean_and_spread(&summaries.iter().map(metrics).collect::<Vec<_>>())
    };
    let ((valid, valid_std), (test, test_std)) =
        (over(|summary| &summary.valid), over(|summary| &summary.test));
    let summary = Summary {
        steps: summaries.iter().map(|summary| summary.steps).sum(),
        seconds: summaries.iter().map(|summary| summary.seconds).sum(),
        loss: summaries.iter().map(|summary| summary.loss).sum::<f64>() / summaries.len() as f64,
        valid,
        test,
        baselines: mean_baselines(&summaries.iter().map(|summary| &summary.baselines).collect::<Vec<_>>()),
        evaluation: None,
        folds: Some(Folds {
            valid_std,
            test_std,
            test: summaries.iter().map(|summary| summary.test.clone()).collect(),
        }),
        ..summaries[0].clone()
    };
    run.save_summary(&summary)?;
    Ok(summary)
}

/// Each metric's mean and sample standard deviation, over the folds in which it is defined.
pub fn mean_and_spread(folds: &[&Metrics]) -> (Metrics, Metrics) {
    let mut values = IndexMap::<&String, Vec<f64>>::new();
    folds.iter().copied().flatten().for_each(|(name, &value)| values.entry(name).or_default().push(value));
    let figures = |(name, values): (&String, Vec<f64>)| {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        ((name.clone(), mean), (name.clone(), (squares / (values.len() - 1).max(1) as f64).sqrt()))
    };
    values.into_iter().map(figures).unzip()
}

pub fn mean_baselines(folds: &[&IndexMap<String, Metrics>]) -> IndexMap<String, Metrics> {
    let mean = |name: &String| {
        mean_and_spread(&folds.iter().filter_map(|fold| fold.get(name)).collect::<Vec<_>>()).0
    };
    folds.iter().take(1).flat_map(|first| first.keys()).map(|name| (name.clone(), mean(name))).collect()
}
