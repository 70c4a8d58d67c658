//! A run's checkpoints.
//!
//! Invariant: `last` alone holds all that resuming needs, the best weights included, so a kill between
//! the writing of `last` and of `best` loses nothing. While `last` is being replaced, `previous` is whole.

use serde::{Deserialize, Serialize};

use super::sealed::{Draft, Sealed};
use super::{Row, Run, files};
use crate::error::{Error, Result};
use crate::nn::Arrays;

const MODEL: &str = "model.safetensors";
const OPTIMIZER: &str = "optimizer.safetensors";
const BEST_MODEL: &str = "best.safetensors";
const STATE: &str = "state.json";

/// How far training has come. Random numbers need no state: they follow from the step.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct State {
    pub step: u64,
    pub seconds: f64,
    /// Of those at the end of an epoch.
    pub best: Option<Best>,
    /// Evaluations since the best one.
    pub stale: u64,
    /// Whether training ended within an epoch, with a score better than `best`. It is kept apart
    /// because a longer run would not have validated there.
    pub ends_best: bool,
    /// The losses of the last few steps, oldest first.
    pub recent_losses: Vec<f64>,
    /// The sum of this epoch's losses.
    pub loss_sum: f64,
    pub rows: Vec<Row>,
}

impl State {
    pub fn best_step(&self) -> u64 {
        self.best.filter(|_| !self.ends_best).map_or(self.step, |best| best.step)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Best {
    pub step: u64,
    pub score: f64,
}

pub struct Checkpoint {
    pub state: State,
    pub weights: Arrays,
    pub optimizer: Arrays,
    /// Those of `state.best`, unless `weights` are.
    pub best: Option<Arrays>,
}

#[derive(Deserialize, Serialize)]
struct Taken {
    step: u64,
}

impl Run {
    fn checkpoint(&self, name: &str) -> std::path::PathBuf {
        self.folder.join("checkpoints").join(name)
    }

    pub fn save_last(
        &self,
        state: &State,
        weights: &Arrays,
        optimizer: Arrays,
        best: Option<&Arrays>,
    ) -> Result<()> {
        let mut draft = Draft::new(&self.checkpoint("last"))?;
        draft.add_arrays(OPTIMIZER, &{ optimizer })?;
        draft.add_arrays(MODEL, weights)?;
        best.iter().try_for_each(|best| draft.add_arrays(BEST_MODEL, best))?;
        draft.add(STATE, &files::to_json(state))?;
        draft.seal(&self.checkpoint("previous"))
    }

    /// Writes a folder with just the weights of step `step`.
    pub fn save_weights(&self, name: &str, step: u64, weights: &Arrays) -> Result<()> {
        let (mut draft, old) =
            (Draft::new(&self.checkpoint(name))?, self.checkpoint(name).with_extension("old"));
        draft.add_arrays(MODEL, weights)?;
        draft.add(STATE, &files::to_json(&Taken { step }))?;
        draft.seal(&old)?;
        files::remove(&old)
    }

    pub fn remove_weights(&self, name: &str) -> Result<()> {
        files::remove(&self.checkpoint(name))
    }

    /// What [`Run::save_weights`] wrote, with its step.
    pub fn load_weights(&self, name: &str) -> Result<(u64, Arrays)> {
        let folder = Sealed::open(&self.checkpoint(name))?;
        Ok((folder.json::<Taken>(STATE)?.step, folder.arrays(MODEL)?))
    }

    /// The newest whole checkpoint, if any was written.
    pub fn load_last(&self) -> Result<Option<Checkpoint>> {
        let load = |name| {
            let folder = Sealed::open(&self.checkpoint(name))?;
            let best = folder.has(BEST_MODEL).then(|| folder.arrays(BEST_MODEL)).transpose()?;
            Ok(Checkpoint {
                state: folder.json(STATE)?,
                weights: folder.arrays(MODEL)?,
                optimizer: folder.arrays(OPTIMIZER)?,
                best,
            })
        };
        let [last, previous] =
            ["last", "previous"].map(|name| move || self.checkpoint(name).exists().then(|| load(name)));
        match last() {
            Some(Err::<_, Error>(damage)) => {
                let previous = previous().and_then(Result::ok).ok_or(damage.clone())?;
                tracing::warn!(
                    "{}: {}; using the checkpoint before it",
                    damage.place.unwrap_or_default(),
                    damage.cause
                );
                // Or the next checkpoint would keep the damaged one, in place of the sound one. It is
                // only set aside, as the fault may have been the file system's and may pass.
                if self.is_claimed() {
                    files::remove(&self.checkpoint("damaged"))?;
                    files::rename(&self.checkpoint("last"), &self.checkpoint("damaged"))?;
                }
                Ok(Some(previous))
            }
            last => last.or_else(previous).transpose(),
        }
    }

    /// The best weights and their step.
    pub fn load_best(&self) -> Result<(u64, Arrays)> {
        self.refuse_export()?;
        self.load_weights("best").or_else(|damage| match self.load_last()? {
            Some(Checkpoint { state, weights, best, .. }) => {
                Ok((state.best_step(), best.filter(|_| !state.ends_best).unwrap_or(weights)))
            }
            None if self.checkpoint("best").exists() => Err(damage),
            None => Err(Error::input("this run has no checkpoint yet")
                .in_file(&self.folder)
                .hint("wait for one, or continue with `gnn resume`")),
        })
    }
}
