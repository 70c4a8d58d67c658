//! What explaining a prediction finds, in the user's ids.

use serde::Serialize;

use crate::config::TaskKind;

#[derive(Serialize)]
pub struct Explanation {
    pub task: TaskKind,
    /// Of a node or a graph.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(flatten)]
    pub edge: Option<Triple>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// A link's score, a label's log-odds, or the number.
    pub score: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probability: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cold: Option<bool>,
    pub edges_in_reach: usize,
    /// Those that were taken out on their own.
    pub edges_tried: usize,
    pub edges: Vec<Influence>,
    /// Between a link's ends, for a model that reads paths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<Path>,
    /// The node, or the two ends, that the prediction is about.
    #[serde(skip)]
    pub subjects: Vec<Node>,
    /// Further edges that show where the listed ones lie.
    #[serde(skip)]
    pub context: Vec<[Node; 2]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub node_type: String,
    pub id: String,
}

#[derive(Serialize)]
pub struct Triple {
    pub src: String,
    pub relation: String,
    pub dst: String,
    pub src_type: String,
    pub dst_type: String,
    #[serde(skip)]
    pub undirected: bool,
}

#[derive(Serialize)]
pub struct Influence {
    #[serde(flatten)]
    pub edge: Triple,
    pub hop: usize,
    /// At the layer nearest the prediction that reads the edge.
    pub attention: Option<f64>,
    pub attention_by_layer: Vec<Option<f64>>,
    /// How far the score falls without the edge.
    pub drop: f64,
}

#[derive(Serialize)]
pub struct Path {
    pub weight: f64,
    /// From the source to the destination. An edge may point either way along them.
    pub nodes: Vec<String>,
    pub edges: Vec<Triple>,
}

impl Triple {
    pub fn ends(&self) -> [Node; 2] {
        [(&self.src_type, &self.src), (&self.dst_type, &self.dst)]
            .map(|(node_type, id)| Node { node_type: node_type.clone(), id: id.clone() })
    }
}
