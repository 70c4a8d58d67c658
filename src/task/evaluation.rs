//! What an evaluation finds.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Metrics;

/// How much an evaluation works out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub enum Depth {
    /// The overall metrics, between epochs. Many links are sampled down to a few thousand.
    Quick,
    /// The overall metrics of all the examples.
    Overall,
    /// With the baselines and every breakdown.
    Full,
    /// With a row per example as well.
    Scores,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Evaluation {
    pub split: String,
    pub examples: usize,
    /// Edges that were not scored, because the model trained on them.
    pub left_out: usize,
    /// How the examples were sampled, if not all were scored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled: Option<String>,
    pub metrics: Metrics,
    pub by_relation: IndexMap<String, Slice>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub by_end: IndexMap<String, Slice>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub by_class: IndexMap<String, Slice>,
    /// By the number of edges that training saw at the node, or at an edge's rarer end.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub by_degree: IndexMap<String, Slice>,
    /// The examples with a node that had no training edge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unseen: Option<Slice>,
    /// Counts by true class and then by predicted one, in the order of `classes`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub confusion: Vec<Vec<usize>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    pub baselines: IndexMap<String, Metrics>,
    #[serde(skip)]
    pub scores: Scores,
}

/// The metrics of some of the examples.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Slice {
    pub examples: usize,
    /// The mean number of nodes that a link was ranked among, before the known edges were left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidates: Option<usize>,
    #[serde(flatten)]
    pub metrics: Metrics,
}

/// A row per example, as text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

/// A [`Slice`] of the examples `0..count` for each key that some have, in the keys' order.
pub(super) fn slices<K: Ord + Copy>(
    count: usize,
    key: impl Fn(usize) -> K,
    name: impl Fn(K) -> String,
    slice: impl Fn(&[usize]) -> Slice,
) -> IndexMap<String, Slice> {
    let mut groups = std::collections::BTreeMap::<K, Vec<usize>>::new();
    (0..count).for_each(|at| groups.entry(key(at)).or_default().push(at));
    groups.into_iter().map(|(key, members)| (name(key), slice(&members))).collect()
}

impl Evaluation {
    pub(super) fn split_by_degree(
        &mut self,
        degree: impl Fn(usize) -> usize,
        slice: impl Fn(&[usize]) -> Slice,
    ) {
        const FLOORS: [usize; 7] = [0, 1, 2, 4, 8, 32, 128];
        let name = |bin: usize| match FLOORS.get(bin + 1).map(|next| next - 1) {
            Some(last) if last == FLOORS[bin] => last.to_string(),
            Some(last) => format!("{}-{last}", FLOORS[bin]),
            None => format!("{}+", FLOORS[bin]),
        };
        self.by_degree =
            slices(self.examples, |at| FLOORS.partition_point(|&floor| floor <= degree(at)) - 1, name, slice);
        self.unseen = self.by_degree.get("0").cloned();
    }
}
