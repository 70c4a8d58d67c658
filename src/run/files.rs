//! Writing so that a kill or a power cut leaves either the old file or the whole new one.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, IoContext, Result};

/// The version of everything in a run's folder. A change to any of it needs a new one, and a migration.
pub const FORMAT_VERSION: u32 = 1;

pub(super) const LOCK: &str = ".lock";

/// Makes `folder` this process's to write in, until the result is dropped or the process ends, however it does.
pub fn lock(folder: &Path, if_taken: &str) -> Result<File> {
    let path = folder.join(LOCK);
    fs::create_dir_all(folder).writing(folder)?;
    let lock = File::options().create(true).append(true).open(&path).writing(&path)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            return Err(Error::failure(if_taken).in_file(folder).hint("wait for it, or stop it first"));
        }
        // Some cluster file systems have no locks, which is no reason not to work there.
        Err(TryLockError::Error(e)) => {
            tracing::warn!("{}: cannot lock it, so start no second gnn on it: {e}", folder.display())
        }
        Ok(()) => {}
    }
    Ok(lock)
}

/// Writes a new file through to the disk, or leaves none.
pub fn write_synced(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let mut file = File::create_new(path).writing(path)?;
    let written = parts.iter().try_for_each(|part| file.write_all(part)).and_then(|()| file.sync_all());
    written.inspect_err(|_| drop(fs::remove_file(path))).writing(path)
}

pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_added_extension("tmp");
    remove(&draft)?;
    write_synced(&draft, &[bytes])?;
    rename(&draft, path)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).writing(to)?;
    sync_folder(to.parent().unwrap_or(Path::new(".")));
    Ok(())
}

/// Makes a folder's entries last. Not every file system can, and then there is nothing more to do.
pub fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

pub fn remove(path: &Path) -> Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(e) if e.kind() == std::io::ErrorKind::NotFound => Ok(()),
        result => result.writing(path),
    }
}

/// `value` as a JSON object that starts with the format version.
pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format_version: u32,
        #[serde(flatten)]
        value: &'a T,
    }
    let json = serde_json::to_string_pretty(&Versioned { format_version: FORMAT_VERSION, value });
    (json.expect("its keys are text") + "\n").into_bytes()
}

pub fn from_json<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Version {
        format_version: u32,
    }
    let damaged = |e: serde_json::Error| {
        Error::input(format!("it is damaged: {e}"))
            .at(path, e.line().max(1) as u64)
            .hint("restore it from a copy, or train again")
    };
    let version = serde_json::from_slice::<Version>(bytes).map_err(damaged)?.format_version;
    if version != FORMAT_VERSION {
        return Err(Error::input(format!(
            "it has format version {version}, and this gnn reads up to {FORMAT_VERSION}"
        ))
        .in_file(path)
        .hint("upgrade gnn"));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}

/// A whole file, unless it could not fit.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let length = path.metadata().reading(path)?.len();
    crate::machine::require(length, || "reading it".into()).map_err(|e| e.in_file(path))?;
    fs::read(path).reading(path)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    from_json(path, &read(path)?)
}
