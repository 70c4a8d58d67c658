//! Parquet files. Cells become the text that a CSV file would hold, so both give the same result;
//! only lists of floats stay numbers.

mod stored;

use std::cell::Cell;
use std::fmt::Display;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

use parquet::column::reader::ColumnReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{FileReader, SerializedFileReader};
use stored::{Stored, Values, read};

use super::blocks::unpacks_too_far;
use super::{Rows, too_wide};
use crate::config::limits;
use crate::error::{Error, IoContext, Result};

/// Rows in a batch. Lists are often embeddings, with hundreds of numbers to a row.
const FLAT_ROWS: usize = 8192;
const LIST_ROWS: usize = 512;
const BATCH_BYTES: usize = 1 << 30;

pub struct Parquet {
    path: PathBuf,
    file: SerializedFileReader<File>,
    pub names: Vec<String>,
    /// The leaf of each named column.
    leaves: Vec<usize>,
}

/// Where a scan has got to.
#[derive(Default)]
pub struct Cursor {
    next_group: usize,
    left_in_group: usize,
    row: u64,
    readers: Vec<Option<ColumnReader>>,
}

/// Some rows as the file stores them.
pub struct Batch {
    first: u64,
    rows: usize,
    columns: Vec<Option<Stored>>,
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::input(format!("cannot read it as Parquet: {cause}"))
        .in_file(path)
        .hint("write it again, compressed with snappy, zstd, gzip or lz4")
}

/// The library panics on some damaged files. Here that is an error like its others, and prints nothing.
fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                usual(panic)
            }
        }));
    });
    IS_GUARDED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(false);
    result.map_err(|_| damaged(path, "it is damaged"))?.map_err(|e| damaged(path, e))
}

/// Refuses a file by what its footer says of its size.
fn check_size(path: &Path, metadata: &ParquetMetaData) -> Result<()> {
    let sum = |size: fn(&RowGroupMetaData) -> i64| {
        metadata.row_groups().iter().map(|group| size(group).max(0) as u64).fold(0, u64::saturating_add)
    };
    let rows = sum(RowGroupMetaData::num_rows);
    if metadata.file_metadata().schema_descr().num_columns() > limits::COLUMNS {
        return Err(too_wide().in_file(path));
    }
    if rows > limits::ROWS as u64 {
        let error = Error::input(format!("it has over {} rows", limits::ROWS));
        return Err(error.in_file(path).hint("train on a part of it"));
    }
    // A run of equal values takes a few bytes however long it is, so each row counts as one at least.
    let unpacked = sum(RowGroupMetaData::total_byte_size).max(rows);
    if unpacked > limits::unpacked(path.metadata().reading(path)?.len()) {
        return Err(unpacks_too_far(path));
    }
    Ok(())
}

impl Parquet {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).reading(path)?;
        let file = guarded(path, || SerializedFileReader::new(file))?;
        check_size(path, file.metadata())?;
        let schema = file.metadata().file_metadata().schema_descr();
        let (mut names, mut leaves) = (Vec::new(), Vec::new());
        for (leaf, column) in schema.columns().iter().enumerate() {
            let parts = column.path().parts();
            // A list's values lie two levels below its name. Lists of lists, and of records, are passed over.
            match (column.max_rep_level(), parts) {
                (0, [name]) if name == "__index_level_0__" => names.push(String::new()),
                (0, _) => names.push(parts.join(".")),
                (1, [name] | [name, _] | [name, _, _]) if !names.contains(name) => names.push(name.clone()),
                _ => continue,
            }
            leaves.push(leaf);
        }
        // pandas stores its index last, and a CSV file has it first.
        if names.last().is_some_and(String::is_empty) {
            names.rotate_right(1);
            leaves.rotate_right(1);
        }
        Ok(Self { path: path.into(), file, names, leaves })
    }

    pub fn next(&self, cursor: &mut Cursor, columns: &[Option<usize>]) -> Result<Option<Batch>> {
        guarded(&self.path, || self.try_next(cursor, columns))
    }

    fn try_next(
        &self,
        cursor: &mut Cursor,
        columns: &[Option<usize>],
    ) -> Result<Option<Batch>, ParquetError> {
        while cursor.left_in_group == 0 {
            if cursor.next_group == self.file.num_row_groups() {
                return Ok(None);
            }
            let group = self.file.get_row_group(cursor.next_group)?;
            let reader = |column: &Option<usize>| {
                column.map(|at| group.get_column_reader(self.leaves[at])).transpose()
            };
            cursor.readers = columns.iter().map(reader).collect::<Result<_, _>>()?;
            cursor.left_in_group = usize::try_from(group.metadata().num_rows()).unwrap_or(0);
            cursor.next_group += 1;
        }
        let schema = self.file.metadata().file_metadata().schema_descr();
        let lists = columns.iter().flatten().any(|&at| schema.column(self.leaves[at]).max_rep_level() > 0);
        let rows = cursor.left_in_group.min(if lists { LIST_ROWS } else { FLAT_ROWS });
        let mut batch = Batch { first: cursor.row, rows, columns: Vec::new() };
        for (reader, column) in cursor.readers.iter_mut().zip(columns) {
            let stored = reader.as_mut().zip(*column).map(|(reader, at)| {
                let (column, values) = (schema.column(self.leaves[at]), Values::Bool(Vec::new()));
                let mut stored = Stored { column, definitions: Vec::new(), repetitions: Vec::new(), values };
                let whole = read(reader, rows, &mut stored)? == rows;
                whole.then_some(stored).ok_or_else(|| ParquetError::EOF("a column ends early".into()))
            });
            batch.columns.push(stored.transpose()?);
        }
        cursor.left_in_group -= rows;
        cursor.row += rows as u64;
        Ok(Some(batch))
    }

    pub fn rows(&self, batch: Batch) -> Result<Rows> {
        // A dictionary's one long value may stand in every row.
        if batch.columns.iter().flatten().map(Stored::bytes).sum::<usize>() > BATCH_BYTES {
            return Err(damaged(&self.path, "a few thousand of its rows hold over 1 GB"));
        }
        let width = batch.columns.len();
        let mut rows = Rows {
            path: self.path.clone(),
            cells: vec![(0, 0); batch.rows * width],
            width,
            origins: (batch.first..).take(batch.rows).collect(),
            ..Rows::default()
        };
        for (at, stored) in batch.columns.iter().enumerate() {
            stored.iter().for_each(|stored| stored.write(&mut rows, at));
        }
        if u32::try_from(rows.text.len().max(rows.numbers.len())).is_err() {
            return Err(damaged(&self.path, "a few thousand of its rows hold over 4 GB"));
        }
        Ok(rows)
    }
}
