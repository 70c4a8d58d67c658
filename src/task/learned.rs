//! A trained model apart from its data: its weights, and what their rows and columns stand for.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::labelled::Priors;
use super::{Model, Past};
use crate::config::{Config, Shape, TaskKind};
use crate::data::Schema;
use crate::error::Result;
use crate::nn::{Array, Arrays, Axis};

pub struct Learned {
    pub outline: Outline,
    pub past: Past,
    pub weights: Arrays,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Outline {
    /// The settings that shape the model, as TOML by dotted key.
    pub settings: IndexMap<String, String>,
    pub schema: Schema,
    /// The relations that the layers have weights for, reverses and loops included.
    pub directions: Vec<String>,
    pub priors: Option<Priors>,
    /// Whether a labelled task had a part in the weights, and saw edges that [`Past`] does not list.
    pub saw_every_edge: bool,
    /// The run that a run's own copy of its start was taken from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copied_from: Option<String>,
    /// For each node type with learned vectors, the id of each row.
    pub ids: IndexMap<String, Vec<String>>,
}

impl Outline {
    /// Whether the weights mean something else under another value of this key.
    pub fn is_shape(key: &str) -> bool {
        key.starts_with("model.") && !key.ends_with("dropout")
            || matches!(key, "task.decoder" | "task.reciprocal")
    }

    pub fn of(model: &Model) -> Self {
        let problem = model.problem;
        let ids = model.weights.list.iter().filter_map(|weight| {
            let Axis::Nodes(at) = weight.axis else { return None };
            let nodes = &problem.data.nodes[at];
            Some((nodes.name.clone(), nodes.ids.iter().map(String::from).collect()))
        });
        let mut settings = problem.config.settings();
        settings.retain(|key, _| Self::is_shape(key));
        Self {
            settings,
            schema: problem.data.schema.clone(),
            directions: problem.graph.relations.clone(),
            priors: problem.truth.as_ref().map(|truth| truth.priors.clone()),
            saw_every_edge: problem.kind() != TaskKind::Link
                || problem.origin.as_ref().is_some_and(|origin| origin.outline.saw_every_edge),
            copied_from: None,
            ids: ids.collect(),
        }
    }

    /// The positions of the relations to predict or label, or of the one node type to label.
    pub fn targets(&self, kind: TaskKind) -> Vec<usize> {
        let position = |name: &String| match kind {
            TaskKind::Node => self.schema.nodes.get_index_of(name),
            _ => self.schema.relations.get_index_of(name),
        };
        self.schema.target.iter().filter_map(position).collect()
    }

    /// Gives a filled `config` this model's shape wherever the user left that open. Defaults follow the
    /// size of the data, so on a graph that has grown they could choose a model that these weights do not fit.
    pub(super) fn impose(&self, config: &mut Config, shape: &Shape) -> Result<()> {
        if config.task.kind == TaskKind::Link && self.saw_every_edge {
            return Err(config
                .error("task.kind", "a link task cannot start from a node, graph or edge task's weights")
                .hint("they were trained with the edges in view, so none could be held out: train afresh"));
        }
        // One setting at a time, since the defaults of the others may follow from it.
        for (key, old) in &self.settings {
            if config.gives(key) || config.settings().get(key) == Some(old) {
                continue;
            }
            let shaped = config.with(&[format!("{key}={old}")]).and_then(|mut shaped| {
                (shaped.task.objective, shaped.task.split_by) = (config.task.objective, config.task.split_by);
                shaped.from.clone_from(&config.from);
                shaped.fill_defaults(shape).map(|()| shaped)
            });
            // Where an old setting clashes with the user's own, those win.
            shaped.into_iter().for_each(|shaped| *config = shaped);
        }
        match self.settings.get("model.hidden").filter(|&old| *old != config.model.hidden.to_string()) {
            Some(old) => Err(config
                .error(
                    "model.hidden",
                    format!("no weight would fit: the run to start from has `hidden = {old}`"),
                )
                .hint("set it to that, or train afresh")),
            None => Ok(()),
        }
    }

    /// A relation or one of its directions, by what does not change when others join it.
    fn lasting(&self, direction: &str) -> String {
        let (name, way) = self.relation_of(direction);
        self.schema.relations.get(name).map_or(direction.into(), |relation| {
            format!("{}\0{}\0{}\0{way}", relation.from, relation.name, relation.to)
        })
    }

    fn relation_of<'a>(&self, direction: &'a str) -> (&'a str, &'static str) {
        match direction.strip_suffix(" (reverse)") {
            Some(name) if !self.schema.relations.contains_key(direction) => (name, "reverse"),
            _ => (direction, ""),
        }
    }

    /// What owns each run of a weight's rows, unless the weight is all one piece. `types` name the axes' types.
    fn row_names(&self, weight: &str, axis: Axis, types: &Schema) -> Option<Vec<String>> {
        let schema = &self.schema;
        let type_name = |at: usize| types.nodes.get_index(at).map_or("", |(name, _)| name);
        let nodes = |at: usize| schema.nodes.get(type_name(at)).cloned().unwrap_or_default();
        // Relations share these rows by position, so a row's name is that of all its columns.
        let edge_columns = |owner: &str, relations: &[&str], width: usize| {
            let columns: Vec<_> = relations.iter().map(|name| schema.edge_columns(name)).collect();
            let name = |at: usize| {
                let own: indexmap::IndexSet<_> = columns.iter().filter_map(|names| names.get(at)).collect();
                format!("{owner}\0{own:?}")
            };
            (0..width).map(name).collect::<Vec<_>>()
        };
        let widest = |relations: &[&str]| {
            relations.iter().map(|name| schema.edge_columns(name).len()).max().unwrap_or(0)
        };
        Some(match axis {
            Axis::Whole if weight == "edge.own" => {
                let targets: Vec<_> = schema.target.iter().map(String::as_str).collect();
                let flags = targets.iter().filter(|_| targets.len() > 1).map(|name| self.lasting(name));
                edge_columns("", &targets, widest(&targets)).into_iter().chain(flags).collect()
            }
            Axis::Whole => return None,
            Axis::Directions if weight.ends_with(".edge") => {
                let width = widest(&schema.relations.keys().map(String::as_str).collect::<Vec<_>>());
                let rows =
                    |name: &String| edge_columns(&self.lasting(name), &[self.relation_of(name).0], width);
                self.directions.iter().flat_map(rows).collect()
            }
            Axis::Directions => self.directions.iter().map(|name| self.lasting(name)).collect(),
            Axis::Relations => schema.relations.keys().map(|name| self.lasting(name)).collect(),
            Axis::NodeTypes => schema.nodes.keys().cloned().collect(),
            Axis::Nodes(at) => self.ids.get(type_name(at)).cloned().unwrap_or_default(),
            Axis::Dense(at) => nodes(at).dense_columns(),
            Axis::Sparse(at) => nodes(at).sparse_columns(),
        })
    }

    fn column_names(&self, weight: &str) -> Option<Vec<String>> {
        let labels = self.schema.labels.as_ref().filter(|_| matches!(weight, "output" | "output_bias"))?;
        Some(labels.names.iter().map(|name| format!("{}\0{name}", labels.objective)).collect())
    }
}

/// The (new, old) positions that have the same owner, along one side of a weight.
fn matched(names: [Option<Vec<String>>; 2], [new_size, old_size]: [usize; 2]) -> Vec<(usize, usize)> {
    let [new, old] = names.map(|names| names.unwrap_or(vec![String::new()]));
    let run = new_size / new.len().max(1);
    if run * old.len() != old_size {
        return Vec::new();
    }
    let old: HashMap<_, _> = old.iter().zip(0..).collect();
    let owners = new.iter().enumerate().filter_map(|(at, name)| Some((at, *old.get(name)?)));
    owners.flat_map(|(new, old): (usize, usize)| (new * run..).zip(old * run..(old + 1) * run)).collect()
}

impl Learned {
    /// Gives `model` these weights wherever name and id agree. The rest keep their first values.
    pub(super) fn carry_into(&self, model: &mut Model) -> Result<()> {
        let (outlines, ops) = ([&Outline::of(model), &self.outline], model.weights.ops.clone());
        let (mut carried, mut fresh) = (0, Vec::new());
        for weight in &mut model.weights.list {
            let (name, rows, cols) = (&weight.name, weight.tensor.rows, weight.tensor.cols);
            let Some(Array { shape: [old_rows, old_cols], values: old }) = self.weights.get(name) else {
                fresh.push(name.clone());
                continue;
            };
            let row_names = outlines.map(|outline| outline.row_names(name, weight.axis, &outlines[0].schema));
            let same_rows = matched(row_names, [rows, *old_rows]);
            let same_cols = matched(outlines.map(|outline| outline.column_names(name)), [cols, *old_cols]);
            let mut values = ops.download(&weight.tensor)?;
            for &(row, old_row) in &same_rows {
                for &(col, old_col) in &same_cols {
                    values[row * cols + col] = old[old_row * old_cols + old_col];
                }
            }
            weight.tensor = ops.upload(&values, rows, cols)?;
            carried += same_rows.len() * same_cols.len();
            fresh.extend((same_rows.len() * same_cols.len() < rows * cols).then(|| name.clone()));
        }
        let (source, all) =
            (self.outline.copied_from.as_deref().unwrap_or_default(), model.weights.parameters());
        tracing::info!("the run starts with {carried} of its {all} parameters from {source}");
        tracing::debug!("these weights start fresh, in whole or in part: {fresh:?}");
        Ok(())
    }
}
