//! The fused kernels of `kernels/`, launched from embedded PTX with only the NVIDIA driver.
//!
//! Invariant: a training step reads nothing back and waits for nothing. The sizes of a sampled batch
//! stay on the card, and the host allocates and launches by upper bounds.

mod attend;
mod block;
mod bounds;
mod card;
mod dense;
mod embed;
mod launch;
mod linear;
mod lists;
mod memory;
mod pinned;
mod pointwise;
mod rank;
mod rows;
mod sample;
mod survey;

use std::sync::Arc;

pub use survey::{cards, driver};

use super::*;
use crate::config::{Activation, Pool};
use crate::data::{Matrix, SparseRows};
use crate::error::Result;
use crate::graph::{Adjacency, Lists};
use crate::random::Dropout;
use crate::sample::Request;
use card::Card;
use dense::{Dense, Shape};
use lists::Order;

pub struct Cuda(Card);

impl Cuda {
    /// Loads the kernels onto a card and makes it this thread's. A thread uses one card at a time.
    pub fn open(index: u32) -> Result<Self> {
        Card::open(survey::choose(index)?).map(Self).map_err(survey::explain)
    }

    /// Starts the peak of memory anew, so that a self-test does not count towards it.
    pub fn forget_peak(&self) {
        self.0.peak_bytes.set(self.0.bytes.get());
    }
}

fn tensor(values: memory::Buffer, rows: usize, cols: usize) -> Tensor {
    Dense { values, shape: Shape::exact(rows, cols) }.tensor()
}

impl Backend for Cuda {
    fn name(&self) -> String {
        format!("cuda:{}", self.0.info.index)
    }

    fn hardware(&self) -> String {
        self.0.info.name.clone()
    }

    fn peak_card_bytes(&self) -> Option<u64> {
        Some(self.0.peak_bytes.get() as u64)
    }

    fn mark(&self) -> Result<()> {
        self.0.mark()
    }

    fn take_marks(&self) -> Result<Vec<f64>> {
        self.0.take_marks()
    }

    fn upload(&self, values: &[f32], rows: usize, cols: usize) -> Result<Tensor> {
        assert_eq!(values.len(), rows * cols);
        Ok(tensor(self.0.send(values)?, rows, cols))
    }

    fn zeros(&self, rows: usize, cols: usize) -> Result<Tensor> {
        Ok(tensor(self.0.zeroed(rows * cols)?, rows, cols))
    }

    fn download(&self, tensor: &Tensor) -> Result<Vec<f32>> {
        self.0.download(&Dense::of(tensor))
    }

    fn features(&self, matrix: &Matrix) -> Result<Tensor> {
        let values = match self.0.has_room_for(size_of_val(matrix.values()))? {
            true => self.0.send(matrix.values())?,
            false => {
                let owner = matrix.clone();
                self.0.map(matrix.values(), owner)?
            }
        };
        Ok(tensor(values, matrix.rows(), matrix.cols()))
    }

    fn bags(&self, rows: &Arc<SparseRows>) -> Result<Bags> {
        self.0.bags(rows)
    }

    fn rows(&self, lists: Lists) -> Result<Rows> {
        Ok(self.0.send_lists(&lists)?.into_rows(Order::of(&lists)))
    }

    fn graph(&self, adjacency: &Arc<Adjacency>) -> Result<Resident> {
        Ok(Resident(Handle::new(sample::Graph::new(&self.0, adjacency)?)))
    }

    fn sample(&self, graph: &Resident, request: &Request) -> Result<Batch> {
        graph.0.get::<sample::Graph>().sample(&self.0, request)
    }

    fn block(&self, block: &Arc<crate::sample::Block>) -> Result<Block> {
        self.0.send_block(block)
    }

    fn linear(
        &self,
        tape: &mut Tape,
        x: Tensor,
        rows: Option<&Rows>,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<Tensor> {
        self.0.linear(tape, x.into(), rows, weight.into(), Dense::or_null(bias))
    }

    fn scale(&self, tape: &mut Tape, x: Tensor, rows: &Rows, vectors: Tensor, cols: usize) -> Result<Tensor> {
        let (card, rows, x, vectors) =
            (self.0.clone(), rows.on_card().rows.clone(), Dense::from(x), Dense::from(vectors));
        let y = card.scale(&x, &rows, &vectors, cols)?;
        Ok(tape.record(y.tensor(), &[x.shape.var, vectors.shape.var], move |dy, gradients| {
            card.scale_backward(gradients, [&x, &vectors], &rows, &dy.into())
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
        self.0.embed(tape, bags, rows, [weight.into(), bias.into()], dropout)
    }

    fn gather(&self, tape: &mut Tape, x: Tensor, rows: &Rows) -> Result<Tensor> {
        self.0.gather(tape, x.into(), rows)
    }

    fn concat(&self, tape: &mut Tape, mut parts: Vec<Tensor>) -> Result<Tensor> {
        match parts.len() {
            1 => Ok(parts.remove(0)),
            _ => self.0.concat(tape, parts.into_iter().map(Dense::from).collect()),
        }
    }

    fn attend(&self, tape: &mut Tape, attend: Attend) -> Result<Attended> {
        self.0.attend(tape, attend)
    }

    fn activate(
        &self,
        tape: &mut Tape,
        x: Tensor,
        activation: Activation,
        dropout: Dropout,
    ) -> Result<Tensor> {
        match activation {
            Activation::None if !dropout.is_active() => Ok(x),
            _ => self.0.activate(tape, x.into(), activation, dropout),
        }
    }

    fn norm(&self, tape: &mut Tape, x: Tensor, gain: Tensor, bias: Tensor) -> Result<Tensor> {
        self.0.norm(tape, x.into(), gain.into(), bias.into())
    }

    fn mix(&self, tape: &mut Tape, a: Tensor, b: Tensor, shares: [f32; 2]) -> Result<Tensor> {
        self.0.mix(tape, a.into(), b.into(), shares)
    }

    fn multiply(&self, tape: &mut Tape, a: Tensor, b: Tensor, complex: bool) -> Result<Tensor> {
        self.0.multiply(tape, a.into(), b.into(), complex)
    }

    fn dot(
        &self,
        tape: &mut Tape,
        queries: Tensor,
        x: Tensor,
        candidates: Option<(&Rows, usize)>,
    ) -> Result<Tensor> {
        match candidates {
            Some((rows, each)) => self.0.dot(tape, queries.into(), x.into(), rows, each),
            None => self.0.dot_with_all(tape, queries.into(), x.into()),
        }
    }

    fn pool(&self, tape: &mut Tape, x: Tensor, rows: &Rows, pool: Pool) -> Result<Tensor> {
        self.0.pool(tape, x.into(), rows.on_card().rows.clone(), pool)
    }

    fn loss(&self, scores: Tensor, target: &Target) -> Result<(Tensor, Tensor)> {
        self.0.loss(scores.into(), target)
    }

    fn adamw(&self, updates: Vec<Update>, settings: AdamW) -> Result<()> {
        self.0.adamw(updates, settings)
    }

    fn rank(
        &self,
        queries: &Tensor,
        x: &Tensor,
        candidates: &Candidates,
        answers: &Lists,
    ) -> Result<Vec<Standing>> {
        self.0.rank(&Dense::of(queries), &Dense::of(x), candidates, answers)
    }

    fn top(
        &self,
        queries: &Tensor,
        x: &Tensor,
        candidates: &Candidates,
        count: usize,
    ) -> Result<Lists<(u32, f32)>> {
        self.0.top(&Dense::of(queries), &Dense::of(x), candidates, count)
    }
}
