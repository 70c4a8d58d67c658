//! Learned vectors for tables that the model was not trained on.

use crate::graph::BitSet;
use crate::nn::{Array, Arrays};
use crate::task::{Outline, Problem};

/// The name of the weight that has a type's learned vectors.
pub fn vectors_of(node_type: &str) -> String {
    format!("input.{node_type}.vectors")
}

/// Puts each table of vectors in the order of the problem's nodes, and returns those that had none.
///
/// Such a node gets the mean vector of the nearest nodes of its type that have one: its neighbours, or
/// else theirs, or else all. The layers then add its neighbours' messages as they do for any node.
pub fn fit_vectors(problem: &Problem, outline: &Outline, weights: &mut Arrays) -> BitSet {
    let adjacency = &problem.graph.adjacency;
    let neighbours = |node: u32| adjacency.incoming(node).iter().map(|&entry| adjacency.sender(entry));
    let mut cold = BitSet::new(adjacency.nodes());
    for (at, nodes) in problem.data.nodes.iter().enumerate() {
        let table = weights.get_mut(&vectors_of(&nodes.name)).zip(outline.ids.get(&nodes.name));
        // A table that does not fit its ids is refused when the model is built.
        let Some((table, ids)) =
            table.filter(|(table, ids)| table.shape == [ids.len(), problem.config.model.hidden])
        else {
            continue;
        };
        if nodes.ids.iter().eq(ids) {
            continue;
        }
        let (range, cols) = (problem.edges.nodes_of(at), table.shape[1]);
        let mut rows = vec![None; range.len()];
        for (id, row) in ids.iter().zip(table.values.chunks_exact(cols)) {
            nodes.ids.find(id).into_iter().for_each(|node| rows[node as usize] = Some(row));
        }
        let own = |node: u32| *rows.get(node.checked_sub(range.start)? as usize)?;
        let around = |node: u32| mean(neighbours(node).filter_map(own));
        let overall = mean(table.values.chunks_exact(cols)).unwrap_or(vec![0.0; cols]);
        // Kept, or a hub would be summed again for each new node at it.
        let mut middles = hashbrown::HashMap::new();
        let mut values = Vec::with_capacity(range.len() * cols);
        for node in range.clone() {
            if let Some(row) = own(node) {
                values.extend(row);
                continue;
            }
            cold.insert(node);
            let guess = around(node).or_else(|| {
                neighbours(node)
                    .for_each(|middle| _ = middles.entry(middle).or_insert_with(|| around(middle)));
                mean(neighbours(node).filter_map(|middle| middles[&middle].as_deref()))
            });
            values.extend(guess.as_ref().unwrap_or(&overall));
        }
        *table = Array { shape: [range.len(), cols], values };
    }
    cold
}

fn mean<'a>(mut rows: impl Iterator<Item = &'a [f32]>) -> Option<Vec<f32>> {
    let (mut sum, mut count) = (rows.next()?.to_vec(), 1.0);
    for row in rows {
        sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        count += 1.0;
    }
    Some(sum.into_iter().map(|sum| sum / count).collect())
}
