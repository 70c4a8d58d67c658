//! A column's cells to its [`Values`].

use super::Ids;
use super::cells::{self, Dates, Missing, Numbers, quoted};
use super::ids::NONE;
use super::table::Rows;
use super::values::{Bags, Values, require_vectors, settle_width};
use crate::config::{Feature, FeatureKind, Format};
use crate::error::{Error, Result};

/// What a column's cells are to be read as.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Feature(Feature),
    /// A number or a date in every row.
    Time,
    Split,
    Class,
    /// 0 or 1, or missing.
    Flag,
    /// Several classes in a cell.
    Classes,
    Number,
}

impl Reading {
    /// Whether each cell is one number.
    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Number | Self::Feature(Feature { kind: FeatureKind::Number, .. }))
    }
}

/// A [`Reading`], with what one file's first rows show of its notation.
pub struct Parser {
    reading: Reading,
    missing: Missing,
    numbers: Numbers,
    dates: Option<Dates>,
}

impl Parser {
    /// `sample` is only asked for where the notation matters.
    pub fn new<'a>(reading: &Reading, format: &Format, sample: impl FnOnce() -> Vec<&'a str>) -> Self {
        let kind = if let Reading::Feature(feature) = reading { Some(feature.kind) } else { None };
        let timed = *reading == Reading::Time || kind == Some(FeatureKind::Date);
        let numeric = reading.is_numeric();
        let sample = if timed || numeric { sample() } else { Vec::new() };
        Self {
            reading: reading.clone(),
            missing: Missing::new(format),
            numbers: Numbers::new(format, sample.iter().copied().filter(|_| numeric)),
            dates: timed.then(|| Dates::new(format, sample.iter().copied())),
        }
    }

    /// No rows yet.
    pub fn empty(&self) -> Values {
        match &self.reading {
            Reading::Time | Reading::Flag | Reading::Number => Values::Numbers(Vec::new()),
            Reading::Split => Values::Splits(Vec::new()),
            Reading::Class => Values::Codes { names: Ids::default(), codes: Vec::new() },
            Reading::Classes => Values::Bags(Bags::default()),
            Reading::Feature(feature) => match feature.kind {
                FeatureKind::Number | FeatureKind::Date => Values::Numbers(Vec::new()),
                FeatureKind::Category => Values::Codes { names: Ids::default(), codes: Vec::new() },
                FeatureKind::Tokens | FeatureKind::Sparse | FeatureKind::Text => {
                    Values::Bags(Bags::default())
                }
                FeatureKind::Vector => Values::Vectors { rows: 0, width: 0, values: Vec::new() },
            },
        }
    }

    /// Parses one column of `rows`, which the user calls `name`.
    pub fn parse(&self, rows: &Rows, column: usize, name: &str) -> Result<Values> {
        let mut values = self.empty();
        for row in 0..rows.len() {
            self.push(&mut values, rows.cell(row, column), rows.numbers(row, column))
                .map_err(|e| rows.at(row, Error { cause: format!("column `{name}`: {}", e.cause), ..e }))?;
        }
        Ok(values)
    }

    #[inline]
    fn push(&self, values: &mut Values, cell: &str, list: Option<&[f32]>) -> Result<()> {
        match values {
            Values::Vectors { rows, width, values } => {
                let parsed = if list.is_none() { self.vector(cell)? } else { Vec::new() };
                let vector = list.unwrap_or(&parsed);
                if !vector.is_empty() {
                    settle_width(width, vector.len())?;
                }
                require_vectors(*rows + 1, *width)?;
                if vector.iter().any(|x| x.is_infinite()) {
                    return Err(Error::input("this vector holds an infinite number").hint("correct it"));
                }
                values.resize(*rows * *width, 0.0);
                values.extend(vector.iter().map(|&x| if x.is_nan() { 0.0 } else { x }));
                *rows += 1;
                values.resize(*rows * *width, 0.0);
            }
            _ if list.is_some() => {
                return Err(
                    Error::input("it holds lists of numbers").hint("read it as a feature of kind `vector`")
                );
            }
            Values::Numbers(numbers) => numbers.push(self.number(cell)?),
            Values::Splits(splits) => splits.push(cells::split(cell, &self.missing)?),
            Values::Codes { names, codes } => {
                let missing = if self.reading == Reading::Class {
                    self.missing.class(cell)
                } else {
                    self.missing.word(cell)
                };
                codes.push(if missing {
                    NONE
                } else {
                    names.intern(cells::category(&cells::composed(cell)))
                });
            }
            Values::Bags(bags) => {
                if !self.missing.word(cell) {
                    self.bag(bags, &cells::composed(cell))?;
                }
                bags.ends.push(bags.items.len());
            }
        }
        Ok(())
    }

    #[inline]
    fn number(&self, cell: &str) -> Result<f64> {
        let x = self.dates.as_ref().map_or_else(|| self.numbers.parse(cell), |dates| dates.parse(cell))?;
        match self.reading {
            Reading::Time if x.is_nan() => {
                Err(Error::input("this row has no time")
                    .hint("give it one, or leave such rows out with `where`"))
            }
            Reading::Flag if !(x == 0.0 || x == 1.0 || x.is_nan()) => {
                Err(Error::input(format!("{} is neither 0 nor 1", quoted(cell)))
                    .hint("such a column holds 0 or 1, or true or false"))
            }
            _ => Ok(x),
        }
    }

    fn vector(&self, cell: &str) -> Result<Vec<f32>> {
        let separator =
            if let Reading::Feature(feature) = &self.reading { feature.separator.as_deref() } else { None };
        if self.missing.word(cell) {
            return Ok(Vec::new());
        }
        let number = |item| self.numbers.parse(item).map(|x| x as f32);
        let inner = cell.trim_matches(['[', ']', '(', ')', '{', '}']);
        match separator.or(inner.contains(';').then_some(";")) {
            Some(separator) => items(inner, Some(separator)).map(number).collect(),
            None => inner.split([',', '|', LIST]).flat_map(str::split_whitespace).map(number).collect(),
        }
    }

    fn bag(&self, bags: &mut Bags, cell: &str) -> Result<()> {
        let Bags { names, items: found, weights, .. } = bags;
        let Reading::Feature(feature) = &self.reading else {
            let separator = ["|", ";", ","].into_iter().find(|mark| cell.contains(mark));
            // A class's name may have spaces; a list of numbered classes may have nothing else.
            let numbered = cell.bytes().all(|byte| byte.is_ascii_digit() || byte == b' ');
            found
                .extend(items(cell, separator.or((!numbered).then_some("|"))).map(|item| names.intern(item)));
            return Ok(());
        };
        let separator = feature.separator.as_deref();
        match feature.kind {
            FeatureKind::Text => {
                let lower = cells::folded(cell);
                let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
                found.extend(words.map(|word| names.intern(word)));
            }
            FeatureKind::Sparse => {
                for pair in items(cell, separator) {
                    let (index, value) = pair.rsplit_once(':').ok_or_else(|| {
                        Error::input(format!("{} is not `index:value`", quoted(pair)))
                            .hint("write pairs such as `3:0.5 17:2`, or read bare names as `tokens`")
                    })?;
                    let value = self.numbers.parse(value.trim())?;
                    if !value.is_nan() {
                        found.push(names.intern(index.trim_end()));
                        weights.push(value as f32);
                    }
                }
            }
            _ => found.extend(items(cell, separator).map(|item| names.intern(item))),
        }
        Ok(())
    }
}

/// Ends each item of a list that the file itself stores as one: ASCII's unit separator.
pub const LIST: char = '\u{1f}';

/// The items of a list in a cell. Without a separator, spaces part them. A list that pandas wrote
/// as `['a', 'b']` needs none.
pub fn items<'a>(cell: &'a str, separator: Option<&'a str>) -> Box<dyn Iterator<Item = &'a str> + 'a> {
    let printed =
        cell.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(|inner| !inner.contains(']'));
    let parts: Box<dyn Iterator<Item = &str>> = match (printed, separator) {
        _ if cell.ends_with(LIST) => Box::new(cell.split(LIST)),
        (Some(inner), None | Some(",")) => {
            let mark = if inner.contains(',') || inner.matches('\'').count() == 2 { ',' } else { ' ' };
            Box::new(inner.split(mark).map(|item| item.trim().trim_matches(['\'', '"'])))
        }
        (_, Some(separator)) => Box::new(cell.split(separator)),
        (None, None) => return Box::new(cell.split_whitespace()),
    };
    Box::new(parts.map(str::trim).filter(|item| !item.is_empty()))
}
