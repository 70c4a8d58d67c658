//! A search over config keys.
//!
//! Invariant: no test metric is worked out before the winner is chosen.
//!
//! Invariant: each decision follows from the records of the trainings before it, and from no clock. So
//! after a kill the search starts from the top, finds those records, and ends as it would have.

mod attempt;
mod journal;
mod results;
mod space;
mod stopping;
mod trials;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use journal::{Attempt, Record};
pub use journal::{Journal, Status};
pub use results::{Results, Standing};
use trials::Trials;

use crate::config::{Config, Sweep};
use crate::data::Split;
use crate::error::{Error, Result};
use crate::ops::Backend;
use crate::run::{RUNS, Run, files};
use crate::task::Metrics;
use crate::train::{Watcher, folds_of, mean_and_spread};

/// Holds the checkpoints of the training under way.
const CURRENT: &str = "current";

pub struct Search {
    sweep: Sweep,
    trials: Trials,
    journal: Journal,
    seed: u64,
    /// `[None]` without cross-validation.
    folds: Vec<Option<u32>>,
}

/// Where a search trains.
pub struct Site<'a> {
    /// A claimed folder.
    pub run: &'a Run,
    pub ops: &'a Rc<dyn Backend>,
    pub watcher: &'a mut dyn Watcher,
}

impl Search {
    /// Reads the data, and writes nothing.
    pub fn new(config: &Config, sweep: Sweep) -> Result<Self> {
        let trials = Trials::new(config, &sweep)?;
        let journal = Journal::new(config, &trials.fingerprints);
        let folds = folds_of(config).map_or(vec![None], |folds| folds.map(Some).collect());
        Ok(Self { sweep, trials, journal, seed: config.seed, folds })
    }

    /// It is named for what is searched, so the same command finds it again.
    pub fn default_folder(&self, config: &Path) -> PathBuf {
        let stem = config.file_stem().unwrap_or_default().to_string_lossy();
        Path::new(RUNS).join(format!("{stem}-sweep-{}", self.journal.tag()))
    }

    pub fn continue_in(&mut self, run: &Run) -> Result<()> {
        self.journal.continue_in(&run.folder)
    }

    pub fn run(mut self, site: &mut Site) -> Result<Results> {
        let (folder, metric, count) =
            (site.run.folder.clone(), self.trials.metric.clone(), self.trials.values.len());
        tracing::info!("searching {count} trials for the best validation {metric}, in {}", folder.display());
        if !self.journal.attempts.is_empty() {
            tracing::info!("resuming after {} trainings", self.journal.attempts.len());
        }
        let mut standings = Vec::new();
        for trial in 0..count {
            let values =
                self.trials.values[trial].iter().map(|text| text.parse().expect("it was written as TOML"));
            standings.push(Standing::new(trial, self.sweep.axes.keys().cloned().zip(values).collect()));
            self.score(site, &mut standings[trial], self.seed)?;
        }
        results::rank(&mut standings, &metric);
        self.hold_final(site, &mut standings)?;
        results::rank(&mut standings, &metric);
        results::write_table(&folder.join("trials.csv"), &standings, &metric)?;

        let winner = &standings[0];
        let Some(score) = winner.valid else {
            return Err(Error::input(format!(
                "no trial has a score. Trial {}: {}",
                winner.trial, winner.note
            ))
            .in_file(&folder.join("trials.csv"))
            .hint("this file says why for each; change the values in [sweep]"));
        };
        let config = folder.join("best.toml");
        let settings = self.trials.problem(winner.trial - 1, self.seed, None)?.config.to_table(&folder);
        let text = format!(
            "# Trial {} of {count}, with a validation {metric} of {score:.4}.\n\n{settings}",
            winner.trial
        );
        files::write_atomically(&config, text.as_bytes())?;
        let nested_test = (self.folds.len() > 1).then(|| self.nested_test(site)).transpose()?;
        files::remove(&folder.join(CURRENT))?;
        Ok(Results { folder, config, metric, trials: standings, nested_test })
    }

    /// Trains the leaders on more seeds. One that fails there gives its place to the next.
    fn hold_final(&mut self, site: &mut Site, ranked: &mut [Standing]) -> Result<()> {
        let mut places = self.sweep.finalists;
        for standing in ranked.iter_mut().filter(|standing| standing.valid.is_some()) {
            for seed in (self.seed..).take(self.sweep.seeds).skip(1) {
                if places > 0 && standing.valid.is_some() {
                    self.score(site, standing, seed)?;
                }
            }
            places = places.saturating_sub(standing.valid.is_some().into());
        }
        Ok(())
    }

    /// Adds one seed, over all the folds, to a trial's standing.
    fn score(&mut self, site: &mut Site, standing: &mut Standing, seed: u64) -> Result<()> {
        let (trial, known) = (standing.trial - 1, self.journal.attempts.len());
        let of_fold = |fold| Attempt { trial, seed, fold, tests: false };
        let attempts: Vec<_> = self.folds.iter().copied().map(of_fold).collect();
        let records =
            attempts.into_iter().map(|attempt| self.record(site, attempt)).collect::<Result<Vec<_>>>()?;
        standing.add(&records, &self.trials.metric);
        if self.journal.attempts.len() > known {
            let outcome = match (
                records.iter().map(|record| record.status).max(),
                standing.valid.and(standing.scores.last()),
            ) {
                (Some(Status::Finished), Some(score)) => format!("{score:.4}"),
                (_, Some(score)) => format!("{score:.4}, stopped as hopeless"),
                _ => format!("skipped, as {}", standing.note),
            };
            let (count, settings) = (self.trials.values.len(), self.trials.settings(trial).join(" "));
            tracing::info!("trial {} of {count}, seed {seed}, {settings}: {outcome}", standing.trial);
        }
        Ok(())
    }

    /// The trainings that every trial gets on this fold.
    fn first_round(&self, fold: Option<u32>) -> impl Iterator<Item = &(Attempt, Record)> {
        self.journal.attempts.iter().filter(move |(own, record)| {
            (own.seed, own.fold, own.tests) == (self.seed, fold, false) && record.status <= Status::Stopped
        })
    }

    /// From the journal, or else by training.
    fn record(&mut self, site: &mut Site, attempt: Attempt) -> Result<Record> {
        if let Some(record) = self.journal.find(attempt) {
            return Ok(record.clone());
        }
        let (Attempt { trial, seed, fold, tests }, current) = (attempt, site.run.folder.join(CURRENT));
        // Numbered, so that no checkpoint that a kill left behind is taken for another training's.
        let folder = current.join(self.journal.attempts.len().to_string());
        let record = self.trials.problem(trial, seed, fold).and_then(|problem| {
            let is_judged = self.sweep.stop_early && seed == self.seed && !tests;
            let rivals: Vec<_> =
                self.first_round(fold).filter(|_| is_judged).map(|(_, own)| &own.curve).collect();
            let split = if tests { Split::Test } else { Split::Valid };
            attempt::train(&problem, site.ops, &folder, split, &rivals, site.watcher)
        });
        let record = record.or_else(attempt::excuse)?;
        self.journal.attempts.push((attempt, record.clone()));
        self.journal.save(&site.run.folder)?;
        files::remove(&current)?;
        Ok(record)
    }

    /// One fold's test examples are another's validation examples, so the winner over all folds was
    /// chosen with them in sight. For an honest score, each fold has to choose alone.
    fn nested_test(&mut self, site: &mut Site) -> Result<Metrics> {
        tracing::info!("testing each fold's own choice");
        let mut tested = Vec::new();
        for fold in self.folds.clone() {
            let metric = &self.trials.metric;
            let merit = |record: &Record| {
                record.metrics.get(metric).map_or(f64::MIN, |&own| stopping::merit(metric, own))
            };
            let best = self.first_round(fold).min_by(|a, b| merit(&b.1).total_cmp(&merit(&a.1)));
            let attempt = Attempt { tests: true, ..best.expect("the winner ran on every fold").0 };
            tested.push(self.record(site, attempt)?.metrics);
        }
        Ok(mean_and_spread(&tested.iter().collect::<Vec<_>>()).0)
    }
}
