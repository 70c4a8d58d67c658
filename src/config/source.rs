//! A config as it was typed, so that an error can point at its line.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::de::DeTable;
use toml::{Table, Value};

use super::limits::CONFIG_BYTES;
use crate::error::{Error, IoContext, Result, suggest};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub file: PathBuf,
    text: String,
    /// The file's keys with the `--set` ones laid over them.
    pub table: Table,
    /// The dotted keys that `--set` gave.
    overridden: Vec<String>,
}

impl Source {
    pub fn read(file: &Path) -> Result<Self> {
        let mut text = String::new();
        let bytes = std::fs::File::open(file).reading(file)?;
        let mut decoded = encoding_rs_io::DecodeReaderBytes::new(bytes).take(CONFIG_BYTES as u64 + 1);
        let read = decoded.read_to_string(&mut text);
        check_length(file, CONFIG_BYTES + 1 - decoded.limit() as usize)?;
        read.reading(file)?;
        Self::parse(file, text)
    }

    pub fn parse(file: &Path, text: String) -> Result<Self> {
        check_length(file, text.len())?;
        let table = text.parse().map_err(|e: toml::de::Error| {
            let line = line_of(&text, e.span().map_or(0, |span| span.start));
            Error::input(e.message())
                .at(file, line)
                .hint("this is TOML: text goes in quotes ('single' ones for a path with backslashes), and a key is given once")
        })?;
        Ok(Self { file: file.into(), text, table, overridden: Vec::new() })
    }

    /// Applies one `key=value`. A value that is not TOML is text, since a shell strips its quotes.
    pub fn set(&mut self, assignment: &str) -> Result<()> {
        let wrong = |cause: &str| {
            Error::input(format!("--set {assignment}: {cause}")).hint("write it as --set train.lr=0.01")
        };
        let (key, text) = assignment.split_once('=').ok_or_else(|| wrong("it has no `=`"))?;
        let path =
            toml::from_str::<Table>(&format!("{key} = 0")).map_err(|_| wrong("the key is not valid"))?;
        let value = text.trim().parse().unwrap_or_else(|_| Value::from(text.trim()));
        let (mut path, mut table, mut names) = (&path, &mut self.table, Vec::new());
        while let Some((name, inner)) = path.iter().next() {
            names.push(name.as_str());
            let Value::Table(inner) = inner else {
                table.insert(name.clone(), value);
                break;
            };
            let entry = table.entry(name).or_insert(Table::new().into());
            table = entry.as_table_mut().ok_or_else(|| wrong(&format!("`{name}` is not a table")))?;
            path = inner;
        }
        self.overridden.push(names.join("."));
        Ok(())
    }

    pub fn gives(&self, key: &str) -> bool {
        match key.split_once('.') {
            Some((table, key)) => self.table.get(table).is_some_and(|table| table.get(key).is_some()),
            None => self.table.contains_key(key),
        }
    }

    /// An error placed at the dotted `key`, or at the nearest table around it.
    pub fn error(&self, key: &str, cause: impl Display) -> Error {
        let error = Error::input(cause);
        if let Some(set) = self
            .overridden
            .iter()
            .find(|set| within(key, set) || (within(set, key) && self.line(key).1 < key.len()))
        {
            return Error { place: Some(format!("--set {set}")), ..error };
        }
        error.at(&self.file, self.line(key).0)
    }

    /// The line of the longest start of `key` that the file has, and that start's length.
    fn line(&self, key: &str) -> (u64, usize) {
        let Ok(document) = DeTable::parse(&self.text) else { return (1, 0) };
        let (mut table, mut rest, mut offset) = (Some(document.get_ref()), key, 0);
        // Names may hold dots, so each level is matched against what is left of the key.
        while let Some((name, value)) = table.and_then(|t| {
            t.iter()
                .filter(|(name, _)| within(rest, name.get_ref()))
                .max_by_key(|(name, _)| name.get_ref().len())
        }) {
            offset = name.span().start;
            rest = rest[name.get_ref().len()..].trim_start_matches('.');
            table = value.get_ref().as_table();
        }
        (line_of(&self.text, offset), key.len() - rest.len())
    }

    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(self.table.clone()).map_err(|e| {
            let (key, message) = (e.path().to_string(), e.inner().message().to_owned());
            // serde words these as "unknown field `typed`, expected one of `a`, `b`".
            let (found, expected) = message.rsplit_once(", expected ").unwrap_or((&message, ""));
            let known = expected.split('`').skip(1).step_by(2);
            let typed = |start| found.strip_prefix(start).map(|typed| typed.trim_matches('`'));
            if let Some(typed) = typed("unknown field ") {
                self.error(&key, format!("unknown key `{key}`")).hint(suggest(typed, known))
            } else if let Some(typed) = typed("unknown variant ") {
                self.error(&key, format!("`{key}` cannot be {typed:?}")).hint(suggest(typed, known))
            } else {
                let message = message
                    .replace("expected f64", "expected a number")
                    .replace("missing field", "missing key");
                let message = ["usize", "u32", "u64", "i64"].iter().fold(message, |m, int| {
                    m.replace(
                        &format!("expected {int}"),
                        if *int == "i64" {
                            "expected a whole number"
                        } else {
                            "expected a whole number from 0 up"
                        },
                    )
                });
                self.error(&key, format!("`{key}`: {message}"))
                    .hint("docs/config.md gives every key with an example")
            }
        })
    }
}

fn check_length(file: &Path, bytes: usize) -> Result<()> {
    if bytes > CONFIG_BYTES {
        return Err(Error::input(format!("it is over {} MB, too long for a config", CONFIG_BYTES >> 20))
            .in_file(file)
            .hint("name a TOML file; `gnn init` writes one for your tables"));
    }
    Ok(())
}

/// Whether the dotted `key` is `outer` or lies inside it.
fn within(key: &str, outer: &str) -> bool {
    key.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

fn line_of(text: &str, offset: usize) -> u64 {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u64
}
