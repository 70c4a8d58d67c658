//! The page of several runs.

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};

use super::curves::{Series, curves};
use super::html::{Line, card, cards, colour, count, figure, metrics_table, page, swatch, text, text_table};
use super::subject::{Subject, breakdowns, lowest_degree};
use crate::config::{Config, Files, SCORING, SplitBy};
use crate::run::Summary;
use crate::task::{Metrics, is_better};

/// There is at least one subject, and the first one's metric leads.
pub fn comparison(subjects: &[Subject]) -> String {
    let (metric, unlike) = (subjects[0].metric(), unlike(subjects));
    let series: Vec<_> = (subjects.iter().enumerate())
        .flat_map(|(colour, own)| {
            own.histories.iter().map(move |rows| Series { name: &own.name, colour, rows })
        })
        .collect();
    let score = |at: usize| Some((at, *subjects[at].summary.as_ref()?.valid.get(metric)?));
    let leader =
        (0..subjects.len()).filter_map(score).reduce(|a, b| if is_better(metric, b.1, a.1) { b } else { a });
    let leader = leader.map(|(at, _)| at).filter(|_| unlike.is_empty());
    let body = html! {
        @if leader.is_some() { p { "The run that is best on validation is in bold." } }
        @if !unlike.is_empty() {
            p.notice { "These runs may not have been scored on the same examples in the same way. They differ in " (text(&unlike.join(", "))) "." }
        }
        @for own in subjects.iter().filter(|own| own.summary.is_none()) {
            p.notice { (text(&own.name)) " is unfinished, so it has no results yet." }
        }
        (cards([Some(settings(subjects))]))
        (cards([results("Test results", subjects, leader, |summary| &summary.test)]))
        (cards([results("Validation results", subjects, leader, |summary| &summary.valid)]))
        (curves(&series, &subjects[0]))
        @for part in 0..4 { (cards([breakdown(subjects, part)])) }
        (cards([Some(costs(subjects))]))
    };
    page(&format!("{} runs compared", subjects.len()), body)
}

/// What keeps the runs' scores from being comparable.
fn unlike(subjects: &[Subject]) -> Vec<String> {
    let first = &subjects[0];
    let differences = subjects.iter().flat_map(|own| first.config.differences(&own.config));
    let is_scoring =
        |key: &String| SCORING.contains(&key.as_str()) && key != "task.split_seed" && key != "task.metric";
    let mut unlike: IndexSet<_> = differences.map(|difference| difference.key).filter(is_scoring).collect();
    let split_seed = |own: &Subject| {
        let task = &own.config.task;
        let is_drawn = task.split_by == Some(SplitBy::Random) && !has_given_split(&own.config);
        is_drawn.then(|| task.split_seed.unwrap_or(own.config.seed))
    };
    if subjects.iter().any(|own| split_seed(own) != split_seed(first)) {
        unlike.insert("the seed of the split, which `task.split_seed` can hold fixed".into());
    }
    if subjects.iter().any(|own| own.fingerprints != first.fingerprints) {
        unlike.insert("their data".into());
    }
    unlike.into_iter().collect()
}

fn has_given_split(config: &Config) -> bool {
    let edges = config.edges.values().map(|table| &table.file);
    let mut files = edges
        .chain(config.nodes.values().map(|table| &table.file))
        .chain(config.graphs.iter().map(|table| &table.file));
    config.task.split.is_some() || files.any(|files| matches!(files, Some(Files::Splits { .. })))
}

fn headings(first: &str, subjects: &[Subject]) -> Vec<Markup> {
    let names = subjects.iter().enumerate().map(|(at, own)| swatch(&colour(at), &own.name));
    [text(first)].into_iter().chain(names).collect()
}

fn settings(subjects: &[Subject]) -> Markup {
    let of = |own: &Subject| {
        let data = own.fingerprints.iter().map(|(table, hash)| (format!("data of [{table}]"), hash.clone()));
        own.config.settings().into_iter().chain(data).collect::<IndexMap<_, _>>()
    };
    let all: Vec<_> = subjects.iter().map(of).collect();
    let row = |key: &String| {
        (
            key.clone(),
            all.iter().map(|own| own.get(key).map_or("–", String::as_str).to_owned()).collect::<Vec<_>>(),
        )
    };
    let rows = all.iter().flat_map(IndexMap::keys).collect::<IndexSet<_>>().into_iter().map(row);
    let (differing, mut shared): (Vec<_>, Vec<_>) =
        rows.partition(|(_, cells)| cells.iter().any(|cell| *cell != cells[0]));
    // Paths are blanked in the settings, and the fingerprints speak for them.
    shared.retain(|(_, cells)| cells[0] != "\"\"");
    shared.iter_mut().for_each(|(_, cells)| cells.truncate(1));
    let body = html! {
        @if differing.is_empty() { p { "None: the runs have the same settings and data." } }
        @else { (text_table(&headings("setting", subjects), differing)) }
        details { summary { "The " (shared.len()) " that they share" } (text_table(&[], shared)) }
    };
    card("Settings that differ", body)
}

fn results(
    title: &str,
    subjects: &[Subject],
    leader: Option<usize>,
    split: fn(&Summary) -> &Metrics,
) -> Option<Markup> {
    let scored = || {
        let summaries =
            subjects.iter().enumerate().filter_map(|(at, own)| Some((at, own, own.summary.as_ref()?)));
        summaries.filter(move |(.., summary)| !split(summary).is_empty())
    };
    let mut lines: Vec<_> = scored()
        .map(|(at, own, summary)| Line {
            name: swatch(&colour(at), &own.name),
            examples: None,
            metrics: split(summary),
            leads: leader == Some(at),
        })
        .collect();
    // A run's baselines are on its test split, if it has one. Those that several runs share stand once.
    let mut baselines = IndexMap::<_, Vec<(&str, &Metrics)>>::new();
    for (_, own, summary) in scored()
        .filter(|(.., summary)| summary.test.is_empty() || std::ptr::eq(split(summary), &summary.test))
    {
        summary.baselines.iter().for_each(|(name, metrics)| {
            baselines.entry(name.replace('_', " ")).or_default().push((&own.name, metrics))
        });
    }
    for (name, runs) in baselines {
        if runs.len() == scored().count() && runs.iter().all(|(_, metrics)| *metrics == runs[0].1) {
            lines.push(Line::new(&format!("baseline: {name}"), runs[0].1));
        } else {
            lines.extend(
                runs.iter().map(|(run, metrics)| Line::new(&format!("baseline: {name}, of {run}"), metrics)),
            );
        }
    }
    (!lines.is_empty()).then(|| card(title, metrics_table("run", subjects[0].metric(), &lines)))
}

/// One metric of breakdown `part`, with a column per run.
fn breakdown(subjects: &[Subject], part: usize) -> Option<Markup> {
    let all: Vec<_> = subjects.iter().map(|own| own.evaluation().map(|own| breakdowns(own)[part])).collect();
    let (by, slices) =
        (all.iter().flatten().next()?.0, || all.iter().flatten().flat_map(|(_, slices)| *slices));
    let has = |metric: &&str| slices().any(|(_, slice)| slice.metrics.contains_key(*metric));
    let metric = [subjects[0].metric(), "f1"].into_iter().find(has)?;
    let mut names: IndexSet<_> = slices().map(|(name, _)| name).collect();
    if by == "node degree" {
        names.sort_by_key(|bin| lowest_degree(bin));
    }
    let row = |&name: &&String| {
        (
            name.clone(),
            all.iter()
                .map(|own| figure(own.and_then(|(_, own)| own.get(name)?.metrics.get(metric))))
                .collect(),
        )
    };
    (names.len() > 1).then(|| {
        card(&format!("By {by}: {metric}"), text_table(&headings(by, subjects), names.iter().map(row)))
    })
}

fn costs(subjects: &[Subject]) -> Markup {
    let row = |name: &str, cell: fn(&Summary) -> String| {
        (name.to_owned(), subjects.iter().map(|own| own.summary.as_ref().map_or("–".into(), cell)).collect())
    };
    let rows = [
        row("parameters", |own| count(own.parameters)),
        row("steps", |own| count(own.steps)),
        row("seconds", |own| format!("{:.1}", own.seconds)),
        row("ms a step", |own| own.step_ms.map_or("–".into(), |ms| format!("{ms:.1}"))),
        row("device", |own| own.device.clone()),
    ];
    card("Size and time", text_table(&headings("", subjects), rows))
}
