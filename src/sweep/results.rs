//! What a sweep found.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::journal::{Record, Status};
use super::stopping::merit;
use crate::error::{Error, Result};
use crate::run::files;
use crate::task::Metrics;
use crate::train::mean_and_spread;

#[derive(Serialize)]
pub struct Results {
    pub folder: PathBuf,
    /// The winner's config.
    pub config: PathBuf,
    pub metric: String,
    /// The winner first.
    pub trials: Vec<Standing>,
    /// With folds: the mean test metrics when each fold takes the trial that is best on its own validation split.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nested_test: Option<Metrics>,
}

#[derive(Serialize)]
pub struct Standing {
    /// From 1.
    pub trial: usize,
    pub settings: IndexMap<String, toml::Value>,
    pub status: Status,
    pub note: String,
    pub steps: u64,
    /// The validation score on each seed, as a mean over any folds.
    pub scores: Vec<f64>,
    pub valid: Option<f64>,
    pub valid_std: Option<f64>,
}

impl Standing {
    pub(super) fn new(trial: usize, settings: IndexMap<String, toml::Value>) -> Self {
        let (status, note, scores) = Default::default();
        Self { trial: trial + 1, settings, status, note, steps: 0, scores, valid: None, valid_std: None }
    }

    /// Adds a seed's folds. A trial that fails on any seed is out.
    pub(super) fn add(&mut self, folds: &[Record], metric: &str) {
        let worst = folds.iter().max_by_key(|record| record.status).expect("there is a fold");
        let score = mean_and_spread(&folds.iter().map(|record| &record.metrics).collect::<Vec<_>>()).0;
        self.steps += folds.iter().map(|record| record.steps).sum::<u64>();
        (self.status, self.note) = (self.status.max(worst.status), worst.note.clone());
        let Some(&score) = score.get(metric).filter(|_| worst.status <= Status::Stopped) else {
            if worst.status <= Status::Stopped {
                (self.status, self.note) =
                    (Status::Invalid, format!("its validation `{metric}` is undefined"));
            }
            (self.valid, self.valid_std) = (None, None);
            return;
        };
        self.scores.push(score);
        let seeds: Vec<_> =
            self.scores.iter().map(|&score| Metrics::from([(String::new(), score)])).collect();
        let (mean, spread) = mean_and_spread(&seeds.iter().collect::<Vec<_>>());
        (self.valid, self.valid_std) = (Some(mean[0]), (seeds.len() > 1).then(|| spread[0]));
    }

    /// Its values as text, without TOML's quotes.
    pub fn values(&self) -> impl Iterator<Item = String> {
        self.settings.values().map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
    }
}

/// Best first. A mean over more seeds goes before any over fewer, and the earlier trial wins a tie.
pub(super) fn rank(standings: &mut [Standing], metric: &str) {
    let key = |own: &Standing| own.valid.map_or((0, 0.0), |score| (own.scores.len(), merit(metric, score)));
    standings.sort_by(|a, b| {
        let ((a_seeds, a_merit), (b_seeds, b_merit)) = (key(a), key(b));
        b_seeds.cmp(&a_seeds).then(b_merit.total_cmp(&a_merit)).then(a.trial.cmp(&b.trial))
    });
}

pub(super) fn write_table(path: &Path, standings: &[Standing], metric: &str) -> Result<()> {
    let keys = standings.iter().take(1).flat_map(|first| first.settings.keys().cloned());
    let figures = [format!("valid_{metric}")]
        .into_iter()
        .chain(["std", "seeds", "steps", "status", "note"].map(String::from));
    let header = ["trial".into()].into_iter().chain(keys).chain(figures).collect();
    let row = |own: &Standing| -> Vec<_> {
        let scores =
            [own.valid, own.valid_std].map(|score| score.map_or(String::new(), |score| score.to_string()));
        let rest =
            [own.scores.len().to_string(), own.steps.to_string(), own.status.to_string(), own.note.clone()];
        [own.trial.to_string()].into_iter().chain(own.values()).chain(scores).chain(rest).collect()
    };
    let mut table = csv::Writer::from_writer(Vec::new());
    let mut rows = [header].into_iter().chain(standings.iter().map(row));
    rows.try_for_each(|row| table.write_record(row)).map_err(Error::failure)?;
    files::write_atomically(path, &table.into_inner().map_err(Error::failure)?)
}
