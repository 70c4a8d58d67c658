//! `gnn init`

use std::fs;
use std::path::{Path, PathBuf};

use super::options::Global;
use super::output::{print, print_json};
use crate::config::Config;
use crate::data::guess::guess;
use crate::error::{Error, IoContext, Result};
use crate::text::printable;

macro_rules! bundled {
    ($($path:literal),*) => {
        [$(($path, include_str!(concat!("../../", $path)))),*]
    };
}

/// The config comes first.
const EXAMPLE: [(&str, &str); 5] = bundled!(
    "configs/gat.toml",
    "data/packages/package.csv",
    "data/packages/depends.csv",
    "data/packages/recommends.csv",
    "data/packages/suggests.csv"
);

/// Look at your tables and write a config for them
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  gnn init users.csv ratings.csv\n  gnn init my-data/ --output my.toml\n  gnn init --example"
)]
pub struct Args {
    /// Tables, .npy matrices, or a folder of them or in another tool's layout
    #[arg(value_name = "PATH", required_unless_present = "example")]
    paths: Vec<PathBuf>,
    /// The config to write
    #[arg(short, long, value_name = "CONFIG", default_value = "gnn.toml")]
    output: PathBuf,
    /// Write the bundled example, configs/gat.toml and its data, into the current folder
    #[arg(long, conflicts_with_all = ["paths", "output"])]
    example: bool,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    if args.example {
        return example(global);
    }
    let output = &args.output;
    if output.symlink_metadata().is_ok() {
        return Err(taken(output).hint("name another file with --output, or remove this one"));
    }
    let draft = guess(&args.paths)?;
    let text =
        draft.render(output.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")));
    create(output, &text)?;
    if !global.json {
        print(text.lines().map(printable).collect::<Vec<_>>().join("\n"))?;
    }
    tracing::info!("wrote {}", output.display());
    // A guess that does not load stays on disk, since a line or two usually mends it.
    super::train::load(Config::load(output, &[])?)?;
    finish(output, &draft.notes.iter().map(|(_, note)| note.as_str()).collect::<Vec<_>>(), global)
}

fn example(global: &Global) -> Result<()> {
    let files = EXAMPLE.map(|(path, text)| (Path::new(path), text));
    let is_there = |&(path, text): &(&Path, &str)| fs::read(path).is_ok_and(|found| found == text.as_bytes());
    let missing: Vec<_> = files.into_iter().filter(|file| !is_there(file)).collect();
    if let Some((path, _)) = missing.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(taken(path).hint("run `gnn init --example` in another folder"));
    }
    for (path, text) in missing {
        create(path, text)?;
        tracing::info!("wrote {}", path.display());
    }
    finish(files[0].0, &[], global)
}

fn taken(path: &Path) -> Error {
    Error::input("it exists already, and `gnn init` never overwrites").in_file(path)
}

fn create(path: &Path, text: &str) -> Result<()> {
    path.parent().into_iter().try_for_each(|folder| fs::create_dir_all(folder).writing(folder))?;
    crate::run::files::write_synced(path, &[text.as_bytes()])
}

fn finish(config: &Path, guesses: &[&str], global: &Global) -> Result<()> {
    if global.json {
        return print_json(&serde_json::json!({ "config": config.to_string_lossy(), "guesses": guesses }));
    }
    tracing::info!(
        "next: `gnn check {0}` describes the graph, and `gnn train {0}` trains on it",
        config.display()
    );
    Ok(())
}
