//! Where the entries lie, and which make way for new ones.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::SystemTime;
use std::{env, fmt, io};

use etcetera::BaseStrategy;

use crate::error::{Error, Result};

/// No file without one of these endings is ever removed.
const ENTRY: &str = "gnn-cache";
const DRAFT: &str = "gnn-draft";

#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    most_bytes: u64,
}

/// The size in the environment variable `name`, in bytes.
fn megabytes(name: &str, default: u64) -> Result<u64> {
    let Some(text) = env::var_os(name).filter(|text| !text.is_empty()) else { return Ok(default << 20) };
    let number = text.to_str().and_then(|text| text.trim().parse::<u64>().ok());
    number.map(|number| number.saturating_mul(1 << 20)).ok_or_else(|| {
        Error::input(format!("{name} is {text:?}"))
            .hint(format!("set it to a whole number, such as {default}"))
    })
}

impl Folder {
    /// The cache for tables of this many `bytes`, unless it is off or they load in a moment anyway.
    pub fn for_tables(bytes: u64) -> Result<Option<Self>> {
        let (least, most_bytes) =
            (megabytes("GNN_CACHE_MIN_MB", 256)?, megabytes("GNN_CACHE_MAX_MB", 32_768)?);
        let path = match env::var_os("GNN_CACHE").filter(|path| !path.is_empty()) {
            Some(path) => (path != "off").then(|| path.into()),
            None => etcetera::choose_base_strategy().ok().map(|folders| folders.cache_dir().join("gnn")),
        };
        Ok(path.filter(|_| bytes >= least).map(|path| Self { path, most_bytes }))
    }

    pub(super) fn path_of(&self, key: u128) -> PathBuf {
        self.path.join(format!("{key:032x}.{ENTRY}"))
    }

    pub(super) fn mark_used(&self, key: u128) {
        // A cache that can only be read is still of use.
        let _ = File::open(self.path_of(key)).and_then(|file| file.set_modified(SystemTime::now()));
    }

    /// Adds an entry of about `size` bytes, which appears only once it is whole. It removes none of the `spared`.
    pub(super) fn add(
        &self,
        key: u128,
        size: u64,
        spared: &[u128],
        write: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        let lock = File::options().create(true).append(true).open(self.path.join("gnn-lock"))?;
        lock.try_lock().map_err(|e| match e {
            TryLockError::WouldBlock => io::Error::other("another process is writing there"),
            TryLockError::Error(e) => e,
        })?;
        self.make_room(size, spared)?;
        // Only its owner may read it, whatever the tables allow.
        let draft = tempfile::Builder::new().suffix(&format!(".{DRAFT}")).tempfile_in(&self.path)?;
        write(draft.as_file())?;
        draft.persist(self.path_of(key))?;
        Ok(())
    }

    /// Removes the entries that were used longest ago, and what killed writers left.
    fn make_room(&self, size: u64, spared: &[u128]) -> io::Result<()> {
        let (mut others, mut used) = (Vec::new(), 0);
        for file in self.path.read_dir()?.flatten() {
            let (path, Ok(facts)) = (file.path(), file.metadata()) else { continue };
            if path.extension() == Some(DRAFT.as_ref()) {
                fs::remove_file(path)?;
            } else if path.extension() == Some(ENTRY.as_ref()) {
                used += facts.len();
                if spared.iter().all(|&key| self.path_of(key) != path) {
                    others.push((facts.modified()?, facts.len(), path));
                }
            }
        }
        // A full disk would cost a run its checkpoints.
        let limit = self.most_bytes.min((used + fs4::available_space(&self.path)?) / 2);
        let needed = used - others.iter().map(|other| other.1).sum::<u64>() + size;
        if needed > limit {
            return Err(io::Error::other(
                "it would take more than GNN_CACHE_MAX_MB, or half of the free space",
            ));
        }
        others.sort();
        for (_, length, path) in others {
            if used + size > limit {
                fs::remove_file(path)?;
                used -= length;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the cache in {}", self.path.display())
    }
}
