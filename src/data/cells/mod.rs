//! One cell's text to a value.

mod date;
mod number;

pub use date::Dates;
pub use number::Numbers;

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::Split;
use crate::config::Format;
use crate::error::Error;

/// The spellings that stand for no value.
#[derive(Clone, Debug)]
pub struct Missing(Option<Vec<String>>);

impl Missing {
    pub fn new(format: &Format) -> Self {
        Self(format.missing.clone())
    }

    /// Among words. Case counts, since `Na` is sodium.
    pub fn word(&self, cell: &str) -> bool {
        cell.is_empty()
            || match &self.0 {
                Some(given) => given.iter().any(|spelling| spelling == cell),
                None => matches!(
                    cell,
                    "NA" | "N/A"
                        | "n/a"
                        | "#N/A"
                        | "<NA>"
                        | "NaN"
                        | "nan"
                        | "NaT"
                        | "NULL"
                        | "null"
                        | "None"
                        | "\\N"
                ),
            }
    }

    /// Among classes, where `None` may well stand beside `Low` and `High`.
    pub fn class(&self, cell: &str) -> bool {
        self.word(cell) && (cell != "None" || self.0.is_some())
    }

    /// Among numbers or dates, where no word is a value.
    pub fn value(&self, cell: &str) -> bool {
        const USUAL: [&str; 18] = [
            "na", "n/a", "n.a.", "#n/a", "nan", "-nan", "null", "none", "nil", "missing", "unknown", "-",
            "–", "?", ".", "nat", "<na>", "\\n",
        ];
        self.word(cell) || USUAL.iter().any(|usual| usual.eq_ignore_ascii_case(cell))
    }

    /// Whether the user's own spellings, which may look like numbers, have this one.
    #[inline]
    pub fn given(&self, cell: &str) -> bool {
        self.0.is_some() && self.word(cell)
    }
}

/// A category's name. pandas writes whole numbers as `3.0` once a column has an empty cell.
pub fn category(cell: &str) -> &str {
    let whole = cell.strip_suffix(".0").or(cell.strip_suffix(",0"));
    whole.filter(|digits| digits.parse::<i64>().is_ok()).unwrap_or(cell)
}

/// One spelling for an accented letter, which macOS writes as two characters.
#[inline]
pub fn composed(cell: &str) -> Cow<'_, str> {
    if cell.is_ascii() { cell.into() } else { cell.nfc().collect() }
}

/// Free text in lower case, with ligatures and full-width letters as plain ones.
pub fn folded(cell: &str) -> String {
    if cell.is_ascii() { cell.to_ascii_lowercase() } else { cell.nfkc().collect::<String>().to_lowercase() }
}

pub fn boolean(cell: &str) -> Option<bool> {
    let among = |words: [&str; 2]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    (among(["true", "yes"]) || among(["false", "no"])).then(|| among(["true", "yes"]))
}

pub fn split(cell: &str, missing: &Missing) -> Result<Option<Split>, Error> {
    let among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    if among(&["train", "training"]) {
        Ok(Some(Split::Train))
    } else if among(&["valid", "val", "validation", "validate", "dev"]) {
        Ok(Some(Split::Valid))
    } else if among(&["test", "testing"]) {
        Ok(Some(Split::Test))
    } else if missing.value(cell) {
        Ok(None)
    } else {
        Err(Error::input(format!("{} is not a split", quoted(cell)))
            .hint("write train, valid or test, or leave the cell empty"))
    }
}

/// A cell as a message shows it.
pub fn quoted(cell: &str) -> String {
    match cell.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}…", &cell[..end]),
        None => format!("{cell:?}"),
    }
}
