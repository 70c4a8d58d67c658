//! Parquet files. Cells become the text that a CSV file would hold, so both give the same result;
//! only lists of floats stay numbers.

use std::cell::Cell;
use std::fmt::{Display, Write};
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

use jiff::Timestamp;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::ColumnReader;
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::blocks::unpacks_too_far;
use super::{Rows, too_wide};
use crate::config::limits;
use crate::data::values::LIST;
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

struct Stored {
    column: ColumnDescPtr,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// Without the nulls.
    values: Values,
}

macro_rules! values {
    ($($variant:ident($type:ty) = $reader:ident,)*) => {
        enum Values { $($variant(Vec<$type>),)* }

        /// Reads `rows` rows into `stored`, and says how many there were.
        fn read(reader: &mut ColumnReader, rows: usize, stored: &mut Stored) -> Result<usize, ParquetError> {
            let (definitions, repetitions) = (Some(&mut stored.definitions), Some(&mut stored.repetitions));
            match reader {
                $(ColumnReader::$reader(reader) => {
                    let mut values = Vec::new();
                    let (found, ..) = reader.read_records(rows, definitions, repetitions, &mut values)?;
                    stored.values = Values::$variant(values);
                    Ok(found)
                })*
            }
        }
    };
}

values! {
    Bool(bool) = BoolColumnReader,
    Int32(i32) = Int32ColumnReader,
    Int64(i64) = Int64ColumnReader,
    Int96(Int96) = Int96ColumnReader,
    Float(f32) = FloatColumnReader,
    Double(f64) = DoubleColumnReader,
    Bytes(ByteArray) = ByteArrayColumnReader,
    Fixed(FixedLenByteArray) = FixedLenByteArrayColumnReader,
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

impl Stored {
    fn bytes(&self) -> usize {
        match &self.values {
            Values::Bytes(values) => values.iter().map(ByteArray::len).sum(),
            Values::Fixed(values) => values.iter().map(|value| value.len()).sum(),
            _ => 0,
        }
    }

    fn write(&self, rows: &mut Rows, at: usize) {
        let (list, present) = (self.column.max_rep_level() > 0, self.column.max_def_level());
        let half = self.column.logical_type_ref() == Some(&LogicalType::Float16);
        let numeric = list && (half || matches!(self.values, Values::Float(_) | Values::Double(_)));
        rows.numeric.extend(numeric.then_some(at));
        let length = |rows: &Rows| (if numeric { rows.numbers.len() } else { rows.text.len() }) as u32;
        let (mut row, mut next) = (usize::MAX, 0);
        for level in 0..self.definitions.len().max(rows.len()) {
            let definition = self.definitions.get(level).copied().unwrap_or(present);
            let start = length(rows);
            if definition == present {
                if numeric {
                    rows.numbers.push(self.float(next));
                } else {
                    self.text(next, &mut rows.text);
                    rows.text.extend(list.then_some(LIST));
                }
                next += 1;
            } else if numeric && definition >= self.column.repeated_ancestor_def_level() {
                rows.numbers.push(f32::NAN);
            }
            let (opens, end) = (self.repetitions.get(level).is_none_or(|&level| level == 0), length(rows));
            row = row.wrapping_add(usize::from(opens));
            if let Some(cell) = rows.cells.get_mut(row.saturating_mul(rows.width).saturating_add(at)) {
                *cell = (if opens { start } else { cell.0 }, end);
            }
        }
    }

    fn float(&self, index: usize) -> f32 {
        match &self.values {
            Values::Float(values) => values[index],
            Values::Double(values) => values[index] as f32,
            Values::Fixed(values) => values[index]
                .data()
                .try_into()
                .map_or(f32::NAN, |bits| half::f16::from_le_bytes(bits).to_f32()),
            _ => f32::NAN,
        }
    }

    fn text(&self, index: usize, out: &mut String) {
        let column = &*self.column;
        let unsigned = matches!(column.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64);
        // A float column's NaN is pandas' empty cell.
        let written = match &self.values {
            Values::Bool(values) => write!(out, "{}", values[index]),
            Values::Int32(values) if unsigned => write!(out, "{}", values[index] as u32),
            Values::Int64(values) if unsigned => write!(out, "{}", values[index] as u64),
            Values::Int32(values) => whole(values[index].into(), column, out),
            Values::Int64(values) => whole(values[index].into(), column, out),
            Values::Int96(values) => moment(i128::from(values[index].to_micros()) * 1000, out),
            Values::Float(values) if values[index].is_nan() => Ok(()),
            Values::Double(values) if values[index].is_nan() => Ok(()),
            Values::Float(values) => write!(out, "{}", values[index]),
            Values::Double(values) => write!(out, "{}", values[index]),
            Values::Fixed(_) if column.logical_type_ref() == Some(&LogicalType::Float16) => {
                write!(out, "{}", self.float(index))
            }
            Values::Bytes(values) => bytes(values[index].data(), column, out),
            Values::Fixed(values) => bytes(values[index].data(), column, out),
        };
        written.expect("a String takes any text");
    }
}

fn moment(nanoseconds: i128, out: &mut String) -> std::fmt::Result {
    match Timestamp::from_nanosecond(nanoseconds) {
        Ok(time) => write!(out, "{time}"),
        Err(_) => out.write_str("out of range"),
    }
}

fn whole(value: i128, column: &ColumnDescriptor, out: &mut String) -> std::fmt::Result {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(time)), _) if time.unit == TimeUnit::NANOS => moment(value, out),
        (_, ConvertedType::TIMESTAMP_MICROS) => moment(value * 1_000, out),
        (_, ConvertedType::TIMESTAMP_MILLIS) => moment(value * 1_000_000, out),
        (Some(LogicalType::Timestamp(time)), _) => {
            moment(value * if time.unit == TimeUnit::MICROS { 1_000 } else { 1_000_000 }, out)
        }
        (_, ConvertedType::DATE) => moment(value * 86_400_000_000_000, out),
        (_, ConvertedType::DECIMAL) if column.type_scale() > 0 => {
            write!(out, "{}", value as f64 / 10f64.powi(column.type_scale()))
        }
        _ => write!(out, "{value}"),
    }
}

fn bytes(bytes: &[u8], column: &ColumnDescriptor, out: &mut String) -> std::fmt::Result {
    if column.converted_type() == ConvertedType::DECIMAL {
        let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
        return whole(bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte)), column, out);
    }
    let uuid = column.logical_type_ref() == Some(&LogicalType::Uuid);
    match std::str::from_utf8(bytes) {
        Ok(text) if !uuid => out.write_str(text.trim()),
        _ => bytes.iter().enumerate().try_for_each(|(at, byte)| {
            write!(out, "{}{byte:02x}", if uuid && matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" })
        }),
    }
}
