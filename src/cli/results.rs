//! Tables of results.

use indexmap::{IndexMap, IndexSet};

use super::output::{Table, print};
use crate::error::Result;
use crate::run::{Run, Summary};
use crate::task::{Evaluation, Metrics, Slice, is_better};
use crate::text::printable;

/// A longer breakdown is cut to its largest rows. `--json` has them all.
const MOST_ROWS: usize = 25;

fn cells<'a>(metrics: &'a Metrics, names: &'a IndexSet<&String>) -> impl Iterator<Item = String> {
    names.iter().map(|&name| metrics.get(name).map_or("-".into(), |value| format!("{value:.4}")))
}

/// A row for each model and baseline.
pub fn comparison(rows: &[(String, &Metrics)], baselines: &IndexMap<String, Metrics>) -> Table {
    let baselines =
        baselines.iter().map(|(name, metrics)| (format!("baseline: {}", name.replace('_', " ")), metrics));
    let rows: Vec<_> =
        rows.iter().cloned().chain(baselines).filter(|(_, metrics)| !metrics.is_empty()).collect();
    let (names, mut table) =
        (rows.iter().flat_map(|(_, metrics)| metrics.keys()).collect::<IndexSet<_>>(), Table::default());
    table.row([""].into_iter().chain(names.iter().map(|name| name.as_str())));
    rows.iter()
        .for_each(|(label, metrics)| table.row([label.clone()].into_iter().chain(cells(metrics, &names))));
    table
}

fn breakdown(title: &str, slices: &IndexMap<String, Slice>) -> Table {
    let (names, mut table) =
        (slices.values().flat_map(|slice| slice.metrics.keys()).collect::<IndexSet<_>>(), Table::default());
    let counts = ["examples"]
        .into_iter()
        .chain(slices.values().find_map(|slice| slice.candidates).map(|_| "candidates"));
    table.row([title].into_iter().chain(counts).chain(names.iter().map(|name| name.as_str())));
    let mut slices: Vec<_> = slices.iter().collect();
    let more = slices.len().saturating_sub(MOST_ROWS);
    if more > 0 {
        slices.sort_by_key(|(_, slice)| std::cmp::Reverse(slice.examples));
    }
    for (name, slice) in slices.into_iter().take(MOST_ROWS) {
        let counts = [slice.examples].into_iter().chain(slice.candidates).map(|count| count.to_string());
        table.row([name.clone()].into_iter().chain(counts).chain(cells(&slice.metrics, &names)));
    }
    (more > 0).then(|| table.row([format!("and {more} more, in --json")]));
    table
}

fn caveats(evaluation: &Evaluation) -> Result<()> {
    evaluation.sampled.iter().try_for_each(|how| print(format!("sampled: {how}")))?;
    if evaluation.left_out > 0 {
        print(format!("left out: {} examples that the model trained on", evaluation.left_out))?;
    }
    Ok(())
}

pub fn print_evaluation(evaluation: &Evaluation) -> Result<()> {
    print(format!("{}: {} examples", printable(&evaluation.split), evaluation.examples))?;
    caveats(evaluation)?;
    print(format!("\n{}", comparison(&[("model".into(), &evaluation.metrics)], &evaluation.baselines)))?;
    let unseen = evaluation.unseen.iter().map(|slice| ("no training edge".into(), slice.clone())).collect();
    let parts = [
        ("relation", &evaluation.by_relation, 2),
        ("ranked end", &evaluation.by_end, 1),
        ("label", &evaluation.by_class, 2),
        ("nodes", &unseen, 1),
    ];
    let mut shown = parts.into_iter().filter(|(_, slices, least)| slices.len() >= *least);
    shown.try_for_each(|(title, slices, _)| print(format!("\n{}", breakdown(title, slices))))
}

pub fn print_summary(run: &Run, summary: &Summary) -> Result<()> {
    let (folder, Summary { steps, seconds, device, loss, .. }) =
        (printable(&run.folder.to_string_lossy()), summary);
    let ending = match &summary.folds {
        Some(folds) => format!(", over {} folds", folds.test.len()),
        None if summary.valid.is_empty() => String::new(),
        None => format!(
            "; {}best at step {}",
            if summary.stopped_early { "stopped early, " } else { "" },
            summary.best_step
        ),
    };
    print(format!("{folder}: {steps} steps in {seconds:.1} s on {device}, final loss {loss:.4}{ending}"))?;
    summary.evaluation.iter().try_for_each(caveats)?;
    if summary.valid.is_empty() && summary.test.is_empty() {
        return Ok(());
    }
    let mut rows = vec![("model, valid".into(), &summary.valid), ("model, test".into(), &summary.test)];
    rows.extend(summary.folds.as_ref().map(|folds| ("  standard deviation".into(), &folds.test_std)));
    print(format!("\n{}", comparison(&rows, &summary.baselines)))?;
    let (metric, own) =
        (&summary.metric, if summary.test.is_empty() { &summary.valid } else { &summary.test });
    for (name, theirs) in &summary.baselines {
        if theirs
            .get(metric)
            .zip(own.get(metric))
            .is_some_and(|(&theirs, &own)| is_better(metric, theirs, own))
        {
            tracing::info!("the {} baseline beats the model on `{metric}`", name.replace('_', " "));
        }
    }
    Ok(())
}
