//! Label columns to classes or target values, and the choice of objective.

use rayon::prelude::*;

use super::cells::{Missing, Numbers};
use super::features::{by_value, warn_of_twins};
use super::ids::NONE;
use super::parser::LIST;
use super::source::Column;
use super::values::Values;
use super::{Ids, LabelSchema, Labels, Matrix};
use crate::config::{Config, Format, Objective};
use crate::error::Result;

/// Up to this many whole numbers are taken for classes, whatever they are.
const FEW: usize = 20;
/// Targets are dense, so a list of free tags would cost more than the graph.
const MOST_VALUES: usize = 1 << 31;

/// The names that some row has, in their lasting order.
fn used(tables: &[Vec<Column>]) -> (Vec<&str>, usize) {
    let (mut found, mut labelled) = (Vec::new(), 0);
    for column in tables.iter().flatten() {
        let (names, codes) = match &column.values {
            Values::Codes { names, codes } => (names, codes),
            Values::Bags(bags) => (&bags.names, &bags.items),
            _ => continue,
        };
        let mut seen = vec![false; names.len()];
        for &code in codes.iter().filter(|&&code| code != NONE) {
            seen[code as usize] = true;
            labelled += 1;
        }
        found.extend(names.iter().zip(seen).filter(|(_, seen)| *seen).map(|(name, _)| name));
    }
    found.sort_unstable_by(|a, b| by_value(a, b));
    found.dedup();
    (found, labelled)
}

/// The objective that a column with these distinct values calls for, where that is clear.
pub fn objective_of(names: &[&str], labelled: usize, numbers: &Numbers) -> Result<Objective, String> {
    let parsed: Vec<_> = names.iter().map(|name| numbers.parse(name)).collect();
    let values: Vec<f64> = parsed.iter().flatten().copied().filter(|x| !x.is_nan()).collect();
    let fractions = values.iter().any(|x| x.fract() != 0.0);
    if let Some(word) = parsed.iter().position(Result::is_err) {
        if 2 * values.len() > names.len() && (fractions || values.len() > FEW) {
            return Err(format!("its values are mostly numbers, but one is {:?}", names[word]));
        }
        if let Some(list) = names.iter().find(|name| name.contains(['|', LIST])) {
            return Err(format!("{:?} looks like a list of labels", list.trim_end_matches(LIST)));
        }
        return Ok(Objective::Classify);
    }
    let (least, most) =
        values.iter().fold((f64::MAX, f64::MIN), |(least, most), &x| (least.min(x), most.max(x)));
    let numbered = (least == 0.0 || least == 1.0)
        && most - least + 1.0 == values.len() as f64
        && values.len() * 10 <= labelled;
    match (fractions, values.len() <= FEW || numbered) {
        (true, _) => Ok(Objective::Regress),
        (false, true) => Ok(Objective::Classify),
        (false, false) => {
            Err(format!("its {} different whole numbers may be classes or amounts", values.len()))
        }
    }
}

/// `tables` holds the label columns of each table that the task labels.
fn fit(config: &Config, tables: &[Vec<Column>], format: &Format) -> Result<LabelSchema> {
    let columns: Vec<_> = tables[0].iter().map(|column| column.name.clone()).collect();
    let numbers = || {
        let all = tables
            .iter()
            .flatten()
            .filter_map(|c| if let Values::Numbers(x) = &c.values { Some(x) } else { None });
        all.flatten().filter(|x| !x.is_nan())
    };
    let (mut names, labelled) = used(tables);
    if names.is_empty() && numbers().next().is_none() {
        return Err(config
            .error("task.label", format!("no row has a label in `{}`", columns[0]))
            .hint("name a column that is filled in"));
    }
    let notation = Numbers::new(format, names.iter().copied());
    let objective = match (config.task.objective, &tables[0][0].values) {
        (Some(given), _) => given,
        (None, Values::Bags(_)) => Objective::Multilabel,
        (None, Values::Numbers(_)) if numbers().all(|&x| x == 0.0 || x == 1.0) => Objective::Multilabel,
        (None, Values::Numbers(_)) => Objective::Regress,
        (None, _) => objective_of(&names, labelled, &notation).map_err(|doubt| {
            config
                .error("task.label", format!("it is not clear how to predict `{}`: {doubt}", columns[0]))
                .hint("under [task], set `objective` to \"classify\", \"multilabel\" or \"regress\"")
        })?,
    };
    if config.task.objective.is_none() {
        tracing::info!("objective: {objective}, judging by the values of `{}`", columns.join("`, `"));
    }
    // Among numbered classes, `?` or `-` is no class. Among named ones, it may be.
    let missing = Missing::new(format);
    if names.iter().all(|name| notation.parse(name).is_ok())
        && names.iter().any(|name| name.parse::<f64>().is_ok())
    {
        names.retain(|name| !missing.value(name));
    }
    if objective == Objective::Classify && names.len() < 2 {
        return Err(config
            .error("task.label", format!("`{}` has only one class", columns[0]))
            .hint("label the rows of the other classes too: an empty cell means unknown, not no"));
    }
    warn_of_twins(&columns[0], &names);
    let by_column = objective == Objective::Regress || matches!(tables[0][0].values, Values::Numbers(_));
    Ok(LabelSchema {
        objective,
        names: if by_column { columns } else { names.into_iter().map(Into::into).collect() },
    })
}

/// The labels of each table. `format` is that of the labelled tables.
pub fn encode(
    config: &Config,
    stored: Option<&LabelSchema>,
    tables: &[Vec<Column>],
    format: &Format,
) -> Result<(LabelSchema, Vec<Labels>)> {
    let schema = stored.cloned().map_or_else(|| fit(config, tables, format), Ok)?;
    let known: Ids = schema.names.iter().collect();
    let (width, missing) = (known.len(), Missing::new(format));
    let renumber = |names: &Ids| {
        let numbers = known.find_all(&names.iter().collect::<Vec<_>>());
        let new =
            names.iter().zip(&numbers).filter(|(name, number)| **number == NONE && !missing.value(name));
        if let (Some(_), Some((name, _))) = (stored, new.into_iter().next()) {
            tracing::warn!("labels that the model does not know, such as {name:?}, are left out");
        }
        numbers
    };
    let labels = |columns: &Vec<Column>| {
        let rows = columns[0].values.len();
        if rows.saturating_mul(width) > MOST_VALUES && schema.objective != Objective::Classify {
            return Err(config
                .error("task.label", format!("{rows} rows with {width} labels each are too many"))
                .hint("keep the commonest labels"));
        }
        let values = match &columns[0].values {
            Values::Codes { names, codes } if schema.objective == Objective::Classify => {
                let classes = renumber(names);
                let class = |&code: &u32| classes.get(code as usize).copied().filter(|&class| class != NONE);
                return Ok(Labels::Classes(codes.par_iter().map(class).collect()));
            }
            Values::Codes { names, codes } => {
                let notation = Numbers::new(format, names.iter());
                let numbers: Vec<_> =
                    names.iter().map(|name| notation.parse(name).map_or(f32::NAN, |x| x as f32)).collect();
                codes.iter().map(|&code| numbers.get(code as usize).copied().unwrap_or(f32::NAN)).collect()
            }
            Values::Bags(bags) => {
                let (labels, mut values) = (renumber(&bags.names), vec![0.0; rows * width]);
                for (row, out) in values.chunks_mut(width.max(1)).enumerate() {
                    let items = &bags.items[bags.span(row)];
                    out.fill(if items.is_empty() { f32::NAN } else { 0.0 });
                    items
                        .iter()
                        .map(|&item| labels[item as usize])
                        .filter(|&at| at != NONE)
                        .for_each(|at| out[at as usize] = 1.0);
                }
                values
            }
            _ => {
                let number = |row: usize, column: &Column| {
                    if let Values::Numbers(x) = &column.values { x[row] as f32 } else { f32::NAN }
                };
                (0..rows)
                    .flat_map(|row| columns.iter().map(move |column| number(row, column)))
                    .collect::<Vec<_>>()
            }
        };
        if values.len() != rows * width {
            let cause = format!("the task has {width} label columns, and a table has {}", columns.len());
            return Err(config.error("task.label", cause).hint("give each labelled table all of them, once"));
        }
        Ok(Labels::Values(Matrix::new(values, rows, width)))
    };
    let labels = tables.iter().map(labels).collect::<Result<_>>()?;
    Ok((schema, labels))
}
