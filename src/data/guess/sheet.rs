//! What one table holds: each column's distinct values, and how often each occurs.

use std::collections::HashMap;
use std::path::Path;

use crate::config::{Files, Format};
use crate::data::Ids;
use crate::data::cells::{Missing, Numbers};
use crate::data::filter::Filter;
use crate::data::source::Part;
use crate::data::table::{Rows, Table, Wanted, plain};
use crate::error::Result;

/// A column is profiled until it has shown this much, which bounds the memory of guessing.
const MOST_ROWS: usize = 3_000_000;
const MOST_BYTES: usize = 32 << 20;

#[derive(Clone, Default)]
pub struct Sheet {
    pub name: String,
    pub files: Option<Files>,
    /// The names given to the columns of a file that has no header.
    pub headerless: Option<Vec<String>>,
    pub rows: usize,
    pub columns: Vec<Profile>,
}

#[derive(Clone, Default)]
pub struct Profile {
    pub name: String,
    /// Without the empty cell.
    pub values: Ids,
    pub counts: Vec<u32>,
    /// The rows that were looked at, which in a large table are not all.
    pub rows: usize,
    /// Whether the file stores it as lists of floats.
    pub floats: bool,
    bytes: usize,
}

impl Sheet {
    /// With `filter`, only the rows that it keeps.
    pub fn read(name: &str, parts: &[Part], wanted: &[Wanted], filter: Option<&Filter>) -> Result<Self> {
        let mut sheet = Self { name: name.into(), ..Self::default() };
        for part in parts {
            let table = Table::open(&part.path, &part.format, wanted)?;
            let names = table.names().to_vec();
            // The columns of earlier parts by name, each to be taken once and in order.
            let mut known = HashMap::<_, Vec<_>>::new();
            for (at, column) in sheet.columns.iter().enumerate().rev() {
                known.entry(column.name.clone()).or_default().push(at);
            }
            let mut places = Vec::new();
            for name in &names {
                places.push(known.get_mut(name).and_then(Vec::pop).unwrap_or_else(|| {
                    sheet.columns.push(Profile { name: name.clone(), ..Profile::default() });
                    sheet.columns.len() - 1
                }));
            }
            let tests = filter.map_or(&[][..], |filter| &filter.tests);
            let mut columns = table.all();
            columns.extend(tests.iter().map(|test| names.iter().position(|name| *name == test.column)));
            let notations: Vec<_> = tests.iter().map(|test| test.notation(&part.format, &[])).collect();
            let keep = |_: &Self, rows: &mut Rows| {
                let apply = |filter: &Filter| {
                    filter.apply(rows, names.len(), &notations, &Missing::new(&part.format))
                };
                filter.map(apply).transpose()?.iter().for_each(|keep| rows.retain(keep));
                Ok(())
            };
            table.scan(&columns, &mut sheet, keep, |sheet, rows, ()| {
                sheet.rows += rows.len();
                places.iter().enumerate().for_each(|(at, &place)| sheet.columns[place].add(rows, at));
                Ok(())
            })?;
        }
        Ok(sheet)
    }

    /// The first column that has one of these names, which are given as by [`plain`].
    pub fn named(&self, names: &[&str]) -> Option<&Profile> {
        names.iter().find_map(|name| self.columns.iter().find(|column| plain(&column.name) == plain(name)))
    }
}

pub fn part(path: &Path, columns: Option<&Vec<String>>) -> Part {
    Part { path: path.into(), split: None, format: Format { columns: columns.cloned(), ..Format::default() } }
}

impl Profile {
    fn add(&mut self, rows: &Rows, at: usize) {
        if self.rows > MOST_ROWS || self.bytes > MOST_BYTES || rows.is_empty() {
            return;
        }
        self.rows += rows.len();
        self.floats |= rows.numbers(0, at).is_some();
        for cell in rows.column(at).filter(|cell| !cell.is_empty()) {
            let number = self.values.intern(cell) as usize;
            if number == self.counts.len() {
                self.counts.push(0);
                self.bytes += cell.len();
            }
            self.counts[number] += 1;
        }
    }

    pub fn filled(&self) -> usize {
        self.counts.iter().map(|&count| count as usize).sum()
    }

    /// Whether every row has a value of its own.
    pub fn is_unique(&self) -> bool {
        self.values.len() == self.rows && self.rows > 0
    }

    /// The distinct values that do not stand for a missing one.
    pub fn present(&self) -> Vec<&str> {
        let missing = Missing::new(&Format::default());
        self.values.iter().filter(|cell| !missing.value(cell)).collect()
    }

    pub fn notation(&self) -> Numbers {
        // Loading judges a column by its first rows too.
        Numbers::new(&Format::default(), self.values.iter().take(256))
    }

    /// The present values, if all are numbers.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        let notation = self.notation();
        self.present()
            .into_iter()
            .map(|cell| notation.parse(cell).ok())
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())
    }

    /// Whether the values are all the whole numbers from 0 or 1 up to some other.
    pub fn is_counting(&self) -> bool {
        self.numbers().is_some_and(|numbers| {
            let first = f64::from(!numbers.contains(&0.0));
            numbers.iter().all(|&x| x.fract() == 0.0 && x >= first && x < first + numbers.len() as f64)
        })
    }

    /// The share of this column's distinct values that some of `others` has.
    pub fn share_in(&self, others: &[&Profile]) -> f64 {
        let sample = self.values.iter().step_by(self.values.len() / 50_000 + 1);
        let (found, all) = sample.fold((0, 0), |(found, all), value| {
            (found + usize::from(others.iter().any(|other| other.values.find(value).is_some())), all + 1)
        });
        found as f64 / all.max(1) as f64
    }
}
