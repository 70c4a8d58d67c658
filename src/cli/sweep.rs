//! `gnn sweep`

use std::path::PathBuf;

use super::log;
use super::options::{Global, Setup};
use super::output::{Table, print, print_json};
use super::progress::Progress;
use super::results::comparison;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::run::Run;
use crate::sweep::{Journal, Results, Search, Site};
use crate::text::printable;

/// trials.csv has the rest.
const MOST_ROWS: usize = 20;

/// Search the config's [sweep] table on the validation split, and write the winning config
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  gnn sweep configs/gat.toml --set 'sweep.train.lr=[0.003, 0.01]' --out runs/search"
)]
pub struct Args {
    /// A config with a [sweep] table
    config: PathBuf,
    /// The sweep's folder [default: runs/NAME-sweep-HASH, which the same command continues]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Continue the sweep in --out, or start it if there is none
    #[arg(long, requires = "out")]
    resume: bool,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let config = Config::load(&args.config, &args.setup.overrides)?;
    let sweep = config.read_sweep()?.ok_or_else(|| {
        Error::input("there is no [sweep] table")
            .in_file(&args.config)
            .hint("add one, with lines such as \"train.lr\" = [0.001, 0.01]")
    })?;
    let mut set = args.setup.overrides.iter().filter_map(|assignment| assignment.split('=').next());
    if let Some(key) = set.find(|key| sweep.axes.contains_key(key.trim())) {
        return Err(Error::input(format!("--set {key} has no effect, as [sweep] searches that key"))
            .hint("remove one of the two"));
    }
    args.out.iter().try_for_each(|folder| Journal::check_folder(folder, args.resume))?;
    let (ops, mut search) = (args.setup.backend(&config)?, Search::new(&config, sweep)?);

    let folder = args.out.clone().unwrap_or_else(|| search.default_folder(&args.config));
    let run = Run::claim(&folder)?;
    Journal::check_folder(&folder, args.resume || args.out.is_none())?;
    search.continue_in(&run)?;
    log::keep_in(&run)?;
    let results =
        search.run(&mut Site { run: &run, ops: &ops, watcher: &mut Progress::without_last_line(global) })?;
    if global.json { print_json(&results) } else { print_results(&results) }
}

fn print_results(results: &Results) -> Result<()> {
    let (mut table, winner) = (Table::default(), &results.trials[0]);
    let figures = [format!("valid {}", results.metric), "std".into(), "seeds".into(), "status".into()];
    table.row(["trial".into()].into_iter().chain(winner.settings.keys().cloned()).chain(figures));
    for own in results.trials.iter().take(MOST_ROWS) {
        let scores =
            [own.valid, own.valid_std].map(|score| score.map_or("-".into(), |score| format!("{score:.4}")));
        let rest = [own.scores.len().to_string(), own.status.to_string()];
        table.row([own.trial.to_string()].into_iter().chain(own.values()).chain(scores).chain(rest));
    }
    print(table)?;
    if results.trials.len() > MOST_ROWS {
        print(format!("and {} more, in trials.csv", results.trials.len() - MOST_ROWS))?;
    }
    if let Some(test) = &results.nested_test {
        print(format!("\n{}", comparison(&[("nested test".into(), test)], &Default::default())))?;
        print(
            "Each fold chose alone for this score. Report it, not the winner's own: that was chosen over all folds.",
        )?;
    }
    let config = printable(&results.config.to_string_lossy());
    print(format!("\ntrial {} wins; train it with `gnn train {config}`", winner.trial))
}
