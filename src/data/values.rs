//! A column's parsed cells, before any vocabulary or scaling is settled.

use super::ids::NONE;
use super::{Ids, Split};
use crate::config::limits;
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

pub fn settle_width(width: &mut usize, found: usize) -> Result<()> {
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
