//! The likeliest task for some tables, and the features that it leaves.

use indexmap::IndexMap;

use super::sheet::Sheet;
use super::{Draft, Sheets, columns};
use crate::config::{Feature, FeatureKind, Files, Names, Objective, TaskKind};

/// With fewer graphs than this, there is nothing to learn about whole graphs.
const FEWEST_GRAPHS: usize = 20;

pub fn choose(sheets: &mut Sheets, draft: &mut Draft) {
    for (name, (sheet, taken)) in &mut sheets.edges {
        if let Some(time) = columns::time(sheet).filter(|time| !taken.contains(&time.name)) {
            draft.config.edges.entry(name.clone()).or_default().time = Some(time.name.clone());
            draft.note(
                &format!("edges.{name}"),
                "with `time`, the latest examples are held out, and no message comes from the future",
            );
            taken.push(time.name.clone());
        }
    }
    if !label(sheets, draft) {
        links(sheets, draft);
    }
    let config = &mut draft.config;
    if config.task.kind != TaskKind::Graph {
        config.graphs = None;
        if config.edges.values().all(|table| table.graph.is_none()) {
            config.nodes.values_mut().for_each(|table| table.graph = None);
        }
    }
    // Split files mean something only on the tables that the task splits.
    let (kind, target) = (config.task.kind, config.task.target.clone());
    let is_target = |name: &String| {
        kind == TaskKind::Node && target.as_ref().is_none_or(|names| names.as_slice().contains(name))
    };
    let nodes =
        config.nodes.iter_mut().filter(|(name, _)| !is_target(name)).map(|(_, table)| &mut table.file);
    let edges = config
        .edges
        .values_mut()
        .filter(|_| matches!(kind, TaskKind::Node | TaskKind::Graph))
        .map(|table| &mut table.file);
    for file in nodes.chain(edges) {
        if let Some(Files::Splits { train, valid, test }) = file.clone() {
            *file = Some(Files::Many([train].into_iter().chain(valid).chain(test).collect()));
        }
    }

    // A layout's own features apply unless its table is there, so it gets one even if that stays empty.
    for (name, (sheet, taken)) in &sheets.nodes {
        let features = features(sheet, taken, &format!("nodes.{name}"), draft);
        draft.config.nodes.entry(name.clone()).or_default().features = features;
    }
    for (name, (sheet, taken)) in &sheets.edges {
        let features = features(sheet, taken, &format!("edges.{name}"), draft);
        draft.config.edges.entry(name.clone()).or_default().features = features;
    }
}

/// Sets a graph, node or edge task, if some table has labels.
fn label(sheets: &mut Sheets, draft: &mut Draft) -> bool {
    let (types, relations) = (draft.config.nodes.len().max(sheets.nodes.len()), sheets.edges.len());
    let graphs = sheets
        .graphs
        .iter_mut()
        .filter(|(sheet, _)| sheet.rows >= FEWEST_GRAPHS)
        .map(|table| (TaskKind::Graph, None, table));
    let nodes = sheets
        .nodes
        .iter_mut()
        .map(|(name, table)| (TaskKind::Node, Some(name).filter(|_| types > 1), table));
    let edges = sheets
        .edges
        .iter_mut()
        .map(|(name, table)| (TaskKind::Edge, Some(name).filter(|_| relations > 1), table));
    for (kind, target, (sheet, taken)) in graphs.chain(nodes).chain(edges) {
        let split = columns::split(sheet).map(|column| column.name.clone());
        // Whatever else a table of graphs holds is there to be predicted.
        let rest = sheet
            .columns
            .iter()
            .rev()
            .map(|column| column.name.as_str())
            .filter(|name| Some(*name) != split.as_deref() && !name.contains("mask"));
        let also: Vec<_> = match kind {
            TaskKind::Graph => rest.collect(),
            TaskKind::Edge => vec!["rating", "stars"],
            _ => Vec::new(),
        };
        let Some((column, objective)) = columns::label(sheet, &also, taken) else { continue };
        let task = &mut draft.config.task;
        (task.kind, task.target, task.objective) = (kind, target.cloned().map(Names::One), Some(objective));
        (task.label, task.split) = (
            Some(Names::One(column.name.clone())),
            split.filter(|_| !matches!(sheet.files, Some(Files::Splits { .. }))),
        );
        taken.push(column.name.clone());
        let what = if objective == Objective::Classify {
            format!("{} classes", column.present().len())
        } else {
            "the values to predict".into()
        };
        draft.note("task", format!("`{}` in `{}` looks like a label, with {what}", column.name, sheet.name));
        if kind == TaskKind::Edge {
            draft.note("task", "to recommend new links instead, keep only `kind = \"link\"` and `rank = \"dst\"` here, and pick the good rows with `where` in the edges' table");
            draft.note(
                "task",
                "if the rows have times, `split_by = \"time_per_src\"` then holds out each source's latest",
            );
        }
        return true;
    }
    false
}

fn links(sheets: &Sheets, draft: &mut Draft) {
    let task = &mut draft.config.task;
    task.kind = TaskKind::Link;
    let by_files = |sheet: &Sheet| matches!(sheet.files, Some(Files::Splits { .. }));
    task.split = sheets
        .edges
        .values()
        .find_map(|(sheet, _)| columns::split(sheet).filter(|_| !by_files(sheet)))
        .map(|column| column.name.clone());
    let is_split = |sheet: &Sheet| {
        task.split.as_ref().map_or(by_files(sheet), |name| sheet.named(&[name]).is_some() && !by_files(sheet))
    };
    let split: Vec<_> =
        sheets.edges.iter().filter(|(_, (sheet, _))| is_split(sheet)).map(|(name, _)| name.clone()).collect();
    if !split.is_empty() && split.len() < sheets.edges.len() {
        task.target = Some(Names::Many(split));
    }
    draft.note("task", "no column looks like a label, so the task is to predict missing edges");
    draft.note(
        "task",
        "to predict a column instead, set `kind = \"node\"` and `label`, and take it out of `features`",
    );
}

fn features(sheet: &Sheet, taken: &[String], key: &str, draft: &mut Draft) -> IndexMap<String, Feature> {
    /// An edge's features are dense.
    const WIDEST_EDGE: usize = 64;
    let on_edges = key.starts_with("edges.");
    let split = columns::split(sheet).map(|column| &column.name);
    let (mut features, mut unused) = (IndexMap::new(), IndexMap::<String, Vec<String>>::new());
    let mut called = std::collections::HashMap::<_, usize>::new();
    sheet.columns.iter().for_each(|column| *called.entry(&column.name).or_default() += 1);
    for column in sheet.columns.iter().filter(|column| {
        !taken.contains(&column.name) && Some(&column.name) != split && !column.name.is_empty()
    }) {
        let twice = called[&column.name] > 1;
        match if twice { Err("two columns have this name".into()) } else { columns::feature(column) } {
            Ok(mut feature) => {
                let named =
                    !matches!(feature.kind, FeatureKind::Number | FeatureKind::Date | FeatureKind::Vector);
                feature.vocabulary = (on_edges
                    && named
                    && (column.values.len() > WIDEST_EDGE || feature.kind != FeatureKind::Category))
                    .then_some(WIDEST_EDGE);
                features.insert(column.name.clone(), feature);
            }
            Err(why) => unused.entry(why).or_default().push(format!("`{}`", column.name)),
        }
    }
    let unused: Vec<_> = unused.iter().map(|(why, names)| format!("{} ({why})", names.join(", "))).collect();
    if !unused.is_empty() {
        draft.note(key, format!("not used: {}", unused.join("; ")));
    }
    features
}
