//! `gnn explain`, on graphs in which one edge is the cause.

use serde_json::Value;

use crate::harness::Project;
use crate::planted::{Dice, MODEL, number, table};
use crate::predict::{odd_ring, value};

/// 200 stars. Star `s` is `sick` if its leaf `s.2`, one of five, is a `carrier`.
fn stars(task: &str) -> Project {
    let (project, mut dice, mut nodes, mut edges) = (Project::new(), Dice::new(5), Vec::new(), Vec::new());
    let state = |star: u32| if star % 2 == 1 { "sick" } else { "well" };
    for star in 0..200 {
        nodes.push(format!("{star},{star},centre,{}", state(star)));
        for leaf in 0..5 {
            let kind =
                if leaf == 2 && star % 2 == 1 { "carrier" } else { ["a", "b"][dice.below(2) as usize] };
            nodes.push(format!("{star}.{leaf},{star},{kind},"));
            edges.push(format!("{star}.{leaf},{star}"));
        }
    }
    let is_graph = task == "graph";
    let more = match task {
        "graph" => "nodes.cell.graph = 'graph'\ngraphs.file = 'graphs.csv'\n",
        "edge" => "edges.visits.file = 'visits.csv'\n",
        _ => "",
    };
    let target = if task == "edge" { "target = 'visits'\n" } else { "" };
    // In a graph task every graph has a carrier, and only the edge to it tells them apart.
    nodes.extend((0..200).step_by(2).filter(|_| is_graph).map(|star| format!("{star}.5,{star},carrier,")));
    nodes.extend((1..200).step_by(2).filter(|_| is_graph).map(|star| format!("{star}.5,{star},a,")));
    project
        .write("nodes.csv", table("id,graph,kind,state", nodes))
        .write("edges.csv", table("src,dst", edges))
        .write("graphs.csv", table("id,state", (0..200).map(|star| format!("{star},{}", state(star)))))
        .write("visits.csv", table("src,dst,state", (0..200).map(|s| format!("{s},{s}.0,{}", state(s)))))
        .write(
            "job.toml",
            format!(
                "nodes.cell.file = 'nodes.csv'\nnodes.cell.features.kind = 'category'\n\
                 edges.touches.file = 'edges.csv'\n{more}[task]\nkind = '{task}'\nlabel = 'state'\n{target}\
                 metric = 'loss'{MODEL}"
            ),
        );
    project
}

fn first_edge(found: &Value) -> [&str; 2] {
    ["src", "dst"].map(|end| found["edges"][0][end].as_str().unwrap())
}

#[test]
fn the_planted_edge_comes_first_in_every_labelled_task() {
    for (task, layer, asked) in
        [("node", "gat", ""), ("node", "sage", ""), ("graph", "gatv2", ""), ("edge", "gat", "--dst 7.0")]
    {
        let project = stars(task);
        project.fit("run", &format!("model.layer={layer} train.epochs=40"));
        let found = project.result(&format!("explain run --src 7 {asked}"));
        assert_eq!((&found["label"], first_edge(&found)), (&"sick".into(), ["7.2", "7"]), "{task} {found:#}");
        let [score, first, second] =
            ["/score", "/edges/0/drop", "/edges/1/drop"].map(|at| number(&found, at));
        assert!(first > score && first > 2.0 * second, "without it the label turns round: {task} {found:#}");
        let p = value(&project.predicted(&format!("run --src 7 {asked}"))[0], "p_sick");
        assert!((number(&found, "/probability") - p).abs() < 1e-5);
        if task == "node" {
            let weights =
                found["edges"].as_array().unwrap().iter().filter_map(|edge| edge["attention"].as_f64());
            assert!((weights.sum::<f64>() - f64::from(layer == "gat")).abs() < 1e-5, "{found:#}");
        }
    }
}

#[test]
fn a_link_rests_on_the_edge_that_says_where_its_node_belongs() {
    // People have no features and no vectors. Each joins one club, and reads that club's paper.
    let (project, mut dice) = (Project::new(), Dice::new(6));
    let own = |person: u32| format!("{person},{}", person % 4);
    let tables = "nodes.person = {}\nnodes.thing = { file = 'things.csv', features = { name = 'category' } }\n\
        edges.joins = { file = 'joins.csv', from = 'person', to = 'thing' }\n\
        edges.sees = { file = 'sees.csv', from = 'person', to = 'thing' }\n\
        edges.reads = { file = 'reads.csv', from = 'person', to = 'thing' }\n\
        [task]\nkind = 'link'\ntarget = 'reads'\nrank = 'dst'\ndecoder = 'distmult'\nloss = 'softmax'\nnegatives = 'all'";
    project
        .write("things.csv", table("id,name", (0..16).map(|thing| format!("{thing},t{thing}"))))
        .write("joins.csv", table("src,dst", (0..400).map(own)))
        .write("sees.csv", table("src,dst", (0..1200).map(|at| format!("{},{}", at / 3, 8 + dice.below(8)))))
        .write("reads.csv", table("src,dst", (4..400).map(|person| format!("{person},{}", 4 + person % 4))))
        .write("job.toml", format!("{tables}{MODEL}"));
    project.fit("run", "model.vectors=none model.layers=1 train.epochs=15");
    let found = project.result("explain run --src 2");
    assert_eq!((&found["dst"], &found["edges"][0]["relation"]), (&"6".into(), &"joins".into()), "{found:#}");
    assert_eq!(first_edge(&found), ["2", "2"]);

    // The drop is what really taking the row out of the table does.
    project.write("joins.csv", table("src,dst", (0..400).filter(|&person| person != 2).map(own)));
    let without = value(&project.predicted("run --src 2 --dst 6")[0], "score");
    assert!((number(&found, "/score") - number(&found, "/edges/0/drop") - without).abs() < 1e-4);
}

#[test]
fn ids_stay_text_on_the_terminal_and_in_the_picture() {
    let project = odd_ring();
    let text = project.gnn("explain run --src 007 --dst <b>&x</b> --output why.svg").ok().stdout;
    let picture = project.text("why.svg");
    assert!(text.contains("\\u{1b}[31m\\u{9b}") && picture.contains("&lt;b&gt;&amp;x&lt;/b&gt;"));
    assert!(!picture.contains("<b>") && !picture.contains("<i>") && !picture.contains("NaN"));
    assert!(![text, picture].concat().contains(['\u{1b}', '\u{9b}', '\u{202e}']));
}
