//! Kills at seeded random moments change no result. `GNN_KILLS=200` gives the long version.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use gnn::run::Run;

use crate::harness::{Project, setting};
use crate::planted::{Dice, planted_with, set};
use crate::resume::NOISY;

/// The jobs below, which share the kills.
const JOBS: u64 = 8;
/// Most of the time goes on checkpoints, so that is where most kills land.
const BUSY: &str = "train.epochs=4 train.checkpoint_every=1step";

/// Runs `line` with `--out broken/it` to its end through kills, again and again. `between` looks at what
/// each kill left and says whether that is the end, and `same` compares the end with `whole/it`.
fn through_kills(project: &Project, line: &str, between: impl Fn() -> bool, same: impl Fn()) {
    let start = Instant::now();
    project.gnn(&format!("{line} --out whole/it")).ok();
    let (mut unbroken, wanted) = (start.elapsed(), setting("GNN_KILLS").unwrap_or(32).div_ceil(JOBS));
    let mut dice = Dice::new(xxhash_rust::xxh3::xxh3_64(line.as_bytes()));
    let (mut kills, mut in_writes, mut ends) = (0, 0, 0);
    while kills < wanted {
        let _ = fs::remove_dir_all(project.path("broken"));
        let earlier = kills;
        // The span widens, so that a run ends however slow the machine has become.
        for span in (8..).map(|widening| unbroken * widening / 16) {
            let mut command = project.command(&format!("{line} --out broken/it --quiet"));
            let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            if kills < wanted {
                std::thread::sleep(span * dice.below(1000) / 1000);
                child.kill().unwrap();
            }
            let output = child.wait_with_output().unwrap();
            let log = String::from_utf8_lossy(&output.stderr);
            assert!(matches!(output.status.code(), None | Some(0)) && !log.contains("checkpoint"), "{log}");
            if output.status.success() {
                break;
            }
            kills += 1;
            in_writes += u32::from(project.files("broken").iter().any(|name| name.contains(".tmp")));
            if between() {
                break;
            }
        }
        // It narrows when the machine has become faster.
        unbroken /= if kills == earlier { 2 } else { 1 };
        ends += 1;
        same();
    }
    println!("{kills} kills, {in_writes} of them in a write, {ends} ends: {line}");
}

fn training(project: &Project, options: &str, runs: &[&str]) {
    let is_whole = || {
        for run in runs.iter().filter_map(|run| Run::open(&project.path(&format!("broken/it{run}"))).ok()) {
            assert!(run.load_last().is_ok() && !run.folder.join("checkpoints/damaged").exists());
        }
        false
    };
    let same = || {
        runs.iter()
            .for_each(|run| project.assert_same_runs(&format!("whole/it{run}"), &format!("broken/it{run}")));
        let [whole, broken] =
            ["whole", "broken"].map(|side| project.json(&format!("{side}/it/summary.json")));
        assert_eq!(whole["test"], broken["test"]);
    };
    through_kills(project, &format!("train job.toml --resume {options}{}", set(BUSY)), is_whole, same);
}

#[test]
fn of_link_tasks() {
    training(&planted_with("link", "", 120), &set(NOISY), &[""]);
    training(&planted_with("link", "", 60), &set("model.paths=typed model.path_budget=50"), &[""]);
}

#[test]
fn of_labelled_tasks() {
    training(&planted_with("graph", "multilabel", 120), &set("train.batch_size=16"), &[""]);
    training(&planted_with("edge", "regress", 120), &set(NOISY), &[""]);
}

#[test]
fn of_a_cross_validation() {
    let settings = set("task.folds=2 train.batch_size=32");
    training(&planted_with("node", "classify", 120), &settings, &["/fold-1", "/fold-2"]);
}

#[test]
fn of_a_run_that_starts_from_another() {
    let project = planted_with("node", "classify", 120);
    project.fit("first", "train.epochs=1");
    training(&project, "--from first --set train.batch_size=32", &[""]);
}

#[test]
fn of_a_sweep() {
    let project = planted_with("link", "", 60);
    let sweep = "[sweep]\n'train.lr' = [0.02, 0.03, 0.04, 1e-7, 1e30]\nseeds = 2\nfinalists = 2\n";
    project.write("job.toml", project.text("job.toml") + sweep);
    let same = || {
        for file in ["trials.csv", "best.toml", "sweep.json"] {
            assert_eq!(project.text(&format!("broken/it/{file}")), project.text(&format!("whole/it/{file}")));
        }
    };
    through_kills(&project, "sweep job.toml --resume --set train.checkpoint_every=7steps", || false, same);
}

#[test]
fn of_an_export() {
    let project = planted_with("link", "", 120);
    project.fit("run", "train.epochs=1");
    let contents = |side: &str| -> Vec<_> {
        let files = project.files(&format!("{side}/it")).into_iter();
        files.map(|name| (project.bytes(&format!("{side}/it/{name}")), name)).collect()
    };
    let same = || {
        assert!(contents("broken") == contents("whole"));
        let is_litter = |name: &&String| !name.starts_with("it/") && !name.ends_with(".lock");
        assert_eq!(project.files("broken").iter().find(is_litter), None);
    };
    through_kills(&project, "export run", || project.path("broken/it").exists(), same);
}
