//! A run's folder: its config, checkpoints, metrics and summary.

mod checkpoint;
pub mod files;
mod history;
mod identity;
mod learned;
pub mod sealed;
mod summary;
mod tensorboard;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub use checkpoint::{Best, Checkpoint, State};
use files::LOCK;
pub use history::{METRICS, Row};
pub use identity::RESUMABLE;
pub use learned::{CALIBRATION, name_of, problem};
pub use summary::{Folds, SUMMARY, Summary};

use crate::error::{Error, IoContext, Result};

/// Where runs go by default.
pub const RUNS: &str = "runs";
pub const LOG: &str = "train.log";
pub const CONFIG: &str = "config.toml";

pub struct Run {
    pub folder: PathBuf,
    /// Held while this process may write. The system lets go of it however the process ends.
    lock: Option<File>,
}

impl Run {
    pub fn exists(folder: &Path) -> bool {
        folder.join(CONFIG).is_file() && folder.join(identity::IDENTITY).is_file()
    }

    /// For reading. An exported model opens as a run with no tables and no checkpoint.
    pub fn open(folder: &Path) -> Result<Self> {
        if crate::task::Learned::is_in(folder) {
            sealed::Sealed::open_foreign(folder)?;
        } else if !Self::exists(folder) {
            return Err(Error::input("there is no run here")
                .in_file(folder)
                .hint("name a folder that `gnn train` wrote"));
        }
        Ok(Self { folder: folder.into(), lock: None })
    }

    /// The run under [`RUNS`] that was last trained.
    pub fn newest() -> Result<Self> {
        let folders = fs::read_dir(RUNS)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| Self::exists(path));
        let trained = |folder: &PathBuf| {
            [LOG, CONFIG]
                .map(|name| folder.join(name).metadata().and_then(|file| file.modified()).ok())
                .into_iter()
                .max()
        };
        let newest = folders.max_by_key(|folder| (trained(folder), folder.clone()));
        Self::open(&newest.ok_or_else(|| {
            Error::input(format!("there is no run under {RUNS}/"))
                .hint("name the run's folder, or start one with `gnn train CONFIG`")
        })?)
    }

    /// Refuses a folder that holds more than a run leaves when it is killed as it starts.
    pub fn check_vacant(folder: &Path) -> Result<()> {
        if Self::exists(folder) {
            return Err(Error::input("there is a run here already")
                .in_file(folder)
                .hint("add --resume to continue it, or name another --out"));
        }
        let names: Vec<_> =
            fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
        let is_ours = |name: &str| {
            [LOCK, identity::IDENTITY, learned::ORIGIN].contains(&name.trim_end_matches(".tmp"))
                || name == "config.toml.tmp"
        };
        let is_leftover = names.iter().any(|name| name == LOCK)
            && names.iter().all(|name| name.to_str().is_some_and(is_ours));
        if folder.is_file() || !names.is_empty() && !is_leftover {
            return Err(Error::input("this is not an empty folder")
                .in_file(folder)
                .hint("name a new or empty folder with --out"));
        }
        Ok(())
    }

    /// For writing, with the folder made if need be.
    pub fn claim(folder: &Path) -> Result<Self> {
        let lock = files::lock(folder, "another gnn is training this run")?;
        Ok(Self { folder: folder.into(), lock: Some(lock) })
    }

    /// The same folder without the claim, for a thread that works for this one.
    pub fn unclaimed(&self) -> Self {
        Self { folder: self.folder.clone(), lock: None }
    }

    /// A new `runs/NAME-TIME`, named after the config's file.
    pub fn claim_new(config: &Path) -> Result<Self> {
        let stem = config.file_stem().unwrap_or_default().to_string_lossy();
        let name = format!("{stem}-{}", jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S"));
        fs::create_dir_all(RUNS).writing(Path::new(RUNS))?;
        for attempt in 1.. {
            let folder =
                Path::new(RUNS).join(if attempt == 1 { name.clone() } else { format!("{name}-{attempt}") });
            match fs::create_dir(&folder) {
                Err(e) if e.kind() == std::io::ErrorKind::AlreadyExists => {}
                made => return made.writing(&folder).and_then(|()| Self::claim(&folder)),
            }
        }
        unreachable!("the attempts do not end")
    }

    /// Whether this process may write to the run.
    pub fn is_claimed(&self) -> bool {
        self.lock.is_some()
    }

    /// Where fold `fold` of a cross-validation is trained.
    pub fn fold_folder(&self, fold: u32) -> PathBuf {
        self.folder.join(format!("fold-{fold}"))
    }
}
