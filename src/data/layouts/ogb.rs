//! The Open Graph Benchmark's folders: `raw/` with one graph, many, or a heterograph, and `split/`.

use std::path::{Path, PathBuf};

use super::positional::{Offer, Reader, check_rows, numbers, open, out_of_range};
use super::{existing, file_name, lacks, stem};
use crate::config::{Config, FeatureKind, Format, Layout, Names, TaskKind};
use crate::data::cells::Missing;
use crate::data::raw::{Raw, RawEdges, RawGraphs, RawNodes, RawRelation};
use crate::data::source::{Column, Role};
use crate::data::table::listing;
use crate::data::values::Values;
use crate::data::{Ids, Schema, Split, read_table};
use crate::error::{Error, Result, suggest};

/// Whole numbers in rows this short are codes, as an atom's are; longer rows are counts or bits.
const MOST_CODES: usize = 16;
/// Its id, and its place in the adjacency.
const BYTES_PER_NODE: u64 = 60;

fn file(folder: &Path, name: &str) -> Option<PathBuf> {
    existing(folder.join(format!("{name}.csv")))
}

fn required(folder: &Path, name: &str) -> Result<PathBuf> {
    file(folder, name).ok_or_else(|| match folder.join("data.npz").exists() {
        true => Error::input("OGB's binary layout (.npz) is not read")
            .in_file(folder)
            .hint("load it in Python, and write tables with python/gnn_export.py"),
        false => lacks(folder, &format!("file {name}.csv.gz"), "an OGB data set, with raw/ in it"),
    })
}

/// The data set's folder and its `raw/`, given either.
fn folders(path: &Path) -> (PathBuf, PathBuf) {
    if path.join("raw").is_dir() { (path.into(), path.join("raw")) } else { (path.join(".."), path.into()) }
}

pub fn task_in(path: &Path) -> Option<TaskKind> {
    let raw = folders(path).1;
    file(&raw, "num-node-list").or(file(&raw, "num-node-dict"))?;
    let has = |name| file(&raw, name).is_some() || raw.join(name).is_dir();
    Some(if has("graph-label") {
        TaskKind::Graph
    } else if has("node-label") {
        TaskKind::Node
    } else {
        TaskKind::Link
    })
}

pub fn splits(path: &Path) -> Vec<PathBuf> {
    listing(&folders(path).0.join("split")).into_iter().filter(|folder| folder.is_dir()).collect()
}

/// The nodes of one type, whose numbers start again in each graph.
struct Type {
    name: String,
    /// Each graph's first node, and then the count of all.
    firsts: Vec<u32>,
}

impl Type {
    fn new(name: &str, counts: &[u32], path: &Path) -> Result<Self> {
        let mut firsts = vec![0u32];
        for (row, count) in counts.iter().enumerate() {
            let end = firsts[row].checked_add(*count).filter(|&end| end < u32::MAX / 2);
            firsts.push(end.ok_or_else(|| out_of_range(path, row, "node"))?);
        }
        // No other file need have a row for each node, so nothing else bounds this count.
        let nodes = u64::from(firsts[counts.len()]);
        crate::machine::require(BYTES_PER_NODE * nodes, || format!("its {nodes} nodes"))
            .map_err(|e| e.in_file(path))?;
        Ok(Self { name: name.into(), firsts })
    }

    fn count(&self) -> usize {
        self.firsts[self.firsts.len() - 1] as usize
    }
}

/// Also returns the config, with `task.target` as the folder gives it.
pub fn read(layout: &Layout, config: &Config, stored: Option<&Schema>) -> Result<(Config, Raw)> {
    let (raw, reader, kind) = (folders(&layout.path).1, Reader { config, stored }, config.task.kind);
    let typed = file(&raw, "num-node-dict");
    let types = typed.as_deref().map_or_else(|| one_type(&raw), several_types)?;
    let relations =
        if typed.is_some() { triplets(&raw, &types)? } else { vec![(raw.clone(), "edge".into(), 0, 0)] };
    let names: Vec<_> = types.iter().map(|of| of.name.as_str()).collect();
    reader.check(&names, &relations.iter().map(|relation| relation.1.as_str()).collect::<Vec<_>>())?;
    let within =
        |group: &str, name: &str| if typed.is_some() { raw.join(group).join(name) } else { raw.clone() };
    let graphs = types[0].firsts.len() - 1;

    let mut data = Raw::default();
    for of in &types {
        let offers = offers(&within("node-feat", &of.name), "node", graphs)?;
        let columns = reader.node_features(&of.name, &offers, of.count())?;
        let graph =
            (0..).zip(of.firsts.windows(2)).flat_map(|(graph, ends)| (ends[0]..ends[1]).map(move |_| graph));
        let (ids, graph) = (Ids::counted(0, of.count()), Some(graph.collect()));
        data.nodes.push(RawNodes { name: of.name.clone(), ids, graph, matrix: None, columns });
    }
    for (folder, name, from, to) in relations {
        let mut edges = edges(&folder, &name, [(from, &types[from]), (to, &types[to])], typed.is_none())?;
        edges.columns = reader.edge_features(&name, &offers(&folder, "edge", graphs)?, edges.src.len())?;
        // The collections list each bond once, and OGB's loader adds its mirror image. Only its syntax trees are directed.
        edges.undirected = graphs > 1 && file(&raw, "node_depth").is_none()
            || config.edges.get(&name).is_some_and(|t| t.undirected);
        data.edges.push(edges);
    }

    let mut config = config.clone();
    let labelled = |folder: &Path, name, rows, what, subfolder: &str| {
        let Some(path) = file(folder, name) else {
            let cause = format!("this data set has no labels for its {what}");
            let error =
                reader.config.error("task.kind", cause).hint("`gnn init` finds the task that it is for");
            return stored.map(|_| Vec::new()).ok_or(error);
        };
        let mut columns = reader.labels(&path, rows, what)?;
        columns.extend(split(layout, reader.config, subfolder, rows)?);
        Ok(columns)
    };
    match kind {
        TaskKind::Graph => {
            let columns = labelled(&raw, "graph-label", graphs, "graphs", "")?;
            data.graphs = Some(RawGraphs { ids: Ids::counted(0, graphs), columns });
        }
        TaskKind::Node => {
            let first = names.iter().find(|name| file(&within("node-label", name), "node-label").is_some());
            config.task.target.get_or_insert(Names::One((*first.unwrap_or(&names[0])).into()));
            let at =
                crate::data::plan::node_target(&config, stored, &names)?.expect("a node task has a target");
            let subfolder = if typed.is_some() { names[at] } else { "" };
            let columns = labelled(
                &within("node-label", names[at]),
                "node-label",
                types[at].count(),
                "nodes",
                subfolder,
            )?;
            data.nodes[at].columns.extend(columns);
        }
        TaskKind::Link => {
            super::only_split(layout, &config, false)?;
            if task_in(&layout.path) == Some(TaskKind::Link) && !splits(&layout.path).is_empty() {
                tracing::warn!(
                    "OGB keeps its link splits as PyTorch pickles, which are not read: gnn splits the training edges itself, so its scores are not those of the leaderboard"
                );
            }
        }
        TaskKind::Edge => {
            return Err(config
                .error("task.kind", "OGB's layout has no edge labels")
                .hint("`gnn init` finds the task that it is for"));
        }
    }
    Ok((config, data))
}

fn one_type(raw: &Path) -> Result<Vec<Type>> {
    let path = required(raw, "num-node-list")?;
    let [counts] = numbers(&path, 0)?;
    Ok(vec![Type::new("node", &counts, &path)?])
}

/// A column per type, and a row per graph.
fn several_types(path: &Path) -> Result<Vec<Type>> {
    let table = read_table(path, &Format { delimiter: Some(','), ..Format::default() }, &[])?;
    let of = |(name, cells): (&String, &crate::data::Texts)| {
        let count =
            |(row, cell): (usize, &str)| cell.parse().map_err(|_| out_of_range(path, row + 1, "count"));
        Type::new(name, &cells.iter().enumerate().map(count).collect::<Result<Vec<_>>>()?, path)
    };
    table.names.iter().zip(&table.columns).map(of).collect()
}

/// Each relation's folder, table name and end types.
fn triplets(raw: &Path, types: &[Type]) -> Result<Vec<(PathBuf, String, usize, usize)>> {
    let path = required(raw, "triplet-type-list")?;
    let columns = Some(["from", "relation", "to"].map(String::from).to_vec());
    let table = read_table(&path, &Format { columns, ..Format::default() }, &[])?;
    let triplet = |row: usize| {
        let parts = [0, 1, 2].map(|at| table.columns[at].get(row));
        let end = |name| {
            types.iter().position(|of| of.name == name).ok_or_else(|| out_of_range(&path, row, "node type"))
        };
        let shared = table.columns[1].iter().filter(|name| *name == parts[1]).count() > 1;
        let name = if shared { parts.join(":") } else { parts[1].into() };
        Ok((raw.join("relations").join(parts.join("___")), name, end(parts[0])?, end(parts[2])?))
    };
    (0..table.lines.len()).map(triplet).collect()
}

/// With `by_reltype`, an `edge_reltype` file numbers each edge's relation.
fn edges(folder: &Path, name: &str, ends: [(usize, &Type); 2], by_reltype: bool) -> Result<RawEdges> {
    let (path, counts_path) = (required(folder, "edge")?, required(folder, "num-edge-list")?);
    let (mut pair, [counts]) = (numbers::<2>(&path, 0)?, numbers(&counts_path, 0)?);
    check_rows(&counts_path, counts.len(), ends[0].1.firsts.len() - 1, "graphs")?;
    check_rows(&path, pair[0].len(), counts.iter().map(|&count| count as usize).sum(), "edges")?;
    for (nodes, (_, of)) in pair.iter_mut().zip(ends) {
        let graphs =
            counts.iter().zip(of.firsts.windows(2)).flat_map(|(&count, span)| (0..count).map(move |_| span));
        for (row, (node, span)) in nodes.iter_mut().zip(graphs).enumerate() {
            *node = node
                .checked_add(span[0])
                .filter(|&node| node < span[1])
                .ok_or_else(|| out_of_range(&path, row, "node"))?;
        }
    }
    let [src, dst] = pair;
    let (mut names, mut relation) = (Ids::default(), Vec::new());
    if let Some(path) = file(folder, "edge_reltype").filter(|_| by_reltype) {
        let [kinds] = numbers(&path, 0)?;
        check_rows(&path, kinds.len(), src.len(), "edges")?;
        relation = kinds.iter().map(|kind| names.intern(&kind.to_string())).collect();
    } else {
        names.intern(name);
    }
    let of =
        |name: &str| RawRelation { name: name.into(), from: ends[0].0, to: ends[1].0, rejected: Vec::new() };
    Ok(RawEdges {
        name: name.into(),
        relations: names.iter().map(of).collect(),
        relation,
        src,
        dst,
        ..RawEdges::default()
    })
}

/// `node-feat` or `edge-feat`, which is used unless the config says otherwise, and extras such as `node_year`.
fn offers(folder: &Path, of: &str, graphs: usize) -> Result<Vec<Offer>> {
    let (mut offers, missing) = (Vec::new(), Missing::new(&Format::default()));
    for path in listing(folder) {
        let name = stem(&path);
        if name == format!("{of}-feat") {
            let table = open(&path)?;
            // pandas writes `6.0` in a column with a missing value, and NumPy does so anyway.
            let is_code = |cell: &str| {
                missing.value(cell)
                    || cell.parse::<f64>().is_ok_and(|number| number == f64::from(number as u32))
            };
            let whole = |at| table.sample().column(at).all(is_code);
            let codes =
                graphs > 1 && table.names().len() <= MOST_CODES && (0..table.names().len()).all(whole);
            offers.push(Offer {
                name,
                path,
                usual: Some(if codes { FeatureKind::Category } else { FeatureKind::Vector }),
            });
        } else if name.starts_with(&format!("{of}_")) {
            offers.push(Offer { name, path, usual: None });
        }
    }
    // A file that is there both plain and gzipped counts once.
    offers.dedup_by(|a, b| a.name == b.name);
    Ok(offers)
}

fn split(layout: &Layout, config: &Config, subfolder: &str, rows: usize) -> Result<Option<Column>> {
    let folders = splits(&layout.path);
    let names: Vec<_> = folders.iter().map(|folder| file_name(folder)).collect();
    let choices = |typed| suggest(typed, names.iter().map(String::as_str).chain(["none"]));
    let folder = match (layout.split.as_deref(), &folders[..]) {
        (Some("none"), _) | (None, []) => return Ok(None),
        (None, [only]) => only,
        (None, _) => {
            return Err(config
                .error("data", "this data set has several splits, and `data.split` is missing")
                .hint(choices("")));
        }
        (Some(name), _) => match names.iter().position(|other| other == name) {
            Some(at) => &folders[at],
            None => {
                return Err(config
                    .error("data.split", format!("there is no split `{name}`"))
                    .hint(choices(name)));
            }
        },
    };
    let mut splits = vec![None; rows];
    for (name, split) in [("train", Split::Train), ("valid", Split::Valid), ("test", Split::Test)] {
        let path = required(&folder.join(subfolder), name)?;
        let [members] = numbers(&path, 0)?;
        for (row, &member) in members.iter().enumerate() {
            let slot =
                splits.get_mut(member as usize).ok_or_else(|| out_of_range(&path, row, "node or graph"))?;
            if slot.replace(split).is_some_and(|other| other != split) {
                let error =
                    Error::input(format!("{member} is in an earlier split too")).at(&path, row as u64 + 1);
                return Err(error.hint("put each example in one split at most"));
            }
        }
    }
    Ok(Some(Column { name: "split".into(), role: Role::Split, values: Values::Splits(splits) }))
}
