//! Link decoders. Each turns one end of an edge into a query, whose inner product with the other
//! end's vector is the edge's score:
//!
//! ```text
//! dot       src · dst
//! distmult  Σ src ⊙ r ⊙ dst              Yang et al., 2015
//! complex   Re Σ src ⊙ r ⊙ conj(dst)     Trouillon et al., 2016; r is real for an undirected relation
//! ```
//! With `reciprocal`, a directed relation has another `r` when its source is asked for (Lacroix et al., 2018).
//! `penalty` keeps the anchors and the queries short, as the DURA regulariser does (Zhang et al., 2020).

use super::weights::{Axis, Id, Init};
use super::{Pass, Weights};
use crate::config::{self, Activation, Config, Task};
use crate::data::Dataset;
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{Rows, Tensor};

/// The end of an edge that a query asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum End {
    Dst,
    Src,
}

pub struct Decoder {
    relations: Option<Id>,
    complex: bool,
    /// The rows of `relations` for each relation and end.
    rows: Rows,
    /// For `complex`, what those rows are multiplied by, so that asking for a source conjugates them.
    signs: Option<Tensor>,
    dropout: f64,
    penalty: f64,
}

impl Decoder {
    pub fn new(weights: &mut Weights, config: &Config, data: &Dataset) -> Result<Option<Self>> {
        let (Task { decoder, reciprocal, .. }, hidden, ops) =
            (config.task.clone(), config.model.hidden, weights.ops.clone());
        if decoder == config::Decoder::None {
            return Ok(None);
        }
        let (complex, per_relation) = (decoder == config::Decoder::Complex, 1 + usize::from(reciprocal));
        let (init, shape) = (
            if complex { Init { center: 0.0, spread: 1.0 } } else { Init::ONE },
            [per_relation * data.relations.len(), hidden],
        );
        let relations = (decoder != config::Decoder::Dot)
            .then(|| weights.add("decoder".into(), Axis::Relations, shape, init));
        let (mut rows, mut signs) = (Vec::new(), Vec::new());
        for (at, relation) in data.relations.iter().enumerate() {
            let (first, is_directed) = ((per_relation * at) as u32, !relation.is_symmetric());
            rows.extend([first, first + u32::from(reciprocal && is_directed)]);
            for sign in if is_directed { [1.0, -1.0] } else { [0.0; 2] } {
                signs.extend((0..hidden).map(|col| if col < hidden / 2 { 1.0 } else { sign }));
            }
        }
        let signs = complex.then(|| ops.upload(&signs, rows.len(), hidden)).transpose()?;
        let (rows, dropout) = (ops.rows(Lists::one(rows))?, config.model.output_dropout);
        Ok(Some(Self {
            relations: relations.transpose()?,
            complex,
            rows,
            signs,
            dropout,
            penalty: config.task.penalty,
        }))
    }

    /// `[queries, hidden]`, from the vectors of the ends that are given. `asked` has `2 * relation + end` for each.
    pub fn queries(&self, pass: &mut Pass, anchors: Tensor, asked: Vec<u32>) -> Result<Tensor> {
        pass.penalize(&anchors, self.penalty)?;
        let Some(relations) = self.relations else { return Ok(anchors) };
        let mut table = pass.gather(pass.weight(relations), &self.rows)?;
        if let Some(signs) = &self.signs {
            table = pass.ops.multiply(&mut pass.tape, table, signs.clone(), false)?;
        }
        let relations = pass.gather(table, &pass.rows(asked)?)?;
        let relations = pass.activate(relations, Activation::None, self.dropout)?;
        let queries = pass.ops.multiply(&mut pass.tape, anchors, relations, self.complex)?;
        pass.penalize(&queries, 3.0 * self.penalty)?;
        Ok(queries)
    }
}
