//! `gnn resume`

use std::path::PathBuf;

use super::options::{Global, Setup, find_run};
use super::train::{load, train};
use crate::error::Result;
use crate::run::{RESUMABLE, Run};
use crate::train::Memory;

/// Continue a run from its last checkpoint
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gnn resume runs/first --device cuda --set train.epochs=200")]
pub struct Args {
    /// The run's folder [default: the newest under runs/]
    run: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let run = find_run(args.run.as_deref())?;
    run.refuse_export()?;
    let run = Run::claim(&run.folder)?;
    let (old, mut config) = (run.config(&[])?.train, run.config(&args.setup.overrides)?);
    run.check_settings(&config, RESUMABLE)?;
    // A new length replaces the old one, even if that was given by the other key.
    let new = &mut config.train;
    match (new.epochs != old.epochs, new.max_steps != old.max_steps) {
        (true, false) => new.max_steps = None,
        (false, true) => new.epochs = None,
        _ => {}
    }
    let (length, ops) = ((new.epochs, new.max_steps), args.setup.backend(&config)?);
    let mut problem = load(config)?;
    (problem.config.train.epochs, problem.config.train.max_steps) = length;
    run.check_data(&problem.data)?;
    Memory::check(&problem, &*ops)?;
    problem.free_spare_edges();
    train(&problem, &ops, &run, global)
}
