//! `gnn report`

use std::path::{Path, PathBuf};

use super::options::{Global, Setup, find_run};
use super::output::{print, print_json, printable};
use crate::error::{Error, IoContext, Result};
use crate::report::{self, Map, Subject};
use crate::run::{RUNS, Run};

/// Write an offline HTML page of a run's results, or a comparison of several runs
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  gnn report runs/first\n  gnn report runs/first runs/second --output both.html"
)]
pub struct Args {
    /// The runs' folders [default: the newest under runs/]
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// [default: report.html in the run, or runs/comparison.html]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let (page, default) = match &args.runs[..] {
        [] | [_] => single(find_run(args.runs.first().map(PathBuf::as_path))?, &args.setup)?,
        several => (comparison(several, &args.setup)?, Path::new(RUNS).join("comparison.html")),
    };
    let path = args.output.unwrap_or(default);
    path.parent()
        .iter()
        .try_for_each(std::fs::create_dir_all)
        .and_then(|()| std::fs::write(&path, page))
        .writing(&path)?;
    let path = path.to_string_lossy();
    if global.json { print_json(&serde_json::json!({ "report": path })) } else { print(printable(&path)) }
}

fn single(run: Run, setup: &Setup) -> Result<(String, PathBuf)> {
    let subject = Subject::read(run, &setup.overrides)?;
    subject.run.check_settings(&subject.config, &["device"])?;
    // A device that the command line names has to be there. The run's own may be on another machine.
    let ops = if setup.device.is_some() {
        Ok(setup.backend(&subject.config)?)
    } else {
        setup.backend(&subject.config)
    };
    let map = ops.and_then(|ops| Map::new(&subject, &setup.overrides, &ops));
    if let Err(error) = &map {
        tracing::warn!("the page has no map: {}", Error { hint: None, ..error.clone() });
    }
    Ok((report::single(&subject, &map), subject.run.folder.join("report.html")))
}

fn comparison(folders: &[PathBuf], setup: &Setup) -> Result<String> {
    if setup.device.is_some() || !setup.overrides.is_empty() {
        return Err(Error::input("--device and --set have no effect on a comparison, which runs no model")
            .hint("remove them"));
    }
    let subjects = folders.iter().map(|folder| Subject::read(Run::open(folder)?, &[]));
    Ok(report::comparison(&subjects.collect::<Result<Vec<_>>>()?))
}
