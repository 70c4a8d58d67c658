//! A wrong config gets its place, cause and fix, before anything is written.

use insta::assert_snapshot;

use crate::harness::Project;
use crate::planted::*;

/// What `gnn train` says of job.toml with `old` replaced by `new`.
fn refusal(project: &Project, old: &str, new: &str) -> String {
    project.write("wrong.toml", project.text("job.toml").replacen(old, new, 1));
    let outcome = project.gnn("train wrong.toml");
    assert!(!project.path("runs").exists(), "{outcome}");
    outcome.to_string()
}

#[test]
fn slips_are_placed_and_put_right() {
    let project = planted("link", "");
    assert_snapshot!(refusal(&project, "hidden", "hiden"), @"
    exit 2
    error: wrong.toml:17: unknown key `model.hiden`
    hint: did you mean `hidden`?
    ");
    assert_snapshot!(refusal(&project, "[model]", "[modle]"), @"
    exit 2
    error: wrong.toml:14: unknown key `modle`
    hint: did you mean `model`?
    ");
    assert_snapshot!(refusal(&project, "\"gat\"", "\"gatt\""), @r#"
    exit 2
    error: wrong.toml:15: `model.layer` cannot be "gatt"
    hint: did you mean `gat`?
    "#);
    assert_snapshot!(refusal(&project, "\"gat\"", "gat"), @"
    exit 2
    error: wrong.toml:15: string values must be quoted, expected literal string
    hint: this is TOML: text goes in quotes ('single' ones for a path with backslashes), and a key is given once
    ");
    assert_snapshot!(refusal(&project, "heads = 2", "heads = 3"), @"
    exit 2
    error: wrong.toml:18: `model.heads` (3) does not divide `model.hidden` (16)
    hint: set `heads` to 2 or 4, or `hidden` to 18
    ");
    assert_snapshot!(refusal(&project, "layers = 2", "layers = -2"), @"
    exit 2
    error: wrong.toml:16: `model.layers`: invalid value: integer `-2`, expected a whole number from 0 up
    hint: docs/config.md gives every key with an example
    ");
    assert_snapshot!(refusal(&project, "lr = 0.02", "lr = nan"), @"
    exit 2
    error: wrong.toml:23: `train.lr` is out of range
    hint: it must be a positive number
    ");
    assert_snapshot!(refusal(&project, "lr = 0.02", "fanout = [5]"), @"
    exit 2
    error: wrong.toml:23: `train.fanout` is a list of 1, but `model.layers` is 2
    hint: give one number per layer, nearest hop first
    ");
    assert_snapshot!(refusal(&project, "valid = 0.2", "metric = 'hits@5'"), @"
    exit 2
    error: wrong.toml:13: this task has no metric `hits@5`
    hint: did you mean `hits@1`?
    ");
    assert_snapshot!(refusal(&project, "valid = 0.2", "target = 'know'"), @"
    exit 2
    error: wrong.toml:13: there is no relation `know`
    hint: did you mean `knows`?
    ");
    assert_snapshot!(refusal(&project, "kind = \"link\"", ""), @r#"
    exit 2
    error: wrong.toml:8: `task.kind` is missing
    hint: under [task], set `kind` to "link", "node", "graph" or "edge"
    "#);
    assert_snapshot!(project.gnn("train job.toml --set train.rl=1"), @"
    exit 2
    error: --set train.rl: unknown key `train.rl`
    hint: choose from `epochs`, `max_steps`, `batch_size`, `path_batch`, `fanout`, `lr`, `weight_decay`, `l2`, `lr_decay`, `sparse`, `patience`, `checkpoint_every`, `evaluate`
    ");
    assert_snapshot!(refusal(&project, "negatives = 5", "negatives = 100_000"), @r#"
    exit 2
    error: wrong.toml:12: `task.negatives` is out of range
    hint: it must be at most 65536, or "all"
    "#);
    assert_snapshot!(project.gnn("train job.toml --set train.lr"), @"
    exit 2
    error: --set train.lr: it has no `=`
    hint: write it as --set train.lr=0.01
    ");
}

#[test]
fn a_setting_without_effect_is_refused() {
    let project = planted("link", "");
    assert_snapshot!(refusal(&project, "dropout = 0.1", "pool = 'sum'"), @"
    exit 2
    error: wrong.toml:19: `model.pool` has no effect in a link task
    hint: remove it
    ");
    assert_snapshot!(refusal(&project, "valid = 0.2", "snapshots = 4"), @"
    exit 2
    error: wrong.toml:13: `task.snapshots` has no effect without a split by time
    hint: remove it
    ");
    assert_snapshot!(refusal(&project, "valid = 0.2", "split_by = 'time'"), @"
    exit 2
    error: wrong.toml:13: not every example has a time to split by
    hint: name the `time` column in each table that the task predicts
    ");
    assert_snapshot!(refusal(&project, "\"edges.csv\"", "{ train = 'edges.csv' }"), @"
    exit 2
    error: wrong.toml:13: `task.valid` has no effect when the data gives the split
    hint: remove it
    ");
    assert_snapshot!(refusal(&project, "dropout", "input_share"), @r#"
    exit 2
    error: wrong.toml:19: `model.input_share` has no effect unless `residual` is "input"
    hint: remove it
    "#);
    let project = planted("node", "classify");
    assert_snapshot!(refusal(&project, "valid = 0.2", "positive = 'red'"), @"
    exit 2
    error: wrong.toml:11: `task.positive` has no effect unless there are exactly two classes
    hint: remove it
    ");
    assert_snapshot!(refusal(&project, "valid = 0.2", "folds = 3\ntest = 0.1"), @"
    exit 2
    error: wrong.toml:12: `task.test` has no effect with `folds`, as each fold is the test split once
    hint: remove it
    ");
}

#[test]
fn bad_tables_stop_it_before_a_run_is_made() {
    let project = planted("link", "");
    project
        .write("short.csv", "src,dst\n0,1\n2\n")
        .write("unknown.csv", "src,dst\n0,1\n2,x\n")
        .write("other.csv", "a,b,c\n0,1,2\n");
    for (file, place) in [
        ("missing.csv", "wrong.toml:6"),
        ("short.csv", "short.csv:3"),
        ("unknown.csv", "unknown.csv:3"),
        ("other.csv", "other.csv:1"),
    ] {
        let said = refusal(&project, "edges.csv", file);
        assert!(
            said.starts_with(&format!("exit 2\nerror: {place}: ")) && said.contains("\nhint: "),
            "{said}"
        );
    }
}
