//! Attention over projected rows, in the other order: each segment sums its sources' raw rows, once per
//! head, and only the sums are projected. It pays where a block has far more sources than segments.
//!
//! Layout: a *wide row* is a raw row and then a 1, which carries the bias, padded to whole vectors.
//! Work: a task takes a run of one relation's segments, in the order of the queries, a tile at a time.

mod backward;
mod segment;

use std::ops::Range;

use rayon::prelude::*;
use segment::Segment;

use super::forward::fixed_weights;
use super::softmax::softmax;
use super::{Inputs, Kind, leaky};
use crate::graph::span;
use crate::ops::buffer::Buffer;
use crate::ops::cpu::gemm::{Output, Packed, RowSet, Start, View, product};
use crate::ops::cpu::heads::{for_heads, load, store};
use crate::ops::cpu::simd::{Isa, dot, row, row_mut, vectorized};
use crate::ops::cpu::work::{Piece, Share, add, for_rows, pieces, rows_of};
use crate::ops::{Attend, Tape, Tensor, Var, host};
use crate::par::{accumulate, carve};

/// Segments whose sums are in the cache together.
const TILE: usize = 60;

/// Whether this order can be used at all. `attend.values` are the raw rows.
pub fn applies(attend: &Attend) -> bool {
    attend.edges.is_none() && !matches!(attend.score.parts().0, Kind::Dynamic | Kind::Dot)
}

/// Whether it is the cheaper for a step.
pub fn pays(attend: &Attend, width: usize) -> bool {
    let (block, cols) = (attend.block.host(), attend.values.cols);
    let (edges, segments, sources) = (block.edge_ids.len(), block.edges.count(), block.sources.items.len());
    // In multiply-adds of a matrix product, which runs at about twice the rate of a loop over edges.
    let summing_first = edges * attend.heads * (14 * cols + 250) + 4 * segments * cols * width;
    let projecting_first = 3 * sources * cols * width + 12 * edges * width;
    // A segment is one thread's work, so a hub must not be most of it.
    let is_even = || block.edges.iter().all(|own| own.len() <= (edges / 8).max(4096));
    summing_first < projecting_first && is_even()
}

/// The block's segments in the order of the queries, and the maps of their relations.
struct Layout {
    segments: Vec<u32>,
    destinations: Vec<u32>,
    /// Where each one's edges begin in that order.
    starts: Vec<u32>,
    /// Each edge's raw row.
    rows: Vec<u32>,
    tasks: Vec<Piece>,
    /// Of a raw row, of a wide row, and of a head's output.
    cols: usize,
    wide: usize,
    depth: usize,
    /// For each relation with edges.
    maps: Vec<Option<Map>>,
}

struct Map {
    /// `[heads, wide, depth]`
    matrices: Vec<f32>,
    /// `[heads, wide]`: a wide row times this is its half of the logits.
    halves: Vec<f32>,
}

impl Layout {
    fn new(inputs: Inputs, cols: usize, weight: &Tensor, bias: Option<&Tensor>) -> Self {
        let (block, heads, width) = (inputs.block, inputs.heads, weight.cols);
        let (count, wide, depth) = (block.edges.count(), (cols + 1).next_multiple_of(8), width / heads);
        let (mut segments, mut destinations, mut starts) =
            (vec![0; count], vec![0; count], vec![0; count + 1]);
        for destination in 0..block.destinations() {
            for segment in block.segments.range(destination) {
                let query = block.segment_query[segment] as usize;
                (segments[query], destinations[query]) = (segment as u32, destination as u32);
                starts[query + 1] = block.edges.range(segment).len() as u32;
            }
        }
        accumulate(&mut starts);
        let cost = |query: usize| starts[query] as usize + 8 * query;
        let tasks = pieces(&block.queries.offsets, (cost(count) / 64).max(768), cost);

        let mut rows = vec![0; block.edge_ids.len()];
        let parts = carve(
            &mut rows,
            tasks.iter().map(|task| (starts[task.items.end] - starts[task.items.start]) as usize),
        );
        (&tasks, parts).into_par_iter().share(|(task, rows)| {
            let sources =
                segments[task.items.clone()].iter().flat_map(|&segment| block.edges.get(segment as usize));
            sources.enumerate().for_each(|(at, &source)| rows[at] = block.sources.items[source as usize]);
        });

        let (weight, bias) = (weight.host(), bias.map(Tensor::host));
        let map = |relation: usize| {
            let mut map = Map { matrices: vec![0.0; wide * width], halves: vec![0.0; heads * wide] };
            let rows = row(weight, relation, cols * width)
                .chunks(width)
                .chain(bias.map(|bias| row(bias, relation, width)));
            for (col, values) in rows.enumerate() {
                for (head, values) in values.chunks(depth).enumerate() {
                    row_mut(&mut map.matrices, head * wide + col, depth).copy_from_slice(values);
                    if inputs.kind == Kind::Additive {
                        let vector = row(inputs.vectors, relation * heads + head, depth);
                        map.halves[head * wide + col] =
                            vectorized!(inputs.isa, |simd| dot(simd, values, vector));
                    }
                }
            }
            map
        };
        let used = |relation| (!block.queries.range(relation).is_empty()).then(|| map(relation));
        let maps = (0..block.queries.count()).into_par_iter().map(used).collect();
        Self { segments, destinations, starts, rows, tasks, cols, wide, depth, maps }
    }

    fn edges(&self, queries: &Range<usize>) -> usize {
        (self.starts[queries.end] - self.starts[queries.start]) as usize
    }

    /// Each task's part of `values`, which has `cols` for each edge.
    fn by_edge<'a>(&self, values: &'a mut [f32], cols: usize) -> Vec<&'a mut [f32]> {
        carve(values, self.tasks.iter().map(|task| self.edges(&task.items) * cols))
    }

    fn map(&self, relation: usize) -> &Map {
        self.maps[relation].as_ref().expect("the relation has edges")
    }

    /// Each head's matrix in each relation, `[depth, cols]` as `fill` packs it.
    fn pack(
        &self,
        isa: Isa,
        [depth, cols]: [usize; 2],
        fill: impl Fn(&mut Packed, &[f32]),
    ) -> Vec<Vec<Packed>> {
        let pack = |matrix| {
            let mut packed = Packed::empty(isa, depth, cols);
            fill(&mut packed, matrix);
            packed
        };
        self.maps
            .iter()
            .map(|map| map.iter().flat_map(|map| map.matrices.chunks(depth * cols)).map(pack).collect())
            .collect()
    }
}

fn tiles(queries: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
    queries.clone().step_by(TILE).map(|first| first..queries.end.min(first + TILE))
}

pub fn attend(isa: Isa, tape: &mut Tape, mut attend: Attend, weight: Tensor, bias: Option<Tensor>) -> Tensor {
    let (base, inputs) = (attend.base.take(), Inputs { isa, ..Inputs::new(isa, &attend, 0) });
    let layout = Layout::new(inputs, attend.values.cols, &weight, bias.as_ref());
    let (block, heads, width, Layout { wide, depth, .. }) =
        (inputs.block, inputs.heads, weight.cols, &layout);
    let (mut attention, mut projected) =
        (host::dirty(block.edge_ids.len(), heads), host::dirty(block.edges.count(), width));
    let packed = layout.pack(isa, [*wide, *depth], |packed, matrix| packed.fill(isa, matrix));
    let parts = (
        &layout.tasks,
        layout.by_edge(attention.host_mut(), heads),
        rows_of(projected.host_mut(), &layout.tasks, width),
    );
    parts.into_par_iter().share(|(task, mut attention, projected)| {
        let (mut sums, mut kept) = (Buffer::new(TILE * heads * wide), Vec::new());
        for (tile, projected) in tiles(&task.items).zip(projected.chunks_mut(TILE * width)) {
            vectorized!(
                isa,
                |simd| for (query, sums) in tile.clone().zip(sums.chunks_exact_mut(heads * wide)) {
                    let segment = Segment::new(inputs, &layout, query);
                    let weights =
                        attention.split_off_mut(..segment.count * heads).expect("a task holds its edges");
                    kept.resize(weights.len(), 0.0);
                    if inputs.kind == Kind::Additive {
                        segment.dots(simd, &layout.map(task.group).halves, weights);
                        for_heads!(heads, |first, N| for at in (first..weights.len()).step_by(heads) {
                            let (half, own) =
                                (load::<N>(weights, at), load::<N>(inputs.queries, query * heads + first));
                            store::<N>(weights, at, std::array::from_fn(|h| leaky(half[h] + own[h])));
                        });
                        softmax(&layout.starts[query..=query + 1], heads, weights, &mut kept);
                    } else {
                        fixed_weights(inputs, segment.number..segment.number + 1, weights);
                    }
                    segment.kept(weights, &mut kept);
                    sums.fill(0.0);
                    segment.sum(simd, &kept, sums);
                }
            );
            for (head, matrix) in packed[task.group].iter().enumerate() {
                let rows = RowSet::first(tile.len());
                let output = Output {
                    values: &mut projected[head * depth..],
                    rows,
                    first: 0,
                    stride: width,
                    start: Start::Zero,
                };
                product(isa, View::rows(&sums[head * wide..], heads * wide, rows), matrix.all(), output, &[]);
            }
        }
    });

    let base_var = Var::of(base.as_ref());
    let (mut output, projected) =
        (base.unwrap_or_else(|| host::zeros(block.destinations(), width)), projected.host());
    for_rows(output.host_mut(), width, |first, rows| {
        vectorized!(
            isa,
            for (destination, total) in (first..).zip(rows.chunks_exact_mut(width)) {
                for &query in &block.segment_query[span(&block.segments.offsets, destination)] {
                    add(total, row(projected, query as usize, width));
                }
            }
        );
    });

    let [_, queries, vectors] = attend.score.parts().1.map(Var::of);
    let vars = backward::Vars {
        x: attend.values.var,
        weight: weight.var,
        bias: Var::of(bias.as_ref()),
        queries,
        vectors,
        base: base_var,
    };
    tape.record(
        output,
        &[vars.x, vars.weight, vars.bias, queries, vectors, base_var],
        move |gradient, gradients| {
            let inputs = Inputs { isa, ..Inputs::new(isa, &attend, 0) };
            backward::run(inputs, &layout, attention.host(), &attend.values, gradient, vars, gradients);
            Ok(())
        },
    )
}
