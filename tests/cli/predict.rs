//! `gnn predict`

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::process::Stdio;

use insta::assert_snapshot;

use crate::harness::Project;
use crate::planted::{Dice, LINK, MODEL, Row, planted, table};

impl Project {
    #[track_caller]
    pub fn predicted(&self, arguments: &str) -> Vec<Row> {
        self.gnn(&format!("predict {arguments} --output predicted.csv")).ok();
        self.rows("predicted.csv")
    }
}

pub fn value(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

/// Users and films share their ids. Each user rates the films of their own half, and a 1 is no edge.
fn films() -> Project {
    let (project, mut dice) = (Project::new(), Dice::new(3));
    let rows = (0..1200).map(|row| (row % 60, 2 * dice.below(30) + row % 2, 1 + dice.below(5)));
    let ratings = table("user,film,stars", rows.map(|(user, film, stars)| format!("{user},{film},{stars}")));
    let tables = "nodes = { user = {}, film = {} }\n[edges.likes]\nfile = 'ratings.csv'\nfrom = 'user'\n\
                  to = 'film'\nsrc = 'user'\ndst = 'film'\nwhere = 'stars > 1'\n";
    project.write("ratings.csv", ratings).write("job.toml", format!("{tables}{LINK}{MODEL}"));
    project.fit("run", "train.epochs=20");
    project
}

#[test]
fn the_top_links_are_the_best_of_all_new_pairs_at_either_end() {
    let project = films();
    let rated: HashSet<_> =
        project.rows("ratings.csv").iter().map(|row| (row["user"].clone(), row["film"].clone())).collect();
    project.write("pairs.csv", table("user,film", (0..3600).map(|at| format!("{},{}", at / 60, at % 60))));
    let mut all = project.predicted("run --input pairs.csv");
    assert_eq!((all.len(), &*all[61]["src"], &*all[61]["dst"]), (3600, "1", "1"));
    all.retain(|row| !rated.contains(&(row["src"].clone(), row["dst"].clone())));
    all.sort_by(|a, b| value(b, "score").total_cmp(&value(a, "score")));

    project.write("ids.txt", "7\n8\n").write("films.csv", "Film\n7\n");
    for (arguments, given, nodes) in [
        ("", "src", 60),
        ("--end src", "dst", 60),
        ("--src 7", "src", 1),
        ("--dst 7", "dst", 1),
        ("--input ids.txt", "src", 2),
        ("--input films.csv", "dst", 1),
        ("--src 7 --device burn", "src", 1),
    ] {
        let found = project.predicted(&format!("run --top 3 {arguments}"));
        assert_eq!(found.len(), 3 * nodes, "{arguments}");
        for own in found.chunks(3) {
            for (row, best) in own.iter().zip(all.iter().filter(|row| row[given] == own[0][given])) {
                assert!((value(row, "score") - value(best, "score")).abs() < 1e-3, "{row:?} {best:?}");
                assert!(!rated.contains(&(row["src"].clone(), row["dst"].clone())));
            }
        }
    }
}

#[test]
fn new_nodes_are_marked_and_scored_from_their_neighbours() {
    let project = films();
    let (old, before) = (project.text("ratings.csv"), project.predicted("run --src 7"));
    // The rows come in another order too, so every node has another number.
    let rows = ["odd,1,5", "odd,3,5", "odd,5,5", "even,2,5", "even,4,5", "even,6,5"];
    let write = |new: &[&str]| {
        let rows = new.iter().copied().chain(old.lines().skip(1).collect::<Vec<_>>().into_iter().rev());
        project.write("other.csv", table("user,film,stars", rows.map(String::from)));
    };
    let config = project.text("job.toml").replace("ratings.csv", "other.csv");
    project.write("other.toml", config.split("[task]").next().unwrap());
    write(&[]);
    for (row, same) in project.predicted("run --src 7 --data other.toml").iter().zip(&before) {
        assert!(row["cold"] == "false" && (value(row, "score") - value(same, "score")).abs() < 1e-3);
    }
    write(&rows);
    std::fs::remove_file(project.path("ratings.csv")).unwrap();
    for (user, half) in [("odd", 1.0), ("even", 0.0)] {
        let found = project.predicted(&format!("run --src {user} --data other.toml"));
        assert!(
            found.iter().all(|row| row["cold"] == "true" && value(row, "dst") % 2.0 == half),
            "{found:?}"
        );
    }
}

#[test]
fn labels_agree_with_evaluation_in_every_task() {
    for (kind, objective) in
        [("node", "classify"), ("node", "regress"), ("graph", "multilabel"), ("graph", "classify")]
    {
        let project = planted(kind, objective);
        project.fit("run", "task.class_weights=none".repeat(usize::from(objective != "regress")).as_str());
        let found: HashMap<_, _> =
            project.predicted("run").into_iter().map(|row| (row["id"].clone(), row)).collect();
        assert_eq!(found.len(), if kind == "node" { 300 } else { 150 });
        for row in project.scored("run").1 {
            let own = &found[&row["id"]];
            match objective {
                "regress" => assert!((value(own, "predicted") - value(&row, "predicted")).abs() < 1e-2),
                _ => assert_eq!(own["predicted"], row["predicted"]),
            }
        }
    }
}

#[test]
fn an_edge_task_labels_its_rows_and_pairs_that_are_none() {
    let project = planted("edge", "classify");
    project.fit("run", "");
    let (rows, edges) = (project.predicted("run"), project.rows("edges.csv"));
    assert!(
        rows.iter()
            .map(|row| (&row["src"], &row["dst"]))
            .eq(edges.iter().map(|row| (&row["src"], &row["dst"])))
    );
    // 0 and 1 are in different communities, which no edge joins.
    project.write("pairs.csv", format!("src,dst\n0,1\n{},{}\n", edges[5]["src"], edges[5]["dst"]));
    let pairs = project.predicted("run --input pairs.csv");
    assert_eq!((pairs.len(), &*pairs[0]["dst"]), (2, "1"));
    assert!((value(&pairs[1], "p_red") - value(&rows[5], "p_red")).abs() < 1e-4);

    project.fit("weighed", "edges.knows.features.weight=number");
    assert_snapshot!(project.gnn("predict weighed --input pairs.csv"), @r#"
    exit 2
    error: `knows` has no row from "0" to "1", so its features are unknown
    hint: name tables that have the row with --data CONFIG
    "#);
}

#[test]
fn probabilities_of_a_rare_class_are_calibrated_even_when_the_tables_have_changed() {
    let (project, mut dice) = (Project::new(), Dice::new(4));
    // One in eight of those with the sign is ill, and nobody else.
    let row =
        |id| format!("{id},{},{}", id % 2, if id % 2 == 1 && dice.below(8) == 0 { "ill" } else { "well" });
    let tables = "nodes.person = { file = 'people.csv', features = { sign = 'category' } }\n\
                  edges.met.file = 'met.csv'\n[task]\nkind = 'node'\nlabel = 'state'\nvalid = 0.4\n\
                  class_weights = 'balanced'";
    project
        .write("people.csv", table("id,sign,state", (0..3000).map(row)))
        .write("met.csv", "src,dst\n0,2\n")
        .write("job.toml", format!("{tables}{MODEL}"));
    project.fit("run", "train.epochs=3");
    project.fit("unevaluated", "train.epochs=3 train.evaluate=false");
    let raw = project.scored("run").1;
    assert!(raw.iter().any(|row| value(row, "p_ill") > 0.5));
    let check = |arguments| {
        let p = value(&project.predicted(arguments)[0], "p_ill");
        assert!((0.09..0.16).contains(&p), "{arguments}: {p}");
    };
    check("unevaluated --src 1");
    project.write("people.csv", "id,sign\n0,0\n2,0\nnew,1\n");
    check("run --src new");
}

#[test]
fn wrong_questions_get_their_cause() {
    let project = planted("link", "");
    project
        .write("nodes.csv", project.text("nodes.csv") + "amelia,0,0,w1,,,,\n")
        .write("ids.csv", "id\n3\n03\n");
    project.fit("run", "train.epochs=1");
    let lines = [
        "--src amelie",
        "--input ids.csv",
        "--src 1 --relation know",
        "--src 1 --dst 2 --top 3",
        "--set model.layers=1",
        "--output edges.csv",
        "--output top.xlsx",
    ];
    assert_snapshot!(lines.map(|line| project.gnn(&format!("predict run {line}")).to_string()).concat(), @r#"
    exit 2
    error: there is no person "amelie"
    hint: did you mean "amelia"?
    exit 2
    error: ids.csv:3: there is no person "03"
    hint: did you mean "3"?
    exit 2
    error: the model does not predict a relation `know`
    hint: did you mean `knows`?
    exit 2
    error: --top has no effect on given pairs
    hint: leave it out
    exit 2
    error: --set model.layers=1 has no effect on a trained model
    hint: here --set changes only the tables of a run or of --data; there is --device too
    exit 2
    error: edges.csv: the output would replace this input
    hint: name another --output
    exit 2
    error: top.xlsx: gnn does not write this kind of file
    hint: end its name with .csv, .tsv, .json or .parquet
    "#);

    let mut command = project.command("predict run --top 200 -q");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stderr[..]),
        (Some(0), &[][..]),
        "a closed pipe ends it quietly"
    );
}

pub const ODD_IDS: [&str; 8] =
    ["007", "7", "a,\"b\"", "=1+1", "two\nlines", "<b>&x</b>", "\u{1b}[31m\u{9b}", "é\u{202e}"];

/// A trained ring of [`ODD_IDS`].
pub fn odd_ring() -> Project {
    let (project, quoted) =
        (Project::new(), |at: usize| format!("\"{}\"", ODD_IDS[at % 8].replace('"', "\"\"")));
    project
        .write("edges.csv", table("src,dst", (0..8).map(|at| format!("{},{}", quoted(at), quoted(at + 1)))))
        .write("job.toml", format!("edges.'<i>|`'.file = 'edges.csv'{LINK}{MODEL}"));
    project.fit("run", "train.epochs=1");
    project
}

#[test]
fn ids_come_back_as_they_were_typed() {
    let project = odd_ring();
    assert!(project.predicted("run --top 1").iter().map(|row| &row["src"]).eq(ODD_IDS));
    let json = project.gnn("predict run --top 1 --json").ok().stdout;
    assert!(!json.contains(['\u{1b}', '\u{9b}', '\u{202e}']));
    let rows: Vec<serde_json::Value> = serde_json::from_str(&json).unwrap();
    assert!(rows.iter().map(|row| &row["src"]).eq(&ODD_IDS));
}
