//! Other tools' folders, read in place.

use gnn::data::{Dataset, Labels, Marks, Split};
use insta::assert_snapshot;

use crate::harness::Project;
use crate::tables::{gzip, load};

pub fn project(layout: &str, rest: &str, files: &[(&str, &str)]) -> Project {
    let project = Project::new();
    project.write("gnn.toml", format!("data = {{ layout = '{layout}', path = 'set' }}\n{rest}"));
    for (name, text) in files {
        project.write(
            &format!("set/{name}"),
            if name.ends_with(".gz") { gzip(text) } else { text.as_bytes().into() },
        );
    }
    project
}

/// Every relation with its edges, by their ids.
fn edges(data: &Dataset) -> String {
    let line = |relation: &gnn::data::Relation| {
        let (from, to) = (&data.nodes[relation.from], &data.nodes[relation.to]);
        let mark = if relation.undirected { '-' } else { '>' };
        let pairs = relation.src.iter().zip(&relation.dst);
        let pairs: Vec<_> =
            pairs.map(|(&src, &dst)| format!("{}{mark}{}", from.ids.name(src), to.ids.name(dst))).collect();
        format!("{} ({}, {}): {}", relation.name, from.name, to.name, pairs.join(" "))
    };
    data.relations.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn classes(marks: &Marks) -> Vec<Option<u32>> {
    let Some(Labels::Classes(classes)) = &marks.labels else { panic!("no classes") };
    classes.clone()
}

pub const MOLECULES: [(&str, &str); 9] = [
    ("raw/num-node-list.csv.gz", "2\n1\n3\n"),
    ("raw/num-edge-list.csv.gz", "1\n0\n2\n"),
    ("raw/edge.csv.gz", "0,1\n0,1\n2,1\n"),
    ("raw/node-feat.csv.gz", "5,0\n7,0\n5,1\n5,0\n5,0\n6,0\n"),
    ("raw/edge-feat.csv.gz", "0\n1\n0\n"),
    ("raw/graph-label.csv.gz", "1,0\n,\n0,1\n"),
    ("split/scaffold/train.csv.gz", "2\n"),
    ("split/scaffold/valid.csv.gz", "1\n"),
    ("split/scaffold/test.csv.gz", "0\n"),
];

#[test]
fn ogb_graphs_count_their_nodes_from_zero_each() {
    let project = project("ogb", "task.kind = 'graph'", &MOLECULES);
    let data = load(&project, &[]).unwrap();
    assert_eq!(edges(&data), "edge (node, node): 0-1 3-4 5-4");
    assert_eq!(data.nodes[0].graph, Some(vec![0, 0, 1, 2, 2, 2]));
    let codes = ["node-feat.1=5", "node-feat.1=6", "node-feat.1=7", "node-feat.2=0", "node-feat.2=1"];
    assert_eq!(data.schema.nodes[0].sparse_columns(), codes);
    let marks = &data.graphs.as_ref().unwrap().marks;
    assert_eq!(marks.split, Some([Split::Test, Split::Valid, Split::Train].map(Some).into()));
    let Some(Labels::Values(labels)) = &marks.labels else { panic!("no labels") };
    assert_eq!(format!("{:?}", labels.values()), "[1.0, 0.0, NaN, NaN, 0.0, 1.0]");

    let other = load(&project, &["data.split=none", "nodes.node.features.node-feat=vector"]).unwrap();
    assert!(other.graphs.unwrap().marks.split.is_none());
    assert_eq!(other.nodes[0].features.dense.as_ref().unwrap().row(1), [7.0, 0.0]);

    project.write("set/raw/edge.csv.gz", gzip("0,1\n0,1\n3,1\n"));
    assert_snapshot!(project.gnn("check gnn.toml"), @"
    exit 2
    error: set/raw/edge.csv.gz:3: this row names a node that does not exist
    hint: the layout's files do not belong together; unpack the data set again
    ");
}

#[test]
fn a_comma_at_the_end_of_an_ogb_line_is_no_column() {
    let fingerprints = |project: &Project| load(project, &[]).unwrap().fingerprints;
    let mut files = MOLECULES;
    files[5].1 = "1\n0\n1\n";
    for files in [MOLECULES, files] {
        let project = project("ogb", "task.kind = 'graph'", &files);
        let clean = fingerprints(&project);
        for (name, text) in files {
            let all_but_last = text.replacen('\n', ",\n", text.lines().count() - 1);
            for text in [text.replace('\n', ",\n"), text.replace('\n', ",,\r\n"), all_but_last, text.into()] {
                assert_eq!(
                    fingerprints(project.write(&format!("set/{name}"), gzip(&text))),
                    clean,
                    "{name}: {text:?}"
                );
            }
        }
    }
}

#[test]
fn ogb_files_saved_by_other_tools_read_alike() {
    let mut files = MOLECULES;
    files[5].1 = "1,0\n1,1\n0,1\n";
    let project = project("ogb", "task.kind = 'graph'", &files);
    let clean = load(&project, &[]).unwrap().fingerprints;
    for (name, text) in files {
        for mark in [";", "\t", " ", ".0,"].into_iter().filter(|&mark| mark != ".0," || name.contains("feat"))
        {
            project.write(&format!("set/{name}"), text.replace(',', mark));
            assert_eq!(load(&project, &[]).unwrap().fingerprints, clean, "{name} with {mark:?}");
        }
    }
    project.write("set/raw/node-feat.csv.gz", " ");
    assert_eq!(load(&project, &[]).unwrap_err().cause, "it has 0 rows, but there are 6 nodes");
}

#[test]
fn an_ogb_label_that_only_a_late_row_has_is_kept() {
    let rows = |text: &str| text.repeat(20_000);
    let (counts, none) = (rows("1\n") + "2\n", rows("0\n") + "1\n");
    for labels in [rows("1,\n") + "0,1\n", rows("1,,\n") + "0,1,\n"] {
        let files = [("raw/num-node-list.csv", &*counts), ("raw/num-edge-list.csv", &none)];
        let files = [&files[..], &[("raw/edge.csv", "0,1\n"), ("raw/graph-label.csv", &labels)]].concat();
        let data = load(&project("ogb", "task.kind = 'graph'", &files), &[]).unwrap();
        assert_eq!(data.schema.labels.unwrap().names, ["label.1", "label.2"]);
    }
}

pub const PAPERS: &[(&str, &str)] = &[
    ("raw/num-node-dict.csv", "author,paper\n2,3\n"),
    ("raw/triplet-type-list.csv", "author,writes,paper\npaper,cites,paper\n"),
    ("raw/relations/author___writes___paper/edge.csv", "0,2\n1,0\n"),
    ("raw/relations/author___writes___paper/num-edge-list.csv", "2\n"),
    ("raw/relations/paper___cites___paper/edge.csv", "2,1\n"),
    ("raw/relations/paper___cites___paper/num-edge-list.csv", "1\n"),
    ("raw/node-feat/paper/node-feat.csv", "0.5,1\n-1,2\n0,3\n"),
    ("raw/node-feat/paper/node_year.csv", "2001\n2002\n2003\n"),
    ("raw/node-label/paper/node-label.csv", "1\n0\n1\n"),
    ("split/time/paper/train.csv", "0\n1\n"),
    ("split/time/paper/valid.csv", ""),
    ("split/time/paper/test.csv", "2\n"),
];

#[test]
fn an_ogb_heterograph_labels_the_type_that_has_labels() {
    let data = load(&project("ogb", "task.kind = 'node'", PAPERS), &[]).unwrap();
    assert_eq!(edges(&data), "writes (author, paper): 0>2 1>0\ncites (paper, paper): 2>1");
    assert_eq!(data.nodes[1].features.dense.as_ref().unwrap().values(), [0.5, 1.0, -1.0, 2.0, 0.0, 3.0]);
    assert_eq!(classes(&data.nodes[1].marks), [Some(1), Some(0), Some(1)]);
    assert_eq!(data.nodes[1].marks.split, Some([Split::Train, Split::Train, Split::Test].map(Some).into()));
}

pub const TU: &[(&str, &str)] = &[
    ("TOY_A.txt", "1, 2\n2, 1\n4, 3\n3, 4\n4, 5\n5, 4\n"),
    ("TOY_graph_indicator.txt", "1\n1\n2\n2\n2\n"),
    ("TOY_graph_labels.txt", "1\n-1\n"),
    ("TOY_node_labels.txt", "0\n1\n0\n0\n2\n"),
    ("TOY_node_attributes.txt", " 1.5, 2\n 0, 2\n 1, 2\n 1, 2\n 1, 2\n"),
    ("TOY_edge_labels.txt", "0\n0\n1\n1\n0\n0\n"),
];

#[test]
fn tu_edges_count_from_one_and_are_listed_both_ways() {
    let data = load(&project("tu", "task.kind = 'graph'", TU), &[]).unwrap();
    assert_eq!(edges(&data), "edge (node, node): 1-2 3-4 4-5");
    assert_eq!(data.relations[0].features.as_ref().unwrap().values(), [1.0, 0.0, 0.0, 1.0, 1.0, 0.0]);
    assert_eq!(data.schema.nodes[0].dense_columns(), ["node_attributes.1", "node_attributes.2"]);
    assert_eq!(classes(&data.graphs.unwrap().marks), [Some(1), Some(0)]);
}

pub const DGL_GRAPHS: &[(&str, &str)] = &[
    (
        "meta.yaml",
        "dataset_name: toy\nedge_data:\n- file_name: e.csv\nnode_data:\n- file_name: n.csv\ngraph_data:\n  file_name: g.csv",
    ),
    (
        "n.csv",
        "graph_id,node_id,feat,train_mask\n7,0,\"1, 2\",\n7,1,\"3,4\",\n9,1,\"[5,6]\",\n9,0,\"7,8\",\n",
    ),
    ("e.csv", "graph_id,src_id,dst_id,feat\n9,0,1,\n7,0,1,\n"),
    ("g.csv", "graph_id,label\n9,b\n7,a\n"),
];

#[test]
fn dgl_ids_start_again_in_each_graph() {
    let data = load(&project("dgl", "task.kind = 'graph'", DGL_GRAPHS), &[]).unwrap();
    assert_eq!(edges(&data), "edge (node, node): 9/0>9/1 7/0>7/1");
    assert_eq!(data.nodes[0].graph, Some(vec![1, 1, 0, 0]));
    assert_eq!(data.nodes[0].features.dense.as_ref().unwrap().row(2), [5.0, 6.0]);
    assert!(data.relations[0].features.is_none());
}

#[test]
fn a_dgl_heterograph_keeps_its_masks_and_field_names() {
    let meta = "dataset_name: toy\nseparator: '|'\n\
        node_data:\n- {file_name: u.csv, ntype: user, node_id_field: uid}\n- {file_name: i.csv, ntype: item}\n\
        edge_data:\n- file_name: likes.csv\n  etype: [user, likes, item]\n  src_id_field: who\n";
    let files = [
        ("meta.yaml", meta),
        (
            "u.csv",
            "uid|label|train_mask|val_mask|test_mask\n0|1|True|False|False\n1|0|False|False|True\n2|0|False|False|False\n",
        ),
        ("i.csv", "node_id\n0\n"),
        ("likes.csv", "who|dst_id\n1|0\n"),
    ];
    let project = project("dgl", "task.kind = 'node'", &files);
    let data = load(&project, &[]).unwrap();
    assert_eq!(edges(&data), "likes (user, item): 1>0");
    assert_eq!(data.nodes[0].marks.split, Some(vec![Some(Split::Train), Some(Split::Test), None]));
    project.write("set/u.csv", "uid|label|train_mask|test_mask\n0|1|1|1\n1|0|1|0\n");
    assert_eq!(load(&project, &[]).unwrap_err().cause, "row 1 is in `test_mask` and in another mask too");
}

pub const NEO4J: &[(&str, &str)] = &[
    (
        "things.csv",
        "key:ID,name,age:int,junk:IGNORE,:LABEL\n1,Ann,30,x,Person;Actor\n2,Rex,4,x,Dog\n3,Bo,50,x,Person\n",
    ),
    ("more.csv", ":ID,:LABEL\n4,Person\n"),
    ("towns_header.csv", "code:ID(Town),name\n"),
    ("towns_1.csv", "1,Oslo\n"),
    ("towns_2.csv", "2,Rome\n"),
    ("ties.csv", ":START_ID,:END_ID,:TYPE\n1,3,KNOWS\n1,2,KNOWS\n3,2,FEEDS\n"),
    ("ties_late.csv", ":TYPE,since:int,:START_ID,:END_ID\nKNOWS,2020,4,1\n"),
    ("lives.csv", ":START_ID,:END_ID(Town)\n1,2\n3,1\n"),
];

#[test]
fn neo4j_types_share_an_id_space_unless_they_name_one() {
    let project = project("neo4j", "task.kind = 'link'\nnodes.Person.features.age = 'number'", NEO4J);
    let data = load(&project, &[]).unwrap();
    assert_snapshot!(edges(&data), @"
    lives (Person, Town): 1>2 3>1
    FEEDS (Person, Dog): 3>2
    Person:KNOWS:Dog (Person, Dog): 1>2
    Person:KNOWS:Person (Person, Person): 1>3 4>1
    ");
    assert_eq!(data.nodes[0].features.dense.as_ref().unwrap().values(), [0.0, 1.0, -1.0, 0.0, 1.0, 0.0]);
    assert_snapshot!(project.gnn("check gnn.toml --set nodes.Persons.features.age=number"), @"
    exit 2
    error: --set nodes.Persons.features.age: the layout has no nodes called `Persons`
    hint: did you mean `Person`?
    ");
}
