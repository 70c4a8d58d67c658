//! Training's progress: a bar on a terminal, and plain lines elsewhere.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::{Global, log};
use crate::train::{Trainer, Watcher};

const LINE_EVERY: Duration = Duration::from_secs(5);
const BAR_EVERY: Duration = Duration::from_millis(100);

pub struct Progress {
    draws: bool,
    logs_end: bool,
    bar: Option<ProgressBar>,
    /// When this process's first step ended, and its number.
    first: Option<(Instant, u64)>,
    drawn: Instant,
    logged: Instant,
}

impl Progress {
    pub fn new(global: &Global) -> Self {
        let draws = !global.quiet && std::io::stderr().is_terminal();
        Self { draws, logs_end: true, bar: None, first: None, drawn: Instant::now(), logged: Instant::now() }
    }

    /// For many short trainings, each of which gets a line from its caller.
    pub fn without_last_line(global: &Global) -> Self {
        Self { logs_end: false, ..Self::new(global) }
    }
}

impl Watcher for Progress {
    fn stepped(&mut self, trainer: &Trainer) {
        let (step, total, state) = (trainer.steps_taken(), trainer.total_steps(), &trainer.state);
        let (start, first) = *self.first.get_or_insert((Instant::now(), step));
        let (draws, logs) = (
            self.draws && self.drawn.elapsed() >= BAR_EVERY,
            self.logged.elapsed() >= LINE_EVERY || self.logs_end && trainer.is_done(),
        );
        if !draws && !logs {
            return;
        }
        let mut parts = vec![format!("epoch {}", step.div_ceil(trainer.steps_per_epoch()))];
        parts.extend(state.recent_losses.last().map(|loss| format!("loss {loss:.4}")));
        parts.extend(
            state.best.map(|best| format!("best {} {:.4}", trainer.model.problem.metric(), best.score)),
        );
        if step > first {
            let rate = (step - first) as f64 / start.elapsed().as_secs_f64();
            let left =
                Duration::try_from_secs_f64((total - step) as f64 / rate).ok().filter(|_| !trainer.is_done());
            parts.push(format!("{rate:.1} steps/s"));
            parts.extend(left.map(|left| format!("{:#} left", HumanDuration(left))));
        }
        let message = parts.join(", ");
        if logs {
            self.logged = Instant::now();
            let line = format!("step {step}/{total}: {message}");
            if self.draws { log::record(&line) } else { tracing::info!("{line}") }
        }
        if draws {
            self.drawn = Instant::now();
            let style = || {
                ProgressStyle::with_template("{bar:10} {percent:>3}% {wide_msg}")
                    .expect("the template is valid")
            };
            let bar =
                self.bar.get_or_insert_with(|| log::BARS.add(ProgressBar::new(total).with_style(style())));
            bar.set_position(step);
            bar.set_message(message);
        }
    }

    fn ended(&mut self) {
        (self.first, self.logged) = (None, Instant::now());
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }
}
