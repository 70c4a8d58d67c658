//! An entry's file: its bytes, a checksum for each block of them, and their number.
//!
//! A checksum covers the entry's key and the block's place too, so a sound block from elsewhere is refused.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Small enough to be still in a core's cache when its checksum is taken.
const BLOCK: usize = 256 << 10;

fn checksum(block: &[u8], key: u128, at: usize) -> u64 {
    xxh3_64_with_seed(block, (key as u64).wrapping_add(at as u64))
}

pub struct Writer<'a> {
    file: BufWriter<&'a File>,
    key: u128,
    is_cancelled: &'a AtomicBool,
    /// The start of the next block.
    begun: Vec<u8>,
    checksums: Vec<u64>,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, key: u128, is_cancelled: &'a AtomicBool) -> Self {
        Self { file: BufWriter::new(file), key, is_cancelled, begun: Vec::new(), checksums: Vec::new() }
    }

    fn put(&mut self, block: &[u8]) -> io::Result<()> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(io::Error::other("cancelled"));
        }
        self.checksums.push(checksum(block, self.key, self.checksums.len()));
        self.file.write_all(block)
    }

    pub fn finish(mut self) -> io::Result<()> {
        let last = std::mem::take(&mut self.begun);
        let length = self.checksums.len() * BLOCK + last.len();
        if !last.is_empty() {
            self.put(&last)?;
        }
        self.checksums.push(length as u64);
        self.file.write_all(bytemuck::cast_slice(&self.checksums))?;
        self.file.flush()
    }
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = &bytes[..bytes.len().min(BLOCK - self.begun.len())];
        if taken.len() == BLOCK {
            self.put(taken)?;
        } else {
            self.begun.extend(taken);
        }
        if self.begun.len() == BLOCK {
            let block = std::mem::take(&mut self.begun);
            self.put(&block)?;
        }
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Reads whole blocks, and a long array's on all threads, straight to where they belong.
pub struct Reader {
    path: PathBuf,
    key: u128,
    checksums: Vec<u64>,
    length: usize,
    done: usize,
}

impl Reader {
    pub fn open(path: &Path, key: u128) -> io::Result<BufReader<Self>> {
        let (mut file, mut length) = (File::open(path)?, [0; 8]);
        let end = file.seek(SeekFrom::End(-8))?;
        file.read_exact(&mut length)?;
        let length = u64::from_ne_bytes(length);
        let blocks = length.div_ceil(BLOCK as u64);
        if end.checked_sub(length) != Some(8 * blocks) {
            return Err(io::Error::other("it is cut short"));
        }
        // A machine that shares the cache may be smaller than the one that wrote it.
        crate::machine::require(length, || "it".into()).map_err(io::Error::other)?;
        let mut checksums = vec![0; blocks as usize];
        file.seek(SeekFrom::Start(length))?;
        file.read_exact(bytemuck::cast_slice_mut(&mut checksums))?;
        // It never asks for less than a block.
        Ok(BufReader::with_capacity(
            BLOCK,
            Self { path: path.into(), key, checksums, length: length as usize, done: 0 },
        ))
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = (buffer.len() / BLOCK * BLOCK).min(self.length - self.done);
        let read = |file: &mut io::Result<File>, (at, block): (usize, &mut [u8])| {
            let (file, at) = (file.as_mut().map_err(|e| e.kind())?, self.done / BLOCK + at);
            file.seek(SeekFrom::Start((at * BLOCK) as u64))?;
            file.read_exact(block)?;
            match checksum(block, self.key, at) == self.checksums[at] {
                true => Ok(()),
                false => Err(io::Error::other("it is damaged")),
            }
        };
        buffer[..size]
            .par_chunks_mut(BLOCK)
            .enumerate()
            .try_for_each_init(|| File::open(&self.path), read)?;
        self.done += size;
        Ok(size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_back_whole_or_not_at_all() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for length in [5, BLOCK, 3 * BLOCK + 7] {
            let bytes: Vec<_> = (0..length).map(|at| (at % 251) as u8).collect();
            let (out, is_cancelled) = (File::create(&file).unwrap(), AtomicBool::new(false));
            let mut writer = Writer::new(&out, 9, &is_cancelled);
            [&bytes[..3], &bytes[3..]].iter().for_each(|part| writer.write_all(part).unwrap());
            writer.finish().unwrap();
            let read = |key| {
                let (mut reader, mut all) = (Reader::open(file.path(), key).ok()?, vec![0; length]);
                let (start, rest) = all.split_at_mut(2);
                reader.read_exact(start).and_then(|()| reader.read_exact(rest)).ok().map(|()| all)
            };
            assert!(read(9) == Some(bytes) && read(8).is_none());

            let sound = std::fs::read(&file).unwrap();
            for at in [0, length / 2, length - 1, length, sound.len() - 8, sound.len() - 1] {
                let mut flipped = sound.clone();
                flipped[at] ^= 1;
                for damaged in [&flipped, &sound[..at]] {
                    std::fs::write(&file, damaged).unwrap();
                    assert!(read(9).is_none(), "{length} bytes, damaged at {at}");
                }
            }
        }
    }
}
