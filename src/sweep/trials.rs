//! A trial's problem, on data that is read once and a split that never changes.

use std::hash::{Hash, Hasher};

use indexmap::IndexMap;
use xxhash_rust::xxh3::Xxh3;

use crate::config::{Config, Sweep, TaskKind};
use crate::data::{self, Dataset, Split};
use crate::error::{Error, Result};
use crate::run;
use crate::task::Problem;

pub struct Trials {
    /// With the split's seed pinned, so that a finalist's other seeds meet the same split.
    base: Config,
    keys: Vec<String>,
    /// For each trial, a TOML value per key.
    pub values: Vec<Vec<String>>,
    /// The tables last read, and the swept settings that they were read with.
    loaded: (Vec<String>, Dataset),
    /// A hash of the held-out examples, if a swept key could change them.
    held_out: Option<u64>,
    pub metric: String,
    /// Those of every table that a trial reads.
    pub fingerprints: IndexMap<String, String>,
}

fn is_of_tables(setting: &str) -> bool {
    !["task.", "model.", "train."].iter().any(|table| setting.starts_with(table))
}

impl Trials {
    pub fn new(config: &Config, sweep: &Sweep) -> Result<Self> {
        let base = config
            .without_sweep(&[format!("task.split_seed={}", config.task.split_seed.unwrap_or(config.seed))])?;
        let problem = run::problem(base.clone(), data::load(&base, None)?)?;
        if problem.examples(Split::Valid).is_empty() || !base.train.evaluate {
            return Err(config
                .error(
                    if base.train.evaluate { "task.valid" } else { "train.evaluate" },
                    "a sweep chooses on the validation split, and this config scores none",
                )
                .hint("hold out validation examples, and leave `train.evaluate` on"));
        }
        let mut trials = Self {
            keys: sweep.axes.keys().cloned().collect(),
            values: super::space::trials(sweep, base.seed),
            base,
            held_out: sweep.axes.keys().any(|key| is_of_tables(key)).then(|| held_out(&problem)),
            metric: problem.metric().into(),
            fingerprints: problem.data.fingerprints.clone(),
            loaded: (Vec::new(), problem.data),
        };
        for (key, axis) in sweep.axes.iter().filter(|(key, _)| is_of_tables(key)) {
            for value in axis.landmarks() {
                let problem = trials.with(&[format!("{key}={value}")]).map_err(|error| Error {
                    hint: error.hint,
                    ..config.in_sweep(key, format!("cannot be {value}: {}", error.cause))
                })?;
                let own = problem.data.fingerprints.into_iter();
                trials
                    .fingerprints
                    .extend(own.map(|(table, hash)| (format!("{table} with {key} = {value}"), hash)));
            }
        }
        Ok(trials)
    }

    /// The trial's own settings, as `--set` takes them.
    pub fn settings(&self, trial: usize) -> Vec<String> {
        self.keys.iter().zip(&self.values[trial]).map(|(key, value)| format!("{key}={value}")).collect()
    }

    /// The trial as `gnn train` would train it. An error of the input kind means that it is invalid.
    pub fn problem(&mut self, trial: usize, seed: u64, fold: Option<u32>) -> Result<Problem> {
        let whole = self.with(&[self.settings(trial), vec![format!("seed={seed}")]].concat())?;
        let Some(fold) = fold else { return Ok(whole) };
        // As in training, the defaults are filled in once for all the folds.
        let file = self.base.file();
        let text = whole.config.to_table(&file.with_file_name(".")).to_string();
        run::problem(Config::parse(file, &text, &[format!("task.fold={fold}")])?, whole.data)
    }

    fn with(&mut self, settings: &[String]) -> Result<Problem> {
        let config = self.base.with(settings)?;
        let of_tables = |setting: &&String| is_of_tables(setting) && !setting.starts_with("seed=");
        let reading: Vec<_> = settings.iter().filter(of_tables).cloned().collect();
        if reading != self.loaded.0 {
            self.loaded = (reading, data::load(&config, None)?);
        }
        let problem = run::problem(config, self.loaded.1.clone())?;
        if self.held_out.is_some_and(|hash| hash != held_out(&problem)) || problem.metric() != self.metric {
            return Err(Error::input(
                "it changes the split or the metric, so the trials could not be compared",
            )
            .hint("run a sweep for each value"));
        }
        Ok(problem)
    }
}

/// A hash of what is held out, in the user's ids: the examples, their labels, and what a link is ranked among.
fn held_out(problem: &Problem) -> u64 {
    let (edges, data) = (&problem.edges, &problem.data);
    let of_example = |split: Split, example: u32| {
        let mut hasher = Xxh3::new();
        split.name().hash(&mut hasher);
        if matches!(problem.kind(), TaskKind::Link | TaskKind::Edge) {
            let relation = &data.relations[edges.relation_of(example)];
            let ids = [&edges.src, &edges.dst].map(|end| problem.id_of(end[example as usize]));
            let candidates = [relation.from, relation.to].map(|end| data.nodes[end].ids.len());
            (&relation.name, relation.undirected, ids, problem.truth.is_none().then_some(candidates))
                .hash(&mut hasher);
        } else {
            problem.example_id(example).hash(&mut hasher);
        }
        if let Some(truth) = &problem.truth {
            (0..truth.names.len())
                .for_each(|output| truth.value(example, output).to_bits().hash(&mut hasher));
        }
        hasher.finish()
    };
    let of_split = |split| problem.examples(split).iter().map(move |&example| of_example(split, example));
    of_split(Split::Valid).chain(of_split(Split::Test)).fold(0, u64::wrapping_add)
}
