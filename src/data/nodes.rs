//! Reads the tables that have a row per id: nodes and graphs.

use std::borrow::Cow;

use super::cells::quoted;
use super::plan::{GraphPlan, NodePlan};
use super::raw::{RawGraphs, RawNodes};
use super::table::{Rows, Wanted, plain};
use super::values::Values;
use super::{Ids, npy};
use crate::error::{Error, Result};

/// The name of a node whose id counts only within its graph.
pub fn scoped<'a>(graph: Option<&str>, id: &'a str) -> Cow<'a, str> {
    match graph {
        Some(graph) if !id.is_empty() => format!("{graph}/{id}").into(),
        _ => id.into(),
    }
}

pub fn empty_id(rows: &Rows, row: usize, what: &str) -> Error {
    let title = if rows.line(row) == 1 { "; `skip` passes over a title" } else { "" };
    let error = Error::input(format!("this row's {what} is empty"));
    rows.at(row, error.hint(format!("fill it in, or remove the row{title}")))
}

/// Whether the last number is the sum of the others, as in a spreadsheet's row of totals.
fn ends_with_sum(values: &Values) -> bool {
    let Values::Numbers(numbers) = values else { return false };
    numbers.split_last().is_some_and(|(last, others)| {
        let sum: f64 = others.iter().filter(|x| !x.is_nan()).sum();
        others.len() > 1 && (sum - last).abs() < 1e-3 * last.abs()
    })
}

fn add(ids: &mut Ids, id: &str, rows: &Rows, row: usize, what: &str, hint: &str) -> Result<()> {
    if id.is_empty() {
        return Err(empty_id(rows, row, "id"));
    }
    if (ids.len() as u32) != ids.intern(id) {
        return Err(rows.at(row, Error::input(format!("{what} {} is listed twice", quoted(id))).hint(hint)));
    }
    Ok(())
}

pub fn read_graphs(plan: &GraphPlan) -> Result<RawGraphs> {
    let mut ids = Ids::default();
    let id = Wanted { usual: &["id", "graph_id", "graph", ""], ..Wanted::id(plan.id.as_ref()) };
    let merge = |ids: &mut Ids, rows: &Rows, ()| {
        (0..rows.len())
            .try_for_each(|row| add(ids, rows.cell(row, 0), rows, row, "graph", "keep one row per graph"))
    };
    let columns = plan.source.read(&[id], &mut ids, |_, _, _| Ok(()), merge)?;
    Ok(RawGraphs { ids, columns })
}

/// `graphs` gains the graphs that the nodes name, unless `listed_in` says which file has them all.
/// With `local_ids`, a node's id counts only within its graph.
pub fn read_nodes(
    plan: &NodePlan,
    graphs: &mut Ids,
    listed_in: Option<&str>,
    local_ids: bool,
) -> Result<RawNodes> {
    let mut nodes = RawNodes { name: plan.name.clone(), ..RawNodes::default() };
    let Some(source) = &plan.source else { return Ok(nodes) };
    let table = &plan.table;
    let mut keys = vec![Wanted::id(table.id.as_ref())];
    keys.extend(table.graph.iter().map(|column| Wanted::named("graph", column)));
    nodes.graph = table.graph.as_ref().map(|_| Vec::new());
    let hint = match table.graph {
        Some(_) if !local_ids => {
            "keep one row per node; if ids start again in each graph, set `graph` on the edge tables too"
        }
        _ => "keep one row per node",
    };

    let (mut kept, mut total) = (Vec::new(), None);
    let merge = |nodes: &mut RawNodes, rows: &Rows, keep: Option<Vec<bool>>| {
        kept.extend(keep.into_iter().flatten());
        nodes.ids.expect(rows.column(0));
        if let Some(row) = rows.len().checked_sub(1) {
            let is_sum =
                ["total", "totals", "sum", "grandtotal"].contains(&plain(rows.cell(row, 0)).as_str());
            let error = || Error::input("this row adds up the others, and is no node").hint("remove it");
            total = is_sum.then(|| rows.at(row, error()));
        }
        for row in 0..rows.len() {
            let graph = table.graph.as_ref().map(|_| rows.cell(row, 1));
            if let (Some(graph), Some(numbers)) = (graph, &mut nodes.graph) {
                numbers.push(match (graphs.find(graph), listed_in) {
                    (Some(number), _) => number,
                    _ if graph.is_empty() => return Err(empty_id(rows, row, "graph")),
                    (None, None) => graphs.intern(graph),
                    (None, Some(file)) => {
                        let error = Error::input(format!("graph {} is not in {file}", quoted(graph)));
                        return Err(
                            rows.at(row, error.hint("add it there, with an empty label if it has none"))
                        );
                    }
                });
            }
            add(
                &mut nodes.ids,
                &scoped(graph.filter(|_| local_ids), rows.cell(row, 0)),
                rows,
                row,
                &plan.name,
                hint,
            )?;
        }
        Ok(())
    };
    nodes.columns = source.read(&keys, &mut nodes, |_, _, keep| Ok(keep), merge)?;
    if let Some(error) = total.filter(|_| nodes.columns.iter().any(|column| ends_with_sum(&column.values))) {
        return Err(error);
    }

    if let Some(path) = &table.matrix {
        let (matrix, rows) = (npy::read(path)?, nodes.ids.len().max(kept.len()));
        if matrix.rows() != rows {
            return Err(Error::input(format!(
                "it has {} rows, but {} has {rows}",
                matrix.rows(),
                source.name()
            ))
            .in_file(path)
            .hint("a matrix has a row for each row of the table, in the same order"));
        }
        let picked: Vec<_> = (0..).zip(&kept).filter(|(_, keep)| **keep).map(|(row, _)| row).collect();
        nodes.matrix = Some(if picked.len() < kept.len() { matrix.select(&picked) } else { matrix });
    }
    Ok(nodes)
}
