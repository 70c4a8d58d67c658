//! Probabilities that mean what they say (temperature scaling; Guo et al., 2017):
//!   logit' = logit / temperature + bias
//! The biases stay zero unless class weights made the model believe that all classes are equally common.

use serde::{Deserialize, Serialize};

use super::{Head, Truth};
use crate::config::{ClassWeights, Objective};
use crate::data::Split;
use crate::error::Result;
use crate::task::Model;

/// So few numbers are fitted that more examples × outputs than this would only cost time.
const MOST_CELLS: usize = 1 << 19;
const MOST_ROUNDS: usize = 200;
/// The temperature stays between this and its inverse, so the order of the examples never turns round.
const HOTTEST: f64 = 50.0;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Calibration {
    pub temperature: f64,
    pub biases: Vec<f64>,
    /// How many validation examples it was fitted on.
    pub examples: usize,
}

impl Calibration {
    /// What is known without a validation split: the shift that class weights caused.
    pub fn unfitted(truth: &Truth, class_weights: ClassWeights) -> Self {
        let shift = |&share: &f64| match truth.objective {
            _ if class_weights == ClassWeights::None || share <= 0.0 || share >= 1.0 => 0.0,
            Objective::Classify => (share * truth.names.len() as f64).ln(),
            Objective::Multilabel => (share / (1.0 - share)).ln(),
            Objective::Regress => 0.0,
        };
        Self { temperature: 1.0, biases: truth.priors.means.iter().map(shift).collect(), examples: 0 }
    }

    /// To raw outputs, in rows.
    pub fn apply(&self, outputs: &mut [f32]) {
        for (output, bias) in outputs.iter_mut().zip(self.biases.iter().cycle()) {
            *output = (f64::from(*output) / self.temperature + bias) as f32;
        }
    }
}

impl Head {
    pub fn calibrate(&self, model: &Model) -> Result<Calibration> {
        let (truth, class_weights) = (model.problem.labels(), model.problem.config.task.class_weights);
        let (valid, start) =
            (model.problem.examples(Split::Valid), Calibration::unfitted(truth, class_weights));
        if valid.is_empty() || truth.objective == Objective::Regress {
            return Ok(start);
        }
        let cols = truth.names.len();
        let stride = (valid.len() * cols).div_ceil(MOST_CELLS);
        let examples: Vec<_> = valid.iter().copied().step_by(stride).collect();
        let logits = self.predict(model, &examples, false)?;
        let values = examples.iter().flat_map(|&example| (0..cols).map(move |at| truth.value(example, at)));
        let fit = Fit {
            logits: logits.into_iter().map(f64::from).collect(),
            values: values.collect(),
            is_choice: truth.objective == Objective::Classify,
            fits_biases: class_weights != ClassWeights::None,
            usual_biases: start.biases,
        };
        Ok(fit.solve_despite_shift())
    }
}

/// The cross-entropy is convex in the point (1 / temperature, biases).
struct Fit {
    logits: Vec<f64>,
    /// 0, 1, or NaN if unknown.
    values: Vec<f64>,
    /// One softmax per row, or else a sigmoid per cell.
    is_choice: bool,
    fits_biases: bool,
    /// The biases are drawn towards these, which settles those of classes with no example.
    usual_biases: Vec<f64>,
}

impl Fit {
    /// The loss at `point`, and the Newton step of each coordinate on its own.
    fn survey(&self, point: &[f64]) -> (f64, Vec<f64>) {
        let (cols, scale, biases) = (self.usual_biases.len(), point[0], &point[1..]);
        // One example's worth of doubt (as in Platt, 1999), or a split with no mistake would ask for certainty.
        let doubt = 1.0 / (self.logits.len() / cols + 1) as f64;
        let (mut loss, mut slope, mut curve) = (0.0, vec![0.0; cols + 1], vec![1.0; cols + 1]);
        for (at, (bias, usual)) in biases.iter().zip(&self.usual_biases).enumerate() {
            (loss, slope[at + 1]) = (loss + (bias - usual).powi(2) / 2.0, bias - usual);
        }
        for (logits, values) in self.logits.chunks_exact(cols).zip(self.values.chunks_exact(cols)) {
            let scaled = || logits.iter().zip(biases).map(|(logit, bias)| scale * logit + bias);
            let total = if self.is_choice { log_sum_exp(scaled()) } else { 0.0 };
            let mut expected = 0.0;
            for (at, x) in scaled().enumerate().filter(|&(at, _)| !values[at].is_nan()) {
                let (logit, choices) = (logits[at], if self.is_choice { cols as f64 } else { 2.0 });
                let target = values[at] * (1.0 - doubt) + doubt / choices;
                let total = if self.is_choice { total } else { log_sum_exp([0.0, x].into_iter()) };
                let p = (x - total).exp();
                loss += if self.is_choice { target * (total - x) } else { total - target * x };
                (slope[0], slope[at + 1]) = (slope[0] + (p - target) * logit, slope[at + 1] + p - target);
                curve[0] += logit * logit * if self.is_choice { p } else { p * (1.0 - p) };
                curve[at + 1] += p * (1.0 - p);
                expected += if self.is_choice { p * logit } else { 0.0 };
            }
            curve[0] -= expected * expected;
        }
        let step = |at: usize| if at == 0 || self.fits_biases { -slope[at] / curve[at] } else { 0.0 };
        (loss, (0..=cols).map(step).collect())
    }

    /// Where the validation split has another mix of classes than training, a temperature alone can only
    /// answer by flattening everything. It is then the one that goes with free biases.
    fn solve_despite_shift(self) -> Calibration {
        let plain = self.solve();
        if self.fits_biases {
            return plain;
        }
        let temperature = Self { fits_biases: true, ..self }.solve().temperature;
        if 2.0 * temperature < plain.temperature { Calibration { temperature, ..plain } } else { plain }
    }

    fn solve(&self) -> Calibration {
        let mut point = [&[1.0], &self.usual_biases[..]].concat();
        let ((mut loss, mut step), mut length) = (self.survey(&point), 1.0);
        for _ in 0..MOST_ROUNDS {
            let mut next: Vec<_> = point.iter().zip(&step).map(|(x, step)| x + length * step).collect();
            next[0] = next[0].clamp(HOTTEST.recip(), HOTTEST);
            let (next_loss, next_step) = self.survey(&next);
            let gain = loss - next_loss;
            if gain > 0.0 {
                (point, loss, step, length) = (next, next_loss, next_step, f64::min(2.0 * length, 1.0));
            } else {
                length /= 2.0;
            }
            if gain.abs() < 1e-7 * loss {
                break;
            }
        }
        let examples = self.logits.len() / self.usual_biases.len();
        Calibration { temperature: point[0].recip(), biases: point[1..].into(), examples }
    }
}

pub fn log_sum_exp(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let most = values.clone().fold(f64::NEG_INFINITY, f64::max);
    most + values.map(|value| (value - most).exp()).sum::<f64>().ln()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Key;

    /// Labels drawn from known logits, which the model gives three times too large and shifted by 6.
    fn overconfident(is_choice: bool) -> Fit {
        let (mut logits, mut values) = (Vec::new(), Vec::new());
        for row in 0..20_000 {
            let truth = 3.0 * f64::from(Key::new(1).signed(row)) - 2.0;
            let is_yes = f64::from(Key::new(2).signed(row) + 1.0) / 2.0 < 1.0 / (1.0 + (-truth).exp());
            logits.extend(is_choice.then_some(0.0).into_iter().chain([3.0 * truth + 6.0]));
            values.extend(is_choice.then_some(f64::from(!is_yes)).into_iter().chain([f64::from(is_yes)]));
        }
        let usual_biases = vec![0.0; 1 + usize::from(is_choice)];
        Fit { logits, values, is_choice, fits_biases: true, usual_biases }
    }

    #[test]
    fn it_recovers_the_temperature_and_the_shift() {
        for is_choice in [true, false] {
            let Calibration { temperature, biases, .. } = overconfident(is_choice).solve();
            let shift = if is_choice { biases[1] - biases[0] } else { biases[0] };
            assert!((temperature - 3.0).abs() < 0.15 && (shift + 2.0).abs() < 0.1, "{temperature} {shift}");
        }
    }

    #[test]
    fn another_mix_of_classes_does_not_flatten_the_probabilities() {
        let fit = || {
            let mut fit = Fit { fits_biases: false, ..overconfident(true) };
            fit.logits.iter_mut().skip(1).step_by(2).for_each(|logit| *logit += 6.0);
            fit
        };
        let Calibration { temperature, biases, .. } = fit().solve_despite_shift();
        assert!(fit().solve().temperature > 10.0);
        assert!((temperature - 3.0).abs() < 0.15 && biases == [0.0; 2], "{temperature}");
    }

    #[test]
    fn a_few_right_answers_give_no_certainty() {
        let (logits, values) = ([9.0, 0.0].repeat(9), [1.0, 0.0].repeat(9));
        let fit = Fit { logits, values, is_choice: true, fits_biases: false, usual_biases: vec![0.0; 2] };
        let p = 1.0 / (1.0 + (-9.0 / fit.solve().temperature).exp());
        assert!((0.9..0.97).contains(&p), "{p}");
    }
}
