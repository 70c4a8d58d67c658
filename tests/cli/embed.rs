//! `gnn embed`

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;

use crate::planted::{Row, planted};
use crate::predict::{ODD_IDS, odd_ring, value};

fn vector(row: &Row) -> Vec<f32> {
    (0..16).map(|at| row[&format!("v{at}")].parse().unwrap()).collect()
}

#[test]
fn every_format_holds_the_same_ids_and_vectors() {
    let project = odd_ring();
    ["csv", "npy", "parquet"]
        .iter()
        .for_each(|kind| _ = project.gnn(&format!("embed run --output v.{kind}")).ok());
    let (rows, matrix) = (project.rows("v.csv"), gnn::data::npy::read(&project.path("v.npy")).unwrap());
    assert!(rows.iter().map(|row| &row["id"]).eq(ODD_IDS));
    assert!(project.rows("v.ids.csv").iter().map(|row| &row["id"]).eq(ODD_IDS));
    assert_eq!(matrix.values(), rows.iter().flat_map(vector).collect::<Vec<_>>());

    let file = SerializedFileReader::new(std::fs::File::open(project.path("v.parquet")).unwrap()).unwrap();
    let stored: Vec<_> = file.get_row_iter(None).unwrap().map(Result::unwrap).collect();
    assert!(stored.iter().map(|row| row.get_string(1).unwrap()).eq(ODD_IDS));
    assert!(
        stored
            .iter()
            .flat_map(|row| (2..18).map(|at| row.get_float(at).unwrap()))
            .eq(matrix.values().iter().copied())
    );
}

#[test]
fn the_vectors_are_those_that_links_are_scored_with() {
    let project = planted("link", "");
    project.fit("run", "task.decoder=dot train.epochs=2");
    project.gnn("embed run --output v.csv").ok();
    let rows = project.rows("v.csv");
    let product: f32 = vector(&rows[3]).iter().zip(vector(&rows[9])).map(|(a, b)| a * b).sum();
    assert!((value(&project.predicted("run --src 3 --dst 9")[0], "score") - f64::from(product)).abs() < 1e-4);
}

#[test]
fn a_graph_is_the_pool_of_its_nodes() {
    let project = planted("graph", "classify");
    project.fit("run", "model.pool=sum train.epochs=1");
    project.gnn("embed run --output pooled.csv").ok();
    project.gnn("embed run --type atom --output atoms-out.csv").ok();
    let (graphs, atoms) = (project.rows("pooled.csv"), project.rows("atoms-out.csv"));
    assert_eq!((graphs.len(), &*graphs[1]["type"], &*graphs[1]["id"]), (150, "graph", "g1"));
    let sum: f64 = atoms.iter().filter(|row| row["id"].starts_with("1.")).map(|row| value(row, "v5")).sum();
    assert!((sum - value(&graphs[1], "v5")).abs() < 1e-3);
}
