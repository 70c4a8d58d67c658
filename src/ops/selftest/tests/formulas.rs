//! burn's longer statements against plain `f64` loops over the documented formulas.

use super::*;
use crate::ops::selftest::attend::{KINDS, Variant, arguments};
use crate::ops::selftest::graphs::Sampling;
use crate::ops::{Attend, Choices, LEAK, Score, Target, Tensor};

const SHAPE: Shape = Shape { size: Size::Small, heads: 3, width: 21 };

fn assert_close(found: &[f32], expected: &[f64], what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (&found, expected) in found.iter().zip(expected) {
        let close = (f64::from(found) - expected).abs() < 1e-4 * expected.abs().max(1.0);
        assert!(close, "{what}: {found} is not {expected}");
    }
}

/// The output and α.
fn attend(attend: &Attend) -> (Vec<f64>, Vec<f64>) {
    let (block, heads, width) = (attend.block.host(), attend.heads, attend.values.cols);
    let at = |tensor: &Tensor, row: usize, col: usize| f64::from(tensor.host()[row * tensor.cols + col]);
    let leaky = |x: f64| x.max(x * f64::from(LEAK));
    let mut out = vec![0.0; block.destinations() * width];
    let mut alphas = vec![0.0; block.edge_ids.len() * heads];
    for (i, s) in (0..block.destinations()).flat_map(|i| block.segments.range(i).map(move |s| (i, s))) {
        let (r, q, n) = (
            block.segments.items[s] as usize,
            block.segment_query[s] as usize,
            block.edges.range(s).len() as f64,
        );
        let j = |e: usize| block.edges.items[e] as usize;
        let t = |e: usize, c| {
            let Some(input) = &attend.edges else { return 0.0 };
            let (id, count) = (block.edge_ids[e] as usize, input.features.cols);
            (0..count).map(|f| at(&input.features, id, f) * at(&input.weight, r * count + f, c)).sum()
        };
        let v = |e, c| at(&attend.values, j(e), c) + t(e, c);
        for h in 0..heads {
            let columns = h * width / heads..(h + 1) * width / heads;
            let sum = |term: &dyn Fn(usize) -> f64| columns.clone().map(term).sum::<f64>();
            let softmax = |e, logit: &dyn Fn(usize) -> f64| {
                1.0 / block.edges.range(s).map(|other| (logit(other) - logit(e)).exp()).sum::<f64>()
            };
            for e in block.edges.range(s) {
                let alpha = match &attend.score {
                    Score::Sum => f64::from(block.segment_degree[s]) / n,
                    Score::Mean => 1.0 / n,
                    Score::Symmetric => {
                        f64::from(block.segment_degree[s] / block.source_degree[j(e)]).sqrt() / n
                    }
                    Score::Additive { queries, vectors } => {
                        softmax(e, &|e| leaky(sum(&|c| at(vectors, r, c) * v(e, c)) + at(queries, q, h)))
                    }
                    Score::Dynamic { queries, vectors } => {
                        softmax(e, &|e| sum(&|c| at(vectors, r, c) * leaky(v(e, c) + at(queries, q, c))))
                    }
                    Score::Dot { queries, keys } => softmax(e, &|e| {
                        sum(&|c| at(queries, q, c) * (at(keys, j(e), c) + t(e, c)))
                            / (columns.len() as f64).sqrt()
                    }),
                };
                alphas[e * heads + h] = alpha;
                let kept = alpha * f64::from(attend.dropout.factor((e * heads + h) as u32));
                columns.clone().for_each(|c| out[i * width + c] += kept * v(e, c));
            }
        }
    }
    out.iter_mut()
        .zip(attend.base.iter().flat_map(Tensor::host))
        .for_each(|(out, &base)| *out += f64::from(base));
    (out, alphas)
}

#[test]
fn attend_follows_its_formula() {
    let burn = Burn::default();
    for kind in KINDS {
        for (sampling, extras, huge) in [(Sampling::All, 0, true), (Sampling::Everything, 7, false)] {
            let variant = Variant { huge, ..Variant::new(kind, sampling, extras) };
            let mut t = Trial::new(&burn, SHAPE, Mode::AllConstant, Key::new(0));
            let arguments = arguments(&mut t, variant).unwrap();
            let ((output, alpha), found) = (attend(&arguments), burn.attend(&mut t.tape, arguments).unwrap());
            assert!(alpha.len() > 100);
            assert_close(found.output.host(), &output, &format!("{variant:?}"));
            found
                .attention
                .iter()
                .for_each(|found| assert_close(found.host(), &alpha, &format!("α of {variant:?}")));
        }
    }
}

fn loss(scores: &[f64], cols: usize, target: &Target) -> f64 {
    let binary = |x: f64, y: f32| x.exp().ln_1p() - x * f64::from(y);
    let by_row = |choices: &Choices, term: &dyn Fn(&[f64], usize) -> f64| {
        let row = |(i, row): (usize, &[f64])| {
            let range = choices.ranges.as_ref().map_or(0..cols as u32, |ranges| ranges[i].clone());
            let counted = &row[range.start as usize..range.end as usize];
            f64::from(choices.weights[i]) * term(counted, (choices.labels[i] - range.start) as usize)
        };
        scores.chunks(cols).enumerate().map(row).sum()
    };
    let by_cell = |weights: &[f32], term: &dyn Fn(usize) -> f64| {
        weights.iter().enumerate().map(|(at, &weight)| f64::from(weight) * term(at)).sum()
    };
    match target {
        Target::Softmax(choices) => {
            by_row(choices, &|row, label| row.iter().map(|x| x.exp()).sum::<f64>().ln() - row[label])
        }
        Target::OneHot(choices) => {
            by_row(choices, &|row, label| (0..row.len()).map(|c| binary(row[c], f32::from(c == label))).sum())
        }
        Target::Binary { values, weights } => by_cell(weights, &|at| binary(scores[at], values[at])),
        Target::Squared { values, weights } => {
            by_cell(weights, &|at| (scores[at] - f64::from(values[at])).powi(2))
        }
    }
}

#[test]
fn losses_follow_their_formulas_and_their_gradients_finite_differences() {
    let (burn, rows, cols) = (Burn::default(), 9, 5);
    let t = Trial::new(&burn, SHAPE, Mode::AllConstant, Key::new(0));
    for (name, target) in learn::TARGETS {
        for reach in [0.0, 4.0, 200.0] {
            let target = target(&t, rows, cols);
            let scores: Vec<_> = t.noise("scores", rows * cols).into_iter().map(|x| x * reach).collect();
            let moved = |at: usize, step: f64| {
                let mut scores: Vec<_> = scores.iter().map(|&x| f64::from(x)).collect();
                scores[at] += step;
                loss(&scores, cols, &target)
            };
            let slopes: Vec<_> =
                (0..scores.len()).map(|at| (moved(at, 1e-4) - moved(at, -1e-4)) / 2e-4).collect();
            let (found, gradient) = burn.loss(burn.upload(&scores, rows, cols).unwrap(), &target).unwrap();
            assert_close(found.host(), &[moved(0, 0.0)], name);
            assert_close(gradient.host(), &slopes, name);
        }
    }
}
