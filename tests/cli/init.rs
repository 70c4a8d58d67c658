//! `gnn init` writes a config that trains as it stands.

use insta::assert_snapshot;

use crate::harness::Project;
use crate::tables::{gzip, npy};

fn lines(header: &str, count: usize, row: impl Fn(usize) -> String) -> String {
    (0..count).fold(header.into(), |text: String, at| text + &row(at) + "\n")
}

/// The config for these paths without its first line, once it has been seen to train.
fn trained(project: &Project, paths: &str) -> String {
    project.gnn(&format!("init {paths}")).ok();
    project.gnn("train gnn.toml --set train.max_steps=2").ok();
    project.text("gnn.toml").split_once('\n').unwrap().1.trim().into()
}

#[test]
fn tables_of_nodes_get_feature_kinds_and_a_label() {
    let project = Project::new();
    let paper = |i: usize| {
        let (tags, field) = (["ai|db", "db", "os|ai", "pl"][i % 4], ["bio", "cs", "law"][i % 3]);
        let split = ["train", "train", "train", "val", "test"][i % 5];
        format!(
            "{i};{},5;{};{tags};On the {i} ways;{} {};{};{field};{split};x",
            i * 7 % 11,
            i % 7,
            i % 2,
            i % 13,
            i % 3
        )
    };
    project.write(
        "d/papers.csv",
        lines("id;score;venue;tags;title;embedding;field_code;label;part;same\n", 120, paper),
    );
    project.write("d/paper_author.csv", lines("src,dst\n", 120, |i| format!("{i},{}", i % 17)));
    project.write("d/cites.csv", lines("citing,cited\n", 200, |i| format!("{},{}", i % 120, i * i % 119)));
    project.write("d/features.npy", npy("|u1", false, [120, 2], (0..240).map(|i| (i % 7) as u8)));
    project.write("d/README.txt", "Some papers.\n");
    assert_snapshot!(trained(&project, "d"), @r#"
    [nodes.paper]
    # not used: `same` (constant)
    # `field_code` gives the label away, so it is not used
    file = "d/papers.csv"
    features.score = "number"
    features.venue = "category"
    features.tags = { kind = "tokens", separator = "|" }
    features.title = "text"
    features.embedding = "vector"
    matrix = "d/features.npy"

    [nodes.author]
    # no table: these are the ids that the edges name

    [edges.cites]
    file = "d/cites.csv"
    from = "paper"
    to = "paper"
    src = "citing"
    dst = "cited"

    [edges.paper_author]
    file = "d/paper_author.csv"
    from = "paper"
    to = "author"

    [task]
    # `label` in `papers` looks like a label, with 3 classes
    kind = "node"
    target = "paper"
    label = "label"
    objective = "classify"
    split = "part"
    "#);
}

#[test]
fn ratings_join_two_types_whose_ids_overlap() {
    let project = Project::new();
    project.write(
        "movies.csv",
        lines("movieId,genres\r\n", 60, |i| format!("{i},{}\r", ["War|Drama", "Drama"][i % 2])),
    );
    let rating =
        |i: usize| format!("{},{},{},{}", i % 20, i * 7 % 60, i % 9 / 2 + 1, 1_600_000_000 + i * i % 1009);
    project.write("ratings.csv.gz", gzip(&lines("userId,movieId,rating,timestamp\n", 300, rating)));
    assert_snapshot!(trained(&project, "movies.csv ratings.csv.gz"), @r#"
    [nodes.movie]
    file = "movies.csv"
    id = "movieId"
    features = { genres = { kind = "tokens", separator = "|" } }

    [nodes.user]
    # no table: these are the ids that the edges name

    [edges.ratings]
    # with `time`, the latest examples are held out, and no message comes from the future
    file = "ratings.csv.gz"
    from = "user"
    to = "movie"
    src = "userId"
    dst = "movieId"
    time = "timestamp"

    [task]
    # `rating` in `ratings` looks like a label, with the values to predict
    # to recommend new links instead, keep only `kind = "link"` and `rank = "dst"` here, and pick the good rows with `where` in the edges' table
    # if the rows have times, `split_by = "time_per_src"` then holds out each source's latest
    kind = "edge"
    label = "rating"
    objective = "regress"
    "#);
}

#[test]
fn triples_keep_their_split() {
    let project = Project::new();
    for (name, count) in [("train", 200), ("valid", 20), ("test", 21)] {
        let triple = |i: usize| format!("{:03}\t_r{}\t{:03}", i % 50, i % 3, (i * i + count) % 47);
        project.write(&format!("kg/{name}.txt"), lines("", count, triple));
    }
    assert_snapshot!(trained(&project, "kg"), @r#"
    [nodes.node]
    # no table: these are the ids that the edges name

    [edges.kg]
    # the file has no header, so `columns` is a guess
    file = { train = "kg/train.txt", valid = "kg/valid.txt", test = "kg/test.txt" }
    relation = "relation"
    columns = ["src", "relation", "dst"]

    [task]
    # no column looks like a label, so the task is to predict missing edges
    # to predict a column instead, set `kind = "node"` and `label`, and take it out of `features`
    kind = "link"
    "#);
}

#[test]
fn snap_and_gephi_say_whether_edges_have_a_direction() {
    let snap = Project::new();
    let header = "# Undirected graph: toy.txt\r\n# Nodes: 40 Edges: 99\r\n# FromNodeId\tToNodeId\r\n";
    snap.write("toy.txt", lines(header, 100, |i| format!("{}\t{}\r", i % 40, i * i % 37)));
    assert_snapshot!(trained(&snap, "toy.txt"), @r#"
    [nodes.node]
    # no table: these are the ids that the edges name

    [edges.toy]
    file = "toy.txt"
    src = "FromNodeId"
    dst = "ToNodeId"
    undirected = true

    [task]
    # no column looks like a label, so the task is to predict missing edges
    # to predict a column instead, set `kind = "node"` and `label`, and take it out of `features`
    kind = "link"
    "#);

    let gephi = Project::new();
    let edge = |i: usize| format!("n{},n{},Undirected,{i},{}", i % 40, i * i % 37, i % 5 * 3);
    gephi.write("edges.csv", lines("Source,Target,Type,id,weight\n", 100, edge).replace('\n', "\r"));
    gephi.write("nodes.csv", lines("Id,Label\n", 40, |i| format!("n{i},Name{i}")).replace('\n', "\r"));
    assert_snapshot!(trained(&gephi, "."), @r#"
    [nodes.node]
    # not used: `Label` (a caption)
    file = "nodes.csv"
    id = "Id"

    [edges.edges]
    # `Type` is Gephi's direction, not a relation
    # not used: `id` (an id)
    file = "edges.csv"
    src = "Source"
    dst = "Target"
    undirected = true
    features = { weight = "number" }

    [task]
    # no column looks like a label, so the task is to predict missing edges
    # to predict a column instead, set `kind = "node"` and `label`, and take it out of `features`
    kind = "link"
    "#);
}

#[test]
fn a_table_of_graphs_makes_a_graph_task() {
    let project = Project::new();
    project.write("graphs.csv", lines("graph_id,toxic\n", 30, |i| format!("g{i},{}", i % 2)));
    project.write(
        "nodes.csv",
        lines("graph_id,node_id,atom\n", 90, |i| format!("g{},{},{}", i / 3, i % 3, ["C", "N"][i % 2])),
    );
    project.write("edges.csv", lines("graph_id,src,dst\n", 60, |i| format!("g{},2,{}", i / 2, i % 2)));
    assert_snapshot!(trained(&project, "."), @r#"
    [nodes.node]
    file = "nodes.csv"
    id = "node_id"
    features = { atom = "category" }
    graph = "graph_id"

    [edges.edges]
    file = "edges.csv"
    graph = "graph_id"

    [graphs]
    file = "graphs.csv"
    id = "graph_id"

    [task]
    # `toxic` in `graphs` looks like a label, with 2 classes
    kind = "graph"
    label = "toxic"
    objective = "classify"
    "#);
}

#[test]
fn a_layout_is_recognised() {
    let project = Project::new();
    let node = |i: usize| format!("{i},{},{}", i * i, ["Person", "Firm"][i % 2]);
    project.write("db/nodes.csv", lines(":ID,size:int,:LABEL\n", 40, node));
    project.write(
        "db/links.csv",
        lines(":START_ID,:END_ID,:TYPE\n", 100, |i| format!("{},{},PAYS", i % 40, i * i % 37)),
    );
    assert_snapshot!(trained(&project, "db"), @r#"
    [data]
    layout = "neo4j"
    path = "db"

    [nodes.Firm]
    features = { size = "number" }

    [nodes.Person]
    features = { size = "number" }

    [edges.PAYS]

    [task]
    # no column looks like a label, so the task is to predict missing edges
    # to predict a column instead, set `kind = "node"` and `label`, and take it out of `features`
    kind = "link"
    "#);
}

#[test]
fn nothing_is_overwritten() {
    let project = Project::new();
    project.write("e.csv", lines("src,dst\n", 30, |i| format!("{},{i}", i + 1))).write("gnn.toml", "mine");
    assert_snapshot!(project.gnn("init e.csv"), @"
    exit 2
    error: gnn.toml: it exists already, and `gnn init` never overwrites
    hint: name another file with --output, or remove this one
    ");
    assert_eq!(project.text("gnn.toml"), "mine");
    project.gnn("init e.csv --output new/e.toml").ok();
    assert!(project.text("new/e.toml").contains("file = \"../e.csv\""));

    project.gnn("init --example").ok();
    assert_eq!(project.result("check configs/gat.toml")["relations"].as_object().unwrap().len(), 3);
    project.write("configs/gat.toml", "mine");
    assert_eq!(project.gnn("init --example").status, Some(2));
    assert_eq!(project.text("configs/gat.toml"), "mine");
}
