//! NumPy's `.npy` matrices: mapped where they already are `f32` rows, converted otherwise.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use memmap2::Mmap;
use rayon::prelude::*;

use super::Matrix;
use super::matrix::{HASHED_TOGETHER, hash_of};
use crate::error::{Error, IoContext, Result};

pub(super) struct Header {
    pub rows: usize,
    pub cols: usize,
    /// Such as `<f4`: byte order, kind and size.
    descr: String,
    by_column: bool,
    start: usize,
}

type Decode = fn(u64) -> f32;

const RESAVE: &str = "write it with numpy.save(path, array.astype(\"float32\")), with a row per node";

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let rest = bytes.strip_prefix(b"\x93NUMPY")?;
        let (length, at) = match rest.first()? {
            1 => (usize::from(u16::from_le_bytes(*rest.get(2..)?.first_chunk()?)), 10),
            _ => (u32::from_le_bytes(*rest.get(2..)?.first_chunk()?) as usize, 12),
        };
        let text = std::str::from_utf8(bytes.get(at..at + length)?).ok()?.replace('"', "'");
        let after = |key: &str| Some(text.split_once(key)?.1.split_once(':')?.1.trim_start());
        let shape = after("'shape'")?.strip_prefix('(')?.split_once(')')?.0;
        let sizes =
            shape.split(',').map(|size| size.trim().trim_end_matches('L')).filter(|size| !size.is_empty());
        let sizes: Vec<usize> = sizes.map(|size| size.parse().ok()).collect::<Option<_>>()?;
        let (rows, cols) = match sizes[..] {
            [rows] => (rows, 1),
            [rows, cols @ (1..)] => (rows, cols),
            _ => return None,
        };
        let descr = after("'descr'")?.strip_prefix('\'')?.split_once('\'')?.0.into();
        Some(Self {
            rows,
            cols,
            descr,
            by_column: after("'fortran_order'")?.starts_with("True"),
            start: at + length,
        })
    }

    /// The size of a value, and how to read one from its little-endian bits.
    fn decoder(&self) -> Option<(usize, Decode)> {
        Some(match self.descr.get(1..)? {
            "f2" => (2, |bits| half::f16::from_bits(bits as u16).to_f32()),
            "f4" => (4, |bits| f32::from_bits(bits as u32)),
            "f8" => (8, |bits| f64::from_bits(bits) as f32),
            "i1" => (1, |bits| f32::from(bits as i8)),
            "i2" => (2, |bits| f32::from(bits as i16)),
            "i4" => (4, |bits| bits as i32 as f32),
            "i8" => (8, |bits| bits as i64 as f32),
            "b1" | "u1" => (1, |bits| bits as f32),
            "u2" => (2, |bits| bits as f32),
            "u4" => (4, |bits| bits as f32),
            "u8" => (8, |bits| bits as f32),
            _ => return None,
        })
    }
}

pub(super) fn map(path: &Path) -> Result<(Mmap, Header)> {
    let file = File::open(path).reading(path)?;
    // SAFETY: the map is only read. As with any mapped file, it must not be rewritten during the run.
    let map = unsafe { Mmap::map(&file) }.reading(path)?;
    let header = Header::parse(&map).ok_or_else(|| {
        Error::input("it is not a .npy file with rows and columns of numbers").in_file(path).hint(RESAVE)
    })?;
    Ok((map, header))
}

/// The matrix in `path`, all of whose values are finite.
pub fn read(path: &Path) -> Result<Matrix> {
    let (map, header) = map(path)?;
    let Header { rows, cols, start, .. } = header;
    let wrong = |cause: String| Error::input(cause).in_file(path);
    let (size, decode) = header.decoder().ok_or_else(|| {
        wrong(format!("its values are of type `{}`, not plain numbers", header.descr)).hint(RESAVE)
    })?;
    if rows.saturating_mul(cols).saturating_mul(size) > map.len() - start {
        return Err(
            wrong(format!("it ends before its {rows} × {cols} values do")).hint("copy or save it again")
        );
    }
    let check = |first: usize, values: &[f32]| {
        // No early exit, so that the loop is vectorised.
        if values.iter().fold(true, |all, value| all & value.is_finite()) {
            return Ok(());
        }
        let at = values.iter().take_while(|value| value.is_finite()).count();
        let (row, col) = ((first + at) / cols, (first + at) % cols);
        Err(wrong(format!("the value at [{row}, {col}] is {} as a 32-bit float", values[at]))
            .hint("replace such values, for instance with numpy.nan_to_num(array, posinf=0, neginf=0)"))
    };

    if header.descr == "<f4" && cfg!(target_endian = "little") && !header.by_column && start % 4 == 0 {
        // Read, not mapped: checking the file should not make all of it resident.
        let piece = |(file, buffer): &mut (io::Result<File>, Vec<f32>), first: usize| {
            let file = file.as_mut().map_err(|e| io::Error::from(e.kind())).reading(path)?;
            buffer.resize(HASHED_TOGETHER.min(rows * cols - first), 0.0);
            file.seek(SeekFrom::Start((start + 4 * first) as u64)).reading(path)?;
            file.read_exact(bytemuck::cast_slice_mut(buffer)).reading(path)?;
            check(first, buffer).map(|()| hash_of(buffer))
        };
        let firsts = (0..rows * cols).into_par_iter().step_by(HASHED_TOGETHER);
        let hashes: Vec<_> = firsts.map_init(|| (File::open(path), Vec::new()), piece).collect();
        let hashes: Vec<_> = hashes.into_iter().collect::<Result<_>>()?;
        return Ok(Matrix::mapped(path, map, start, hash_of(&hashes), rows, cols));
    }

    let (bytes, big_endian) = (&map[start..], header.descr.starts_with('>'));
    let mut values = vec![0.0; rows * cols];
    values.par_chunks_mut(cols).enumerate().for_each(|(row, values)| {
        for (col, value) in values.iter_mut().enumerate() {
            let at = if header.by_column { col * rows + row } else { row * cols + col };
            let (bytes, join) =
                (bytes[at * size..][..size].iter(), |bits, &byte| bits << 8 | u64::from(byte));
            *value = decode(if big_endian { bytes.fold(0, join) } else { bytes.rfold(0, join) });
        }
    });
    check(0, &values)?;
    Ok(Matrix::new(values, rows, cols))
}
