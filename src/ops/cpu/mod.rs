//! The operations as fused, vectorised kernels on all cores.

mod adamw;
mod attend;
mod elementwise;
mod embed;
mod gemm;
mod heads;
mod linear;
mod loss;
mod norm;
mod score;
mod select;
mod simd;
mod work;

use attend::sum_first;
pub use score::Best;
use simd::Isa;

use super::host::{Clock, host_storage};
use super::*;
use crate::config::{Activation, Pool};
use crate::error::Result;
use crate::graph::Lists;
use crate::random::Dropout;

#[derive(Default)]
pub struct Cpu {
    isa: Isa,
    clock: Clock,
    /// Lets the tests reach that order on any block.
    always_sums_first: bool,
}

/// The vector instructions that this processor's kernels use.
pub fn vector_name() -> &'static str {
    Isa::default().name()
}

/// Counts `scores` into each standing, as [`Backend::rank`] does. A NaN among them counts for nothing.
pub fn count_rivals(standings: &mut [Standing], scores: &[f32]) {
    score::count(Isa::default(), standings, scores);
}

impl Backend for Cpu {
    host_storage!();

    fn name(&self) -> String {
        "cpu".into()
    }

    fn linear(
        &self,
        tape: &mut Tape,
        x: Tensor,
        rows: Option<&Rows>,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<Tensor> {
        Ok(linear::linear(self.isa, tape, x, rows, weight, bias))
    }

    fn scale(&self, tape: &mut Tape, x: Tensor, rows: &Rows, vectors: Tensor, cols: usize) -> Result<Tensor> {
        Ok(linear::scale(self.isa, tape, x, rows, vectors, cols))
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
        Ok(embed::embed(self.isa, tape, bags, rows, weight, bias, dropout))
    }

    fn gather(&self, tape: &mut Tape, x: Tensor, rows: &Rows) -> Result<Tensor> {
        Ok(select::gather(self.isa, tape, x, rows))
    }

    fn concat(&self, tape: &mut Tape, parts: Vec<Tensor>) -> Result<Tensor> {
        Ok(select::concat(self.isa, tape, parts))
    }

    fn attend(&self, tape: &mut Tape, attend: Attend) -> Result<Attended> {
        Ok(attend::attend(self.isa, tape, attend))
    }

    fn attend_through(
        &self,
        tape: &mut Tape,
        attend: Attend,
        weight: Tensor,
        bias: Option<Tensor>,
    ) -> Result<Tensor> {
        if sum_first::applies(&attend) && (self.always_sums_first || sum_first::pays(&attend, weight.cols)) {
            return Ok(sum_first::attend(self.isa, tape, attend, weight, bias));
        }
        let attend = attend.projected(self, tape, weight, bias)?;
        Ok(self.attend(tape, attend)?.output)
    }

    fn activate(
        &self,
        tape: &mut Tape,
        x: Tensor,
        activation: Activation,
        dropout: Dropout,
    ) -> Result<Tensor> {
        Ok(elementwise::activate(self.isa, tape, x, activation, dropout))
    }

    fn norm(&self, tape: &mut Tape, x: Tensor, gain: Tensor, bias: Tensor) -> Result<Tensor> {
        Ok(norm::norm(self.isa, tape, x, gain, bias))
    }

    fn mix(&self, tape: &mut Tape, a: Tensor, b: Tensor, shares: [f32; 2]) -> Result<Tensor> {
        Ok(elementwise::mix(self.isa, tape, a, b, shares))
    }

    fn multiply(&self, tape: &mut Tape, a: Tensor, b: Tensor, complex: bool) -> Result<Tensor> {
        Ok(elementwise::multiply(self.isa, tape, a, b, complex))
    }

    fn dot(
        &self,
        tape: &mut Tape,
        queries: Tensor,
        x: Tensor,
        candidates: Option<(&Rows, usize)>,
    ) -> Result<Tensor> {
        Ok(match candidates {
            Some((rows, k)) => score::dot_listed(self.isa, tape, queries, x, rows, k),
            None => score::dot_all(self.isa, tape, queries, x),
        })
    }

    fn pool(&self, tape: &mut Tape, x: Tensor, rows: &Rows, pool: Pool) -> Result<Tensor> {
        Ok(select::pool(self.isa, tape, x, rows, pool))
    }

    fn loss(&self, scores: Tensor, target: &Target) -> Result<(Tensor, Tensor)> {
        Ok(loss::loss(self.isa, scores, target))
    }

    fn adamw(&self, updates: Vec<Update>, settings: AdamW) -> Result<()> {
        adamw::adamw(self.isa, updates, settings);
        Ok(())
    }

    fn rank(
        &self,
        queries: &Tensor,
        x: &Tensor,
        candidates: &Candidates,
        answers: &Lists,
    ) -> Result<Vec<Standing>> {
        Ok(score::rank(self.isa, queries, x, candidates, answers))
    }

    fn top(
        &self,
        queries: &Tensor,
        x: &Tensor,
        candidates: &Candidates,
        count: usize,
    ) -> Result<Lists<(u32, f32)>> {
        Ok(score::top(self.isa, queries, x, candidates, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::selftest::{Depth, run};

    /// The processor at hand covers its own instruction set.
    #[test]
    fn the_widest_and_the_narrowest_vectors_agree_with_burn() {
        for isa in [Isa::Wide, Isa::Scalar] {
            let outcomes =
                run(&Cpu { isa, always_sums_first: true, ..Cpu::default() }, Depth::Thorough).unwrap();
            let failed: Vec<_> =
                outcomes.iter().filter(|outcome| !outcome.passed).map(|outcome| &outcome.name).collect();
            assert!(failed.is_empty(), "{isa:?}: {failed:?}");
        }
    }
}
