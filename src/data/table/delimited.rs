//! Text tables: their blocks to rows.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use super::blocks::{Block, Blocks, last_row_end};
use super::dialect::{Dialect, Record, judge};
use super::{Header, Rows, Wanted, plain, too_wide};
use crate::config::Format;
use crate::config::limits::COLUMNS;
use crate::error::{Error, Result};

/// The start of the file, from which its form and its columns' notation are judged.
const SAMPLE: usize = 32 << 10;

/// How one file's blocks become rows.
pub struct Delimited {
    path: PathBuf,
    pub dialect: Dialect,
    pub names: Vec<String>,
    pub header_line: u64,
    /// The cells that a row must have: unnamed ones at the end may be left out.
    least: usize,
    header: Header,
}

impl Delimited {
    pub fn open(path: &Path, format: &Format, wanted: &[Wanted], header: Header) -> Result<(Self, Blocks)> {
        let encoding =
            format.encoding.as_ref().and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
        let mut blocks = Blocks::open(path, encoding, format.skip.unwrap_or(0))?;
        let head = &blocks.rest.bytes[..sample_length(&blocks.rest.bytes)];
        if head.iter().take(8).any(|byte| matches!(byte, 0..=8)) {
            return Err(Error::input("it is not text in UTF-8, nor Parquet").at(path, 1).hint(
                "save a spreadsheet as CSV and unpack an archive; for UTF-16 with no byte order mark, set `encoding = \"utf-16le\"`",
            ));
        }
        let headerless = format.columns.is_some() || header != Header::Named;
        let form = judge(head, format, wanted, headerless);
        let header_line = blocks.rest.line_at(form.span.0);
        if form.width.max(form.header.len()) > COLUMNS {
            return Err(too_wide().at(path, header_line));
        }
        check_utf8(path, &blocks.rest, form.span)?;
        blocks.advance(
            form.span.1
                + usize::from(head[form.span.1.saturating_sub(1)..].starts_with(b"\r\n") && form.span.1 > 0),
        );

        let names = match &format.columns {
            Some(names) => names.clone(),
            None if headerless => (1..=form.width).map(|number| number.to_string()).collect(),
            None if form.header.is_empty() => {
                return Err(Error::input("it is empty")
                    .at(path, 1)
                    .hint("a table starts with a line of column names"));
            }
            None => form.header,
        };
        let least = names.iter().rposition(|name| !name.is_empty()).map_or(1, |last| last + 1);
        Ok((Self { path: path.into(), dialect: form.dialect, names, header_line, least, header }, blocks))
    }

    /// The first rows, with every column. Their faults are left for the scan to report.
    pub fn sample(&self, blocks: &Blocks) -> Rows {
        let mut bytes = blocks.rest.bytes[..sample_length(&blocks.rest.bytes)].to_vec();
        self.dialect.prepare(&mut bytes);
        let cut = last_row_end(&mut bytes, &self.dialect, false).unwrap_or_else(|quote| quote);
        let bytes = String::from_utf8_lossy(&bytes[..cut]).into_owned().into_bytes();
        let columns: Vec<_> = (0..self.names.len()).map(Some).collect();
        self.split(Block { bytes, first_line: blocks.rest.first_line }, &columns).0
    }

    pub fn rows(&self, mut block: Block, columns: &[Option<usize>]) -> Result<Rows> {
        check_utf8(&self.path, &block, (0, block.bytes.len()))?;
        self.dialect.prepare(&mut block.bytes);
        match self.split(block, columns) {
            (_, Some(error)) => Err(error),
            (rows, None) => Ok(rows),
        }
    }

    /// The rows up to the first bad one, and its fault.
    fn split(&self, block: Block, columns: &[Option<usize>]) -> (Rows, Option<Error>) {
        let (mut cells, mut origins) = (Vec::new(), Vec::new());
        let (text, fault) = self.dialect.records(&block.bytes, |record| {
            let empty = |cells: &[(u32, u32)]| cells.iter().all(|(start, end)| start == end);
            let count = record.cells.len();
            let fits = count >= self.least && empty(record.cells.get(self.names.len()..).unwrap_or_default());
            let blank = empty(record.cells) && !(fits && self.header == Header::Positional);
            if blank
                || self.repeats_header(&record)
                || !fits && self.dialect.may_be_comment(&block.bytes[record.span.0..])
            {
                return ControlFlow::Continue(());
            }
            if !fits {
                return ControlFlow::Break(self.misfit(count).at(&self.path, block.line_at(record.span.0)));
            }
            let cell = |column: &Option<usize>| {
                column.and_then(|at| record.cells.get(at).copied()).unwrap_or_default()
            };
            cells.extend(columns.iter().map(cell));
            origins.push(record.span.0 as u64);
            ControlFlow::Continue(())
        });
        let text = String::from_utf8(text).expect("valid text less some ASCII is valid");
        let (path, width, block) = (self.path.clone(), columns.len(), Some(block));
        (Rows { path, text, cells, width, origins, block, numeric: Vec::new(), numbers: Vec::new() }, fault)
    }

    /// Files that were joined end to end, and `columns` given for a file that has them, repeat the names.
    #[inline]
    fn repeats_header(&self, record: &Record) -> bool {
        let same = |(at, name): (usize, &String)| record.cell(at).eq_ignore_ascii_case(name.as_bytes());
        self.least > 1
            && record.cells.len() >= self.least
            && self.names[..self.least].iter().enumerate().all(same)
            && self.names.iter().any(|name| plain(name).parse::<f64>().is_err())
    }

    fn misfit(&self, count: usize) -> Error {
        let (expected, delimiter) = (self.least, char::from(self.dialect.delimiter));
        let cells = if count == 1 { "cell" } else { "cells" };
        let error =
            Error::input(format!("this row has {count} {cells}, but the table has {expected} columns"));
        if count < expected {
            return error.hint(format!(
                "give every column a cell, even an empty one; if {delimiter:?} does not part them, set `delimiter`"
            ));
        }
        error.hint(format!(
            "put quotes around a cell that holds {delimiter:?}; if that does not part the cells, set `delimiter`"
        ))
    }
}

/// At least [`SAMPLE`] bytes and a few dozen lines, where there are that many.
fn sample_length(bytes: &[u8]) -> usize {
    let lines = memchr::memchr2_iter(b'\r', b'\n', bytes).nth(128).map_or(bytes.len(), |end| end + 1);
    lines.max(SAMPLE).min(bytes.len())
}

fn check_utf8(path: &Path, block: &Block, (start, end): (usize, usize)) -> Result<()> {
    std::str::from_utf8(&block.bytes[start..end]).map(drop).map_err(|e| {
        Error::input("this line is not UTF-8")
            .at(path, block.line_at(start + e.valid_up_to()))
            .hint("name the file's code page with `encoding`, such as `encoding = \"windows-1252\"`")
    })
}
