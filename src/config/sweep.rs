//! The `[sweep]` table. docs/reports-and-sweeps.md says what each key does.

use indexmap::IndexMap;
use serde::Deserialize;
use toml::{Table, Value};

use super::Config;
use crate::error::{Error, Result, suggest};

/// The settings that decide which examples are held out and how they are scored. Scores that were
/// taken under different ones can't be compared.
pub const SCORING: &[&str] = &[
    "task.kind",
    "task.target",
    "task.label",
    "task.objective",
    "task.split",
    "task.valid",
    "task.test",
    "task.split_by",
    "task.split_seed",
    "task.snapshots",
    "task.folds",
    "task.fold",
    "task.metric",
    "task.positive",
    "task.rank",
];
const CONTROLS: [&str; 4] = ["trials", "finalists", "seeds", "stop_early"];
const MOST_TRIALS: usize = 10_000;
const MOST_VALUES: usize = 1000;

pub struct Sweep {
    /// Without it, the whole grid.
    pub trials: Option<usize>,
    pub finalists: usize,
    pub seeds: usize,
    pub stop_early: bool,
    /// By dotted key.
    pub axes: IndexMap<String, Axis>,
}

pub enum Axis {
    List(Vec<Value>),
    Range { range: Range, whole: bool },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Range {
    pub min: f64,
    pub max: f64,
    #[serde(default)]
    pub log: bool,
}

impl Axis {
    /// A list's values, or a range's two ends.
    pub fn landmarks(&self) -> Vec<Value> {
        match *self {
            Self::List(ref values) => values.clone(),
            Self::Range { range, whole } => {
                let end =
                    |end: f64| if whole && end.fract() == 0.0 { (end as i64).into() } else { end.into() };
                vec![end(range.min), end(range.max)]
            }
        }
    }
}

impl Sweep {
    /// The number of combinations, unless a key has a range.
    pub fn grid_size(&self) -> Option<usize> {
        self.axes.values().try_fold(1_usize, |size, axis| match axis {
            Axis::List(values) => Some(size.saturating_mul(values.len())),
            Axis::Range { .. } => None,
        })
    }
}

impl Config {
    /// The same config as typed, less its `[sweep]`, with more overrides.
    pub fn without_sweep(&self, overrides: &[String]) -> Result<Self> {
        let mut source = self.source.clone();
        source.table.remove("sweep");
        Self::from_source(source, overrides)
    }

    pub fn read_sweep(&self) -> Result<Option<Sweep>> {
        let Some(table) = &self.sweep else { return Ok(None) };
        let count = |key| match table.get(key).map(Value::as_integer) {
            None => Ok(None),
            Some(Some(count)) if (1..=MOST_TRIALS as i64).contains(&count) => Ok(Some(count as usize)),
            _ => {
                Err(self.in_sweep(key, "is out of range").hint(format!("it must be from 1 to {MOST_TRIALS}")))
            }
        };
        let stop_early = table.get("stop_early").map_or(Some(true), Value::as_bool);
        let mut sweep = Sweep {
            trials: count("trials")?,
            finalists: count("finalists")?.unwrap_or(3),
            seeds: count("seeds")?.unwrap_or(3),
            stop_early: stop_early.ok_or_else(|| {
                self.in_sweep("stop_early", "is not a switch").hint("set it to true or false")
            })?,
            axes: IndexMap::new(),
        };
        for (key, value) in table.iter().filter(|(key, _)| !CONTROLS.contains(&key.as_str())) {
            self.add_axes(key, value, &mut sweep.axes)?;
        }
        self.refuse_unused("sweep.finalists", sweep.seeds == 1, "with one seed")?;
        let refuse = |cause: String, hint: &str| Err(self.error("sweep", cause).hint(hint));
        match (sweep.trials, sweep.grid_size()) {
            _ if sweep.axes.is_empty() => {
                refuse("[sweep] names no key to search".into(), "add one, as in \"train.lr\" = [0.001, 0.01]")
            }
            (None, None) => refuse(
                "a range has no grid".into(),
                "add `trials = 20` for a random search, or list the values",
            ),
            (None, Some(size)) if size > MOST_TRIALS => {
                refuse(format!("the grid has {size} combinations"), "add `trials = 50` for a random search")
            }
            _ => Ok(Some(sweep)),
        }
    }

    /// `model.hidden = […]` without quotes is a table within the table, and means the same as with them.
    fn add_axes(&self, key: &str, value: &Value, axes: &mut IndexMap<String, Axis>) -> Result<()> {
        const FORMS: &str = "give a list of values, or a range as in { min = 0.001, max = 0.1, log = true }";
        let is_range = |table: &Table| ["min", "max"].iter().any(|&end| table.contains_key(end));
        let axis = match value {
            Value::Table(inner) if !is_range(inner) && !inner.is_empty() => {
                return inner
                    .iter()
                    .try_for_each(|(name, value)| self.add_axes(&format!("{key}.{name}"), value, axes));
            }
            Value::Table(_) => {
                let range: Range = value.clone().try_into().map_err(|e: toml::de::Error| {
                    self.in_sweep(key, format!("is not a range: {}", e.message())).hint(FORMS)
                })?;
                let is_sound = range.min < range.max && (range.max - range.min).is_finite();
                if !is_sound || range.log && range.min <= 0.0 {
                    return Err(self
                        .in_sweep(key, "has an unsound range")
                        .hint("`min` must be below `max`, and above 0 with `log`"));
                }
                // The key decides, since `{ min = 0, max = 1 }` for a dropout is no choice of two.
                Axis::Range { range, whole: self.accepts(key, &0.5.into()).is_err() }
            }
            Value::Array(values) if !values.is_empty() => Axis::List(values.clone()),
            _ if key.contains('.') => return Err(self.in_sweep(key, "has no values to try").hint(FORMS)),
            _ => return Err(self.in_sweep(key, "is an unknown key").hint(suggest(key, CONTROLS))),
        };
        self.check_axis(key, &axis)?;
        if axes.insert(key.into(), axis).is_some() {
            return Err(self.in_sweep(key, "is given twice").hint("remove one"));
        }
        Ok(())
    }

    fn check_axis(&self, key: &str, axis: &Axis) -> Result<()> {
        let refuse = |cause, hint: &str| Err(self.in_sweep(key, cause).hint(hint));
        match key {
            "seed" => {
                return refuse("would pick a lucky seed", "use `seeds` to try the finalists on several");
            }
            "device" | "train.evaluate" | "train.checkpoint_every" => {
                return refuse("is not a setting of the model", "set it outside [sweep]");
            }
            "task" | "model" | "train" => return refuse("is a whole table", "list its keys one by one"),
            _ if SCORING.contains(&key) => {
                return refuse(
                    "changes the split or the metric, so the trials could not be compared",
                    "set it under [task], and run a sweep for each value",
                );
            }
            _ => {}
        }
        let values = axis.landmarks();
        if values.len() > MOST_VALUES {
            return refuse("lists over a thousand values", "give a range, as in { min = 1, max = 5000 }");
        }
        if let Some(at) = (1..values.len()).find(|&at| values[..at].contains(&values[at])) {
            return Err(self.in_sweep(key, format!("lists {} twice", values[at])).hint("remove one"));
        }
        values.iter().try_for_each(|value| self.accepts(key, value))
    }

    /// Whether there is such a key, and the value is of its type. How it fits the others is a trial's concern.
    fn accepts(&self, key: &str, value: &Value) -> Result<()> {
        let mut source = self.source.clone();
        let read = source.set(&format!("{key}={value}")).and_then(|()| source.deserialize::<Self>());
        read.map(drop).map_err(|error| Error { place: self.in_sweep(key, "").place, ..error })
    }

    /// An error about a key of `[sweep]`, placed at its line.
    pub fn in_sweep(&self, key: &str, cause: impl std::fmt::Display) -> Error {
        self.error(&format!("sweep.{key}"), format!("`{key}` in [sweep] {cause}"))
    }
}
