//! A folder of files with their checksums, which appears whole or not at all.

use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use safetensors::tensor::{Metadata, TensorInfo, TensorView};
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files::{self, FORMAT_VERSION};
use crate::error::{Error, IoContext, Result};
use crate::nn::{Array, Arrays};

pub(super) const MANIFEST: &str = "checksums.json";

#[derive(Default, Deserialize, Serialize)]
struct Manifest {
    xxh3: IndexMap<String, String>,
}

fn checksum(parts: &[&[u8]]) -> String {
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    parts.iter().for_each(|part| hasher.update(part));
    format!("{:016x}", hasher.digest())
}

/// A sealed folder being written, beside where it will go.
pub struct Draft {
    folder: PathBuf,
    manifest: Manifest,
}

impl Draft {
    pub fn new(destination: &Path) -> Result<Self> {
        let folder = destination.with_added_extension("tmp");
        files::remove(&folder)?;
        fs::create_dir_all(&folder).writing(&folder)?;
        Ok(Self { folder, manifest: Manifest::default() })
    }

    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.add_parts(name, &[bytes])
    }

    /// It uses no other thread, since a checkpoint is written while they all train.
    fn add_parts(&mut self, name: &str, parts: &[&[u8]]) -> Result<()> {
        self.manifest.xxh3.insert(name.into(), checksum(parts));
        files::write_synced(&self.folder.join(name), parts)
    }

    /// The bytes of `safetensors::serialize`, without its copy of every array.
    pub fn add_arrays(&mut self, name: &str, arrays: &Arrays) -> Result<()> {
        let mut sorted: Vec<_> = arrays.iter().collect();
        sorted.sort_by_key(|(name, _)| *name);
        let places = sorted.iter().scan(0, |end, (name, array)| {
            let start = std::mem::replace(end, *end + size_of_val(&array.values[..]));
            let place =
                TensorInfo { dtype: Dtype::F32, shape: array.shape.into(), data_offsets: (start, *end) };
            Some((name.to_string(), place))
        });
        // A single entry, as the order of several would vary from run to run.
        let version = [("format_version".into(), FORMAT_VERSION.to_string())].into();
        let header = Metadata::new(Some(version), places.collect()).map_err(Error::failure)?;
        let mut header = serde_json::to_vec(&header).map_err(Error::failure)?;
        header.resize(header.len().next_multiple_of(8), b' ');
        let length = (header.len() as u64).to_le_bytes();
        let values = sorted.iter().map(|(_, array)| bytemuck::cast_slice(&array.values));
        self.add_parts(name, &[&length[..], &header].into_iter().chain(values).collect::<Vec<_>>())
    }

    /// Puts the folder in place. What was there moves to `displaced`.
    pub fn seal(self, displaced: &Path) -> Result<()> {
        files::write_synced(&self.folder.join(MANIFEST), &[&files::to_json(&self.manifest)])?;
        files::sync_folder(&self.folder);
        let destination = self.folder.with_extension("");
        if destination.exists() {
            files::remove(displaced)?;
            files::rename(&destination, displaced)?;
        }
        files::rename(&self.folder, &destination)
    }
}

impl Drop for Draft {
    /// A draft that filled the disk gives the space back.
    fn drop(&mut self) {
        let _ = files::remove(&self.folder);
    }
}

pub struct Sealed {
    folder: PathBuf,
    manifest: Manifest,
}

impl Sealed {
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self { folder: folder.into(), manifest: files::read_json(&folder.join(MANIFEST))? })
    }

    /// For a folder that may be a stranger's: it holds no link or device that could lead out of it.
    pub fn open_foreign(folder: &Path) -> Result<Self> {
        for entry in fs::read_dir(folder).reading(folder)? {
            let entry = entry.reading(folder)?;
            if !entry.file_type().is_ok_and(|kind| kind.is_file() || kind.is_dir()) {
                return Err(Error::input(
                    "it is not a plain file, and a model is read only from its own folder",
                )
                .in_file(&entry.path())
                .hint("if you trust where it leads, copy the folder with `cp -rL`"));
            }
        }
        Self::open(folder)
    }

    /// For a file whose checksum is right, but not its content.
    pub fn unsound(&self, name: &str, cause: String) -> Error {
        Error::input(cause).in_file(&self.folder.join(name)).hint("it was not written by gnn")
    }

    pub fn has(&self, name: &str) -> bool {
        self.manifest.xxh3.contains_key(name)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.folder.join(name);
        let bytes = files::read(&path)?;
        if self.manifest.xxh3.get(name) != Some(&checksum(&[&bytes])) {
            return Err(Error::input("it is cut short or altered: its checksum is wrong")
                .in_file(&path)
                .hint("restore it from a copy"));
        }
        Ok(bytes)
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        files::from_json(&self.folder.join(name), &self.read(name)?)
    }

    pub fn arrays(&self, name: &str) -> Result<Arrays> {
        let wrong = |cause: String| self.unsound(name, cause);
        let bytes = self.read(name)?;
        let tensors = SafeTensors::deserialize(&bytes).map_err(|e| wrong(e.to_string()))?;
        let array = |(name, view): (&str, TensorView)| match (view.dtype(), view.shape()) {
            (Dtype::F32, &[rows, cols]) => Ok((
                name.into(),
                Array { shape: [rows, cols], values: bytemuck::pod_collect_to_vec(view.data()) },
            )),
            _ => Err(wrong(format!("`{name}` is not a matrix of 32-bit floats"))),
        };
        tensors.iter().map(array).collect()
    }
}
