//! `gnn export`

use std::fs;

use insta::assert_snapshot;
use safetensors::SafeTensors;

use crate::harness::Project;
use crate::planted::{number, planted};

const FEATURES: &str = "nodes.person.features.words=tokens edges.knows.features.weight=number";

#[test]
fn an_export_does_what_its_run_did_with_the_run_and_the_tables_gone() {
    for (kind, objective, settings, asked) in [
        ("link", "", &*format!("{FEATURES} model.vectors=all"), "--src 4"),
        ("node", "classify", FEATURES, "--src 4"),
        ("edge", "regress", "", "--src 4 --dst 5"),
        ("graph", "multilabel", "edges.bond.features.weight=number", "--src g4"),
    ] {
        let project = planted(kind, objective);
        let summary = project.fit("runs/first", &format!("{settings} train.epochs=2"));
        assert_eq!(project.gnn("export").ok().stdout, "models/first\n");
        let elsewhere = Project::new();
        fs::rename(project.path("models/first"), elsewhere.path("model")).unwrap();
        let outputs = |project: &Project, model: &str| {
            project.gnn(&format!("embed {model} --output v.npy")).ok();
            let lines = [format!("predict {model}"), format!("explain {model} {asked} --top 3")];
            (lines.map(|line| project.gnn(&line).ok().stdout), project.bytes("v.npy"))
        };
        let expected = outputs(&project, "runs/first");
        drop(project);
        assert!(outputs(&elsewhere, "model") == expected, "{kind}");

        let (card, metric) = (elsewhere.text("model/README.md"), summary["metric"].as_str().unwrap());
        assert!(card.contains(&format!("{:.4}", number(&summary, &format!("/test/{metric}")))), "{card}");
        assert!(
            card.contains("| baseline ")
                && card.contains("hidden = 16")
                && card.contains("file = \"bonds.csv\"") == (kind == "graph"),
            "{card}"
        );
        assert!(SafeTensors::deserialize(&elsewhere.bytes("model/model.safetensors")).unwrap().len() > 5);
    }
}

#[test]
fn it_overwrites_nothing_and_says_what_it_cannot_do() {
    let project = planted("link", "");
    project.fit("run", "train.epochs=1");
    project.write("model.tmp/mine", "kept").gnn("export run --out model").ok();
    assert_eq!(project.text("model.tmp/mine"), "kept");
    project.gnn("report model").ok();
    project.gnn("export model --out copy").ok();
    assert_eq!(project.predicted("copy --src 1"), project.predicted("model --src 1"));
    let lines = ["export run --out model", "eval model", "resume model"];
    assert_snapshot!(lines.map(|line| project.gnn(line).to_string()).concat(), @r"
    exit 2
    error: model: this is taken, and an export overwrites nothing
    hint: name a new or empty folder with --out
    exit 2
    error: model: this is an exported model, which has no held-out examples and no checkpoint
    hint: its README.md has its results. Name its run instead, or train on from it with `gnn train CONFIG --from`
    exit 2
    error: model: this is an exported model, which has no held-out examples and no checkpoint
    hint: its README.md has its results. Name its run instead, or train on from it with `gnn train CONFIG --from`
    ");
}

#[test]
fn an_altered_export_is_refused() {
    let project = planted("node", "classify");
    project.fit("run", &format!("{FEATURES} train.epochs=1"));
    project.gnn("export run --out model").ok();
    let refuses = |name: &str, bytes: &[u8], what: &str| {
        let sound = project.bytes(&format!("model/{name}"));
        assert!(sound != bytes, "{what} changes nothing");
        project.reseal(&format!("model/{name}"), bytes);
        let outcome = project.gnn("predict model");
        assert_eq!(outcome.status, Some(2), "{what}: {}", outcome.stderr);
        project.reseal(&format!("model/{name}"), &sound);
    };

    // The last value of each array in turn is out of range, or NaN.
    for name in ["graph.safetensors", "model.safetensors"] {
        let sound = project.bytes(&format!("model/{name}"));
        let (header, arrays) = SafeTensors::read_metadata(&sound).unwrap();
        for (array, info) in arrays.tensors().iter().filter(|(_, info)| info.shape[0] > 0) {
            let mut bytes = sound.clone();
            bytes[8 + header + info.data_offsets.1 - 4..][..4].fill(0xff);
            refuses(name, &bytes, array);
        }
    }
    for (name, old, new) in [
        ("config.toml", "hidden = 16", "hidden = 8192"),
        ("config.toml", "heads = 2", "heads = 3"),
        ("model.json", "\"to\": \"person\"", "\"to\": \"nobody\""),
        ("model.json", "\"matrix\": null", "\"matrix\": 1000000000000"),
        ("model.json", "\"weights\": []", "\"weights\": [1]"),
        ("model.json", "\"positive\": null", "\"positive\": 3"),
        ("model.json", "\"red\"", "\"red\", \"pink\""),
        ("graph.json", "\"299\"", "\"298\""),
        ("graph.json", "\"299\"", "\"299\", \"300\""),
        ("calibration.json", "\"biases\": [", "\"biases\": [0,"),
    ] {
        refuses(name, project.text(&format!("model/{name}")).replace(old, new).as_bytes(), new);
    }
    project.gnn("predict model").ok();

    let graph = project.bytes("model/graph.safetensors");
    project.write("model/graph.safetensors", &graph[..100]);
    assert!(project.gnn("predict model").stderr.contains("graph.safetensors: it is cut short or altered"));
    #[cfg(unix)]
    {
        fs::remove_file(project.write("outside", graph).path("model/graph.safetensors")).unwrap();
        std::os::unix::fs::symlink("../outside", project.path("model/graph.safetensors")).unwrap();
        assert!(project.gnn("predict model").stderr.contains("graph.safetensors: it is not a plain file"));
    }
}

#[test]
fn no_path_in_an_export_is_followed() {
    let project = planted("node", "classify");
    project.fit("run", "train.epochs=1");
    project.gnn("export run --out model").ok();
    let outputs = || ["predict model", "explain model --src 4"].map(|line| project.gnn(line).ok().stdout);
    let expected = outputs();

    // Reading this table would fail, and say so.
    let secret = project.write("secret.csv", "secret\n").path("secret.csv");
    let config = project.text("model/config.toml");
    let config =
        config.replace("\"nodes.csv\"", "\"../secret.csv\"").replace("\"edges.csv\"", &format!("{secret:?}"));
    assert_eq!(config.matches("secret.csv").count(), 2);
    project.reseal("model/config.toml", format!("from = \"../secret.csv\"\n{config}").as_bytes());
    let mut sums = project.json("model/checksums.json");
    sums["xxh3"]["../secret.csv"] = "0".into();
    // With this file, any other folder would be a run, whose tables are read.
    project
        .write("model/checksums.json", sums.to_string())
        .write("model/data.json", project.bytes("run/data.json"));
    assert_eq!(outputs(), expected);
    for line in ["report model", "export model --out copy", "train job.toml --from model --out next"] {
        assert!(!project.gnn(line).ok().stderr.contains("secret"), "{line}");
    }
    // Without a calibration, a run fits one on its tables.
    sums["xxh3"].as_object_mut().unwrap().remove("calibration.json");
    let log = project.write("model/checksums.json", sums.to_string()).gnn("predict model").ok().stderr;
    assert!(log.contains("not calibrated") && !log.contains("secret"), "{log}");

    #[cfg(unix)]
    for name in ["report.html", "summary.json", "fold-1"] {
        let link = project.path(&format!("model/{name}"));
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(&secret, &link).unwrap();
        for line in ["report model", "predict model", "export model --out x", "train job.toml --from model"] {
            assert!(project.gnn(line).stderr.contains("it is not a plain file"), "{name}: {line}");
        }
        fs::remove_file(link).unwrap();
    }
    assert_eq!(project.text("secret.csv"), "secret\n");
}
