//! Files to typed columns and id maps.
//!
//! A config becomes a `plan`; its tables are read, block by block, into `raw` columns; and
//! `assemble` encodes those. Other tools' `layouts` join at one of these steps.

mod assemble;
mod cached;
mod cells;
mod dataset;
mod edges;
mod features;
mod filter;
mod fingerprint;
pub mod giveaway;
pub mod guess;
mod ids;
mod labels;
mod layouts;
mod matrix;
mod nodes;
pub mod npy;
mod parser;
mod plan;
mod query;
mod raw;
mod schema;
mod source;
pub mod table;
mod texts;
mod values;

pub use cached::Cached;
pub use dataset::*;
pub use features::WIDEST_EDGE;
pub use ids::Ids;
pub use matrix::Matrix;
use plan::Plan;
pub use query::{TextTable, read_edges, read_table};
use raw::{Raw, RawGraphs};
pub use schema::*;
pub use texts::Texts;

use crate::config::{Config, TaskKind};
use crate::error::{Error, Result};

/// Reads every table that `config` names.
///
/// With `stored`, features are encoded by that schema's vocabularies and scaling, and node types and
/// relations keep its order, so that a trained model's weights apply to the result.
pub fn load(config: &Config, stored: Option<&Schema>) -> Result<Dataset> {
    cached::load(config, stored, || match &config.data {
        Some(layout) => layouts::load(layout, config, stored),
        None => assemble::assemble(read(&Plan::new(config, stored)?, config)?, config, stored),
    })
}

fn read(plan: &Plan, config: &Config) -> Result<Raw> {
    let mut graphs: RawGraphs = plan.graphs.as_ref().map(nodes::read_graphs).transpose()?.unwrap_or_default();
    let listed_in = plan.graphs.as_ref().map(|graphs| graphs.source.name());
    let local_ids = plan.edges.iter().any(|edges| edges.table.graph.is_some());
    let read_nodes = |nodes| nodes::read_nodes(nodes, &mut graphs.ids, listed_in.as_deref(), local_ids);
    let mut nodes = plan.nodes.iter().map(read_nodes).collect::<Result<_>>()?;
    let edges = plan
        .edges
        .iter()
        .map(|edges| edges::read_edges(edges, config, plan, &mut nodes))
        .collect::<Result<_>>()?;
    Ok(Raw { nodes, edges, graphs: (config.task.kind == TaskKind::Graph).then_some(graphs) })
}
