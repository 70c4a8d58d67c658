//! All that reading learned from the tables, and that other tables need to be encoded alike.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::config::{Feature, Objective};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Schema {
    /// In the order of `Dataset::nodes`.
    pub nodes: IndexMap<String, NodeSchema>,
    /// In the order of `Dataset::relations`.
    pub relations: IndexMap<String, RelationSchema>,
    /// By edge table. The relations of one table share them.
    pub edge_features: IndexMap<String, Vec<Encoder>>,
    /// The task's node type or relations, by their names in the data set. Empty in a graph task.
    pub target: Vec<String>,
    pub labels: Option<LabelSchema>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct NodeSchema {
    /// The columns of its `matrix`, which come first in the dense part.
    pub matrix: Option<usize>,
    pub features: Vec<Encoder>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct RelationSchema {
    /// Its own name, without the types.
    pub name: String,
    pub table: String,
    pub from: String,
    pub to: String,
    pub undirected: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct LabelSchema {
    pub objective: Objective,
    /// The classes, the labels or the numeric columns, as typed.
    pub names: Vec<String>,
}

/// How one column of a table becomes columns of numbers.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Encoder {
    pub column: String,
    pub feature: Feature,
    pub encoding: Encoding,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    /// `(x - mean) / spread`, or 0 if missing. With `flags_missing`, a second column is 1 there.
    Number {
        mean: f64,
        spread: f64,
        flags_missing: bool,
    },
    /// A column per name, times its weight if there are any.
    Names {
        names: Vec<String>,
        weights: Vec<f32>,
    },
    Vector {
        width: usize,
    },
}

impl Encoder {
    pub fn width(&self) -> usize {
        match &self.encoding {
            Encoding::Number { flags_missing, .. } => 1 + usize::from(*flags_missing),
            Encoding::Names { names, .. } => names.len(),
            Encoding::Vector { width } => *width,
        }
    }

    /// Such as `year`, `year?` (is it missing), `venue=KDD` and `embedding[3]`.
    pub fn column_names(&self) -> Vec<String> {
        let column = &self.column;
        match &self.encoding {
            Encoding::Number { .. } => [column.clone(), format!("{column}?")][..self.width()].to_vec(),
            Encoding::Names { names, .. } => names.iter().map(|name| format!("{column}={name}")).collect(),
            Encoding::Vector { width } => (0..*width).map(|at| format!("{column}[{at}]")).collect(),
        }
    }
}

impl NodeSchema {
    pub fn has_features(&self) -> bool {
        self.matrix.is_some() || !self.features.is_empty()
    }

    /// Numbers join the sparse part beside a matrix, so that a mapped one is never copied.
    pub(super) fn is_dense(&self, encoder: &Encoder) -> bool {
        match encoder.encoding {
            Encoding::Number { .. } => self.matrix.is_none(),
            Encoding::Names { .. } => false,
            Encoding::Vector { .. } => true,
        }
    }

    /// A name for each column of `Features::dense`.
    pub fn dense_columns(&self) -> Vec<String> {
        let matrix = (0..self.matrix.unwrap_or(0)).map(|at| format!("matrix[{at}]"));
        matrix
            .chain(self.features.iter().filter(|e| self.is_dense(e)).flat_map(Encoder::column_names))
            .collect()
    }

    /// A name for each column of `Features::sparse`.
    pub fn sparse_columns(&self) -> Vec<String> {
        self.features.iter().filter(|e| !self.is_dense(e)).flat_map(Encoder::column_names).collect()
    }
}

impl Schema {
    /// A name for each column of this relation's `Relation::features`.
    pub fn edge_columns(&self, relation: &str) -> Vec<String> {
        let encoders =
            self.relations.get(relation).and_then(|relation| self.edge_features.get(&relation.table));
        encoders.into_iter().flatten().flat_map(Encoder::column_names).collect()
    }
}
