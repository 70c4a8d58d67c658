//! Each operation in a few lines of burn tensors: the specification that the others answer to.
//!
//! Invariant: no gradient is written by hand here. All come from burn's autodiff, through `bridge`.

mod attend;
mod bridge;
mod dense;
mod learn;
mod rank;
#[cfg(test)]
mod tests;

use bridge::{ours, state, state_with_extra, take};

use super::host::{self, Clock, host_storage};
use super::*;
use crate::config::{Activation, Pool};
use crate::error::Result;
use crate::graph::Lists;
use crate::random::Dropout;

#[derive(Default)]
pub struct Burn {
    clock: Clock,
}

impl Backend for Burn {
    host_storage!();

    fn name(&self) -> String {
        "burn".into()
    }

    fn linear(
        &self,
        tape: &mut Tape,
        x: Tensor,
        rows: Option<&Rows>,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<Tensor> {
        let rows = or_all(rows, x.rows);
        let shape = [rows.host().items.len(), weight.cols];
        Ok(state(tape, shape, move |inputs| dense::linear(inputs, &x, rows.host(), &weight, bias.as_ref())))
    }

    fn scale(&self, tape: &mut Tape, x: Tensor, rows: &Rows, vectors: Tensor, cols: usize) -> Result<Tensor> {
        let (shape, rows) = ([rows.host().items.len(), cols], rows.clone());
        Ok(state(tape, shape, move |inputs| {
            dense::scale(inputs.all(&x), rows.host(), inputs.all(&vectors), cols)
        }))
    }

    fn embed(
        &self,
        tape: &mut Tape,
        bags: &Bags,
        rows: Option<&Rows>,
        weight: Tensor,
        bias: Tensor,
        dropout: Dropout,
    ) -> Result<Tensor> {
        let (rows, bags) = (or_all(rows, bags.host().offsets.len().saturating_sub(1)), bags.clone());
        Ok(state(tape, [rows.host().items.len(), weight.cols], move |inputs| {
            dense::embed(bags.host(), &rows.host().items, inputs.all(&weight), inputs.all(&bias), dropout)
        }))
    }

    fn gather(&self, tape: &mut Tape, x: Tensor, rows: &Rows) -> Result<Tensor> {
        let (shape, rows) = ([rows.host().items.len(), x.cols], rows.clone());
        Ok(state(tape, shape, move |inputs| take(inputs.all(&x), &rows.host().items)))
    }

    fn concat(&self, tape: &mut Tape, parts: Vec<Tensor>) -> Result<Tensor> {
        let shape @ [_, cols] = [parts.iter().map(|part| part.rows).sum(), parts[0].cols];
        Ok(state(tape, shape, move |inputs| {
            dense::concat(parts.iter().map(|part| inputs.all(part)).collect(), cols)
        }))
    }

    fn attend(&self, tape: &mut Tape, attend: Attend) -> Result<Attended> {
        let learned = !matches!(attend.score, Score::Sum | Score::Mean | Score::Symmetric);
        let (output, alpha) = state_with_extra(tape, move |inputs| attend::attend(inputs, &attend));
        Ok(Attended { output, attention: learned.then(|| ours(alpha)) })
    }

    fn activate(
        &self,
        tape: &mut Tape,
        x: Tensor,
        activation: Activation,
        dropout: Dropout,
    ) -> Result<Tensor> {
        Ok(state(tape, [x.rows, x.cols], move |inputs| dense::activate(inputs.all(&x), activation, dropout)))
    }

    fn norm(&self, tape: &mut Tape, x: Tensor, gain: Tensor, bias: Tensor) -> Result<Tensor> {
        Ok(state(tape, [x.rows, x.cols], move |inputs| {
            dense::norm(inputs.all(&x), inputs.all(&gain), inputs.all(&bias))
        }))
    }

    fn mix(&self, tape: &mut Tape, a: Tensor, b: Tensor, shares: [f32; 2]) -> Result<Tensor> {
        Ok(state(tape, [a.rows, a.cols], move |inputs| {
            inputs.all(&a) * shares[0] + inputs.all(&b) * shares[1]
        }))
    }

    fn multiply(&self, tape: &mut Tape, a: Tensor, b: Tensor, complex: bool) -> Result<Tensor> {
        Ok(state(tape, [a.rows, a.cols], move |inputs| match complex {
            true => dense::multiply_complex(inputs.all(&a), inputs.all(&b)),
            false => inputs.all(&a) * inputs.all(&b),
        }))
    }

    fn dot(
        &self,
        tape: &mut Tape,
        queries: Tensor,
        x: Tensor,
        candidates: Option<(&Rows, usize)>,
    ) -> Result<Tensor> {
        let (rows, k) = candidates.map_or((None, x.rows), |(rows, k)| (Some(rows.clone()), k));
        Ok(state(tape, [queries.rows, k], move |inputs| match &rows {
            Some(rows) => dense::dot(inputs.all(&queries), inputs.all(&x), &rows.host().items, k),
            None => inputs.all(&queries).matmul(inputs.all(&x).transpose()),
        }))
    }

    fn pool(&self, tape: &mut Tape, x: Tensor, rows: &Rows, pool: Pool) -> Result<Tensor> {
        let (shape, rows) = ([rows.host().count(), x.cols], rows.clone());
        Ok(state(tape, shape, move |inputs| dense::pool(inputs.all(&x), rows.host(), pool)))
    }

    fn loss(&self, scores: Tensor, target: &Target) -> Result<(Tensor, Tensor)> {
        if scores.host().is_empty() {
            return Ok((host::zeros(1, 1), host::zeros(scores.rows, scores.cols)));
        }
        let (mut tape, target) = (Tape::default(), target.clone());
        let scores = tape.watch(scores);
        let var = scores.var;
        let loss = state(&mut tape, [1, 1], move |inputs| learn::loss(inputs.all(&scores), &target));
        let gradient = tape.backward(loss.var, host::copy(&[1.0], 1, 1))?.take(var);
        Ok((Tensor { var: Var::CONSTANT, ..loss }, gradient.expect("a loss depends on its scores")))
    }

    fn adamw(&self, updates: Vec<Update>, settings: AdamW) -> Result<()> {
        let updates = updates.into_iter().filter(|update| !update.weight.host().is_empty());
        updates.for_each(|update| learn::adamw(update, settings));
        Ok(())
    }

    fn rank(
        &self,
        queries: &Tensor,
        x: &Tensor,
        candidates: &Candidates,
        answers: &Lists,
    ) -> Result<Vec<Standing>> {
        Ok(rank::rank(queries, x, candidates, answers))
    }

    fn top(
        &self,
        queries: &Tensor,
        x: &Tensor,
        candidates: &Candidates,
        count: usize,
    ) -> Result<Lists<(u32, f32)>> {
        Ok(rank::top(queries, x, candidates, count))
    }
}

fn or_all(rows: Option<&Rows>, count: usize) -> Rows {
    rows.cloned().unwrap_or_else(|| host::rows(Lists::one((0..count as u32).collect())))
}
