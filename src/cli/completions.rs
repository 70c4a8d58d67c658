//! `gnn completions`

use clap::CommandFactory;

use super::Cli;
use super::output::print;
use crate::error::Result;

/// Print the script that lets a shell complete gnn's commands and options
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gnn completions bash > ~/.local/share/bash-completion/completions/gnn")]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<()> {
    // `generate` panics if a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "gnn", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}
