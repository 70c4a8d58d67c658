//! Some rows of one Parquet column, and the text or the numbers that they become.

use std::fmt::Write;

use jiff::Timestamp;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::ColumnReader;
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use crate::data::parser::LIST;
use crate::data::table::Rows;

pub struct Stored {
    pub column: ColumnDescPtr,
    pub definitions: Vec<i16>,
    pub repetitions: Vec<i16>,
    /// Without the nulls.
    pub values: Values,
}

macro_rules! values {
    ($($variant:ident($type:ty) = $reader:ident,)*) => {
        pub enum Values { $($variant(Vec<$type>),)* }

        /// Reads `rows` rows into `stored`, and says how many there were.
        pub fn read(reader: &mut ColumnReader, rows: usize, stored: &mut Stored) -> Result<usize, ParquetError> {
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

impl Stored {
    pub fn bytes(&self) -> usize {
        match &self.values {
            Values::Bytes(values) => values.iter().map(ByteArray::len).sum(),
            Values::Fixed(values) => values.iter().map(|value| value.len()).sum(),
            _ => 0,
        }
    }

    pub fn write(&self, rows: &mut Rows, at: usize) {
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
