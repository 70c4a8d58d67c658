//! The training loop over a run's folder.

mod assess;
mod folds;
mod memory;
mod saver;
mod signals;
mod trainer;

use std::rc::Rc;

pub use assess::{assess, held_out_split};
pub use folds::{folds_of, mean_and_spread, mean_baselines};
pub use memory::Memory;
pub use saver::Saver;
pub use signals::Deferred;
pub use trainer::{DIVERGED, Trainer};

use crate::data::Split;
use crate::error::{Error, Result};
use crate::ops::{self, Backend};
use crate::run::{Run, Summary};
use crate::task::{Depth, Model, Problem};

/// Whoever shows the progress.
pub trait Watcher {
    fn stepped(&mut self, trainer: &Trainer);

    /// No more steps follow, for now.
    fn ended(&mut self);
}

/// Trains in `run`, which is claimed and described, from its last checkpoint to the end.
pub fn train(
    problem: &Problem,
    ops: &Rc<dyn Backend>,
    run: &Run,
    watcher: &mut dyn Watcher,
) -> Result<Summary> {
    if folds_of(&problem.config).is_none() {
        return train_one(problem, ops, run, watcher);
    }
    run.remove_summary()?;
    run.describe(&problem.config, &problem.data)?;
    folds::train_folds(problem, ops, run, watcher)
}

fn train_one(
    problem: &Problem,
    ops: &Rc<dyn Backend>,
    run: &Run,
    watcher: &mut dyn Watcher,
) -> Result<Summary> {
    let signals = signals::Deferred::hold();
    let mut trainer = Trainer::new(Model::new(problem, ops.clone())?)?;
    let resumed = run.load_last()?.map(|checkpoint| trainer.restore(checkpoint)).transpose()?.is_some();
    if let Some(summary) =
        run.summary()?.filter(|summary| trainer.is_done() && summary.steps == trainer.state.step)
    {
        let (why, key) = if trainer.is_out_of_patience() {
            ("stopped early", "patience")
        } else {
            ("is finished", "epochs")
        };
        tracing::info!(
            "the run {why}, at step {}; to go on, resume it with a higher `train.{key}`",
            summary.steps
        );
        return Ok(summary);
    }
    if resumed {
        tracing::info!("resuming from step {}", trainer.state.step);
        run.remove_summary()?;
        assess::forget_baseline(run)?;
    }
    if !trainer.is_done() {
        run.describe(&problem.config, &problem.data)?;
    }
    run.record(&trainer.model)?;
    let (parameters, steps) = (trainer.model.weights.parameters(), trainer.total_steps());
    tracing::info!(
        "training {parameters} parameters on {} for up to {steps} steps, {} an epoch",
        ops.name(),
        trainer.steps_per_epoch()
    );

    let mut saver = Saver::new(run);
    let result = take_steps(&mut trainer, run, &mut saver, &signals, watcher);
    watcher.ended();
    if result.is_err() {
        // The first error matters more than a second one.
        let _ = saver.rescue_best(&trainer);
    }
    result?;
    let go_on = format!("continue with `gnn resume {}`", run.folder.display());
    signals.release(|| {
        Error::failure(format!("stopped at step {}, after a checkpoint", trainer.state.step)).hint(go_on)
    })?;
    let summary = conclude(trainer, run)?;
    run.save_summary(&summary)?;
    Ok(summary)
}

/// Until the end or a signal, and then a checkpoint.
fn take_steps(
    trainer: &mut Trainer,
    run: &Run,
    saver: &mut Saver,
    signals: &signals::Deferred,
    watcher: &mut dyn Watcher,
) -> Result<()> {
    let problem = trainer.model.problem;
    let mut history = run.history(
        if trainer.validates() { problem.metric_names() } else { Vec::new() },
        &trainer.state.rows,
    )?;
    while !trainer.is_done() && !signals.is_pending() {
        trainer.advance()?;
        if saver.is_due(trainer)? {
            saver.start(trainer)?;
        }
        history.catch_up(&trainer.state.rows)?;
        watcher.stepped(trainer);
    }
    ops::release();
    saver.start(trainer)?;
    saver.wait()?;
    history.catch_up(&trainer.state.rows)
}

/// The test split is first looked at here, when training is over.
fn conclude(trainer: Trainer, run: &Run) -> Result<Summary> {
    let (problem, ops, state) = (trainer.model.problem, trainer.model.weights.ops.clone(), &trainer.state);
    if trainer.validates() && state.best.is_none() && !state.ends_best {
        tracing::warn!(
            "`{}` is undefined on the validation split, so the last weights count as the best; give that split more examples, or choose another `task.metric`",
            problem.metric()
        );
    }
    let pairs = |pairs: &[(&str, String)]| {
        pairs.iter().map(|(key, value)| (key.to_string(), value.clone())).collect()
    };
    let mut summary = Summary {
        device: ops.name(),
        parameters: trainer.model.weights.parameters(),
        steps: state.step,
        best_step: trainer.best_step(),
        stopped_early: state.step < trainer.total_steps(),
        seconds: state.seconds,
        loss: state.recent_losses.iter().sum::<f64>() / state.recent_losses.len() as f64,
        step_ms: trainer.step_ms(),
        metric: problem.metric().into(),
        versions: pairs(&[("gnn", env!("CARGO_PKG_VERSION").into())]),
        hardware: pairs(&[
            ("model", ops.hardware()),
            ("vectors", ops::cpu::vector_name().into()),
            ("threads", rayon::current_num_threads().to_string()),
        ]),
        fingerprints: problem.data.fingerprints.clone(),
        ..Summary::default()
    };
    if let Some(split) = held_out_split(problem).filter(|_| problem.config.train.evaluate) {
        tracing::info!("evaluating the weights of step {}", summary.best_step);
        let model = trainer.into_best()?;
        run.calibrate(summary.best_step, &model)?;
        let evaluation = assess(&model, run, split, Depth::Full)?;
        if split == Split::Test && !problem.examples(Split::Valid).is_empty() {
            summary.valid = model.evaluate(Split::Valid, Depth::Overall)?.metrics;
        }
        *(if split == Split::Test { &mut summary.test } else { &mut summary.valid }) =
            evaluation.metrics.clone();
        (summary.baselines, summary.evaluation) = (evaluation.baselines.clone(), Some(evaluation));
    }
    summary.gpu_mb = ops.peak_card_bytes().map(|bytes| bytes as f64 / f64::from(1 << 20));
    Ok(summary)
}
