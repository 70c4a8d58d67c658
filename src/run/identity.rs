//! What a run was trained on and with, and the refusal to go on with anything else.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::sealed::Sealed;
use super::{CONFIG, Run, files};
use crate::config::{Config, Shape};
use crate::data::{Dataset, Schema};
use crate::error::{Error, IoContext, Result};
use crate::task::Learned;

pub(super) const IDENTITY: &str = "data.json";

/// The settings that say how long and where a run goes on, but not what its steps do.
pub const RESUMABLE: &[&str] =
    &["device", "train.epochs", "train.max_steps", "train.patience", "train.checkpoint_every"];

#[derive(Deserialize, Serialize)]
pub struct Identity {
    pub fingerprints: IndexMap<String, String>,
    /// Where the run lay when its config's relative paths were written.
    pub folder: PathBuf,
    pub schema: Schema,
}

impl Run {
    /// Writes down the settings and the data. A folder is a run from the moment it has its config.
    pub fn describe(&self, config: &Config, data: &Dataset) -> Result<()> {
        let folder = self.folder.canonicalize().reading(&self.folder)?.to_string_lossy().as_ref().into();
        let identity =
            Identity { fingerprints: data.fingerprints.clone(), folder, schema: data.schema.clone() };
        files::write_atomically(&self.folder.join(IDENTITY), &files::to_json(&identity))?;
        files::write_atomically(
            &self.folder.join(CONFIG),
            config.to_table(&self.folder).to_string().as_bytes(),
        )
    }

    pub fn identity(&self) -> Result<Identity> {
        if Learned::is_in(&self.folder) {
            let fingerprints = self.summary()?.map(|summary| summary.fingerprints).unwrap_or_default();
            return Ok(Identity { fingerprints, folder: self.folder.clone(), schema: Schema::default() });
        }
        files::read_json(&self.folder.join(IDENTITY))
    }

    /// The run's config with these overrides. It finds the data whether that moved with the run or stayed.
    pub fn config(&self, overrides: &[String]) -> Result<Config> {
        if Learned::is_in(&self.folder) {
            return self.exported_config(overrides);
        }
        let (first_folder, mut config) =
            (self.identity()?.folder, Config::load(&self.folder.join(CONFIG), overrides)?.into_stored());
        config.find_moved_files(&self.folder, &first_folder);
        Ok(config)
    }

    /// Without its paths: an export may be a stranger's, and must lead to no file outside itself.
    fn exported_config(&self, overrides: &[String]) -> Result<Config> {
        let text = Sealed::open(&self.folder)?.read(CONFIG)?;
        let mut config =
            Config::parse(&self.folder.join(CONFIG), &String::from_utf8_lossy(&text), overrides)?
                .into_stored();
        // Every key is there already. This is for the checks on how they fit together.
        config.fill_defaults(&Shape::default())?;
        config.nodes.values_mut().for_each(|table| (table.file, table.matrix) = (None, None));
        config.edges.values_mut().for_each(|table| table.file = None);
        config.graphs.iter_mut().for_each(|table| table.file = None);
        (config.data, config.from) = (None, None);
        Ok(config)
    }

    pub fn refuse_export(&self) -> Result<()> {
        if Learned::is_in(&self.folder) {
            return Err(Error::input("this is an exported model, which has no held-out examples and no checkpoint")
                .in_file(&self.folder)
                .hint("its README.md has its results. Name its run instead, or train on from it with `gnn train CONFIG --from`"));
        }
        Ok(())
    }

    /// Refuses a config that differs from the run's, other than in its paths and the `free` keys.
    pub fn check_settings(&self, config: &Config, free: &[&str]) -> Result<()> {
        let changes = self.config(&[])?.differences(config);
        let changes: Vec<_> = changes
            .into_iter()
            .filter(|change| !free.contains(&change.key.as_str()))
            .map(|change| change.to_string())
            .collect();
        if changes.is_empty() {
            return Ok(());
        }
        Err(Error::input(format!("the settings differ from this run's: {}", changes.join("; ")))
            .in_file(&self.folder)
            .hint(format!(
                "here only these may change: {}. For anything else, train a new run",
                free.join(", ")
            )))
    }

    /// Refuses other data: it would be split afresh, and the model tested on what it was trained on.
    pub fn check_data(&self, data: &Dataset) -> Result<()> {
        let (old, new) = (self.identity()?.fingerprints, &data.fingerprints);
        let changed: std::collections::BTreeSet<_> =
            old.keys().chain(new.keys()).filter(|&key| old.get(key) != new.get(key)).collect();
        if changed.is_empty() {
            return Ok(());
        }
        let changed: Vec<_> = changed.into_iter().map(|key| format!("[{key}]")).collect();
        Err(Error::input(format!("the data has changed since this run began, in {}", changed.join(", ")))
            .in_file(&self.folder)
            .hint("restore the files, or train a new run"))
    }
}
