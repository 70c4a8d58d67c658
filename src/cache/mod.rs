//! Keeps what loading a large graph worked out, so that the next start can read it back.
//!
//! Invariant: an entry is named by a hash of all that it was worked out from, this program included, and
//! no byte of it is used before its checksum is. So the cache changes only how long a start takes.

mod checked;
pub mod fields;
mod folder;
pub mod notes;

use std::fs::File;
use std::hash::Hash;
use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering};

use borsh::{BorshDeserialize, BorshSerialize};
pub(crate) use fields::stored;
pub use folder::Folder;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::error::Result;

/// The place of one value in the cache.
#[derive(Clone, Debug)]
pub struct Entry {
    folder: Folder,
    key: u128,
    /// Whether the value was read from there.
    was_found: bool,
}

/// Writes entries, on a thread of its own.
pub struct Writer<'a> {
    /// They do not make way for one another.
    entries: &'a [&'a Entry],
    is_cancelled: &'a AtomicBool,
}

impl Entry {
    /// The entry for a value that this build of gnn works out from `inputs`.
    pub fn new(folder: Folder, inputs: impl Hash) -> io::Result<Self> {
        // This is the running program even if a newer one has taken its place.
        let mut program = File::open("/proc/self/exe").or_else(|_| File::open(std::env::current_exe()?))?;
        let mut build = Vec::new();
        program.read_to_end(&mut build)?;
        Ok(Self { folder, key: xxh3_128(&build), was_found: false }.then(inputs))
    }

    /// The entry for a value that follows from this one's and from `inputs`.
    pub fn then(&self, inputs: impl Hash) -> Self {
        let mut hasher = Xxh3::new();
        (self.key, inputs).hash(&mut hasher);
        Self { folder: self.folder.clone(), key: hasher.digest128(), was_found: false }
    }

    pub fn was_found(&self) -> bool {
        self.was_found
    }

    /// The value, if it is there, whole and `wanted`.
    pub fn read<T: BorshDeserialize>(&mut self, wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        let path = self.folder.path_of(self.key);
        let value =
            checked::Reader::open(&path, self.key).and_then(|mut reader| borsh::from_reader(&mut reader));
        let value = value.inspect_err(|e| tracing::debug!("nothing to use in {}: {e}", path.display()));
        let value = value.ok().filter(wanted)?;
        self.folder.mark_used(self.key);
        self.was_found = true;
        Some(value)
    }
}

/// The value in `entry`, if there is an entry and it holds one, or else what `make` gives.
pub fn read_or<T: BorshDeserialize>(
    entry: &mut Option<Entry>,
    make: impl FnOnce() -> Result<T>,
) -> Result<T> {
    entry.as_mut().and_then(|entry| entry.read(|_| true)).map_or_else(make, Ok)
}

/// Does `work` while another thread does `write`, which is waited for unless the work fails or is stopped.
pub fn write_during<T>(
    entries: &[&Entry],
    write: impl FnOnce(&Writer) -> io::Result<()> + Send,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if entries.iter().all(|entry| entry.was_found) {
        return work();
    }
    let writer = Writer { entries, is_cancelled: &AtomicBool::new(false) };
    let write = || match write(&writer) {
        Ok(()) => tracing::debug!("wrote the cache"),
        Err(_) if writer.is_cancelled.load(Ordering::Relaxed) => {}
        Err(e) => tracing::info!(
            "the next start will load afresh, as {} can't keep this one: {e}",
            entries[0].folder
        ),
    };
    std::thread::scope(|scope| {
        // Without a thread there is no cache, which is no reason to stop.
        let _ = std::thread::Builder::new().spawn_scoped(scope, write);
        work().inspect_err(|_| writer.is_cancelled.store(true, Ordering::Relaxed))
    })
}

impl Writer<'_> {
    /// Puts `value` in `entry`, unless it came from there.
    pub fn write(&self, entry: &Entry, value: &impl BorshSerialize) -> io::Result<()> {
        if entry.was_found {
            return Ok(());
        }
        let spared: Vec<_> = self.entries.iter().map(|entry| entry.key).collect();
        entry.folder.add(entry.key, borsh::object_length(value)? as u64, &spared, |file| {
            let mut writer = checked::Writer::new(file, entry.key, self.is_cancelled);
            value.serialize(&mut writer)?;
            writer.finish()
        })
    }
}
