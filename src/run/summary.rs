//! summary.json, which only a finished run has.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Run, files};
use crate::error::Result;
use crate::task::{Evaluation, Metrics};

pub const SUMMARY: &str = "summary.json";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Summary {
    pub device: String,
    pub parameters: usize,
    pub steps: u64,
    pub best_step: u64,
    pub stopped_early: bool,
    pub seconds: f64,
    /// The mean of the last five steps.
    pub loss: f64,
    /// The median time from one step's end to the next, over the last three quarters of the steps.
    pub step_ms: Option<f64>,
    pub gpu_mb: Option<f64>,
    /// The one that picked the best checkpoint.
    pub metric: String,
    pub valid: Metrics,
    pub test: Metrics,
    /// On the split of `evaluation`.
    pub baselines: IndexMap<String, Metrics>,
    /// Of the test split, or else of the validation split.
    pub evaluation: Option<Evaluation>,
    /// With cross-validation, the metrics above are means over the folds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folds: Option<Folds>,
    pub versions: IndexMap<String, String>,
    pub hardware: IndexMap<String, String>,
    pub fingerprints: IndexMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Folds {
    /// Standard deviations over the folds.
    pub valid_std: Metrics,
    pub test_std: Metrics,
    /// Each fold's.
    pub test: Vec<Metrics>,
}

impl Summary {
    /// That of a run or an export.
    pub fn read(folder: &std::path::Path) -> Result<Option<Self>> {
        let path = folder.join(SUMMARY);
        path.exists().then(|| files::read_json(&path)).transpose()
    }
}

impl Run {
    pub fn summary(&self) -> Result<Option<Summary>> {
        Summary::read(&self.folder)
    }

    pub fn save_summary(&self, summary: &Summary) -> Result<()> {
        files::write_atomically(&self.folder.join(SUMMARY), &files::to_json(summary))
    }

    pub fn remove_summary(&self) -> Result<()> {
        files::remove(&self.folder.join(SUMMARY))
    }
}
