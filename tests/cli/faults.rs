//! A disk that is full, and a folder that may not be written to.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use insta::assert_snapshot;

use crate::harness::{Outcome, Project};
use crate::planted::planted;

/// No file may grow past 8 kB, which is room for all but the weights.
fn cramped(project: &Project, line: &str) -> Outcome {
    project.gnn_after("ulimit -f 16", line)
}

fn contents(project: &Project, folder: &str) -> Vec<(Vec<u8>, String)> {
    project.files(folder).into_iter().map(|name| (project.bytes(&format!("{folder}/{name}")), name)).collect()
}

#[test]
fn a_checkpoint_that_does_not_fit_stops_the_run_and_spoils_nothing() {
    let project = planted("link", "");
    project.fit("run", "train.epochs=1 train.checkpoint_every=3steps");
    let before = contents(&project, "run/checkpoints");
    // The first fails while training goes on, and would otherwise train for hours. The second fails at the end.
    for settings in ["train.epochs=10000000", "train.epochs=2 --set train.checkpoint_every=1000"] {
        insta::allow_duplicates!(
            assert_snapshot!(cramped(&project, &format!("resume run --set {settings}")), @"
        exit 1
        error: run/checkpoints/last.tmp/optimizer.safetensors: cannot write it: File too large (os error 27)
        hint: raise `ulimit -f`, then try again; a run goes on from its last checkpoint
        ")
        );
        assert!(contents(&project, "run/checkpoints") == before);
    }
    project.result("resume run --set train.epochs=3");
    project.fit("whole", "train.epochs=3");
    project.assert_same_runs("whole", "run");
}

#[test]
fn an_output_that_does_not_fit_leaves_nothing_and_replaces_nothing() {
    let project = planted("link", "");
    project.fit("run", "train.epochs=1");
    project.write("old.csv", "kept").write("old.npy", "kept").write("old.html", "kept");
    let before = contents(&project, ".");
    for line in [
        "export run --out model",
        "predict run --output old.csv",
        "embed run --output old.npy",
        "eval run --split valid --scores old.csv",
        "report run --output old.html",
    ] {
        let outcome = project.gnn_after("ulimit -f 2", line);
        assert!(outcome.status == Some(1) && outcome.stderr.contains("cannot write it"), "{line}: {outcome}");
        assert!(contents(&project, ".") == before, "{line}");
    }
    assert_eq!(cramped(&project, "init --example").status, Some(1));
    project.gnn("init --example").ok();

    #[cfg(target_os = "linux")]
    assert_snapshot!(project.gnn_after("exec >/dev/full", "predict run"), @"
    exit 1
    error: standard output: cannot write it: No space left on device (os error 28)
    hint: free some space, then try again; a run goes on from its last checkpoint
    ");
}

#[test]
fn a_sweep_that_runs_out_of_room_stops_and_blames_no_trial() {
    let project = crate::sweep::with_sweep("link", "", "'train.lr' = [0.01, 0.02]\nseeds = 1");
    let line = "sweep job.toml --resume --set train.epochs=2 --set train.checkpoint_every=9steps --out";
    assert_eq!(cramped(&project, &format!("{line} broken")).status, Some(1));
    ["broken", "whole"].iter().for_each(|out| drop(project.gnn(&format!("{line} {out}")).ok()));
    assert_eq!(project.text("broken/trials.csv"), project.text("whole/trials.csv"));
}

#[test]
fn a_read_only_run_is_used_but_not_continued() {
    let project = planted("node", "classify");
    project.fit("run", "train.epochs=1");
    let shell =
        |line: &str| Outcome::of(Command::new("sh").args(["-c", line]).current_dir(project.path(""))).ok();
    // No permission binds root, so root runs it as nobody, from where nobody can reach it.
    shell(&format!("cp '{}' gnn && chmod -R a+rX,a-w .", env!("CARGO_BIN_EXE_gnn")));
    let gnn = |line: &str| {
        let mut command = Command::new(project.path("gnn"));
        command.current_dir(project.path("")).args(line.split(' ')).env("CUDA_VISIBLE_DEVICES", "");
        if project.path("gnn").metadata().unwrap().uid() == 0 {
            command.uid(65534).gid(65534);
        }
        Outcome::of(&mut command)
    };
    let before = contents(&project, "run");
    let read = ["eval run", "predict run", "check job.toml"].map(gnn);
    let written = ["resume run --set train.epochs=2", "train job.toml", "export run --out model"].map(gnn);
    shell("chmod -R u+w .");

    read.into_iter().for_each(|outcome| drop(outcome.ok()));
    assert!(
        written
            .iter()
            .all(|outcome| outcome.status == Some(1) && outcome.stderr.contains("Permission denied"))
    );
    assert_snapshot!(written[0], @"
    exit 1
    error: run/.lock: cannot write it: Permission denied (os error 13)
    hint: use a folder that you may write to; a run can be copied there
    ");
    assert!(contents(&project, "run") == before);
}
