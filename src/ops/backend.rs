//! The operations that every back end implements.

use std::sync::Arc;

use super::*;
use crate::config::{Activation, Pool};
use crate::data::{Matrix, SparseRows};
use crate::error::Result;
use crate::graph::{Adjacency, Lists};
use crate::random::Dropout;
use crate::sample::Request;

/// Where the work is done. Operations that take a tape record their backward pass on it.
///
/// Invariant: every output has one owner and a fixed order of summation, so a result's bytes do not
/// depend on the number of threads or on their timing. Any tensor, group or block may be empty.
pub trait Backend {
    /// `cpu`, `burn` or `cuda:N`.
    fn name(&self) -> String;

    /// The processor's or the card's model.
    fn hardware(&self) -> String;

    /// The peak of our own allocations on a card, in bytes.
    fn peak_card_bytes(&self) -> Option<u64> {
        None
    }

    /// Notes the moment at which the work given so far is finished, without waiting for it.
    fn mark(&self) -> Result<()>;

    /// Waits for the marks made since the last call, and gives their times in seconds from a fixed start.
    fn take_marks(&self) -> Result<Vec<f64>>;

    fn upload(&self, values: &[f32], rows: usize, cols: usize) -> Result<Tensor>;

    fn zeros(&self, rows: usize, cols: usize) -> Result<Tensor>;

    /// Waits for the tensor, and gives its true rows.
    fn download(&self, tensor: &Tensor) -> Result<Vec<f32>>;

    /// A constant table that may be too large to copy.
    fn features(&self, matrix: &Matrix) -> Result<Tensor>;

    fn bags(&self, rows: &Arc<SparseRows>) -> Result<Bags>;

    fn rows(&self, lists: Lists) -> Result<Rows>;

    fn graph(&self, adjacency: &Arc<Adjacency>) -> Result<Resident>;

    /// What [`sample`](crate::sample::sample) gives, built where the graph is.
    fn sample(&self, graph: &Resident, request: &Request) -> Result<Batch>;

    /// Whether that is in main memory, so that a [`Request::drawn`] beforehand saves the work.
    fn samples_on_host(&self) -> bool {
        false
    }

    /// A block that was built on the host.
    fn block(&self, block: &Arc<crate::sample::Block>) -> Result<Block>;

    /// The grouped linear map with gather: y_i = x[rows_i] · weight[g] + bias[g], for `i` in group `g`.
    /// Shapes: x `[_, a]`, weight `[groups * a, b]`, bias `[groups, b]` -> `[rows, b]`.
    /// Each group is strictly ascending. Without `rows`, all of `x` is one group.
    fn linear(
        &self,
        tape: &mut Tape,
        x: Tensor,
        rows: Option<&Rows>,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<Tensor>;

    /// x[rows_i] ⊙ vectors[g] for `i` in group `g`, with each run of `a / cols` columns summed to one.
    /// Shapes: x `[_, a]`, vectors `[groups, a]` -> `[rows, cols]`. Each group is strictly ascending.
    fn scale(&self, tape: &mut Tape, x: Tensor, rows: &Rows, vectors: Tensor, cols: usize) -> Result<Tensor>;

    /// A linear map of sparse rows: y_i = Σ_k dropout(value_k) weight[column_k] + bias, over the entries
    /// `k` of bags[rows_i]. The dropout item is `k`. Shapes: weight `[width, b]`, bias `[1, b]`.
    /// `rows` is strictly ascending; without it, every bag is taken.
    fn embed(
        &self,
        tape: &mut Tape,
        bags: &Bags,
        rows: Option<&Rows>,
        weight: Tensor,
        bias: Tensor,
        dropout: Dropout,
    ) -> Result<Tensor>;

    /// y_i = x[rows_i], in any order and with repeats.
    fn gather(&self, tape: &mut Tape, x: Tensor, rows: &Rows) -> Result<Tensor>;

    /// The parts' rows, one part after another. There is at least one part.
    fn concat(&self, tape: &mut Tape, parts: Vec<Tensor>) -> Result<Tensor>;

    fn attend(&self, tape: &mut Tape, attend: Attend) -> Result<Attended>;

    /// The output of [`Backend::attend`] for [`Attend::projected`]. A back end may sum first and project after.
    fn attend_through(
        &self,
        tape: &mut Tape,
        attend: Attend,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<Tensor> {
        let attend = attend.projected(self, tape, weight, bias)?;
        Ok(self.attend(tape, attend)?.output)
    }

    /// dropout(activation(x)). The dropout item is `row * cols + col`, wrapping at 2³².
    fn activate(
        &self,
        tape: &mut Tape,
        x: Tensor,
        activation: Activation,
        dropout: Dropout,
    ) -> Result<Tensor>;

    /// Layer norm over each row: (x - mean) / sqrt(variance + ε) ⊙ gain + bias, with both `[1, cols]`.
    fn norm(&self, tape: &mut Tape, x: Tensor, gain: Tensor, bias: Tensor) -> Result<Tensor>;

    /// shares[0] a + shares[1] b, of one shape.
    fn mix(&self, tape: &mut Tape, a: Tensor, b: Tensor, shares: [f32; 2]) -> Result<Tensor>;

    /// a ⊙ b, of one shape. If `complex`, a row is its real parts followed by its imaginary ones.
    fn multiply(&self, tape: &mut Tape, a: Tensor, b: Tensor, complex: bool) -> Result<Tensor>;

    /// y[i, c] = queries_i · x[rows[i * k + c]], for `candidates = (rows, k)` in any order and with
    /// repeats. Without them, y[i, c] = queries_i · x_c, and `x` has exactly `x.rows` rows.
    fn dot(
        &self,
        tape: &mut Tape,
        queries: Tensor,
        x: Tensor,
        candidates: Option<(&Rows, usize)>,
    ) -> Result<Tensor>;

    /// A row per group, from the group's rows of `x`; zeros for an empty group. No row is in `rows`
    /// twice. A maximum's gradient goes to the first row that has it.
    fn pool(&self, tape: &mut Tape, x: Tensor, rows: &Rows, pool: Pool) -> Result<Tensor>;

    /// The loss, `[1, 1]`, and its gradient with respect to `scores`.
    fn loss(&self, scores: Tensor, target: &Target) -> Result<(Tensor, Tensor)>;

    fn adamw(&self, updates: Vec<Update>, settings: AdamW) -> Result<()>;

    /// The standing of each of each query's `answers`, in order, under the scores queries_i · x_c.
    /// Every answer is among its query's excluded rows. Equal rows of `x` get equal scores, and the
    /// memory used does not grow with queries × candidates.
    fn rank(
        &self,
        queries: &Tensor,
        x: &Tensor,
        candidates: &Candidates,
        answers: &Lists,
    ) -> Result<Vec<Standing>>;

    /// Each query's best `count` candidates with their scores, best first and the lower row first
    /// among equals, leaving out NaN. Memory is bounded as in `rank`.
    fn top(
        &self,
        queries: &Tensor,
        x: &Tensor,
        candidates: &Candidates,
        count: usize,
    ) -> Result<Lists<(u32, f32)>>;
}

impl Attend {
    /// For `values` that hold the whole lower level: with the sources' rows through their relations' maps instead.
    pub fn projected(
        self,
        ops: &(impl Backend + ?Sized),
        tape: &mut Tape,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<Self> {
        Ok(Self { values: ops.linear(tape, self.values, Some(&self.block.sources), weight, bias)?, ..self })
    }
}
