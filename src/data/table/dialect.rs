//! Finds a text table's delimiter and header, and splits its rows into cells.

use std::ops::ControlFlow;

use csv_core::{ReadRecordResult, ReaderBuilder};
use memchr::memchr2;

use super::blocks::last_row_end;
use super::{Wanted, plain};
use crate::config::Format;
use crate::config::limits::COLUMNS;

/// In the order that settles a tie: commas are often found inside cells that tabs or semicolons part.
const DELIMITERS: [u8; 5] = [b'\t', b';', b',', b'|', b' '];
/// The rows that decide. The header is among the first half.
const JUDGED: usize = 64;

#[derive(Clone, Debug)]
pub struct Dialect {
    /// A space stands for any run of spaces and tabs.
    pub delimiter: u8,
    pub quotes: bool,
    pub comments: Option<bool>,
}

/// One row, as a stretch of the unquoted text.
pub struct Record<'a> {
    /// Where the row starts and ends in the input.
    pub span: (usize, usize),
    /// Where its cells start and end in `text`.
    pub cells: &'a [(u32, u32)],
    pub text: &'a [u8],
}

impl Record<'_> {
    pub fn cell(&self, index: usize) -> &[u8] {
        let (start, end) = self.cells[index];
        &self.text[start as usize..end as usize]
    }
}

impl Dialect {
    /// Whether a line is a comment whatever follows. `#tag,other` may well be a row.
    pub fn is_plain_comment(&self, line: &[u8]) -> bool {
        matches!(
            (self.comments, line),
            (Some(true), [b'#' | b'%', ..]) | (None, [b'#' | b'%', b' ' | b'\r' | b'\n', ..])
        )
    }

    pub fn may_be_comment(&self, line: &[u8]) -> bool {
        self.comments != Some(false) && matches!(line, [b'#' | b'%', ..])
    }

    /// Visits each whole row that is not a plain comment, and returns the text of all their cells.
    pub fn records<B>(
        &self,
        input: &[u8],
        mut visit: impl FnMut(Record) -> ControlFlow<B>,
    ) -> (Vec<u8>, Option<B>) {
        let mut reader = ReaderBuilder::new().delimiter(self.delimiter).quoting(self.quotes).build();
        let (mut text, mut ends, mut cells) = (vec![0; input.len() + 1], vec![0; 16], Vec::new());
        let (mut at, mut written, mut stopped) = (0, 0, None);
        'rows: while at < input.len() && stopped.is_none() {
            if matches!(input[at], b'\r' | b'\n') || self.is_plain_comment(&input[at..]) {
                at += memchr2(b'\r', b'\n', &input[at..]).map_or(input.len(), |found| found + 1);
                continue;
            }
            let (start, base, mut count) = (at, written, 0);
            loop {
                let (result, read, wrote, found) =
                    reader.read_record(&input[at..], &mut text[written..], &mut ends[count..]);
                (at, written, count) = (at + read, written + wrote, count + found);
                match result {
                    ReadRecordResult::Record => break,
                    ReadRecordResult::OutputEndsFull => ends.resize(2 * ends.len(), 0),
                    _ => {
                        written = base;
                        break 'rows;
                    }
                }
            }
            cells.clear();
            let mut from = base;
            for &end in &ends[..count] {
                let cell = &text[from..base + end];
                let (first, length) = match cell {
                    [(b'!'..), .., (b'!'..)] => (from, cell.len()),
                    _ => (base + end - cell.trim_ascii_start().len(), cell.trim_ascii().len()),
                };
                if self.delimiter != b' ' || !cell.is_empty() {
                    cells.push((first as u32, (first + length) as u32));
                }
                from = base + end;
            }
            stopped = visit(Record { span: (start, at), cells: &cells, text: &text }).break_value();
        }
        text.truncate(written);
        (text, stopped)
    }

    /// Makes tabs spaces, where either parts the cells.
    pub fn prepare(&self, text: &mut [u8]) {
        if self.delimiter == b' ' {
            text.iter_mut().for_each(|byte| *byte = if *byte == b'\t' { b' ' } else { *byte });
        }
    }
}

/// What the start of a file shows.
pub struct Form {
    pub dialect: Dialect,
    /// The header's cells, or nothing where there is none.
    pub header: Vec<String>,
    /// Where the header starts, and where the rows do.
    pub span: (usize, usize),
    /// The commonest number of cells in a row.
    pub width: usize,
}

struct Line {
    cells: Vec<String>,
    span: (usize, usize),
    comment: bool,
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The first rows under one delimiter.
struct Reading {
    dialect: Dialect,
    lines: Vec<Line>,
    width: usize,
    /// How many rows have another width.
    odd: usize,
}

impl Reading {
    fn new(head: &[u8], delimiter: u8, format: &Format) -> Self {
        let mut dialect =
            Dialect { delimiter, quotes: format.quotes.unwrap_or(true), comments: format.comments };
        let mut text = head.to_vec();
        dialect.prepare(&mut text);
        // Tab-separated files are often written with no quoting at all.
        if last_row_end(&mut text, &dialect, false).is_err() && delimiter == b'\t' {
            dialect.quotes = format.quotes.unwrap_or(false);
        }
        let (mut lines, mut rows) = (Vec::new(), 0);
        Dialect { comments: Some(false), ..dialect }.records(&text, |record| {
            // One more than a table may have is enough to tell that it has too many.
            let cells = (0..record.cells.len().min(COLUMNS + 1))
                .map(|i| String::from_utf8_lossy(record.cell(i)).trim().into());
            let start = &text[record.span.0..];
            let mut line =
                Line { cells: cells.collect(), span: record.span, comment: dialect.is_plain_comment(start) };
            if line.comment {
                line.cells[0] = line.cells[0].trim_start_matches(['#', '%', ' ']).into();
                line.cells.drain(..usize::from(delimiter == b' ' && line.cells[0].is_empty()));
            }
            if line.filled() > 0 {
                rows += usize::from(!line.comment);
                lines.push(line);
            }
            if rows < JUDGED { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        let widths: Vec<_> = lines.iter().filter(|line| !line.comment).map(|line| line.cells.len()).collect();
        let count = |width: usize| widths.iter().filter(|&&other| other == width).count();
        let width = widths.iter().copied().max_by_key(|&width| (count(width), width)).unwrap_or(0);
        Self { dialect, lines, width, odd: widths.len() - count(width) }
    }

    fn form(&self, header: Option<&Line>) -> Form {
        let (header, span) = header.map_or((Vec::new(), (0, 0)), |line| (line.cells.clone(), line.span));
        Form { dialect: self.dialect.clone(), header, span, width: self.width }
    }

    /// The line most like a header with the `wanted` names, and how good a one it is.
    fn named_header(&self, wanted: &[Wanted]) -> Option<((usize, [bool; 3]), &Line)> {
        let mut rows = 0;
        let top = self.lines.iter().take_while(|line| {
            rows += usize::from(!line.comment);
            rows <= JUDGED / 2
        });
        let mut best = None;
        for line in top {
            if self.dialect.delimiter == b' ' && line.cells.iter().any(|cell| cell.contains([',', ';'])) {
                continue;
            }
            let names: Vec<_> = line.cells.iter().map(|cell| plain(cell)).collect();
            let has =
                |want: &&Wanted| want.names().any(|name| names.contains(&plain(name)) && !name.is_empty());
            let score = (
                wanted.iter().filter(has).count(),
                [names.len() == self.width, !line.comment, names.len() > 1],
            );
            if score.0 > 0 && best.is_none_or(|(best, _)| score > best) {
                best = Some((score, line));
            }
            if score == (wanted.len(), [true; 3]) {
                break;
            }
        }
        best
    }
}

/// Judges the start of a file. The header is the line that has the `wanted` names, which settles the
/// delimiter too. With none to go by, it is the first full row under the most regular delimiter.
pub fn judge(head: &[u8], format: &Format, wanted: &[Wanted], headerless: bool) -> Form {
    let first_line = head.split(|byte| matches!(byte, b'\r' | b'\n')).next().unwrap_or_default();
    let excel = first_line.strip_prefix(b"sep=").and_then(|rest| rest.first().copied());
    let given = format.delimiter.map(|delimiter| delimiter as u8).or(excel);
    let mut readings = Vec::new();
    let mut named: Option<((usize, [bool; 3]), Form)> = None;
    for delimiter in given.map_or(DELIMITERS.to_vec(), |given| vec![given]) {
        if !readings.is_empty() && delimiter != b' ' && !head.contains(&delimiter) {
            continue;
        }
        let reading = Reading::new(head, delimiter, format);
        if let Some((score, line)) = reading.named_header(wanted).filter(|_| !headerless) {
            if score == (wanted.len(), [true; 3]) {
                return reading.form(Some(line));
            }
            if named.as_ref().is_none_or(|(best, _)| score > *best) {
                named = Some((score, reading.form(Some(line))));
            }
        }
        readings.push(reading);
    }
    if let Some((_, form)) = named {
        return form;
    }

    let expected = format.columns.as_ref().map(Vec::len);
    let regularity = |reading: &&Reading| {
        // Spaces are in all kinds of cell, so they part cells only where nothing else does.
        let spaces = reading.dialect.delimiter == b' ';
        let parts = reading.width > 1 && reading.odd * if spaces { 8 } else { 2 } <= reading.lines.len();
        (expected == Some(reading.width), parts, !spaces, std::cmp::Reverse(reading.odd))
    };
    let reading = readings.iter().rev().max_by_key(regularity).expect("one delimiter is always tried");
    let mut rows = reading.lines.iter().filter(|line| !line.comment);
    if headerless {
        let mut form = reading.form(None);
        form.span.1 = excel.map_or(0, |_| first_line.len() + 1);
        return form;
    }
    let usual = rows.clone().map(Line::filled).max().unwrap_or(0);
    // pandas leaves its index unnamed, and a title fills fewer cells than that.
    let full = |line: &&Line| {
        line.cells.len() >= reading.width.min(usual)
            && line.filled() + usize::from(line.cells[0].is_empty()) >= usual
    };
    reading.form(rows.clone().take(JUDGED / 2).find(full).or(rows.next()))
}
