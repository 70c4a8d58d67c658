//! Reads the files of one table: the columns that identify a row go to the caller, the others are parsed here.

use std::path::PathBuf;

use super::Split;
use super::cells::{Missing, Numbers};
use super::filter::Filter;
use super::parser::{Parser, Reading};
use super::table::{Rows, Table, Wanted};
use super::values::Values;
use crate::config::limits::ROWS;
use crate::config::{Feature, Format};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Source {
    pub parts: Vec<Part>,
    pub filter: Option<Filter>,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub path: PathBuf,
    pub split: Option<Split>,
    pub format: Format,
}

/// A column to parse.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub role: Role,
    pub reading: Reading,
    /// A file may lack it. If all do, there is no such [`Column`].
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Feature(Feature),
    Time,
    Split,
    /// 1 on the rows of this split.
    Mask(Split),
    Label,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub role: Role,
    pub values: Values,
}

/// No node or edge takes less, once it is in the adjacency.
const LEAST_BYTES: u64 = 24;

impl Source {
    /// The first file, for messages.
    pub fn name(&self) -> String {
        let more = if self.parts.len() > 1 { " or the table's other files" } else { "" };
        self.parts.first().map_or(String::new(), |part| format!("{}{more}", part.path.display()))
    }

    /// `parse` sees each block with `keys` as its first columns, and which rows `where` keeps.
    /// `merge` then sees only the rows that were kept.
    pub fn read<S: Sync, T: Send>(
        &self,
        keys: &[Wanted],
        state: &mut S,
        parse: impl Fn(&S, &Rows, Option<Vec<bool>>) -> Result<T> + Sync,
        mut merge: impl FnMut(&mut S, &Rows, T) -> Result<()>,
    ) -> Result<Vec<Column>> {
        let tests = self.filter.as_ref().map_or(&[][..], |filter| &filter.tests);
        let mut wanted = keys.to_vec();
        wanted.extend(tests.iter().map(|test| Wanted::named("where", &test.column)));
        let first_field = wanted.len();
        wanted.extend(self.fields.iter().map(|field| Wanted::named("features", &field.name)));

        let empty = |field: &Field| Parser::new(&field.reading, &Format::default(), Vec::new).empty();
        let mut values: Vec<_> = self.fields.iter().map(empty).collect();
        let (mut present, mut splits, mut count) = (vec![false; values.len()], Vec::new(), 0);
        for part in &self.parts {
            let table = Table::open(&part.path, &part.format, &wanted)?;
            let locate = |(at, wanted): (usize, &Wanted)| match at.checked_sub(first_field) {
                Some(field) if self.fields[field].optional => table.find(wanted),
                None if at >= keys.len() && tests[at - keys.len()].is_optional() => {
                    Ok(table.names().iter().position(|name| wanted.given.as_ref() == Some(name)))
                }
                _ => table.require(wanted).map(Some),
            };
            let columns: Vec<_> = wanted.iter().enumerate().map(locate).collect::<Result<_>>()?;
            present.iter_mut().zip(&columns[first_field..]).for_each(|(seen, at)| *seen |= at.is_some());
            self.refuse_leaks(&table, &columns[first_field..])?;

            let sample =
                |at: usize| columns[at].map_or(Vec::new(), |column| table.sample().column(column).collect());
            // Parquet's own numbers have no notation, whatever its text columns hold.
            let numeric = |at: usize| match table.is_text() {
                true => Numbers::settle(&part.format, &sample(at), table.sample()),
                false => part.format.clone(),
            };
            let notations: Vec<_> = tests
                .iter()
                .zip(keys.len()..)
                .map(|(test, at)| test.notation(&numeric(at), &sample(at)))
                .collect();
            let parser = |(field, at): (&Field, usize)| {
                let format = if field.reading.is_numeric() { &numeric(at) } else { &part.format };
                Parser::new(&field.reading, format, || sample(at))
            };
            let parsers: Vec<_> = self.fields.iter().zip(first_field..).map(parser).collect();
            let missing = Missing::new(&part.format);

            let parse_all = |state: &S, rows: &mut Rows| {
                let apply = |filter: &Filter| filter.apply(rows, keys.len(), &notations, &missing);
                let keep = self.filter.as_ref().map(apply).transpose()?;
                let parsed = parse(state, rows, keep.clone())?;
                keep.iter().for_each(|keep| rows.retain(keep));
                let fields = self.fields.iter().zip(&parsers).zip(first_field..);
                let values = fields.map(|((field, parser), at)| parser.parse(rows, at, &field.name));
                Ok((parsed, values.collect::<Result<Vec<_>>>()?))
            };
            table.scan(&columns, state, parse_all, |state, rows, (parsed, more)| {
                count += rows.len();
                if count > ROWS {
                    return Err(rows.at(
                        0,
                        Error::input(format!("the table has over {ROWS} rows")).hint("train on a part of it"),
                    ));
                }
                crate::machine::require(LEAST_BYTES * count as u64, || format!("these {count} rows"))
                    .map_err(|e| e.in_file(&part.path))?;
                for (values, more) in values.iter_mut().zip(more) {
                    values.append(more).map_err(|e| rows.at(0, e))?;
                }
                merge(state, rows, parsed)
            })?;
            if part.split.is_some() {
                splits.resize(count, part.split);
            }
        }

        let column = |(field, values): (&Field, Values)| Column {
            name: field.name.clone(),
            role: field.role.clone(),
            values,
        };
        let found = self.fields.iter().zip(values).zip(present).filter(|(_, present)| *present);
        let mut columns: Vec<_> = found.map(|(pair, _)| column(pair)).collect();
        if self.parts.iter().any(|part| part.split.is_some()) {
            columns.push(Column { name: "file".into(), role: Role::Split, values: Values::Splits(splits) });
        }
        Ok(columns)
    }

    /// Names match loosely, so only the file can tell that a feature is the label or the split.
    fn refuse_leaks(&self, table: &Table, columns: &[Option<usize>]) -> Result<()> {
        let fields = || self.fields.iter().zip(columns).filter(|(_, at)| at.is_some());
        for (feature, at) in fields().filter(|(field, _)| matches!(field.role, Role::Feature(_))) {
            for (other, _) in fields().filter(|(_, other)| *other == at) {
                let what = match other.role {
                    Role::Label => "label",
                    Role::Split | Role::Mask(_) => "split",
                    _ => continue,
                };
                let cause =
                    format!("column `{}` is the task's {what}, so it cannot be a feature too", feature.name);
                return Err(table.at_header(Error::input(cause).hint("remove it from `features`")));
            }
        }
        Ok(())
    }
}
