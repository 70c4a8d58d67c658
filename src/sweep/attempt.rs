//! One training of a sweep, until it ends or is hopeless.

use std::path::Path;
use std::rc::Rc;

use super::journal::{Record, Status};
use super::stopping::Curve;
use crate::data::Split;
use crate::error::{Error, Kind, Result};
use crate::ops::{self, Backend};
use crate::run::Run;
use crate::task::{Depth, Model, Problem};
use crate::train::{Deferred, Memory, Saver, Trainer, Watcher};

/// Trains from the checkpoint in `folder`, if there is one, and scores the best weights on `split`.
pub fn train(
    problem: &Problem,
    ops: &Rc<dyn Backend>,
    folder: &Path,
    split: Split,
    rivals: &[&Curve],
    watcher: &mut dyn Watcher,
) -> Result<Record> {
    Memory::check(problem, &**ops)?;
    let (mut trainer, run) = (Trainer::new(Model::new(problem, ops.clone())?)?, Run::claim(folder)?);
    // A damaged checkpoint costs only time: the trial trains to the same result from its start.
    if let Ok(Some(checkpoint)) = run.load_last() {
        trainer.restore(checkpoint)?;
        tracing::info!("resuming a trial from step {}", trainer.state.step);
    }
    let status = take_steps(&mut trainer, &run, rivals, watcher);
    watcher.ended();
    ops::release();
    let (status, steps, curve) =
        (status?, trainer.state.step, Curve::new(&trainer.state.rows, problem.metric()));
    let metrics = match split {
        Split::Test => trainer.into_best()?.evaluate(split, Depth::Overall)?.metrics,
        // The figures between epochs, since a final ranking of links leaves the test edges out, and so sees them.
        _ => {
            let best = trainer.state.rows.iter().find(|row| row.step == trainer.best_step());
            best.map(|row| row.valid.clone()).unwrap_or_default()
        }
    };
    Ok(Record { status, steps, metrics, curve, note: String::new() })
}

fn take_steps(
    trainer: &mut Trainer,
    run: &Run,
    rivals: &[&Curve],
    watcher: &mut dyn Watcher,
) -> Result<Status> {
    let (signals, mut saver) = (Deferred::hold(), Saver::new(run));
    let (per_epoch, metric) = (trainer.steps_per_epoch(), trainer.model.problem.metric());
    let epochs = trainer.total_steps().div_ceil(per_epoch);
    let is_hopeless = |trainer: &Trainer| {
        trainer.steps_taken().is_multiple_of(per_epoch)
            && Curve::is_judged(trainer.steps_taken() / per_epoch, epochs)
            && Curve::new(&trainer.state.rows, metric).is_hopeless(epochs, rivals)
    };
    while !trainer.is_done() && !is_hopeless(trainer) && !signals.is_pending() {
        trainer.advance()?;
        if saver.is_due(trainer)? {
            checkpoint(trainer, &mut saver)?;
        }
        watcher.stepped(trainer);
    }
    if signals.is_pending() {
        checkpoint(trainer, &mut saver)?;
    }
    saver.wait()?;
    signals.release(|| {
        Error::failure("stopped, after a checkpoint")
            .hint("repeat the command to go on, with --resume if it has --out")
    })?;
    Ok(if trainer.is_done() { Status::Finished } else { Status::Stopped })
}

/// When a checkpoint falls is chance, so its look at the weights must not be what ends a trial.
fn checkpoint(trainer: &mut Trainer, saver: &mut Saver) -> Result<()> {
    let steps = trainer.steps_taken();
    match saver.start(trainer) {
        Err(error) if is_divergence(&error) && trainer.steps_taken() == steps => Ok(()),
        result => result,
    }
}

fn is_divergence(error: &Error) -> bool {
    error.cause.starts_with(crate::train::DIVERGED)
}

/// The record of a failure that is the trial's own. Any other, such as a full disk, ends the sweep.
pub fn excuse(error: Error) -> Result<Record> {
    let status = match error.kind {
        Kind::Input => Status::Invalid,
        Kind::Failure if is_divergence(&error) => Status::Diverged,
        _ => return Err(error),
    };
    Ok(Record { status, note: error.cause, ..Record::default() })
}
