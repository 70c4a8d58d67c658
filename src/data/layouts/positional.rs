//! Headerless files of numbers, whose rows belong together by position.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::check_names;
use crate::config::{Config, Decimal, Feature, FeatureKind, Format};
use crate::data::cells::quoted;
use crate::data::parser::{Parser, Reading};
use crate::data::plan::label_reading;
use crate::data::source::{Column, Role};
use crate::data::table::{Header, Rows, Table};
use crate::data::values::Values;
use crate::data::{Encoder, Schema};
use crate::error::{Error, Result, suggest};

fn format() -> Format {
    Format { delimiter: Some(','), decimal: Some(Decimal::Point), ..Format::default() }
}

/// A comma at the end of every line makes no column. An empty last cell in only some rows is a missing value.
pub fn open(path: &Path) -> Result<Table> {
    let with = |format: &Format| Table::open_as(path, format, &[], Header::Positional);
    let (mut format, mut table) = (format(), with(&format())?);
    // Saved with another delimiter, a row of labels would pass for the name of one class.
    let first = (table.names().len() == 1).then(|| table.sample().column(0).next()).flatten();
    if let Some(other) =
        ['\t', ';', ' '].into_iter().find(|&mark| first.is_some_and(|cell| cell.contains(mark)))
    {
        format.delimiter = Some(other);
        table = with(&format)?;
    }
    let all = table.names().len();
    let filled =
        (1..all).rfind(|&at| table.sample().column(at).any(|cell| !cell.is_empty())).unwrap_or(0) + 1;
    // The last real column may be empty in the first rows too.
    for width in [filled, all.saturating_sub(1)].into_iter().filter(|width| (filled..all).contains(width)) {
        let narrower = Format { columns: Some(table.names()[..width].into()), ..format.clone() };
        // A scan refuses a row that has anything beyond its columns.
        if with(&narrower)?.scan(&[], &mut (), |_, _| Ok(()), |_, _, ()| Ok(())).is_ok() {
            return with(&narrower);
        }
    }
    Ok(table)
}

/// A file of `N` columns of whole numbers, each at least `first` and counted from there.
pub fn numbers<const N: usize>(path: &Path, first: u32) -> Result<[Vec<u32>; N]> {
    let table = open(path)?;
    let mut columns = [const { Vec::new() }; N];
    if table.names().is_empty() {
        return Ok(columns);
    }
    if table.names().len() != N {
        return Err(Error::input(format!(
            "its rows have {} cells, where this layout has {N}",
            table.names().len()
        ))
        .at(path, 1)
        .hint("check that the file is the one that its name says"));
    }
    let parse = |_: &_, rows: &mut Rows| {
        let number = |(row, cell): (usize, &str)| {
            cell.parse::<u32>().ok().and_then(|number| number.checked_sub(first)).ok_or_else(|| {
                let error = Error::input(format!("{} is not a whole number from {first} up", quoted(cell)));
                rows.at(row, error.hint("this file holds positions or counts, and has no header"))
            })
        };
        (0..N).map(|at| rows.column(at).enumerate().map(number).collect()).collect::<Result<Vec<Vec<u32>>>>()
    };
    let all = table.all();
    table.scan(&all, &mut columns, parse, |columns, _, more| {
        columns.iter_mut().zip(more).for_each(|(column, more)| column.extend(more));
        Ok(())
    })?;
    Ok(columns)
}

pub fn check_rows(path: &Path, found: usize, expected: usize, what: &str) -> Result<()> {
    if found != expected {
        return Err(Error::input(format!("it has {found} rows, but there are {expected} {what}"))
            .in_file(path)
            .hint("the layout's files do not belong together; unpack the data set again"));
    }
    Ok(())
}

pub fn out_of_range(path: &Path, row: usize, what: &str) -> Error {
    Error::input(format!("this row names a {what} that does not exist"))
        .at(path, row as u64 + 1)
        .hint("the layout's files do not belong together; unpack the data set again")
}

/// Each column of the file under one reading, called `name`, or `name.1`, `name.2`, … if there are several.
fn columns(table: Table, name: &str, role: &Role, reading: &Reading) -> Result<Vec<Column>> {
    let (all, parser) = (table.all(), Parser::new(reading, &format(), Vec::new));
    let name = |at: usize| if all.len() == 1 { name.into() } else { format!("{name}.{}", at + 1) };
    let column = |at| Column { name: name(at), role: role.clone(), values: parser.empty() };
    let mut columns: Vec<_> = (0..all.len()).map(column).collect();
    let parse = |columns: &Vec<Column>, rows: &mut Rows| -> Result<Vec<_>> {
        columns.iter().enumerate().map(|(at, column)| parser.parse(rows, at, &column.name)).collect()
    };
    table.scan(&all, &mut columns, parse, |columns, _, more| {
        columns.iter_mut().zip(more).try_for_each(|(column, more)| column.values.append(more))
    })?;
    Ok(columns)
}

/// The file's rows as one feature of kind `vector`.
fn vectors(table: Table, name: &str, feature: &Feature) -> Result<Column> {
    let (all, parser) = (table.all(), Parser::new(&Reading::Number, &format(), Vec::new));
    let (width, mut values) = (all.len(), Vec::new());
    let parse = |_: &_, rows: &mut Rows| {
        let mut block = vec![0.0; rows.len() * width];
        for at in 0..width {
            if let Values::Numbers(numbers) = parser.parse(rows, at, name)? {
                let known = numbers.iter().enumerate().filter(|(_, x)| !x.is_nan());
                known.for_each(|(row, &x)| block[row * width + at] = x as f32);
            }
        }
        Ok(block)
    };
    table.scan(&all, &mut values, parse, |values, _, block| {
        values.extend(block);
        Ok(())
    })?;
    let values = Values::Vectors { rows: values.len() / width.max(1), width, values };
    Ok(Column { name: name.into(), role: Role::Feature(feature.clone()), values })
}

/// A file that may be read as features.
pub struct Offer {
    pub name: String,
    pub path: PathBuf,
    /// What it is read as, unless the config lists the features itself.
    pub usual: Option<FeatureKind>,
}

/// Reads what the layout and the config say of a task's labels and of features.
pub struct Reader<'a> {
    pub config: &'a Config,
    pub stored: Option<&'a Schema>,
}

impl Reader<'_> {
    /// Refuses the settings that need named columns, and the tables that the layout lacks.
    pub fn check(&self, types: &[&str], relations: &[&str]) -> Result<()> {
        let config = self.config;
        check_names(config, "nodes", &config.nodes, types)?;
        check_names(config, "edges", &config.edges, relations)?;
        let nodes = config
            .nodes
            .iter()
            .filter(|(_, t)| t.time.is_some())
            .map(|(name, _)| format!("nodes.{name}.time"));
        let edges = config.edges.iter().flat_map(|(name, t)| {
            let given = [t.time.as_ref().map(|_| "time"), t.filter.as_ref().map(|_| "where")];
            given.into_iter().flatten().map(move |key| format!("edges.{name}.{key}"))
        });
        let task = [
            config.task.label.as_ref().map(|_| "task.label"),
            config.task.split.as_ref().map(|_| "task.split"),
        ];
        match nodes.chain(edges).chain(task.into_iter().flatten().map(String::from)).next() {
            Some(key) => Err(config
                .error(&key, format!("`{key}` names a column, and this layout's columns have no names"))
                .hint("remove it: the layout says where its labels and splits are")),
            None => Ok(()),
        }
    }

    pub fn labels(&self, path: &Path, rows: usize, what: &str) -> Result<Vec<Column>> {
        let table = open(path)?;
        let stored = self.stored.and_then(|schema| schema.labels.as_ref()).map(|labels| labels.objective);
        let reading = label_reading(stored.or(self.config.task.objective), table.names().len());
        let columns = columns(table, "label", &Role::Label, &reading)?;
        check_rows(path, columns.first().map_or(0, |column| column.values.len()), rows, what)?;
        Ok(columns)
    }

    pub fn node_features(&self, name: &str, offers: &[Offer], rows: usize) -> Result<Vec<Column>> {
        let given = self.config.nodes.get(name).map(|table| &table.features);
        let stored = self.stored.and_then(|schema| schema.nodes.get(name)).map(|schema| &schema.features);
        self.features(&format!("nodes.{name}"), given, stored, offers, rows)
    }

    pub fn edge_features(&self, name: &str, offers: &[Offer], rows: usize) -> Result<Vec<Column>> {
        let given = self.config.edges.get(name).map(|table| &table.features);
        let stored = self.stored.and_then(|schema| schema.edge_features.get(name));
        self.features(&format!("edges.{name}"), given, stored, offers, rows)
    }

    fn features(
        &self,
        key: &str,
        given: Option<&IndexMap<String, Feature>>,
        stored: Option<&Vec<Encoder>>,
        offers: &[Offer],
        rows: usize,
    ) -> Result<Vec<Column>> {
        let wrong = |name: &str, cause: String| self.config.error(&format!("{key}.features.{name}"), cause);
        if let Some(name) =
            given.into_iter().flat_map(IndexMap::keys).find(|name| offers.iter().all(|o| o.name != **name))
        {
            return Err(wrong(name, format!("the layout has no file `{name}` of features"))
                .hint(suggest(name, offers.iter().map(|offer| offer.name.as_str()))));
        }
        let mut found = Vec::new();
        for Offer { name, path, usual } in offers {
            let own = |encoder: &&Encoder| encoder.column.split('.').next() == Some(name);
            let feature = match (stored, given) {
                (Some(stored), _) => stored.iter().find(own).map(|encoder| encoder.feature.clone()),
                (_, Some(given)) => given.get(name).cloned(),
                _ => usual.map(Feature::from),
            };
            let Some(feature) = feature.filter(|_| rows > 0) else { continue };
            let read = match feature.kind {
                FeatureKind::Vector => vec![vectors(open(path)?, name, &feature)?],
                FeatureKind::Number | FeatureKind::Category => {
                    columns(open(path)?, name, &Role::Feature(feature.clone()), &Reading::Feature(feature))?
                }
                _ => {
                    return Err(wrong(name, format!("`{name}` holds a number in each cell"))
                        .hint("read it as \"number\", \"category\" or \"vector\""));
                }
            };
            check_rows(path, read.first().map_or(0, |column| column.values.len()), rows, &key[..5])?;
            found.extend(read);
        }
        Ok(found)
    }
}
