//! Puts a trained model to work, whether it lies in a run or in an export.
//!
//! Invariant: nothing here splits the data. Messages flow over every known edge, and no label is read.

mod card;
mod cold;
mod explain;
mod explanation;
mod export;
mod field;
mod outputs;
mod query;
mod tables;

use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use explanation::{Explanation, Influence, Node, Triple};
pub use query::{Asked, Question};

use crate::config::{Config, Names, Objective, Task, TaskKind};
use crate::data::{self, Dataset, Features, Marks, Schema};
use crate::error::{Error, Kind, Result};
use crate::graph::BitSet;
use crate::ops::Backend;
use crate::run::Run;
use crate::task::labelled::Calibration;
use crate::task::{Head, Learned, Model, Problem};

/// A model, and the tables that it is to be used on.
pub struct Trained {
    pub folder: PathBuf,
    pub config: Config,
    pub data: Dataset,
    learned: Learned,
    /// Absent for links, and where the validation split is out of reach.
    calibration: Option<Calibration>,
    /// Whether these are not the very tables that it was trained on.
    has_other_data: bool,
    /// Whether the weights are an export's final vectors, in place of its input and layers.
    is_encoded: bool,
}

/// What a command needs of a model.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Vectors,
    /// Scores, and calibrated probabilities.
    Predictions,
    /// The layers as well.
    Everything,
}

/// A [`Trained`] on a back end.
pub struct Served<'a> {
    pub model: Model<'a>,
    /// The nodes that need a learned vector and have none, if there can be any.
    cold: Option<BitSet>,
    calibration: Option<Calibration>,
}

impl Trained {
    /// With `data`, the tables of that config take the place of the model's own, and `overrides` apply to it.
    pub fn open(folder: &Path, data: Option<&Path>, overrides: &[String], need: Need) -> Result<Self> {
        let is_export = Learned::is_in(folder);
        for assignment in overrides {
            let key = assignment.split(['.', '=']).next().unwrap_or_default().trim();
            if is_export && data.is_none() || !["nodes", "edges", "graphs", "data"].contains(&key) {
                return Err(Error::input(format!("--set {assignment} has no effect on a trained model"))
                    .hint(
                        "here --set changes only the tables of a run or of --data; there is --device too",
                    ));
            }
        }
        let mut trained = match is_export {
            true => export::read(folder, data.is_none(), need)?,
            false => Self::of_run(Run::open(folder)?.or_first_fold()?, data.is_none().then_some(overrides))?,
        };
        if let Some(file) = data {
            trained.read_tables(file, overrides)?;
        }
        keep_known(&mut trained.data, &trained.learned.outline.schema);
        Ok(trained)
    }

    /// With `overrides`, it has the run's own tables.
    fn of_run(run: Run, overrides: Option<&[String]>) -> Result<Self> {
        let (config, (step, learned)) = (run.config(overrides.unwrap_or_default())?, run.learned()?);
        let (calibration, folder) = (run.calibration(step)?, run.folder.clone());
        let mut trained = Self {
            folder,
            config,
            data: Dataset::default(),
            learned,
            calibration,
            has_other_data: true,
            is_encoded: false,
        };
        if overrides.is_some() {
            run.check_settings(&trained.config, &["the tables' paths"])?;
            trained.data = data::load(&trained.config, Some(&trained.learned.outline.schema))?;
            trained.has_other_data = run.check_data(&trained.data).is_err();
            if trained.has_other_data {
                tracing::info!("the tables have changed since the run began: using them as they are now");
            }
        }
        Ok(trained)
    }

    /// Only the config's tables count. The task is the model's.
    fn read_tables(&mut self, file: &Path, overrides: &[String]) -> Result<()> {
        let kind = self.config.task.kind;
        let mut other = Config::load(file, overrides)
            .or_else(|_| Config::load(file, &[overrides, &[format!("task.kind={kind}")]].concat()))?;
        let schema = &self.learned.outline.schema;
        let target = matches!(kind, TaskKind::Node).then(|| Names::Many(schema.target.clone()));
        other.task = Task { kind, target, ..Task::default() };
        self.data = data::load(&other, Some(schema))?;
        let own = &mut self.config;
        (own.nodes, own.edges, own.graphs, own.data) = (other.nodes, other.edges, other.graphs, other.data);
        self.has_other_data = true;
        Ok(())
    }

    /// The relations to predict or label, or the one node type to label.
    pub fn targets(&self) -> Vec<usize> {
        self.learned.outline.targets(self.config.task.kind)
    }

    /// Sees to it that there is a calibration, if the model gives probabilities. A run keeps one when it
    /// ends; until then it is fitted here.
    pub fn calibrate(&mut self, ops: &Rc<dyn Backend>, overrides: &[String]) {
        let labels = self.learned.outline.schema.labels.as_ref();
        if labels.is_none_or(|labels| labels.objective == Objective::Regress) {
            return;
        }
        let fit = || {
            let problem = Run::open(&self.folder)?.problem(overrides)?;
            let model = Model::trained(&problem, ops.clone(), self.learned.weights.clone())?;
            let Head::Labelled(head) = &model.head else { unreachable!("the task has labels") };
            head.calibrate(&model)
        };
        self.calibration = self.calibration.take().or_else(|| fit().ok());
        if self.calibration.as_ref().is_none_or(|calibration| calibration.examples == 0) {
            tracing::warn!(
                "the probabilities are not calibrated: there is no validation split to fit them on"
            );
        }
    }

    /// Builds the model for `work`. In an edge task, `pairs` that are no rows yet become silent ones.
    pub fn serve<T>(
        self,
        ops: Rc<dyn Backend>,
        pairs: &[(usize, u32, u32)],
        work: impl FnOnce(&Served) -> Result<T>,
    ) -> Result<T> {
        let (targets, Self { folder, config, mut data, learned, calibration, has_other_data, is_encoded }) =
            (self.targets(), self);
        let (Learned { outline, mut weights, .. }, kind) = (learned, config.task.kind);
        let known: Vec<_> = data.relations.iter().map(|relation| relation.src.len()).collect();
        for &(at, src, dst) in pairs.iter().filter(|_| kind == TaskKind::Edge) {
            let relation = &mut data.relations[at];
            if relation.features.is_none() {
                relation.src.push(src);
                relation.dst.push(dst);
            }
        }
        // Labelled rows are separate events with or without their labels, as rows with a time are.
        for &at in targets.iter().filter(|_| kind == TaskKind::Edge) {
            data.relations[at].marks.time = Some(vec![0.0; data.relations[at].src.len()]);
        }
        if is_encoded {
            data.nodes.iter_mut().for_each(|nodes| nodes.features = Features::default());
        }
        let problem = Problem::serving(config, data, &outline, &known)?;
        let cold = cold::fit_vectors(&problem, &outline, &mut weights);
        let cold = (has_other_data && !outline.ids.is_empty()).then_some(cold);
        let class_weights = problem.config.task.class_weights;
        let calibration =
            calibration.or(problem.truth.as_ref().map(|truth| Calibration::unfitted(truth, class_weights)));
        let placed = |e: Error| if e.kind == Kind::Input { e.in_file(&folder) } else { e };
        let model = if is_encoded { Model::of_vectors } else { Model::trained }(&problem, ops, weights);
        work(&Served { model: model.map_err(placed)?, cold, calibration })
    }
}

/// Drops the types and relations that have no weights, which come last, and all labels and splits.
fn keep_known(data: &mut Dataset, schema: &Schema) {
    let types = data.nodes.drain(schema.nodes.len()..).map(|nodes| nodes.name);
    for name in types.chain(data.relations.drain(schema.relations.len()..).map(|relation| relation.name)) {
        tracing::warn!("the model was trained without `{name}`, so it is left out");
    }
    data.schema = schema.clone();
    data.nodes.iter_mut().for_each(|nodes| nodes.marks = Marks::default());
    data.graphs.iter_mut().for_each(|graphs| graphs.marks = Marks::default());
    for marks in data.relations.iter_mut().map(|relation| &mut relation.marks) {
        (marks.split, marks.labels) = (None, None);
    }
}
