//! `gnn sweep`

use insta::assert_snapshot;
use serde_json::Value;

use crate::harness::Project;
use crate::planted::{number, planted};

pub fn with_sweep(kind: &str, objective: &str, table: &str) -> Project {
    let project = planted(kind, objective);
    project.write("job.toml", format!("{}[sweep]\n{table}\n", project.text("job.toml")));
    project
}

fn trial(result: &Value, trial: u64) -> &Value {
    result["trials"].as_array().unwrap().iter().find(|own| own["trial"] == trial).unwrap()
}

#[test]
fn the_winning_config_trains_to_the_winning_scores_in_every_task() {
    for (kind, objective) in
        [("link", ""), ("node", "regress"), ("graph", "classify"), ("edge", "multilabel")]
    {
        let project = with_sweep(kind, objective, "'train.lr' = [1e-7, 0.02]\nseeds = 2\nfinalists = 1");
        let result = project.result("sweep job.toml --out search");
        let (winner, metric) = (&result["trials"][0], result["metric"].as_str().unwrap());
        assert_eq!(winner["settings"]["train.lr"], 0.02, "{result:#}");
        assert_eq!(trial(&result, 1)["scores"].as_array().unwrap().len(), 1, "only finalists get more seeds");
        for seed in 0..2 {
            let summary =
                project.result(&format!("train search/best.toml --out run{seed} --set seed={seed}"));
            let rows = project.rows(&format!("run{seed}/metrics.csv"));
            let best =
                rows.iter().find(|row| row["step"].parse::<u64>().unwrap() == summary["best_step"]).unwrap();
            assert_eq!(
                best[&format!("valid_{metric}")].parse::<f64>().unwrap(),
                winner["scores"][seed],
                "{kind}"
            );
        }
        assert!(project.text("search/best.toml").contains("split_seed = 0"));
    }
}

#[test]
fn test_labels_change_nothing() {
    let project =
        with_sweep("node", "classify", "trials = 5\n'train.lr' = { min = 0.001, max = 0.1, log = true }");
    let text = project.text("nodes.csv").replacen(",amount", ",split", 1);
    project
        .write("nodes.csv", text)
        .write("job.toml", project.text("job.toml").replace("valid = 0.2", "split = 'split'"));
    project.edit("nodes.csv", |at, cells| cells[7] = ["train", "train", "valid", "test"][at % 4].into());
    project.gnn("sweep job.toml --out a").ok();
    project.edit("nodes.csv", |at, cells| {
        if at % 4 == 3 {
            cells[4] = "red".into();
        }
    });
    project.gnn("sweep job.toml --out b").ok();
    assert_eq!(project.text("a/trials.csv"), project.text("b/trials.csv"));
    assert_eq!(project.rows("a/trials.csv").len(), 5);
}

#[test]
fn hopeless_diverging_and_invalid_trials_are_recorded_and_passed_over() {
    let table = "model.heads = [2, 3]\n'train.lr' = [0.02, 0.03, 0.04, 1e-7, 1e30]\nseeds = 1";
    let project = with_sweep("link", "", table);
    let result = project.result("sweep job.toml --out search");
    let steps = |at| number(trial(&result, at), "/steps");
    assert_eq!(
        [1, 4, 5, 6].map(|at| &trial(&result, at)["status"]),
        ["finished", "stopped", "diverged", "invalid"]
    );
    assert_eq!(steps(4), steps(1) / 4.0);
    assert_eq!(trial(&result, 6)["note"], "`model.heads` (3) does not divide `model.hidden` (16)");
    assert!(number(&result, "/trials/0/trial") <= 3.0);
    let patient = project.result("sweep job.toml --set sweep.stop_early=false");
    assert_eq!(trial(&patient, 4)["status"], "finished");
    assert_snapshot!(project.gnn("sweep job.toml --out none --set sweep.model.heads=[3]"), @"
    exit 2
    error: none/trials.csv: no trial has a score. Trial 1: `model.heads` (3) does not divide `model.hidden` (16)
    hint: this file says why for each; change the values in [sweep]
    ");
}

#[test]
fn the_same_command_finds_its_folder_again() {
    let project = with_sweep("link", "", "'train.lr' = [0.02, 1e30]\nseeds = 1");
    let first = project.gnn("sweep job.toml --set train.epochs=2").ok();
    let again = project.gnn("sweep job.toml --set train.epochs=2 --set train.checkpoint_every=5").ok();
    assert!(first.stdout == again.stdout && again.stderr.contains("resuming after 2"), "{}", again.stderr);
}

#[test]
fn a_folder_is_continued_only_when_asked_and_only_by_the_same_search() {
    let project = with_sweep("node", "classify", "'train.lr' = [0.01, 0.02]\nseeds = 1");
    let first = project.gnn("sweep job.toml --out search --resume").ok();
    let again = project.gnn("sweep job.toml --out search --resume").ok();
    assert!(first.stdout == again.stdout && !again.stderr.contains("trial 1 of"), "{}", again.stderr);
    assert_snapshot!(project.gnn("sweep job.toml --out search"), @"
    exit 2
    error: search: there is a sweep here already
    hint: add --resume to continue it, or name another --out
    ");
    project.edit("edges.csv", |_, cells| cells.swap(0, 1));
    assert_snapshot!(project.gnn("sweep job.toml --out search --resume --set model.hidden=8"), @"
    exit 2
    error: search: the sweep here differs from this one, in model.hidden, the data of edges.knows
    hint: undo the change, or name another --out
    ");
}

#[test]
fn with_folds_each_fold_chooses_alone_for_the_test_score() {
    let project = with_sweep("node", "classify", "'train.lr' = [0.003, 0.01, 0.1]\nseeds = 1");
    let result = project.result("sweep job.toml --out search --set task.folds=3 --set task.metric=loss");
    assert_eq!(project.result("train search/best.toml")["valid"]["loss"], result["trials"][0]["valid"]);
    let runs = ["0.003", "0.01", "0.1"];
    runs.iter().for_each(|lr| drop(project.fit(lr, &format!("task.folds=3 task.metric=loss train.lr={lr}"))));
    let chosen = |fold| {
        let summaries = runs.iter().map(|run| project.json(&format!("{run}/fold-{fold}/summary.json")));
        number(
            &summaries.min_by(|a, b| number(a, "/valid/loss").total_cmp(&number(b, "/valid/loss"))).unwrap(),
            "/test/loss",
        )
    };
    assert_eq!(number(&result, "/nested_test/loss"), (1..=3).map(chosen).sum::<f64>() / 3.0);
}

#[test]
fn table_keys_are_searched_unless_they_move_the_split() {
    let project = with_sweep(
        "node",
        "classify",
        "'nodes.person.features' = [{ words = 'tokens' }, { x0 = 'number', x1 = 'number' }]",
    );
    let result = project.result("sweep job.toml --out search --set sweep.seeds=1");
    assert_eq!(
        result["trials"][0]["settings"]["nodes.person.features"]["x0"], "number",
        "the words are noise"
    );
    let project = with_sweep("link", "", "'edges.knows.where' = ['weight > 0', 'weight > 0.5']");
    assert_snapshot!(project.gnn("sweep job.toml"), @r#"
    exit 2
    error: job.toml:26: `edges.knows.where` in [sweep] cannot be "weight > 0": it changes the split or the metric, so the trials could not be compared
    hint: run a sweep for each value
    "#);
}

#[test]
fn a_wrong_search_is_refused_before_anything_is_written() {
    let refusal = |(table, options): (&str, &str)| {
        let project = with_sweep("link", "", table);
        let outcome = project.gnn(&format!("sweep job.toml {options}"));
        assert!(outcome.status == Some(2) && !project.path("runs").exists(), "{outcome}");
        outcome.to_string().replace("exit 2\n", "")
    };
    let cases = [
        ("'task.valid' = [0.1, 0.2]", ""),
        ("seed = [1, 2]", ""),
        ("'model.hiden' = [8]", ""),
        ("'model.layer' = ['gat', 'gnc']", ""),
        ("'model.layers' = [1, 1]", ""),
        ("trails = 5", ""),
        ("'train.lr' = 0.1", ""),
        ("'train.lr' = { min = 0.001, max = 0.1 }", ""),
        ("'train.lr' = { min = 0, max = 0.1, log = true }", ""),
        ("'train.lr' = [0.1]", "--set train.lr=1"),
        ("'train.lr' = [0.1]", "--set task.valid=0"),
    ];
    assert_snapshot!(cases.map(refusal).concat(), @r#"
    error: job.toml:26: `task.valid` in [sweep] changes the split or the metric, so the trials could not be compared
    hint: set it under [task], and run a sweep for each value
    error: job.toml:26: `seed` in [sweep] would pick a lucky seed
    hint: use `seeds` to try the finalists on several
    error: job.toml:26: unknown key `model.hiden`
    hint: did you mean `hidden`?
    error: job.toml:26: `model.layer` cannot be "gnc"
    hint: choose from `gat`, `gatv2`, `transformer`, `sage`, `gcn`, `gin`
    error: job.toml:26: `model.layers` in [sweep] lists 1 twice
    hint: remove one
    error: job.toml:26: `trails` in [sweep] is an unknown key
    hint: did you mean `trials`?
    error: job.toml:26: `train.lr` in [sweep] has no values to try
    hint: give a list of values, or a range as in { min = 0.001, max = 0.1, log = true }
    error: job.toml:25: a range has no grid
    hint: add `trials = 20` for a random search, or list the values
    error: job.toml:26: `train.lr` in [sweep] has an unsound range
    hint: `min` must be below `max`, and above 0 with `log`
    error: --set train.lr has no effect, as [sweep] searches that key
    hint: remove one of the two
    error: --set task.valid: a sweep chooses on the validation split, and this config scores none
    hint: hold out validation examples, and leave `train.evaluate` on
    "#);
}

#[test]
fn train_takes_the_base_settings_and_stores_no_search() {
    let project = with_sweep("node", "classify", "'train.lr' = [0.5]");
    assert!(
        project.gnn("train job.toml --out run").ok().stderr.contains("training the settings outside [sweep]")
    );
    let stored = project.text("run/config.toml");
    assert!(stored.contains("lr = 0.02") && !stored.contains("sweep"), "{stored}");
}
