//! A case's shape, drawn from a seed, and its tables.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use gnn::random::Key;
use serde::Serialize;

pub const SIZES: [&str; 2] = ["small", "large"];
pub const TASKS: [&str; 4] = ["link", "node", "graph", "edge"];
pub const LAYERS: [&str; 6] = ["gat", "gatv2", "transformer", "sage", "gcn", "gin"];
const CLASSES: u32 = 5;
/// Examples in each held-out split, at most.
const HELD_OUT: f64 = 2000.0;

#[derive(Serialize)]
pub struct Case {
    pub name: String,
    pub task: &'static str,
    pub layer: &'static str,
    pub nodes: u32,
    pub edges: u32,
    pub relations: u32,
    pub heavy_tailed: bool,
    /// Nodes in each graph. Other tasks have one graph.
    pub graph_size: u32,
    pub features: u32,
    pub hidden: u32,
    pub heads: u32,
    pub layers: u32,
    /// Without it, all.
    pub batch: Option<u32>,
    pub steps: u32,
    #[serde(skip)]
    key: Key,
}

/// Writes a row at a time: a child's peak memory starts from this process's.
pub fn table(path: &Path, header: &str, rows: u32, row: &dyn Fn(u32) -> String) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "{header}")?;
    (0..rows).try_for_each(|at| writeln!(file, "{}", row(at)))?;
    file.flush()
}

pub fn unit(key: Key) -> f64 {
    f64::from(key.draw(0)) / 2f64.powi(32)
}

impl Case {
    /// It depends on the seed and its own name alone, so a filter changes no case.
    pub fn draw(seed: u64, size: &str, task: &'static str, layer: &'static str) -> Self {
        let (name, is_small) = (format!("{size}/{task}/{layer}"), size == "small");
        let key = Key::new(seed).named(&name);
        // Even on a log scale.
        let between = |what, low: u32, high: u32| {
            (f64::from(low) * (f64::from(high + 1) / f64::from(low)).powf(unit(key.named(what)))) as u32
        };
        let nodes = if is_small { between("nodes", 1000, 3000) } else { between("nodes", 100_000, 300_000) };
        let graph_size = if task == "graph" { between("graph", 10, 60) } else { nodes };
        let heads = if LAYERS[..3].contains(&layer) { between("heads", 1, 16) } else { 1 };
        let hidden = between("hidden", 16, if is_small { 96 } else { 160 });
        Self {
            name,
            task,
            layer,
            nodes: nodes - nodes % graph_size,
            edges: nodes * between("degree", 3, 10),
            relations: between("relations", 1, 1000),
            heavy_tailed: key.named("tail").below(0, 2) == 1,
            graph_size,
            features: between("features", 4, 32),
            hidden: hidden.next_multiple_of(heads),
            heads,
            layers: 1 + key.named("layers").below(0, 4),
            batch: (key.named("all").below(0, 5) > 0).then(|| between("batch", 16, 4096)),
            steps: if is_small { 12 } else { 4 },
            key,
        }
    }

    /// Writes job.toml and its tables.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let (key, graphs) = (self.key, self.nodes / self.graph_size);
        let columns: String = (0..self.features).map(|at| format!(",x{at}")).collect();
        table(&folder.join("nodes.csv"), &format!("id,graph,label{columns}"), self.nodes, &|node| {
            let value = |at: u32| format!(",{:.3}", key.with(node.into()).signed(at.into()));
            let values: String = (0..self.features).map(value).collect();
            format!("n{node},g{},c{}{values}", node / self.graph_size, node % CLASSES)
        })?;
        table(&folder.join("edges.csv"), "src,relation,dst,label", self.edges, &|edge| {
            let key = key.named("edges").with(edge.into());
            // The fourth power gives the first nodes, and the first relations, most of the edges.
            let pick = |what, count: u32| {
                (unit(key.named(what)).powi(if self.heavy_tailed { 4 } else { 1 }) * f64::from(count)) as u32
            };
            let src = key.below(0, self.nodes);
            let dst = src - src % self.graph_size + pick("dst", self.graph_size);
            let relation = if edge < self.relations { edge } else { pick("relation", self.relations) };
            // The commands ask about the first edge.
            let (src, dst) = if edge == 0 { (1, 2) } else { (src, dst) };
            format!("n{src},r{relation},n{dst},c{}", dst % CLASSES)
        })?;
        table(&folder.join("graphs.csv"), "id,label", graphs, &|graph| {
            format!("g{graph},c{}", graph % CLASSES)
        })?;
        fs::write(folder.join("job.toml"), self.config())
    }

    fn config(&self) -> String {
        let Self { task, layer, layers, hidden, steps, .. } = self;
        let features: Vec<_> = (0..self.features).map(|at| format!("x{at} = 'number'")).collect();
        let (examples, own) = match *task {
            "link" => (self.edges, ""),
            "edge" => (self.edges, "task.label = 'label'"),
            "node" => (self.nodes, "task.label = 'label'"),
            _ => (
                self.nodes / self.graph_size,
                "task.label = 'label'\ngraphs.file = 'graphs.csv'\nnodes.node.graph = 'graph'",
            ),
        };
        let share = (HELD_OUT / f64::from(examples)).min(0.1);
        let heads = if self.heads > 1 || LAYERS[..3].contains(layer) {
            format!(", heads = {}", self.heads)
        } else {
            String::new()
        };
        let batch = self.batch.map_or("'all'".into(), |batch| batch.to_string());
        format!(
            "nodes.node.file = 'nodes.csv'
             nodes.node.features = {{ {} }}
             edges.all = {{ file = 'edges.csv', relation = 'relation' }}
             task.kind = '{task}'
             task.valid = {share}
             task.test = {share}
             {own}
             model = {{ layer = '{layer}', layers = {layers}, hidden = {hidden}{heads} }}
             train = {{ batch_size = {batch}, max_steps = {steps}, lr = 0.001 }}",
            features.join(", ")
        )
    }
}

impl Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, nodes, edges, relations, features, hidden, heads, layers, .. } = self;
        let degrees = if self.heavy_tailed { "heavy-tailed" } else { "uniform" };
        let batch = self.batch.map_or("all".into(), |batch| batch.to_string());
        write!(
            f,
            "{name}: {nodes} nodes, {edges} {degrees} edges, {relations} relations, {features} features; \
             {layers} layers of {hidden}, {heads} heads, batch {batch}"
        )
    }
}
