//! Nothing that is held out reaches the model.

use gnn::data::Split;

use crate::harness::Project;
use crate::planted::*;

/// Each is tried on every listing. The first is the default model, whatever that is, cut short.
const MODELS: &[&str] = &[
    "train.epochs=2 train.batch_size=64 model.path_budget=100",
    "model.layer=gat task.decoder=distmult task.loss=bce task.negatives=5 model.hidden=16",
    "model.layer=gcn task.decoder=dot task.loss=softmax task.negatives=5 model.hidden=16 model.root=loop train.fanout=[8,8]",
    "model.paths=attend model.path_budget=50 model.path_width=8 task.decoder=none task.negatives=8 train.epochs=2 train.batch_size=32",
    "model.paths=typed model.path_weight=0.5 model.path_budget=100 model.path_width=8 task.decoder=dot model.layers=0 model.hidden=16 model.activation=none",
];

/// The ways in which people list one graph.
const LISTINGS: &[(&str, &str)] = &[
    ("once", "edges.e = { file = 'once.csv', undirected = true }"),
    ("once, as if directed", "edges.e.file = 'once.csv'"),
    ("with duplicates", "edges.e.file = ['once.csv', 'again.csv']"),
    ("both ways", "edges.e = { file = ['once.csv', 'mirror.csv'], undirected = true }"),
    ("both ways, as if directed", "edges.e.file = ['once.csv', 'mirror.csv']"),
    ("with its inverse", "edges.e.file = 'once.csv'\nedges.inverse.file = 'mirror.csv'"),
    ("with an inverse that is no target", "edges.e.file = 'once.csv'\nedges.context.file = 'mirror.csv'"),
];

fn listed(tables: &str, communities: u32) -> Project {
    let (project, pairs) = (Project::new(), Dice::new(3).pairs(300, 2000, communities));
    let mirror: Vec<_> = pairs.iter().rev().map(|&(src, dst)| (dst, src)).collect();
    let target = if tables.contains("context") { "target = 'e'" } else { "" };
    project
        .write("once.csv", edge_table(&pairs))
        .write("again.csv", edge_table(&pairs[..1500]))
        .write("mirror.csv", edge_table(&mirror))
        .write(
            "job.toml",
            format!("nodes.n = {{}}\n{tables}\n[task]\nkind = 'link'\nvalid = 0\ntest = 0.3\n{target}"),
        );
    project
}

/// Calls `check` with the name and the summary of each listing under each model.
fn for_each_run(communities: u32, check: impl Fn(&str, &serde_json::Value)) {
    for (name, tables) in LISTINGS {
        let project = listed(tables, communities);
        for (run, model) in MODELS.iter().enumerate() {
            check(
                &format!("{name}; {model}"),
                &project.fit(
                    &run.to_string(),
                    &format!("train.batch_size=256 train.epochs=8 train.lr=0.02 {model}"),
                ),
            );
        }
    }
}

#[test]
fn a_random_graph_cannot_be_predicted_however_it_is_listed() {
    for_each_run(1, |name, summary| {
        for scorer in ["/test", "/baselines/popularity", "/baselines/common_neighbours", "/baselines/paths"] {
            // With 600 held-out edges, the standard error is 0.017.
            let auc = number(summary, &format!("{scorer}/auc"));
            assert!((auc - 0.5).abs() < 0.06, "{name}: {scorer} has {auc}");
        }
    });
}

#[test]
fn a_node_that_only_a_held_out_edge_names_does_not_give_it_away() {
    let project = Project::new();
    let config = "edges.e.file = 'e.csv'\ntask = { kind = 'link', valid = 0, test = 0.3 }";
    project.write("e.csv", edge_table(&Dice::new(8).pairs(3000, 2000, 1))).write("job.toml", config);
    let auc = number(&project.fit("run", "train.epochs=4"), "/test/auc");
    assert!(auc < 0.55, "{auc}");
}

#[test]
fn communities_are_found_however_they_are_listed() {
    for_each_run(10, |name, summary| {
        let auc = number(summary, "/test/auc");
        assert!(auc > 0.88, "{name}: {auc}");
    });
}

#[test]
fn a_batch_hides_all_that_the_split_would_hold_out_with_it() {
    for (name, tables) in LISTINGS {
        let problem = listed(tables, 1).problem("");
        let pair = |&edge: &u32| {
            let (src, dst) = (problem.edges.src[edge as usize], problem.edges.dst[edge as usize]);
            (src.min(dst), src.max(dst))
        };
        let visible_with = |examples: &[u32]| {
            let pairs: std::collections::HashSet<_> = examples.iter().map(pair).collect();
            problem.graph.edges().iter().copied().filter(|edge| pairs.contains(&pair(edge))).collect()
        };
        let batch = &problem.examples(Split::Train)[..100];
        let hidden: std::collections::BTreeSet<_> =
            problem.hidden(batch).into_iter().map(|id| problem.graph.edge(id).unwrap()).collect();
        assert_eq!(hidden, visible_with(batch), "{name}");
        assert_eq!(visible_with(problem.examples(Split::Test)), [].into(), "{name}");
    }
}

/// The weights and the validation scores that picked them.
fn trained(project: &Project, run: &str) -> (Vec<u8>, Vec<u8>, serde_json::Value) {
    let state = project.json(&format!("{run}/checkpoints/last/state.json"));
    (
        project.weights(run),
        project.bytes(&format!("{run}/checkpoints/best/model.safetensors")),
        state["best"].clone(),
    )
}

#[test]
fn other_test_edges_give_the_same_weights() {
    let (project, pairs) = (Project::new(), Dice::new(4).pairs(60, 500, 3));
    let tables = ["a", "b"].map(|name| {
        format!(
            "edges.{name}.file = {{ train = '{name}0.csv', valid = '{name}1.csv', test = '{name}2.csv' }}\n"
        )
    });
    project
        .write("nodes.csv", node_table(60))
        .write("job.toml", format!("nodes.n.file = 'nodes.csv'\n{}{LINK}{MODEL}", tables.concat()));
    for (name, range) in [
        ("a0", 0..150),
        ("a1", 150..190),
        ("a2", 190..200),
        ("b0", 200..300),
        ("b1", 300..340),
        ("b2", 340..350),
    ] {
        project.write(&format!("{name}.csv"), edge_table(&pairs[range]));
    }
    let before = project.fit("before", "");
    project.write("a2.csv", edge_table(&pairs[350..]));
    assert_ne!(project.fit("after", "")["test"], before["test"]);
    assert!(trained(&project, "before") == trained(&project, "after"));
}

#[test]
fn other_test_labels_give_the_same_weights() {
    for (kind, file) in [("node", "nodes.csv"), ("edge", "edges.csv"), ("graph", "graphs.csv")] {
        for objective in ["classify", "multilabel", "regress"] {
            let project = planted(kind, objective);
            project.write("job.toml", project.text("job.toml").replace("valid = 0.2", "split = 'split'"));
            project.write(file, project.text(file).replacen('\n', ",split\n", 1));
            project.edit(file, |row, cells| cells.push(["train", "train", "valid", "test"][row % 4].into()));
            let before = project.fit("before", "train.epochs=3");
            project.edit(file, |row, cells| {
                if row % 4 == 3 {
                    let labels = cells.len() - 5;
                    cells.splice(labels..labels + 4, ["red", "1", "0", "-7.5"].map(String::from));
                }
            });
            assert_ne!(project.fit("after", "train.epochs=3")["test"], before["test"]);
            assert!(trained(&project, "before") == trained(&project, "after"), "{kind}, {objective}");
        }
    }
}

#[test]
fn an_edges_label_is_not_among_its_inputs() {
    let (project, mut dice) = (Project::new(), Dice::new(5));
    let pairs = dice.pairs(200, 1500, 1);
    let rows = pairs.iter().flat_map(|(src, dst)| {
        let label = dice.below(2);
        [format!("{src},{dst},{label}"), format!("{dst},{src},{label}"), format!("{src},{dst},{label}")]
    });
    project
        .write("edges.csv", table("src,dst,label", rows))
        .write("job.toml", format!("nodes.n = {{}}\nedges.e.file = 'edges.csv'\n[task]\nkind = 'edge'\nlabel = 'label'\nvalid = 0\ntest = 0.4{MODEL}"));
    let summary = project.fit("run", "train.batch_size=512 train.epochs=30");
    assert!(number(&summary, "/loss") < 0.55, "it learns the training edges by heart: {summary:#}");
    assert!((number(&summary, "/test/auc") - 0.5).abs() < 0.08, "{summary:#}");
    insta::assert_snapshot!(project.gnn("train job.toml --set edges.e.features.label=number"), @"
    exit 2
    error: edges.csv:1: column `label` is the task's label, so it cannot be a feature too
    hint: remove it from `features`
    ");
}
