//! What there is to know about a problem before training on it.

use indexmap::IndexMap;
use serde::Serialize;

use crate::config::{Objective, SplitBy, TaskKind};
use crate::data::{Relation, Split, giveaway};
use crate::graph::{BitSet, Groups};
use crate::task::Problem;
use crate::train::Memory;

pub const SPLITS: [Split; 3] = [Split::Train, Split::Valid, Split::Test];

#[derive(Serialize)]
pub struct Facts {
    pub task: TaskKind,
    pub nodes: IndexMap<String, Nodes>,
    pub relations: IndexMap<String, Edges>,
    pub graphs: Option<Graphs>,
    pub splits: IndexMap<&'static str, Examples>,
    pub warnings: Vec<String>,
    pub memory: Memory,
}

#[derive(Serialize)]
pub struct Nodes {
    pub count: usize,
    pub features: usize,
    pub isolated: usize,
    /// Over all relations and both directions.
    pub degree: Spread,
}

#[derive(Serialize)]
pub struct Edges {
    pub from: String,
    pub to: String,
    pub undirected: bool,
    pub rows: usize,
    /// The rows that repeat an earlier one's pair of nodes.
    pub duplicates: usize,
    /// Fewer than `rows` where duplicates are merged.
    pub edges: usize,
    pub self_loops: usize,
    /// The rows that `where` turned away.
    pub filtered: usize,
    pub features: usize,
}

#[derive(Serialize)]
pub struct Graphs {
    pub count: usize,
    pub nodes: Spread,
}

#[derive(Serialize, Default)]
pub struct Spread {
    pub least: u32,
    pub median: u32,
    pub mean: f64,
    pub most: u32,
}

#[derive(Serialize, Default)]
pub struct Examples {
    pub count: usize,
    /// Held-out examples with a node that has no training edge.
    pub cold: Option<usize>,
    /// Held-out edges that an earlier split has too.
    pub repeated: Option<usize>,
    /// Held-out edges whose nodes a training edge joins some other way.
    pub linked: Option<usize>,
    /// Examples per class, or positive ones per label.
    pub classes: IndexMap<String, usize>,
    /// The mean of each number to predict.
    pub means: IndexMap<String, f64>,
}

impl Spread {
    fn of(mut values: Vec<u32>) -> Self {
        values.sort_unstable();
        let (Some(&least), Some(&most)) = (values.first(), values.last()) else { return Self::default() };
        let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64;
        Self { least, median: values[values.len() / 2], mean, most }
    }
}

impl Facts {
    pub fn new(problem: &Problem, memory: Memory) -> Self {
        let (data, edges) = (&problem.data, &problem.edges);
        let mut degrees = vec![0u32; problem.graph.adjacency.nodes()];
        edges.src.iter().chain(&edges.dst).for_each(|&node| degrees[node as usize] += 1);
        let nodes = data.nodes.iter().enumerate().map(|(at, nodes)| {
            let own: Vec<_> = edges.nodes_of(at).map(|node| degrees[node as usize]).collect();
            let (dense, sparse) = (nodes.features.dense.as_ref(), nodes.features.sparse.as_ref());
            let features = dense.map_or(0, |dense| dense.cols()) + sparse.map_or(0, |sparse| sparse.width);
            let isolated = own.iter().filter(|&&degree| degree == 0).count();
            (nodes.name.clone(), Nodes { count: own.len(), features, isolated, degree: Spread::of(own) })
        });
        let relations = data.relations.iter().zip(edges.rows.iter()).map(|(relation, kept)| {
            let facts = Edges {
                from: data.nodes[relation.from].name.clone(),
                to: data.nodes[relation.to].name.clone(),
                undirected: relation.is_symmetric(),
                rows: relation.src.len(),
                duplicates: duplicates(relation),
                edges: kept.len(),
                self_loops: relation
                    .src
                    .iter()
                    .zip(&relation.dst)
                    .filter(|(src, dst)| relation.from == relation.to && src == dst)
                    .count(),
                filtered: relation.rejected.len(),
                features: relation.features.as_ref().map_or(0, |features| features.cols()),
            };
            (relation.name.clone(), facts)
        });
        let sizes = || Spread::of(problem.members.iter().map(|members| members.len() as u32).collect());
        let mut facts = Self {
            task: problem.kind(),
            nodes: nodes.collect(),
            relations: relations.collect(),
            graphs: data.graphs.as_ref().map(|graphs| Graphs { count: graphs.ids.len(), nodes: sizes() }),
            splits: splits(problem),
            warnings: Vec::new(),
            memory,
        };
        facts.warnings = facts.doubts(problem);
        facts
    }

    fn doubts(&self, problem: &Problem) -> Vec<String> {
        let mut doubts = Vec::new();
        for found in giveaway::find(&problem.data) {
            let what = found.only.map_or("the label".into(), |class| format!("the label {class:?}"));
            doubts.push(format!(
                "feature `{}` of [{}] gives {what} away by itself; if it was made from the label, remove it",
                found.feature, found.table
            ));
        }
        for (name, split) in self.splits.iter().skip(1) {
            if let Some(repeated @ 1..) = split.repeated {
                doubts.push(format!("{repeated} {name} edges are in an earlier split too"));
            }
            if let Some(cold) = split.cold.filter(|&cold| 2 * cold > split.count) {
                let is_forecast =
                    problem.kind() == TaskKind::Link && problem.config.task.split_by == Some(SplitBy::Time);
                let remedy = if is_forecast {
                    "; `split_by = \"time_per_src\"` would test the sources that training knows"
                } else {
                    ""
                };
                doubts.push(format!(
                    "{cold} of the {} {name} examples have a node with no training edge{remedy}",
                    split.count
                ));
            }
        }
        for (class, _) in self.splits[0].classes.iter().filter(|(_, count)| **count == 0).take(5) {
            doubts.push(format!("no training example has the label {class:?}"));
        }
        if let Err(excess) = self.memory.refuse_excess(problem) {
            doubts.push(format!("{}: {}", excess.cause, excess.hint.unwrap_or_default()));
        }
        doubts
    }
}

fn duplicates(relation: &Relation) -> usize {
    let pair = |(&src, &dst): (&u32, &u32)| {
        if relation.is_symmetric() && dst < src { (dst, src) } else { (src, dst) }
    };
    let mut pairs: Vec<_> = relation.src.iter().zip(&relation.dst).map(pair).collect();
    pairs.sort_unstable();
    pairs.dedup();
    relation.src.len() - pairs.len()
}

fn splits(problem: &Problem) -> IndexMap<&'static str, Examples> {
    let (edges, kind) = (&problem.edges, problem.kind());
    let on_edges = matches!(kind, TaskKind::Link | TaskKind::Edge);
    let members =
        |split| BitSet::of(edges.count(), problem.examples(split).iter().copied().filter(|_| on_edges));
    // In a split by time, the graph also holds the held-out edges, for the examples that come after them.
    let (valid, test) = (members(Split::Valid), members(Split::Test));
    let training = || {
        problem.graph.edges().iter().copied().filter(|&edge| !valid.contains(edge) && !test.contains(edge))
    };
    let is_training = BitSet::of(edges.count(), training());
    let ends = |edge: u32| [edges.src[edge as usize], edges.dst[edge as usize]];
    let warm = BitSet::of(problem.graph.adjacency.nodes(), training().flat_map(ends));
    let groups = on_edges.then(|| (edges.by_triple(&problem.data), edges.by_pair()));

    let facts = |split: Split| {
        let examples = problem.examples(split);
        let count = |holds: &dyn Fn(u32) -> bool| examples.iter().filter(|&&example| holds(example)).count();
        let mut facts = Examples { count: examples.len(), ..Examples::default() };
        if let Some((triples, pairs)) = groups.as_ref().filter(|_| split != Split::Train) {
            let meets = |groups: &Groups, example, set: &BitSet| {
                groups.with(example).iter().any(|&edge| set.contains(edge))
            };
            let repeats = |example| {
                meets(triples, example, &is_training)
                    || split == Split::Test && meets(triples, example, &valid)
            };
            facts.cold = Some(count(&|example| ends(example).iter().any(|&node| !warm.contains(node))));
            // Timed rows that name the same nodes are separate events.
            let timed = |example| problem.data.relations[edges.relation_of(example)].marks.time.is_some();
            facts.repeated =
                Some(problem.left_out(split) + count(&|example| !timed(example) && repeats(example)));
            facts.linked = Some(count(&|example| meets(pairs, example, &is_training)));
        } else if kind == TaskKind::Node && split != Split::Train {
            facts.cold = Some(count(&|example| !warm.contains(edges.types[problem.targets[0]] + example)));
        }
        let Some(truth) = &problem.truth else { return facts };
        if truth.objective == Objective::Classify {
            facts.classes = truth.names.iter().map(|name| (name.clone(), 0)).collect();
            examples.iter().for_each(|&example| facts.classes[truth.class(example) as usize] += 1);
            return facts;
        }
        for (at, name) in truth.names.iter().enumerate() {
            let known =
                examples.iter().map(|&example| truth.value(example, at)).filter(|value| !value.is_nan());
            let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
            if truth.objective == Objective::Multilabel {
                facts.classes.insert(name.clone(), sum as usize);
            } else {
                facts.means.insert(name.clone(), sum / count);
            }
        }
        facts
    };
    SPLITS.into_iter().map(|split| (split.name(), facts(split))).collect()
}
