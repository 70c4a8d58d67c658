//! The small files that name what to score: pairs for `eval` and `predict`, or plain columns.

use std::path::Path;

use super::cells::quoted;
use super::edges::near_id;
use super::table::{Header, Rows, Table, Wanted};
use super::{Dataset, Texts};
use crate::config::{Config, EdgeTable, Format};
use crate::error::{Error, Result, suggest};

/// A small table in memory, as text.
pub struct TextTable {
    pub names: Vec<String>,
    /// As many as `names`.
    pub columns: Vec<Texts>,
    /// Each row's line in the file.
    pub lines: Vec<u64>,
}

impl TextTable {
    /// The column with this name, in any case or spacing.
    pub fn column(&self, name: &str) -> Option<&Texts> {
        let plain = super::table::plain;
        self.names.iter().position(|other| plain(other) == plain(name)).map(|at| &self.columns[at])
    }
}

/// Every column of `file`. Its header is the line with most of the `expected` names, or else its first full row.
pub fn read_table(file: &Path, format: &Format, expected: &[&str]) -> Result<TextTable> {
    let wanted: Vec<_> = expected.iter().map(|name| Wanted::named("columns", name)).collect();
    let table = Table::open(file, format, &wanted)?;
    let names = table.names().to_vec();
    let all = table.all();
    let mut text = TextTable { columns: vec![Texts::default(); names.len()], names, lines: Vec::new() };
    table.scan(
        &all,
        &mut text,
        |_, rows| Ok(rows.lines()),
        |text, rows, lines| {
            text.lines.extend(lines);
            for (at, column) in text.columns.iter_mut().enumerate() {
                rows.column(at).for_each(|cell| column.push(cell));
            }
            Ok(())
        },
    )?;
    Ok(text)
}

/// The (relation, src, dst) of each row of `file`. Its columns have the standard names, or those
/// of the table that `relations` came from. With one relation, it needs no column for that.
pub fn read_edges(
    file: &Path,
    config: &Config,
    data: &Dataset,
    relations: &[usize],
) -> Result<Vec<(usize, u32, u32)>> {
    let tables =
        relations.iter().filter_map(|&at| config.edges.get(&data.schema.relations.get_index(at)?.1.table));
    let (table, columns) = open_edges(file, &tables.collect::<Vec<_>>())?;
    let names = || relations.iter().map(|&at| data.relations[at].name.as_str());
    if columns[2].is_none() && relations.len() > 1 {
        let error = Error::input("there is no column `relation`, and the model has several relations");
        return Err(table.at_header(error.hint(format!("add one, and in each row {}", suggest("", names())))));
    }
    let mut by_name = hashbrown::HashMap::<&str, Vec<usize>>::new();
    for &at in relations {
        let relation = &data.relations[at];
        // A table's name is no relation's, unless it has just the one.
        let own = data.schema.relations.get_index(at).map(|(_, schema)| &schema.name);
        for name in [&relation.name].into_iter().chain(own.filter(|own| **own != relation.name)) {
            by_name.entry(name).or_default().push(at);
        }
    }

    let edge = |rows: &Rows, row: usize| {
        let (ids, name) = ([rows.cell(row, 0), rows.cell(row, 1)], rows.cell(row, 2));
        let unknown = || {
            Error::input(format!("there is no relation {} to score", quoted(name)))
                .hint(suggest(name, names()))
        };
        let candidates =
            if columns[2].is_some() { by_name.get(name).ok_or_else(unknown)? } else { relations };
        let ends = |at: usize| [data.relations[at].from, data.relations[at].to].map(|end| &data.nodes[end]);
        let found = |at: usize| [0, 1].map(|end| ends(at)[end].ids.find(ids[end]));
        let best = candidates
            .iter()
            .copied()
            .rev()
            .max_by_key(|&at| found(at).iter().flatten().count())
            .ok_or_else(unknown)?;
        let [Some(src), Some(dst)] = found(best) else {
            let end = usize::from(found(best)[0].is_some());
            let nodes = ends(best)[end];
            let hint = near_id(ids[end], &nodes.ids)
                .unwrap_or("only the nodes of the model's graph can be scored".into());
            return Err(Error::input(format!("there is no {} {}", nodes.name, quoted(ids[end]))).hint(hint));
        };
        Ok((best, src, dst))
    };
    let mut edges = Vec::new();
    let parse = |_: &Vec<_>, rows: &mut Rows| -> Result<Vec<_>> {
        (0..rows.len()).map(|row| edge(rows, row).map_err(|e| rows.at(row, e))).collect()
    };
    table.scan(&columns, &mut edges, parse, |edges, _, more| {
        edges.extend(more);
        Ok(())
    })?;
    Ok(edges)
}

/// The file with its source, destination and relation columns, under the first naming that it fits.
fn open_edges(file: &Path, tables: &[&EdgeTable]) -> Result<(Table, [Option<usize>; 3])> {
    let open = |table: &EdgeTable, format: &Format| {
        let relation = Wanted { key: "relation", given: table.relation.clone(), usual: &["relation"] };
        let wanted = [Wanted::src(table.src.as_ref()), Wanted::dst(table.dst.as_ref()), relation];
        let opened = Table::open(file, format, &wanted[..2])?;
        let columns =
            [Some(opened.require(&wanted[0])?), Some(opened.require(&wanted[1])?), opened.find(&wanted[2])?];
        Ok((opened, columns))
    };
    let standard = EdgeTable::default();
    let encoding = tables.first().and_then(|table| table.encoding.clone());
    let headed = Format { encoding, ..Format::default() };
    let mut failure: Error = match open(&standard, &headed) {
        Ok(opened) => return Ok(opened),
        Err(error) => error,
    };
    for table in tables {
        if let Ok(opened) = open(table, &Format { columns: None, ..table.format() }) {
            return Ok(opened);
        }
    }
    // Without a header, it has the columns of a table that has none either, or just the two ends.
    if let Some(table) = tables.iter().find(|table| table.columns.is_some()) {
        let width = Table::open_as(file, &headed, &[], Header::Positional)?.names().len();
        let pair = Format { columns: Some(vec!["src".into(), "dst".into()]), ..headed };
        return if table.columns.iter().any(|names| names.len() == width) {
            open(table, &table.format())
        } else {
            open(&standard, &pair)
        };
    }
    if failure.cause.starts_with("there is no column") {
        failure = failure.hint("start the file with the line `src,dst`, or `src,relation,dst`");
    }
    Err(failure)
}
