//! One hop's edges on the card: the twins of `kernels/block.cuh`.

use std::cell::OnceCell;

use super::card::Card;
use super::dense::Count;
use super::launch::{args, argument};
use super::lists::{Order, RowLists};
use super::memory::Buffer;
use crate::error::Result;
use crate::graph::Lists;
use crate::ops::{Block, Handle};
use crate::sample;

/// What a [`Block`](crate::ops::Block)'s `edges` holds.
pub struct Edges {
    pub destinations: Count,
    pub dst_offsets: Buffer,
    /// Each segment's edges.
    pub by_segment: RowLists,
    pub segment_relation: Buffer,
    pub segment_query: Buffer,
    pub segment_dst: Buffer,
    pub edge_source: Buffer,
    pub edge_segment: Buffer,
    pub edge_id: Buffer,
    pub segment_degree: Buffer,
    pub source_degree: Buffer,
    /// Each relation's sources, as their positions.
    pub sources: RowLists,
    /// No source has more edges.
    pub most_outgoing: usize,
    pub outgoing: OnceCell<Outgoing>,
}

/// The edges in order of source.
pub struct Outgoing {
    pub by_source: RowLists,
    pub by_relation: RowLists,
    dst: Buffer,
}

argument! {
    Edges: |block, packed| packed.record(args![
        block.destinations, block.by_segment.lists, block.by_segment.total,
        block.dst_offsets, block.by_segment.offsets,
        block.segment_relation, block.segment_query, block.segment_dst,
        block.edge_source, block.edge_segment, block.edge_id,
        block.segment_degree, block.source_degree,
    ]);
    Outgoing: |outgoing, packed| packed.record(args![outgoing.by_source, outgoing.by_relation, outgoing.dst]);
}

impl Edges {
    pub fn count(&self) -> &Count {
        &self.by_segment.total
    }

    /// Only a backward pass needs them, and a batch that serves many steps sorts them once.
    pub fn outgoing(&self, card: &Card) -> Result<&Outgoing> {
        if let Some(outgoing) = self.outgoing.get() {
            return Ok(outgoing);
        }
        let sorted = card.invert(&self.edge_source, self.count(), &self.sources.total)?;
        let by_source = RowLists { longest: self.most_outgoing, ..sorted.clone() };
        let (edges, relations) = (self.count().bound, self.sources.lists.clone());
        let (offsets, dst) = (card.allocate(relations.bound + 1)?, card.allocate(edges)?);
        let arguments = args![*self, by_source, self.sources, offsets, dst];
        card.launch("finish_outgoing", edges.max(relations.bound + 1), arguments)?;
        let by_relation = RowLists { offsets, lists: relations, ..sorted };
        Ok(self.outgoing.get_or_init(|| Outgoing { by_source, by_relation, dst }))
    }
}

impl Card {
    pub fn send_block(&self, block: &sample::Block) -> Result<Block> {
        let owners = |lists: &Lists| -> Vec<u32> {
            lists.iter().zip(0..).flat_map(|(list, at)| list.iter().map(move |_| at)).collect()
        };
        let [own, sources, queries, segments, edges] =
            [&block.own, &block.sources, &block.queries, &block.segments, &block.edges]
                .map(|lists| self.send_lists(lists));
        let (sources, segments, edges) = (sources?, segments?, edges?);
        let [segment_query, segment_dst, edge_segment, edge_id] = self.send_all([
            &block.segment_query,
            &owners(&block.segments),
            &owners(&block.edges),
            &block.edge_ids,
        ])?;
        let on_card = Edges {
            destinations: segments.lists,
            dst_offsets: segments.offsets,
            by_segment: edges.positions(),
            segment_relation: segments.items,
            segment_query,
            segment_dst,
            edge_source: edges.items,
            edge_segment,
            edge_id,
            segment_degree: self.send(&block.segment_degree)?,
            source_degree: self.send(&block.source_degree)?,
            sources: sources.positions(),
            most_outgoing: block.edge_ids.len(),
            outgoing: OnceCell::new(),
        };
        Ok(Block {
            own: own?.into_rows(Order::of(&block.own)),
            sources: sources.into_rows(Order::of(&block.sources)),
            queries: queries?.into_rows(Order::of(&block.queries)),
            edges: Handle::new(on_card),
        })
    }
}
