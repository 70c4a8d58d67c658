//! The manual names every key and every choice that the code takes, and no others.

use std::collections::BTreeSet;

use gnn::config::{Config, EdgeTable, Feature, GraphTable, Layout, Model, NodeTable, Task, Train, limits};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn quoted(text: &str) -> BTreeSet<String> {
    text.split('`').skip(1).step_by(2).map(String::from).collect()
}

/// The names that serde lists as it refuses `text`.
fn expected<T: DeserializeOwned>(text: &str) -> BTreeSet<String> {
    let error = toml::from_str::<T>(text).err();
    let listed =
        error.as_ref().and_then(|error| error.message().strip_prefix("unknown ")?.split_once("expected"));
    quoted(listed.unwrap_or_default().1)
}

fn keys<T: DeserializeOwned>() -> BTreeSet<String> {
    let keys = expected::<T>("no_such_key = 0");
    assert!(keys.len() > 2);
    keys
}

/// The cells of each row of the tables of keys under this heading of config.md.
fn rows(heading: &str) -> Vec<Vec<String>> {
    let page = page("config");
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let tables = section.split("\n\n").filter(|part| part.starts_with("| Key |"));
    let cells = |row: &str| row.trim_matches('|').split(" | ").map(|cell| cell.trim().into()).collect();
    tables.flat_map(|table| table.lines().skip(2)).map(cells).collect()
}

fn check<T: DeserializeOwned + Serialize + Default>(heading: &str) {
    let (rows, defaults) = (rows(heading), toml::Table::try_from(T::default()).unwrap());
    let documented: BTreeSet<_> = rows.iter().flat_map(|row| quoted(&row[0])).collect();
    assert_eq!(documented, keys::<T>(), "the keys of {heading} in docs/config.md, and in the code");
    for row in &rows {
        for key in quoted(&row[0]) {
            let (said, choices) =
                (row.join(" ").replace('"', ""), expected::<T>(&format!("{key} = 'no such choice'")));
            let unsaid: Vec<_> = choices.difference(&quoted(&said)).cloned().collect();
            assert!(unsaid.is_empty(), "docs/config.md does not give {unsaid:?} for `{key}`");
            let number = |value: &toml::Value| value.to_string().parse::<f64>().ok();
            if let Some((written, default)) =
                row[1].parse::<f64>().ok().zip(defaults.get(&key).and_then(number))
            {
                assert_eq!(written, default, "the default of `{key}` in docs/config.md, and in the code");
            }
        }
    }
}

#[test]
fn the_config_reference_has_the_keys_choices_and_defaults_of_the_code() {
    check::<Task>("`[task]`");
    check::<Model>("`[model]`");
    check::<Train>("`[train]`");
    let top = rows("Top level").into_iter().map(|row| row[0].trim_matches(['`', '[', ']']).to_owned());
    let tables = ["nodes", "edges", "graphs", "data", "task", "model", "train"].map(String::from);
    assert_eq!(top.chain(tables).collect::<BTreeSet<_>>(), keys::<Config>());
}

#[test]
fn the_page_on_data_has_every_key_of_a_table() {
    let page = page("data");
    for key in
        [keys::<NodeTable>(), keys::<EdgeTable>(), keys::<GraphTable>(), keys::<Feature>(), keys::<Layout>()]
            .iter()
            .flatten()
    {
        let is_there = [format!("`{key}`"), format!("{key} = "), format!(".{key}`")]
            .iter()
            .any(|form| page.contains(form));
        assert!(is_there, "docs/data.md does not give `{key}`");
    }
}

#[test]
fn the_stated_limits_are_those_of_the_code() {
    let page = page("troubleshooting").replace(',', "");
    let megabytes = [limits::CONFIG_BYTES, limits::ROW_BYTES, limits::UNPACKED_BYTES as usize]
        .map(|bytes| format!(" {} MB", bytes >> 20));
    let counts =
        [limits::COLUMNS, limits::ROWS, limits::UNPACKED_TIMES as usize].map(|count| format!(" {count} "));
    for limit in megabytes.iter().chain(&counts) {
        assert!(page.contains(limit), "docs/troubleshooting.md does not give{limit}");
    }
}
