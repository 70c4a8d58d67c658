//! What one column is: a feature of some kind, a label, a split or a time.

use super::sheet::{Profile, Sheet};
use crate::config::{Feature, FeatureKind, Format, Objective};
use crate::data::Ids;
use crate::data::cells::{self, Dates, Missing, quoted};
use crate::data::labels::objective_of;
use crate::data::parser::{LIST, items};
use crate::data::table::plain;

/// Whole numbers that count up to no more than this are taken for codes.
const MOST_CODES: usize = 32;
/// The distinct values that decide what kind of list or text a column holds.
const JUDGED: usize = 2000;

/// The words of a name such as `userId` or `paper_author`.
pub fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut lower = false;
    for c in name.chars() {
        if !c.is_alphanumeric() || lower && c.is_uppercase() {
            words.push(String::new());
        }
        lower = c.is_lowercase();
        words
            .last_mut()
            .expect("there is always one")
            .extend(c.to_lowercase().filter(|c| c.is_alphanumeric()));
    }
    words.retain(|word| !word.is_empty());
    words
}

fn has_word(column: &Profile, among: &[&str]) -> bool {
    words(&column.name).iter().any(|word| among.contains(&word.as_str()))
}

pub fn is_id(column: &Profile) -> bool {
    words(&column.name)
        .last()
        .is_none_or(|word| ["id", "uuid", "key", "idx", "index"].contains(&word.as_str()))
        || ["userid", "itemid", "movieid", "nodeid", "unnamed0"].contains(&plain(&column.name).as_str())
}

fn is_dates(column: &Profile) -> bool {
    let (present, format) = (column.present(), Format::default());
    let dates = Dates::new(&format, present.iter().copied().take(256));
    !present.is_empty() && column.numbers().is_none() && present.iter().all(|cell| dates.parse(cell).is_ok())
}

/// A column that gives every row a time.
pub fn time(sheet: &Sheet) -> Option<&Profile> {
    let complete =
        |column: &&Profile| column.filled() == column.rows && column.present().len() == column.values.len();
    let named = |column: &Profile| {
        has_word(column, &["timestamp", "ts", "date", "datetime", "year"]) || plain(&column.name) == "time"
    };
    let is_time = |column: &&Profile| {
        column.values.len() > 3 && (named(column) && column.numbers().is_some() || is_dates(column))
    };
    sheet.columns.iter().filter(complete).find(is_time)
}

pub fn split(sheet: &Sheet) -> Option<&Profile> {
    let missing = Missing::new(&Format::default());
    let splits = |column: &&Profile| {
        column.present().len() > 1 && column.values.iter().all(|cell| cells::split(cell, &missing).is_ok())
    };
    sheet.columns.iter().find(splits)
}

/// What predicting this column would be, if it can be predicted.
pub fn objective(column: &Profile) -> Option<Objective> {
    let present = column.present();
    let numeric = column.numbers().is_some();
    match objective_of(&present, column.filled(), &column.notation()) {
        _ if present.len() < 2 => None,
        Ok(_) if numeric && has_word(column, &["rating", "score", "stars"]) && present.len() > 2 => {
            Some(Objective::Regress)
        }
        // Gephi's `Label` is a node's caption.
        Ok(Objective::Classify) if 2 * present.len() > column.filled() => None,
        Ok(objective) => Some(objective),
        Err(_) if numeric => Some(Objective::Regress),
        Err(_) => present.iter().any(|cell| cell.contains(['|', LIST])).then_some(Objective::Multilabel),
    }
}

/// The first column with a label's name, or one of `also`, that is not `taken`.
pub fn label<'a>(sheet: &'a Sheet, also: &[&str], taken: &[String]) -> Option<(&'a Profile, Objective)> {
    let usual = ["label", "labels", "class", "target", "y", "outcome", "is_fraud", "fraud"];
    let names = usual.iter().chain(also).filter(|name| **name != "y" || sheet.named(&["x"]).is_none());
    let free = names.filter_map(|name| sheet.named(&[name])).filter(|column| !taken.contains(&column.name));
    free.filter_map(|column| Some((column, objective(column)?))).next()
}

/// The kind of feature that a column is, or why it is none.
pub fn feature(column: &Profile) -> Result<Feature, String> {
    let (present, filled) = (column.present(), column.filled());
    if column.floats {
        return Ok(FeatureKind::Vector.into());
    }
    if present.is_empty() || column.values.len() == 1 && filled == column.rows {
        return Err(if present.is_empty() { "empty" } else { "constant" }.into());
    }
    if has_word(column, &["mask"]) {
        return Err("a split's mask".into());
    }
    let repeats = 2 * present.len() <= filled && (present.len() <= 1000 || 10 * present.len() <= filled);
    if column.name == "Label" && !repeats {
        return Err("a caption".into());
    }
    if is_id(column) {
        return if repeats { Ok(FeatureKind::Category.into()) } else { Err("an id".into()) };
    }
    if let Some(numbers) = column.numbers() {
        return Ok(number(column, numbers, repeats));
    }
    if is_dates(column) {
        return Ok(FeatureKind::Date.into());
    }
    let sample = &present[..present.len().min(JUDGED)];
    if let Some(feature) = list(sample) {
        return Ok(feature);
    }
    let notation = column.notation();
    let faults: Vec<_> = present.iter().filter(|cell| notation.parse(cell).is_err()).collect();
    let doubtful =
        |cell: &&&str| cell.contains(',') && cell.chars().all(|c| c.is_ascii_digit() || "-,".contains(c));
    if 4 * faults.len() <= present.len() && present.len() > 8 || faults.iter().all(doubtful) {
        return Err(format!("numbers, but for {}", quoted(faults[0])));
    }
    let words: usize = sample.iter().map(|cell| cell.split_whitespace().count()).sum();
    match (repeats, 2 * words > 3 * sample.len()) {
        (true, _) => Ok(FeatureKind::Category.into()),
        (_, true) => Ok(FeatureKind::Text.into()),
        _ => Err("nearly every value is different".into()),
    }
}

fn number(column: &Profile, mut numbers: Vec<f64>, repeats: bool) -> Feature {
    let named = has_word(
        column,
        &["code", "type", "kind", "category", "class", "group", "zip", "postcode", "cluster"],
    );
    let amount =
        has_word(column, &["count", "num", "n", "weight", "rating", "score", "age", "degree", "size"]);
    let padded = column
        .values
        .iter()
        .any(|cell| cell.len() > 1 && cell.starts_with('0') && cell.bytes().all(|b| b.is_ascii_digit()));
    let whole = numbers.iter().all(|x| x.fract() == 0.0);
    if whole
        && repeats
        && numbers.len() > 2
        && (named || padded || !amount && numbers.len() <= MOST_CODES && column.is_counting())
    {
        return FeatureKind::Category.into();
    }
    numbers.sort_unstable_by(f64::total_cmp);
    // Standardising would leave all but the largest values of such a column alike.
    let skewed =
        numbers[0] >= 0.0 && numbers[numbers.len() - 1] > 100.0 * numbers[numbers.len() / 2].max(1.0);
    Feature { log: skewed.then_some(true), ..FeatureKind::Number.into() }
}

fn list(sample: &[&str]) -> Option<Feature> {
    let is_number = |item: &str| fast_float2::parse::<f64, _>(item).is_ok();
    let pair = |item: &str| {
        item.rsplit_once(':').is_some_and(|(index, value)| !index.contains(':') && is_number(value))
    };
    let several = sample.iter().any(|cell| cell.contains(' '));
    if several && sample.iter().all(|cell| items(cell, None).all(pair)) {
        return Some(FeatureKind::Sparse.into());
    }
    let length = |cell: &&str| {
        let parts = cell
            .trim_matches(['[', ']', '(', ')'])
            .split([',', ';', '|', LIST])
            .flat_map(str::split_whitespace);
        parts.map(is_number).try_fold(0, |count, number| number.then_some(count + 1))
    };
    let lengths: Option<Vec<usize>> = sample.iter().map(length).collect();
    // `1,358` is a number in doubt, and no vector.
    let plain_pair = |cell: &&str| cell.split(',').count() == 2 && !cell.contains([' ', '.', '[']);
    if lengths.as_ref().is_some_and(|all| all[0] > 1 && all.iter().all(|&length| length == all[0]))
        && !sample.iter().all(plain_pair)
    {
        return Some(FeatureKind::Vector.into());
    }
    let marked = |cell: &&str| cell.ends_with(LIST) || cell.starts_with('[') && cell.ends_with(']');
    if sample.iter().all(marked) {
        return Some(FeatureKind::Tokens.into());
    }
    let parts_a_list = |separator: &&str| {
        let cells = sample.iter().filter(|cell| cell.contains(separator)).count();
        let all: Vec<_> = sample.iter().flat_map(|cell| items(cell, Some(separator))).collect();
        // Prose has commas too, but what lies between them does not come again.
        let reused = 3 * all.iter().collect::<Ids>().len() <= 2 * all.len();
        10 * cells >= sample.len()
            && (*separator == "|" || reused && !sample.iter().any(plain_pair_of_digits))
    };
    match ["|", ";", ","].into_iter().find(parts_a_list) {
        Some(separator) => Some(Feature { separator: Some(separator.into()), ..FeatureKind::Tokens.into() }),
        None => (several && lengths.is_some()).then(|| FeatureKind::Tokens.into()),
    }
}

fn plain_pair_of_digits(cell: &&str) -> bool {
    cell.split_once(',')
        .is_some_and(|(a, b)| a.parse::<i32>().is_ok() && b.len() == 3 && b.parse::<u32>().is_ok())
}
