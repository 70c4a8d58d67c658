//! The softmax over each segment's edges.

use crate::ops::cpu::heads::{for_heads, load, store};
use crate::ops::cpu::simd::exp;

/// Turns the logits `[edges, heads]` of the segments that `offsets` bound into weights, each negated
/// where its logit was not positive. `powers` is as long as `weights`.
#[inline(always)]
pub fn softmax(offsets: &[u32], heads: usize, weights: &mut [f32], powers: &mut [f32]) {
    let edges = |bounds: &[u32]| (bounds[0] - offsets[0]) as usize..(bounds[1] - offsets[0]) as usize;
    for_heads!(heads, |first, N| for bounds in offsets.windows(2) {
        let mut most = [f32::NEG_INFINITY; N];
        for edge in edges(bounds) {
            let logits = load::<N>(weights, edge * heads + first);
            most = std::array::from_fn(|h| if logits[h] > most[h] { logits[h] } else { most[h] });
        }
        for edge in edges(bounds) {
            let logits = load::<N>(weights, edge * heads + first);
            store::<N>(powers, edge * heads + first, std::array::from_fn(|h| logits[h] - most[h]));
        }
    });
    // Segments are mostly too short to fill a vector, so this goes over them all at once.
    for power in powers.iter_mut() {
        *power = exp(*power);
    }
    for_heads!(heads, |first, N| for bounds in offsets.windows(2) {
        let mut total = [0.0; N];
        for edge in edges(bounds) {
            let powers = load::<N>(powers, edge * heads + first);
            total = std::array::from_fn(|h| total[h] + powers[h]);
        }
        let share = total.map(f32::recip);
        for at in edges(bounds).map(|edge| edge * heads + first) {
            let (logits, powers) = (load::<N>(weights, at), load::<N>(powers, at));
            store::<N>(
                weights,
                at,
                std::array::from_fn(|h| powers[h] * if logits[h] > 0.0 { share[h] } else { -share[h] }),
            );
        }
    });
}
