//! `gnn embed`

use std::path::PathBuf;

use super::file::{Output, check_not_read, extension};
use super::options::{Global, Serving};
use super::output::print_json;
use super::rows::{Cell, Format, Rows};
use crate::error::Result;
use crate::serve::Need;

/// Write each node's or graph's vector
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gnn embed runs/first --type package --output vectors.parquet")]
pub struct Args {
    #[command(flatten)]
    serving: Serving,
    /// Only the nodes of this type [default: all nodes, or in a graph task the graphs]
    #[arg(long = "type", value_name = "T")]
    node_type: Option<String>,
    /// A .csv, .tsv, .json or .parquet table, or NAME.npy with its rows' ids in NAME.ids.csv
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(Args { serving, node_type, output }: Args, global: &Global) -> Result<()> {
    let is_matrix = extension(Some(&output)) == "npy";
    let table = if is_matrix { output.with_extension("ids.csv") } else { output.clone() };
    let format = Format::of(Some(&table), false, ".csv, .tsv, .json, .parquet or .npy")?;
    let (trained, ops) = serving.open(Need::Vectors)?;
    [&output, &table].into_iter().try_for_each(|path| check_not_read(path, &trained.config, &[]))?;
    let node_type = node_type.map(|name| trained.node_type(&name)).transpose()?;
    let (count, width) = trained.serve(ops, &[], |served| {
        let (problem, width) = (served.model.problem, served.model.problem.config.model.hidden);
        let types = node_type.map_or(0..problem.data.nodes.len(), |at| at..at + 1);
        let graphs = problem.data.graphs.as_ref().filter(|_| node_type.is_none());
        let nodes = (problem.edges.types[types.end] - problem.edges.types[types.start]) as usize;
        let count = graphs.map_or(nodes, |graphs| graphs.ids.len());

        let mut columns: Vec<_> = ["type", "id"].map(|name| (name.into(), Cell::Text(""))).into();
        columns.extend(served.is_cold(&[]).map(|_| ("cold".into(), Cell::Flag(false))));
        columns.extend((0..width).filter(|_| !is_matrix).map(|at| (format!("v{at}"), Cell::Number(0.0))));
        let mut rows = Rows::open(Some(&table), format, &columns)?;
        let mut matrix = is_matrix.then(|| Output::open(Some(&output))).transpose()?;
        matrix.iter_mut().try_for_each(|matrix| matrix.put(&npy_header(count, width)))?;
        let mut push = |node_type: &str, id: &str, nodes: &[u32], vector: &[f32]| {
            matrix.iter_mut().try_for_each(|matrix| matrix.put(bytemuck::cast_slice(vector)))?;
            let names =
                [node_type, id].map(Cell::Text).into_iter().chain(served.is_cold(nodes).map(Cell::Flag));
            rows.push(names.chain(vector.iter().filter(|_| !is_matrix).copied().map(Cell::Number)))
        };
        match graphs {
            Some(graphs) => served.graph_vectors(|graph, vector| {
                push("graph", graphs.ids.name(graph), problem.members.get(graph as usize), vector)
            }),
            None => served.node_vectors(types, |node, vector| {
                push(
                    &problem.data.nodes[problem.edges.type_of(node)].name,
                    problem.id_of(node),
                    &[node],
                    vector,
                )
            }),
        }?;
        rows.finish()?;
        matrix.map_or(Ok(()), Output::finish).map(|()| (count, width))
    })?;
    let ids = if is_matrix { format!(", and their ids to {}", table.display()) } else { String::new() };
    tracing::info!("wrote {count} vectors of {width} numbers to {}{ids}", output.display());
    if global.json {
        let [output, ids] = [&output, &table].map(|path| path.to_string_lossy());
        return print_json(&serde_json::json!({"output": output, "ids": ids, "rows": count, "width": width}));
    }
    Ok(())
}

/// Version 1.0 of NumPy's format, padded so that the values start at a multiple of 64 bytes.
fn npy_header(rows: usize, cols: usize) -> Vec<u8> {
    const LENGTH: u16 = 128 - 10;
    let fields = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, {cols}), }}");
    let padded = format!("{fields:width$}\n", width = usize::from(LENGTH) - 1);
    [b"\x93NUMPY\x01\x00", &LENGTH.to_le_bytes()[..], padded.as_bytes()].concat()
}
