//! A config with its data: what is to be predicted, and what a model may see meanwhile.

use super::examples::Examples;
use super::labelled::Truth;
use super::pool::Pool;
use super::{Learned, Outline, metrics};
use crate::cache::{self, Entry};
use crate::config::{Config, Root, Shape, TaskKind};
use crate::data::{Dataset, Split};
use crate::error::{Result, suggest};
use crate::graph::{Edges, LOOP, Lists, Messages};
use crate::par;

/// An *example* is an edge's number in link and edge tasks, a node's number within its type in node
/// tasks, and a graph's number in graph tasks.
pub struct Problem {
    /// With every default filled in.
    pub config: Config,
    pub data: Dataset,
    pub edges: Edges,
    pub graph: Messages,
    /// The relations to predict or label, or the one node type to label.
    pub targets: Vec<usize>,
    /// Absent in link tasks.
    pub truth: Option<Truth>,
    /// Each graph's nodes, in graph tasks.
    pub members: Lists,
    /// The trained model that a run starts from.
    pub origin: Option<Learned>,
    examples: Examples,
    /// Each edge's id, if batches hide edges.
    ids: Vec<u32>,
    /// The places of `edges`, `examples` and `graph` in the cache.
    entries: [Option<Entry>; 3],
}

/// Examples that see the same edges.
pub struct Snapshot {
    pub horizon: u32,
    pub examples: Vec<u32>,
}

impl Problem {
    /// With `task.folds` but no `task.fold`, this is the first fold.
    pub fn new(config: Config, data: Dataset) -> Result<Self> {
        if config.from.is_some() {
            return Err(config
                .error("from", "only `gnn train` can start from another run")
                .hint("remove `from`"));
        }
        Self::build(config, data, None)
    }

    /// With the first weights from `origin`, and a split that holds out nothing it trained on.
    pub fn starting_from(config: Config, data: Dataset, mut origin: Learned) -> Result<Self> {
        if config.task.folds.is_some() {
            return Err(config
                .error("task.folds", "folds would test the examples that the run to start from trained on")
                .hint("remove `folds`, or train afresh"));
        }
        origin.past.sort();
        Self::build(config, data, Some(origin))
    }

    /// For putting a trained model to work: no split, and messages over every edge. Only the rows of
    /// relation `r` from `known[r]` on carry none, as they are questions.
    pub fn serving(config: Config, data: Dataset, outline: &Outline, known: &[usize]) -> Result<Self> {
        let edges = Edges::new(&data)?;
        let targets = outline.targets(config.task.kind);
        let mut truth = Truth::read(&config, &data, &edges, &targets)?;
        truth.iter_mut().zip(&outline.priors).for_each(|(truth, priors)| truth.priors = priors.clone());
        let seen = known.iter().enumerate().flat_map(|(relation, &rows)| {
            let first = edges.rows.offsets[relation];
            first..first + edges.rows.get(relation).partition_point(|&row| (row as usize) < rows) as u32
        });
        let graph = Messages::new(&data, &edges, seen.collect(), None, config.model.root == Root::Loop);
        let (members, examples) = (members(&data), Examples::default());
        let (ids, entries) = Default::default();
        Ok(Self { config, data, edges, graph, targets, truth, members, origin: None, examples, ids, entries })
    }

    fn build(mut config: Config, data: Dataset, origin: Option<Learned>) -> Result<Self> {
        let objective = data.schema.labels.as_ref().map(|labels| labels.objective.to_string());
        let mut of_edges =
            data.cached.as_ref().map(|tables| tables.entry.then((&objective, data.fingerprints.as_slice())));
        let edges = cache::read_or(&mut of_edges, || Edges::new(&data))?;
        let targets = targets(&config, &data)?;
        let mut truth = Truth::read(&config, &data, &edges, &targets)?;
        let pool = Pool::new(config.task.kind, &data, &edges, &targets, truth.as_ref());
        let (task, past) = (pool.settle(&mut config)?, origin.as_ref().map(|origin| &origin.past));
        let inputs = (format!("{task:?}"), &targets, past.map(|past| (&past.trained, &past.validated)));
        let mut of_examples = of_edges.as_ref().map(|edges| edges.then(("examples", inputs)));
        let examples = cache::read_or(&mut of_examples, || {
            Ok(pool.split(&task, past.map(|past| past.recall(task.kind, &data, &edges, &targets))))
        })?;
        pool.judge(&examples, &config, origin.is_some())?;
        let training = examples.of(Split::Train);
        if let Some(truth) = &mut truth {
            truth.learn(&config, training)?;
            config.task.objective = Some(truth.objective);
            config.task.positive = truth.priors.positive.map(|class| truth.names[class].clone());
        }
        let shape = Shape {
            nodes: edges.types[data.nodes.len()] as usize,
            featureless: data
                .nodes
                .iter()
                .filter(|nodes| nodes.features.dense.is_none() && nodes.features.sparse.is_none())
                .map(|nodes| nodes.ids.len())
                .sum(),
            edges: edges.count(),
            relations: data.relations.len(),
            examples: training.len(),
            has_words: data.nodes.iter().any(|nodes| {
                nodes
                    .features
                    .sparse
                    .as_ref()
                    .is_some_and(|rows| rows.values.len() >= 5 * nodes.ids.len() && rows.width >= 200)
            }),
            has_node_features: data
                .nodes
                .iter()
                .any(|nodes| nodes.features.dense.is_some() || nodes.features.sparse.is_some()),
            has_edge_features: data.relations.iter().any(|relation| relation.features.is_some()),
            has_rare_class: truth.as_ref().is_some_and(Truth::has_rare_class),
        };
        config.fill_defaults(&shape)?;
        origin.iter().try_for_each(|origin| origin.outline.impose(&mut config, &shape))?;
        let mixes_input = config.model.residual == crate::config::Residual::Input;
        config.retire("model.input_share", !mixes_input, "unless `residual` is \"input\"")?;
        choose_metric(&mut config, truth.as_ref())?;

        let (loops, is_timed) = (config.model.root == Root::Loop, examples.timeline.is_some());
        // By the edges that are seen, so that the splits of a node task share one graph.
        let mut of_graph =
            of_edges.as_ref().map(|edges| edges.then(("graph", &examples.seen, is_timed, loops)));
        let graph = cache::read_or(&mut of_graph, || {
            let seen = par::select(edges.count(), |edge| examples.seen.contains(edge));
            let times = examples.timeline.as_ref();
            let graph = Messages::new(&data, &edges, seen, times.map(|times| &times.edges[..]), loops);
            Ok(match times.filter(|_| task.kind == TaskKind::Node) {
                Some(times) => graph.with_own_past(&times.nodes),
                None => graph,
            })
        })?;
        let ids = examples.hiding.as_ref().map_or(Vec::new(), |_| graph.ids(edges.count()));
        let (members, entries) = (members(&data), [of_edges, of_examples, of_graph]);
        Ok(Self { config, data, edges, graph, targets, truth, members, origin, examples, ids, entries })
    }

    /// Frees the lists of edges that neither training nor evaluating reads: the tables' rows and, unless
    /// the examples are edges, all but the adjacency. Folds, and a cache yet to be written, still need them.
    pub fn free_spare_edges(&mut self) {
        let mut entries =
            self.data.cached.iter().map(|tables| &tables.entry).chain(self.entries.iter().flatten());
        if self.config.task.folds.is_some() || entries.any(|entry| !entry.was_found()) {
            return;
        }
        self.data.relations.iter_mut().for_each(|relation| (relation.src, relation.dst) = Default::default());
        if matches!(self.kind(), TaskKind::Node | TaskKind::Graph) {
            (self.edges.src, self.edges.dst, self.edges.rows.items) = Default::default();
            self.graph.forget_edges();
        }
    }

    /// Does `work`, and meanwhile gives the cache what it lacks of a large problem.
    pub fn caching<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (Some(tables), [Some(edges), Some(examples), Some(graph)]) = (&self.data.cached, &self.entries)
        else {
            return work();
        };
        let write = |writer: &cache::Writer| {
            self.data.write_to_cache(writer)?;
            writer.write(edges, &self.edges)?;
            writer.write(examples, &self.examples)?;
            writer.write(graph, &self.graph)
        };
        cache::write_during(&[&tables.entry, edges, examples, graph], write, work)
    }

    pub fn kind(&self) -> TaskKind {
        self.config.task.kind
    }

    /// In ascending order.
    pub fn examples(&self, split: Split) -> &[u32] {
        self.examples.of(split)
    }

    /// How many of a split's rows are no examples, because this run or its origin trains on them.
    pub fn left_out(&self, split: Split) -> usize {
        self.examples.left_out[split as usize]
    }

    /// The metric that picks the best checkpoint.
    pub fn metric(&self) -> &str {
        self.config.task.metric.as_deref().expect("it is chosen with the other defaults")
    }

    /// Whether a batch's examples are edges of the graph, which its layers must not see.
    pub fn hides_examples(&self) -> bool {
        self.examples.hiding.is_some()
    }

    /// The ids of the edges that would have been held out with these training examples.
    pub fn hidden(&self, examples: &[u32]) -> Vec<u32> {
        let Some(groups) = &self.examples.hiding else { return Vec::new() };
        let edges = examples.iter().flat_map(|&example| groups.with(example));
        edges.map(|&edge| self.ids[edge as usize]).filter(|&id| id != LOOP).collect()
    }

    /// The horizon of all that one example may see.
    pub(super) fn horizon(&self, example: u32) -> u32 {
        let Some(times) = &self.examples.timeline else { return u32::MAX };
        // A node comes with its edges, while an edge must not see those of its own moment.
        self.graph.horizon(times.examples[example as usize], self.kind() == TaskKind::Node)
    }

    /// Groups examples by time. Each group sees only what its earliest example may see.
    pub fn snapshots(&self, examples: &[u32]) -> Vec<Snapshot> {
        if self.examples.timeline.is_none() || examples.is_empty() {
            return vec![Snapshot { horizon: u32::MAX, examples: examples.to_vec() }];
        }
        let horizons: Vec<_> = examples.iter().map(|&example| self.horizon(example)).collect();
        let (mut sorted, most) = (horizons.clone(), self.config.task.snapshots as usize);
        sorted.sort_unstable();
        let mut starts: Vec<_> = (0..most).map(|at| sorted[at * sorted.len() / most]).collect();
        sorted.dedup();
        starts.dedup();
        let starts = if sorted.len() <= most { sorted } else { starts };
        let keyed = horizons
            .iter()
            .zip(examples)
            .map(|(own, &example)| (starts.partition_point(|start| start <= own) as u32 - 1, example));
        let groups = Lists::group(starts.len(), keyed);
        starts
            .iter()
            .zip(groups.iter())
            .map(|(&horizon, examples)| Snapshot { horizon, examples: examples.to_vec() })
            .collect()
    }

    /// A node's id as the user typed it.
    pub fn id_of(&self, node: u32) -> &str {
        self.edges.id_of(&self.data, node)
    }
}

fn members(data: &Dataset) -> Lists {
    let owners = data.nodes.iter().flat_map(|nodes| nodes.graph.iter().flatten().copied());
    Lists::group(
        data.graphs.as_ref().map_or(0, |graphs| graphs.ids.len()),
        owners.zip(0..).filter(|_| data.graphs.is_some()),
    )
}

fn targets(config: &Config, data: &Dataset) -> Result<Vec<usize>> {
    let named = config.task.target.as_ref().map(|names| names.as_slice());
    match config.task.kind {
        TaskKind::Graph => Ok(Vec::new()),
        TaskKind::Node => match (0..data.nodes.len())
            .filter(|&at| data.nodes[at].marks.labels.is_some())
            .collect::<Vec<_>>()
        {
            labelled if labelled.len() == 1 => Ok(labelled),
            _ => Err(config
                .error("task.target", "a node task labels exactly one node type")
                .hint("name it in `task.target`")),
        },
        TaskKind::Link | TaskKind::Edge => {
            let is_named = |at: &usize| {
                let relation = &data.relations[*at];
                named.is_none_or(|names| {
                    names.iter().any(|name| *name == relation.name || relation.aliases.contains(name))
                })
            };
            Ok((0..data.relations.len()).filter(is_named).collect())
        }
    }
}

fn choose_metric(config: &mut Config, truth: Option<&Truth>) -> Result<()> {
    let names = metrics::names(config, truth);
    let metric =
        config.task.metric.get_or_insert_with(|| truth.map_or("mrr", Truth::default_metric).into()).clone();
    if !names.contains(&metric.as_str()) {
        return Err(config
            .error("task.metric", format!("this task has no metric `{metric}`"))
            .hint(suggest(&metric, names)));
    }
    Ok(())
}
