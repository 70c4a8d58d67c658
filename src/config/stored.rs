//! A config as a run keeps it: with its defaults filled in, and its paths leading from the run's folder.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use indexmap::IndexMap;

use super::{Config, validate};

/// A key that two configs disagree on.
pub struct Difference {
    pub key: String,
    /// As TOML, where the key is set.
    pub values: [Option<String>; 2],
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [old, new] = self.values.each_ref().map(|value| value.as_deref().unwrap_or("not set"));
        write!(f, "`{}` was {old} and is {new}", self.key)
    }
}

impl Config {
    /// For a config that was written in `first_folder` and now lies in `folder`: a path that leads
    /// nowhere from here is followed from there.
    pub fn find_moved_files(&mut self, folder: &Path, first_folder: &Path) {
        let exists = |path: &Path| {
            path.exists() || glob::glob(&path.to_string_lossy()).is_ok_and(|mut paths| paths.next().is_some())
        };
        for path in self.paths_mut().into_iter().filter(|path| !exists(path)) {
            let mut old = first_folder.to_owned();
            for part in path.strip_prefix(folder).iter().flat_map(|way| way.components()) {
                // The first folder may be gone, so the system can't be asked for its parent.
                if part == Component::ParentDir {
                    old.pop();
                } else {
                    old.push(part);
                }
            }
            if old != first_folder && exists(&old) {
                *path = old;
            }
        }
    }

    /// For a config that a run wrote. That has every key that the run reads, so the others stay out of
    /// any copy of it.
    pub fn into_stored(mut self) -> Self {
        self.retired = validate::RETIRABLE.into_iter().filter(|key| !self.gives(key)).collect();
        self
    }

    /// Every setting by its dotted key, with the paths blanked.
    pub fn settings(&self) -> IndexMap<String, String> {
        fn flatten(prefix: &str, table: &toml::Table, into: &mut IndexMap<String, String>) {
            for (key, value) in table {
                match value {
                    toml::Value::Table(inner) => flatten(&format!("{prefix}{key}."), inner, into),
                    value => drop(into.insert(format!("{prefix}{key}"), value.to_string())),
                }
            }
        }
        let (mut blanked, mut settings) = (self.clone(), IndexMap::new());
        blanked.paths_mut().into_iter().for_each(|path| *path = PathBuf::new());
        flatten("", &blanked.table(), &mut settings);
        settings
    }

    pub fn differences(&self, other: &Self) -> Vec<Difference> {
        let retired = [&self.retired[..], &other.retired].concat();
        let (own, other) = (self.settings(), other.settings());
        let keys = own.keys().chain(other.keys().filter(|&key| !own.contains_key(key)));
        let all = keys.filter(|key| !retired.contains(&key.as_str())).map(|key| Difference {
            key: key.clone(),
            values: [own.get(key).cloned(), other.get(key).cloned()],
        });
        all.filter(|difference| difference.values[0] != difference.values[1]).collect()
    }

    /// The settings as TOML for a file in `folder`.
    pub fn to_table(&self, folder: &Path) -> toml::Table {
        let mut moved = self.clone();
        for path in moved.paths_mut() {
            *path = relative(path, folder);
        }
        moved.table()
    }

    /// Without the keys that this task does not read.
    fn table(&self) -> toml::Table {
        let mut table = toml::Table::try_from(self).expect("a config is a table");
        let other_tasks = validate::TASK_KEYS.iter().filter(|(_, kinds)| !kinds.contains(&self.task.kind));
        let unused = other_tasks.map(|(key, _)| *key).chain(self.task.folds.map(|_| "task.test"));
        for key in unused.chain(self.retired.iter().copied()) {
            let (outer, inner) = key.split_once('.').expect("these keys are dotted");
            table[outer].as_table_mut().into_iter().for_each(|outer| outer.retain(|key, _| key != inner));
        }
        table
    }
}

/// The way from `folder` to `path`, so that a run and its data can move together.
fn relative(path: &Path, folder: &Path) -> PathBuf {
    // A glob, or a folder yet to be made, exists only up to some ancestor.
    let real = |path: &Path| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let resolved = |head: &Path| Some(head.canonicalize().ok()?.join(path.strip_prefix(head).ok()?));
        path.ancestors().skip(usize::from(path.is_file())).find_map(resolved).unwrap_or(path.clone())
    };
    let (path, folder) = (real(path), real(folder));
    let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    // With only the root in common, the two are not going to be moved together.
    if shared <= 1 {
        return path.components().collect();
    }
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(path.components().skip(shared)).collect();
    Path::new(if way.as_os_str().is_empty() { "." } else { "" }).join(way)
}
