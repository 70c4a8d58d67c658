//! Link models that read the paths between two nodes.

use gnn::config::Device;
use gnn::random::Key;
use gnn::task::{Model, Schedule};
use insta::assert_snapshot;

use crate::harness::Project;
use crate::planted::*;

const FAMILIES: u32 = 60;

/// In each family, `a` is a parent of `b` and knows `d`, and `b` is a parent of `c` and knows `e`. So only
/// the kinds of the edges tell a grandchild from `e`. The last ten families' answers are the test split,
/// and one more family has no answer listed.
fn families(settings: &str) -> Project {
    let project = Project::new();
    let of = |families: std::ops::Range<u32>, pairs: &[(char, char)]| {
        table(
            "src,dst",
            families.flat_map(|n| pairs.iter().map(move |(src, dst)| format!("{src}{n},{dst}{n}"))),
        )
    };
    project
        .write("parent.csv", of(0..FAMILIES + 1, &[('a', 'b'), ('b', 'c'), ('d', 'f')]))
        .write("knows.csv", of(0..FAMILIES + 1, &[('a', 'd'), ('b', 'e')]))
        .write("train.csv", of(0..FAMILIES - 10, &[('a', 'c')]))
        .write("test.csv", of(FAMILIES - 10..FAMILIES, &[('a', 'c')]))
        .write(
            "job.toml",
            "edges.parent.file = 'parent.csv'\nedges.knows.file = 'knows.csv'\n\
             edges.grandparent.file = { train = 'train.csv', test = 'test.csv' }\n\
             task = { kind = 'link', target = 'grandparent', negatives = 8 }\n\
             train = { epochs = 30, batch_size = 10, lr = 0.02 }",
        );
    project.fit("run", settings);
    project
}

#[test]
fn a_rule_is_learnt_applied_and_shown() {
    for paths in ["typed", "attend"] {
        let project = families(&format!("model.paths={paths} task.decoder=none"));
        let summary = project.json("run/summary.json");
        assert_eq!(summary["test"]["mrr"], 1.0, "{paths}");
        assert!(number(&summary, "/baselines/common_neighbours/mrr") < 0.7);

        project.gnn("export run --out model").ok();
        let best = project.gnn("predict model --src a60 --top 1").ok().stdout;
        assert!(best.contains("a60,grandparent,c60,"), "{best}");
        let why = project.result("explain model --src a60 --dst c60");
        assert_eq!(why["paths"][0]["nodes"], serde_json::json!(["a60", "b60", "c60"]));
        assert!(why["edges"].as_array().unwrap().iter().all(|edge| number(edge, "/drop") > 1.0), "{why:#}");
        let shown = project.gnn("explain model --src a60 --dst c60").ok().stdout;
        assert!(shown.contains("a60 -parent-> b60 -parent-> c60"), "{shown}");
    }
}

#[test]
fn nodes_that_training_never_saw_are_served() {
    let project = families("model.paths=attend task.decoder=none");
    project
        .write("new/parent.csv", "src,dst\nx,y\ny,z\n")
        .write("new/knows.csv", "src,dst\ny,w\n")
        .write("new/train.csv", "src,dst\np,q\n")
        .write("new/test.csv", "src,dst\nr,s\n")
        .write("new/job.toml", project.text("job.toml"));
    let best = project.gnn("predict run --data new/job.toml --src x --top 1").ok().stdout;
    assert!(best.contains("x,grandparent,z,"), "{best}");
    assert_snapshot!(project.gnn("embed run --output vectors.csv"), @r"
    exit 2
    error: this model scores links by their paths alone, so it has no vector for a node
    hint: train one with another `task.decoder`
    ");
}

#[test]
fn a_pair_gets_one_score_from_eval_and_from_both_kinds_of_predict() {
    // The validation pairs are asked for again, so all three see the same edges.
    let project = planted("link", "");
    let edges = project.text("edges.csv");
    project
        .write("one.csv", edges.lines().take(1000).collect::<Vec<_>>().join("\n"))
        .write("ask.csv", "src,dst\n3,297\n");
    let config = project
        .text("job.toml")
        .replace("edges.csv", "one.csv")
        .replace("valid = 0.2", "valid = 0\ntest = 0");
    project
        .write("job.toml", config)
        .fit("run", "model.paths=attend model.path_budget=40 train.epochs=1 task.reciprocal=true");
    project.gnn("predict run --input ask.csv --output pair.csv").ok();
    project.gnn("predict run --src 3 --top 300 --output top.csv").ok();
    let (evaluated, top) = (project.scored("run --edges ask.csv").1.remove(0), project.rows("top.csv"));
    let place = top.iter().position(|row| row["dst"] == "297").unwrap();
    let [a, b, c] = [&evaluated, &project.rows("pair.csv")[0], &top[place]]
        .map(|row| row["score"].parse::<f32>().unwrap());
    assert!((a - b).abs() < 1e-4 && (a - c).abs() < 1e-4, "{a}, {b} and {c}");
    // `predict` does not offer a node to itself, while ranking counts it.
    assert!([1.0, 2.0].contains(&(evaluated["dst_rank"].parse::<f64>().unwrap() - place as f64)));
}

/// A leak within a batch would not lift the test score: it shows as a training loss below chance.
#[test]
fn a_batch_cannot_find_its_own_edges_by_paths_or_degrees() {
    let (project, pairs) = (Project::new(), Dice::new(5).pairs(200, 1000, 1));
    let mirror: Vec<_> = pairs.iter().map(|&(src, dst)| (dst, src)).collect();
    let config = "edges.e.file = 'e.csv'\nedges.inverse.file = 'inverse.csv'\ntask = { kind = 'link', decoder = 'none', negatives = 'all' }";
    project
        .write("e.csv", edge_table(&pairs))
        .write("inverse.csv", edge_table(&mirror))
        .write("job.toml", config);
    for paths in ["typed", "attend"] {
        project.fit(
            paths,
            &format!(
                "model.paths={paths} model.path_budget=100 model.path_width=8 train.epochs=3 train.lr=0.02"
            ),
        );
        let loss: f64 = project.rows(&format!("{paths}/metrics.csv"))[2]["loss"].parse().unwrap();
        assert!(loss > 200f64.ln() - 0.1, "{paths}: {loss}");
    }
}

#[test]
fn the_penalty_adds_its_gradient() {
    let gradient = |penalty: f64| {
        let settings = format!(
            "task.decoder=dot task.penalty={penalty} model.layers=0 model.activation=none model.dropout=0 train.batch_size=1"
        );
        let project = Project::new();
        let config = format!("edges.e.file = 'e.csv'{LINK}{MODEL}");
        project.write("e.csv", edge_table(&Dice::new(6).pairs(10, 20, 1))).write("job.toml", config);
        let problem = project.problem(&settings);
        let model = Model::new(&problem, gnn::ops::device::open(Device::Cpu).unwrap()).unwrap();
        let gradients =
            model.gradients(model.planner.plan(Schedule::new(&problem).batch(0), Key::new(0))).unwrap().1;
        [gradients[0].values.as_ref().unwrap(), &model.weights.list[0].tensor]
            .map(|tensor| model.ops().download(tensor).unwrap())
    };
    let ([plain, vectors], [held, _]) = (gradient(0.0), gradient(0.5));
    let changes = held.iter().zip(plain).zip(vectors).filter(|((held, plain), _)| *held != plain);
    let ratios: Vec<_> = changes.map(|((held, plain), value)| (held - plain) / value).collect();
    assert!(ratios.len() == 16 && ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-2), "{ratios:?}");
}

#[test]
fn settings_that_nothing_would_read_are_refused() {
    let project = planted("link", "");
    let refused = |settings| project.gnn(&format!("train job.toml{}", set(settings))).to_string();
    assert_snapshot!(["task.decoder=none", "task.decoder=none model.paths=typed", "model.path_hops=2"].map(refused).concat(), @r#"
    exit 2
    error: --set task.decoder: with no decoder and no paths, nothing scores a link
    hint: set `model.paths` to "typed" or "attend"
    exit 2
    error: job.toml:16: without a decoder, nothing reads the nodes' vectors
    hint: remove it, or choose another `task.decoder`
    exit 2
    error: --set model.path_hops: `model.path_hops` has no effect without `model.paths`
    hint: remove it
    "#);
}

/// Every node has answers enough for a wide frontier, so each query brings others of its answers along.
#[test]
fn answers_that_share_a_frontier_are_hidden_too() {
    let project = Project::new();
    let config = "edges.e = { file = 'e.csv', undirected = true }\ntask = { kind = 'link', decoder = 'none', negatives = 'all' }";
    project.write("e.csv", edge_table(&Dice::new(7).pairs(200, 8000, 1))).write("job.toml", config);
    let summary = project
        .fit("run", "model.paths=typed model.path_budget=50 model.path_width=8 train.epochs=2 train.lr=0.02");
    // About 135 of a node's candidates are not known answers.
    let (loss, auc) =
        (project.rows("run/metrics.csv")[1]["loss"].parse::<f64>().unwrap(), number(&summary, "/test/auc"));
    assert!(loss > 135f64.ln() - 0.3 && (auc - 0.5).abs() < 0.06, "{loss} and {auc}");
}
