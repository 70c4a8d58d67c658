//! Losses, and the optimizer's step.

use burn::tensor::activation::{log_sigmoid, log_softmax};

use super::bridge::*;
use crate::ops::{AdamW, Choices, Target, Update};

/// `[1, 1]`.
pub fn loss(scores: Floats, target: &Target) -> Floats {
    let shape @ [rows, cols] = scores.dims();
    let counts = |choices: &Choices| {
        let inside =
            |at: usize| choices.ranges.as_ref().is_none_or(|r| r[at / cols].contains(&((at % cols) as u32)));
        tabulate(shape, |at| f32::from(inside(at)))
    };
    let per_row = |choices: &Choices| constant(choices.weights.clone(), [rows, 1]);
    let terms = match target {
        Target::Softmax(choices) => {
            let logits = scores.mask_fill(counts(choices).equal_scalar(0), f32::NEG_INFINITY);
            -log_softmax(logits, 1).gather(1, indices(&choices.labels).reshape([rows, 1])) * per_row(choices)
        }
        Target::OneHot(choices) => {
            let values = tabulate(shape, |at| f32::from(choices.labels[at / cols] as usize == at % cols));
            cross_entropy(scores, values) * counts(choices) * per_row(choices)
        }
        Target::Binary { values, weights } => {
            cross_entropy(scores, constant(values.clone(), shape)) * constant(weights.clone(), shape)
        }
        Target::Squared { values, weights } => {
            (scores - constant(values.clone(), shape)).square() * constant(weights.clone(), shape)
        }
    };
    terms.sum_dim(1).sum_dim(0)
}

fn cross_entropy(logits: Floats, values: Floats) -> Floats {
    (values.clone() - 1.0) * log_sigmoid(-logits.clone()) - values * log_sigmoid(logits)
}

pub fn adamw(update: Update, settings: AdamW) {
    let AdamW { lr, weight_decay, l2, .. } = settings;
    let [mean_correction, square_correction] = settings.corrections();
    let (cols, all) = (update.weight.cols, (0..update.weight.rows as u32).collect::<Vec<_>>());
    let rows = update.rows.as_ref().map_or(&all, |rows| &rows.host().items);
    if rows.is_empty() {
        return;
    }
    let [w, m, v] = [&update.weight, &update.mean, &update.square].map(|tensor| take(theirs(tensor), rows));
    let g = update.gradient.as_ref().map_or_else(|| w.zeros_like(), theirs) + w.clone() * l2;
    let m = m * AdamW::BETA1 + g.clone() * (1.0 - AdamW::BETA1);
    let v = v * AdamW::BETA2 + g.square() * (1.0 - AdamW::BETA2);
    let step = m.clone() * mean_correction / ((v.clone() * square_correction).sqrt() + AdamW::EPSILON);
    let w = w * (1.0 - lr * weight_decay) - step * lr;
    for (tensor, new) in [(update.weight, w), (update.mean, m), (update.square, v)] {
        for (&row, new) in rows.iter().zip(values(new).chunks(cols)) {
            tensor.host_mut()[row as usize * cols..][..cols].copy_from_slice(new);
        }
    }
}
