//! Runs and exports that earlier versions wrote still open, score as they did, and resume.
//!
//! tests/fixtures/README.md says how they are made.

use std::path::Path;

use gnn::run::files::FORMAT_VERSION;

use crate::harness::Project;
use crate::planted::number;

/// Processors and versions add up in different orders.
fn assert_near(found: f64, stored: f64, what: &str) {
    assert!((found - stored).abs() <= 1e-4 * stored.abs().max(1.0), "{what}: {found} was {stored}");
}

#[test]
fn every_format_version_opens_scores_and_resumes() {
    for (version, task) in
        (1..=FORMAT_VERSION).flat_map(|version| ["link", "node"].map(|task| (version, task)))
    {
        let project = Project::new();
        project
            .copy_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/v{version}")), ".");
        let (run, model) = (format!("{task}/run"), format!("{task}/model"));
        let summary = project.json(&format!("{run}/summary.json"));
        assert_eq!(summary["format_version"], version);

        let scores = project.result(&format!("eval {run}"));
        assert!(summary["test"].as_object().is_some_and(|metrics| metrics.len() > 1));
        for (name, stored) in summary["test"].as_object().unwrap() {
            assert_near(number(&scores, &format!("/metrics/{name}")), stored.as_f64().unwrap(), name);
        }
        let stored = project.rows(&format!("{task}/predicted.csv"));
        for source in [&run, &model] {
            project.gnn(&format!("predict {source} --input {task}/asked.csv --output found.csv")).ok();
            let found = project.rows("found.csv");
            assert!(found.len() == stored.len() && !found.is_empty());
            for (found, (column, cell)) in
                found.iter().zip(&stored).flat_map(|(found, row)| row.iter().map(move |cell| (found, cell)))
            {
                match cell.parse() {
                    Ok(stored) => assert_near(found[column].parse().unwrap(), stored, column),
                    Err(_) => assert_eq!(&found[column], cell),
                }
            }
        }
        project.gnn(&format!("report {model}")).ok();
        project.gnn(&format!("train {task}/job.toml --from {model} --out next")).ok();

        // A later version may sample otherwise, so of new steps it is only asked that they go on from the old.
        let history = project.rows(&format!("{run}/metrics.csv"));
        let longer = format!("--set train.epochs={}", history.len() + 1);
        let resumed = project.result(&format!("resume {run} {longer}"));
        let rows = project.rows(&format!("{run}/metrics.csv"));
        assert!(rows.len() == history.len() + 1 && rows.starts_with(&history));
        let loss = |row: usize| rows[row]["loss"].parse::<f64>().unwrap();
        assert!(loss(history.len()) < (loss(0) + loss(history.len() - 1)) / 2.0, "{rows:?}");
        assert_eq!(project.result(&format!("train {task}/job.toml --out {run} --resume {longer}")), resumed);
    }
}
