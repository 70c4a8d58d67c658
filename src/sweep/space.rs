//! Which settings each trial gets.

use indexmap::IndexSet;
use toml::Value;

use crate::config::{Axis, Sweep};
use crate::random::Key;

/// A random search gives up on finding new settings after this many draws per trial.
const DRAWS_PER_TRIAL: usize = 50;

/// For each trial, a TOML value per axis. No two trials are the same.
pub fn trials(sweep: &Sweep, seed: u64) -> Vec<Vec<String>> {
    let Some(count) = sweep.trials.filter(|&count| sweep.grid_size().is_none_or(|size| count < size)) else {
        return sweep.axes.values().map(Axis::landmarks).fold(vec![Vec::new()], |grid, values| {
            let longer = |start: &Vec<String>, value: &Value| [&start[..], &[value.to_string()]].concat();
            grid.iter().flat_map(|start| values.iter().map(move |value| longer(start, value))).collect()
        });
    };
    let (key, mut trials) = (Key::new(seed).named("sweep"), IndexSet::<Vec<_>>::new());
    for attempt in 0..(count * DRAWS_PER_TRIAL) as u64 {
        let value = |(name, axis): (&String, _)| draw(axis, key.with(attempt).named(name)).to_string();
        trials.insert(sweep.axes.iter().map(value).collect());
        if trials.len() == count {
            break;
        }
    }
    trials.into_iter().collect()
}

fn draw(axis: &Axis, key: Key) -> Value {
    let (range, whole) = match *axis {
        Axis::List(ref values) => return values[key.below(0, values.len() as u32) as usize].clone(),
        Axis::Range { range, whole } => (range, whole),
    };
    // Each whole number owns the stretch up to the next, so the last is as likely as the others.
    let (share, max) = (f64::from(key.draw(0)) / 2f64.powi(32), range.max + f64::from(whole));
    let value = if range.log {
        range.min * (max / range.min).powf(share)
    } else {
        range.min + (max - range.min) * share
    };
    if whole {
        return (value.floor().min(range.max) as i64).into();
    }
    // Three digits are enough to tell trials apart, and read well in the winning config.
    format!("{value:.2e}").parse().unwrap_or(value).clamp(range.min, range.max).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn drawn(table: &str) -> Vec<Vec<f64>> {
        let text = format!("[task]\nkind = 'link'\n[sweep]\n{table}");
        let sweep = Config::parse("a.toml".as_ref(), &text, &[]).unwrap().read_sweep().unwrap().unwrap();
        trials(&sweep, 0)
            .iter()
            .map(|trial| trial.iter().map(|value| value.parse().unwrap()).collect())
            .collect()
    }

    #[test]
    fn a_grid_has_every_combination_once_however_many_trials_are_asked_for() {
        let axes = "'model.hidden' = [8, 16]\nmodel.layers = [1, 2]";
        let grid = [[8.0, 1.0], [8.0, 2.0], [16.0, 1.0], [16.0, 2.0]];
        assert_eq!(drawn(axes), grid);
        assert_eq!(drawn(&format!("trials = 9\n{axes}")), grid);
        let mut layers = drawn("trials = 9\n'model.layers' = { min = 1, max = 3 }").concat();
        layers.sort_by(f64::total_cmp);
        assert_eq!(layers, [1.0, 2.0, 3.0]);
    }

    #[test]
    fn ranges_are_even_on_their_scale() {
        let trials = drawn(
            "trials = 2000\n'train.lr' = { min = 1e-4, max = 1, log = true }\n'train.l2' = { min = 0, max = 1 }",
        );
        let below =
            |axis: usize, limit| trials.iter().filter(|trial| trial[axis] < limit).count() as f64 / 2e3;
        assert_eq!([below(0, 1e-4), below(0, 1.001)], [0.0, 1.0]);
        assert!((below(0, 1e-3) - 0.25).abs() < 0.03 && (below(1, 0.25) - 0.25).abs() < 0.03);
    }
}
