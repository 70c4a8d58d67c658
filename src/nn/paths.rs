//! Evidence about a pair from the paths between its nodes, in the family of NBFNet (Zhu et al., 2021)
//! and RED-GNN (Zhang and Yao, 2022). A state starts at the anchor as the query's vector `q`, and each
//! hop passes it along the frontier's edges j -> i in relation `r`:
//!
//! ```text
//! typed    h_i += Σ h_j ⊙ m(q, r) ⊙ t_j
//! attend   s_i  = h_i + Σ σ(h_j · k(q, r)) h_j ⊙ m(q, r) ⊙ t_j;   h_i += relu(norm(s_i W))
//! t_j      = σ(traits_j W) / sqrt(degree_j)
//! score_i  = relu(norm(h_i) W + traits_i W' + c(q)) · o(q)
//! ```
//! `m` and `k` are linear in `q`. With `typed`, a column of `h` is a sum over paths of a product of
//! learned weights, one for each relation on the way. A sender's traits are mostly logarithms of degrees,
//! so each column also learns its own way to discount hubs. No weight belongs to a node, so unseen nodes are
//! scored like any others. A node that no path reaches has `h = 0`, and is scored by its traits.

use super::weights::{Axis, Id, Init};
use super::{Linear, Pass, Weights};
use crate::config::{self, Activation, Model};
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{Attend, Rows, Score, Tensor};
use crate::random::Dropout;
use crate::sample::{Crossing, Frontier, SENDER_TRAITS, TRAITS};

/// The width of the layer that turns a state into a score.
const READOUT: usize = 64;

pub struct Paths {
    width: usize,
    directions: usize,
    /// These three have a row for each relation and end.
    queries: Id,
    contexts: Id,
    outputs: Id,
    hops: Vec<Hop>,
    norm: Norm,
    of_state: Linear,
    of_traits: Linear,

    /// `[1, width]`, which spreads a gate over a row.
    ones: Tensor,
}

struct Hop {
    messages: ByRelation,
    of_sender: Linear,
    attention: Option<(ByRelation, Linear, Norm)>,
}

/// A vector for each relation, linear in the query's.
struct ByRelation(Id, Id);

struct Norm(Id, Id);

impl Paths {
    /// `relations` are the data set's, and `directions` the adjacency's.
    pub fn new(weights: &mut Weights, model: &Model, relations: usize, directions: usize) -> Result<Self> {
        let (width, attends) = (model.path_width, model.paths == config::Paths::Attend);
        let mut hops = Vec::new();
        for hop in 0..model.path_hops {
            let mut by_relation = |name: &str, bias| -> Result<_> {
                let (name, small) =
                    (format!("paths.{hop}.{name}"), Init { center: 0.0, spread: 0.5 / width as f32 });
                let bias =
                    weights.add(format!("{name}_bias"), Axis::Directions, [directions, width], bias)?;
                Ok(ByRelation(weights.add(name, Axis::Directions, [directions * width, width], small)?, bias))
            };
            // Typed paths start out near a plain count of paths.
            let messages =
                by_relation("message", Init { center: if attends { 0.0 } else { 0.75 }, spread: 1.5 })?;
            let mut attention = None;
            if attends {
                let (gates, name) = (by_relation("gate", Init::ZERO)?, format!("paths.{hop}.update"));
                attention = Some((
                    gates,
                    Linear::new(weights, &name, width, width)?,
                    Norm::new(weights, &name, width)?,
                ));
            }
            let of_sender = Linear::new(weights, &format!("paths.{hop}.sender"), SENDER_TRAITS, width)?;
            hops.push(Hop { messages, of_sender, attention });
        }
        let mut by_query = |name: &str, width, spread| {
            weights.add(
                format!("paths.{name}"),
                Axis::Relations,
                [2 * relations, width],
                Init { center: 0.0, spread },
            )
        };
        Ok(Self {
            width,
            directions,
            queries: by_query("query", width, 1.7)?,
            contexts: by_query("context", READOUT, 0.0)?,
            outputs: by_query("output", READOUT, 0.0)?,
            hops,
            norm: Norm::new(weights, "paths.state", width)?,
            of_state: Linear::new(weights, "paths.state", width, READOUT)?,
            of_traits: Linear::new(weights, "paths.traits", TRAITS, READOUT)?,

            ones: weights.ops.upload(&vec![1.0; width], 1, width)?,
        })
    }

    /// `[rows, 1]`: the score of each of the frontier's rows. `asked` has `2 * relation + end` for each
    /// query. Each hop's gates go to [`Pass::attention`].
    pub fn forward(&self, pass: &mut Pass, frontier: &Frontier, asked: &[u32]) -> Result<Tensor> {
        let queries = pass.gather(pass.weight(self.queries), &pass.rows(asked.to_vec())?)?;
        let every = pass.ops.rows((0..self.directions).map(|_| 0..asked.len() as u32).collect::<Lists>())?;
        let mut state = queries.clone();
        for (hop, crossing) in self.hops.iter().zip(&frontier.hops) {
            state = self.cross(pass, hop, crossing, state, (&queries, &every))?;
        }
        let state = self.padded(pass, state, frontier.owners.len())?;
        self.read(
            pass,
            state,
            &frontier.traits,
            frontier.owners.iter().map(|&query| asked[query as usize]).collect(),
        )
    }

    /// `[nodes, 1]`: the scores of nodes with these traits, which no path reaches.
    pub fn unreached(&self, pass: &mut Pass, traits: &[f32], asked: u32) -> Result<Tensor> {
        let count = traits.len() / TRAITS;
        self.read(pass, pass.ops.zeros(count, self.width)?, traits, vec![asked; count])
    }

    fn cross(
        &self,
        pass: &mut Pass,
        hop: &Hop,
        crossing: &Crossing,
        state: Tensor,
        queries: (&Tensor, &Rows),
    ) -> Result<Tensor> {
        let (block, kinds) = (pass.ops.block(&crossing.block)?, pass.rows(crossing.kinds.clone())?);
        let (sent, messages) =
            (pass.gather(state.clone(), &block.sources)?, hop.messages.forward(pass, queries)?);
        let traits = pass.ops.upload(&crossing.traits, crossing.kinds.len(), SENDER_TRAITS)?;
        let (messages, trust) = (pass.gather(messages, &kinds)?, hop.of_sender.forward(pass, traits)?);
        let trust = pass.activate(trust, Activation::Sigmoid, 0.0)?;
        let (mut factors, mut shown) = (pass.ops.multiply(&mut pass.tape, messages, trust, false)?, None);
        if let Some((keys, ..)) = &hop.attention {
            let keys = keys.forward(pass, queries)?;
            let logits = pass.ops.dot(&mut pass.tape, sent.clone(), keys, Some((&kinds, 1)))?;
            let gates = pass.activate(logits, Activation::Sigmoid, 0.0)?;
            let spread = pass.linear(gates.clone(), None, self.ones.clone(), None)?;
            (factors, shown) = (pass.ops.multiply(&mut pass.tape, factors, spread, false)?, Some(gates));
        }
        pass.attention.iter_mut().for_each(|all| all.push(shown.take()));
        let values = pass.ops.multiply(&mut pass.tape, sent, factors, false)?;
        let carried = self.padded(pass, state, crossing.block.destinations())?;
        let update = hop.attention.as_ref().map(|(_, update, norm)| (update, norm, carried.clone()));
        let attend = Attend {
            block,
            heads: 1,
            values,
            score: Score::Symmetric,
            edges: None,
            base: Some(carried),
            dropout: Dropout::NONE,
        };
        let sum = pass.ops.attend(&mut pass.tape, attend)?.output;
        let Some((update, norm, carried)) = update else { return Ok(sum) };
        let change = update.forward(pass, sum)?;
        let change = norm.forward(pass, change)?;
        let change = pass.activate(change, Activation::Relu, 0.0)?;
        pass.sum([carried, change])
    }

    /// With zeros for the rows that are new.
    fn padded(&self, pass: &mut Pass, state: Tensor, rows: usize) -> Result<Tensor> {
        let new = pass.ops.zeros(rows - state.rows, self.width)?;
        pass.ops.concat(&mut pass.tape, vec![state, new])
    }

    fn read(&self, pass: &mut Pass, state: Tensor, traits: &[f32], asked: Vec<u32>) -> Result<Tensor> {
        let (traits, asked) = (pass.ops.upload(traits, asked.len(), TRAITS)?, pass.rows(asked)?);
        let state = self.norm.forward(pass, state)?;
        let terms = [
            self.of_state.forward(pass, state)?,
            self.of_traits.forward(pass, traits)?,
            pass.gather(pass.weight(self.contexts), &asked)?,
        ];
        let (hidden, outputs) = (pass.sum(terms)?, pass.weight(self.outputs));
        let hidden = pass.activate(hidden, Activation::Relu, 0.0)?;
        pass.ops.dot(&mut pass.tape, hidden, outputs, Some((&asked, 1)))
    }
}

impl ByRelation {
    /// `[directions * queries, width]`
    fn forward(&self, pass: &mut Pass, (queries, every): (&Tensor, &Rows)) -> Result<Tensor> {
        pass.linear(queries.clone(), Some(every), pass.weight(self.0), Some(pass.weight(self.1)))
    }
}

impl Norm {
    fn new(weights: &mut Weights, name: &str, width: usize) -> Result<Self> {
        let mut add = |part, init| weights.add(format!("{name}.norm_{part}"), Axis::Whole, [1, width], init);
        Ok(Self(add("gain", Init::ONE)?, add("bias", Init::ZERO)?))
    }

    fn forward(&self, pass: &mut Pass, x: Tensor) -> Result<Tensor> {
        let (gain, bias) = (pass.weight(self.0), pass.weight(self.1));
        pass.ops.norm(&mut pass.tape, x, gain, bias)
    }
}
