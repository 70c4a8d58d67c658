//! Writes checkpoints on a thread of their own, from a copy, while training goes on.
//!
//! Invariant: one checkpoint is under way at a time, and none outlives the claim on its run.

use std::thread::JoinHandle;
use std::time::Instant;

use super::Trainer;
use super::trainer::Snapshot;
use crate::config::Interval;
use crate::error::{Error, Result};
use crate::run::Run;

pub struct Saver<'a> {
    run: &'a Run,
    started_at: Instant,
    /// It ends with the step of the best weights.
    writing: Option<JoinHandle<Result<u64>>>,
    /// The step of the weights in the run's `best` folder.
    saved_best: Option<u64>,
}

impl<'a> Saver<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self { run, started_at: Instant::now(), writing: None, saved_best: None }
    }

    /// Whether a checkpoint is due before the end. It fails as soon as the last one has.
    pub fn is_due(&mut self, trainer: &Trainer) -> Result<bool> {
        if self.writing.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait()?;
        }
        Ok(!trainer.is_done()
            && match trainer.model.problem.config.train.checkpoint_every {
                Interval::Seconds(seconds) => {
                    self.writing.is_none() && self.started_at.elapsed().as_secs_f64() >= seconds
                }
                Interval::Steps(steps) => trainer.steps_taken().is_multiple_of(steps),
            })
    }

    /// Returns as soon as it has its copy.
    pub fn start(&mut self, trainer: &mut Trainer) -> Result<()> {
        self.wait()?;
        self.started_at = Instant::now();
        let (snapshot, start) = (trainer.snapshot()?, self.started_at);
        let (run, saved_best, copied) = (self.run.unclaimed(), self.saved_best, start.elapsed());
        let thread = std::thread::Builder::new().spawn(move || {
            let best_step = write(&run, snapshot, saved_best)?;
            let [copied, whole] = [copied, start.elapsed()].map(|time| 1e3 * time.as_secs_f64());
            tracing::debug!("copied the weights in {copied:.2} ms");
            tracing::debug!("wrote a checkpoint in {whole:.2} ms");
            Ok(best_step)
        });
        self.writing = Some(thread.map_err(|e| Error::failure(format!("cannot start a thread: {e}")))?);
        Ok(())
    }

    /// Until what was started is on the disk.
    pub fn wait(&mut self) -> Result<()> {
        let Some(thread) = self.writing.take() else { return Ok(()) };
        self.saved_best = Some(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        Ok(())
    }

    /// Writes the best validated weights alone, which are sound whatever went wrong after them.
    pub fn rescue_best(&mut self, trainer: &Trainer) -> Result<()> {
        self.wait()?;
        match trainer.validated().filter(|_| self.saved_best != Some(trainer.best_step())) {
            Some(best) => self.run.save_weights("best", trainer.best_step(), best),
            None => Ok(()),
        }
    }
}

impl Drop for Saver<'_> {
    fn drop(&mut self) {
        let _ = self.writing.take().map(JoinHandle::join);
    }
}

fn write(run: &Run, snapshot: Snapshot, saved_best: Option<u64>) -> Result<u64> {
    let Snapshot { state, weights, optimizer, best } = snapshot;
    run.save_last(&state, &weights, optimizer, best.as_deref())?;
    if saved_best != Some(state.best_step()) {
        let validated = best.as_deref().filter(|_| !state.ends_best);
        run.save_weights("best", state.best_step(), validated.unwrap_or(&weights))?;
    }
    Ok(state.best_step())
}
