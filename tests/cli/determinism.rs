//! The same seed gives the same bytes.

use crate::planted::*;

#[test]
fn threads_change_no_byte() {
    let wide =
        "model.hidden=48 train.batch_size=2048 train.epochs=1 train.max_steps=3 model.attention_dropout=0.1";
    for (kind, settings) in [
        ("link", "model.vectors=all model.edge_dropout=0.1"),
        ("link", "model.layer=transformer model.relations=shared task.loss=softmax task.negatives=all"),
        ("link", "model.paths=attend model.path_budget=30 task.loss=softmax train.max_steps=6"),
        ("node", "model.layer=gatv2 model.norm=layer nodes.person.features.words=tokens train.fanout=[3,3]"),
        ("edge", "model.layer=gcn edges.knows.features.weight=number"),
        ("graph", "model.layer=gin model.pool=max"),
    ] {
        // Large enough, and with a hub, for every kernel to share out its work.
        let project = planted_with(kind, "classify", if kind == "graph" { 1000 } else { 2400 });
        if kind != "graph" {
            project.edit("edges.csv", |row, cells| {
                if row % 3 == 0 {
                    cells[1] = "0".into();
                }
            });
        }
        for threads in [1, 2, 5] {
            project.result(&format!(
                "train job.toml --out {kind}-{threads} --threads {threads}{}{}",
                set(wide),
                set(settings)
            ));
            project.assert_same_runs(&format!("{kind}-1"), &format!("{kind}-{threads}"));
        }
    }
}

#[test]
fn another_seed_gives_other_weights() {
    let project = planted("link", "");
    project.fit("0", "train.epochs=1");
    project.fit("1", "train.epochs=1 seed=1");
    assert!(project.weights("0") != project.weights("1"));
}

/// Here the defaults are what is tested, so the configs name next to nothing.
#[test]
fn training_on_a_runs_config_repeats_it() {
    for kind in ["link", "node", "edge", "graph"] {
        let project = planted(kind, "classify");
        let (job, label) = (project.text("job.toml"), if kind == "link" { "" } else { "label = 'class'" });
        project.write(
            "job.toml",
            format!("{}[task]\nkind = {kind:?}\n{label}", job.split_once("[task]").unwrap().0),
        );
        project.fit("runs/first", "seed=7 train.max_steps=5");
        project.result("train runs/first/config.toml --out runs/again");
        project.assert_same_runs("runs/first", "runs/again");
        assert_eq!(project.text("runs/first/config.toml"), project.text("runs/again/config.toml"));
    }
}
