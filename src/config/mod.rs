//! TOML to validated settings.

mod defaults;
mod settings;
mod source;
mod tables;
mod validate;
mod values;

use std::fmt::Display;
use std::path::{Component, Path, PathBuf};

pub use defaults::Shape;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
pub use settings::*;
use source::Source;
pub use tables::*;
pub use values::{Count, Device, Interval, Names};

use crate::error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub seed: u64,
    pub device: Device,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub nodes: IndexMap<String, NodeTable>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub edges: IndexMap<String, EdgeTable>,
    pub graphs: Option<GraphTable>,
    pub data: Option<Layout>,
    pub task: Task,
    pub model: Model,
    pub train: Train,
    #[serde(skip)]
    source: Source,
}

impl Config {
    /// Reads `file` with the `key=value` overrides. The result's paths open from the current folder.
    pub fn load(file: &Path, overrides: &[String]) -> Result<Self> {
        Self::from_source(Source::read(file)?, overrides)
    }

    /// As [`Config::load`], for text that is taken to be in `file`.
    pub fn parse(file: &Path, text: &str, overrides: &[String]) -> Result<Self> {
        Self::from_source(Source::parse(file, text.into())?, overrides)
    }

    /// The same config as typed, with more overrides.
    pub fn with(&self, overrides: &[String]) -> Result<Self> {
        Self::from_source(self.source.clone(), overrides)
    }

    fn from_source(mut source: Source, overrides: &[String]) -> Result<Self> {
        overrides.iter().try_for_each(|assignment| source.set(assignment))?;
        let mut config: Self = source.deserialize()?;
        let folder = source.file.parent().unwrap_or(Path::new(""));
        for path in config.paths_mut() {
            *path = folder.join(&path);
        }
        config.source = source;
        config.validate()?;
        Ok(config)
    }

    pub fn file(&self) -> &Path {
        &self.source.file
    }

    /// Whether the user gave this key, such as `model.heads`.
    pub fn gives(&self, key: &str) -> bool {
        self.source.gives(key)
    }

    /// An error placed at the line of the dotted `key`.
    pub fn error(&self, key: &str, cause: impl Display) -> Error {
        self.source.error(key, cause)
    }

    /// The settings as TOML for a file in `folder`, less the keys that this task does not read.
    pub fn to_table(&self, folder: &Path) -> toml::Table {
        let mut moved = self.clone();
        for path in moved.paths_mut() {
            *path = relative(path, folder);
        }
        let mut table = toml::Table::try_from(moved).expect("a config is a table");
        let other_tasks = validate::TASK_KEYS.iter().filter(|(_, kinds)| !kinds.contains(&self.task.kind));
        for key in other_tasks.map(|(key, _)| *key).chain(self.task.folds.map(|_| "task.test")) {
            let (outer, inner) = key.split_once('.').expect("these keys are dotted");
            table[outer].as_table_mut().and_then(|outer| outer.remove(inner));
        }
        table
    }
}

/// The way from `folder` to `path`, so that a run and its data can move together.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    // A glob, or a folder yet to be made, exists only up to some ancestor.
    let real = |path: &Path| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let resolved = |head: &Path| Some(head.canonicalize().ok()?.join(path.strip_prefix(head).ok()?));
        path.ancestors().skip(usize::from(path.is_file())).find_map(resolved).unwrap_or(path.clone())
    };
    let (path, folder) = (real(path), real(folder));
    let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    // With only the root in common, the two are not going to be moved together.
    if shared <= 1 {
        return path.components().collect();
    }
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(path.components().skip(shared)).collect();
    Path::new(if way.as_os_str().is_empty() { "." } else { "" }).join(way)
}
