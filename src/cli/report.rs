//! `gnn report`

use std::path::{Path, PathBuf};

use super::file::{Output, extension};
use super::options::{Global, Setup, find_run};
use super::output::{print, print_json};
use crate::error::{Error, Result};
use crate::report::{self, Map, Subject};
use crate::run::RUNS;
use crate::text::printable;

/// Write an offline HTML page of a run's results, or a comparison of several runs
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  gnn report runs/first\n  gnn report runs/first runs/second --output both.html"
)]
pub struct Args {
    /// Runs' folders or exported models [default: the newest under runs/]
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// An .html file [default: report.html in the run, or runs/comparison.html]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let Args { mut runs, output, setup } = args;
    if runs.is_empty() {
        runs.push(find_run(None)?.folder);
    }
    if runs.len() > 1 && (setup.device.is_some() || !setup.overrides.is_empty()) {
        return Err(Error::input("--device and --set have no effect on a comparison, which runs no model")
            .hint("remove them"));
    }
    let mut subjects =
        runs.iter().map(|folder| Subject::read(folder, &setup.overrides)).collect::<Result<Vec<_>>>()?;
    let path = output.unwrap_or_else(|| match &runs[..] {
        [run] => run.join("report.html"),
        _ => Path::new(RUNS).join("comparison.html"),
    });
    // It also keeps a slip from overwriting a table or a config.
    if !["html", "htm"].contains(&&*extension(Some(&path))) {
        return Err(Error::input("the report is HTML").in_file(&path).hint("end its name with .html"));
    }
    let page = match &mut subjects[..] {
        [subject] => single(subject, &setup)?,
        several => report::comparison(several),
    };
    Output::save(&path, page.as_bytes())?;
    let path = path.to_string_lossy();
    if global.json { print_json(&serde_json::json!({ "report": path })) } else { print(printable(&path)) }
}

fn single(subject: &mut Subject, setup: &Setup) -> Result<String> {
    let map = match setup.backend(&subject.config) {
        // The run's own device may be on another machine, but one that the command line names has to be here.
        Err(error) if setup.device.is_some() => return Err(error),
        ops => ops.and_then(|ops| Map::new(subject, &setup.overrides, ops)),
    };
    if let Err(error) = &map {
        tracing::warn!("the page has no map: {}", Error { hint: None, ..error.clone() });
    }
    Ok(report::single(subject, &map))
}
