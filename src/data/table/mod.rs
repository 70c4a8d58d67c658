//! One file as a stream of rows, whatever its format.
//!
//! Invariant: blocks are cut by the file alone and merged in its order, so that neither a result nor
//! the error that is reported depends on the number of threads.

mod blocks;
mod delimited;
mod dialect;
mod files;
mod parquet;
mod rows;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use blocks::Blocks;
pub(super) use blocks::open_text;
use delimited::Delimited;
pub use files::{expand, listing};
use rayon::prelude::*;
pub use rows::Rows;

use self::parquet::{Cursor, Parquet};
use crate::config::Format;
use crate::error::{Error, IoContext, Result, suggest};

pub struct Table {
    path: PathBuf,
    reader: Reader,
    sample: OnceLock<Rows>,
}

enum Reader {
    Text(Delimited, Blocks),
    Parquet(Parquet),
}

/// What a file's first row is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    /// Column names, unless `columns` gives them.
    Named,
    /// Data. The columns are called 1, 2, …, and a row counts by its position, even if its cells are empty.
    Positional,
}

/// A column to look for.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// The key that names it, or would.
    pub key: &'static str,
    pub given: Option<String>,
    /// The names that it goes by when none is given, best first.
    pub usual: &'static [&'static str],
}

impl Wanted {
    pub fn named(key: &'static str, name: &str) -> Self {
        Self { key, given: Some(name.into()), usual: &[] }
    }

    pub fn id(given: Option<&String>) -> Self {
        Self { key: "id", given: given.cloned(), usual: &["id", "node_id", "", "Unnamed: 0"] }
    }

    pub fn src(given: Option<&String>) -> Self {
        let usual =
            &["src", "source", "src_id", "source_id", "from", "from_id", "FromNodeId", "head", "start_id"];
        Self { key: "src", given: given.cloned(), usual }
    }

    pub fn dst(given: Option<&String>) -> Self {
        let usual = &[
            "dst",
            "target",
            "dst_id",
            "target_id",
            "to",
            "to_id",
            "ToNodeId",
            "tail",
            "end_id",
            "destination",
        ];
        Self { key: "dst", given: given.cloned(), usual }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.given.as_deref().into_iter().chain(self.usual.iter().copied().filter(|_| self.given.is_none()))
    }
}

/// A column's name without its case, spacing and punctuation.
pub fn plain(name: &str) -> String {
    let letters: String = name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    if letters.is_empty() { name.trim().into() } else { letters }
}

fn too_wide() -> Error {
    Error::input(format!("it has over {} columns", crate::config::limits::COLUMNS))
        .hint("check that the file is a table; many numbers for each node go in a .npy `matrix`")
}

impl Table {
    /// Opens a table whose header is the line with the `wanted` names.
    pub fn open(path: &Path, format: &Format, wanted: &[Wanted]) -> Result<Self> {
        Self::open_as(path, format, wanted, Header::Named)
    }

    pub fn open_as(path: &Path, format: &Format, wanted: &[Wanted], header: Header) -> Result<Self> {
        let mut magic = Vec::new();
        // A pipe can be read only once, and Parquet cannot come through one.
        if path.is_file() {
            std::fs::File::open(path).and_then(|file| file.take(5).read_to_end(&mut magic)).reading(path)?;
        }
        let reader = if matches!(magic[..], [b'P', b'A', b'R', b'1', ..=b' '])
            || path.extension().is_some_and(|e| e == "parquet")
        {
            let for_text = Format { decimal: None, date_format: None, missing: None, ..format.clone() };
            if for_text != Format::default() {
                return Err(Error::input("`columns`, `encoding`, `delimiter`, `skip`, `quotes` and `comments` have no effect on Parquet")
                    .in_file(path)
                    .hint("remove them from this table"));
            }
            Reader::Parquet(Parquet::open(path)?)
        } else {
            Delimited::open(path, format, wanted, header).map(|(text, blocks)| Reader::Text(text, blocks))?
        };
        Ok(Self { path: path.into(), reader, sample: OnceLock::new() })
    }

    pub fn names(&self) -> &[String] {
        match &self.reader {
            Reader::Text(text, _) => &text.names,
            Reader::Parquet(file) => &file.names,
        }
    }

    pub fn is_text(&self) -> bool {
        matches!(self.reader, Reader::Text(..))
    }

    /// The first rows, with every column. Their faults are left for the scan to report.
    pub fn sample(&self) -> &Rows {
        self.sample.get_or_init(|| match &self.reader {
            Reader::Text(text, blocks) => text.sample(blocks),
            Reader::Parquet(file) => {
                let batch = file.next(&mut Cursor::default(), &self.all()).ok().flatten();
                batch.and_then(|batch| file.rows(batch).ok()).unwrap_or_default()
            }
        })
    }

    /// Every column, for [`Table::scan`].
    pub fn all(&self) -> Vec<Option<usize>> {
        (0..self.names().len()).map(Some).collect()
    }

    /// Places `error` at the header.
    pub fn at_header(&self, error: Error) -> Error {
        match &self.reader {
            Reader::Text(text, _) => error.at(&self.path, text.header_line),
            Reader::Parquet(_) => error.in_file(&self.path),
        }
    }

    /// The column with that very name, or else the one that differs only in case or spacing.
    pub fn find(&self, wanted: &Wanted) -> Result<Option<usize>> {
        let like = |name: &str, same: &dyn Fn(&str) -> bool| -> Vec<usize> {
            // Only the first column can be an unnamed index.
            let columns = 0..if name.is_empty() { self.names().len().min(1) } else { self.names().len() };
            columns.filter(|&at| same(&self.names()[at])).collect()
        };
        for name in wanted.names() {
            let mut found = like(name, &|other| other == name);
            if found.is_empty() {
                found = like(name, &|other| plain(other) == plain(name));
            }
            match found[..] {
                [] => {}
                [at] => return Ok(Some(at)),
                [first, second, ..] => {
                    let cause = format!("columns {} and {} are both called `{name}`", first + 1, second + 1);
                    return Err(self.at_header(Error::input(cause).hint("rename one of them")));
                }
            }
        }
        Ok(None)
    }

    pub fn require(&self, wanted: &Wanted) -> Result<usize> {
        self.find(wanted)?.ok_or_else(|| {
            let name = wanted.names().next().unwrap_or_default();
            let mut hint =
                suggest(name, self.names().iter().map(String::as_str).filter(|name| !name.is_empty()));
            if wanted.given.is_none() {
                hint += &format!(
                    " (name it with `{} = \"…\"`, or give `columns` if the file has no header)",
                    wanted.key
                );
            }
            self.at_header(Error::input(format!("there is no column `{name}`")).hint(hint))
        })
    }

    /// Reads the `columns` of every row; `None` is a column of empty cells. `parse` runs on many
    /// blocks at once, and `merge` takes its results in the file's order.
    pub fn scan<S: Sync, T: Send>(
        self,
        columns: &[Option<usize>],
        state: &mut S,
        parse: impl Fn(&S, &mut Rows) -> Result<T> + Sync,
        merge: impl FnMut(&mut S, &Rows, T) -> Result<()>,
    ) -> Result<()> {
        let work = |state: &S, mut rows: Rows| parse(state, &mut rows).map(|parsed| (rows, parsed));
        match self.reader {
            Reader::Text(text, mut blocks) => {
                let next = || blocks.next(&text.dialect);
                in_waves(next, state, |state, block| work(state, text.rows(block, columns)?), merge)
            }
            Reader::Parquet(file) => {
                let mut cursor = Cursor::default();
                let next = || file.next(&mut cursor, columns);
                in_waves(next, state, |state, batch| work(state, file.rows(batch)?), merge)
            }
        }
    }
}

/// Works on a few blocks per thread while the next few are read, then merges them in order.
fn in_waves<B: Send, S: Sync, T: Send>(
    mut next: impl FnMut() -> Result<Option<B>> + Send,
    state: &mut S,
    work: impl Fn(&S, B) -> Result<(Rows, T)> + Sync,
    mut merge: impl FnMut(&mut S, &Rows, T) -> Result<()>,
) -> Result<()> {
    let at_once = (4 * rayon::current_num_threads()).min(128);
    let mut read = || {
        let mut wave = Vec::new();
        while wave.len() < at_once && wave.last().is_none_or(Result::is_ok) {
            let Some(block) = next().transpose() else { break };
            wave.push(block);
        }
        wave
    };
    let mut wave = read();
    while !wave.is_empty() {
        let (shared, sound) = (&*state, wave.iter().all(Result::is_ok));
        let (following, parsed): (_, Vec<Result<_>>) = rayon::join(
            || if sound { read() } else { Vec::new() },
            || wave.into_par_iter().with_max_len(1).map(|block| work(shared, block?)).collect(),
        );
        for result in parsed {
            let (rows, parsed) = result?;
            merge(state, &rows, parsed)?;
        }
        wave = following;
    }
    Ok(())
}
