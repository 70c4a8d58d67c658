//! TOML to validated settings.

mod choice;
mod defaults;
pub mod limits;
mod settings;
mod source;
mod stored;
mod sweep;
mod tables;
mod validate;
mod values;

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub use defaults::Shape;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
pub use settings::*;
use source::Source;
pub use sweep::{Axis, SCORING, Sweep};
pub use tables::*;
pub use values::{Count, Device, Interval, Names};

use crate::error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub seed: u64,
    pub device: Device,
    /// A run or an exported model whose weights this run starts with.
    pub from: Option<PathBuf>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub nodes: IndexMap<String, NodeTable>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub edges: IndexMap<String, EdgeTable>,
    pub graphs: Option<GraphTable>,
    pub data: Option<Layout>,
    pub task: Task,
    pub model: Model,
    pub train: Train,
    /// As typed: [`Config::read_sweep`] reads it. A run is no search, so its config is stored without it.
    #[serde(skip_serializing)]
    pub sweep: Option<toml::Table>,
    #[serde(skip)]
    source: Source,
    /// The keys that the data leaves without effect.
    #[serde(skip)]
    retired: Vec<&'static str>,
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
        config.read_sweep()?;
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
}
