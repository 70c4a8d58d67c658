//! The edges that can reach a prediction, and how much of the layers' attention flows over each.

use hashbrown::HashMap;
use indexmap::IndexMap;

use crate::error::Result;
use crate::graph::Lists;
use crate::nn::Pass;
use crate::sample::sample;
use crate::task::Model;
use crate::task::link::{Link, Route};

/// An edge within reach, with its repeats.
pub struct Reached {
    pub link: Link,
    /// In the adjacency.
    pub ids: Vec<u32>,
    /// The layers between it and the prediction, from 1.
    pub hop: usize,
    /// At each layer from the input up, as a mean over the heads.
    pub attention: Vec<Option<f64>>,
    /// The sum, over the paths from it to the seeds, of the products of their weights.
    flow: f64,
}

/// The edges of the `routes`, and then the others in falling order of flow. A layer without attention counts as weighing a node's edges equally.
pub fn reach(model: &Model, seeds: &[u32], routes: &[Route]) -> Result<Vec<Reached>> {
    let (problem, request) = (model.problem, model.encoder.request(Lists::one(seeds.into())));
    let (blocks, mut pass) =
        (sample(&problem.graph.adjacency, &request).blocks, Pass::new(&model.weights, None));
    pass.attention = Some(Vec::new());
    model.encode(&mut pass, request, false)?;

    let key = |link: Link| {
        let Link { relation, src, dst, .. } = link.canonical(problem);
        (relation, src, dst)
    };
    let mut edges = IndexMap::<(usize, u32, u32), Reached>::new();
    // A level's nodes in ascending order, as the blocks have them, each with its flow.
    let mut level: std::collections::BTreeMap<_, _> = seeds.iter().map(|&node| (node, 1.0)).collect();
    for (layer, (block, tensor)) in
        blocks.iter().zip(pass.attention.take().unwrap_or_default()).enumerate().rev()
    {
        let weights =
            tensor.map(|tensor| model.ops().download(&tensor).map(|all| (all, tensor.cols))).transpose()?;
        let (mut below, mut strongest) = (level.clone(), HashMap::new());
        for (row, (&node, &flow)) in level.iter().enumerate() {
            for own in block.segments.range(row).map(|segment| block.edges.range(segment)) {
                let mut shares = IndexMap::<usize, f64>::new();
                for (at, id) in own.clone().zip(&block.edge_ids[own.clone()]) {
                    let Some(edge) = problem.graph.edge(*id) else { continue };
                    let weight = weights.as_ref().map_or(1.0 / own.len() as f64, |(all, heads)| {
                        all[at * heads..][..*heads].iter().map(|x| f64::from(x.abs())).sum::<f64>()
                            / *heads as f64
                    });
                    let link = Link::of(problem, edge);
                    let entry = edges.entry(key(link));
                    *shares.entry(entry.index()).or_default() += weight;
                    let (hop, attention) = (blocks.len() - layer, || vec![None; blocks.len()]);
                    let reached = entry.or_insert_with(|| Reached {
                        link,
                        ids: Vec::new(),
                        hop,
                        attention: attention(),
                        flow: 0.0,
                    });
                    reached.ids.push(*id);
                    reached.flow += flow * weight;
                    *below.entry(if link.dst == node { link.src } else { link.dst }).or_default() +=
                        flow * weight;
                }
                // Where messages cross an edge both ways, the way that matters more is the one shown.
                for (at, weight) in shares.into_iter().filter(|_| weights.is_some()) {
                    if strongest.get(&at).is_none_or(|&most| flow * weight > most) {
                        strongest.insert(at, flow * weight);
                        edges[at].attention[layer] = Some(weight);
                    }
                }
            }
        }
        // Only the ratios count, and a deep stack would overflow.
        let most = below.values().copied().fold(1.0, f64::max);
        level = below.into_iter().map(|(node, flow)| (node, flow / most)).collect();
    }
    for &(id, gate) in routes.iter().flat_map(|route| &route.edges) {
        let Some(link) = problem.graph.edge(id).map(|edge| Link::of(problem, edge)) else {
            continue;
        };
        let reached = edges.entry(key(link)).or_insert(Reached {
            link,
            ids: Vec::new(),
            hop: 1,
            attention: vec![gate],
            flow: 0.0,
        });
        reached.ids.push(id);
        reached.flow = f64::INFINITY;
    }
    let mut edges: Vec<_> = edges.into_values().collect();
    edges.sort_by(|a, b| b.flow.total_cmp(&a.flow));
    Ok(edges)
}
