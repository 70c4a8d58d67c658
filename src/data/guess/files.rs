//! The user's paths to tables: which files belong together, and whether they have a header.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::columns::words;
use super::sheet::{Profile, Sheet, part};
use crate::config::{Files, Format};
use crate::data::Split;
use crate::data::cells::{self, Missing};
use crate::data::layouts::stem;
use crate::data::table::{Table, Wanted, expand, listing};
use crate::error::{Error, Result};

const TABLES: [&str; 5] = ["csv", "tsv", "parquet", "pq", "tab"];
/// A file with one of these endings may as well be something else.
const MAYBE_TABLES: [&str; 5] = ["txt", "dat", "edges", "edgelist", "el"];

#[derive(Default)]
pub struct Found {
    pub sheets: Vec<Sheet>,
    pub matrices: Vec<PathBuf>,
    /// What was passed over, and why.
    pub notes: Vec<String>,
}

fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').map_or("", |(_, extension)| extension).into()
}

fn is_table(path: &Path) -> bool {
    let prose = ["readme", "license", "licence", "notice", "changelog"]
        .iter()
        .any(|name| stem(path).to_lowercase().starts_with(name));
    path.is_file() && !prose && TABLES.iter().chain(&MAYBE_TABLES).any(|known| extension(path) == *known)
}

/// A file's name without what tells it from the other files of its table: its split or its number.
fn family(path: &Path) -> (String, Option<Split>) {
    let missing = Missing::new(&Format::default());
    let split_of = |word: &String| cells::split(word, &missing).ok().flatten();
    let mut words = words(&stem(path));
    let split = words.iter().find_map(split_of);
    words.retain(|word| split_of(word).is_none());
    if words.first().is_some_and(|word| word == "part") {
        words.clear();
    }
    while words.last().is_some_and(|word| word == "part" || word == "of" || word.parse::<u64>().is_ok()) {
        words.pop();
    }
    (words.join("_"), split)
}

pub fn find(paths: &[PathBuf]) -> Result<Found> {
    let mut found = Found::default();
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            // Spark and its like write a table as a folder of parts.
            let parts = |entry: PathBuf| {
                listing(&entry)
                    .into_iter()
                    .filter(|part| family(part) == (String::new(), None))
                    .chain([entry])
            };
            let entries = listing(path).into_iter().flat_map(parts);
            files.extend(
                entries.filter(|file| is_table(file) || extension(file) == "npy").map(|file| (file, false)),
            );
        } else if expand(path).is_empty() {
            return Err(Error::input("there is no such file or folder")
                .in_file(path)
                .hint("name your tables, or the folder that holds them"));
        } else {
            files.extend(expand(path).into_iter().map(|file| (file, true)));
        }
    }

    let mut families = IndexMap::<_, Vec<(PathBuf, Option<Split>)>>::new();
    for (file, named) in files {
        if extension(&file) == "npy" {
            found.matrices.push(file);
            continue;
        }
        let header = match header(&file) {
            Err(e) if !named && !TABLES.contains(&extension(&file).as_str()) => {
                found.notes.push(format!("{} is left out: {}", file.display(), e.cause));
                continue;
            }
            header => header?,
        };
        let (name, split) = family(&file);
        let members = families.entry((file.parent().map(Path::to_owned), name, header.0.len())).or_default();
        if members.iter().all(|(other, _)| *other != file) {
            members.push((file, split));
        }
    }
    for ((folder, name, _), members) in families {
        let folder = folder.and_then(|folder| std::path::absolute(folder.join(".")).ok());
        let name = if name.is_empty() {
            folder.map(|folder| words(&stem(&folder)).join("_")).unwrap_or_default()
        } else {
            name
        };
        match sheet(if name.is_empty() { "edges" } else { &name }, &members) {
            Err(e)
                if members.iter().all(|(file, _)| {
                    !paths.contains(file) && !TABLES.contains(&extension(file).as_str())
                }) =>
            {
                found.notes.push(format!("{} is left out: {}", members[0].0.display(), e.cause));
            }
            sheet => found.sheets.push(sheet?),
        }
    }
    Ok(found)
}

/// The file's column names, and the names that find them: a source and a destination, or none.
fn header(file: &Path) -> Result<(Vec<String>, Vec<Wanted>)> {
    let ends = vec![Wanted::src(None), Wanted::dst(None)];
    let table = Table::open(file, &Format::default(), &ends)?;
    if table.find(&ends[0])?.and(table.find(&ends[1])?).is_some() {
        return Ok((table.names().to_vec(), ends));
    }
    Ok((Table::open(file, &Format::default(), &[])?.names().to_vec(), Vec::new()))
}

fn sheet(name: &str, members: &[(PathBuf, Option<Split>)]) -> Result<Sheet> {
    let (first, wanted) = (&members[0].0, header(&members[0].0)?.1);
    let read = |members: &[(PathBuf, _)], columns: Option<&Vec<String>>| {
        Sheet::read(
            name,
            &members.iter().map(|(path, _)| part(path, columns)).collect::<Vec<_>>(),
            &wanted,
            None,
        )
    };
    let mut sheet = read(&members[..1], None)?;
    let is_text = Table::open(first, &Format::default(), &wanted)?.is_text();
    let headerless =
        (wanted.is_empty() && is_text && is_headerless(&sheet)).then(|| column_names(&sheet.columns));
    if members.len() > 1 || headerless.is_some() {
        sheet = read(members, headerless.as_ref())?;
    }
    let only = |split| members.iter().find(|(_, own)| *own == Some(split)).map(|(path, _)| path.clone());
    let splits = [Split::Train, Split::Valid, Split::Test].map(only);
    let files = match splits.clone() {
        [Some(train), valid, test]
            if members.len() > 1 && splits.iter().flatten().count() == members.len() =>
        {
            Files::Splits { train, valid, test }
        }
        _ if members.len() == 1 => Files::One(first.clone()),
        _ if splits.iter().any(Option::is_some) => {
            return Err(Error::input("several files are in one split, or none is for training")
                .in_file(first)
                .hint("name just one file per split, then widen each path in the config to a glob"));
        }
        _ => Files::Many(members.iter().map(|(path, _)| path.clone()).collect()),
    };
    Ok(Sheet { files: Some(files), headerless, ..sheet })
}

/// A first row is data if a cell of it is a number, or comes again among the values.
fn is_headerless(sheet: &Sheet) -> bool {
    let is_value = |column: &Profile| {
        sheet.columns.iter().take(3).any(|other| other.values.find(&column.name).is_some())
    };
    let is_number = |column: &Profile| column.name.parse::<f64>().is_ok_and(f64::is_finite);
    let usual = ["id", "name", "label", "type", "user", "item"];
    sheet.columns.iter().take(2).any(is_number)
        && !sheet.columns[0].name.is_empty()
        && sheet.named(&usual).is_none()
        || 2 * sheet.columns.iter().filter(|column| is_value(column)).count()
            >= sheet.columns.len().clamp(1, 2)
            && sheet.named(&usual).is_none()
}

/// Names for an edge list's or a triple file's columns.
fn column_names(columns: &[Profile]) -> Vec<String> {
    let distinct = |at: usize| columns[at].values.len();
    let names: &[&str] = match columns {
        [_] => &["id"],
        [first, ..] if first.is_unique() && columns[1].share_in(&[first]) < 0.2 && columns.len() > 3 => {
            &["id"]
        }
        [_, _] => &["src", "dst"],
        [src, second, third, ..]
            if third.share_in(&[src]) >= second.share_in(&[src])
                && distinct(1) < distinct(2)
                && second.numbers().is_none() =>
        {
            &["src", "relation", "dst"]
        }
        [_, _, third, ..] if third.numbers().is_none() => &["src", "dst", "relation"],
        [_, _, third] if third.numbers().is_some_and(|times| times.iter().all(|&time| time > 1e8)) => {
            &["src", "dst", "time"]
        }
        [_, _, _, fourth] if fourth.numbers().is_some_and(|times| times.iter().all(|&time| time > 1e8)) => {
            &["src", "dst", "weight", "time"]
        }
        _ => &["src", "dst", "weight"],
    };
    (0..columns.len())
        .map(|at| names.get(at).map_or(format!("column{}", at + 1), |name| (*name).into()))
        .collect()
}
