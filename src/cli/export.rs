//! `gnn export`

use std::path::{Path, PathBuf};

use super::options::{Global, Serving};
use super::output::{print, print_json};
use crate::error::Result;
use crate::run::name_of;
use crate::serve::{Need, Trained};
use crate::text::printable;

const MODELS: &str = "models";

/// Write a model that works without its run and its tables
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gnn export runs/first\n  gnn predict models/first --src vlc")]
pub struct Args {
    #[command(flatten)]
    serving: Serving,
    /// A new or empty folder [default: models/ and the run's name]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(Args { mut serving, out }: Args, global: &Global) -> Result<()> {
    let source = serving.folder()?;
    let out = out.unwrap_or_else(|| Path::new(MODELS).join(name_of(&source)));
    Trained::check_vacant(&out)?;
    serving.run = Some(source);
    let (trained, ops) = serving.open(Need::Everything)?;
    trained.export(&out, ops)?;
    let out = out.to_string_lossy();
    if global.json { print_json(&serde_json::json!({"model": out})) } else { print(printable(&out)) }
}
