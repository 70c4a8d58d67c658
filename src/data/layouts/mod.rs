//! Other tools' folders, read in place.
//!
//! DGL's and Neo4j's hold tables with ids, so they become a plan like any config's. OGB's and TU's
//! hold files whose rows belong together by position, and are read straight into raw columns.

mod dgl;
mod neo4j;
mod ogb;
mod positional;
mod tu;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::assemble::assemble;
use super::plan::Plan;
use super::{Dataset, Schema};
use crate::config::{Config, EdgeTable, Layout, LayoutKind, NodeTable, TaskKind};
use crate::error::{Error, Result, suggest};

pub fn load(layout: &Layout, config: &Config, stored: Option<&Schema>) -> Result<Dataset> {
    if !layout.path.is_dir() {
        return Err(config
            .error("data.path", format!("there is no folder {}", layout.path.display()))
            .hint("`path` names the data set's folder, relative to the config's"));
    }
    check_additions(config)?;
    let (config, raw) = match layout.layout {
        LayoutKind::Ogb => ogb::read(layout, config, stored)?,
        LayoutKind::Tu => (config.clone(), tu::read(layout, config, stored)?),
        LayoutKind::Dgl | LayoutKind::Neo4j => {
            let (config, plan) = plan(layout, config, stored)?;
            let raw = super::read(&plan, &config)?;
            (config, raw)
        }
    };
    assemble(raw, &config, stored)
}

/// The tables that a DGL or Neo4j folder stands for.
pub fn plan(layout: &Layout, config: &Config, stored: Option<&Schema>) -> Result<(Config, Plan)> {
    if layout.layout == LayoutKind::Dgl {
        dgl::plan(layout, config, stored)
    } else {
        neo4j::plan(layout, config, stored)
    }
}

/// The layout that a folder is in, with the task that its labels suggest.
pub fn recognise(folder: &Path) -> Option<(LayoutKind, TaskKind)> {
    if dgl::is_in(folder) {
        return Some((LayoutKind::Dgl, TaskKind::Link));
    }
    let ogb = ogb::task_in(folder).map(|task| (LayoutKind::Ogb, task));
    let tu = || tu::prefix(folder).map(|_| (LayoutKind::Tu, TaskKind::Graph));
    ogb.or_else(tu).or_else(|| neo4j::is_in(folder).then_some((LayoutKind::Neo4j, TaskKind::Link)))
}

/// The names of an OGB folder's splits.
pub fn splits(folder: &Path) -> Vec<String> {
    ogb::splits(folder).iter().map(|path| file_name(path)).collect()
}

/// Beside `[data]`, a table may say what to use of the layout's, but not where or how it is stored.
fn check_additions(config: &Config) -> Result<()> {
    let nodes = config.nodes.iter().filter(|(_, t)| {
        **t != NodeTable { features: t.features.clone(), time: t.time.clone(), ..NodeTable::default() }
    });
    let edges = config.edges.iter().filter(|(_, t)| {
        let (features, time, filter) = (t.features.clone(), t.time.clone(), t.filter.clone());
        **t != EdgeTable { features, time, filter, undirected: t.undirected, ..EdgeTable::default() }
    });
    let keys =
        nodes.map(|(name, _)| format!("nodes.{name}")).chain(edges.map(|(name, _)| format!("edges.{name}")));
    match keys.chain(config.graphs.iter().map(|_| "graphs".into())).next() {
        Some(key) => Err(config
            .error(&key, format!("[{key}] describes files, but [data] does that already"))
            .hint("beside [data], a table takes only `features` and `time`, and for edges `where` and `undirected`")),
        None => Ok(()),
    }
}

/// Refuses the config's tables that the layout does not have. `group` is `nodes` or `edges`.
fn check_names<T>(config: &Config, group: &str, given: &IndexMap<String, T>, known: &[&str]) -> Result<()> {
    match given.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(config
            .error(&format!("{group}.{name}"), format!("the layout has no {group} called `{name}`"))
            .hint(suggest(name, known.iter().copied()))),
        None => Ok(()),
    }
}

/// `config` with the layout's tables, over which its own are laid.
fn with_tables(
    config: &Config,
    mut nodes: IndexMap<String, NodeTable>,
    mut edges: IndexMap<String, EdgeTable>,
) -> Result<Config> {
    check_names(config, "nodes", &config.nodes, &nodes.keys().map(String::as_str).collect::<Vec<_>>())?;
    check_names(config, "edges", &config.edges, &edges.keys().map(String::as_str).collect::<Vec<_>>())?;
    for (name, own) in &config.nodes {
        (nodes[name].features, nodes[name].time) = (own.features.clone(), own.time.clone());
    }
    for (name, own) in &config.edges {
        let table = &mut edges[name];
        (table.features, table.time, table.filter) =
            (own.features.clone(), own.time.clone(), own.filter.clone());
        table.undirected = own.undirected;
    }
    let mut config = config.clone();
    (config.nodes, config.edges) = (nodes, edges);
    Ok(config)
}

/// Refuses `data.split` where the layout has no splits to choose from, unless it turns its one off.
fn only_split(layout: &Layout, config: &Config, has_one: bool) -> Result<bool> {
    match layout.split.as_deref() {
        None => Ok(has_one),
        Some("none") if has_one => Ok(false),
        Some(name) => Err(config
            .error("data.split", format!("this layout has no split called `{name}`"))
            .hint("remove `data.split`")),
    }
}

fn lacks(folder: &Path, what: &str, tool: &str) -> Error {
    Error::input(format!("it has no {what}"))
        .in_file(folder)
        .hint(format!("`data.path` names the folder of {tool}"))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The file's name without `.csv`, `.tsv.gz` and the like.
pub fn stem(path: &Path) -> String {
    let name = file_name(path);
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem).into()
}

/// `path` itself or with `.gz`, whichever is there.
fn existing(path: PathBuf) -> Option<PathBuf> {
    let mut packed = path.clone().into_os_string();
    packed.push(".gz");
    [path, packed.into()].into_iter().find(|path| path.is_file())
}
