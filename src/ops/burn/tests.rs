//! The conventions that a formula leaves open, on values small enough to check by eye.

use super::*;

fn matrix<const COLS: usize>(rows: &[[f32; COLS]]) -> Tensor {
    host::copy(rows.as_flattened(), rows.len(), COLS)
}

fn lists(lists: &[&[u32]]) -> Lists {
    lists.iter().map(|list| list.iter().copied()).collect()
}

#[test]
fn each_group_has_its_own_weight_and_bias() {
    let (x, rows) = (matrix(&[[1.0, 2.0], [3.0, 4.0]]), host::rows(lists(&[&[1], &[], &[0, 1]])));
    let (weight, bias) =
        (matrix(&[[1.0], [0.0], [9.0], [9.0], [0.0], [10.0]]), matrix(&[[0.5], [9.0], [0.25]]));
    let y = Burn::default().linear(&mut Tape::default(), x, Some(&rows), weight, Some(bias)).unwrap();
    assert_eq!(y.host(), [3.5, 20.25, 40.25]);
}

#[test]
fn complex_rows_are_real_parts_and_then_imaginary_ones() {
    let (a, b) = (matrix(&[[1.0, 0.0, 2.0, 1.0]]), matrix(&[[3.0, 0.0, 4.0, 1.0]]));
    let y = Burn::default().multiply(&mut Tape::default(), a, b, true).unwrap();
    assert_eq!(y.host(), [-5.0, -1.0, 10.0, 0.0]);
}

#[test]
fn a_maximums_gradient_goes_to_the_first_row_listed() {
    let mut tape = Tape::default();
    let x = tape.watch(matrix(&[[-1.0], [-1.0], [-2.0]]));
    let y = Burn::default()
        .pool(&mut tape, x.clone(), &host::rows(lists(&[&[2, 1, 0], &[]])), Pool::Max)
        .unwrap();
    assert_eq!(y.host(), [-1.0, 0.0]);
    let gradient = tape.backward(y.var, matrix(&[[5.0], [7.0]])).unwrap().take(x.var).unwrap();
    assert_eq!(gradient.host(), [0.0, 5.0, 0.0]);
}

#[test]
fn adamw_first_moves_by_the_learning_rate_after_the_decay() {
    let [mut weight, mut mean, mut square] = [2.0, 0.0, 0.0].map(|value| matrix(&[[value; 3]]));
    let gradient = Some(matrix(&[[30.0, -0.5, 0.0]]));
    let update = Update { weight: &mut weight, mean: &mut mean, square: &mut square, gradient, rows: None };
    Burn::default().adamw(vec![update], AdamW { lr: 0.1, weight_decay: 0.5, l2: 0.0, step: 1 }).unwrap();
    for (found, expected) in weight.host().iter().zip([1.8, 2.0, 1.9]) {
        assert!((found - expected).abs() < 1e-6, "{found}");
    }
}

#[test]
fn ties_share_their_rank_and_nan_comes_last() {
    let (queries, x) =
        (matrix(&[[1.0]]), matrix(&[[2.0], [f32::NAN], [3.0], [2.0], [2.0], [f32::NAN], [1.0], [9.0]]));
    let answers = lists(&[&[0, 1]]);
    let candidates = Candidates { ranges: std::iter::once(0..7).collect(), excluded: answers.clone() };
    let standings = Burn::default().rank(&queries, &x, &candidates, &answers).unwrap();
    assert_eq!(standings.iter().map(|standing| standing.rank()).collect::<Vec<_>>(), [3.0, 6.0]);
    let best = Burn::default().top(&queries, &x, &candidates, 9).unwrap();
    assert_eq!(best.items, [(2, 3.0), (3, 2.0), (4, 2.0), (6, 1.0)]);
}
