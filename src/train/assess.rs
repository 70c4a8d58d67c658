//! A trained model's results.

use super::Trainer;
use crate::data::Split;
use crate::error::Result;
use crate::run::Run;
use crate::task::{Depth, Evaluation, Model, Problem};

const FEATURES_ONLY: &str = "features_only";

/// The test split, or else the validation split, if either has examples.
pub fn held_out_split(problem: &Problem) -> Option<Split> {
    [Split::Test, Split::Valid].into_iter().find(|&split| !problem.examples(split).is_empty())
}

/// [`Model::evaluate`], with the baseline that has to be trained: the same task on the features alone.
pub fn assess(model: &Model, run: &Run, split: Split, depth: Depth) -> Result<Evaluation> {
    let mut evaluation = model.evaluate(split, depth)?;
    let Some(mut baseline) = Model::features_only(model.problem, model.weights.ops.clone())? else {
        return Ok(evaluation);
    };
    let stored = run.load_weights(FEATURES_ONLY).and_then(|(_, weights)| baseline.weights.upload(&weights));
    if stored.is_err() {
        tracing::info!("training a model of the features alone, to compare with");
        let mut trainer = Trainer::new(baseline)?;
        while !trainer.is_done() {
            trainer.advance()?;
        }
        let step = trainer.best_step();
        baseline = trainer.into_best()?;
        if run.is_claimed() {
            run.save_weights(FEATURES_ONLY, step, &baseline.weights.download()?)?;
        }
    }
    evaluation.baselines.insert(FEATURES_ONLY.into(), baseline.evaluate(split, Depth::Overall)?.metrics);
    Ok(evaluation)
}

/// Drops the stored baseline, which a longer run should be compared with at its new length.
pub(super) fn forget_baseline(run: &Run) -> Result<()> {
    run.remove_weights(FEATURES_ONLY)
}
