//! Cases that chain the operations over a sampled batch, as a training step does.
//!
//! Every function here is smooth: rounding in an earlier operation must not choose a slope.

use super::dense::{WORDS, bags};
use super::graphs::{self, CANDIDATES, Sampling};
use super::{Suite, Trial};
use crate::config::{Activation, Pool};
use crate::error::Result;
use crate::ops::{Attend, Batch, Block, Score, Tensor};

/// How these cases' names begin.
pub const NAME: &str = "step";

pub fn cases(suite: &mut Suite) {
    suite.add(&format!("{NAME} for links"), |t| links(t, Sampling::Everything));
    suite.add_thorough(&format!("{NAME} for links from a whole table"), |t| links(t, Sampling::WholeInput));
    suite.add_thorough(&format!("{NAME} for graphs"), pooled);
}

/// A weight of a size that keeps sums over `terms` near 1.
fn weight(t: &mut Trial, name: &str, rows: usize, cols: usize, terms: usize) -> Result<Tensor> {
    t.input_with(name, rows, cols, |x| x / (terms as f32).sqrt())
}

fn links(t: &mut Trial, sampling: Sampling) -> Result<()> {
    let request = graphs::with_negatives(t, graphs::request(t, sampling, 2));
    let batch = graphs::sample(t, &request)?;
    let (answers, x) = (request.seeds.items.len(), encode(t, &batch)?);
    let relation = weight(t, "relation", answers, t.shape.width, t.shape.width)?;
    let queries = t.backend.gather(&mut t.tape, x.clone(), &batch.seeds)?;
    let queries = t.backend.multiply(&mut t.tape, queries, relation, false)?;
    let scores =
        t.backend.dot(&mut t.tape, queries, x, batch.candidates.as_ref().map(|rows| (rows, CANDIDATES)))?;
    t.check(scores, answers)
}

fn pooled(t: &mut Trial) -> Result<()> {
    let request = graphs::request(t, Sampling::Hidden, 2);
    let batch = graphs::sample(t, &request)?;
    let x = encode(t, &batch)?;
    let y = t.backend.pool(&mut t.tape, x, &batch.seeds, Pool::Mean)?;
    t.check(y, request.seeds.count())
}

/// The top level, from words, learned vectors and features, or from one table.
fn encode(t: &mut Trial, batch: &Batch) -> Result<Tensor> {
    let (backend, graph, width) = (t.backend, graphs::graph(t.shape.size), t.shape.width);
    let mut parts = Vec::new();
    for (at, rows) in batch.inputs.iter().flatten().enumerate() {
        let (count, name) = ((graph.types[at + 1] - graph.types[at]) as usize, format!("input {at}"));
        parts.push(match at {
            0 => {
                let (weight, bias) = (t.input(&name, WORDS, width)?, t.input("input bias", 1, width)?);
                let (bags, dropout) = (bags(t, count)?, t.dropout(true));
                backend.embed(&mut t.tape, &bags, Some(rows), weight, bias, dropout)?
            }
            3 => {
                let (features, weight) = (t.features(count, 5, |x| x)?, t.input(&name, 5, width)?);
                backend.linear(&mut t.tape, features, Some(rows), weight, None)?
            }
            _ => {
                let table = t.input(&name, count, width)?;
                backend.gather(&mut t.tape, table, rows)?
            }
        });
    }
    let x = match batch.inputs {
        Some(_) => backend.concat(&mut t.tape, parts)?,
        None => t.input("table", graph.nodes(), width)?,
    };
    batch.blocks.iter().enumerate().try_fold(x, |x, (at, block)| layer(t, x, block, at))
}

fn layer(t: &mut Trial, x: Tensor, block: &Block, at: usize) -> Result<Tensor> {
    let (backend, graph, heads, width) =
        (t.backend, graphs::graph(t.shape.size), t.shape.heads, t.shape.width);
    let (relations, types, dropout) = (graph.relations(), graph.types.len() - 1, t.dropout(true));
    let mut weight = |name: &str, rows, terms| weight(t, &format!("{name} {at}"), rows, width, terms);
    let (value, query) = (weight("value", relations * width, width)?, weight("query", relations, 1)?);
    let (root, gain, bias) =
        (weight("root", types * width, width)?, weight("gain", 1, 1)?, weight("bias", 1, 1)?);
    let tape = &mut t.tape;
    let values = backend.linear(tape, x.clone(), Some(&block.sources), value, None)?;
    let queries = backend.scale(tape, x.clone(), &block.queries, query, width)?;
    let base = Some(backend.linear(tape, x.clone(), Some(&block.own), root, None)?);
    let score = Score::Dot { queries, keys: values.clone() };
    let y = backend
        .attend(tape, Attend { block: block.clone(), heads, values, score, edges: None, base, dropout })?;
    let y = backend.norm(tape, y.output, gain, bias)?;
    let y = backend.activate(tape, y, Activation::Elu, dropout)?;
    let own = backend.gather(tape, x, &block.own)?;
    backend.mix(tape, y, own, [1.0; 2])
}
