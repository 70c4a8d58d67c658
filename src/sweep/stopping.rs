//! When a trial is hopeless.

use serde::{Deserialize, Serialize};

use crate::run::Row;
use crate::task::is_better;

/// With fewer earlier trials, their median says too little.
const LEAST_RIVALS: usize = 3;
/// A trial always gets this part of its epochs.
const GRACE: u64 = 8;

/// The best validation score by epochs 1, 2, 4 and so on, and then by the end. Higher is better.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Curve(Vec<f64>);

/// The score with its sign set so that higher is better.
pub fn merit(metric: &str, score: f64) -> f64 {
    if is_better(metric, 1.0, 0.0) { score } else { -score }
}

impl Curve {
    pub fn new(rows: &[Row], metric: &str) -> Self {
        let (mut best, mut marks) = (f64::MIN, Vec::new());
        for (at, row) in rows.iter().enumerate() {
            best = row.valid.get(metric).map_or(best, |&score| best.max(merit(metric, score)));
            marks.extend((row.epoch.is_power_of_two() || at + 1 == rows.len()).then_some(best));
        }
        Self(marks)
    }

    fn at(&self, mark: usize) -> f64 {
        self.0.get(mark).or(self.0.last()).copied().unwrap_or(f64::MIN)
    }

    /// Whether a trial is judged at the end of this epoch, of `epochs` in all.
    pub fn is_judged(epoch: u64, epochs: u64) -> bool {
        epoch.is_power_of_two() && epoch >= (epochs / GRACE).max(2)
    }

    /// Hopeless is behind most rivals at the same epoch, and short of the leader even if each further
    /// doubling of the epochs gained as much as the last. The second test spares slow starters.
    pub fn is_hopeless(&self, epochs: u64, rivals: &[&Self]) -> bool {
        let (mark, [.., before, now]) = (self.0.len().saturating_sub(1), &self.0[..]) else { return false };
        let ahead = rivals.iter().filter(|rival| rival.at(mark) > *now).count();
        let reach = now + (now - before) * ((epochs as f64).log2() - mark as f64);
        rivals.len() >= LEAST_RIVALS
            && 2 * ahead > rivals.len()
            && rivals.iter().any(|rival| rival.at(usize::MAX) > reach)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stalled_trial_is_hopeless_and_a_slow_starter_is_not() {
        let rival = Curve(vec![0.5, 0.6, 0.7, 0.8]);
        let hopeless = |marks: [f64; 3], rivals| Curve(marks.into()).is_hopeless(32, &vec![&rival; rivals]);
        assert!(hopeless([0.3, 0.4, 0.42], 3));
        assert!(!hopeless([0.3, 0.4, 0.42], 2), "too few rivals");
        assert!(!hopeless([0.1, 0.2, 0.42], 3), "still climbing");
        assert!(!hopeless([0.7, 0.7, 0.7], 3), "not behind");
    }
}
