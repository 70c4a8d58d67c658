//! Heads whose width is no multiple of a vector's are widened with zeros, which is far cheaper than
//! summing every edge's leftover columns one at a time.

use crate::ops::cpu::elementwise::mix;
use crate::ops::cpu::simd::Isa;
use crate::ops::cpu::work::{contribute, for_rows};
use crate::ops::{Attend, Attended, EdgeInput, Score, Tape, Tensor, host};

/// The narrowest vectors that the kernels are tuned for.
const LANES: usize = 8;

pub fn attend(isa: Isa, tape: &mut Tape, attend: Attend) -> Attended {
    let (heads, depth) = (attend.heads, attend.values.cols / attend.heads);
    if depth.is_multiple_of(LANES) {
        return super::fused(isa, tape, attend, depth);
    }
    let Attend { block, values, score, edges, base, dropout, .. } = attend;
    let mut pad = |x| resize(isa, tape, x, heads, depth.next_multiple_of(LANES));
    let score = match score {
        Score::Additive { queries, vectors } => Score::Additive { queries, vectors: pad(vectors) },
        Score::Dynamic { queries, vectors } => {
            Score::Dynamic { queries: pad(queries), vectors: pad(vectors) }
        }
        Score::Dot { queries, keys } => Score::Dot { queries: pad(queries), keys: pad(keys) },
        fixed => fixed,
    };
    let edges = edges.map(|EdgeInput { features, weight }| EdgeInput { features, weight: pad(weight) });
    let wide = Attend { block, heads, values: pad(values), score, edges, base: None, dropout };
    let Attended { output, attention } = super::fused(isa, tape, wide, depth);
    let output = resize(isa, tape, output, heads, depth);
    Attended {
        output: base.into_iter().fold(output, |sum, base| mix(isa, tape, sum, base, [1.0; 2])),
        attention,
    }
}

/// With each head cut to `depth` columns, or filled up to that with zeros.
fn resize(isa: Isa, tape: &mut Tape, x: Tensor, heads: usize, depth: usize) -> Tensor {
    let (var, before) = (x.var, x.cols / heads);
    tape.record(resized(&x, heads, depth), &[var], move |gradient, gradients| {
        contribute(isa, gradients, var, resized(&gradient, heads, before));
        Ok(())
    })
}

fn resized(x: &Tensor, heads: usize, depth: usize) -> Tensor {
    let (mut y, before) = (host::dirty(x.rows, heads * depth), x.cols / heads);
    let (input, kept) = (x.host(), before.min(depth));
    // A head is copied in whole vectors, and what overshoots is put right by the next head.
    let last = kept / LANES * LANES;
    let mask: [u32; LANES] = std::array::from_fn(|lane| if last + lane < kept { u32::MAX } else { 0 });
    for_rows(y.host_mut(), depth, |first, y| {
        for at in 0..y.len() / depth {
            let (from, to) = (&input[(first + at) * before..], &mut y[at * depth..]);
            if from.len().min(to.len()) >= last + LANES {
                let (from, to) = (
                    from[..last + LANES].as_chunks::<LANES>().0,
                    to[..last + LANES].as_chunks_mut::<LANES>().0,
                );
                for (at, (to, from)) in to.iter_mut().zip(from).enumerate() {
                    let mask = if at * LANES == last { mask } else { [u32::MAX; LANES] };
                    *to = std::array::from_fn(|lane| f32::from_bits(from[lane].to_bits() & mask[lane]));
                }
            } else {
                to[..kept].copy_from_slice(&from[..kept]);
                to[kept..depth].fill(0.0);
            }
        }
    });
    y
}
