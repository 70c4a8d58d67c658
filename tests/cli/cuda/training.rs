//! Whole runs through the unchanged binary.

use serde_json::Value;

use super::emulator::{EXACT, H100, V100};
use super::{on, shop};
use crate::harness::Project;

/// A V100 computes in f32, as the CPU does. An H100 rounds the factors of its products to TF32.
fn tolerance(card: &str) -> f64 {
    if card == V100 { 2e-4 } else { 1e-2 }
}

#[track_caller]
fn assert_close(found: &Value, expected: &Value, tolerance: f64) {
    let (a, b) = (found.as_f64().unwrap(), expected.as_f64().unwrap());
    assert!((a - b).abs() <= tolerance * b.abs().max(1.0), "{a} is not {b}");
}

/// One near tie that falls the other way moves a metric of these few examples by a whole step.
#[track_caller]
fn assert_metrics_close(found: &Value, expected: &Value) {
    assert!(!expected.as_object().unwrap().is_empty());
    expected.as_object().unwrap().iter().for_each(|(name, value)| assert_close(&found[name], value, 0.05));
}

/// Trains half on the card, resumes there and evaluates, beside one unbroken run on the CPU.
#[track_caller]
fn agrees_with_the_cpu(card: &str, task: &str, settings: &[&str]) {
    let (project, settings) =
        (shop(), settings.iter().map(|setting| format!(" --set {setting}")).collect::<String>());
    project.gnn(&format!("train {task}.toml --device cpu --out cpu{settings}")).ok();
    on(
        &project,
        card,
        &[],
        &format!("train {task}.toml --device cuda --out cuda{settings} --set train.max_steps=3"),
    )
    .ok();
    on(&project, card, &[], "resume cuda --device cuda --set train.max_steps=6").ok();
    let (cpu, cuda) = (project.json("cpu/summary.json"), project.json("cuda/summary.json"));
    assert_eq!((&cuda["device"], &cuda["steps"]), (&"cuda:0".into(), &6.into()));
    assert_close(&cuda["loss"], &cpu["loss"], tolerance(card));
    assert_metrics_close(&cuda["test"], &project.result("eval cuda --device cpu")["metrics"]);
}

#[test]
fn links_with_gat() {
    let dropouts = ["model.attention_dropout=0.2", "model.edge_dropout=0.2", "model.input_dropout=0.2"];
    agrees_with_the_cpu(
        V100,
        "link",
        &[&["model.layer='gat'", "train.fanout=[3,2]"][..], &dropouts].concat(),
    );
    agrees_with_the_cpu(
        H100,
        "link",
        &["model.layer='gat'", "model.relations='shared'", "task.decoder='complex'"],
    );
}

#[test]
fn links_against_all_candidates_with_sage() {
    agrees_with_the_cpu(V100, "link", &["model.layer='sage'", "task.negatives='all'", "task.loss='softmax'"]);
}

#[test]
fn nodes_with_gatv2_and_gcn() {
    agrees_with_the_cpu(
        V100,
        "node",
        &["model.layer='gatv2'", "train.batch_size='all'", "model.norm='layer'"],
    );
    agrees_with_the_cpu(H100, "node", &["model.layer='gcn'", "model.root='loop'", "model.residual='input'"]);
}

#[test]
fn edges_with_transformer() {
    agrees_with_the_cpu(V100, "edge", &["model.layer='transformer'", "model.residual='previous'"]);
}

#[test]
fn graphs_with_gin_and_gat() {
    agrees_with_the_cpu(V100, "graph", &["model.layer='gin'", "model.pool='max'"]);
    agrees_with_the_cpu(H100, "graph", &["model.layer='gat'", "model.pool='mean'"]);
}

#[test]
fn a_run_moves_between_devices() {
    let project = shop();
    project.gnn("train link.toml --device cpu --out home").ok();
    project.gnn("train link.toml --device cpu --out away --set train.max_steps=2").ok();
    on(&project, V100, &[], "resume away --device cuda --set train.max_steps=4").ok();
    project.gnn("resume away --device cpu --set train.max_steps=6").ok();
    assert_close(
        &project.json("away/summary.json")["loss"],
        &project.json("home/summary.json")["loss"],
        tolerance(V100),
    );
    let on_card: Value =
        serde_json::from_str(&on(&project, H100, &[], "eval home --device cuda --json").ok().stdout).unwrap();
    assert_metrics_close(&on_card["metrics"], &project.json("home/summary.json")["test"]);
}

#[test]
fn a_trained_model_serves_alike_on_the_card() {
    let project = shop();
    for task in ["link", "node", "edge", "graph"] {
        project.gnn(&format!("train {task}.toml --device cpu --out {task} --set model.layer='gat'")).ok();
    }
    for line in [
        "predict link --src u5 --top 3",
        "predict link --src u5 --dst i3",
        "predict node",
        "predict edge",
        "predict graph",
        "embed link --output out.csv",
        "embed graph --output out.csv",
        "explain link --src u5 --dst i3 --top 1 --json",
        "explain node --src u5 --top 1 --json",
    ] {
        let words = |device: &str| -> Vec<String> {
            let printed = on(&project, V100, &[], &format!("{line} --device {device}")).ok().stdout;
            let text = if line.ends_with(".csv") { project.text("out.csv") } else { printed };
            text.split([',', ' ', '\n']).map(String::from).collect()
        };
        let (found, expected) = (words("cuda"), words("cpu"));
        assert!(found.len() == expected.len() && found.len() > 7, "{line}");
        for (a, b) in found.iter().zip(&expected) {
            let near =
                a.parse().ok().zip(b.parse().ok()).is_some_and(|(a, b): (f64, f64)| (a - b).abs() < 1e-3);
            assert!(a == b || near, "{line}: {a} is not {b}");
        }
    }
}

const TRAIN: &str = "train link.toml --device cuda --set train.evaluate=false";

/// The weights that a run ends with, and what it asked of the driver.
fn traced(project: &Project, run: &str, settings: &[(&str, &str)]) -> (Vec<u8>, String) {
    on(project, H100, &[settings, &[("EMULATE_TRACE", "trace")]].concat(), &format!("{TRAIN} --out {run}"))
        .ok();
    (project.weights(run), project.text("trace"))
}

#[test]
fn the_bytes_are_the_same_under_any_schedule_and_wherever_the_features_are() {
    let project = shop();
    let (weights, trace) = traced(&project, "first", &[]);
    assert!(!trace.contains("map\n"));
    let (streamed, trace) =
        traced(&project, "streamed", &[("EMULATE_ORDER", "2"), ("EMULATE_FREE_BYTES", "0")]);
    assert!(streamed == weights && trace.contains("map\n"));
    let bare = [
        ("EMULATE_ORDER", "3"),
        ("EMULATE_FREE_BYTES", "0"),
        ("EMULATE_LOCKING", "0"),
        ("EMULATE_POOLS", "0"),
    ];
    assert!(traced(&project, "bare", &bare).0 == weights);
    assert!(traced(&project, "reusing", &[(EXACT, "0")]).0 == weights);

    on(&project, H100, &[], &format!("{TRAIN} --out resumed --set train.max_steps=2")).ok();
    on(&project, H100, &[("EMULATE_ORDER", "4")], "resume resumed --device cuda --set train.max_steps=6")
        .ok();
    assert!(project.weights("resumed") == weights);
}

#[test]
fn a_step_reads_nothing_back_and_waits_for_nothing() {
    let (_, trace) = traced(&shop(), "run", &[(EXACT, "0")]);
    // The loop may collect its losses between two steps, before the next one's first launch.
    let steps = trace.split("mark\n").skip(1).filter(|step| step.ends_with("launch adamw\n"));
    let steps: Vec<_> = steps.map(|step| &step[step.find("launch").unwrap()..]).collect();
    assert_eq!(steps.len(), 6);
    for step in steps {
        assert!(step.contains("draw_candidates") && step.contains("pick_edges"));
        assert!(step.lines().all(|line| line.starts_with("launch ")), "{step}");
        assert_eq!(step.matches("adamw").count(), 1);
    }
}

#[test]
fn paths_agree_with_the_cpu() {
    agrees_with_the_cpu(
        V100,
        "link",
        &[
            "model.layer='gat'",
            "model.paths='attend'",
            "model.path_budget=8",
            "model.path_hops=2",
            "model.path_width=6",
            "task.penalty=0.1",
            "task.reciprocal=true",
        ],
    );
}

#[test]
fn the_sparse_optimizer_agrees_with_the_cpu() {
    agrees_with_the_cpu(V100, "link", &["model.layer='gat'", "train.fanout=[2,2]", "train.sparse=true"]);
}

#[test]
fn paths_trained_apart_agree_with_the_cpu() {
    let settings =
        ["model.layer='gat'", "model.paths='typed'", "model.path_weight=0.5", "train.path_batch=8"];
    agrees_with_the_cpu(V100, "link", &settings);
}

/// Only a batch of hundreds of nodes folds the last layer into the classifier.
#[test]
fn a_folded_classifier_agrees_with_the_cpu() {
    for kind in ["node", "graph"] {
        let project = crate::planted::planted_with(kind, "classify", 300);
        let settings = crate::planted::set(
            "model.layer=gat model.heads=1 train.batch_size=all train.max_steps=2 train.evaluate=false",
        );
        let train = |device| format!("train job.toml --device {device} --out {device}{settings}");
        project.gnn(&train("cpu")).ok();
        on(&project, V100, &[], &train("cuda")).ok();
        let [cpu, cuda] = ["cpu", "cuda"].map(|run| project.json(&format!("{run}/summary.json")));
        assert_close(&cuda["loss"], &cpu["loss"], tolerance(V100));
    }
}
