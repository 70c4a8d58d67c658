//! Node, edge and graph tasks.

use std::collections::BTreeSet;

use crate::harness::Project;
use crate::planted::*;

/// Each objective learns, and a run that is extended on other threads keeps its bytes.
fn learns_and_resumes(kind: &str, epochs: u32) {
    for (objective, metric, baseline) in [
        ("classify", "accuracy", "majority"),
        ("multilabel", "micro_f1", "majority"),
        ("regress", "r2", "mean"),
    ] {
        let project = planted(kind, objective);
        let summary = project.fit("whole", &format!("task.test=0.25 train.epochs={epochs}"));
        let [own, constant] = ["/test".into(), format!("/baselines/{baseline}")]
            .map(|scorer| number(&summary, &format!("{scorer}/{metric}")));
        assert!(own > 0.75 && own > constant + 0.1, "{objective}: {summary:#}");
        if kind != "graph" {
            assert!(
                own > number(&summary, &format!("/baselines/features_only/{metric}")) + 0.05,
                "{objective}: {summary:#}"
            );
        }
        project.result("train job.toml --out broken --threads 1 --set task.test=0.25 --set train.epochs=3");
        project.result(&format!("resume broken --threads 3 --set train.epochs={epochs}"));
        project.assert_same_runs("whole", "broken");
        assert_eq!(project.result("eval broken"), summary["evaluation"]);
    }
}

#[test]
fn node_tasks_learn_and_resume() {
    learns_and_resumes("node", 40);
}

#[test]
fn edge_tasks_learn_and_resume() {
    learns_and_resumes("edge", 10);
}

#[test]
fn graph_tasks_learn_and_resume_though_some_graphs_lack_a_type_or_a_relation() {
    learns_and_resumes("graph", 40);
}

#[test]
fn every_layer_learns_from_sampled_neighbours_and_deep_stacks_train() {
    let project = planted("node", "classify");
    let sampled = ["gat", "gatv2", "transformer", "sage", "gcn", "gin"]
        .map(|layer| format!("model.layer={layer} train.fanout=[3,3] train.batch_size=32"));
    let deep = "model.layer=gcn model.layers=16 model.residual=input model.identity=0.5 model.norm=layer train.epochs=30";
    for (run, settings) in sampled.iter().map(String::as_str).chain([deep]).enumerate() {
        let accuracy =
            number(&project.fit(&run.to_string(), &format!("task.test=0.25 {settings}")), "/test/accuracy");
        assert!(accuracy > 0.85, "{settings}: {accuracy}");
    }
}

/// Nodes without edges to speak of, with these labels and a feature that is shifted for `yes`.
fn labelled(labels: impl Iterator<Item = &'static str>) -> Project {
    let (project, mut dice) = (Project::new(), Dice::new(9));
    let rows = labels
        .enumerate()
        .map(|(id, label)| format!("{id},{:.3},{label}", dice.noise() + 1.8 * f64::from(label == "yes")));
    project
        .write("nodes.csv", table("id,x,label", rows))
        .write("edges.csv", "src,dst\n0,1\n")
        .write("job.toml", format!("nodes.n = {{ file = 'nodes.csv', features.x = 'number' }}\nedges.e.file = 'edges.csv'\n[task]\nkind = 'node'\nlabel = 'label'{MODEL}"));
    project
}

fn counts(rows: &[Row], labels: [&str; 3]) -> [usize; 3] {
    labels.map(|label| rows.iter().filter(|row| row["label"] == label).count())
}

#[test]
fn a_partly_labelled_table_is_split_per_class() {
    let project = labelled(
        [("no", 200), ("", 100), ("yes", 50), ("maybe", 10)]
            .into_iter()
            .flat_map(|(label, count)| vec![label; count]),
    );
    project.fit("run", "task.valid=0.1 task.test=0.2 train.epochs=1");
    let [valid, test] = ["valid", "test"].map(|split| project.scored(&format!("run --split {split}")).1);
    assert_eq!([&valid, &test].map(|rows| counts(rows, ["no", "yes", "maybe"])), [[20, 5, 1], [40, 10, 2]]);
    assert_eq!(valid.iter().chain(&test).map(|row| &row["id"]).collect::<BTreeSet<_>>().len(), 78);
}

#[test]
fn one_positive_in_a_hundred_is_found_and_saying_no_is_not_praised() {
    let project = labelled((0..3000).map(|row| if row % 100 == 0 { "yes" } else { "no" }));
    let summary = project.fit("run", "task.valid=0.2 task.test=0.3 train.batch_size=512");
    assert_eq!(summary["metric"], "ap");
    assert!(project.text("run/config.toml").contains("positive = \"yes\"\nclass_weights = \"balanced\""));
    assert!(
        number(&summary, "/evaluation/by_class/yes/recall") > 0.75 && number(&summary, "/test/ap") > 0.7,
        "{summary:#}"
    );
    assert_eq!(
        [number(&summary, "/baselines/majority/accuracy"), number(&summary, "/baselines/majority/ap")],
        [0.99, 0.01]
    );
}

#[test]
fn a_validation_split_without_positives_is_pointed_out() {
    let project = labelled((0..200).map(|row| if row < 2 { "yes" } else { "no" }));
    let outcome = project.gnn("train job.toml -q --set train.epochs=2").ok();
    insta::assert_snapshot!(outcome.stderr, @"
    warning: `ap` is undefined on the validation split, so the last weights count as the best; give that split more examples, or choose another `task.metric`
    ");
}

#[test]
fn folds_test_each_example_once_and_give_mean_and_spread() {
    let project = labelled((0..150).map(|row| ["no", "yes", "maybe"][row % 3]));
    let summary = project.fit("whole", "task.folds=5 train.epochs=4");
    let (result, rows) = project.scored("whole");
    assert_eq!(rows.iter().map(|row| &row["id"]).collect::<BTreeSet<_>>().len(), 150);
    let accuracy = |fold: &[Row]| {
        assert_eq!(counts(fold, ["no", "yes", "maybe"]), [10; 3]);
        fold.iter().filter(|row| row["label"] == row["predicted"]).count() as f64 / 30.0
    };
    let accuracies: Vec<_> = rows.chunk_by(|a, b| a["fold"] == b["fold"]).map(accuracy).collect();
    let mean = accuracies.iter().sum::<f64>() / 5.0;
    let spread = (accuracies.iter().map(|own| (own - mean).powi(2)).sum::<f64>() / 4.0).sqrt();
    assert!(
        (number(&summary, "/test/accuracy") - mean).abs()
            + (number(&summary, "/folds/test_std/accuracy") - spread).abs()
            < 1e-12
    );
    assert_eq!([&result["metrics"], &result["std"]], [&summary["test"], &summary["folds"]["test_std"]]);

    project.fit("broken", "task.folds=5 train.epochs=2");
    assert_eq!(project.result("resume broken --set train.epochs=4")["folds"], summary["folds"]);
    project.assert_same_runs("whole/fold-5", "broken/fold-5");
}

#[test]
fn evaluation_uses_every_neighbour_whatever_the_fanout() {
    for kind in ["node", "edge", "graph", "link"] {
        // So small a step leaves the weights where the seed put them, but for specks in the biases.
        let project = planted(kind, "regress");
        let [all, sampled] = [("all", "[-1,-1]"), ("sampled", "[1,1]")].map(|(run, fanout)| {
            project.fit(run, &format!("train.max_steps=1 train.lr=1e-30 train.fanout={fanout}"))
        });
        assert_ne!(all["loss"], sampled["loss"], "{kind}");
        assert_eq!(project.scored("all").1, project.scored("sampled").1, "{kind}");
    }
}

#[test]
fn a_nodes_prediction_does_not_depend_on_which_others_are_asked_for() {
    for layer in ["gat", "gcn"] {
        let problem =
            planted("node", "classify").problem(&format!("model.layer={layer} edges.knows.undirected=true"));
        let model =
            gnn::task::Model::new(&problem, gnn::ops::device::open(gnn::config::Device::Cpu).unwrap())
                .unwrap();
        let gnn::task::Head::Labelled(head) = &model.head else { unreachable!() };
        let all = head.predict(&model, &(0..300).collect::<Vec<_>>(), false).unwrap();
        for node in [0, 100, 299] {
            let alone = head.predict(&model, &[node], false).unwrap();
            assert!(
                alone.iter().zip(&all[3 * node as usize..]).all(|(a, b)| (a - b).abs() < 1e-5),
                "{layer}"
            );
        }
    }
}

#[test]
fn a_perfect_validation_score_is_improved_on_by_the_loss() {
    let project = Project::new();
    let rows = (0..200).map(|node| format!("{node},{},{}", node % 2, node % 2));
    let config = format!(
        "nodes.n = {{ file = 'n.csv', features.x = 'number' }}\nedges.e.file = 'e.csv'\n[task]\nkind = 'node'\nlabel = 'y'{MODEL}"
    );
    project.write("n.csv", table("id,x,y", rows)).write("e.csv", "src,dst\n0,2\n").write("job.toml", config);
    let summary = project.fit("run", "train.lr=0.002");
    assert_eq!(project.rows("run/metrics.csv")[4]["valid_auc"], "1");
    assert_eq!(summary["best_step"], summary["steps"]);
}
