//! AdamW in one pass over all the weights.

use rayon::prelude::*;

use super::simd::{Isa, vectorized};
use super::work::{GRAIN, Share};
use crate::ops::{AdamW, Update};

pub fn adamw(isa: Isa, mut updates: Vec<Update>, settings: AdamW) {
    static ZEROS: [f32; GRAIN] = [0.0; GRAIN];
    let mut tasks = Vec::new();
    for Update { weight, mean, square, gradient } in &mut updates {
        let [weight, mean, square] = [weight, mean, square].map(|tensor| tensor.host_mut().chunks_mut(GRAIN));
        let gradient =
            gradient.iter().flat_map(|g| g.host().chunks(GRAIN)).chain(std::iter::repeat(&ZEROS[..]));
        tasks.extend(weight.zip(mean).zip(square).zip(gradient));
    }
    let corrections = settings.corrections();
    tasks.into_par_iter().share(|(((weight, mean), square), gradient)| {
        vectorized!(isa, step(settings, corrections, weight, mean, square, gradient));
    });
}

#[inline(always)]
fn step(
    settings: AdamW,
    corrections: [f32; 2],
    weight: &mut [f32],
    mean: &mut [f32],
    square: &mut [f32],
    gradient: &[f32],
) {
    // Left to decay, an unused weight's state would turn subnormal, which is very slow on some processors.
    let flush = |x: f32| if x.abs() < 1e-30 { 0.0 } else { x };
    let (kept, rate) = (1.0 - settings.lr * settings.weight_decay, settings.lr * corrections[0]);
    for (((w, m), v), g) in weight.iter_mut().zip(mean).zip(square).zip(gradient) {
        let g = g + settings.l2 * *w;
        *m = flush(AdamW::BETA1 * *m + (1.0 - AdamW::BETA1) * g);
        *v = flush(AdamW::BETA2 * *v + (1.0 - AdamW::BETA2) * g * g);
        *w = *w * kept - rate * *m / ((*v * corrections[1]).sqrt() + AdamW::EPSILON);
    }
}
