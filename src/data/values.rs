//! A column's parsed cells, before any vocabulary or scaling is settled.

use super::cells::{self, Dates, Missing, Numbers, quoted};
use super::ids::NONE;
use super::table::Rows;
use super::{Ids, Split};
use crate::config::{Feature, FeatureKind, Format, limits};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub enum Values {
    /// NaN where missing.
    Numbers(Vec<f64>),
    Splits(Vec<Option<Split>>),
    /// A name per row, or [`NONE`].
    Codes {
        names: Ids,
        codes: Vec<u32>,
    },
    Bags(Bags),
    /// `width` is 0 while every row is missing. A missing row is all zeros.
    Vectors {
        rows: usize,
        width: usize,
        values: Vec<f32>,
    },
}

/// Any number of names per row, each with a weight if `weights` is not empty.
#[derive(Clone, Debug, Default)]
pub struct Bags {
    pub names: Ids,
    pub ends: Vec<usize>,
    pub items: Vec<u32>,
    pub weights: Vec<f32>,
}

impl Bags {
    pub fn span(&self, row: usize) -> std::ops::Range<usize> {
        row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]
    }
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Splits(splits) => splits.len(),
            Self::Codes { codes, .. } => codes.len(),
            Self::Bags(bags) => bags.ends.len(),
            Self::Vectors { rows, .. } => *rows,
        }
    }

    /// Adds the rows of `more`, which the same kind of parser made.
    pub fn append(&mut self, more: Self) -> Result<()> {
        let renumber =
            |names: &mut Ids, more: &Ids| more.iter().map(|name| names.intern(name)).collect::<Vec<_>>();
        match (self, more) {
            (Self::Numbers(numbers), Self::Numbers(more)) => numbers.extend(more),
            (Self::Splits(splits), Self::Splits(more)) => splits.extend(more),
            (Self::Codes { names, codes }, Self::Codes { names: more_names, codes: more }) => {
                let new = renumber(names, &more_names);
                codes.extend(more.iter().map(|&code| new.get(code as usize).copied().unwrap_or(NONE)));
            }
            (Self::Bags(bags), Self::Bags(more)) => {
                let (new, before) = (renumber(&mut bags.names, &more.names), bags.items.len());
                bags.ends.extend(more.ends.iter().map(|end| before + end));
                bags.items.extend(more.items.iter().map(|&item| new[item as usize]));
                bags.weights.extend(more.weights);
            }
            (
                Self::Vectors { rows, width, values },
                Self::Vectors { rows: more_rows, width: found, values: more },
            ) => {
                if found > 0 {
                    settle_width(width, found)?;
                }
                require_vectors(*rows + more_rows, *width)?;
                values.resize(*rows * *width, 0.0);
                values.extend(more);
                *rows += more_rows;
                values.resize(*rows * *width, 0.0);
            }
            _ => unreachable!("a column keeps its kind"),
        }
        Ok(())
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        match self {
            Self::Numbers(numbers) => Self::Numbers(pick(numbers, rows)),
            Self::Splits(splits) => Self::Splits(pick(splits, rows)),
            Self::Codes { names, codes } => Self::Codes { names: names.clone(), codes: pick(codes, rows) },
            Self::Bags(bags) => {
                let mut picked = Bags { names: bags.names.clone(), ..Bags::default() };
                for span in rows.iter().map(|&row| bags.span(row as usize)) {
                    picked.items.extend(&bags.items[span.clone()]);
                    picked.weights.extend(bags.weights.get(span).unwrap_or_default());
                    picked.ends.push(picked.items.len());
                }
                Self::Bags(picked)
            }
            Self::Vectors { width, values, .. } => {
                let values = rows.iter().flat_map(|&row| &values[row as usize * width..][..*width]).copied();
                Self::Vectors { rows: rows.len(), width: *width, values: values.collect() }
            }
        }
    }
}

pub fn pick<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
    rows.iter().map(|&row| values[row as usize]).collect()
}

fn settle_width(width: &mut usize, found: usize) -> Result<()> {
    if *width != 0 && *width != found {
        return Err(Error::input(format!(
            "this vector has {found} numbers, but those before it have {width}"
        ))
        .hint("give every row the same number, or read a list of names as `tokens`"));
    }
    if found > limits::COLUMNS {
        return Err(Error::input(format!(
            "this vector has {found} numbers, and the limit is {}",
            limits::COLUMNS
        ))
        .hint("write those that are not 0 as `sparse`"));
    }
    *width = found;
    Ok(())
}

/// A missing vector takes a byte in the file, and its full width here.
pub fn require_vectors(rows: usize, width: usize) -> Result<()> {
    crate::machine::require(4 * rows as u64 * width as u64, || format!("{rows} vectors of {width} numbers"))
}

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
