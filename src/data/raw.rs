//! Tables as they were read: ids are numbers by now, but nothing is encoded.

use super::source::Column;
use super::{Ids, Matrix};

#[derive(Default)]
pub struct Raw {
    pub nodes: Vec<RawNodes>,
    pub edges: Vec<RawEdges>,
    pub graphs: Option<RawGraphs>,
}

#[derive(Default)]
pub struct RawNodes {
    pub name: String,
    pub ids: Ids,
    pub graph: Option<Vec<u32>>,
    pub matrix: Option<Matrix>,
    pub columns: Vec<Column>,
}

#[derive(Default)]
pub struct RawGraphs {
    pub ids: Ids,
    pub columns: Vec<Column>,
}

#[derive(Default)]
pub struct RawEdges {
    /// The table's name.
    pub name: String,
    pub undirected: bool,
    pub relations: Vec<RawRelation>,
    /// Each row's place in `relations`. It may be empty if there is just one.
    pub relation: Vec<u32>,
    pub src: Vec<u32>,
    pub dst: Vec<u32>,
    pub columns: Vec<Column>,
}

pub struct RawRelation {
    pub name: String,
    pub from: usize,
    pub to: usize,
    pub rejected: Vec<(u32, u32)>,
}
