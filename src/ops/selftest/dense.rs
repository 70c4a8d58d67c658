//! Cases for the operations on rows.

use std::sync::Arc;

use super::graphs::{self, Sampling};
use super::trial::{Extent, coarse};
use super::{Suite, Trial};
use crate::config::{Activation, Pool};
use crate::data::SparseRows;
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{Bags, Rows, Tensor};

/// Each group's share of the rows, in percent: overlapping, with empty ones first, between and last.
const GROUPS: [u32; 7] = [0, 60, 3, 0, 100, 20, 0];

pub fn cases(suite: &mut Suite) {
    suite.add("linear grouped", |t| linear(t, Some(&GROUPS), 19, false));
    suite.add_thorough("linear of all rows", |t| linear(t, None, t.shape.width, false));
    suite.add_thorough("linear of features", |t| linear(t, Some(&[70]), 133, true));
    suite.add_thorough("linear of all features", |t| linear(t, None, 1, true));
    suite.add_thorough("linear with many groups", |t| linear(t, Some(&[1; 70]), 8, false));
    suite.add_thorough("linear of sampled rows", linear_sampled);
    suite.add("scale to heads", |t| scale(t, t.shape.heads));
    suite.add_thorough("scale to full width", |t| scale(t, t.shape.width));
    suite.add("embed some bags with dropout", |t| embed(t, true, true));
    suite.add_thorough("embed some bags", |t| embed(t, true, false));
    suite.add_thorough("embed all bags with dropout", |t| embed(t, false, true));
    suite.add("gather", |t| gather(t, false));
    suite.add_thorough("gather features", |t| gather(t, true));
    suite.add("concat", concat);
    suite.add("activate Elu with dropout", |t| activate(t, Activation::Elu, true, 4.0));
    suite.add_thorough("activate Elu huge", |t| activate(t, Activation::Elu, false, 256.0));
    for activation in [Activation::Elu, Activation::Relu, Activation::Sigmoid, Activation::None] {
        suite.add_thorough(&format!("activate {activation:?}"), move |t| activate(t, activation, false, 4.0));
    }
    for activation in [Activation::Relu, Activation::None] {
        let name = format!("activate {activation:?} with dropout");
        suite.add_thorough(&name, move |t| activate(t, activation, true, 4.0));
    }
    suite.add("norm", |t| norm(t, 0.0));
    suite.add_thorough("norm far from zero", |t| norm(t, 32.0));
    suite.add("mix", |t| pair(t, false, 1, |t, a, b| t.backend.mix(&mut t.tape, a, b, [0.75, -0.5])));
    suite.add_thorough("mix a plain sum", |t| {
        pair(t, false, 1, |t, a, b| t.backend.mix(&mut t.tape, a, b, [1.0; 2]))
    });
    suite.add_thorough("mix with itself", |t| {
        pair(t, true, 1, |t, a, b| t.backend.mix(&mut t.tape, a, b, [1.0, 0.5]))
    });
    for (kind, complex) in [("real", false), ("complex", true)] {
        let multiply = move |t: &mut Trial, a, b| t.backend.multiply(&mut t.tape, a, b, complex);
        let parts = 1 + usize::from(complex);
        suite.add(&format!("multiply {kind}"), move |t| pair(t, false, parts, multiply));
        suite.add_thorough(&format!("multiply {kind} by itself"), move |t| pair(t, true, parts, multiply));
    }
    suite.add("dot with candidates", |t| dot(t, 6));
    suite.add_thorough("dot with one candidate", |t| dot(t, 1));
    suite.add("dot with all rows", dot_all);
    for kind in [Pool::Mean, Pool::Sum, Pool::Max] {
        suite.add(&format!("pool {kind:?}"), move |t| pool(t, kind, |x| x));
    }
    suite.add_thorough("pool Max with ties", |t| pool(t, Pool::Max, |x| coarse(x, 2.0) - 2.0));
}

/// The rows, and how many there are.
fn upload(t: &Trial, lists: Lists) -> Result<(Rows, usize)> {
    let count = lists.items.len();
    Ok((t.backend.rows(lists)?, count))
}

fn linear(t: &mut Trial, shares: Option<&[u32]>, a: usize, features: bool) -> Result<()> {
    let ((n, b), groups) = (t.dims(), shares.map_or(1, <[u32]>::len));
    let (rows, count) = shares.map(|shares| upload(t, t.subsets(n, shares))).transpose()?.unzip();
    let x = if features { t.features(n, a, |x| x)? } else { t.input("x", n, a)? };
    let weight = t.input("weight", groups * a, b)?;
    let bias = (t.shape.heads != 4).then(|| t.input("bias", groups, b)).transpose()?;
    let y = t.backend.linear(&mut t.tape, x, rows.as_ref(), weight, bias)?;
    t.check(y, count.unwrap_or(n))
}

fn linear_sampled(t: &mut Trial) -> Result<()> {
    let (graph, a, b) = (graphs::graph(t.shape.size), t.shape.width, 24);
    let batch = graphs::sample(t, &graphs::request(t, Sampling::Everything, 2))?;
    let x = t.input("x", Extent::Each(&batch.blocks[0].own, graph.nodes()), a)?;
    let (weight, bias) =
        (t.input("weight", graph.relations() * a, b)?, t.input("bias", graph.relations(), b)?);
    let rows = &batch.blocks[1].sources;
    let y = t.backend.linear(&mut t.tape, x, Some(rows), weight, Some(bias))?;
    t.check(y, Extent::Each(rows, graph.nodes()))
}

fn scale(t: &mut Trial, cols: usize) -> Result<()> {
    let (n, width) = t.dims();
    let (rows, count) = upload(t, t.subsets(n, &GROUPS))?;
    let (x, vectors) = (t.input("x", n, width)?, t.input("vectors", GROUPS.len(), width)?);
    let y = t.backend.scale(&mut t.tape, x, &rows, vectors, cols)?;
    t.check(y, count)
}

pub const WORDS: usize = 50;

/// Every seventh bag is empty, the others all hold the first word, and none holds the last.
pub fn bags(t: &Trial, count: usize) -> Result<Bags> {
    let words = t.subsets(WORDS - 2, &vec![10; count]);
    let bag = |(words, at): (&[u32], u32)| match at % 7 {
        3 => Vec::new(),
        _ => [0].into_iter().chain(words.iter().map(|word| word + 1)).collect(),
    };
    let Lists { offsets, items } = words.iter().zip(0..).map(bag).collect();
    let values = t.noise("bags", items.len());
    t.backend.bags(&Arc::new(SparseRows { width: WORDS, offsets, columns: items, values }))
}

fn embed(t: &mut Trial, some: bool, dropout: bool) -> Result<()> {
    let ((n, width), dropout) = (t.dims(), t.dropout(dropout));
    let (rows, count) = some.then(|| upload(t, t.subsets(n, &[60]))).transpose()?.unzip();
    let (bags, weight, bias) = (bags(t, n)?, t.input("weight", WORDS, width)?, t.input("bias", 1, width)?);
    let y = t.backend.embed(&mut t.tape, &bags, rows.as_ref(), weight, bias, dropout)?;
    t.check(y, count.unwrap_or(n))
}

/// Rows in any order, of which every third is the same one.
fn repeating(t: &Trial, count: usize, bound: usize) -> Result<Rows> {
    let mut picks = t.picks("rows", count, bound);
    picks.iter_mut().step_by(3).for_each(|row| *row = 2);
    t.backend.rows(Lists::one(picks))
}

fn gather(t: &mut Trial, features: bool) -> Result<()> {
    let (n, width) = t.dims();
    let rows = repeating(t, 2 * n, n + 3)?;
    let x = if features { t.features(n + 3, width, |x| x)? } else { t.input("x", n + 3, width)? };
    let y = t.backend.gather(&mut t.tape, x, &rows)?;
    t.check(y, 2 * n)
}

fn concat(t: &mut Trial) -> Result<()> {
    let (n, width) = t.dims();
    let (a, none, b) = (t.input("a", n, width)?, t.input("none", 0, width)?, t.input("b", n / 3, width)?);
    let alone = t.backend.concat(&mut t.tape, vec![b])?;
    let y = t.backend.concat(&mut t.tape, vec![a.clone(), none, alone, a])?;
    t.check(y, 2 * n + n / 3)
}

fn activate(t: &mut Trial, activation: Activation, dropout: bool, reach: f32) -> Result<()> {
    let ((n, width), dropout) = (t.dims(), t.dropout(dropout));
    let x = t.input_with("x", n, width, |x| x * reach)?;
    // The mix keeps the output apart from the input where the activation does nothing at all.
    let other = t.input("other", n, width)?;
    let y = t.backend.activate(&mut t.tape, x, activation, dropout)?;
    let y = t.backend.mix(&mut t.tape, y, other, [1.0; 2])?;
    t.check(y, n)
}

fn norm(t: &mut Trial, centre: f32) -> Result<()> {
    let (n, width) = t.dims();
    let x = t.input_with("x", n, width, |x| x + centre)?;
    let (gain, bias) = (t.input("gain", 1, width)?, t.input("bias", 1, width)?);
    let y = t.backend.norm(&mut t.tape, x, gain, bias)?;
    t.check(y, n)
}

/// An operation on two tensors of one shape, which may be the `same` one.
fn pair(
    t: &mut Trial,
    same: bool,
    parts: usize,
    operation: impl Fn(&mut Trial, Tensor, Tensor) -> Result<Tensor>,
) -> Result<()> {
    let (n, width) = t.dims();
    let a = t.input("a", n, parts * width)?;
    let b = if same { a.clone() } else { t.input("b", n, parts * width)? };
    let y = operation(t, a, b)?;
    t.check(y, n)
}

fn dot(t: &mut Trial, k: usize) -> Result<()> {
    let (n, width) = t.dims();
    let rows = repeating(t, n / 2 * k, n + 3)?;
    let (queries, x) = (t.input("queries", n / 2, width)?, t.input("x", n + 3, width)?);
    let y = t.backend.dot(&mut t.tape, queries, x, Some((&rows, k)))?;
    t.check(y, n / 2)
}

fn dot_all(t: &mut Trial) -> Result<()> {
    let (n, width) = t.dims();
    let (queries, x) = (t.input("queries", n.min(131), width)?, t.input("x", n / 2 + 3, width)?);
    let y = t.backend.dot(&mut t.tape, queries, x, None)?;
    t.check(y, n.min(131))
}

/// Over half the rows are in one group, in descending order. The first and the last group are empty.
fn pool(t: &mut Trial, pool: Pool, shape: fn(f32) -> f32) -> Result<()> {
    let (n, width) = t.dims();
    let groups = n / 8 + 3;
    let group = t
        .picks("groups", n, 2 * groups)
        .into_iter()
        .map(|at| if at < groups as u32 - 1 { at.max(1) } else { 1 });
    let rows = t.backend.rows(Lists::group(groups, group.zip((2..n as u32).rev())))?;
    let x = t.input_with("x", n, width, shape)?;
    let y = t.backend.pool(&mut t.tape, x, &rows, pool)?;
    t.check(y, groups)
}
