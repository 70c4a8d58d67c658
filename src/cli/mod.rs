//! A file per command, and all printing. Results go to standard output, everything else to standard error.

mod check;
mod completions;
mod doctor;
mod embed;
mod eval;
mod explain;
mod export;
mod file;
mod init;
mod log;
mod options;
mod output;
mod picture;
mod predict;
mod progress;
mod report;
mod results;
mod resume;
mod rows;
mod sweep;
mod train;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use options::Global;

use crate::error::{Error, Kind, Result};

/// Trains graph neural networks on your tables, on any NVIDIA GPU or on the CPU.
#[derive(Parser)]
#[command(name = "gnn", version, after_help = "Example:\n  gnn train configs/gat.toml\n  gnn eval")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Check(check::Args),
    Train(train::Args),
    Resume(resume::Args),
    Eval(eval::Args),
    Predict(predict::Args),
    Embed(embed::Args),
    Explain(explain::Args),
    Export(export::Args),
    Report(report::Args),
    Sweep(sweep::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    log::start(&global);
    let Err(error) = run(command, &global) else { return ExitCode::SUCCESS };
    match error.kind {
        Kind::ClosedPipe => {}
        Kind::Signal(_) => log::report("", &error),
        Kind::Input | Kind::Failure => log::report("error: ", &error),
    }
    error.exit_status().into()
}

fn run(command: Command, global: &Global) -> Result<()> {
    // Unless it is handled, a write past `ulimit -f` ends the process without a word.
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, std::sync::Arc::default())
        .map_err(Error::failure)?;
    // This thread is one of the workers, so a small operation never waits for another to wake.
    let threads = rayon::ThreadPoolBuilder::new()
        .num_threads(global.threads.map_or_else(crate::machine::threads, usize::from))
        .use_current_thread();
    threads
        .build_global()
        .map_err(|e| Error::failure(format!("cannot start the threads: {e}")).hint("lower --threads"))?;
    match command {
        Command::Init(args) => init::run(args, global),
        Command::Check(args) => check::run(args, global),
        Command::Train(args) => train::run(args, global),
        Command::Resume(args) => resume::run(args, global),
        Command::Eval(args) => eval::run(args, global),
        Command::Predict(args) => predict::run(args, global),
        Command::Embed(args) => embed::run(args, global),
        Command::Explain(args) => explain::run(args, global),
        Command::Export(args) => export::run(args, global),
        Command::Report(args) => report::run(args, global),
        Command::Sweep(args) => sweep::run(args, global),
        Command::Doctor(args) => doctor::run(args, global),
        Command::Completions(args) => completions::run(args),
    }
}
