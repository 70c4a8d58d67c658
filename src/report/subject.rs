//! What a page says of a run, read from its folder.

use indexmap::IndexMap;

use crate::config::Config;
use crate::error::Result;
use crate::run::{Row, Run, Summary};
use crate::task::{Evaluation, Metrics, Slice};
use crate::train::folds_of;

pub struct Subject {
    pub name: String,
    pub run: Run,
    pub config: Config,
    /// Only a finished run has one. With folds, its `evaluation` is pooled over them.
    pub summary: Option<Summary>,
    /// The rows of each fold that has begun, or of the run itself.
    pub histories: Vec<Vec<Row>>,
    pub fingerprints: IndexMap<String, String>,
}

impl Subject {
    pub fn read(run: Run, overrides: &[String]) -> Result<Self> {
        let (config, mut summary) = (run.config(overrides)?, run.summary()?);
        let mut histories = vec![run.rows()?];
        if let Some(folds) = folds_of(&config) {
            let folds: Vec<_> = folds.map_while(|fold| Run::open(&run.fold_folder(fold)).ok()).collect();
            histories = folds.iter().map(Run::rows).collect::<Result<_>>()?;
            if let Some(summary) = &mut summary {
                let own = folds.iter().map(Run::summary).collect::<Result<Vec<_>>>()?;
                summary.evaluation =
                    pool(&own.into_iter().filter_map(|own| own?.evaluation).collect::<Vec<_>>());
            }
        }
        let name = run.folder.components().collect::<std::path::PathBuf>().to_string_lossy().into();
        Ok(Self { name, fingerprints: run.identity()?.fingerprints, run, config, summary, histories })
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
