//! The cache changes how long a start takes, and nothing else.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::harness::{Outcome, Project};
use crate::planted::{planted, set};

const SHORT: &str = "train.epochs=2";
const WARM: &str = "took the tables from the cache";

impl Project {
    /// With a cache of its own, for tables of any size.
    fn cached(&self, line: &str) -> Command {
        let mut command = self.command(&format!("{line} -v"));
        command.env("GNN_CACHE", self.path("cache")).env("GNN_CACHE_MIN_MB", "0");
        command
    }

    fn train_cached(&self, run: &str, settings: &str) -> Outcome {
        Outcome::of(&mut self.cached(&format!("train job.toml --out {run}{}{}", set(SHORT), set(settings))))
            .ok()
    }

    /// Trains with the cache as it is and without one, which must come out the same. Gives the first's log.
    #[track_caller]
    fn compare(&self, settings: &str) -> String {
        let log = self.train_cached("with", settings).stderr;
        self.fit("without", &format!("{SHORT} {settings}"));
        self.assert_same_runs("with", "without");
        assert_eq!(
            self.json("with/data.json")["fingerprints"],
            self.json("without/data.json")["fingerprints"]
        );
        ["with", "without"].iter().for_each(|run| fs::remove_dir_all(self.path(run)).unwrap());
        log
    }

    fn entries(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path("cache")).into_iter().flatten().map(|file| file.unwrap().path());
        files.filter(|path| path.extension().is_some_and(|ending| ending == "gnn-cache")).collect()
    }
}

#[track_caller]
fn assert_all_found(log: &str) {
    assert!(log.contains(WARM) && !log.contains("nothing to use"), "{log}");
}

#[test]
fn a_second_start_of_any_task_reads_the_cache_and_gives_the_same_bytes() {
    for (kind, objective, settings) in [
        ("link", "", ""),
        ("link", "", "edges.knows.time=weight edges.knows.where=amount>0"),
        ("node", "classify", "nodes.person.features.words=tokens nodes.person.time=x0"),
        ("edge", "regress", "edges.knows.features.weight=number model.root=loop"),
        ("graph", "multilabel", ""),
    ] {
        let project = planted(kind, objective);
        assert!(!project.train_cached("first", settings).stderr.contains(WARM));
        assert_eq!(project.entries().len(), 4);
        assert_all_found(&project.compare(settings));
    }
}

#[test]
fn other_settings_never_get_this_ones_split_or_graph() {
    let project = planted("link", "");
    project.train_cached("first", "");
    for settings in ["seed=1", "task.split_seed=2", "task.valid=0.3", "task.test=0.2", "model.root=loop"] {
        let log = project.compare(settings);
        assert!(log.contains(WARM) && log.contains("nothing to use"), "{settings}: {log}");
    }
    assert!(!project.compare("edges.knows.undirected=true").contains(WARM));
    assert_all_found(&project.compare("model.hidden=8 train.lr=0.1"));

    // A run that starts from another holds out nothing which that one trained on.
    assert_all_found(&project.compare("seed=1"));
    assert!(project.compare("seed=1 from=first").contains("nothing to use"));
}

#[test]
fn a_changed_file_is_noticed_even_with_its_old_size_and_time() {
    let project = planted("node", "classify");
    let matrix = |value: f32| {
        let header = format!("{:117}\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (300, 2)}");
        let values: Vec<_> = (0..600).flat_map(|at| (value * (at % 7) as f32).to_le_bytes()).collect();
        [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &values].concat()
    };
    let settings = "nodes.person.matrix=x.npy";
    project.write("x.npy", matrix(0.1)).train_cached("first", settings);
    assert_all_found(&project.compare(settings));
    let swapped = project.text("edges.csv").replacen("src,dst", "dst,src", 1).into_bytes();
    for (file, bytes) in [("edges.csv", swapped), ("x.npy", matrix(0.2))] {
        let before = project.path(file).metadata().unwrap();
        assert_eq!(before.len(), bytes.len() as u64);
        File::open(project.write(file, bytes).path(file))
            .unwrap()
            .set_modified(before.modified().unwrap())
            .unwrap();
        assert!(!project.compare(settings).contains(WARM), "{file}");
    }
}

#[test]
fn resuming_and_serving_use_it_and_warnings_are_repeated() {
    let project = planted("node", "classify");
    project.write("job.toml", project.text("job.toml").replace("objective = \"classify\"", ""));
    project.train_cached("run", "");
    assert_all_found(&Outcome::of(&mut project.cached("resume run --set train.epochs=3")).ok().stderr);
    project.fit("whole", "train.epochs=3");
    project.assert_same_runs("run", "whole");
    let predicted = Outcome::of(&mut project.cached("predict run")).ok();
    assert!(predicted.stderr.contains(WARM));
    assert_eq!(predicted.stdout, project.gnn("predict run").ok().stdout);

    project.edit("nodes.csv", |at, cells| cells[4] = ["red", "Red", "blue"][at % 3].into());
    let [cold, warm] = ["cold", "warm"].map(|run| project.train_cached(run, "task.valid=0.0001").stderr);
    let said = |log: &str| -> Vec<_> {
        let lines = log.lines().filter(|line| line.starts_with("warning") || line.starts_with("objective"));
        lines.map(String::from).collect()
    };
    assert_all_found(&warm);
    assert!(said(&cold).len() >= 3, "{cold}");
    assert_eq!(said(&cold), said(&warm));
}

#[test]
fn damaged_entries_are_replaced() {
    let project = planted("link", "");
    project.train_cached("first", "");
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| bytes.truncate(bytes.len() / 2), |bytes| bytes[100] ^= 1, Vec::clear];
    for damage in damages {
        for path in project.entries() {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        assert_eq!(project.compare("").matches("nothing to use").count(), 4);
    }
    assert_all_found(&project.compare(""));
}

#[test]
fn writers_at_once_and_a_cache_that_cannot_be_written_fail_no_run() {
    let project = planted("link", "");
    let start = |run| {
        project
            .cached(&format!("train job.toml --out {run}{}", set(SHORT)))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
    };
    for child in ["a", "b", "c"].map(start) {
        assert!(child.unwrap().wait().unwrap().success());
    }
    project.assert_same_runs("a", "b");
    project.assert_same_runs("a", "c");
    project.compare("");
    assert_all_found(&project.compare(""));

    fs::remove_dir_all(project.path("cache")).unwrap();
    project.write("cache", "a file is in the way");
    assert!(project.compare("").contains("the next start will load afresh"));
}

#[test]
fn it_keeps_to_its_size_and_removes_only_its_own_files() {
    let project = crate::planted::planted_with("link", "", 1500);
    project.write("cache/notes.txt", "mine").write("cache/killed.gnn-draft", "half an entry");
    let check = |seed: u32, most: &str| {
        let mut command = project.cached(&format!("check job.toml --set seed={seed}"));
        Outcome::of(command.env("GNN_CACHE_MAX_MB", most))
    };
    assert!(check(0, "0").ok().stderr.contains("more than GNN_CACHE_MAX_MB") && project.entries().is_empty());
    (0..8).for_each(|seed| drop(check(seed, "1").ok()));
    let bytes: u64 = project.entries().iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!(bytes <= (1 << 20) + 100 && project.entries().len() < 2 + 2 * 8, "{bytes}");
    assert_all_found(&check(7, "1").ok().stderr);
    assert!(project.path("cache/notes.txt").exists() && !project.path("cache/killed.gnn-draft").exists());
    insta::assert_snapshot!(check(0, "1 GB"), @r#"
    exit 2
    error: GNN_CACHE_MAX_MB is "1 GB"
    hint: set it to a whole number, such as 32768
    "#);
}

#[test]
fn small_tables_skip_it_and_it_can_be_turned_off() {
    let project = planted("link", "");
    Outcome::of(project.cached("check job.toml").env_remove("GNN_CACHE_MIN_MB")).ok();
    let home = || project.path("home");
    Outcome::of(project.cached("check job.toml").env("GNN_CACHE", "off").env("XDG_CACHE_HOME", home())).ok();
    assert!(["cache", "off", "home"].iter().all(|name| !project.path(name).exists()));
    Outcome::of(project.cached("check job.toml").env_remove("GNN_CACHE").env("XDG_CACHE_HOME", home())).ok();
    assert!(project.path("home/gnn").exists());
}
