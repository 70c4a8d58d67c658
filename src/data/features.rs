//! Parsed columns to a model's inputs. Nothing here sees a label.

use std::cmp::Ordering;
use std::sync::Arc;

use rayon::prelude::*;

use super::cells::folded;
use super::ids::NONE;
use super::source::{Column, Role};
use super::values::Values;
use super::{Encoder, Encoding, Features, Ids, Matrix, NodeSchema, SparseRows};
use crate::config::{Feature, FeatureKind, Normalize};
use crate::error::{Error, Result};
use crate::par;

/// The words that a `text` feature keeps, unless `vocabulary` says otherwise.
const WORDS: usize = 10_000;
/// Edge features are dense, so a wide category would cost more than the whole graph.
pub const WIDEST_EDGE: usize = 4096;
const MOST_EDGE_VALUES: usize = 1 << 32;
/// Rows that are worth handing to another thread.
const ROWS_TOGETHER: usize = 1024;

/// Numbers by value, then words: an order that does not depend on the rows'.
pub fn by_value(a: &str, b: &str) -> Ordering {
    let number = |name: &str| {
        fast_float2::parse::<f64, _>(name).ok().filter(|x| x.is_finite()).unwrap_or(f64::INFINITY)
    };
    number(a).total_cmp(&number(b)).then_with(|| a.cmp(b))
}

/// Names are taken as typed, but two that differ only in case, spacing or a full stop are likely one.
pub fn warn_of_twins(column: &str, names: &[impl AsRef<str>]) {
    let mut seen = hashbrown::HashMap::new();
    // Symbols such as `Co` and `CO` do differ.
    for name in names.iter().map(AsRef::as_ref).filter(|name| name.len() > 2).take(10_000) {
        if let Some(twin) =
            seen.insert(folded(name).trim_end_matches('.').replace(char::is_whitespace, ""), name)
        {
            return tracing::warn!(
                "`{column}` has both {twin:?} and {name:?}, which count as different values"
            );
        }
    }
}

/// Learns the vocabulary or scaling of each feature among `columns`.
pub fn fit(columns: &[Column]) -> Vec<Encoder> {
    let fit = |column: &Column| {
        let Role::Feature(feature) = &column.role else { return None };
        let encoding = match &column.values {
            Values::Numbers(numbers) => scaling(numbers, feature),
            Values::Vectors { width, .. } => Encoding::Vector { width: *width },
            Values::Codes { names, codes } => vocabulary(names, codes.chunks(1), feature),
            Values::Bags(bags) => {
                vocabulary(&bags.names, (0..bags.ends.len()).map(|row| &bags.items[bags.span(row)]), feature)
            }
            Values::Splits(_) => return None,
        };
        Some(Encoder { column: column.name.clone(), feature: feature.clone(), encoding })
    };
    let encoders: Vec<_> = columns.par_iter().filter_map(fit).collect();
    for Encoder { column, feature, encoding } in &encoders {
        if let (Encoding::Names { names, .. }, FeatureKind::Category) = (encoding, feature.kind) {
            warn_of_twins(column, names);
        }
    }
    encoders
}

fn squash(x: f64, feature: &Feature) -> f64 {
    if feature.log == Some(true) { x.abs().ln_1p().copysign(x) } else { x }
}

fn scaling(numbers: &[f64], feature: &Feature) -> Encoding {
    let known = || numbers.iter().filter(|x| !x.is_nan()).map(|&x| squash(x, feature));
    let count = known().count();
    let mean = known().sum::<f64>() / count.max(1) as f64;
    let spread = (known().map(|x| (x - mean).powi(2)).sum::<f64>() / count.max(1) as f64).sqrt();
    // Equal values differ from their mean by rounding alone, which must not be blown up.
    let constant = known().zip(known().skip(1)).all(|(a, b)| a == b) || spread == 0.0;
    let mean = if constant { known().next().unwrap_or(0.0) } else { mean };
    Encoding::Number {
        mean,
        spread: if constant { 1.0 } else { spread },
        flags_missing: count < numbers.len(),
    }
}

fn vocabulary<'a>(
    names: &Ids,
    rows: impl ExactSizeIterator<Item = &'a [u32]>,
    feature: &Feature,
) -> Encoding {
    let total = rows.len() as f64;
    // For each name, the rows that have it and the last of them.
    let mut seen = vec![(0u32, usize::MAX); names.len()];
    for (row, items) in rows.enumerate() {
        for &item in items.iter().filter(|&&item| item != NONE) {
            let (count, last) = &mut seen[item as usize];
            *count += u32::from(std::mem::replace(last, row) != row);
        }
    }
    let text = feature.kind == FeatureKind::Text;
    let mut kept: Vec<_> = names.iter().zip(seen).map(|(name, (count, _))| (name, count)).collect();
    if let Some(most) = feature.vocabulary.or(text.then_some(WORDS)).filter(|&most| most < kept.len()) {
        kept.select_nth_unstable_by_key(most, |&(name, count)| (std::cmp::Reverse(count), name));
        kept.truncate(most);
    }
    kept.sort_unstable_by(|a, b| by_value(a.0, b.0));
    let idf = |&(_, count): &(&str, u32)| (((1.0 + total) / (1.0 + f64::from(count))).ln() + 1.0) as f32;
    let weights = kept.iter().filter(|_| text).map(idf).collect();
    Encoding::Names { names: kept.iter().map(|(name, _)| (*name).into()).collect(), weights }
}

/// An encoder with its column, placed among the output's columns.
struct Bound<'a> {
    encoder: &'a Encoder,
    values: &'a Values,
    first: u32,
    /// The encoder's number for each of the column's own names, or [`NONE`].
    renumbered: Vec<u32>,
}

/// The encoders side by side from column `first`, and the width of it all.
fn bind<'a>(
    encoders: &[&'a Encoder],
    columns: &'a [Column],
    mut first: usize,
) -> Result<(Vec<Bound<'a>>, usize)> {
    let mut bound = Vec::new();
    for &encoder in encoders {
        let is_feature = |column: &&Column| {
            column.name == encoder.column && column.role == Role::Feature(encoder.feature.clone())
        };
        let wrong =
            |cause: String| Error::input(cause).hint("give the features that the model was trained on");
        let values = &columns
            .iter()
            .find(is_feature)
            .ok_or_else(|| wrong(format!("feature `{}` is missing", encoder.column)))?
            .values;
        let renumbered = match (&encoder.encoding, values) {
            (
                Encoding::Names { names: known, .. },
                Values::Codes { names, .. } | Values::Bags(super::values::Bags { names, .. }),
            ) => known.iter().collect::<Ids>().find_all(&names.iter().collect::<Vec<_>>()),
            (Encoding::Vector { width: known }, Values::Vectors { width, .. })
                if width != known && *width > 0 =>
            {
                return Err(wrong(format!(
                    "feature `{}` has {width} numbers, but the model takes {known}",
                    encoder.column
                )));
            }
            _ => Vec::new(),
        };
        bound.push(Bound { encoder, values, first: first as u32, renumbered });
        first += encoder.width();
    }
    Ok((bound, first))
}

impl Bound<'_> {
    /// Appends one row's (column, value) pairs, in ascending order of column.
    fn row(&self, row: usize, out: &mut Vec<(u32, f32)>) {
        let feature = &self.encoder.feature;
        // New tables may lie any distance from those that set the scale.
        let bounded = |x: f64| x.clamp(f64::from(f32::MIN), f64::from(f32::MAX)) as f32;
        let column = |item: u32| {
            self.renumbered.get(item as usize).filter(|&&at| at != NONE).map(|at| self.first + at)
        };
        match (&self.encoder.encoding, self.values) {
            (Encoding::Number { mean, spread, flags_missing }, Values::Numbers(numbers)) => {
                match numbers[row] {
                    x if x.is_nan() => out.extend(flags_missing.then_some((self.first + 1, 1.0))),
                    x => out.push((self.first, bounded((squash(x, feature) - mean) / spread))),
                }
            }
            (_, Values::Vectors { width, values, .. }) => {
                out.extend((self.first..).zip(values[row * width..][..*width].iter().copied()))
            }
            (_, Values::Codes { codes, .. }) => out.extend(column(codes[row]).map(|at| (at, 1.0))),
            (Encoding::Names { weights, .. }, Values::Bags(bags)) => {
                let start = out.len();
                let pair =
                    |at: usize| Some((column(bags.items[at])?, bags.weights.get(at).copied().unwrap_or(1.0)));
                out.extend(bags.span(row).filter_map(pair));
                out[start..].sort_by_key(|pair| pair.0);
                let mut end = start;
                for at in start..out.len() {
                    if end > start && out[end - 1].0 == out[at].0 {
                        out[end - 1].1 = bounded(f64::from(out[end - 1].1) + f64::from(out[at].1));
                    } else {
                        out[end] = out[at];
                        end += 1;
                    }
                }
                out.truncate(end);
                let pairs = &mut out[start..];
                if !weights.is_empty() {
                    pairs.iter_mut().for_each(|(at, value)| *value *= weights[(*at - self.first) as usize]);
                }
                let usual = if feature.kind == FeatureKind::Sparse { Normalize::None } else { Normalize::L2 };
                let values = pairs.iter().map(|pair| f64::from(pair.1));
                let length = match feature.normalize.unwrap_or(usual) {
                    Normalize::L1 => values.map(f64::abs).sum(),
                    Normalize::L2 => values.map(|x| x * x).sum::<f64>().sqrt(),
                    Normalize::None => 0.0,
                };
                if length > 0.0 {
                    pairs.iter_mut().for_each(|pair| pair.1 = (f64::from(pair.1) / length) as f32);
                }
            }
            _ => unreachable!("a feature's kind fixes both its values and its encoding"),
        }
    }
}

fn dense(bound: &[Bound], matrix: Option<&Matrix>, rows: usize, width: usize) -> Option<Matrix> {
    if width == 0 {
        return None;
    }
    let mut values = vec![0.0; rows * width];
    values.par_chunks_mut(width).with_min_len(ROWS_TOGETHER).enumerate().for_each_init(
        Vec::new,
        |pairs, (row, out)| {
            matrix.iter().for_each(|matrix| out[..matrix.cols()].copy_from_slice(matrix.row(row)));
            bound.iter().for_each(|bound| bound.row(row, pairs));
            pairs.drain(..).for_each(|(column, value)| out[column as usize] = value);
        },
    );
    Some(Matrix::new(values, rows, width))
}

fn sparse(bound: &[Bound], rows: usize, width: usize) -> Result<SparseRows> {
    let most = |bound: &Bound| if let Values::Bags(bags) = bound.values { bags.items.len() } else { rows };
    let most: usize = bound.iter().map(most).sum();
    if most.max(width) >= NONE as usize {
        return Err(
            Error::input("the features have over 4 billion values").hint("keep fewer, with `vocabulary`")
        );
    }
    // Each row's number of values, and the values.
    let encode = |first: usize| {
        let (mut sizes, mut pairs) = (Vec::new(), Vec::new());
        for row in first..rows.min(first + ROWS_TOGETHER) {
            let before = pairs.len();
            bound.iter().for_each(|bound| bound.row(row, &mut pairs));
            sizes.push(pairs.len() - before);
        }
        (sizes, pairs.into_iter().unzip())
    };
    let (sizes, (columns, values)): (Vec<_>, (Vec<Vec<_>>, Vec<Vec<_>>)) =
        (0..rows).into_par_iter().step_by(ROWS_TOGETHER).map(encode).unzip();
    let offsets = par::offsets(sizes.into_iter().flatten());
    Ok(SparseRows { width, offsets, columns: par::concat(columns), values: par::concat(values) })
}

pub fn encode_nodes(
    schema: &NodeSchema,
    columns: &[Column],
    matrix: Option<Matrix>,
    rows: usize,
) -> Result<Features> {
    let found = matrix.as_ref().map(Matrix::cols);
    if found != schema.matrix {
        let (found, known) = (found.unwrap_or(0), schema.matrix.unwrap_or(0));
        return Err(Error::input(format!("`matrix` has {found} columns, but the model takes {known}"))
            .hint("give the features that the model was trained on"));
    }
    let (in_dense, in_sparse): (Vec<_>, Vec<_>) =
        schema.features.iter().partition(|encoder| schema.is_dense(encoder));
    let (bound, width) = bind(&in_dense, columns, found.unwrap_or(0))?;
    let dense = if bound.is_empty() { matrix } else { dense(&bound, matrix.as_ref(), rows, width) };
    let (bound, width) = bind(&in_sparse, columns, 0)?;
    Ok(Features {
        dense,
        sparse: (width > 0).then(|| sparse(&bound, rows, width)).transpose()?.map(Arc::new),
    })
}

pub fn encode_edges(encoders: &[Encoder], columns: &[Column], rows: usize) -> Result<Option<Matrix>> {
    let (bound, width) = bind(&encoders.iter().collect::<Vec<_>>(), columns, 0)?;
    if let Some(widest) = encoders.iter().max_by_key(|encoder| encoder.width())
        && (width > WIDEST_EDGE || rows * width > MOST_EDGE_VALUES)
    {
        return Err(Error::input(format!("each of {rows} edges would have {width} feature values")).hint(
            format!(
                "`{}` alone gives {}: drop it, or keep its commonest values with `vocabulary = 64`",
                widest.column,
                widest.width()
            ),
        ));
    }
    super::values::require_vectors(rows, width)?;
    Ok(dense(&bound, None, rows, width))
}
