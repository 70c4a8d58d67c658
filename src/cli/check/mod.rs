//! `gnn check`

mod facts;

use std::path::PathBuf;

use facts::{Examples, Facts, SPLITS};

use super::options::Global;
use super::output::{Table, print, print_json};
use crate::config::{Config, Device};
use crate::error::Result;
use crate::ops::device;
use crate::task::{Model, Problem};
use crate::text::printable;
use crate::train::Memory;

/// Longer lists of relations or classes are cut, unless --verbose is given.
const LISTED: usize = 30;

/// Load a config's data, describe the graph and estimate the memory that training needs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gnn check configs/gat.toml")]
pub struct Args {
    /// A TOML file that names the tables and the task
    config: PathBuf,
    /// Override a config key, as in --set train.batch_size=256 (repeatable)
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let problem = super::train::load(Config::load(&args.config, &args.overrides)?)?;
    let facts = problem.caching(|| Ok(Facts::new(&problem, memory(&problem)?)))?;
    if global.json {
        return print_json(&facts);
    }
    let listed = if global.verbose { usize::MAX } else { LISTED };
    let mut sections = vec![nodes(&facts).to_string(), relations(&facts, listed).to_string()];
    if let Some(graphs) = &facts.graphs {
        let sizes = &graphs.nodes;
        sections.push(format!(
            "{} graphs of {} to {} nodes, median {}",
            graphs.count, sizes.least, sizes.most, sizes.median
        ));
    }
    sections.push(splits(&facts, listed).to_string());
    sections.push(format!("memory to train: {}", facts.memory));
    let warnings: Vec<_> =
        facts.warnings.iter().map(|warning| format!("warning: {}", printable(warning))).collect();
    sections.push(if warnings.is_empty() { "no problems found".into() } else { warnings.join("\n") });
    print(sections.join("\n\n"))
}

fn memory(problem: &Problem) -> Result<Memory> {
    let memory = Memory::estimate(problem)?;
    // Weights that would fill the machine are counted roughly, and not made.
    if memory.graph.saturating_add(memory.weights) > memory.available {
        return Ok(memory);
    }
    let model = Model::new(problem, device::open(Device::Cpu)?)?;
    Ok(memory.with_parameters(model.weights.parameters() as u64))
}

fn nodes(facts: &Facts) -> Table {
    let mut table = Table::default();
    table.row(["node type", "nodes", "features", "isolated", "mean degree", "median", "highest"]);
    for (name, nodes) in &facts.nodes {
        let counts = [nodes.count, nodes.features, nodes.isolated].map(|count| count.to_string());
        let degrees = [
            format!("{:.1}", nodes.degree.mean),
            nodes.degree.median.to_string(),
            nodes.degree.most.to_string(),
        ];
        table.row([name.clone()].into_iter().chain(counts).chain(degrees));
    }
    table
}

fn relations(facts: &Facts, listed: usize) -> Table {
    let mut table = Table::default();
    table.row(["relation", "joins", "edges", "duplicates", "self-loops", "filtered", "features"]);
    for (name, edges) in facts.relations.iter().take(listed) {
        let joins = format!("{} {} {}", edges.from, if edges.undirected { "--" } else { "->" }, edges.to);
        let counts = [edges.edges, edges.duplicates, edges.self_loops, edges.filtered, edges.features];
        table.row([name.clone(), joins].into_iter().chain(counts.map(|count| count.to_string())));
    }
    more(&mut table, facts.relations.len(), listed);
    table
}

fn splits(facts: &Facts, listed: usize) -> Table {
    let mut table = Table::default();
    table.row([format!("{} task", facts.task)].into_iter().chain(SPLITS.map(|split| split.name().into())));
    let mut row = |name: &str, cell: &dyn Fn(&Examples) -> Option<String>| {
        let cells: Vec<_> = facts.splits.values().map(cell).collect();
        if cells.iter().any(Option::is_some) {
            table.row([name.into()].into_iter().chain(cells.into_iter().map(Option::unwrap_or_default)));
        }
    };
    let share = |part: Option<usize>, split: &Examples| {
        part.filter(|_| split.count > 0)
            .map(|part| format!("{part} ({:.1}%)", 100.0 * part as f64 / split.count as f64))
    };
    row("examples", &|split| Some(split.count.to_string()));
    row("with a node that has no training edge", &|split| share(split.cold, split));
    row("between nodes that a training edge joins", &|split| share(split.linked, split));
    row("also in an earlier split", &|split| split.repeated.map(|count| count.to_string()));
    let Examples { classes, means, .. } = &facts.splits[0];
    for name in classes.keys().take(listed) {
        row(&format!("label {name}"), &|split| share(Some(split.classes[name]), split));
    }
    for name in means.keys().take(listed) {
        row(&format!("mean of {name}"), &|split| {
            (split.count > 0).then(|| format!("{:.4}", split.means[name]))
        });
    }
    more(&mut table, classes.len() + means.len(), listed);
    table
}

fn more(table: &mut Table, count: usize, listed: usize) {
    if count > listed {
        table.row([format!("and {} more (-v)", count - listed)]);
    }
}
