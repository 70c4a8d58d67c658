//! Deals the rows that may be examples into splits, by the task's settings.

use std::ops::Range;

use rayon::prelude::*;

use super::examples::{Examples, Timeline};
use super::labelled::Truth;
use super::past::Recall;
use crate::config::{Config, Objective, SplitBy, Task, TaskKind};
use crate::data::{Dataset, Marks, Split};
use crate::error::Result;
use crate::graph::{BitSet, Edges, Groups, Lists, hold_out_later, split_at_random, split_by_time};
use crate::par;
use crate::random::Key;

/// What there is to split.
pub(super) struct Pool<'a> {
    data: &'a Dataset,
    edges: &'a Edges,
    truth: Option<&'a Truth>,
    on_edges: bool,
    /// The tables whose rows may be examples, and the numbers that those have.
    tables: Vec<(&'a Marks, Range<usize>)>,
    /// The number of examples, and of those whose table gives no split.
    all: usize,
    open: usize,
}

/// The rows that may be examples, numbered as examples are.
struct Rows {
    splits: Vec<Option<Split>>,
    is_example: BitSet,
    /// The examples whose table gives no split.
    open: Vec<u32>,
}

impl<'a> Pool<'a> {
    pub fn new(
        kind: TaskKind,
        data: &'a Dataset,
        edges: &'a Edges,
        targets: &[usize],
        truth: Option<&'a Truth>,
    ) -> Self {
        let on_edges = matches!(kind, TaskKind::Link | TaskKind::Edge);
        let tables = match &data.graphs {
            _ if on_edges => {
                targets.iter().map(|&at| (&data.relations[at].marks, edges.rows.range(at))).collect()
            }
            Some(graphs) if kind == TaskKind::Graph => vec![(&graphs.marks, 0..graphs.ids.len())],
            _ => vec![(&data.nodes[targets[0]].marks, 0..data.nodes[targets[0]].ids.len())],
        };
        let (mut all, mut open) = (0, 0);
        for (marks, rows) in &tables {
            let count = truth.map_or(rows.len(), |truth| {
                let rows = rows.clone().into_par_iter().with_min_len(par::GRAIN);
                rows.filter(|&row| truth.is_labelled(row as u32)).count()
            });
            all += count;
            open += if marks.split.is_none() { count } else { 0 };
        }
        Self { data, edges, truth, on_edges, tables, all, open }
    }

    /// Checks the split's settings, and fills in `task.split_by`. Returns a task with those settings alone:
    /// [`Pool::split`] sees no others, so they are all that a cached split has to match.
    pub fn settle(&self, config: &mut Config) -> Result<Task> {
        let is_timed = !self.tables.is_empty() && self.tables.iter().all(|(marks, _)| marks.time.is_some());
        let split_by =
            *config.task.split_by.get_or_insert(if is_timed { SplitBy::Time } else { SplitBy::Random });
        self.check(config, split_by, is_timed)?;
        for key in ["task.valid", "task.test"] {
            config.retire(key, self.open == 0 && self.all > 0, "when the data gives the split")?;
        }
        config.retire("task.snapshots", split_by == SplitBy::Random, "without a split by time")?;
        let Task { kind, valid, test, split_by, split_seed, folds, fold, .. } = config.task;
        let (split_seed, fold) = (split_seed.or(Some(config.seed)), folds.map(|_| fold.unwrap_or(1)));
        Ok(Task { kind, valid, test, split_by, split_seed, folds, fold, ..Task::default() })
    }

    /// The examples, in ascending order. With `only_open`, those whose table gives no split.
    fn examples(&self, only_open: bool) -> Vec<u32> {
        let tables = self.tables.par_iter().filter(|(marks, _)| !only_open || marks.split.is_none());
        let labelled = |(_, rows): &(&Marks, Range<usize>)| {
            par::flatten(rows.len(), |own| {
                let own = (rows.start + own.start) as u32..(rows.start + own.end) as u32;
                own.filter(|&row| self.truth.is_none_or(|truth| truth.is_labelled(row)))
            })
        };
        par::concat(tables.map(labelled).collect())
    }

    /// `task` is from [`Pool::settle`]. Nothing that `past` trained on is held out.
    pub fn split(&self, task: &Task, past: Option<Recall>) -> Examples {
        let Self { data, edges, on_edges, .. } = *self;
        let given =
            || edges.map(data, |relation, row| relation.marks.split.as_ref().and_then(|split| split[row]));
        let splits = match &self.tables[..] {
            [(marks, rows)] if !on_edges => marks.split.clone().unwrap_or(vec![None; rows.len()]),
            _ => given(),
        };
        let all = self.examples(false);
        let is_example = BitSet::par_of(splits.len(), all.len(), |at| all[at].iter().copied());
        let open = if self.open == self.all { all } else { self.examples(true) };
        let (mut rows, pairs) = (Rows { splits, is_example, open }, on_edges.then(|| edges.by_pair()));
        let timeline =
            (task.split_by != Some(SplitBy::Random)).then(|| Timeline::new(self, &rows, pairs.as_ref()));
        if let Some(timeline) = &timeline {
            self.deal_by_time(&mut rows, task, &timeline.examples, pairs.as_ref());
        } else if self.open > 0 {
            past.iter().for_each(|past| rows.pin(past, task.valid > 0.0));
            self.deal_at_random(&mut rows, task, pairs.as_ref());
        }

        let of = |split| {
            par::select(rows.splits.len(), |row| {
                rows.splits[row as usize] == Some(split) && rows.is_example.contains(row)
            })
        };
        let [train, valid, test] = [Split::Train, Split::Valid, Split::Test].map(of);
        let held = if on_edges { rows.splits } else { given() };
        let seen =
            BitSet::select(held.len(), |edge| held[edge as usize].is_none_or(|split| split == Split::Train));
        let mut examples = Examples { train, valid, test, left_out: [0; 3], seen, hiding: None, timeline };
        if let Some(pairs) = pairs.filter(|_| examples.timeline.is_none()) {
            examples.hiding = Some(if self.open == self.all {
                pairs
            } else {
                examples.follow_given(task.kind, pairs, edges.by_triple(data), self.open > 0)
            });
        }
        if task.kind == TaskKind::Link && examples.timeline.is_some() {
            examples.keep_new_links(&edges.by_triple(data));
        }
        past.iter().for_each(|past| examples.leave_out(past));
        examples
    }

    fn deal_by_time(&self, rows: &mut Rows, task: &Task, times: &[f64], pairs: Option<&Groups>) {
        let Some(pairs) = pairs.filter(|_| task.split_by == Some(SplitBy::TimePerSrc)) else {
            return split_by_time(&mut rows.splits, &Lists::one(std::mem::take(&mut rows.open)), times, task);
        };
        let nodes = self.edges.types[self.data.nodes.len()] as usize;
        let strata = rows.strata(nodes, |edge| self.edges.src[edge as usize]);
        split_by_time(&mut rows.splits, &strata, times, task);
        hold_out_later(&mut rows.splits, &rows.open, pairs, times);
    }

    fn deal_at_random(&self, rows: &mut Rows, task: &Task, pairs: Option<&Groups>) {
        let strata = match self.truth.filter(|truth| truth.objective == Objective::Classify) {
            Some(truth) => rows.strata(truth.names.len(), |example| truth.class(example)),
            None if self.on_edges => {
                rows.strata(self.data.relations.len(), |edge| self.edges.relation_of(edge) as u32)
            }
            None => rows.strata(self.data.relations.len().max(1), |_| 0),
        };
        rows.open = Vec::new();
        let singles = pairs.is_none().then(|| Groups::singles(rows.splits.len()));
        let groups = pairs.or(singles.as_ref()).expect("one of the two is there");
        let key = Key::new(task.split_seed.expect("the task is settled")).named("split");
        split_at_random(&mut rows.splits, &strata, groups, task, key);
    }

    /// Warns of an empty split, and refuses an empty training split. With `has_origin`, the run starts from another.
    pub fn judge(&self, examples: &Examples, config: &Config, has_origin: bool) -> Result<()> {
        let task = &config.task;
        if has_origin && task.test > 0.0 && examples.of(Split::Test).is_empty() {
            tracing::warn!("there is no test example that is new to the run to start from");
        }
        for (split, share) in [(Split::Valid, task.valid), (Split::Test, task.test)] {
            if share > 0.0 && self.open > 0 && examples.of(split).is_empty() {
                let why = if examples.left_out[split as usize] > 0 {
                    "new examples"
                } else if task.split_by == Some(SplitBy::Random) {
                    "examples (in each class or relation)"
                } else {
                    "different times"
                };
                tracing::warn!("the {} split is empty, as there are too few {why}", split.name());
            }
        }
        if examples.of(Split::Train).is_empty() {
            return Err(config
                .error("task", "there is no example to train on")
                .hint("check `task.target`, the labels, the split and any `where`"));
        }
        Ok(())
    }

    fn check(&self, config: &Config, split_by: SplitBy, is_timed: bool) -> Result<()> {
        let refuse = |key, cause: &str, hint: &str| Err(config.error(key, cause).hint(hint));
        if split_by != SplitBy::Random && !is_timed {
            return refuse(
                "task.split_by",
                "not every example has a time to split by",
                "name the `time` column in each table that the task predicts",
            );
        }
        if split_by == SplitBy::TimePerSrc && !matches!(config.task.kind, TaskKind::Link | TaskKind::Edge) {
            return refuse("task.split_by", "only edges have a source to split by", "use \"time\"");
        }
        if config.task.folds.is_some() && self.open < self.all {
            return refuse(
                "task.folds",
                "`task.folds` deals its own splits, but the data gives one",
                "remove `folds`, or the given split",
            );
        }
        if config.task.folds.is_some() && split_by != SplitBy::Random {
            return refuse(
                "task.folds",
                "folds would train on examples later than those they test",
                "remove `folds`, or set `split_by = \"random\"`",
            );
        }
        if config.task.folds.is_some_and(|folds| folds as usize > self.all) {
            return refuse("task.folds", "there are more folds than labelled examples", "lower `folds`");
        }
        Ok(())
    }
}

impl Rows {
    /// What an earlier run trained on stays in training. What picked its checkpoint is no test either.
    fn pin(&mut self, past: &Recall, validates: bool) {
        let earlier = par::map(self.open.len(), |at| past.split_of_group(self.open[at]));
        for (&example, split) in self.open.iter().zip(earlier) {
            self.splits[example as usize] = split.map(|split| if validates { split } else { Split::Train });
        }
    }

    /// The open examples in `count` lists.
    fn strata(&self, count: usize, stratum: impl Fn(u32) -> u32 + Sync) -> Lists {
        Lists::par_group(count, self.open.len(), |at| self.open[at].iter().map(|&own| (stratum(own), own)))
    }
}

impl Timeline {
    fn new(pool: &Pool, rows: &Rows, pairs: Option<&Groups>) -> Self {
        let Pool { data, edges, tables, .. } = pool;
        const ALWAYS: f64 = f64::NEG_INFINITY;
        let nodes: Vec<_> = data
            .nodes
            .iter()
            .flat_map(|nodes| nodes.marks.time.clone().unwrap_or(vec![ALWAYS; nodes.ids.len()]))
            .collect();
        let own =
            edges.map(data, |relation, row| relation.marks.time.as_ref().map_or(ALWAYS, |time| time[row]));
        // An edge without a time may be an example's mirror image, so it is no earlier than the first
        // example between its nodes.
        let firsts =
            pairs.filter(|_| data.relations.iter().any(|own| own.marks.time.is_none())).map(|pairs| {
                let first = |group| {
                    let examples =
                        pairs.members.get(group).iter().filter(|&&edge| rows.is_example.contains(edge));
                    examples.map(|&edge| own[edge as usize]).reduce(f64::min).unwrap_or(ALWAYS)
                };
                (par::map(pairs.members.count(), first), &pairs.of)
            });
        let times = par::map(edges.count(), |edge| {
            let time = match &firsts {
                Some((firsts, pair_of)) if own[edge] == ALWAYS => firsts[pair_of[edge] as usize],
                _ => own[edge],
            };
            // Nor is any edge earlier than its ends.
            time.max(nodes[edges.src[edge] as usize]).max(nodes[edges.dst[edge] as usize])
        });
        let examples =
            if pairs.is_some() { own } else { tables[0].0.time.clone().expect("the examples are timed") };
        Self { examples, edges: times, nodes }
    }
}
