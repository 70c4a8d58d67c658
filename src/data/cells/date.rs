//! Dates and times to seconds since 1970. One without an offset is taken to be in UTC.

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::{Missing, Numbers, quoted};
use crate::config::Format;
use crate::error::{Error, Result};

/// Spellings other than ISO 8601's that can be read in only one way.
const PLAIN: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%a, %d %b %Y",
];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];
const CLOCKS: [&str; 7] =
    ["", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f %z", "%H:%M:%S%.f %:z"];

/// How one column writes its times: as dates, or as plain numbers.
#[derive(Clone, Debug)]
pub struct Dates {
    given: Option<String>,
    numbers: Option<Numbers>,
    /// Unknown until a cell can be read in only one way.
    day_first: Option<bool>,
    missing: Missing,
}

impl Dates {
    pub fn new<'a>(format: &Format, sample: impl Iterator<Item = &'a str> + Clone) -> Self {
        let (missing, numbers) = (Missing::new(format), Numbers::new(format, sample.clone()));
        let mut cells = sample.filter(|cell| !missing.value(cell));
        let is_number = |cell: &str| numbers.parse(cell).is_ok() || cell.contains(',') && !cell.contains(' ');
        let numeric = format.date_format.is_none() && cells.clone().next().is_some_and(is_number);
        let tells = |cell| match (spelt(&DAY_FIRST, cell), spelt(&MONTH_FIRST, cell)) {
            (Some(_), None) => Some(true),
            (None, Some(_)) => Some(false),
            _ => None,
        };
        let day_first = if numeric { None } else { cells.find_map(tells) };
        Self { given: format.date_format.clone(), numbers: numeric.then_some(numbers), day_first, missing }
    }

    /// For a column that must hold plain numbers.
    pub fn numbers<'a>(format: &Format, sample: impl Iterator<Item = &'a str>) -> Self {
        Self { numbers: Some(Numbers::new(format, sample)), ..Self::new(format, [].into_iter()) }
    }

    /// A finite number, or NaN for a missing time.
    pub fn parse(&self, cell: &str) -> Result<f64> {
        if let Some(numbers) = &self.numbers {
            return numbers.parse(cell);
        }
        if self.missing.value(cell) {
            return Ok(f64::NAN);
        }
        let wrong = |cause: &str| Error::input(format!("{} {cause}", quoted(cell)));
        if let Some(format) = &self.given {
            let parsed = BrokenDownTime::parse(format, cell).ok().and_then(|time| seconds_of(&time, &time));
            return parsed.or_else(|| iso(cell)).ok_or_else(|| {
                wrong(&format!("does not fit the date format {format:?}"))
                    .hint("correct it, or `date_format`")
            });
        }
        let cell = ["UTC", "GMT"].iter().find_map(|zone| cell.strip_suffix(zone)).unwrap_or(cell).trim_end();
        if let Some(seconds) = iso(cell).or_else(|| spelt(&PLAIN, cell)) {
            return Ok(seconds);
        }
        match (self.day_first, spelt(&DAY_FIRST, cell), spelt(&MONTH_FIRST, cell)) {
            (Some(true), Some(seconds), _) | (Some(false), _, Some(seconds)) => Ok(seconds),
            (None, Some(a), Some(b)) if a == b => Ok(a),
            (_, None, None) => Err(wrong("is not a date")
                .hint("write it as 2024-01-31 or 2024-01-31T12:00:00, or describe it with `date_format`, such as \"%d/%m/%y\"")),
            _ => Err(wrong("is in a column that may have the day or the month first")
                .hint("set `date_format = \"%d/%m/%Y\"` or `date_format = \"%m/%d/%Y\"` for this table")),
        }
    }
}

fn seconds(time: DateTime, offset: Option<Offset>) -> Option<f64> {
    Some(offset.unwrap_or(Offset::UTC).to_timestamp(time).ok()?.as_duration().as_secs_f64())
}

fn seconds_of(date: &BrokenDownTime, clock: &BrokenDownTime) -> Option<f64> {
    let time = if clock.hour().is_some() { clock.to_time().ok()? } else { Time::midnight() };
    seconds(DateTime::from_parts(date.to_date().ok()?, time), clock.offset())
}

fn iso(cell: &str) -> Option<f64> {
    let pieces = Pieces::parse(cell).ok()?;
    seconds(
        DateTime::from_parts(pieces.date(), pieces.time().unwrap_or(Time::midnight())),
        pieces.to_numeric_offset(),
    )
}

/// The cell as one of these dates, and then perhaps a time of day.
fn spelt(formats: &[&str], cell: &str) -> Option<f64> {
    formats.iter().find_map(|format| {
        let (date, length) = BrokenDownTime::parse_prefix(format, cell).ok()?;
        // A year of two digits has no century, and could as well be the day.
        date.year().filter(|&year| year >= 1000)?;
        let rest = cell.get(length..)?.trim_start_matches([' ', 'T', ',']);
        seconds_of(&date, &CLOCKS.iter().find_map(|clock| BrokenDownTime::parse(clock, rest).ok())?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(column: &[&str]) -> Result<f64> {
        Dates::new(&Format::default(), column.iter().copied()).parse(column[0])
    }

    #[test]
    fn spellings_of_one_moment_agree() {
        for cell in [
            "1706709600",
            "2024-01-31T14:00:00Z",
            "2024-01-31 14:00",
            "2024-01-31T19:30:00+0530",
            "2024-01-31 15:00:00 +01:00",
            "2024-01-31 14:00:00 UTC",
            "2024/01/31 14:00:00.000",
            "31.01.2024 14:00",
            "1/31/2024 2:00 PM",
            "31/01/2024 14:00",
            "31 January 2024 14:00",
            "Jan 31, 2024 14:00",
            "Wed, 31 Jan 2024 14:00:00 +0000",
        ] {
            assert_eq!(first(&[cell]).unwrap(), 1_706_709_600.0, "{cell}");
        }
    }

    #[test]
    fn another_row_settles_day_or_month_first() {
        assert!(first(&["01/02/2024"]).unwrap_err().hint.unwrap().contains("date_format"));
        assert_eq!(first(&["01/02/2024", "13/02/2024"]).unwrap(), first(&["2024-02-01"]).unwrap());
        assert_eq!(first(&["01/02/2024", "02/13/2024"]).unwrap(), first(&["2024-01-02"]).unwrap());
        assert!(first(&["01/02/24"]).is_err());
    }
}
