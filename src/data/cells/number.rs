//! Numbers with a decimal point or a decimal comma, and with grouped digits.

use super::{Missing, boolean, quoted};
use crate::config::{Decimal, Format};
use crate::data::table::Rows;
use crate::error::{Error, Result};

/// How one column writes its numbers.
#[derive(Clone, Debug)]
pub struct Numbers {
    /// Unknown until a cell can be read in only one way.
    decimal: Option<Decimal>,
    missing: Missing,
}

impl Numbers {
    pub fn new<'a>(format: &Format, mut sample: impl Iterator<Item = &'a str>) -> Self {
        Self { decimal: format.decimal.or_else(|| sample.find_map(tells)), missing: Missing::new(format) }
    }

    /// `format`, with the decimal mark of a column that begins with `cells`: the one that they show, or
    /// else the one that the table's other columns of numbers agree on.
    pub fn settle(format: &Format, cells: &[&str], table: &Rows) -> Format {
        const JUDGED: usize = 200;
        let missing = Missing::new(format);
        let is_number = |cell: &str| {
            [Decimal::Point, Decimal::Comma].iter().any(|&mark| written_with(mark, cell).is_some())
        };
        let shown = |column: usize| {
            let mut cells = table.column(column).take(JUDGED);
            cells.clone().find_map(tells).filter(|_| cells.all(|cell| missing.value(cell) || is_number(cell)))
        };
        let others = || {
            let mut marks = (0..table.width()).filter_map(shown);
            marks.next().filter(|&first| marks.all(|mark| mark == first))
        };
        let decimal = format.decimal.or_else(|| cells.iter().copied().find_map(tells)).or_else(others);
        Format { decimal, ..format.clone() }
    }

    /// A finite number, or NaN for a missing one.
    #[inline]
    pub fn parse(&self, cell: &str) -> Result<f64> {
        match fast_float2::parse::<f64, _>(cell) {
            Ok(x) if fits(x) && self.decimal != Some(Decimal::Comma) && !self.missing.given(cell) => Ok(x),
            _ => self.parse_unusual(cell),
        }
    }

    fn parse_unusual(&self, cell: &str) -> Result<f64> {
        if self.missing.value(cell) {
            return Ok(f64::NAN);
        }
        let wrong = |cause: &str| Error::input(format!("{} {cause}", quoted(cell)));
        let settle = "set `decimal = \",\"` or `decimal = \".\"` for this table";
        let x = match (self.decimal, written_with(Decimal::Point, cell), written_with(Decimal::Comma, cell)) {
            (None, Some(a), Some(b)) if a != b && cell.contains(',') => {
                return Err(wrong(&format!("may mean {a} or {b}")).hint(settle));
            }
            (None | Some(Decimal::Point), Some(x), _) | (None | Some(Decimal::Comma), _, Some(x)) => x,
            (_, None, None) => boolean(cell).map(f64::from).ok_or_else(|| {
                wrong("is not a number").hint(format!(
                    "correct it, or if it stands for no value, set `missing = [{}]` for this table",
                    quoted(cell)
                ))
            })?,
            _ => {
                return Err(wrong("has another decimal mark than the rest of its column")
                    .hint(format!("correct it, or {settle}")));
            }
        };
        if !fits(x) {
            return Err(wrong("is not a finite 32-bit number").hint("correct it, or leave the cell empty"));
        }
        Ok(x)
    }
}

/// The decimal mark, if the cell is a number with just one of them.
fn tells(cell: &str) -> Option<Decimal> {
    if cell.len() > 64 || !cell.contains(['.', ',']) {
        return None;
    }
    match (written_with(Decimal::Point, cell), written_with(Decimal::Comma, cell)) {
        (Some(_), None) => Some(Decimal::Point),
        (None, Some(_)) => Some(Decimal::Comma),
        _ => None,
    }
}

fn fits(x: f64) -> bool {
    x.abs() <= f64::from(f32::MAX)
}

/// The cell's value if `decimal` is its decimal mark. The other mark, a space or an apostrophe may group thousands.
fn written_with(decimal: Decimal, cell: &str) -> Option<f64> {
    let (mark, other) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (sign, digits) = match cell.strip_prefix(['-', '−']) {
        Some(digits) => (-1.0, digits),
        None => (1.0, cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (whole, fraction) =
        digits.split_once(mark).map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
    let groups: Vec<_> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    let grouped = (1..=3).contains(&groups[0].len())
        && !groups[0].starts_with('0')
        && groups[1..]
            .iter()
            .all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
    if groups.len() > 1 && !grouped || digits.starts_with(['-', '+']) {
        return None;
    }
    let text = groups.concat() + &fraction.map_or(String::new(), |fraction| format!(".{fraction}"));
    fast_float2::parse::<f64, _>(text).ok().map(|x| sign * x)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(column: &[&str]) -> Result<Vec<f64>> {
        let numbers = Numbers::new(&Format::default(), column.iter().copied());
        column.iter().map(|cell| numbers.parse(cell)).collect()
    }

    #[test]
    fn a_column_settles_its_own_decimal_mark() {
        assert_eq!(read(&["1,358", "78.2", "1,000,000"]).unwrap(), [1358.0, 78.2, 1e6]);
        assert_eq!(read(&["1,358", "78,2", "1.000", "−1 200,5"]).unwrap(), [1.358, 78.2, 1000.0, -1200.5]);
        assert_eq!(read(&["1.358", "2e3", "TRUE"]).unwrap(), [1.358, 2000.0, 1.0]);
    }

    #[test]
    fn other_columns_settle_what_a_column_leaves_open() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.csv");
        std::fs::write(&path, "count;price;note\n1.250;3,5;v1.5\n17;2;x\n").unwrap();
        let table = crate::data::table::Table::open(&path, &Format::default(), &[]).unwrap();
        let format = Numbers::settle(&Format::default(), &["1.250", "17"], table.sample());
        assert_eq!(Numbers::new(&format, [].into_iter()).parse("1.250").unwrap(), 1250.0);
    }

    #[test]
    fn doubtful_numbers_are_refused() {
        assert_eq!(read(&["1,358", "77"]).unwrap_err().cause, "\"1,358\" may mean 1358 or 1.358");
        for column in [&["1.5", "1,5"][..], &["inf"], &["1e60"], &["12 kg"], &["1,2,3"], &["--1"]] {
            assert!(read(column).is_err(), "{column:?}");
        }
    }
}
