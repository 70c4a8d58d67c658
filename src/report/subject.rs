//! What a page says of a run or an export, read from its folder.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use crate::config::Config;
use crate::error::Result;
use crate::run::{Row, Run, Summary};
use crate::serve::{Need, Trained};
use crate::task::{Evaluation, Learned, Metrics, Slice};
use crate::train::folds_of;

pub struct Subject {
    pub name: String,
    pub folder: PathBuf,
    pub config: Config,
    /// Only a finished run has one. With folds, its `evaluation` is pooled over them.
    pub summary: Option<Summary>,
    /// The rows of each fold that has begun, or of the run itself.
    pub histories: Vec<Vec<Row>>,
    pub fingerprints: IndexMap<String, String>,
    /// If it is an export and no run, until its map is drawn.
    pub(super) export: Option<Trained>,
}

impl Subject {
    /// `overrides` may say where a run's tables are now.
    pub fn read(folder: &Path, overrides: &[String]) -> Result<Self> {
        let export = Learned::is_in(folder)
            .then(|| Trained::open(folder, None, overrides, Need::Everything))
            .transpose()?;
        let (mut summary, mut histories) = (Summary::read(folder)?, vec![Row::read_all(folder)?]);
        let (config, fingerprints) = match &export {
            Some(export) => {
                (export.config.clone(), summary.iter().flat_map(|own| own.fingerprints.clone()).collect())
            }
            None => {
                let run = Run::open(folder)?;
                let config = run.config(overrides)?;
                run.check_settings(&config, &["device"])?;
                if let Some(folds) = folds_of(&config) {
                    let folds: Vec<_> =
                        folds.map(|fold| run.fold_folder(fold)).filter(|own| own.exists()).collect();
                    histories = folds.iter().map(|fold| Row::read_all(fold)).collect::<Result<_>>()?;
                    let own = folds.iter().map(|fold| Summary::read(fold)).collect::<Result<Vec<_>>>()?;
                    let own: Vec<_> = own.into_iter().filter_map(|own| own?.evaluation).collect();
                    summary.iter_mut().for_each(|summary| summary.evaluation = pool(&own));
                }
                (config, run.identity()?.fingerprints)
            }
        };
        let folder: PathBuf = folder.components().collect();
        Ok(Self {
            name: folder.to_string_lossy().into(),
            folder,
            config,
            summary,
            histories,
            fingerprints,
            export,
        })
    }

    /// The one that picks the best checkpoint.
    pub fn metric(&self) -> &str {
        self.config.task.metric.as_deref().unwrap_or_default()
    }

    pub fn evaluation(&self) -> Option<&Evaluation> {
        self.summary.as_ref()?.evaluation.as_ref()
    }
}

/// An evaluation's breakdowns, with what each is by.
pub fn breakdowns(evaluation: &Evaluation) -> [(&'static str, &IndexMap<String, Slice>); 4] {
    let Evaluation { by_relation, by_class, by_degree, by_end, .. } = evaluation;
    [("relation", by_relation), ("class", by_class), ("node degree", by_degree), ("ranked end", by_end)]
}

/// A degree's bin is named for where it starts, as in `4-7` and `128+`.
pub fn lowest_degree(bin: &str) -> Option<usize> {
    bin.split(['-', '+']).next()?.parse().ok()
}

/// The folds' breakdowns as one: counts add up, and each metric is a mean weighted by the examples.
fn pool(folds: &[Evaluation]) -> Option<Evaluation> {
    let over = |part: fn(&Evaluation) -> &IndexMap<String, Slice>| -> IndexMap<_, _> {
        let mut named = IndexMap::<_, Vec<_>>::new();
        folds
            .iter()
            .flat_map(part)
            .for_each(|(name, slice)| named.entry(name.clone()).or_default().push(slice));
        named.into_iter().map(|(name, slices)| (name, pool_slices(&slices))).collect()
    };
    let mut pooled = Evaluation {
        examples: folds.iter().map(|fold| fold.examples).sum(),
        by_relation: over(|fold| &fold.by_relation),
        by_class: over(|fold| &fold.by_class),
        by_degree: over(|fold| &fold.by_degree),
        ..folds.first()?.clone()
    };
    pooled.by_degree.sort_by_key(|bin, _| lowest_degree(bin));
    for fold in &folds[1..] {
        let cells = pooled.confusion.iter_mut().flatten().zip(fold.confusion.iter().flatten());
        cells.for_each(|(sum, count)| *sum += count);
    }
    Some(pooled)
}

fn pool_slices(slices: &[&Slice]) -> Slice {
    let mut sums = IndexMap::<&String, [f64; 2]>::new();
    for slice in slices.iter().filter(|slice| slice.examples > 0) {
        for (name, value) in &slice.metrics {
            let [sum, weight] = sums.entry(name).or_default();
            (*sum, *weight) = (*sum + value * slice.examples as f64, *weight + slice.examples as f64);
        }
    }
    let metrics: Metrics =
        sums.into_iter().map(|(name, [sum, weight])| (name.clone(), sum / weight)).collect();
    Slice { examples: slices.iter().map(|slice| slice.examples).sum(), candidates: None, metrics }
}
