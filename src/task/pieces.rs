//! Exact vectors where a batch would not fit in memory: a layer at a time, for a few destinations at a time.
//!
//! All that is held is the states of two neighbouring levels and one piece's block. The price is that a
//! source is read, and projected, again for each piece that it sends to.
//!
//! Invariant: the pieces depend on the graph and the model's width alone, never on the machine.

use rayon::prelude::*;

use super::Model;
use crate::data::Matrix;
use crate::error::Result;
use crate::graph::{Adjacency, BitSet, Lists, Ranked};
use crate::nn::Pass;
use crate::ops::{Batch, Tensor};
use crate::sample::{Request, sample};

/// A layer that would hold more values than this, two gigabytes' worth, is worked out in pieces.
pub(super) const MOST_VALUES: usize = 1 << 29;
/// About what a block and its attention weights hold for an edge.
const PER_EDGE: usize = 8;

impl Model<'_> {
    /// [`Model::encode`] for a pass that does not train, if some layer would hold over `most` values. The batch
    /// has only its seeds.
    pub fn encode_in_pieces(&self, request: &Request, most: usize) -> Result<Option<(Batch, Tensor)>> {
        let (graph, hidden) = (&*self.problem.graph.adjacency, self.problem.config.model.hidden);
        let fits = |edges: usize| edges.min(graph.sources.items.len()) * hidden + edges * PER_EDGE <= most;
        let is_exact = request.fanouts.iter().all(Option::is_none)
            && request.negatives.is_none()
            && !request.dropout.is_active();
        if !is_exact || request.fanouts.is_empty() || fits(graph.entries.items.len()) {
            return Ok(None);
        }
        let top = match request.whole_output {
            true => BitSet::select(graph.nodes(), |_| true),
            false => BitSet::of(graph.nodes(), request.seeds.items.iter().copied()),
        };
        // Each layer's destinations, from the top down.
        let mut levels = vec![top.ranked()];
        while levels.len() < request.fanouts.len() {
            levels.push(with_senders(graph, &levels[levels.len() - 1].members));
        }
        if fits(levels[levels.len() - 1].members.par_iter().map(|&node| graph.incoming(node).len()).sum()) {
            return Ok(None);
        }

        let mut below: Option<(&Ranked, Tensor)> = None;
        for (depth, level) in levels.iter().rev().enumerate() {
            let mut states = Vec::with_capacity(level.members.len() * hidden);
            for nodes in pieces(graph, &level.members, most / 8 / (hidden + PER_EDGE)) {
                states.extend(self.ops().download(&self.piece(request, nodes, depth, below.as_ref())?)?);
            }
            below = Some((level, self.ops().features(&Matrix::new(states, level.members.len(), hidden))?));
        }
        let (top, vectors) = below.expect("there is a layer");
        let rows = request.seeds.items.iter().map(|&node| top.rank(node)).collect();
        let seeds = self.ops().rows(Lists { offsets: request.seeds.offsets.clone(), items: rows })?;
        Ok(Some((Batch { inputs: None, blocks: Vec::new(), seeds, candidates: None }, vectors)))
    }

    /// What layer `depth` gives for `nodes`. Above the first, it reads the states of the level `below`.
    fn piece(
        &self,
        whole: &Request,
        nodes: &[u32],
        depth: usize,
        below: Option<&(&Ranked, Tensor)>,
    ) -> Result<Tensor> {
        let (graph, ops, mut pass) =
            (&self.problem.graph.adjacency, self.ops(), Pass::new(&self.weights, None));
        let request = Request {
            fanouts: vec![None],
            hidden: whole.hidden.clone(),
            horizon: whole.horizon,
            whole_input: whole.whole_input && below.is_none(),
            ..self.encoder.request(Lists::one(nodes.into()))
        };
        let drawn = sample(graph, &request);
        let states = |(level, states): &(&Ranked, Tensor)| {
            let types = drawn.inputs.iter().flatten().zip(&graph.types);
            let rows =
                types.flat_map(|(own, first)| own.items.iter().map(move |node| level.rank(first + node)));
            pass.gather(states.clone(), &pass.rows(rows.collect())?).map(|states| (depth, states))
        };
        let start = below.map(states).transpose()?;
        let inputs = drawn.inputs.map(|inputs| inputs.into_iter().map(|own| ops.rows(own)).collect());
        let batch = Batch {
            inputs: inputs.transpose()?,
            blocks: vec![ops.block(&drawn.blocks[0])?],
            seeds: ops.rows(drawn.seeds)?,
            candidates: None,
        };
        self.encoder.forward_from(&mut pass, &batch, start, None)
    }
}

fn with_senders(graph: &Adjacency, nodes: &[u32]) -> Ranked {
    if nodes.len() == graph.nodes() {
        return BitSet::select(nodes.len(), |_| true).ranked();
    }
    let senders = |&node: &u32| graph.incoming(node).iter().map(|&entry| graph.sender(entry)).chain([node]);
    BitSet::par_of(graph.nodes(), nodes.len(), |own| nodes[own].iter().flat_map(senders)).ranked()
}

/// `nodes` in runs that have about `size` nodes and incoming edges together.
fn pieces<'a>(graph: &'a Adjacency, mut nodes: &'a [u32], size: usize) -> impl Iterator<Item = &'a [u32]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let has_room = |&&node: &&u32| {
            let before = total;
            total += 1 + graph.incoming(node).len();
            before <= size
        };
        nodes.split_off(..nodes.iter().take_while(has_room).count()).filter(|piece| !piece.is_empty())
    })
}
