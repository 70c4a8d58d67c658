//! Dense `f32` rows, owned or memory-mapped.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use memmap2::Mmap;
use rayon::prelude::*;

use crate::cache::fields::{flat, json};

/// Row-major, and cheap to clone.
#[derive(Clone, Debug)]
pub struct Matrix {
    store: Arc<Store>,
    rows: usize,
    cols: usize,
}

#[derive(Debug)]
enum Store {
    Owned(Vec<f32>),
    /// The values start at byte `start`. Their `hash` is taken beforehand, so that no page has to be mapped in for it.
    Mapped {
        path: PathBuf,
        map: Mmap,
        start: usize,
        hash: u64,
    },
}

/// Values are hashed in pieces of this many, so that threads can share the work.
pub(super) const HASHED_TOGETHER: usize = 1 << 16;

pub(super) fn hash_of<T: bytemuck::Pod>(values: &[T]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(values))
}

impl Matrix {
    pub fn new(values: Vec<f32>, rows: usize, cols: usize) -> Self {
        assert_eq!(values.len(), rows * cols);
        Self { store: Arc::new(Store::Owned(values)), rows, cols }
    }

    pub(super) fn mapped(path: &Path, map: Mmap, start: usize, hash: u64, rows: usize, cols: usize) -> Self {
        Self {
            store: Arc::new(Store::Mapped {
                path: path.canonicalize().unwrap_or(path.into()),
                map,
                start,
                hash,
            }),
            rows,
            cols,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    pub fn values(&self) -> &[f32] {
        match &*self.store {
            Store::Owned(values) => values,
            Store::Mapped { map, start, .. } => {
                bytemuck::cast_slice(&map[*start..][..self.rows * self.cols * 4])
            }
        }
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values()[row * self.cols..][..self.cols]
    }

    pub fn is_mapped(&self) -> bool {
        matches!(*self.store, Store::Mapped { .. })
    }

    /// A copy of these rows.
    pub fn select(&self, rows: &[u32]) -> Self {
        let values = rows.iter().flat_map(|&row| self.row(row as usize)).copied().collect();
        Self::new(values, rows.len(), self.cols)
    }

    pub(super) fn hash(&self) -> u64 {
        match &*self.store {
            Store::Owned(values) => {
                hash_of(&values.par_chunks(HASHED_TOGETHER).map(hash_of).collect::<Vec<_>>())
            }
            Store::Mapped { hash, .. } => *hash,
        }
    }
}

/// A mapped matrix is stored as the way to its file.
impl BorshSerialize for Matrix {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        (self.rows, self.cols, self.is_mapped()).serialize(writer)?;
        match &*self.store {
            Store::Owned(values) => flat::write(values, writer),
            Store::Mapped { path, start, hash, .. } => json::write(&(path, start, hash), writer),
        }
    }
}

impl BorshDeserialize for Matrix {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        let (rows, cols, is_mapped) = <(usize, usize, bool)>::deserialize_reader(reader)?;
        if !is_mapped {
            return Ok(Self::new(flat::read(reader)?, rows, cols));
        }
        let (path, start, hash): (PathBuf, _, _) = json::read(reader)?;
        let (map, _) = super::npy::map(&path).map_err(io::Error::other)?;
        Ok(Self::mapped(&path, map, start, hash, rows, cols))
    }
}
