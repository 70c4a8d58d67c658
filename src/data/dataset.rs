//! The user's tables in memory. Nothing here is split, merged or reversed yet: that is `graph`'s job.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Cached, Ids, Matrix, Schema};

#[derive(Clone, Debug, Default)]
pub struct Dataset {
    pub nodes: Vec<NodeType>,
    pub relations: Vec<Relation>,
    pub graphs: Option<Graphs>,
    pub schema: Schema,
    /// A hash of each table's content by its config key, such as `edges.cites`. It is the same
    /// wherever the files lie.
    pub fingerprints: IndexMap<String, String>,
    /// Only for large tables, and only true of the data set as it was loaded.
    pub cached: Option<Cached>,
}

#[derive(Clone, Debug, Default)]
pub struct NodeType {
    pub name: String,
    pub ids: Ids,
    pub features: Features,
    /// Each node's graph, numbered as in [`Graphs::ids`].
    pub graph: Option<Vec<u32>>,
    pub marks: Marks,
}

/// The rows of one (source type, name, destination type), in file order, duplicates and all.
#[derive(Clone, Debug, Default)]
pub struct Relation {
    /// Unique in the data set: a name that joins several pairs of types becomes `from:name:to`.
    pub name: String,
    /// The names by which `task.target` may choose it: its own, as typed, and its `[edges.NAME]` table's.
    pub aliases: Vec<String>,
    /// Positions in [`Dataset::nodes`].
    pub from: usize,
    pub to: usize,
    pub undirected: bool,
    /// Numbered as in the end's [`NodeType::ids`].
    pub src: Vec<u32>,
    pub dst: Vec<u32>,
    /// A row per edge. Categories and bags are spread into columns.
    pub features: Option<Matrix>,
    pub marks: Marks,
    /// The (src, dst) of the rows that `where` turned away. They are no edges, but not new links either.
    pub rejected: Vec<(u32, u32)>,
}

impl Relation {
    /// Whether an edge is its own mirror image. Between two node types, each direction has its own weights.
    pub fn is_symmetric(&self) -> bool {
        self.undirected && self.from == self.to
    }
}

#[derive(Clone, Debug, Default)]
pub struct Graphs {
    pub ids: Ids,
    pub marks: Marks,
}

/// What a table says of its rows as examples. Each vector has an entry per row.
#[derive(Clone, Debug, Default)]
pub struct Marks {
    /// Finite; dates are seconds since 1970.
    pub time: Option<Vec<f64>>,
    /// From a split column or from split files. A row with an empty cell is in no split.
    /// Every relation of such a table has it, even one that is not a target.
    pub split: Option<Vec<Option<Split>>>,
    /// Only on the tables that the task labels.
    pub labels: Option<Labels>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    Train,
    Valid,
    Test,
}

impl Split {
    pub fn name(self) -> &'static str {
        ["train", "valid", "test"][self as usize]
    }
}

/// Class and column names are in [`Schema::labels`], and are shared by all labelled tables.
#[derive(Clone, Debug)]
pub enum Labels {
    /// `classify`: each row's class, if it has one.
    Classes(Vec<Option<u32>>),
    /// `multilabel` (0 or 1) and `regress`: a column per name, and NaN where the value is unknown.
    Values(Matrix),
}

/// A node type's encoded features. With neither part, `model.vectors` counts it as featureless.
#[derive(Clone, Debug, Default)]
pub struct Features {
    pub dense: Option<Matrix>,
    pub sparse: Option<Arc<SparseRows>>,
}

/// Row `i` owns `offsets[i]..offsets[i + 1]` of `columns` (ascending, distinct, below `width`) and `values`.
#[derive(Clone, Debug, Default)]
pub struct SparseRows {
    pub width: usize,
    pub offsets: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<f32>,
}

/// Whether every edge is listed in both directions.
pub fn is_symmetric(src: &[u32], dst: &[u32]) -> bool {
    let sorted = |a: &[u32], b: &[u32]| {
        let mut pairs: Vec<_> = a.iter().zip(b).filter(|(a, b)| a < b).map(|(&a, &b)| (a, b)).collect();
        pairs.sort_unstable();
        pairs
    };
    let count = |a: &[u32], b: &[u32]| a.iter().zip(b).filter(|(a, b)| a < b).count();
    count(src, dst) == count(dst, src) && sorted(src, dst) == sorted(dst, src)
}
