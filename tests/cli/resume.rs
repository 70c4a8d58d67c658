//! Stopping, resuming and extending a run.

use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::Duration;

use insta::assert_snapshot;

use crate::harness::{Outcome, Project};
use crate::planted::*;

/// Every source of randomness.
pub const NOISY: &str =
    "train.fanout=[3,3] model.attention_dropout=0.1 model.edge_dropout=0.1 train.lr_decay=0.01";

fn start(project: &Project, settings: &str) -> Child {
    let line = format!("train job.toml --out broken --resume{}{}", set(NOISY), set(settings));
    project.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// How many epochs the broken run has finished.
fn epochs(project: &Project) -> usize {
    std::fs::read_to_string(project.path("broken/metrics.csv")).map_or(0, |text| text.lines().count() - 1)
}

fn wait_for_epoch(project: &Project, child: &mut Child, epoch: usize) {
    while epochs(project) < epoch {
        assert_eq!(child.try_wait().unwrap(), None, "{}", project.text("broken/train.log"));
        sleep(Duration::from_millis(1));
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_and_sigterm_checkpoint_first() {
    for (signal, status) in [("INT", 130), ("TERM", 143)] {
        let project = planted("link", "");
        let mut child = start(&project, "train.epochs=100000 train.checkpoint_every=100000");
        wait_for_epoch(&project, &mut child, 1);
        let second = project.gnn("resume broken");
        let send = format!("kill -{signal} {}", child.id());
        assert!(std::process::Command::new("sh").args(["-c", &send]).status().unwrap().success());
        assert_eq!(child.wait().unwrap().code(), Some(status));
        insta::allow_duplicates!(assert_snapshot!(second, @r"
        exit 1
        error: broken: another gnn is training this run
        hint: wait for it, or stop it first
        "));

        let state = project.json("broken/checkpoints/last/state.json");
        assert_eq!(state["rows"].as_array().unwrap().len(), epochs(&project));
        let length = format!("train.epochs={}", epochs(&project) + 2);
        project.result(&format!("resume broken{}", set(&length)));
        project.fit("whole", &format!("{NOISY} {length}"));
        project.assert_same_runs("whole", "broken");
    }
}

#[test]
fn a_run_extended_from_any_step_equals_a_longer_one() {
    let project = planted("link", "");
    for steps in 1..=16 {
        if steps == 1 {
            project.fit("extended", &format!("{NOISY} train.max_steps=1"));
        }
        project.result(&format!("resume extended --set train.max_steps={steps}"));
        if steps % 5 == 1 {
            let summary = project.fit(&steps.to_string(), &format!("{NOISY} train.max_steps={steps}"));
            project.assert_same_runs(&steps.to_string(), "extended");
            assert_eq!(project.result("eval extended")["metrics"], summary["test"]);
        }
    }
}

#[test]
fn patience_stops_a_run_and_more_of_it_lets_the_run_go_on() {
    let project = planted("link", "");
    let summary = project.fit("stopped", "train.epochs=500 train.patience=2");
    let history = project.rows("stopped/metrics.csv");
    let scores: Vec<f64> = history.iter().map(|row| row["valid_mrr"].parse().unwrap()).collect();
    let best = scores.len() - 3;
    assert!(scores.iter().all(|&score| score <= scores[best]), "{scores:?}");
    assert_eq!(
        (summary["best_step"].to_string(), &summary["stopped_early"]),
        (history[best]["step"].clone(), &true.into())
    );
    project.fit("shorter", &format!("train.epochs={}", best + 1));
    assert!(project.weights("shorter") == project.bytes("stopped/checkpoints/best/model.safetensors"));

    assert_eq!(project.result("resume stopped"), summary);
    project.result("resume stopped --set train.patience=4");
    project.fit("patient", "train.epochs=500 train.patience=4");
    project.assert_same_runs("patient", "stopped");
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before() {
    let project = planted("link", "");
    project.fit("whole", "train.epochs=3");
    project.fit("sound", "train.epochs=2 train.checkpoint_every=5steps");
    for (at, name) in project.files("sound/checkpoints/last").iter().enumerate() {
        let sound = project.bytes(&format!("sound/checkpoints/last/{name}"));
        let mut altered = sound.clone();
        altered[sound.len() - 12] ^= 1;
        for (run, bytes) in
            [(format!("cut{at}"), &sound[..sound.len() / 2]), (format!("altered{at}"), &altered)]
        {
            project
                .copy_in(&project.path("sound"), &run)
                .write(&format!("{run}/checkpoints/last/{name}"), bytes);
            let log = project.gnn(&format!("resume {run} --set train.epochs=3")).ok().stderr;
            assert!(log.contains("; using the checkpoint before it"), "{name}: {log}");
            project.assert_same_runs("whole", &run);
            assert!(project.bytes(&format!("{run}/checkpoints/damaged/{name}")) == bytes);
        }
    }
}

#[test]
fn a_newer_format_is_refused() {
    let project = planted("link", "");
    project.fit("run", "train.epochs=1");
    let manifest = "run/checkpoints/last/checksums.json";
    project
        .write(manifest, project.text(manifest).replace(r#""format_version": 1"#, r#""format_version": 99"#));
    assert_snapshot!(project.gnn("resume run"), @"
    exit 2
    error: run/checkpoints/last/checksums.json: it has format version 99, and this gnn reads up to 1
    hint: upgrade gnn
    ");
}

#[test]
fn a_diverging_run_stops_and_keeps_its_last_good_checkpoint() {
    let project = planted("link", "");
    // Decay multiplies the weights by -99 at each step.
    let outcome = project
        .gnn("train job.toml --out run --set train.weight_decay=5000 --set train.checkpoint_every=1step");
    assert_eq!(outcome.status, Some(1));
    assert!(outcome.stderr.contains("error: training diverged"), "{}", outcome.stderr);
    let checkpoint = gnn::run::Run::open(&project.path("run")).unwrap().load_last().unwrap().unwrap();
    assert!(checkpoint.state.step > 0);
    assert!(checkpoint.weights.values().chain(checkpoint.optimizer.values()).all(|array| array.is_finite()));
    assert!(!project.path("run/summary.json").exists());
    project.result("eval run");
}

#[test]
fn a_run_is_never_overwritten_or_continued_as_another() {
    let project = planted("link", "");
    let summary = project.fit("run", "train.epochs=1");
    let weights = project.weights("run");
    assert_eq!(project.result("train job.toml --out run --resume --set train.epochs=1"), summary);
    assert_snapshot!(project.gnn("train job.toml --out run"), @"
    exit 2
    error: run: there is a run here already
    hint: add --resume to continue it, or name another --out
    ");
    assert_snapshot!(project.gnn("train job.toml --out ."), @"
    exit 2
    error: .: this is not an empty folder
    hint: name a new or empty folder with --out
    ");
    assert_snapshot!(project.gnn("train job.toml --out run --resume --set train.lr=0.5"), @"
    exit 2
    error: run: the settings differ from this run's: `train.lr` was 0.02 and is 0.5
    hint: here only these may change: device, train.epochs, train.max_steps, train.patience, train.checkpoint_every. For anything else, train a new run
    ");
    assert_snapshot!(project.gnn("eval run --set seed=1"), @"
    exit 2
    error: run: the settings differ from this run's: `seed` was 0 and is 1
    hint: here only these may change: device, task.rank. For anything else, train a new run
    ");
    project.write("edges.csv", project.text("edges.csv") + "0,1,0,,,,\n");
    assert_snapshot!(project.gnn("resume run --set train.epochs=2"), @"
    exit 2
    error: run: the data has changed since this run began, in [edges.knows]
    hint: restore the files, or train a new run
    ");
    assert_eq!(project.gnn("eval run").status, Some(2));
    assert!(project.weights("run") == weights);
}

#[test]
fn a_run_finds_its_data_after_a_move() {
    let project = planted("link", "");
    let summary = project.fit("runs/first", "train.epochs=1");
    std::fs::rename(project.path("runs/first"), project.path("moved")).unwrap();
    assert_eq!(project.result("eval moved")["metrics"], summary["test"]);
    project.result("resume moved --set train.epochs=2");
    project.fit("whole", "train.epochs=2");
    project.assert_same_runs("whole", "moved");
}

#[test]
fn a_run_copied_elsewhere_with_its_data_resumes_there() {
    let (project, elsewhere) = (planted("node", "classify"), Project::new());
    project.fit("runs/first", "train.epochs=1");
    elsewhere.copy_in(&project.path(""), "other name");
    // What it leaves behind must not be read.
    project.write("edges.csv", "src,dst\n0,1\n");
    let mut resume = elsewhere.command("resume --set train.epochs=3");
    Outcome::of(resume.arg("other name/runs/first")).ok();
    elsewhere.copy_in(&elsewhere.path("other name/runs/first"), "moved");
    let fresh = planted("node", "classify");
    fresh.fit("whole", "train.epochs=3");
    elsewhere.copy_in(&fresh.path("whole"), "whole").assert_same_runs("whole", "moved");
}
