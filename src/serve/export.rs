//! An exported model: one sealed folder that needs neither its run nor the user's tables.
//!
//! Invariant: no path in an export is ever followed. Its config names files only to say what they were.

use std::fs;
use std::path::Path;
use std::rc::Rc;

use super::cold::vectors_of;
use super::{Need, Trained, card, tables};
use crate::config::{Device, TaskKind};
use crate::data::Dataset;
use crate::error::{Error, IoContext, Result};
use crate::nn::{Array, Arrays};
use crate::ops::Backend;
use crate::run::sealed::{Draft, Sealed};
use crate::run::{CALIBRATION, CONFIG, METRICS, Run, SUMMARY, Summary, files, name_of};
use crate::task::Learned;
use crate::task::labelled::Calibration;

const ENCODED: &str = "encoded.safetensors";
const CARD: &str = "README.md";

impl Trained {
    /// Refuses a place that holds anything.
    pub fn check_vacant(folder: &Path) -> Result<()> {
        let is_empty = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        if folder.symlink_metadata().is_ok() && !is_empty {
            return Err(Error::input("this is taken, and an export overwrites nothing")
                .in_file(folder)
                .hint("name a new or empty folder with --out"));
        }
        Ok(())
    }

    /// The folder appears whole or not at all.
    pub fn export(self, folder: &Path, ops: Rc<dyn Backend>) -> Result<()> {
        let folder = &folder.canonicalize().or_else(|_| std::path::absolute(folder)).writing(folder)?;
        // Named for the export, so that the next one clears away what a killed one left.
        let scratch = folder.with_file_name(format!(".{}.unfinished", name_of(folder)));
        let _lock = files::lock(&scratch, "another gnn is writing this export")?;
        let place = scratch.join("model");
        let written = files::remove(&place).and_then(|()| self.write(&place, folder, ops));
        written.and(files::remove(&scratch))
    }

    fn write(self, place: &Path, folder: &Path, ops: Rc<dyn Backend>) -> Result<()> {
        let mut draft = Draft::new(place)?;

        let config = self.portable_config();
        draft.add(CONFIG, config.as_bytes())?;
        self.learned.write(&mut draft)?;
        tables::write(&mut draft, &self.data, &self.learned.outline, self.has_other_data)?;
        self.calibration.iter().try_for_each(|own| draft.add(CALIBRATION, &files::to_json(own)))?;
        let (summary, metrics) = (Summary::read(&self.folder)?, self.folder.join(METRICS));
        summary.iter().try_for_each(|summary| draft.add(SUMMARY, &files::to_json(summary)))?;
        if metrics.exists() {
            draft.add(METRICS, &files::read(&metrics)?)?;
        }
        draft.add(CARD, card::write(&self, &name_of(folder), &config, summary.as_ref()).as_bytes())?;
        if self.config.task.kind == TaskKind::Link && self.config.model.layers > 0 && !self.has_other_data {
            draft.add_arrays(ENCODED, &self.encoded(ops)?)?;
        }
        draft.seal(&place.with_extension("old"))?;
        // A folder that has gained an entry meanwhile makes the rename fail.
        files::rename(place, folder)
    }

    /// The weights with each node's final vector in place of the input and the layers. One query is
    /// set against every node, and working all those out would take most of its time.
    fn encoded(self, ops: Rc<dyn Backend>) -> Result<Arrays> {
        let is_encoder = |name: &str| name.starts_with("input.") || name.starts_with("layers.");
        let rest = self.learned.weights.iter().filter(|(name, _)| !is_encoder(name));
        let mut arrays: Arrays = rest.map(|(name, array)| (name.clone(), array.clone())).collect();
        self.serve(ops, &[], |served| {
            let problem = served.model.problem;
            let mut tables = vec![Vec::new(); problem.data.nodes.len()];
            served.node_vectors(0..tables.len(), |node, vector| {
                tables[problem.edges.type_of(node)].extend_from_slice(vector);
                Ok(())
            })?;
            for (nodes, values) in problem.data.nodes.iter().zip(tables) {
                let shape = [nodes.ids.len(), problem.config.model.hidden];
                arrays.insert(vectors_of(&nodes.name), Array { shape, values });
            }
            Ok(arrays)
        })
    }

    /// With bare file names, and for whatever device there is.
    fn portable_config(&self) -> String {
        let mut config = self.config.clone();
        (config.device, config.from) = (Device::Auto, None);
        config.paths_mut().into_iter().for_each(|path| *path = self.folder.join(name_of(path)));
        config.to_table(&self.folder).to_string()
    }
}

pub fn read(folder: &Path, with_tables: bool, need: Need) -> Result<Trained> {
    let sealed = Sealed::open_foreign(folder)?;
    let config = Run::open(folder)?.config(&[])?;
    let is_encoded =
        with_tables && need != Need::Everything && config.task.kind == TaskKind::Link && sealed.has(ENCODED);
    let learned = if is_encoded { Learned::read_with(&sealed, ENCODED) } else { Learned::read(&sealed) }?;

    let (outline, kind) = (&learned.outline, config.task.kind);
    let (targets, outputs) =
        (outline.targets(kind), outline.schema.labels.as_ref().map(|labels| labels.names.len()));
    let has_targets = match kind {
        TaskKind::Graph => targets.is_empty(),
        TaskKind::Node => targets.len() == 1,
        TaskKind::Link | TaskKind::Edge => !targets.is_empty() && targets.is_sorted_by(|a, b| a < b),
    };
    if !has_targets || outputs.is_some() == (kind == TaskKind::Link) {
        return Err(sealed.unsound(CONFIG, format!("the model is not one of a {kind} task")));
    }
    let calibration: Option<Calibration> =
        sealed.has(CALIBRATION).then(|| sealed.json(CALIBRATION)).transpose()?;
    if calibration.as_ref().is_some_and(|own| Some(own.biases.len()) != outputs || own.temperature <= 0.0) {
        return Err(sealed.unsound(CALIBRATION, "it does not fit the model's outputs".into()));
    }
    let (data, has_other_data) = match with_tables {
        true => tables::read(&sealed, outline, kind == TaskKind::Graph)?,
        false => (Dataset::default(), true),
    };
    Ok(Trained { folder: folder.into(), config, data, learned, calibration, has_other_data, is_encoded })
}
