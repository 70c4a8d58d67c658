//! The CSV files of `neo4j-admin database import`, told apart by their headers.
//!
//! A node's type is its first label. A relationship names only the id spaces of its ends, so one
//! file may hold relations between several pairs of types.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::{file_name, lacks, only_split, stem, with_tables};
use crate::config::{Config, EdgeTable, Files, Format, Layout, Names, NodeTable};
use crate::data::filter::Filter;
use crate::data::plan::Plan;
use crate::data::source::{Part, Source};
use crate::data::table::{Header, Rows, Table, listing, plain};
use crate::data::{Ids, Schema};
use crate::error::{Error, Result};

const ID: &str = ":ID";
const START: &str = ":START_ID";
const END: &str = ":END_ID";
const LABEL: &str = ":LABEL";
const TYPE: &str = ":TYPE";

/// One header and the files that it describes.
#[derive(Clone)]
struct Group {
    name: String,
    /// Properties by their bare names, and the special columns as in the constants above.
    columns: Vec<String>,
    /// The id space of each column; empty for the global one.
    spaces: Vec<String>,
    /// From `:ID{label:…}`.
    label: Option<String>,
    parts: Vec<Part>,
}

impl Group {
    /// A header's cell is `name:TYPE(space){options}`, each part optional.
    fn read(path: &Path) -> Option<(Self, bool)> {
        let table = Table::open_as(path, &Format::default(), &[], Header::Positional).ok()?;
        let first = Some(table.sample()).filter(|rows| !rows.is_empty())?;
        let mut group = Self {
            name: stem(path),
            columns: Vec::new(),
            spaces: Vec::new(),
            label: None,
            parts: Vec::new(),
        };
        for cell in (0..table.names().len()).map(|at| first.cell(0, at)) {
            let (cell, options) = cell.split_once('{').unwrap_or((cell, ""));
            let (name, kind) = cell.rsplit_once(':').unwrap_or((cell, ""));
            let (kind, space) = kind.split_once('(').unwrap_or((kind, ""));
            let kind = format!(":{}", kind.trim().to_uppercase());
            if kind == ID {
                let label = options
                    .trim_end_matches('}')
                    .split(',')
                    .find_map(|option| option.trim().strip_prefix("label:"));
                group.label = label.map(|label| label.trim().into());
            }
            group.spaces.push(space.trim_end().trim_end_matches(')').into());
            group.columns.push(match kind.as_str() {
                ID | START | END | LABEL | TYPE => kind,
                ":IGNORE" => format!(":IGNORE {}", group.columns.len()),
                _ => name.into(),
            });
        }
        (group.space(ID).is_some() || group.space(START).and(group.space(END)).is_some())
            .then_some((group, first.len() > 1))
    }

    fn at(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|name| name == column)
    }

    fn space(&self, column: &str) -> Option<&str> {
        self.at(column).map(|at| self.spaces[at].as_str())
    }

    fn add(&mut self, path: &Path, skip: usize) {
        let format = Format { columns: Some(self.columns.clone()), skip: Some(skip), ..Format::default() };
        self.parts.push(Part { path: path.into(), split: None, format });
    }

    /// The distinct first items of a special column, in order of name. Empty if there is no such column.
    fn distinct(&self, column: &str) -> Result<Vec<String>> {
        let mut found = Ids::default();
        for (part, at) in self.parts.iter().filter_map(|part| Some((part, self.at(column)?))) {
            let parse = |_: &Ids, rows: &mut Rows| {
                Ok(rows.column(0).map(|cell| cell.split(';').next().unwrap_or(cell).trim()).collect::<Ids>())
            };
            Table::open(&part.path, &part.format, &[])?.scan(
                &[Some(at)],
                &mut found,
                parse,
                |found, _, more| {
                    more.iter().for_each(|name| _ = found.intern(name));
                    Ok(())
                },
            )?;
        }
        let mut names: Vec<_> = found.iter().map(String::from).collect();
        names.sort();
        Ok(names)
    }
}

fn tables(folder: &Path) -> Vec<PathBuf> {
    let is_table = |path: &PathBuf| {
        [".csv", ".tsv"].iter().any(|end| file_name(path).trim_end_matches(".gz").ends_with(end))
    };
    listing(folder).into_iter().filter(is_table).collect()
}

pub fn is_in(folder: &Path) -> bool {
    tables(folder).iter().any(|path| Group::read(path).is_some_and(|(group, _)| group.at(START).is_some()))
}

/// A header in a file of its own, such as `movies_header.csv`, describes the files `movies…`.
fn groups(folder: &Path) -> Vec<Group> {
    let (mut groups, mut headerless) = (Vec::new(), Vec::new());
    for path in tables(folder) {
        match Group::read(&path) {
            Some((mut group, true)) => {
                group.add(&path, 1);
                groups.push(group);
            }
            Some((group, false)) => {
                let name = group
                    .name
                    .replace("headers", "")
                    .replace("header", "")
                    .trim_matches(['-', '_', '.'])
                    .into();
                groups.push(Group { name, ..group });
            }
            None => headerless.push(path),
        }
    }
    for path in headerless {
        let describes = |group: &&mut Group| {
            stem(&path).starts_with(&group.name) && group.parts.iter().all(|part| part.format.skip == Some(0))
        };
        match groups.iter_mut().filter(describes).max_by_key(|group| group.name.len()) {
            Some(group) => group.add(&path, 0),
            None => tracing::warn!("{} has no Neo4j header, so it is left out", path.display()),
        }
    }
    groups.retain(|group| !group.parts.is_empty());
    groups
}

/// The files of one of gnn's tables.
#[derive(Default)]
struct Gathered<'a> {
    groups: Vec<&'a Group>,
    /// The relations in them, or the first labels that stand for the type: its name, or none at all.
    names: Vec<String>,
}

impl Gathered<'_> {
    fn files(&self) -> Option<Files> {
        Some(Files::Many(
            self.groups.iter().flat_map(|group| &group.parts).map(|part| part.path.clone()).collect(),
        ))
    }

    /// Each file keeps its own header, and a property that only some have is missing in the others.
    fn adjust(&self, source: &mut Source) {
        source.parts = self.groups.iter().flat_map(|group| group.parts.clone()).collect();
        for field in &mut source.fields {
            let has = |group: &&Group| group.columns.iter().any(|name| plain(name) == plain(&field.name));
            field.optional |= self.groups.iter().any(has);
        }
    }
}

pub fn plan(layout: &Layout, config: &Config, stored: Option<&Schema>) -> Result<(Config, Plan)> {
    only_split(layout, config, false)?;
    let groups = groups(&layout.path);
    let wrong = |group: &Group, cause: String| Error::input(cause).at(&group.parts[0].path, 1);
    let mut types = IndexMap::<String, Gathered>::new();
    for group in groups.iter().filter(|group| group.at(START).is_none()) {
        if group.columns.iter().filter(|name| *name == ID).count() > 1 {
            return Err(wrong(group, "ids that span several columns are not read".into())
                .hint("join them into one column"));
        }
        let space = group.space(ID).filter(|space| !space.is_empty());
        let unlabelled = group.label.as_deref().or(space).unwrap_or(&group.name);
        let labels = if group.at(LABEL).is_some() { group.distinct(LABEL)? } else { vec![String::new()] };
        for label in labels {
            let of =
                types.entry(if label.is_empty() { unlabelled.into() } else { label.clone() }).or_default();
            if of.groups.first().is_some_and(|other| other.space(ID) != group.space(ID)) {
                return Err(wrong(group, format!("label `{label}` is used in two id spaces"))
                    .hint("give the nodes of each space a first label of their own"));
            }
            if of.groups.last().is_none_or(|last| !std::ptr::eq(*last, group)) {
                of.groups.push(group);
            }
            of.names.push(label);
        }
    }

    let ends = |group: &Group| [START, END].map(|end| group.space(end).map(String::from));
    let mut tables = Vec::<Gathered>::new();
    for group in groups.iter().filter(|group| group.at(START).is_some()) {
        let mut table = Gathered { groups: Vec::new(), names: group.distinct(TYPE)? };
        // Files that share a relation are one table.
        let names = table.names.clone();
        let shares = |other: &mut Gathered| {
            ends(other.groups[0]) == ends(group) && other.names.iter().any(|name| names.contains(name))
        };
        for other in tables.extract_if(.., shares) {
            table.groups.extend(other.groups);
            table.names.extend(other.names);
        }
        table.groups.push(group);
        tables.push(table);
    }
    if tables.is_empty() || types.is_empty() {
        return Err(lacks(&layout.path, "files with both :ID and :START_ID headers", "a neo4j-admin import"));
    }

    let node_table = |(name, of): (&String, &Gathered)| {
        (name.clone(), NodeTable { file: of.files(), id: Some(ID.into()), ..NodeTable::default() })
    };
    let mut edges = IndexMap::new();
    for table in &tables {
        let group = table.groups[0];
        let end = |column| {
            let within = types.iter().filter(|(_, of)| of.groups[0].space(ID) == group.space(column));
            let names: Vec<_> = within.map(|(name, _)| name.clone()).collect();
            let cause = format!(
                "no node file has the id space of its {column} ({:?})",
                group.space(column).unwrap_or_default()
            );
            if names.is_empty() {
                Err(wrong(group, cause).hint("put all the import's files in one folder"))
            } else {
                Ok(Some(Names::Many(names)))
            }
        };
        let only = table.names.first().filter(|first| table.names.iter().all(|name| name == *first));
        let name = only.filter(|name| !edges.contains_key(*name)).unwrap_or(&group.name).clone();
        let (src, dst, relation) =
            (Some(START.into()), Some(END.into()), group.at(TYPE).map(|_| TYPE.into()));
        let table = EdgeTable {
            file: table.files(),
            from: end(START)?,
            to: end(END)?,
            src,
            dst,
            relation,
            ..EdgeTable::default()
        };
        if edges.insert(name.clone(), table).is_some() {
            return Err(
                wrong(group, format!("two files would both be the table `{name}`")).hint("rename this one")
            );
        }
    }

    let config = with_tables(config, types.iter().map(node_table).collect(), edges)?;
    let mut plan = Plan::new(&config, stored)?;
    for (source, of) in plan.nodes.iter_mut().flat_map(|nodes| &mut nodes.source).zip(types.values()) {
        of.adjust(source);
        source.filter = Some(Filter::first_label(LABEL, &of.names));
    }
    plan.edges.iter_mut().zip(&tables).for_each(|(edges, table)| table.adjust(&mut edges.source));
    Ok((config, plan))
}
