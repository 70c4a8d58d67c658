//! TU Dortmund's graph collections: `NAME_A.txt`, `NAME_graph_indicator.txt` and the files beside them.

use std::path::{Path, PathBuf};

use super::positional::{Offer, Reader, numbers, out_of_range};
use super::{existing, lacks, only_split};
use crate::config::{Config, FeatureKind, Layout, Objective, TaskKind};
use crate::data::raw::{Raw, RawEdges, RawGraphs, RawNodes, RawRelation};
use crate::data::table::listing;
use crate::data::values::pick;
use crate::data::{Ids, Schema};
use crate::error::Result;

/// The path of the collection's files, up to and with `NAME_`. PyG keeps them under `raw/`.
pub fn prefix(folder: &Path) -> Option<String> {
    let files = [folder.into(), folder.join("raw")].into_iter().flat_map(|folder: PathBuf| listing(&folder));
    files
        .filter_map(|file| {
            Some(file.to_str()?.trim_end_matches(".gz").strip_suffix("graph_indicator.txt")?.into())
        })
        .next()
}

pub fn read(layout: &Layout, config: &Config, stored: Option<&Schema>) -> Result<Raw> {
    let lacks = |name: &str| lacks(&layout.path, &format!("file NAME_{name}.txt"), "a TU collection");
    let prefix = prefix(&layout.path).ok_or_else(|| lacks("graph_indicator"))?;
    let file = |name: &str| existing(format!("{prefix}{name}.txt").into());
    let required = |name: &str| file(name).ok_or_else(|| lacks(name));
    let reader = Reader { config, stored };
    reader.check(&["node"], &["edge"])?;
    only_split(layout, config, false)?;
    if !matches!(config.task.kind, TaskKind::Graph | TaskKind::Link) {
        return Err(config
            .error("task.kind", "a TU collection labels its graphs")
            .hint("set `kind = \"graph\"`"));
    }

    let [graph] = numbers(&required("graph_indicator")?, 1)?;
    if let Some(row) = graph.iter().position(|&graph_of| graph_of as usize >= graph.len()) {
        return Err(out_of_range(&required("graph_indicator")?, row, "graph"));
    }
    let (path, graphs) = (required("A")?, graph.iter().max().map_or(0, |&last| last as usize + 1));
    let [src, dst] = numbers(&path, 1)?;
    let together = |(&src, &dst): (&u32, &u32)| {
        graph.get(src as usize).is_some_and(|own| graph.get(dst as usize) == Some(own))
    };
    if let Some(row) = src.iter().zip(&dst).position(|edge| !together(edge)) {
        return Err(out_of_range(&path, row, "node of its graph"));
    }
    let offers = |of: &str| -> Vec<_> {
        let kinds = [("labels", FeatureKind::Category), ("attributes", FeatureKind::Number)];
        let offer = |(end, kind)| {
            Some(Offer {
                path: file(&format!("{of}_{end}"))?,
                name: format!("{of}_{end}"),
                usual: Some(kind),
            })
        };
        kinds.into_iter().filter_map(offer).collect()
    };
    let columns = reader.node_features("node", &offers("node"), graph.len())?;
    let nodes = RawNodes {
        name: "node".into(),
        ids: Ids::counted(1, graph.len()),
        graph: Some(graph),
        matrix: None,
        columns,
    };
    let columns = reader.edge_features("edge", &offers("edge"), src.len())?;
    let relations = vec![RawRelation { name: "edge".into(), from: 0, to: 0, rejected: Vec::new() }];
    let mut edges = RawEdges { name: "edge".into(), relations, src, dst, columns, ..RawEdges::default() };

    // The format lists an undirected edge in both directions.
    if crate::data::is_symmetric(&edges.src, &edges.dst) {
        let once: Vec<_> = (0..edges.src.len() as u32)
            .filter(|&row| edges.src[row as usize] <= edges.dst[row as usize])
            .collect();
        (edges.src, edges.dst, edges.undirected) = (pick(&edges.src, &once), pick(&edges.dst, &once), true);
        edges.columns.iter_mut().for_each(|column| column.values = column.values.select(&once));
    }
    edges.undirected |= config.edges.values().any(|table| table.undirected);

    let mut raw = Raw { nodes: vec![nodes], edges: vec![edges], graphs: None };
    if config.task.kind == TaskKind::Graph {
        let mut names = ["graph_labels", "graph_attributes"];
        if config.task.objective == Some(Objective::Regress) {
            names.reverse();
        }
        let columns = match names.into_iter().find_map(file) {
            Some(path) => reader.labels(&path, graphs, "graphs")?,
            None => stored.map(|_| Vec::new()).ok_or_else(|| lacks(names[0]))?,
        };
        raw.graphs = Some(RawGraphs { ids: Ids::counted(1, graphs), columns });
    }
    Ok(raw)
}
