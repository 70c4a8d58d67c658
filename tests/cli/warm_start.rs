//! `gnn train --from`

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use insta::assert_snapshot;
use safetensors::SafeTensors;

use crate::harness::Project;
use crate::planted::{Dice, edge_table, number, planted, set, table};

impl Project {
    #[track_caller]
    fn fit_from(&self, run: &str, from: &str, settings: &str) -> serde_json::Value {
        self.result(&format!("train job.toml --out {run} --from {from}{}", set(settings)))
    }

    /// The ids, or the pairs in ascending order, of these held-out splits.
    fn held_out(&self, run: &str, splits: &[&str]) -> BTreeSet<String> {
        let rows = splits.iter().flat_map(|split| self.scored(&format!("{run} --split {split}")).1);
        rows.map(|row| row.get("src").map_or_else(|| row["id"].clone(), |src| pair(src, &row["dst"])))
            .collect()
    }

    fn weight(&self, run: &str, name: &str) -> Vec<f32> {
        let bytes = self.weights(run);
        bytemuck::pod_collect_to_vec(SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap().data())
    }
}

fn pair(a: &str, b: &str) -> String {
    format!("{} {}", a.min(b), a.max(b))
}

#[test]
fn no_pair_that_any_earlier_run_trained_on_is_held_out() {
    let (project, all) = (planted("link", ""), Dice::new(7).pairs(300, 2400, 3));
    let names = |pairs: &[(u32, u32)]| -> BTreeSet<_> {
        pairs.iter().map(|(a, b)| pair(&a.to_string(), &b.to_string())).collect()
    };
    project.write("edges.csv", edge_table(&all[..1200])).fit("week1", "train.epochs=1");
    let mut trained = &names(&all[..1200]) - &project.held_out("week1", &["valid", "test"]);
    let validated = project.held_out("week1", &["valid"]);

    // Half of the old edges are missing in the second week, and back in the third, turned round.
    project.write("edges.csv", edge_table(&all[600..1800])).fit_from(
        "week2",
        "week1",
        "train.epochs=1 seed=1",
    );
    let held_out = project.held_out("week2", &["valid", "test"]);
    assert!(held_out.len() > 340 && held_out.is_disjoint(&trained));
    assert!(project.held_out("week2", &["test"]).is_disjoint(&validated));
    trained.extend(&names(&all[600..1800]) - &held_out);
    project.write("early.csv", edge_table(&all[..600]));
    let left_out = number(&project.result("eval week2 --edges early.csv"), "/left_out");
    assert_eq!(left_out as usize, names(&all[..600]).intersection(&trained).count());

    project.gnn("export week2 --out model").ok();
    project.write("edges.csv", edge_table(&all.iter().rev().map(|&(a, b)| (b, a)).collect::<Vec<_>>()));
    project.fit_from("week3", "model", "train.epochs=1 seed=2");
    let held_out = project.held_out("week3", &["valid", "test"]);
    assert!(held_out.len() > 680 && held_out.is_disjoint(&trained));
}

#[test]
fn labelled_examples_stay_in_training_under_another_seed() {
    for kind in ["node", "graph", "edge"] {
        let project = planted(kind, "classify");
        project.fit("old", "train.epochs=1");
        project.fit_from("new", "old", "train.epochs=1 seed=5");
        let [old, new] = ["old", "new"].map(|run| project.held_out(run, &["valid", "test"]));
        assert!(new.is_subset(&old) && new.len() + 3 >= old.len(), "{kind}");
    }
}

#[test]
fn a_given_split_and_one_by_time_leave_out_what_was_trained_on() {
    let (project, pairs) = (planted("link", ""), Dice::new(8).pairs(300, 1000, 3));
    let write = |header: &str, cell: &dyn Fn(usize) -> String| {
        let rows = pairs.iter().enumerate().map(|(at, (a, b))| format!("{a},{b},{}", cell(at)));
        project.write("edges.csv", table(header, rows));
    };
    let counts = |summary: serde_json::Value| {
        ["examples", "left_out"].map(|key| number(&summary, &format!("/evaluation/{key}")))
    };
    let given = "task.split=part train.epochs=1";
    project.write("job.toml", project.text("job.toml").replace("valid = 0.2", ""));
    write("src,dst,part", &|at| if at < 900 { "train" } else { "test" }.into());
    project.fit("old", given);
    write("src,dst,part", &|at| if at < 850 { "train" } else { "test" }.into());
    assert_eq!(counts(project.fit_from("given", "old", given)), [100.0, 50.0]);
    write("src,dst,day", &|at| at.to_string());
    assert_eq!(
        counts(project.fit_from("timed", "old", "edges.knows.time=day task.test=0.2 train.epochs=1")),
        [100.0, 100.0]
    );
}

#[test]
fn weights_follow_their_names_and_ids() {
    let (project, settings) =
        (planted("node", "classify"), "model.vectors=all nodes.person.features.words=tokens");
    project.fit("old", &format!("{settings} task.valid=0 model.relations=shared"));
    // A new node, word, class and relation, each of which sorts before the old ones.
    let nodes = project.text("nodes.csv").replacen('\n', "\nnew,0,0,a,amber,,,\n", 1);
    project.write("nodes.csv", nodes).write("met.csv", "src,dst\nnew,0\n");
    project.write("job.toml", format!("edges.met.file = 'met.csv'\n{}", project.text("job.toml")));
    project.fit_from("new", "old", &format!("{settings} task.valid=0 train.epochs=1 train.lr=1e-12 seed=9"));

    let is_close =
        |a: &[f32], b: &[f32]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-6);
    for (name, fresh) in [
        ("input.person.vectors", 16),
        ("input.person.sparse", 16),
        ("input.person.dense", 0),
        ("layers.1.value", 0),
        ("layers.0.attend_src", 32),
        ("output_bias", 1),
    ] {
        assert!(is_close(&project.weight("new", name)[fresh..], &project.weight("old", name)), "{name}");
    }
    let output: Vec<_> =
        project.weight("new", "output").chunks(4).flat_map(|row| row[1..].to_vec()).collect();
    assert!(is_close(&output, &project.weight("old", "output")));
}

#[test]
fn it_resumes_and_repeats_after_kills_and_without_the_old_run() {
    let (project, settings) = (planted("link", ""), set("seed=3 train.epochs=6"));
    project.fit("old", "train.epochs=2");
    let line = |run: &str| format!("train job.toml --out {run} --resume --from old{settings}");
    project.gnn(&line("whole")).ok();
    for wait in 0..20 {
        let mut child = project
            .command(&format!("{} -q", line("killed")))
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(Duration::from_millis(2 * wait));
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    project.gnn(&format!("{} --set train.epochs=2", line("short"))).ok();
    project.gnn(&line("killed")).ok();
    fs::remove_dir_all(project.path("old")).unwrap();
    project.gnn(&line("killed")).ok();
    project.gnn("resume short --set train.epochs=6").ok();
    fs::rename(project.path("whole"), project.path("moved")).unwrap();
    project.gnn("train moved/config.toml --out again").ok();
    ["killed", "short", "again"].iter().for_each(|run| project.assert_same_runs("moved", run));
    assert_eq!(project.result("eval again")["metrics"], project.json("moved/summary.json")["test"]);
}

#[test]
fn starts_that_would_mislead_are_refused() {
    let project = planted("node", "classify");
    project.fit("old", "train.epochs=1");
    project.write("links.toml", "edges.knows.file = 'edges.csv'\ntask.kind = 'link'\n");
    let lines = [
        "job.toml --out new --set model.hidden=32",
        "job.toml --out new --set task.folds=3",
        "links.toml --out new",
        "job.toml --out old --resume",
    ];
    assert_snapshot!(lines.map(|line| project.gnn(&format!("train {line} --from old")).to_string()).concat(), @r"
    exit 2
    error: --set model.hidden: no weight would fit: the run to start from has `hidden = 16`
    hint: set it to that, or train afresh
    exit 2
    error: --set task.folds: folds would test the examples that the run to start from trained on
    hint: remove `folds`, or train afresh
    exit 2
    error: links.toml:2: a link task cannot start from a node, graph or edge task's weights
    hint: they were trained with the edges in view, so none could be held out: train afresh
    exit 2
    error: old: this run began with fresh weights, and cannot start again from another
    hint: leave out --from to continue it, or name another --out
    ");
    assert!(!project.path("new").exists());
}
