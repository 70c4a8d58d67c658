//! Link decoders. Each turns one end of an edge into a query, whose inner product with the other
//! end's vector is the edge's score:
//!
//! ```text
//! dot       src · dst
//! distmult  Σ src ⊙ r ⊙ dst              Yang et al., 2015
//! complex   Re Σ src ⊙ r ⊙ conj(dst)     Trouillon et al., 2016; r is real for an undirected relation
//! ```

use super::weights::{Axis, Id, Init};
use super::{Pass, Weights};
use crate::config;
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
    /// For `complex`: each relation's row twice, and the signs that make the second its conjugate.
    conjugates: Option<(Rows, Tensor)>,
}

impl Decoder {
    pub fn new(weights: &mut Weights, kind: config::Decoder, hidden: usize, data: &Dataset) -> Result<Self> {
        let (count, ops) = (data.relations.len(), weights.ops.clone());
        let init =
            if kind == config::Decoder::Complex { Init { center: 0.0, spread: 1.0 } } else { Init::ONE };
        let relations = (kind != config::Decoder::Dot)
            .then(|| weights.add("decoder".into(), Axis::Relations, [count, hidden], init));
        let mut conjugates = None;
        if kind == config::Decoder::Complex {
            let imaginary =
                data.relations.iter().flat_map(|r| if r.is_symmetric() { [0.0; 2] } else { [1.0, -1.0] });
            let signs: Vec<_> =
                imaginary.flat_map(|sign| [vec![1.0; hidden / 2], vec![sign; hidden / 2]].concat()).collect();
            let twice = Lists::one((0..2 * count as u32).map(|row| row / 2).collect());
            conjugates = Some((ops.rows(twice)?, ops.upload(&signs, 2 * count, hidden)?));
        }
        Ok(Self { relations: relations.transpose()?, conjugates })
    }

    /// `[queries, hidden]`, from the vectors of the ends that are given and each query's relation and open end.
    pub fn queries(
        &self,
        pass: &mut Pass,
        anchors: Tensor,
        asked: impl Iterator<Item = (usize, End)>,
    ) -> Result<Tensor> {
        let Some(mut table) = self.relations.map(|relations| pass.weight(relations)) else {
            return Ok(anchors);
        };
        let complex = self.conjugates.is_some();
        if let Some((twice, signs)) = &self.conjugates {
            table = pass.gather(table, twice)?;
            table = pass.ops.multiply(&mut pass.tape, table, signs.clone(), false)?;
        }
        let rows =
            asked.map(|(relation, end)| if complex { 2 * relation + end as usize } else { relation } as u32);
        let relations = pass.gather(table, &pass.ops.rows(Lists::one(rows.collect()))?)?;
        pass.ops.multiply(&mut pass.tape, anchors, relations, complex)
    }
}
