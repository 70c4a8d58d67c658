//! A draft as a commented TOML file.

use std::fmt::Write;
use std::path::Path;

use toml::{Table, Value};

use super::Draft;

/// Longer lists of features get a line each.
const WIDTH: usize = 100;

impl Draft {
    /// The text of a config that is to lie in `folder`.
    pub fn render(&self, folder: &Path) -> String {
        let all = self.config.to_table(folder);
        let mut text = String::from(
            "# Written by `gnn init`. The comments say what it guessed: change whatever is wrong.\n",
        );
        self.comments("", &mut text);
        for group in ["data", "nodes", "edges", "graphs", "task"] {
            let Some(Value::Table(table)) = all.get(group) else { continue };
            if group == "nodes" || group == "edges" {
                for (name, table) in table.iter().filter_map(|(name, table)| Some((name, table.as_table()?)))
                {
                    self.section(
                        &format!("{group}.{name}"),
                        &format!("{group}.{}", key(name)),
                        table,
                        &mut text,
                    );
                }
                continue;
            }
            let mut table = table.clone();
            table.retain(|key, _| {
                group != "task" || ["kind", "target", "label", "objective", "split"].contains(&key)
            });
            self.section(group, group, &table, &mut text);
        }
        text
    }

    fn comments(&self, place: &str, text: &mut String) {
        for (_, note) in self.notes.iter().filter(|(own, _)| own == place) {
            // A line break in a column's name must not end the comment.
            let _ = writeln!(text, "# {}", note.replace(char::is_control, " "));
        }
    }

    fn section(&self, place: &str, heading: &str, table: &Table, text: &mut String) {
        let _ = writeln!(text, "\n[{heading}]");
        self.comments(place, text);
        for (name, value) in table {
            let line = format!("{name} = {value}");
            match value.as_table().filter(|_| line.len() > WIDTH) {
                Some(inner) => inner
                    .iter()
                    .for_each(|(inner, value)| _ = writeln!(text, "{name}.{} = {value}", key(inner))),
                None => _ = writeln!(text, "{line}"),
            }
        }
    }
}

/// The name as a TOML key, in quotes if it needs them.
fn key(name: &str) -> String {
    let line = Table::from_iter([(name.to_owned(), Value::Integer(0))]).to_string();
    line.trim_end().trim_end_matches('0').trim_end_matches([' ', '=']).into()
}
