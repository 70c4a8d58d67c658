//! Small seeded graphs with a signal planted in them, and readers for what `gnn` makes of them.

use std::collections::{BTreeSet, HashMap};

use gnn::config::Config;
use gnn::random::Key;
use gnn::task::Problem;
use serde_json::Value;

use crate::harness::Project;

/// Settings that are named so that no test depends on a default. They follow the `[task]` table.
pub const MODEL: &str = r#"
[model]
layer = "gat"
layers = 2
hidden = 16
heads = 2
dropout = 0.1
[train]
epochs = 8
batch_size = 128
lr = 0.02
patience = 1000000
"#;

/// The start of a link task's table.
pub const LINK: &str = r#"
[task]
kind = "link"
decoder = "distmult"
loss = "bce"
negatives = 5
"#;

pub struct Dice(Key);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Key::new(seed))
    }

    pub fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.with(0);
        self.0.below(0, bound)
    }

    /// From -1 to 1.
    pub fn noise(&mut self) -> f64 {
        f64::from(self.below(2001)) / 1000.0 - 1.0
    }

    /// Distinct pairs of nodes, each the one way round or the other. Node `n` is in the community
    /// `n % communities`, and no pair leaves it.
    pub fn pairs(&mut self, nodes: u32, count: usize, communities: u32) -> Vec<(u32, u32)> {
        let mut seen = BTreeSet::new();
        let draw = || {
            let src = self.below(nodes);
            (src, self.below(nodes / communities) * communities + src % communities)
        };
        std::iter::repeat_with(draw)
            .filter(|&(a, b)| a != b && seen.insert((a.min(b), a.max(b))))
            .take(count)
            .collect()
    }

    /// The cells `x0,x1,words`, which hint at the class.
    fn features(&mut self, class: u32) -> String {
        let [x0, x1] = [0, 1].map(|own| f64::from(class == own) + self.noise());
        format!("{x0:.3},{x1:.3},w{} w{}", self.below(12), 12 + self.below(12))
    }

    /// The cells `class,y0,y1,amount`, which tell the class. A fifth of the rows are left unlabelled.
    fn labels(&mut self, class: u32) -> String {
        if self.below(5) == 0 {
            return ",,,".into();
        }
        let (name, amount) =
            (["red", "green", "blue"][class as usize], f64::from(1000 + 50 * class) + self.noise());
        format!("{name},{},{},{amount:.3}", u8::from(class == 0), u8::from(class != 1))
    }
}

pub fn table(header: &str, rows: impl IntoIterator<Item = String>) -> String {
    [header.to_owned()].into_iter().chain(rows).map(|row| row + "\n").collect()
}

/// `src,dst`
pub fn edge_table(pairs: &[(u32, u32)]) -> String {
    table("src,dst", pairs.iter().map(|(src, dst)| format!("{src},{dst}")))
}

/// The nodes `0..count`, with no features.
pub fn node_table(count: u32) -> String {
    table("id", (0..count).map(|node| node.to_string()))
}

/// `--set` for each of the space-separated `settings`.
pub fn set(settings: &str) -> String {
    settings.split_whitespace().map(|setting| format!(" --set {setting}")).collect()
}

#[track_caller]
pub fn number(json: &Value, pointer: &str) -> f64 {
    json.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {pointer} in {json:#}"))
}

/// A job.toml for a task of this kind on three communities of 100 nodes, or on 150 small graphs.
pub fn planted(kind: &str, objective: &str) -> Project {
    planted_with(kind, objective, 300)
}

pub fn planted_with(kind: &str, objective: &str, nodes: u32) -> Project {
    let project = Project::new();
    let tables = if kind == "graph" { molecules(&project, nodes / 2) } else { communities(&project, nodes) };
    let label = match objective {
        "multilabel" => r#"["y0", "y1"]"#,
        "regress" => r#""amount""#,
        _ => r#""class""#,
    };
    let task = match kind {
        "link" => LINK.into(),
        _ => format!("[task]\nkind = {kind:?}\nobjective = {objective:?}\nlabel = {label}\n"),
    };
    project.write("job.toml", format!("{tables}{task}valid = 0.2{MODEL}"));
    project
}

fn communities(project: &Project, count: u32) -> &'static str {
    let mut dice = Dice::new(1);
    let nodes =
        (0..count).map(|node| format!("{node},{},{}", dice.features(node % 3), dice.labels(node % 3)));
    project.write("nodes.csv", table("id,x0,x1,words,class,y0,y1,amount", nodes));
    let pairs = dice.pairs(count, 4 * count as usize, 3);
    let edges =
        pairs.iter().map(|(src, dst)| format!("{src},{dst},{:.3},{}", dice.noise(), dice.labels(dst % 3)));
    project.write("edges.csv", table("src,dst,weight,class,y0,y1,amount", edges));
    r#"
[nodes.person]
file = "nodes.csv"
features = { x0 = "number", x1 = "number" }
[edges.knows]
file = "edges.csv"
"#
}

/// Chains of atoms. Only every other graph has a ring, and every tenth is a lone atom with no edge.
fn molecules(project: &Project, count: u32) -> &'static str {
    let mut dice = Dice::new(2);
    let [mut graphs, mut atoms, mut rings, mut bonds, mut members] = [const { Vec::new() }; 5];
    for graph in 0..count {
        graphs.push(format!("g{graph},{}", dice.labels(graph % 3)));
        let size = if graph % 10 == 9 { 1 } else { 10 + dice.below(6) };
        atoms.extend((0..size).map(|atom| format!("{graph}.{atom},g{graph},{}", dice.features(graph % 3))));
        bonds
            .extend((1..size).map(|atom| format!("{graph}.{},{graph}.{atom},{:.3}", atom - 1, dice.noise())));
        if graph % 2 == 0 {
            rings.push(format!("r{graph},g{graph}"));
            members.extend((0..3).map(|atom| format!("{graph}.{atom},r{graph}")));
        }
    }
    project
        .write("graphs.csv", table("id,class,y0,y1,amount", graphs))
        .write("atoms.csv", table("id,graph,x0,x1,words", atoms))
        .write("rings.csv", table("id,graph", rings))
        .write("bonds.csv", table("src,dst,weight", bonds))
        .write("members.csv", table("src,dst", members));
    r#"
graphs.file = "graphs.csv"
nodes.atom = { file = "atoms.csv", graph = "graph", features = { x0 = "number", x1 = "number" } }
nodes.ring = { file = "rings.csv", graph = "graph" }
edges.bond = { file = "bonds.csv", from = "atom", to = "atom", undirected = true }
edges.member = { file = "members.csv", from = "atom", to = "ring" }
"#
}

pub type Row = HashMap<String, String>;

impl Project {
    /// Trains job.toml into `run` with these settings, and gives the summary.
    #[track_caller]
    pub fn fit(&self, run: &str, settings: &str) -> Value {
        self.result(&format!("train job.toml --out {run}{}", set(settings)))
    }

    pub fn rows(&self, name: &str) -> Vec<Row> {
        csv::Reader::from_path(self.path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }

    /// What `gnn eval` with these arguments prints, and the rows of its `--scores`.
    #[track_caller]
    pub fn scored(&self, arguments: &str) -> (Value, Vec<Row>) {
        (self.result(&format!("eval {arguments} --scores scores.csv")), self.rows("scores.csv"))
    }

    /// Rewrites each row of a table that has no quotes. `change` gets its number and its cells.
    pub fn edit(&self, name: &str, mut change: impl FnMut(usize, &mut Vec<String>)) {
        let text = self.text(name);
        let (header, body) = text.split_once('\n').unwrap();
        let rows = body.lines().enumerate().map(|(at, line)| {
            let mut cells = line.split(',').map(String::from).collect();
            change(at, &mut cells);
            cells.join(",")
        });
        self.write(name, table(header, rows));
    }

    /// job.toml, loaded in this process.
    pub fn problem(&self, settings: &str) -> Problem {
        let settings: Vec<_> = settings.split_whitespace().map(String::from).collect();
        let config = Config::load(&self.path("job.toml"), &settings).unwrap();
        let data = gnn::data::load(&config, None).unwrap();
        Problem::new(config, data).unwrap()
    }

    /// Two runs have the same weights, history and results, and differ only in the time that they took.
    #[track_caller]
    pub fn assert_same_runs(&self, a: &str, b: &str) {
        for file in ["last/model", "last/optimizer", "best/model"] {
            let [one, other] = [a, b].map(|run| self.bytes(&format!("{run}/checkpoints/{file}.safetensors")));
            assert!(one == other, "{file} differs between {a} and {b}");
        }
        let [one, other] = [a, b].map(|run| {
            let (mut history, summary) =
                (self.rows(&format!("{run}/metrics.csv")), self.json(&format!("{run}/summary.json")));
            history.iter_mut().for_each(|row| row.retain(|column, _| column != "seconds"));
            (
                history,
                ["steps", "best_step", "loss", "valid", "test", "baselines", "evaluation"]
                    .map(|key| summary[key].clone()),
            )
        });
        assert_eq!(one, other, "{a} and {b}");
    }
}
