//! A text file as a stream of blocks that end where a row does, so that threads can parse them apart.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr, memchr_iter, memchr2_iter, memrchr2};

use super::dialect::Dialect;
use crate::config::limits::{self, ROW_BYTES};
use crate::error::{Error, IoContext, Result};

/// Small enough that a block and its cells stay in a core's cache.
const BLOCK: usize = 128 << 10;

pub struct Block {
    pub bytes: Vec<u8>,
    pub first_line: u64,
}

impl Block {
    pub fn line_at(&self, offset: usize) -> u64 {
        self.first_line + line_ends(&self.bytes[..offset])
    }
}

pub struct Blocks {
    path: PathBuf,
    reader: Box<dyn Read + Send>,
    /// What has been read and not handed out.
    pub rest: Block,
    pub ended: bool,
}

/// The file's text as UTF-8, whether or not it is gzipped.
pub fn open_text(path: &Path, encoding: Option<&'static Encoding>) -> Result<Box<dyn Read + Send>> {
    let mut file = BufReader::with_capacity(32 << 10, File::open(path).reading(path)?);
    // A pipe has no size to go by.
    let size = file.get_ref().metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    let bytes: Box<dyn Read + Send> = if file.fill_buf().reading(path)?.starts_with(&[0x1f, 0x8b]) {
        Box::new(Unpacked(
            flate2::bufread::MultiGzDecoder::new(file).take(size.map_or(u64::MAX, limits::unpacked)),
        ))
    } else {
        Box::new(file)
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes),
    ))
}

/// Fails where its limit is reached, since an end there would pass for the file's.
struct Unpacked<R>(io::Take<R>);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 { Err(io::ErrorKind::FileTooLarge.into()) } else { self.0.read(buffer) }
    }
}

pub fn unpacks_too_far(path: &Path) -> Error {
    let (bytes, times) = (limits::UNPACKED_BYTES >> 20, limits::UNPACKED_TIMES);
    Error::input(format!("it unpacks to over {bytes} MB, and over {times} times its own size"))
        .in_file(path)
        .hint("if it really is such a table, store it without compression")
}

impl Blocks {
    /// Passes over `skip` lines, and reads enough of the rest to judge its form.
    pub fn open(path: &Path, encoding: Option<&'static Encoding>, skip: usize) -> Result<Self> {
        let rest = Block { bytes: Vec::new(), first_line: 1 };
        let mut blocks = Self { path: path.into(), reader: open_text(path, encoding)?, rest, ended: false };
        loop {
            while !blocks.ended && line_ends(&blocks.rest.bytes) < 64 && blocks.rest.bytes.len() < ROW_BYTES {
                blocks.fill()?;
            }
            // A final CR may be half of a CRLF.
            let (bytes, left) = (&blocks.rest.bytes, skip - (blocks.rest.first_line - 1) as usize);
            let ends = memchr2_iter(b'\r', b'\n', bytes)
                .filter(|&at| bytes[at] == b'\n' || bytes.get(at + 1).is_some_and(|&next| next != b'\n'));
            match ends.take(left.max(1)).last() {
                None if !blocks.ended => return Err(blocks.too_long()),
                Some(end) if left > 0 => blocks.advance(end + 1),
                _ => return Ok(blocks),
            }
        }
    }

    fn too_long(&self) -> Error {
        Error::input(format!("this row is longer than {} MB", ROW_BYTES >> 20))
            .at(&self.path, self.rest.first_line)
            .hint("check that the file is a table")
    }

    fn fill(&mut self) -> Result<()> {
        let bytes = &mut self.rest.bytes;
        let (had, more) = (bytes.len(), BLOCK.max(bytes.len()));
        bytes.reserve_exact(more + 1);
        self.reader.by_ref().take(more as u64).read_to_end(bytes).map_err(|e| match e.kind() {
            io::ErrorKind::FileTooLarge => unpacks_too_far(&self.path),
            _ => Error::input(format!("cannot read it to the end: {e}"))
                .in_file(&self.path)
                .hint("the file is cut short or damaged; copy it again"),
        })?;
        if bytes.len() < had + more {
            self.ended = true;
            bytes.push(b'\n');
        }
        Ok(())
    }

    /// Drops the first `length` bytes, which end with a whole line.
    pub fn advance(&mut self, length: usize) {
        self.rest.first_line = self.rest.line_at(length);
        self.rest.bytes.drain(..length);
    }

    pub fn next(&mut self, dialect: &Dialect) -> Result<Option<Block>> {
        let mut short = self.rest.bytes.len() < BLOCK / 2;
        loop {
            if short && !self.ended {
                self.fill()?;
            }
            if self.rest.bytes.is_empty() {
                return Ok(None);
            }
            let last = self.ended;
            let open_quote = |rest: &Block, quote| {
                Error::input("a cell opens with a quote that does not close at the cell's end")
                    .at(&self.path, rest.line_at(quote))
                    .hint("write a quote inside a quoted cell twice (\"\"), or set `quotes = false` if this file does not quote its cells")
            };
            let cut =
                last_row_end(&mut self.rest.bytes, dialect, last).map_err(|at| open_quote(&self.rest, at))?;
            if cut > 0 {
                let rest =
                    Block { bytes: self.rest.bytes.split_off(cut), first_line: self.rest.line_at(cut) };
                return Ok(Some(std::mem::replace(&mut self.rest, rest)));
            }
            // No real row is this long: most likely a quote was left open.
            if last || self.rest.bytes.len() >= ROW_BYTES {
                let quote = last_row_end(&mut self.rest.bytes, dialect, true).err();
                return Err(quote.map_or_else(|| self.too_long(), |at| open_quote(&self.rest, at)));
            }
            short = true;
        }
    }
}

/// Counts LF, CRLF and bare CR.
pub fn line_ends(text: &[u8]) -> u64 {
    let bare = memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n')).count();
    (memchr_iter(b'\n', text).count() + bare) as u64
}

/// Where the last whole row ends, or else where a quote opens that is not closed properly: the CSV
/// parser would take all that follows for one cell. An opening quote moves before any spaces that
/// pad its cell, since the parser sees a quote only there.
pub fn last_row_end(text: &mut [u8], dialect: &Dialect, last: bool) -> Result<usize, usize> {
    // A final CR may be half of a CRLF, and a final quote half of a doubled one.
    let end = text.len() - usize::from(!last && matches!(text.last(), Some(b'\r' | b'"')));
    let bounds = |byte: u8| byte == dialect.delimiter || matches!(byte, b'\n' | b'\r');
    let pads = |byte: &&u8| **byte == b' ' && dialect.delimiter != b' ';
    let (mut at, mut cut) = (0, 0);
    loop {
        let quote = memchr(b'"', &text[at..end]).filter(|_| dialect.quotes).map(|found| at + found);
        if let Some(found) = memrchr2(b'\n', b'\r', &text[at..quote.unwrap_or(end)]) {
            cut = at + found + 1;
        }
        let Some(quote) = quote else { return Ok(cut) };
        at = quote + 1;
        let cell = quote - text[..quote].iter().rev().take_while(pads).count();
        if cell > 0 && !bounds(text[cell - 1]) || dialect.is_plain_comment(&text[cut..]) {
            continue;
        }
        text.swap(cell, quote);
        loop {
            let Some(found) = memchr(b'"', &text[at.min(end)..end]) else {
                return if last { Err(cell) } else { Ok(cut) };
            };
            at += found + 1;
            if text.get(at) != Some(&b'"') {
                break;
            }
            at += 1;
        }
        if text[at..].iter().find(|byte| !pads(byte)).is_some_and(|&byte| !bounds(byte)) {
            return Err(cell);
        }
    }
}
