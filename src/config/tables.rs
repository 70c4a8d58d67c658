//! The part of a config that names the user's tables.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Names;

/// `[nodes.TYPE]`. Without a file, the nodes are the ids that the edges name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct NodeTable {
    pub file: Option<PathBuf>,
    pub id: Option<String>,
    pub columns: Option<Vec<String>>,
    pub features: IndexMap<String, toml::Value>,
    pub time: Option<String>,
    pub matrix: Option<PathBuf>,
    pub graph: Option<String>,
}

/// `[edges.NAME]`: one relation, or a file of many.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct EdgeTable {
    pub file: Option<PathBuf>,
    pub from: Option<Names>,
    pub to: Option<Names>,
    pub undirected: bool,
}

/// `[graphs]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct GraphTable {
    pub file: PathBuf,
}

/// `[data]`: another tool's layout, read in place.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    pub layout: String,
    pub path: PathBuf,
}

impl super::Config {
    /// Every path in the config, so that they can be moved to another base folder.
    pub(super) fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        let nodes = self.nodes.values_mut().flat_map(|t| t.file.iter_mut().chain(&mut t.matrix));
        let edges = self.edges.values_mut().flat_map(|t| &mut t.file);
        let others =
            self.graphs.iter_mut().map(|t| &mut t.file).chain(self.data.iter_mut().map(|d| &mut d.path));
        nodes.chain(edges).chain(others).collect()
    }
}
