//! Which examples are for training, validation and test, and which edges that leaves to be seen.
//!
//! Invariant: training hides with each example exactly what the split holds out with one, so that a
//! model meets at test time what it met in training.

use super::labelled::Truth;
use super::past::Recall;
use crate::config::{Config, Objective, SplitBy, TaskKind};
use crate::data::{Dataset, Marks, Split};
use crate::error::Result;
use crate::graph::{BitSet, Edges, Groups, Lists, hold_out_later, split_at_random, split_by_time};
use crate::random::Key;

#[derive(Default)]
pub(super) struct Examples {
    splits: [Vec<u32>; 3],
    pub left_out: [usize; 3],
    /// The edges that messages may flow over.
    pub seen: Vec<u32>,
    pub hiding: Option<Groups>,
    pub timeline: Option<Timeline>,
}

/// Minus infinity stands for what was always there.
pub(super) struct Timeline {
    pub examples: Vec<f64>,
    pub edges: Vec<f64>,
    pub nodes: Vec<f64>,
}

/// The rows that may be examples, numbered as examples are.
struct Rows {
    splits: Vec<Option<Split>>,
    /// The examples, and those of them whose table gives no split.
    all: Vec<u32>,
    open: Vec<u32>,
    is_timed: bool,
}

impl Examples {
    pub fn of(&self, split: Split) -> &[u32] {
        &self.splits[split as usize]
    }

    /// Also fills in `task.split_by`. Nothing that `past` trained on is held out.
    pub fn split(
        config: &mut Config,
        data: &Dataset,
        edges: &Edges,
        targets: &[usize],
        truth: Option<&Truth>,
        past: Option<Recall>,
    ) -> Result<Self> {
        let kind = config.task.kind;
        let on_edges = matches!(kind, TaskKind::Link | TaskKind::Edge);
        let given =
            edges.map(data, |relation, row| relation.marks.split.as_ref().and_then(|split| split[row]));
        let (tables, splits): (Vec<_>, _) = if on_edges {
            (
                targets.iter().map(|&at| (&data.relations[at].marks, edges.rows.range(at))).collect(),
                given.clone(),
            )
        } else {
            let (marks, count) = match &data.graphs {
                Some(graphs) if kind == TaskKind::Graph => (&graphs.marks, graphs.ids.len()),
                _ => (&data.nodes[targets[0]].marks, data.nodes[targets[0]].ids.len()),
            };
            (vec![(marks, 0..count)], marks.split.clone().unwrap_or(vec![None; count]))
        };
        let mut rows = Rows::new(&tables, splits, truth);
        let split_by =
            *config.task.split_by.get_or_insert(if rows.is_timed { SplitBy::Time } else { SplitBy::Random });
        check(config, &rows, split_by)?;
        for key in ["task.valid", "task.test"] {
            config.retire(
                key,
                rows.open.is_empty() && !rows.all.is_empty(),
                "when the data gives the split",
            )?;
        }
        config.retire("task.snapshots", split_by == SplitBy::Random, "without a split by time")?;

        let pairs = on_edges.then(|| edges.by_pair());
        let timeline =
            (split_by != SplitBy::Random).then(|| Timeline::new(data, edges, &tables, &rows, pairs.as_ref()));
        let mut task = config.task.clone();
        task.fold = task.folds.map(|_| task.fold.unwrap_or(1));
        if let Some(timeline) = &timeline {
            let (count, source) = (edges.types[data.nodes.len()] as usize, |&example: &u32| {
                (edges.src[example as usize], example)
            });
            let strata = if split_by == SplitBy::Time {
                Lists::one(rows.open.clone())
            } else {
                Lists::group(count, rows.open.iter().map(source))
            };
            split_by_time(&mut rows.splits, &strata, &timeline.examples, &task);
            if let Some(pairs) = pairs.as_ref().filter(|_| split_by == SplitBy::TimePerSrc) {
                hold_out_later(&mut rows.splits, &rows.open, pairs, &timeline.examples);
            }
        } else if !rows.open.is_empty() {
            past.iter().for_each(|past| rows.pin(past, task.valid > 0.0));
            let classes = truth.filter(|truth| truth.objective == Objective::Classify);
            let stratum = |&example: &u32| match classes {
                Some(truth) => (truth.class(example), example),
                None => (if on_edges { edges.relation_of(example) as u32 } else { 0 }, example),
            };
            let count = classes.map_or(data.relations.len().max(1), |truth| truth.names.len());
            let (strata, singles) = (
                Lists::group(count, rows.open.iter().map(stratum)),
                (!on_edges).then(|| Groups::singles(rows.splits.len())),
            );
            let groups = pairs.as_ref().or(singles.as_ref()).expect("one of the two is there");
            split_at_random(
                &mut rows.splits,
                &strata,
                groups,
                &task,
                Key::new(task.split_seed.unwrap_or(config.seed)).named("split"),
            );
        }

        let of = |split| {
            rows.all.iter().copied().filter(|&example| rows.splits[example as usize] == Some(split)).collect()
        };
        let held = if on_edges { &rows.splits } else { &given };
        let seen = (0..edges.count() as u32)
            .filter(|&edge| held[edge as usize].is_none_or(|split| split == Split::Train))
            .collect();
        let mut examples = Self {
            splits: [Split::Train, Split::Valid, Split::Test].map(of),
            left_out: [0; 3],
            seen,
            hiding: None,
            timeline,
        };
        if let Some(pairs) = pairs.filter(|_| examples.timeline.is_none()) {
            examples.hiding = Some(if rows.open.len() == rows.all.len() {
                pairs
            } else {
                examples.follow_given(kind, pairs, edges.by_triple(data), &rows)
            });
        }
        if kind == TaskKind::Link && examples.timeline.is_some() {
            examples.keep_new_links(&edges.by_triple(data));
        }
        past.iter().for_each(|past| examples.leave_out(past, task.test > 0.0));
        for (split, share) in [(Split::Valid, task.valid), (Split::Test, task.test)] {
            if share > 0.0 && !rows.open.is_empty() && examples.of(split).is_empty() {
                let why = if examples.left_out[split as usize] > 0 {
                    "new examples"
                } else if split_by == SplitBy::Random {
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
        Ok(examples)
    }

    /// A link that repeats an earlier training edge carries messages but is no example. With its source's
    /// other known links filtered out, it would be the only candidate one hop away, and always rank first.
    fn keep_new_links(&mut self, triples: &Groups) {
        let times = &self.timeline.as_ref().expect("the examples are timed").examples;
        let (seen, mut first) =
            (BitSet::of(times.len(), self.seen.iter().copied()), vec![None; triples.members.count()]);
        for (first, members) in first.iter_mut().zip(triples.members.iter()) {
            *first = members
                .iter()
                .copied()
                .filter(|&edge| seen.contains(edge))
                .min_by(|&a, &b| times[a as usize].total_cmp(&times[b as usize]));
        }
        let repeats = |example: &mut u32| {
            first[triples.of[*example as usize] as usize].is_some_and(|first| first != *example)
        };
        for (examples, left_out) in self.splits.iter_mut().zip(&mut self.left_out) {
            *left_out += examples.extract_if(.., repeats).count();
        }
    }

    /// A split that is given, or goes by time, can't move an example to training, so it does without it.
    fn leave_out(&mut self, past: &Recall, wants_test: bool) {
        for (examples, left_out) in self.splits.iter_mut().zip(&mut self.left_out).skip(1) {
            *left_out += examples.extract_if(.., |&mut example| past.was_trained(example)).count();
        }
        if wants_test && self.of(Split::Test).is_empty() {
            tracing::warn!("there is no test example that is new to the run to start from");
        }
    }

    /// For a split that the user gave: leaves out held-out links that are training edges too, and works
    /// out what the split holds out together. It goes by the validation split, as test must not steer training.
    fn follow_given(&mut self, kind: TaskKind, pairs: Groups, triples: Groups, rows: &Rows) -> Groups {
        let seen = BitSet::of(rows.splits.len(), self.seen.iter().copied());
        let shows =
            |groups: &Groups, example: u32| groups.with(example).iter().any(|&edge| seen.contains(edge));
        if kind == TaskKind::Link {
            for (examples, left_out) in self.splits.iter_mut().zip(&mut self.left_out).skip(1) {
                *left_out = examples.extract_if(.., |&mut example| shows(&triples, example)).count();
            }
        }
        let valid = self.of(Split::Valid);
        let spares_pairs = !valid.is_empty() && !valid.iter().any(|&example| shows(&pairs, example));
        if spares_pairs || !rows.open.is_empty() { pairs } else { triples }
    }
}

impl Rows {
    /// What an earlier run trained on stays in training. What picked its checkpoint is no test either.
    fn pin(&mut self, past: &Recall, validates: bool) {
        for &example in &self.open {
            self.splits[example as usize] =
                past.split_of_group(example).map(|split| if validates { split } else { Split::Train });
        }
    }

    fn new(
        tables: &[(&Marks, std::ops::Range<usize>)],
        splits: Vec<Option<Split>>,
        truth: Option<&Truth>,
    ) -> Self {
        let examples = |only_open: bool| {
            let tables = tables.iter().filter(|(marks, _)| !only_open || marks.split.is_none());
            let rows = tables.flat_map(|(_, range)| range.start as u32..range.end as u32);
            rows.filter(|&row| truth.is_none_or(|truth| truth.is_labelled(row))).collect()
        };
        let is_timed = !tables.is_empty() && tables.iter().all(|(marks, _)| marks.time.is_some());
        Self { splits, all: examples(false), open: examples(true), is_timed }
    }
}

fn check(config: &Config, rows: &Rows, split_by: SplitBy) -> Result<()> {
    let refuse = |key, cause: &str, hint: &str| Err(config.error(key, cause).hint(hint));
    if split_by != SplitBy::Random && !rows.is_timed {
        return refuse(
            "task.split_by",
            "not every example has a time to split by",
            "name the `time` column in each table that the task predicts",
        );
    }
    if split_by == SplitBy::TimePerSrc && !matches!(config.task.kind, TaskKind::Link | TaskKind::Edge) {
        return refuse("task.split_by", "only edges have a source to split by", "use \"time\"");
    }
    if config.task.folds.is_some() && rows.open.len() < rows.all.len() {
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
    if config.task.folds.is_some_and(|folds| folds as usize > rows.all.len()) {
        return refuse("task.folds", "there are more folds than labelled examples", "lower `folds`");
    }
    Ok(())
}

impl Timeline {
    fn new(
        data: &Dataset,
        edges: &Edges,
        tables: &[(&Marks, std::ops::Range<usize>)],
        rows: &Rows,
        pairs: Option<&Groups>,
    ) -> Self {
        const ALWAYS: f64 = f64::NEG_INFINITY;
        let nodes: Vec<_> = data
            .nodes
            .iter()
            .flat_map(|nodes| nodes.marks.time.clone().unwrap_or(vec![ALWAYS; nodes.ids.len()]))
            .collect();
        let own =
            edges.map(data, |relation, row| relation.marks.time.as_ref().map_or(ALWAYS, |time| time[row]));
        let mut times = own.clone();
        if let Some(pairs) = pairs {
            // An edge without a time may be an example's mirror image, so it is no earlier than the
            // first example between its nodes.
            let is_example = BitSet::of(rows.splits.len(), rows.all.iter().copied());
            for members in pairs.members.iter() {
                let first = members
                    .iter()
                    .filter(|&&edge| is_example.contains(edge))
                    .map(|&edge| own[edge as usize])
                    .reduce(f64::min);
                members
                    .iter()
                    .filter(|&&edge| own[edge as usize] == ALWAYS)
                    .for_each(|&edge| times[edge as usize] = first.unwrap_or(ALWAYS));
            }
        }
        // Nor is any edge earlier than its ends.
        for (time, (&src, &dst)) in times.iter_mut().zip(edges.src.iter().zip(&edges.dst)) {
            *time = time.max(nodes[src as usize]).max(nodes[dst as usize]);
        }
        let examples =
            if pairs.is_some() { own } else { tables[0].0.time.clone().expect("the examples are timed") };
        Self { examples, edges: times, nodes }
    }
}
