//! Finds a feature that predicts the label by itself, which usually means that it was made from it.
//!
//! Half of the examples are memorised, and each of the others takes the label of the one that is
//! nearest in that feature.

use std::collections::BTreeMap;
use std::ops::Range;

use hashbrown::HashMap;

use super::{Dataset, Encoder, Encoding, Labels, Matrix, SparseRows};
use crate::config::Objective;

/// Enough examples to judge by, and few enough to do it for every column.
const MOST_EXAMPLES: usize = 10_000;
const MOST_LABELS: usize = 8;
/// Fewer than this in a class, or in all, can agree by chance.
const FEWEST: usize = 10;
/// F1 for a class, R² for a number.
const TOO_GOOD: f64 = 0.99;

#[derive(Clone, Debug)]
pub struct Giveaway {
    /// Such as `nodes.paper`.
    pub table: String,
    pub feature: String,
    /// The one class or label that it gives away, if not all of them.
    pub only: Option<String>,
}

/// One feature's values.
enum Part<'a> {
    Dense(&'a Matrix, usize),
    Number(&'a SparseRows, u32),
    Names(&'a SparseRows, Range<u32>),
}

pub fn find(data: &Dataset) -> Vec<Giveaway> {
    let Some(schema) = &data.schema.labels else { return Vec::new() };
    let mut found = Vec::<Giveaway>::new();
    let mut judge = |table: String, labels: &Labels, parts: Vec<(&str, Part)>| {
        for (name, part) in parts {
            if found.iter().all(|other| other.table != table || other.feature != name)
                && let Some(only) = gives_away(&part, labels, schema.objective)
            {
                let only = only.map(|at| schema.names[at].clone());
                found.push(Giveaway { table: table.clone(), feature: name.into(), only });
            }
        }
    };
    for (nodes, own) in data.nodes.iter().zip(data.schema.nodes.values()) {
        let Some(labels) = &nodes.marks.labels else { continue };
        let mut parts = Vec::new();
        if let Some(dense) = &nodes.features.dense {
            let matrix = std::iter::repeat_n("matrix", own.matrix.unwrap_or(0));
            let names =
                matrix.chain(column_owners(own.features.iter().filter(|encoder| own.is_dense(encoder))));
            parts.extend(names.enumerate().map(|(at, name)| (name, Part::Dense(dense, at))));
        }
        if let Some(sparse) = &nodes.features.sparse {
            let mut first = 0;
            for encoder in own.features.iter().filter(|encoder| !own.is_dense(encoder)) {
                let (columns, number) = (
                    first..first + encoder.width() as u32,
                    matches!(encoder.encoding, Encoding::Number { .. }),
                );
                first = columns.end;
                parts.push((
                    &encoder.column,
                    if number { Part::Number(sparse, columns.start) } else { Part::Names(sparse, columns) },
                ));
            }
        }
        judge(format!("nodes.{}", nodes.name), labels, parts);
    }
    for (relation, own) in data.relations.iter().zip(data.schema.relations.values()) {
        if let (Some(labels), Some(dense)) = (&relation.marks.labels, &relation.features) {
            let names = column_owners(data.schema.edge_features[&own.table].iter());
            judge(
                format!("edges.{}", own.table),
                labels,
                names.enumerate().map(|(at, name)| (name, Part::Dense(dense, at))).collect(),
            );
        }
    }
    found
}

fn column_owners<'a>(encoders: impl Iterator<Item = &'a Encoder>) -> impl Iterator<Item = &'a str> {
    encoders.flat_map(|encoder| std::iter::repeat_n(encoder.column.as_str(), encoder.width()))
}

/// `Some(None)` if it gives away the whole label, or else which class or column it does.
fn gives_away(part: &Part, labels: &Labels, objective: Objective) -> Option<Option<usize>> {
    let values = match labels {
        Labels::Values(values) => values,
        Labels::Classes(classes) => {
            let pairs =
                part.predict(classes.len(), |row| classes[row].map_or(f32::NAN, |class| class as f32));
            let given = perfect_classes(&pairs);
            let whole = given.len() > 1 && given.iter().all(|&(_, perfect)| perfect);
            return given.iter().find(|(_, perfect)| *perfect).map(|&(class, _)| (!whole).then_some(class));
        }
    };
    let given = |&column: &usize| {
        let pairs = part.predict(values.rows(), |row| values.row(row)[column]);
        if objective == Objective::Multilabel {
            let given = perfect_classes(&pairs);
            return given.len() == 2 && given.iter().all(|&(_, perfect)| perfect);
        }
        let mean = pairs.iter().map(|pair| f64::from(pair.0)).sum::<f64>() / pairs.len() as f64;
        let squares = |guess: &dyn Fn(f32) -> f64| {
            pairs.iter().map(|pair| (f64::from(pair.0) - guess(pair.1)).powi(2)).sum::<f64>()
        };
        let left = squares(&|guess| if guess.is_nan() { mean } else { guess.into() });
        pairs.len() >= FEWEST && left < (1.0 - TOO_GOOD) * squares(&|_| mean)
    };
    (0..values.cols().min(MOST_LABELS)).find(given).map(|column| (values.cols() > 1).then_some(column))
}

/// For each class that has enough examples, in order, whether the guesses all but match it.
fn perfect_classes(pairs: &[(f32, f32)]) -> Vec<(usize, bool)> {
    // Examples, guesses and hits.
    let mut counts = BTreeMap::<usize, [usize; 3]>::new();
    for &(truth, guess) in pairs {
        counts.entry(truth as usize).or_default()[0] += 1;
        if !guess.is_nan() {
            let counts = counts.entry(guess as usize).or_default();
            counts[1] += 1;
            counts[2] += usize::from(truth == guess);
        }
    }
    let judged: Vec<_> = counts.into_iter().filter(|(_, counts)| counts[0] >= FEWEST).collect();
    // Guessing the commonest class every time matches it well, if the others are rare.
    let informed = |guesses: usize, examples: usize, hits: usize| {
        (guesses - hits) * 10 <= pairs.len() - examples && examples < pairs.len()
    };
    let perfect = |[examples, guesses, hits]: [usize; 3]| {
        2.0 * hits as f64 >= TOO_GOOD * (examples + guesses) as f64 && informed(guesses, examples, hits)
    };
    judged.into_iter().map(|(class, counts)| (class, perfect(counts))).collect()
}

impl Part<'_> {
    /// The truth and the guess (or NaN) for half of a sample of the labelled rows.
    fn predict(&self, rows: usize, label: impl Fn(usize) -> f32) -> Vec<(f32, f32)> {
        let labelled: Vec<_> = (0..rows).filter(|&row| !label(row).is_nan()).collect();
        // Rows often come in a pattern, which a fixed stride could fall in step with.
        let draw = |row: usize| crate::data::matrix::hash_of(&[row as u64]);
        let stride = labelled.len().div_ceil(MOST_EXAMPLES).max(1) as u64;
        let sample = labelled.into_iter().filter(|&row| (draw(row) >> 1) % stride == 0);
        let (known, asked): (Vec<_>, Vec<_>) = sample.partition(|&row| draw(row) & 1 == 0);
        let entries =
            |sparse: &SparseRows, row: usize| sparse.offsets[row] as usize..sparse.offsets[row + 1] as usize;

        if let Self::Names(sparse, range) = self {
            let names =
                |row| sparse.columns[entries(sparse, row)].iter().copied().filter(|at| range.contains(at));
            let mut counts = BTreeMap::<(u32, u32), u32>::new();
            for &row in &known {
                names(row).for_each(|name| *counts.entry((name, label(row).to_bits())).or_default() += 1);
            }
            // For each name: its commonest label, the rows with that label, and all its rows.
            let mut seen = HashMap::<u32, (f32, u32, u32)>::new();
            for ((name, label), count) in counts {
                let entry = seen.entry(name).or_default();
                if count > entry.1 {
                    (entry.0, entry.1) = (f32::from_bits(label), count);
                }
                entry.2 += count;
            }
            let purity = |entry: &&(f32, u32, u32)| entry.1 * 1000 / (entry.2 + 1);
            let guess = |row| {
                names(row)
                    .filter_map(|name| seen.get(&name))
                    .max_by_key(purity)
                    .map_or(f32::NAN, |entry| entry.0)
            };
            return asked.iter().map(|&row| (label(row), guess(row))).collect();
        }
        let value = |row: usize| match self {
            Self::Dense(matrix, at) => matrix.row(row)[*at],
            Self::Number(sparse, at) => entries(sparse, row)
                .find(|&entry| sparse.columns[entry] == *at)
                .map_or(0.0, |entry| sparse.values[entry]),
            Self::Names(..) => 0.0,
        };
        let mut known: Vec<_> = known.iter().map(|&row| (value(row), label(row))).collect();
        known.sort_by(|a, b| a.0.total_cmp(&b.0));
        let guess = |x: f32| {
            let after = known.partition_point(|pair| pair.0 < x);
            let near = known[after.saturating_sub(1)..].iter().take(2);
            near.min_by(|a, b| (a.0 - x).abs().total_cmp(&(b.0 - x).abs())).map_or(f32::NAN, |pair| pair.1)
        };
        asked.iter().map(|&row| (label(row), guess(value(row)))).collect()
    }
}
