//! Standard output and result files.

use std::fmt::{self, Display};
use std::io::Write;
use std::path::Path;

use serde::Serialize;

use crate::error::{IoContext, Result};
pub use crate::text::printable;

pub fn print(text: impl Display) -> Result<()> {
    writeln!(std::io::stdout().lock(), "{text}").writing(Path::new("standard output"))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value).expect("its keys are text"))
}

pub fn write_csv(path: &Path, header: &[String], rows: &[Vec<String>]) -> Result<()> {
    let write = || {
        let mut file = csv::Writer::from_path(path)?;
        std::iter::once(header)
            .chain(rows.iter().map(Vec::as_slice))
            .try_for_each(|row| file.write_record(row))?;
        file.flush()
    };
    write().writing(path)
}

/// Aligned columns: the first to the left, and the others to the right.
#[derive(Default)]
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0.push(cells.into_iter().map(|cell| printable(cell.as_ref())).collect());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = |column: usize| {
            self.0.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
        };
        let widths: Vec<_> = (0..).map_while(width).collect();
        let line = |row: &Vec<String>| {
            let cell = |(at, (cell, width)): (usize, (&String, &usize))| {
                if at == 0 { format!("{cell:width$}") } else { format!("  {cell:>width$}") }
            };
            row.iter().zip(&widths).enumerate().map(cell).collect::<String>().trim_end().to_owned()
        };
        f.write_str(&self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
