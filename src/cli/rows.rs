//! Rows of results, streamed as CSV, TSV, JSON or Parquet.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, FloatType};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::file::{Output, extension};
use super::output::inert_json;
use crate::error::{Error, IoContext, Result};
use crate::text::printable;

/// A Parquet row group is written when it has this many cells.
const GROUP_CELLS: usize = 1 << 22;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Text(&'a str),
    Number(f32),
    Flag(bool),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Delimited(u8),
    Json,
    Parquet,
}

impl Format {
    /// The one that a file's name calls for.
    pub fn of(path: Option<&Path>, json: bool, choices: &str) -> Result<Self> {
        let wrong = |cause: &str| Error::input(cause).in_file(path.unwrap_or(Path::new("")));
        match (extension(path).as_str(), json) {
            ("json", _) | ("" | "txt", true) => Ok(Self::Json),
            (_, true) => Err(wrong("--json does not go with this name").hint("end it with .json")),
            ("" | "txt" | "csv", _) => Ok(Self::Delimited(b',')),
            ("tsv", _) => Ok(Self::Delimited(b'\t')),
            ("parquet", _) => Ok(Self::Parquet),
            _ => {
                Err(wrong("gnn does not write this kind of file")
                    .hint(format!("end its name with {choices}")))
            }
        }
    }
}

pub struct Rows {
    name: PathBuf,
    writer: Writer,
    pub count: usize,
}

enum Writer {
    Delimited(Box<csv::Writer<Output>>),
    /// With the keys, quoted.
    Json(Output, Vec<String>),
    Parquet(Box<SerializedFileWriter<Output>>, Vec<Column>),
}

#[derive(Default)]
struct Column {
    texts: Vec<ByteArray>,
    numbers: Vec<f32>,
    flags: Vec<bool>,
}

/// Keeps the kind of an I/O error, which tells a closed pipe from a full disk.
fn csv_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

fn quoted(text: &str) -> String {
    inert_json(serde_json::Value::from(text).to_string())
}

impl Rows {
    /// `columns` has each one's name, and a cell of its type.
    pub fn open(path: Option<&Path>, format: Format, columns: &[(String, Cell)]) -> Result<Self> {
        let mut output = Output::open(path)?;
        let name = output.name.clone();
        let writer = match format {
            Format::Delimited(mark) => {
                Writer::Delimited(csv::WriterBuilder::new().delimiter(mark).from_writer(output).into())
            }
            Format::Json => {
                output.put(b"[")?;
                Writer::Json(output, columns.iter().map(|(name, _)| quoted(name)).collect())
            }
            Format::Parquet => {
                let file = parquet_schema(columns)
                    .and_then(|schema| SerializedFileWriter::new(output, schema, Default::default()));
                let file = file.map_err(io::Error::from).writing(&name)?;
                Writer::Parquet(file.into(), columns.iter().map(|_| Column::default()).collect())
            }
        };
        let mut rows = Self { name, writer, count: 0 };
        if matches!(format, Format::Delimited(_)) {
            rows.push(columns.iter().map(|(name, _)| Cell::Text(name)))?;
        }
        Ok(Self { count: 0, ..rows })
    }

    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = Cell<'a>>) -> Result<()> {
        self.count += 1;
        self.write(cells.into_iter()).writing(&self.name)
    }

    fn write<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) -> io::Result<()> {
        match &mut self.writer {
            Writer::Delimited(writer) => {
                let (is_shown, mut digits) = (writer.get_ref().is_terminal, Vec::new());
                for cell in cells {
                    match cell {
                        Cell::Text(text) if is_shown => writer.write_field(printable(text)),
                        Cell::Text(text) => writer.write_field(text),
                        Cell::Flag(flag) => writer.write_field(flag.to_string()),
                        Cell::Number(number) => {
                            digits.clear();
                            write!(digits, "{number:?}")?;
                            writer.write_field(&digits)
                        }
                    }
                    .map_err(csv_error)?;
                }
                writer.write_record(None::<&[u8]>).map_err(csv_error)
            }
            Writer::Json(output, keys) => {
                output.write_all(if self.count == 1 { b"\n" } else { b",\n" })?;
                for (at, (key, cell)) in keys.iter().zip(cells).enumerate() {
                    write!(output, "{}{key}:", if at == 0 { '{' } else { ',' })?;
                    match cell {
                        Cell::Text(text) => output.write_all(quoted(text).as_bytes())?,
                        Cell::Flag(flag) => write!(output, "{flag}")?,
                        Cell::Number(number) => serde_json::to_writer(&mut *output, &number)?,
                    }
                }
                output.write_all(b"}")
            }
            Writer::Parquet(file, columns) => {
                for (column, cell) in columns.iter_mut().zip(cells) {
                    match cell {
                        Cell::Text(text) => column.texts.push(text.into()),
                        Cell::Number(number) => column.numbers.push(number),
                        Cell::Flag(flag) => column.flags.push(flag),
                    }
                }
                let is_full = self.count.is_multiple_of(GROUP_CELLS.div_ceil(columns.len().max(16)));
                if is_full { write_group(file, columns).map_err(io::Error::from) } else { Ok(()) }
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        let output = match self.writer {
            Writer::Delimited(writer) => writer.into_inner().map_err(|e| e.into_error()),
            Writer::Json(mut output, _) => output.write_all(b"\n]\n").map(|()| output),
            Writer::Parquet(mut file, mut columns) => {
                write_group(&mut file, &mut columns).and_then(|()| file.into_inner()).map_err(io::Error::from)
            }
        };
        output.writing(&self.name)?.finish()
    }
}

fn parquet_schema(columns: &[(String, Cell)]) -> parquet::errors::Result<Arc<Type>> {
    let field = |(name, cell): &(String, Cell)| {
        let (physical, logical) = match cell {
            Cell::Text(_) => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Cell::Number(_) => (Physical::FLOAT, None),
            Cell::Flag(_) => (Physical::BOOLEAN, None),
        };
        let field = Type::primitive_type_builder(name, physical).with_repetition(Repetition::REQUIRED);
        field.with_logical_type(logical).build().map(Arc::new)
    };
    let fields = columns.iter().map(field).collect::<Result<_, _>>()?;
    Type::group_type_builder("schema").with_fields(fields).build().map(Arc::new)
}

fn write_group(
    file: &mut SerializedFileWriter<Output>,
    columns: &mut [Column],
) -> parquet::errors::Result<()> {
    let mut group = file.next_row_group()?;
    for Column { texts, numbers, flags } in columns.iter_mut().map(std::mem::take) {
        let mut column = group.next_column()?.expect("the schema has a field for each column");
        if !texts.is_empty() {
            column.typed::<ByteArrayType>().write_batch(&texts, None, None)?;
        } else if !numbers.is_empty() {
            column.typed::<FloatType>().write_batch(&numbers, None, None)?;
        } else if !flags.is_empty() {
            column.typed::<BoolType>().write_batch(&flags, None, None)?;
        }
        column.close()?;
    }
    group.close().map(drop)
}
