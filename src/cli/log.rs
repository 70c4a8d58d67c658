//! The log: standard error, and a run's train.log.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::Write;
use std::sync::{LazyLock, Mutex};

use indicatif::MultiProgress;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::Global;
use crate::error::{Error, IoContext, Result};
use crate::run::{LOG, Run};
use crate::text::printable;

/// Lines are printed above these bars.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// A run's log file, and the lines that were logged before there was one.
static RECORD: Mutex<(Option<File>, String)> = Mutex::new((None, String::new()));

struct Lines {
    shown: Level,
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let level = *event.metadata().level();
        let mut line = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| write!(line, "{value:?}").unwrap_or(()));
        crate::cache::notes::hear(level, &line);
        let line = printable(&if level <= Level::WARN { format!("warning: {line}") } else { line });
        record(&line);
        if level <= self.shown {
            show(&line);
        }
    }
}

pub fn start(global: &Global) {
    let shown = match (global.quiet, global.verbose) {
        (true, _) => Level::WARN,
        (_, true) => Level::DEBUG,
        _ => Level::INFO,
    };
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), shown.max(Level::INFO));
    tracing_subscriber::registry().with(Lines { shown }).with(ours).init();
}

/// From now on the log also goes to the run's file, starting with what was logged so far.
pub fn keep_in(run: &Run) -> Result<()> {
    let path = run.folder.join(LOG);
    let mut file = File::options().create(true).append(true).open(&path).writing(&path)?;
    let mut record = RECORD.lock().expect("no holder panics");
    file.write_all(std::mem::take(&mut record.1).as_bytes()).writing(&path)?;
    record.0 = Some(file);
    Ok(())
}

/// Writes a line to the log file alone.
pub fn record(line: &str) {
    let line = format!("{:.0} {line}\n", jiff::Timestamp::now());
    match &mut *RECORD.lock().expect("no holder panics") {
        // Training matters more than its log, and a full disk shows at the next checkpoint.
        (Some(file), _) => file.write_all(line.as_bytes()).unwrap_or(()),
        (None, early) => early.push_str(&line),
    }
}

fn show(line: &str) {
    BARS.suspend(|| writeln!(std::io::stderr(), "{line}").unwrap_or(()));
}

pub fn report(prefix: &str, error: &Error) {
    let first = Error { hint: None, ..error.clone() };
    for line in
        [format!("{prefix}{first}")].into_iter().chain(error.hint.iter().map(|hint| format!("hint: {hint}")))
    {
        let line = printable(&line);
        record(&line);
        show(&line);
    }
}
