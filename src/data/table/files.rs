//! A path, a glob or a folder to the files of one table.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

/// The files that `path` stands for, in natural order. Empty if there are none.
pub fn expand(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return listing(path).into_iter().filter(|file| file.is_file()).collect();
    }
    if path.exists() {
        return vec![path.into()];
    }
    // The folders that exist are meant as they are spelt, brackets and all.
    let base = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new(""));
    let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy()))
        .join(path.strip_prefix(base).unwrap_or(path));
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(&pattern.to_string_lossy(), options).into_iter().flatten().flatten();
    sorted(matches.filter(|file| file.is_file()).collect())
}

/// What a folder holds, less hidden files and markers such as Spark's `_SUCCESS`.
pub fn listing(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
    sorted(shown.map(|entry| entry.path()).collect())
}

fn sorted(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort_by(|a, b| natural(&a.to_string_lossy(), &b.to_string_lossy()));
    paths
}

/// Puts `part-2` before `part-10`.
fn natural(a: &str, b: &str) -> Ordering {
    fn runs(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run))
    }
    runs(a).cmp(runs(b))
}
