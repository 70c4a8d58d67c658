//! The page of one run.

use maud::{Markup, html};

use super::curves::{Series, curves};
use super::html::{Line, card, cards, count, figure, metrics_table, page, text, text_table};
use super::map::Map;
use super::subject::{Subject, breakdowns};
use crate::config::Objective;
use crate::error::Result;
use crate::run::Summary;
use crate::task::{Evaluation, is_better};
use crate::text::printable;

/// Without a map, the page gives the error as the reason.
pub fn single(subject: &Subject, map: &Result<Map>) -> String {
    let (summary, evaluation, config) = (subject.summary.as_ref(), subject.evaluation(), &subject.config);
    let names: Vec<_> = (1..=subject.histories.len()).map(|fold| format!("fold {fold}")).collect();
    let name = |at: usize| if names.len() > 1 { &names[at] } else { &subject.name };
    let series: Vec<_> = subject
        .histories
        .iter()
        .enumerate()
        .map(|(at, rows)| Series { name: name(at), colour: at, rows })
        .collect();
    let confusion = evaluation.and_then(confusion);
    let map = match map {
        Ok(map) => map.draw(confusion.is_none()),
        Err(error) => {
            html! { p { "There is no map: " (text(&error.to_string().replace("\nhint: ", "; "))) "." } }
        }
    };
    let (map, parts) = (card("Map of the embeddings", map), evaluation.map(breakdowns));
    let parts = parts.into_iter().flatten().filter(|(_, slices)| slices.len() > 1).map(|(by, slices)| {
        let lines = slices.iter().map(|(name, slice)| Line { examples: Some(slice.examples), ..Line::new(name, &slice.metrics) });
        let main = if by == "class" && config.task.objective != Some(Objective::Regress) { "f1" } else { subject.metric() };
        let table = metrics_table(by, main, &lines.collect::<Vec<_>>());
        let about = html! {
            @if by == "node degree" { p { "The edges that training saw at the node, or at an edge's rarer end." } }
        };
        card(&format!("By {by}"), html! { (about) (table) })
    });
    let body = html! {
        p {
            (config.task.kind) " task · " (config.model.layer) " · " (crate::text::counted(config.model.layers, "layer")) " of width "
            (config.model.hidden) " · seed " (config.seed)
            @if let Some(folds) = summary.and_then(|summary| summary.folds.as_ref()) { " · " (folds.test.len()) " folds" }
        }
        @match summary {
            Some(summary) => (tiles(summary)),
            None => p.notice { "This run is unfinished, so it has no test results yet. The curves show how far it has come." },
        }
        (cards([summary.map(|summary| results(summary, evaluation))]))
        (curves(&series, subject))
        (cards([Some(map), confusion]))
        @for part in parts { (cards([Some(part)])) }
        (cards([summary.and_then(folds)]))
        (cards([Some(settings(subject))]))
        (cards([Some(provenance(subject))]))
    };
    page(&subject.name, body)
}

fn tiles(summary: &Summary) -> Markup {
    let metric = &summary.metric;
    let baselines = summary.baselines.iter().filter_map(|(name, own)| Some((name, own.get(metric)?)));
    let rival = baselines.reduce(|a, b| if is_better(metric, *b.1, *a.1) { b } else { a });
    let tile = |name: &str, value: String, note: String| html! { div { span { (text(name)) } b { (value) } small { (text(&note)) } } };
    let (test_note, valid_note) = match &summary.folds {
        Some(folds) => [&folds.test_std, &folds.valid_std]
            .map(|spread| format!("± {} over the folds", figure(spread.get(metric))))
            .into(),
        None => ("scored after training".into(), format!("best at step {}", count(summary.best_step))),
    };
    let ending = if summary.stopped_early && summary.folds.is_none() { ", stopped early" } else { "" };
    html! {
        .tiles {
            @for (split, metrics, note) in [("Test", &summary.test, test_note), ("Validation", &summary.valid, valid_note)] {
                @if metrics.contains_key(metric) { (tile(&format!("{split} {metric}"), figure(metrics.get(metric)), note)) }
            }
            @if let Some((name, score)) = rival { (tile("Best baseline", figure(Some(score)), name.replace('_', " "))) }
            (tile("Parameters", count(summary.parameters), format!("on {}", summary.device)))
            (tile("Training", format!("{:.1} s", summary.seconds), format!("{} steps{ending}", count(summary.steps))))
        }
    }
}

fn results(summary: &Summary, evaluation: Option<&Evaluation>) -> Markup {
    let Some(evaluation) = evaluation else {
        return card(
            "Results",
            html! { p { "There are none: the run held nothing out, or `train.evaluate` was off." } },
        );
    };
    let (split, scored) =
        if summary.test.is_empty() { ("Validation", &summary.valid) } else { ("Test", &summary.test) };
    let mut lines = vec![Line { leads: true, ..Line::new("model", scored) }];
    let baseline =
        |(name, own): (&String, _)| Line::new(&format!("baseline: {}", name.replace('_', " ")), own);
    lines.extend(summary.baselines.iter().map(baseline));
    lines.extend(
        (split == "Test" && !summary.valid.is_empty())
            .then(|| Line::new("model, on validation", &summary.valid)),
    );
    let body = html! {
        (metrics_table("", &summary.metric, &lines))
        p {
            (count(evaluation.examples)) " examples."
            @if summary.folds.is_some() { " The figures are means over the folds; in the breakdowns below, weighted by their examples." }
            @if let Some(how) = &evaluation.sampled { " Sampled: " (text(how)) "." }
            @if evaluation.left_out > 0 { " Left out: " (count(evaluation.left_out)) " edges that the model trained on." }
        }
    };
    card(&format!("{split} results"), body)
}

fn confusion(evaluation: &Evaluation) -> Option<Markup> {
    let classes = Some(&evaluation.classes).filter(|classes| !classes.is_empty())?;
    let is_tall = classes.len() > 3 && classes.iter().any(|class| class.chars().count() > 4);
    let body = html! {
        p { "A row per true class, and a column per predicted one. The shade is the share of the row." }
        .scroll { table.confusion.tall[is_tall] {
            thead { tr { th {} @for class in classes { th { (text(class)) } } } }
            tbody { @for (truth, (class, row)) in classes.iter().zip(&evaluation.confusion).enumerate() {
                @let total = row.iter().sum::<usize>().max(1);
                tr {
                    th { (text(class)) }
                    @for (predicted, &examples) in row.iter().enumerate() {
                        td.right[truth == predicted] style=(format!("--share:{}%", 60 * examples / total)) {
                            @if examples > 0 { (count(examples)) } @else { "·" }
                        }
                    }
                }
            } }
        } }
    };
    Some(card("Confusion matrix", body))
}

fn folds(summary: &Summary) -> Option<Markup> {
    let folds = summary.folds.as_ref().filter(|folds| !folds.test_std.is_empty())?;
    let mut lines: Vec<_> =
        folds.test.iter().zip(1..).map(|(own, fold)| Line::new(&fold.to_string(), own)).collect();
    lines.extend([
        Line { leads: true, ..Line::new("mean", &summary.test) },
        Line::new("standard deviation", &folds.test_std),
    ]);
    Some(card("By fold", metrics_table("fold", &summary.metric, &lines)))
}

fn settings(subject: &Subject) -> Markup {
    let toml = subject.config.to_table(&subject.folder).to_string();
    let table = |table: &str| table.lines().map(printable).collect::<Vec<_>>().join("\n");
    card("Config", html! { pre { @for part in toml.split("\n\n") { span { (table(part)) } } } })
}

fn provenance(subject: &Subject) -> Markup {
    let machine = subject.summary.iter().flat_map(|summary| {
        let hardware = summary.hardware.iter().map(|(key, value)| (format!("hardware {key}"), value));
        hardware.chain(summary.versions.iter().map(|(key, value)| (format!("{key} version"), value)))
    });
    let data = subject.fingerprints.iter().map(|(table, hash)| (format!("fingerprint of [{table}]"), hash));
    card(
        "Data and machine",
        text_table(&[], data.chain(machine).map(|(key, value)| (key, vec![value.clone()]))),
    )
}
