//! The options that several commands share.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::config::{Config, Device};
use crate::error::Result;
use crate::ops::{self, Backend};
use crate::run::Run;
use crate::serve::{Need, Trained};

#[derive(clap::Args)]
#[command(next_help_heading = "General options")]
pub struct Global {
    /// CPU threads [default: all that this process or its job may use]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Show no progress, only results and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Show more of what is going on
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

#[derive(clap::Args)]
pub struct Setup {
    /// auto, cpu, cuda, cuda:N or burn [default: the config's]
    #[arg(long)]
    pub device: Option<Device>,
    /// Override a config key, as in --set train.lr=0.01 (repeatable)
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub overrides: Vec<String>,
}

impl Setup {
    /// `--device` is not written to a run's config, so that the run can move to another machine.
    pub fn backend(&self, config: &Config) -> Result<Rc<dyn Backend>> {
        ops::device::open(self.device.unwrap_or(config.device))
    }
}

/// A trained model, and the tables to use it on.
#[derive(clap::Args)]
pub struct Serving {
    /// A run's folder or an exported model [default: the newest under runs/]
    pub run: Option<PathBuf>,
    /// Use the tables of this config in place of the model's own
    #[arg(long, value_name = "CONFIG")]
    data: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
}

impl Serving {
    pub fn folder(&self) -> Result<PathBuf> {
        self.run.clone().map_or_else(|| Ok(find_run(None)?.folder), Ok)
    }

    pub fn open(&self, need: Need) -> Result<(Trained, Rc<dyn Backend>)> {
        let overrides = &self.setup.overrides[..];
        let mut trained = Trained::open(&self.folder()?, self.data.as_deref(), overrides, need)?;
        let ops = self.setup.backend(&trained.config)?;
        if need != Need::Vectors {
            trained.calibrate(&ops, if self.data.is_none() { overrides } else { &[] });
        }
        Ok((trained, ops))
    }
}

/// The named run, or else the newest.
pub fn find_run(folder: Option<&Path>) -> Result<Run> {
    let Some(folder) = folder else {
        return Run::newest().inspect(|run| tracing::info!("using the newest run, {}", run.folder.display()));
    };
    Run::open(folder)
}
