//! AdamW in one pass over all the weights.

use rayon::prelude::*;

use super::simd::{Isa, prefetch_row, row_mut, vectorized};
use super::work::{GRAIN, Share};
use crate::ops::{AdamW, Tensor, Update, host};
use crate::par::carve;

pub fn adamw(isa: Isa, mut updates: Vec<Update>, settings: AdamW) {
    static ZEROS: [f32; GRAIN] = [0.0; GRAIN];
    let mut tasks = Vec::new();
    for Update { weight, mean, square, gradient, rows } in &mut updates {
        if let Some(rows) = rows {
            in_rows(isa, settings, [weight, mean, square], gradient.as_ref(), &rows.host().items);
            continue;
        }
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

fn in_rows(isa: Isa, settings: AdamW, tables: [&mut Tensor; 3], gradient: Option<&Tensor>, rows: &[u32]) {
    let (cols, corrections) = (tables[0].cols, settings.corrections());
    let gradient = gradient.cloned().unwrap_or_else(|| host::zeros(rows.len(), cols));
    // Each task owns the stretch of the tables that ends with its last row.
    let per_task = GRAIN.div_ceil(cols);
    let ends = rows.chunks(per_task).map(|rows| rows[rows.len() - 1] as usize + 1);
    let bounds: Vec<_> = [0].into_iter().chain(ends).collect();
    let [weights, means, squares] =
        tables.map(|table| carve(table.host_mut(), bounds.windows(2).map(|own| (own[1] - own[0]) * cols)));
    let tasks = (
        weights,
        means,
        squares,
        &bounds,
        rows.par_chunks(per_task),
        gradient.host().par_chunks(per_task * cols),
    );
    tasks.into_par_iter().share(|(weight, mean, square, first, rows, gradient)| {
        vectorized!(
            isa,
            for (at, gradient) in gradient.chunks_exact(cols).enumerate() {
                let (own, next) =
                    (rows[at] as usize - first, rows[(at + 4).min(rows.len() - 1)] - *first as u32);
                [&*weight, &*mean, &*square].into_iter().for_each(|table| prefetch_row(table, next, cols));
                step(
                    settings,
                    corrections,
                    row_mut(weight, own, cols),
                    row_mut(mean, own, cols),
                    row_mut(square, own, cols),
                    gradient,
                );
            }
        );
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
