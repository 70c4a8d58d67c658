//! sweep.json: what a sweep searches, and each training that has ended.

use std::path::Path;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::stopping::Curve;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::run::{Run, files};
use crate::task::Metrics;

const JOURNAL: &str = "sweep.json";

#[derive(Deserialize, Serialize)]
pub struct Journal {
    /// All that the result depends on: the settings, the search and the data.
    identity: IndexMap<String, String>,
    pub attempts: Vec<(Attempt, Record)>,
}

/// One training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Attempt {
    /// From 0.
    pub trial: usize,
    pub seed: u64,
    pub fold: Option<u32>,
    /// Whether it is scored on the test split, which is for after the choice.
    pub tests: bool,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Record {
    pub status: Status,
    /// Why it has no score.
    pub note: String,
    pub steps: u64,
    pub metrics: Metrics,
    pub curve: Curve,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Finished,
    Stopped,
    Diverged,
    Invalid,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Journal {
    pub fn new(config: &Config, fingerprints: &IndexMap<String, String>) -> Self {
        let mut identity = config.settings();
        identity.retain(|key, _| !["device", "train.checkpoint_every"].contains(&key.as_str()));
        // A key that is given keeps its value, while one that is not may get another default.
        let given: Vec<_> = identity.keys().filter(|key| config.gives(key)).cloned().collect();
        identity.insert("which keys are given".into(), given.join(" "));
        identity.insert("[sweep]".into(), config.sweep.iter().map(toml::Table::to_string).collect());
        identity
            .extend(fingerprints.iter().map(|(table, hash)| (format!("the data of {table}"), hash.clone())));
        Self { identity, attempts: Vec::new() }
    }

    /// The same for the same search of the same data.
    pub fn tag(&self) -> String {
        let text = serde_json::to_vec(&self.identity).expect("it is text");
        format!("{:08x}", xxhash_rust::xxh3::xxh3_64(&text) >> 32)
    }

    /// Refuses a folder that holds something else, or a sweep that is not to be continued.
    pub fn check_folder(folder: &Path, resume: bool) -> Result<()> {
        match (folder.join(JOURNAL).is_file(), resume) {
            (true, true) => Ok(()),
            (true, false) => Err(Error::input("there is a sweep here already")
                .in_file(folder)
                .hint("add --resume to continue it, or name another --out")),
            // It was killed as it started.
            _ if folder.join(JOURNAL).with_added_extension("tmp").is_file() => Ok(()),
            _ => {
                Run::check_vacant(folder).map_err(|error| error.hint("name a new or empty folder with --out"))
            }
        }
    }

    /// Takes up the journal in `folder`, or starts it.
    pub fn continue_in(&mut self, folder: &Path) -> Result<()> {
        if !folder.join(JOURNAL).is_file() {
            return self.save(folder);
        }
        let stored: Self = files::read_json(&folder.join(JOURNAL))?;
        let (old, new) = (&stored.identity, &self.identity);
        let keys = old.keys().chain(new.keys().filter(|&key| !old.contains_key(key)));
        let changed: Vec<_> = keys.filter(|&key| old.get(key) != new.get(key)).map(String::as_str).collect();
        if !changed.is_empty() {
            return Err(Error::input(format!(
                "the sweep here differs from this one, in {}",
                changed.join(", ")
            ))
            .in_file(folder)
            .hint("undo the change, or name another --out"));
        }
        self.attempts = stored.attempts;
        Ok(())
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        files::write_atomically(&folder.join(JOURNAL), &files::to_json(self))
    }

    pub fn find(&self, attempt: Attempt) -> Option<&Record> {
        self.attempts.iter().find(|(own, _)| *own == attempt).map(|(_, record)| record)
    }
}
