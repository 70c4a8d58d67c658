//! Fused attention. Reference: `burn::attend`.
//!
//! Work: the forward pass goes by destination and the backward pass by source, each reading one row per
//! edge. Between them it keeps edges × heads weights, and the sums of segments with several edges.
//! Determinism: a destination, a source or a query is summed by one task, in the order of its edges.

mod by_query;
mod by_source;
mod forward;
mod padded;
mod softmax;
pub mod sum_first;

use std::ops::Range;

pub use padded::attend;
use pulp::Simd;

use super::simd::{Isa, axpy, row};
use super::work::{contribute, cut};
use crate::ops::{Attend, Attended, LEAK, ScoreKind as Kind, Tape, Tensor, Var, host};
use crate::random::Dropout;
use crate::sample::Block;

/// How many edges ahead rows are fetched: enough to cover a miss to main memory.
const AHEAD: usize = 8;

/// The arguments as slices, which threads can share. What a kind does not use is empty.
#[derive(Clone, Copy)]
struct Inputs<'a> {
    isa: Isa,
    block: &'a Block,
    kind: Kind,
    heads: usize,
    /// Columns per head, and how many of them are not padding.
    depth: usize,
    filled: usize,
    values: &'a [f32],
    keys: &'a [f32],
    queries: &'a [f32],
    vectors: &'a [f32],
    edge_features: &'a [f32],
    edge_weight: &'a [f32],
    /// Features per edge.
    features: usize,
    dropout: Dropout,
}

/// Runs `$body` vectorised, with `$inputs` holding a constant depth where that is a few whole vectors,
/// so that the loops over a head unroll.
macro_rules! specialized {
    ($inputs:ident, |$simd:ident| $body:expr) => {
        match vectorized!($inputs.isa, |simd| $crate::ops::cpu::simd::fills(simd, $inputs.depth))
            .then_some($inputs.depth)
        {
            Some(8) => specialized!($inputs, 8, $simd, $body),
            Some(16) => specialized!($inputs, 16, $simd, $body),
            Some(32) => specialized!($inputs, 32, $simd, $body),
            _ => vectorized!($inputs.isa, |$simd| $body),
        }
    };
    ($inputs:ident, $depth:literal, $simd:ident, $body:expr) => {
        vectorized!($inputs.isa, |$simd| {
            // It lets the compiler drop the copies that no instruction set runs.
            assert!($crate::ops::cpu::simd::fills($simd, $depth));
            let $inputs = Inputs { depth: $depth, ..$inputs };
            $body
        })
    };
}
use specialized;

impl<'a> Inputs<'a> {
    fn new(isa: Isa, attend: &'a Attend, filled: usize) -> Self {
        let (kind, tensors) = attend.score.parts();
        let [keys, queries, vectors] = tensors.map(|tensor| tensor.map_or(&[][..], Tensor::host));
        let (edges, depth) = (attend.edges.as_ref(), attend.values.cols / attend.heads);
        Self {
            isa: isa.fitting(depth),
            block: attend.block.host(),
            kind,
            heads: attend.heads,
            depth,
            filled,
            values: attend.values.host(),
            keys,
            queries,
            vectors,
            edge_features: edges.map_or(&[], |edges| edges.features.host()),
            edge_weight: edges.map_or(&[], |edges| edges.weight.host()),
            features: edges.map_or(0, |edges| edges.features.cols),
            dropout: attend.dropout,
        }
    }

    #[inline(always)]
    fn width(&self) -> usize {
        self.heads * self.depth
    }

    #[inline(always)]
    fn first_segment(&self, destination: usize) -> usize {
        self.block.segments.offsets[destination] as usize
    }

    #[inline(always)]
    fn first_edge(&self, destination: usize) -> usize {
        self.block.edges.offsets[self.first_segment(destination)] as usize
    }

    fn edges_into(&self, destinations: &Range<usize>) -> Range<usize> {
        self.first_edge(destinations.start)..self.first_edge(destinations.end)
    }

    /// Edges per task, out of `total`.
    fn grain(total: usize) -> usize {
        (total / 256).max(512)
    }

    /// Runs of destinations with about as much work in each.
    fn tasks(&self) -> Vec<Range<usize>> {
        let (all, cost) =
            (self.block.destinations(), |destination| self.first_edge(destination) + destination);
        cut(0..all, Self::grain(cost(all)), cost).collect()
    }

    /// These destinations, once for each of their segments that has several edges to weigh.
    #[inline(always)]
    fn contested(&self, destinations: &Range<usize>) -> impl Iterator<Item = usize> + use<'a> {
        let (block, mut destination) = (self.block, destinations.start);
        let segments = self.first_segment(destinations.start)..self.first_segment(destinations.end);
        segments.filter(move |&segment| block.edges.range(segment).len() > 1).map(move |segment| {
            while block.segments.offsets[destination + 1] as usize <= segment {
                destination += 1;
            }
            destination
        })
    }

    fn count_contested(&self, destinations: &Range<usize>) -> usize {
        let offsets = &self.block.edges.offsets
            [self.first_segment(destinations.start)..=self.first_segment(destinations.end)];
        offsets.iter().zip(&offsets[1..]).filter(|&(start, end)| end - start > 1).count()
    }

    /// A logit's slope in its inner product, where the logit is positive and where it is not.
    #[inline(always)]
    fn slopes(&self) -> [f32; 2] {
        match self.kind {
            Kind::Additive => [1.0, LEAK],
            Kind::Dot => [(self.filled as f32).sqrt().recip(); 2],
            _ => [1.0; 2],
        }
    }

    #[inline(always)]
    fn features_of(&self, edge: usize) -> &'a [f32] {
        row(self.edge_features, self.block.edge_ids[edge] as usize, self.features)
    }

    /// The row of `table` that `edge` carries: its source's, plus the edge's own term if it has features.
    #[inline(always)]
    fn carried<'s, S: Simd>(
        &self,
        simd: S,
        table: &'s [f32],
        edge: usize,
        relation: usize,
        scratch: &'s mut [f32],
    ) -> &'s [f32] {
        let width = self.width();
        let source = row(table, self.block.edges.items[edge] as usize, width);
        if self.features == 0 {
            return source;
        }
        scratch.copy_from_slice(source);
        for (feature, &value) in self.features_of(edge).iter().enumerate() {
            if value != 0.0 {
                axpy(simd, scratch, value, row(self.edge_weight, relation * self.features + feature, width));
            }
        }
        &scratch[..width]
    }
}

/// Each head has `filled` columns, and then zeros.
fn fused(isa: Isa, tape: &mut Tape, mut attend: Attend, filled: usize) -> Attended {
    let base = attend.base.take();
    let (base_var, inputs) = (Var::of(base.as_ref()), Inputs::new(isa, &attend, filled));
    let (kind, width) = (inputs.kind, inputs.width());
    let mut output = base.unwrap_or_else(|| host::zeros(inputs.block.destinations(), width));
    let [keys, queries, vectors] = attend.score.parts().1.map(Var::of);
    let edge_weight = Var::of(attend.edges.as_ref().map(|edges| &edges.weight));
    let vars = [attend.values.var, keys, vectors, edge_weight, queries, base_var];
    let keeps = kind.has_softmax() && vars.iter().any(|var| var.needs_gradient());
    let (attention, sums) = forward::run(inputs, output.host_mut(), keeps);

    let shown = kind.has_softmax().then(|| attention.clone());
    let output = tape.record(output, &vars, move |gradient, gradients| {
        let (inputs, g) = (Inputs::new(isa, &attend, filled), gradient.host());
        let centers = keeps.then(|| by_query::centers(inputs, { sums }.host(), g));
        let upstream = by_source::Upstream {
            attention: attention.host(),
            centers: centers.as_ref().map_or(&[], Tensor::host),
            gradient: g,
        };
        let slopes = by_source::run(inputs, upstream, [vars[0], keys, vectors, edge_weight], gradients);
        if queries.needs_gradient() {
            contribute(isa, gradients, queries, by_query::gradient(inputs, slopes.host()));
        }
        contribute(isa, gradients, base_var, gradient);
        Ok(())
    });
    Attended { output, attention: shown }
}

#[inline(always)]
fn leaky(x: f32) -> f32 {
    x * slope(x)
}

#[inline(always)]
fn slope(x: f32) -> f32 {
    if x > 0.0 { 1.0 } else { LEAK }
}
