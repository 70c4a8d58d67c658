//! `gnn check` describes the graph and finds what would spoil a score.

use gnn::config::Device;
use gnn::task::Model;
use gnn::train::Memory;
use insta::assert_snapshot;

use crate::harness::Project;
use crate::planted::planted;

/// The report without its estimate of memory, which follows the model's defaults.
fn report(project: &Project) -> String {
    let text = project.gnn("check gnn.toml").ok().stdout;
    text.split("\n\n").filter(|section| !section.starts_with("memory")).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn given_link_splits_are_checked_for_overlap() {
    let project = Project::new();
    project.write("n.csv", "id\na\nb\nc\nd\ne\nf\n").write("train.csv", "src,dst\na,b\na,b\nb,c\nc,c\nc,d\n");
    project.write("valid.csv", "src,dst\nb,a\na,d\n").write("test.csv", "src,dst\nb,c\na,d\nd,e\na,c\n");
    project.write(
        "gnn.toml",
        "nodes.n.file = 'n.csv'\ntask.kind = 'link'\nedges.e.file = { train = 'train.csv', valid = 'valid.csv', test = 'test.csv' }",
    );
    assert_snapshot!(report(&project), @"
    node type  nodes  features  isolated  mean degree  median  highest
    n              6         0         1          3.3       4        6

    relation   joins  edges  duplicates  self-loops  filtered  features
    e         n -> n     10           3           1         0         0

    link task                                 train      valid       test
    examples                                      4          2          3
    with a node that has no training edge             0 (0.0%)  1 (33.3%)
    between nodes that a training edge joins         1 (50.0%)   0 (0.0%)
    also in an earlier split                                 0          2

    warning: 2 test edges are in an earlier split too
    ");
}

fn labelled(hint: impl Fn(usize) -> String, kind: &str) -> Project {
    let project = Project::new();
    let node = |i: usize| {
        format!("{i},{},{},{}\n", i * 37 % 101, hint(i), ["rare", "usual"][usize::from(!i.is_multiple_of(4))])
    };
    project.write("n.csv", format!("id,noise,hint,label\n{}", (0..200).map(node).collect::<String>()));
    project.write(
        "e.csv",
        format!("src,dst\n{}", (0..150).map(|i| format!("{i},{}\n", i + 1)).collect::<String>()),
    );
    project.write(
        "gnn.toml",
        format!(
            "nodes.n = {{ file = 'n.csv', features = {{ noise = 'number', hint = '{kind}' }} }}\n\
             edges.e = {{ file = 'e.csv', undirected = true }}\ntask = {{ kind = 'node', label = 'label' }}"
        ),
    );
    project
}

#[test]
fn a_feature_that_gives_the_label_away_is_named() {
    let warnings = |project: Project| project.result("check gnn.toml")["warnings"].to_string();
    let rare = |i: usize| i.is_multiple_of(4);
    for project in [
        labelled(|i| if rare(i) { "closed" } else { "open" }.into(), "category"),
        labelled(|i| (i + if rare(i) { 1000 } else { 0 }).to_string(), "number"),
        labelled(|i| format!("w{} {}", i % 7, if rare(i) { "refund" } else { "" }), "text"),
    ] {
        let warnings = warnings(project);
        assert!(
            warnings.contains("`hint` of [nodes.n] gives the label") && !warnings.contains("noise"),
            "{warnings}"
        );
    }
    assert_eq!(warnings(labelled(|i| (i % 2).to_string(), "category")), "[]");
}

#[test]
fn classes_are_counted_per_split() {
    let facts = labelled(|i| (i % 3).to_string(), "category").result("check gnn.toml");
    assert_eq!(facts["splits"]["train"]["classes"].to_string(), r#"{"rare":40,"usual":120}"#);
    assert_eq!(facts["splits"]["test"]["classes"].to_string(), r#"{"rare":5,"usual":15}"#);
    assert_eq!(facts["nodes"]["n"]["isolated"], 49);
}

#[test]
fn the_memory_estimate_counts_the_real_model() {
    let project = labelled(|i| (i % 3).to_string(), "category");
    let memory = |hidden: u32| {
        project.result(&format!("check gnn.toml --set model.hidden={hidden}"))["memory"].clone()
    };
    let summary = project.result("train gnn.toml --set model.hidden=32 --set train.max_steps=1");
    assert_eq!(memory(32)["parameters"], summary["parameters"]);
    assert!(memory(256)["batch"].as_u64().unwrap() > 4 * memory(32)["batch"].as_u64().unwrap());
}

/// `gnn train` goes by the rough count, so a new kind of weight has to be added to it.
#[test]
fn the_rough_count_of_parameters_is_near_the_true_one() {
    for (kind, settings) in [
        ("link", "model.vectors=all"),
        ("link", "model.layers=0 model.paths=typed model.path_width=64"),
        ("link", "model.layers=0 model.paths=attend model.path_width=64"),
        ("node", "model.layer=transformer nodes.person.features.words=tokens"),
        ("node", "model.layer=gatv2 model.relations=shared model.root=loop"),
        ("graph", "model.layer=gin"),
        ("edge", "model.layer=sage edges.knows.features.weight=number"),
    ] {
        let problem = planted(kind, "classify").problem(&format!("{settings} model.hidden=64"));
        let model = Model::new(&problem, gnn::ops::device::open(Device::Cpu).unwrap()).unwrap();
        let share = Memory::estimate(&problem).unwrap().parameters as f64 / model.weights.parameters() as f64;
        assert!((0.7..1.1).contains(&share), "{kind} {settings}: {share}");
    }
}
