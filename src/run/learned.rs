//! What a run keeps so that its weights can be used without its tables, and what it started from.
//!
//! Invariant: a run that starts from another has its own copy of that start before it is a run at all,
//! so its split and its first weights never depend on a folder that may be deleted.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::sealed::{Draft, MANIFEST, Sealed};
use super::{Run, files};
use crate::config::{Config, FeatureKind, Objective};
use crate::data::{self, Dataset, Encoder, Encoding, WIDEST_EDGE};
use crate::error::{Error, Result};
use crate::nn::Arrays;
use crate::task::labelled::Calibration;
use crate::task::{Head, Learned, Model, Outline, Past, Problem};

const OUTLINE: &str = "model.json";
const WEIGHTS: &str = "model.safetensors";
const TRAINED: &str = "trained.u64";
const VALIDATED: &str = "validated.u64";
const RECORD: &str = "record";
pub const CALIBRATION: &str = "calibration.json";
pub(super) const ORIGIN: &str = "origin";

#[derive(Deserialize, Serialize)]
struct Calibrated {
    step: u64,
    #[serde(flatten)]
    calibration: Calibration,
}

/// The problem that `config` states, starting from the run or model that its `from` names.
pub fn problem(config: Config, data: Dataset) -> Result<Problem> {
    let Some(folder) = &config.from else { return Problem::new(config, data) };
    let mut origin = if Learned::is_in(folder) {
        Learned::read(&Sealed::open_foreign(folder)?)?
    } else {
        Run::open(folder)?.or_first_fold()?.learned()?.1
    };
    origin.outline.copied_from.get_or_insert_with(|| name_of(folder));
    Problem::starting_from(config, data, origin)
}

/// A folder's own name, however the way to it is spelt.
pub fn name_of(folder: &Path) -> String {
    let whole = std::path::absolute(folder).unwrap_or(folder.into());
    whole.file_name().map_or("model".into(), |name| name.to_string_lossy().into())
}

impl Run {
    /// The problem that it was trained on. `overrides` may say where its tables are now.
    pub fn problem(&self, overrides: &[String]) -> Result<Problem> {
        let config = self.config(overrides)?;
        let data = data::load(&config, None)?;
        self.check_data(&data)?;
        problem(config, data)
    }

    /// Writes down what the weights stand for and what they are trained on, before the first checkpoint.
    pub fn record(&self, model: &Model) -> Result<()> {
        let folder = self.folder.join(RECORD);
        if folder.exists() {
            return Ok(());
        }
        let mut draft = Draft::new(&folder)?;
        add_record(&mut draft, &Outline::of(model), &Past::of(model.problem))?;
        draft.seal(&folder.with_extension("old"))
    }

    /// The best weights with their step.
    pub fn learned(&self) -> Result<(u64, Learned)> {
        let (step, weights) = self.load_best()?;
        Ok((step, read_record(&Sealed::open(&self.folder.join(RECORD))?, weights)?))
    }

    /// A cross-validation has no model of its own.
    pub fn or_first_fold(self) -> Result<Self> {
        let first = self.fold_folder(1);
        if !Self::exists(&first) {
            return Ok(self);
        }
        tracing::info!("the run has a model for each fold: using {}", first.display());
        Self::open(&first)
    }

    /// Copies the problem's start into this run, and points the config at the copy.
    pub fn keep_origin(&self, problem: &mut Problem) -> Result<()> {
        let folder = self.folder.join(ORIGIN);
        files::remove(&folder)?;
        let Some(origin) = &problem.origin else { return Ok(()) };
        let mut draft = Draft::new(&folder)?;
        origin.write(&mut draft)?;
        draft.seal(&folder.with_extension("old"))?;
        problem.config.from = Some(folder);
        Ok(())
    }

    /// Points `config` at this run's copy of its start, if the two agree on what that was.
    pub fn adopt_origin(&self, config: &mut Config) -> Result<()> {
        let folder = self.folder.join(ORIGIN);
        let read = || Sealed::open(&folder)?.json::<Outline>(OUTLINE);
        let source = folder.exists().then(read).transpose()?.and_then(|outline| outline.copied_from);
        let named = config.from.as_deref().map(name_of);
        if named.is_some() && named != source && (source.is_none() || named.as_deref() != Some(ORIGIN)) {
            let began = source.map_or("with fresh weights".into(), |source| format!("from {source}"));
            return Err(Error::input(format!("this run began {began}, and cannot start again from another"))
                .in_file(&self.folder)
                .hint("leave out --from to continue it, or name another --out"));
        }
        config.from = source.map(|_| folder);
        Ok(())
    }

    /// Fits and keeps the calibration of the weights of `step`, so that it outlives the validation split's files.
    pub fn calibrate(&self, step: u64, model: &Model) -> Result<()> {
        let Head::Labelled(head) = &model.head else { return Ok(()) };
        let calibrated = Calibrated { step, calibration: head.calibrate(model)? };
        files::write_atomically(&self.folder.join(CALIBRATION), &files::to_json(&calibrated))
    }

    pub fn calibration(&self, step: u64) -> Result<Option<Calibration>> {
        let path = self.folder.join(CALIBRATION);
        let kept: Option<Calibrated> = path.exists().then(|| files::read_json(&path)).transpose()?;
        Ok(kept.filter(|kept| kept.step == step).map(|kept| kept.calibration))
    }
}

impl Learned {
    /// Whether `folder` is an exported model, or a run's copy of its start.
    /// A run's files beside those do not make it one, or an export could have its paths followed.
    pub fn is_in(folder: &Path) -> bool {
        folder.join(OUTLINE).exists() && (folder.join(MANIFEST).exists() || !Run::exists(folder))
    }

    pub fn write(&self, draft: &mut Draft) -> Result<()> {
        draft.add_arrays(WEIGHTS, &self.weights)?;
        add_record(draft, &self.outline, &self.past)
    }

    pub fn read(folder: &Sealed) -> Result<Self> {
        Self::read_with(folder, WEIGHTS)
    }

    /// With the weights in this file.
    pub fn read_with(folder: &Sealed, file: &str) -> Result<Self> {
        let weights = folder.arrays(file)?;
        if let Some((name, _)) = weights.iter().find(|(_, array)| !array.is_finite()) {
            return Err(folder.unsound(file, format!("`{name}` is not finite")));
        }
        read_record(folder, weights)
    }
}

fn add_record(draft: &mut Draft, outline: &Outline, past: &Past) -> Result<()> {
    draft.add(OUTLINE, &files::to_json(outline))?;
    draft.add(TRAINED, bytemuck::cast_slice(&past.trained))?;
    draft.add(VALIDATED, bytemuck::cast_slice(&past.validated))
}

fn read_record(folder: &Sealed, weights: Arrays) -> Result<Learned> {
    let prints = |name| folder.read(name).map(|bytes| bytemuck::pod_collect_to_vec(&bytes));
    let past = Past { trained: prints(TRAINED)?, validated: prints(VALIDATED)? };
    let outline = folder.json(OUTLINE)?;
    check(&outline, &weights).map_err(|what| folder.unsound(OUTLINE, format!("its {what} are not sound")))?;
    Ok(Learned { outline, past, weights })
}

/// All that the readers and the model take for granted in an outline.
fn check(outline: &Outline, weights: &Arrays) -> Result<(), &'static str> {
    let require = |ok: bool, what| ok.then_some(()).ok_or(what);
    let schema = &outline.schema;
    let is_sound = |encoder: &Encoder| match (&encoder.encoding, encoder.feature.kind) {
        _ if encoder.feature.separator.as_deref() == Some("") => false,
        (Encoding::Number { spread, .. }, FeatureKind::Number | FeatureKind::Date) => *spread > 0.0,
        (Encoding::Vector { .. }, FeatureKind::Vector) => true,
        (_, FeatureKind::Number | FeatureKind::Date | FeatureKind::Vector) => false,
        (Encoding::Names { names, weights }, _) => weights.is_empty() || weights.len() == names.len(),
        _ => false,
    };
    let fits = |encoders: &[Encoder], first: usize, most: usize| {
        encoders.iter().all(is_sound)
            && encoders.iter().map(Encoder::width).fold(first, usize::saturating_add) <= most
    };
    // Every feature has a row in some weight, so a greater width is a lie that would only cost memory.
    let values = weights.values().map(|array| array.values.len()).sum::<usize>().max(1 << 20);
    let nodes = schema.nodes.values().all(|nodes| fits(&nodes.features, nodes.matrix.unwrap_or(0), values));
    let edges = schema.edge_features.values().all(|encoders| fits(encoders, 0, WIDEST_EDGE));
    require(nodes && edges && !schema.nodes.is_empty(), "features")?;

    let mut triples = std::collections::HashSet::new();
    let relations = schema.relations.values().all(|relation| {
        [&relation.from, &relation.to].iter().all(|&end| schema.nodes.contains_key(end))
            && triples.insert((&relation.from, &relation.name, &relation.to))
    });
    require(relations && !schema.relations.is_empty(), "relations")?;
    let labels = match (&schema.labels, &outline.priors) {
        (Some(labels), Some(priors)) => {
            let count = labels.names.len();
            count > usize::from(labels.objective == Objective::Classify)
                && [priors.means.len(), priors.deviations.len()] == [count; 2]
                && priors.positive.is_none_or(|class| class < count)
        }
        (labels, priors) => labels.is_none() && priors.is_none(),
    };
    require(labels, "labels")?;
    require(outline.settings.keys().all(|key| Outline::is_shape(key)), "settings")
}
