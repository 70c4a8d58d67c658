//! The paths that carry most of a link's evidence.

use super::paths::view;
use super::{Head, Link};
use crate::error::Result;
use crate::nn::{End, Pass};
use crate::task::Model;

/// A path from a link's source to its destination that visits no node twice.
#[derive(Clone, Debug)]
pub struct Route {
    /// The product, over its edges, of the gate and 1 / sqrt(degree) that scale all of a message's columns.
    pub weight: f64,
    pub nodes: Vec<u32>,
    /// Each edge's id, and its gate if the model has gates.
    pub edges: Vec<(u32, Option<f64>)>,
}

impl Head<'_> {
    /// The heaviest `most`, heaviest first. A model without paths has none.
    pub fn routes(&self, model: &Model, link: Link, most: usize) -> Result<Vec<Route>> {
        let Some(paths) = &self.paths else { return Ok(Vec::new()) };
        let (mut pass, (query, answer)) = (Pass::new(&model.weights, None), link.ask(End::Dst));
        pass.attention = Some(Vec::new());
        let (frontier, _) =
            self.explore(paths, &mut pass, &view(self.problem, &[], u32::MAX), &[(query, answer)])?;
        let walk = &frontier.reaches[0];

        // The heaviest routes to each state, over the hops so far.
        let mut best = vec![Vec::new(); walk.nodes.len()];
        best[0].push(Route { weight: 1.0, nodes: vec![link.src], edges: Vec::new() });
        for (hop, gates) in walk.hops.iter().zip(pass.attention.unwrap_or_default()) {
            let (gates, before) =
                (gates.map(|gates| model.ops().download(&gates)).transpose()?, best.clone());
            for ((routes, &node), edges) in best.iter_mut().zip(&walk.nodes).zip(hop.edges.iter()) {
                for &(at, id) in edges {
                    let (sender, gate) =
                        (hop.senders[at as usize], gates.as_ref().map(|gates| f64::from(gates[at as usize])));
                    let longer = |route: &Route| Route {
                        weight: route.weight * gate.unwrap_or(1.0) / f64::from(sender.degree).sqrt(),
                        nodes: [&route.nodes[..], &[node]].concat(),
                        edges: [&route.edges[..], &[(id, gate)]].concat(),
                    };
                    routes.extend(
                        before[sender.state as usize]
                            .iter()
                            .filter(|route| !route.nodes.contains(&node))
                            .map(longer),
                    );
                }
                // A route that was crossed at more than one hop counts with its heaviest crossing.
                routes.sort_by(|a, b| b.weight.total_cmp(&a.weight));
                let mut seen = std::collections::HashSet::new();
                routes.retain(|route| {
                    seen.len() < most
                        && seen.insert(route.edges.iter().map(|&(id, _)| id).collect::<Vec<_>>())
                });
            }
        }
        Ok(best.swap_remove(walk.answer()).into_iter().filter(|route| !route.edges.is_empty()).collect())
    }
}
