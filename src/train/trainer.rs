//! Training itself, a step at a time. It touches no file.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::data::Split;
use crate::error::{Error, Result};
use crate::nn::{Arrays, Optimizer};
use crate::ops::{AdamW, Tensor};

use crate::run::{Best, Checkpoint, Row, State};
use crate::task::{Depth, Metrics, Model, Steps, is_better};

/// Losses are read back this seldom, since reading one makes the host wait for the card.
const SETTLE_EVERY: Duration = Duration::from_millis(200);
const RECENT_LOSSES: usize = 5;
/// How the error starts when a loss or a weight is not finite.
pub const DIVERGED: &str = "training diverged";

pub struct Trainer<'a> {
    pub model: Model<'a>,
    /// It trails the steps taken until they are settled.
    pub state: State,
    optimizer: Optimizer,
    steps: Steps<'a>,
    /// The weights of `state.best`.
    best: Option<Arc<Arrays>>,
    unsettled: Vec<Tensor>,
    settled_at: Instant,
    /// When each step of this process ended, after when the first began.
    marks: Vec<f64>,
}

/// A copy of all that resuming needs.
pub(super) struct Snapshot {
    pub state: State,
    pub weights: Arrays,
    pub optimizer: Arrays,
    /// Those of `state.best`, unless `weights` are.
    pub best: Option<Arc<Arrays>>,
}

impl<'a> Trainer<'a> {
    pub fn new(model: Model<'a>) -> Result<Self> {
        Ok(Self {
            optimizer: Optimizer::new(&model.weights)?,
            steps: Steps::new(&model),
            model,
            state: State::default(),
            best: None,
            unsettled: Vec::new(),
            settled_at: Instant::now(),
            marks: Vec::new(),
        })
    }

    pub fn restore(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.model.weights.upload(&checkpoint.weights)?;
        self.optimizer.upload(&self.model.weights, &checkpoint.optimizer)?;
        self.best = checkpoint.state.best.map(|_| checkpoint.best.unwrap_or(checkpoint.weights).into());
        (self.state, self.settled_at) = (checkpoint.state, Instant::now());
        // An extended run forgets that it once ended within an epoch.
        let epoch = self.steps_per_epoch();
        if !self.is_done() {
            self.state.rows.pop_if(|row| !row.step.is_multiple_of(epoch));
            self.state.ends_best = false;
        }
        Ok(())
    }

    pub fn steps_per_epoch(&self) -> u64 {
        self.steps.schedule.steps_per_epoch()
    }

    pub fn total_steps(&self) -> u64 {
        let train = &self.model.problem.config.train;
        let by_epochs = train.epochs.map(|epochs| epochs.saturating_mul(self.steps_per_epoch()));
        by_epochs.into_iter().chain(train.max_steps).min().expect("the defaults give a length")
    }

    pub fn steps_taken(&self) -> u64 {
        self.state.step + self.unsettled.len() as u64
    }

    pub fn is_out_of_patience(&self) -> bool {
        self.state.stale >= self.model.problem.config.train.patience
    }

    pub fn is_done(&self) -> bool {
        self.steps_taken() >= self.total_steps() || self.is_out_of_patience()
    }

    pub fn validates(&self) -> bool {
        self.model.problem.config.train.evaluate && !self.model.problem.examples(Split::Valid).is_empty()
    }

    fn lr(&self, step: u64) -> f64 {
        let train = &self.model.problem.config.train;
        train.lr / (1.0 + train.lr_decay * step as f64)
    }

    fn ends_row(&self, steps: u64) -> bool {
        steps.is_multiple_of(self.steps_per_epoch()) || steps == self.total_steps()
    }

    /// Takes a step, and validates if it ends an epoch.
    pub fn advance(&mut self) -> Result<()> {
        let (step, config) = (self.steps_taken(), &self.model.problem.config);
        if self.marks.is_empty() && self.unsettled.is_empty() {
            self.model.ops().mark()?;
        }
        let (weight_decay, l2) = (config.train.weight_decay as f32, config.train.l2 as f32);
        let settings = AdamW { lr: self.lr(step) as f32, weight_decay, l2, step: step + 1 };
        let loss = self.steps.run(step, step + 1 >= self.total_steps(), |plan| {
            let (loss, gradients) = self.model.gradients(plan)?;
            self.optimizer.step(&mut self.model.weights, gradients, settings).map(|()| loss)
        })?;
        self.model.ops().mark()?;
        self.unsettled.push(loss);

        let validates = self.validates() && self.ends_row(step + 1);
        if validates || self.is_done() || self.settled_at.elapsed() >= SETTLE_EVERY {
            self.settle()?;
        }
        if validates { self.validate() } else { Ok(()) }
    }

    /// Brings the state up to the steps taken.
    fn settle(&mut self) -> Result<()> {
        self.marks.extend(self.model.ops().take_marks()?);
        self.state.seconds += std::mem::replace(&mut self.settled_at, Instant::now()).elapsed().as_secs_f64();
        for loss in std::mem::take(&mut self.unsettled) {
            let (loss, step) = (f64::from(self.model.ops().download(&loss)?[0]), self.state.step + 1);
            if !loss.is_finite() {
                return Err(diverged(format!("the loss is {loss} at step {step}")));
            }
            let (lr, ends_row, epoch) =
                (self.lr(step - 1), self.ends_row(step), step.div_ceil(self.steps_per_epoch()));
            let (ends_epoch, state) = (step.is_multiple_of(self.steps_per_epoch()), &mut self.state);
            (state.step, state.loss_sum) = (step, state.loss_sum + loss);
            state.recent_losses.push(loss);
            state.recent_losses.drain(..state.recent_losses.len().saturating_sub(RECENT_LOSSES));
            if ends_row {
                let loss = state.loss_sum / (step - state.rows.last().map_or(0, |row| row.step)) as f64;
                state.rows.push(Row { step, epoch, seconds: state.seconds, lr, loss, valid: Metrics::new() });
            }
            if ends_epoch {
                state.loss_sum = 0.0;
            }
        }
        Ok(())
    }

    fn validate(&mut self) -> Result<()> {
        let (metric, metrics) =
            (self.model.problem.metric(), self.model.evaluate(Split::Valid, Depth::Quick)?.metrics);
        // A metric that these examples leave undefined can't stop training, and the last weights count.
        if let Some(&score) = metrics.get(metric) {
            // A perfect score comes early on an easy task, long before the weights are any good.
            let loss_at = |step| self.state.rows.iter().rfind(|row| row.step == step)?.valid.get("loss");
            let is_surer = |best: Best| {
                score == 1.0
                    && best.score == 1.0
                    && loss_at(best.step).zip(metrics.get("loss")).is_some_and(|(old, new)| new < old)
            };
            let improves =
                self.state.best.is_none_or(|best| is_better(metric, score, best.score) || is_surer(best));
            if !self.state.step.is_multiple_of(self.steps_per_epoch()) {
                self.state.ends_best = improves;
            } else if !improves {
                self.state.stale += 1;
            } else {
                self.best = Some(self.finite(self.model.weights.download()?)?.into());
                (self.state.best, self.state.stale) = (Some(Best { step: self.state.step, score }), 0);
            }
        }
        self.state.rows.last_mut().expect("validation follows the end of a row").valid = metrics;
        Ok(())
    }

    fn finite(&self, arrays: Arrays) -> Result<Arrays> {
        match arrays.iter().find(|(_, array)| !array.is_finite()) {
            Some((name, _)) => {
                Err(diverged(format!("`{name}` is no longer finite at step {}", self.state.step)))
            }
            None => Ok(arrays),
        }
    }

    pub fn best_step(&self) -> u64 {
        self.state.best_step()
    }

    pub(super) fn snapshot(&mut self) -> Result<Snapshot> {
        self.settle()?;
        Ok(Snapshot {
            state: self.state.clone(),
            weights: self.finite(self.model.weights.download()?)?,
            optimizer: self.finite(self.optimizer.download(&self.model.weights)?)?,
            best: self
                .best
                .clone()
                .filter(|_| self.state.best.is_some_and(|best| best.step != self.state.step)),
        })
    }

    /// The best weights, unless the present ones count as that.
    pub(super) fn validated(&self) -> Option<&Arrays> {
        self.best.as_deref().filter(|_| !self.state.ends_best)
    }

    /// The median time of the last three quarters of this process's steps.
    pub fn step_ms(&self) -> Option<f64> {
        let mut times: Vec<_> = self.marks.windows(2).map(|ends| 1000.0 * (ends[1] - ends[0])).collect();
        times.drain(..times.len() / 4);
        times.sort_by(f64::total_cmp);
        times.get(times.len() / 2).map(|upper| (upper + times[(times.len() - 1) / 2]) / 2.0)
    }

    /// The model with its best weights.
    pub fn into_best(mut self) -> Result<Model<'a>> {
        self.best
            .iter()
            .filter(|_| !self.state.ends_best)
            .try_for_each(|best| self.model.weights.upload(best))?;
        Ok(self.model)
    }
}

fn diverged(cause: String) -> Error {
    Error::failure(format!("{DIVERGED}: {cause}"))
        .hint("any checkpoint that was written is sound. Train again with a lower `train.lr`, or with `model.norm = \"layer\"`")
}
