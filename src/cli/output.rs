//! Standard output and result files.

use std::fmt::{self, Display};
use std::io::Write;
use std::path::Path;

use serde::Serialize;

use super::file::Output;
use crate::error::{Error, IoContext, Result};
use crate::text::printable;

pub fn print(text: impl Display) -> Result<()> {
    writeln!(std::io::stdout().lock(), "{text}").writing(Path::new("standard output"))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(inert_json(serde_json::to_string_pretty(value).expect("its keys are text")))
}

/// JSON with the controls escaped that JSON itself lets through. It parses to the same value.
pub fn inert_json(json: String) -> String {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    let spell = |c: char| match c.to_string() {
        own if c < '\x7f' || printable(&own) == own => own,
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    json.chars().map(spell).collect()
}

pub fn write_csv(path: &Path, header: &[String], rows: &[Vec<String>]) -> Result<()> {
    let mut text = csv::Writer::from_writer(Vec::new());
    let mut rows = std::iter::once(header).chain(rows.iter().map(Vec::as_slice));
    rows.try_for_each(|row| text.write_record(row)).map_err(Error::failure)?;
    Output::save(path, &text.into_inner().map_err(Error::failure)?)
}

/// Aligned columns: the first to the left, and the others to the right.
#[derive(Default)]
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0.push(cells.into_iter().map(|cell| printable(cell.as_ref())).collect());
    }

    /// The columns that do not fit in `limit` characters go on below, after the first one again.
    fn lay_out(&self, limit: usize) -> String {
        let width = |column: usize| {
            self.0.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
        };
        let widths: Vec<_> = (0..).map_while(width).collect();
        let mut parts = vec![vec![0]];
        for column in 1..widths.len() {
            let part = parts.last_mut().expect("there is a first part");
            if part.len() > 1 && part.iter().map(|&at| widths[at] + 2).sum::<usize>() + widths[column] > limit
            {
                parts.push(vec![0, column]);
            } else {
                part.push(column);
            }
        }
        let part = |columns: &Vec<usize>| {
            let line = |row: &Vec<String>| {
                let cell = |&at: &usize| {
                    let (cell, width) = (row.get(at)?, widths[at]);
                    Some(if at == 0 { format!("{cell:width$}") } else { format!("  {cell:>width$}") })
                };
                columns.iter().filter_map(cell).collect::<String>().trim_end().to_owned()
            };
            self.0.iter().map(line).collect::<Vec<_>>().join("\n")
        };
        parts.iter().map(part).collect::<Vec<_>>().join("\n\n")
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terminal = terminal_size::terminal_size_of(std::io::stdout());
        f.write_str(&self.lay_out(terminal.map_or(usize::MAX, |(width, _)| width.0.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_too_wide_for_the_terminal_goes_on_below() {
        let mut table = Table::default();
        table.row(["", "mrr", "auc", "ap"]);
        table.row(["model", "0.25", "0.95", "0.9"]);
        assert_eq!(table.lay_out(22), "        mrr   auc   ap\nmodel  0.25  0.95  0.9");
        assert_eq!(table.lay_out(21), "        mrr   auc\nmodel  0.25  0.95\n\n        ap\nmodel  0.9");
    }
}
