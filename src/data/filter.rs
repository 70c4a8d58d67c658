//! `where`: the rows of a table that count.

use std::cmp::Ordering;

use super::cells::{self, Dates, Missing};
use super::table::Rows;
use crate::config::Format;
use crate::error::{Error, Result};

/// Comparisons joined by `and` and `or`; `and` binds tighter.
#[derive(Clone, Debug)]
pub struct Filter {
    pub tests: Vec<Test>,
}

#[derive(Clone, Debug)]
pub struct Test {
    pub column: String,
    /// Whether `or` comes before it.
    alternative: bool,
    passes: &'static [Ordering],
    value: Value,
}

#[derive(Clone, Debug)]
enum Value {
    Text(String),
    Number(f64),
    Date(f64),
    /// The first of a Neo4j node's labels is among these.
    Label(Vec<String>),
}

const UNEQUAL: &[Ordering] = &[Ordering::Less, Ordering::Greater];
const OPERATORS: [(&str, &[Ordering]); 8] = [
    (">=", &[Ordering::Greater, Ordering::Equal]),
    ("<=", &[Ordering::Less, Ordering::Equal]),
    ("==", &[Ordering::Equal]),
    ("!=", UNEQUAL),
    ("<>", UNEQUAL),
    ("=", &[Ordering::Equal]),
    (">", &[Ordering::Greater]),
    ("<", &[Ordering::Less]),
];

impl Filter {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut rest, mut tests, mut alternative) = (text.trim(), Vec::new(), false);
        loop {
            let at = rest.find(['<', '>', '=', '!']).ok_or("a comparison is missing")?;
            let column = rest[..at].trim().trim_matches(['`', '"', '\'']);
            let (after, passes) = OPERATORS
                .iter()
                .find_map(|(operator, passes)| {
                    Some((rest[at..].strip_prefix(operator)?.trim_start(), *passes))
                })
                .filter(|_| !column.is_empty())
                .ok_or("a comparison is not understood")?;
            let (typed, quoted, after) = match after.chars().next().ok_or("a value is missing")? {
                quote @ ('"' | '\'') => after[1..]
                    .split_once(quote)
                    .map(|(typed, after)| (typed, true, after))
                    .ok_or("a quote is not closed")?,
                _ => after.split_once(' ').map_or((after, false, ""), |(typed, after)| (typed, false, after)),
            };
            let ordered = passes != UNEQUAL && passes != [Ordering::Equal];
            let number = typed.parse().ok().filter(|x: &f64| x.is_finite());
            let number = number.or(cells::boolean(typed).filter(|_| typed.len() > 3).map(f64::from));
            let date =
                Dates::new(&Format::default(), [].into_iter()).parse(typed).ok().filter(|x| x.is_finite());
            let value = match (number, date) {
                (Some(x), _) if !quoted || ordered => Value::Number(x),
                (None, Some(seconds)) => Value::Date(seconds),
                _ if ordered => {
                    return Err(format!("`{typed}` is neither a number nor a date, so it has no order"));
                }
                _ => Value::Text(typed.into()),
            };
            tests.push(Test { column: column.into(), alternative, passes, value });
            if after.trim().is_empty() {
                return Ok(Self { tests });
            }
            let (word, after) = after.trim().split_once(' ').unwrap_or((after.trim(), ""));
            alternative = match word.to_lowercase().as_str() {
                "and" | "&&" | "&" => false,
                "or" | "||" | "|" => true,
                _ => return Err(format!("found `{word}` where `and` or `or` should be")),
            };
            rest = after;
        }
    }

    pub fn first_label(column: &str, labels: &[String]) -> Self {
        let value = Value::Label(labels.into());
        Self {
            tests: vec![Test {
                column: column.into(),
                alternative: false,
                passes: &[Ordering::Equal],
                value,
            }],
        }
    }

    /// Which rows pass. The tests' columns start at `first`, and `notations` has an entry for each.
    pub fn apply(
        &self,
        rows: &Rows,
        first: usize,
        notations: &[Dates],
        missing: &Missing,
    ) -> Result<Vec<bool>> {
        let passes = |row: usize| {
            let mut all = true;
            for (at, (test, notation)) in self.tests.iter().zip(notations).enumerate() {
                if test.alternative && all {
                    break;
                }
                all |= test.alternative;
                all = all
                    && test.passes(rows.cell(row, first + at), notation, missing).map_err(|e| {
                        rows.at(row, Error { cause: format!("column `{}`: {}", test.column, e.cause), ..e })
                    })?;
            }
            Ok(all)
        };
        (0..rows.len()).map(passes).collect()
    }
}

impl Test {
    /// Whether a file may lack its column, which then counts as empty.
    pub fn is_optional(&self) -> bool {
        matches!(self.value, Value::Label(_))
    }

    /// How to read this test's column, given its first cells.
    pub fn notation(&self, format: &Format, sample: &[&str]) -> Dates {
        match self.value {
            Value::Number(_) => Dates::numbers(format, sample.iter().copied()),
            Value::Date(_) => Dates::new(format, sample.iter().copied()),
            _ => Dates::new(format, [].into_iter()),
        }
    }

    fn passes(&self, cell: &str, notation: &Dates, missing: &Missing) -> Result<bool> {
        let order = match &self.value {
            Value::Text(text) if text.is_empty() => Some(missing.word(cell).cmp(&true)),
            Value::Text(text) => Some(cell.cmp(text)),
            Value::Label(labels) => Some(
                labels.iter().any(|label| cell.split(';').next().map(str::trim) == Some(label)).cmp(&true),
            ),
            Value::Number(x) | Value::Date(x) => notation.parse(cell)?.partial_cmp(x),
        };
        // A missing value differs from everything, and is neither more nor less.
        Ok(order.map_or(self.passes == UNEQUAL, |order| self.passes.contains(&order)))
    }
}
