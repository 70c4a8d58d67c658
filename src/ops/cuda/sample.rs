//! Builds batches on the card, with `kernels/sample.cu`.

use std::cell::OnceCell;
use std::sync::Arc;

use super::block::Edges;
use super::bounds::{Hop, Level, Profile};
use super::card::Card;
use super::dense::Count;
use super::launch::{Record, args, argument};
use super::lists::{Order, RowLists};
use super::memory::Buffer;
use crate::error::Result;
use crate::graph::Adjacency;
use crate::ops::{Batch, Block, Handle, Rows};
use crate::par::accumulate;
use crate::sample::{Negatives, Request};

/// What a [`Resident`](crate::ops::Resident) holds.
pub struct Graph {
    host: Arc<Adjacency>,
    profile: Profile,
    /// The arrays of the kernels' `Graph`, in its order.
    arrays: Vec<Buffer>,
}

/// Part of an array of bits, with the running count of its members. The default is no set at all.
#[derive(Default)]
struct BitSet {
    words: Buffer,
    before: Buffer,
}

struct Sampler<'a> {
    card: &'a Card,
    graph: &'a Graph,
    request: &'a Request,
    hidden: BitSet,
}

argument! {
    Graph: |graph, packed| {
        let host = &graph.host;
        graph.arrays.iter().for_each(|array| array.pack(packed));
        packed.record(args![host.types.len() - 1, host.relations(), host.nodes(), graph.segments(), host.edge_ids]);
    };
    BitSet: |set, packed| packed.record(args![set.words, set.before]);
    // The kernels' `View`.
    Sampler<'_>: |view, packed| packed.record(args![*view.graph, view.hidden, view.request.dropout, view.request.horizon]);
}

/// The words of a set that can rank `bound` itself.
fn words(bound: usize) -> usize {
    bound / 32 + 1
}

impl Graph {
    pub fn new(card: &Card, host: &Arc<Adjacency>) -> Result<Self> {
        let Adjacency { types, segments, entries, sources, source_segment, .. } = &**host;
        let mut order_offsets = vec![0; host.relations() + 1];
        segments.items.iter().for_each(|&relation| order_offsets[relation as usize + 1] += 1);
        accumulate(&mut order_offsets);
        let mut next = order_offsets.clone();
        let place = |&relation: &u32| {
            next[relation as usize] += 1;
            next[relation as usize] - 1
        };
        let order: Vec<_> = segments.items.iter().map(place).collect();
        let arrays: [&[u32]; 10] = [
            types,
            &segments.offsets,
            &segments.items,
            &entries.offsets,
            bytemuck::cast_slice(&entries.items),
            &sources.offsets,
            &sources.items,
            source_segment,
            &order,
            &order_offsets,
        ];
        let arrays = arrays.into_iter().map(|array| card.send(array)).collect::<Result<_>>()?;
        Ok(Self { host: host.clone(), profile: Profile::new(host), arrays })
    }

    fn segments(&self) -> usize {
        self.host.segments.items.len()
    }

    pub fn sample(&self, card: &Card, request: &Request) -> Result<Batch> {
        let mut sampler = Sampler { card, graph: self, request, hidden: BitSet::default() };
        if !request.hidden.is_empty() {
            let (count, bound) = (request.hidden.len(), self.host.edge_ids);
            sampler.hidden.words = card.zeroed(words(bound as usize))?;
            card.launch(
                "mark_members",
                count,
                args![card.send(&request.hidden)?, count, bound, sampler.hidden],
            )?;
        }
        let mut known = Level::top(&self.host, request);
        let (mut level, seeds, candidates) = sampler.top(&known)?;
        let mut blocks = Vec::<Block>::new();
        for (hop, &fanout) in request.fanouts.iter().enumerate() {
            let whole =
                matches!(known, Level::Whole) || request.whole_input && hop + 1 == request.fanouts.len();
            let same_rows = matches!(known, Level::Whole) || known.is_closed() && !whole;
            // Only the top level is ever known to be closed, so the block before was built from it too.
            if hop > 0 && same_rows && fanout.is_none() && request.fanouts[hop - 1].is_none() {
                blocks.push(blocks[hop - 1].clone());
                continue;
            }
            let (block, below) = sampler.block(&level, &known, hop, whole)?;
            blocks.push(block);
            if let Some(below) = below {
                (known, level) = (Level::AtMost(below.total.bound), below);
            }
        }
        blocks.reverse();
        let whole = request.whole_output || request.whole_input && !blocks.is_empty();
        let inputs = (!whole).then(|| sampler.by_type(&level)).transpose()?;
        Ok(Batch { inputs, blocks, seeds, candidates })
    }
}

impl Sampler<'_> {
    /// Empty sets of these many words, and the one pass that counts the members of them all.
    fn sets<const N: usize>(&self, sizes: [usize; N]) -> Result<([BitSet; N], impl Fn() -> Result<()>)> {
        let total = sizes.iter().sum();
        let (words, before, mut end) = (self.card.zeroed(total)?, self.card.allocate(total + 1)?, 0);
        let sets = sizes.map(|size| {
            end += size;
            if size == 0 {
                BitSet::default()
            } else {
                BitSet { words: words.skip(end - size), before: before.skip(end - size) }
            }
        });
        Ok((sets, move || self.card.running_totals(&words, &Count::exact(total), true, &before)))
    }

    /// The top level, and the seeds' and the candidates' rows in it.
    fn top(&self, known: &Level) -> Result<(RowLists, Rows, Option<Rows>)> {
        let (card, request, nodes) = (self.card, self.request, self.graph.host.nodes());
        let (seeds, whole) = (card.send_lists(&request.seeds)?, matches!(known, Level::Whole));
        let ([top], count_members) = self.sets([if whole { 0 } else { words(nodes) }])?;
        let candidates =
            request.negatives.as_ref().map(|negatives| self.draw(negatives, &top)).transpose()?;
        let mut level = RowLists::every(&Count::exact(known.bound(&self.graph.host)));
        if !whole {
            let (count, none) = (seeds.total.bound, RowLists::every(&Count::exact(0)));
            let RowLists { items: drawn, total, .. } = candidates.as_ref().unwrap_or(&none);
            card.launch("mark_members", count, args![seeds.items, count, nodes, top])?;
            count_members()?;
            level.items = card.allocate(level.total.bound)?;
            let arguments = args![top, nodes, seeds.items, count, *drawn, total.bound, level.items];
            card.launch("number_top", count.max(total.bound).max(words(nodes)), arguments)?;
            if matches!(known, Level::AtMost(_)) {
                level.total.at = top.before.skip(words(nodes));
            }
        }
        // Ranks keep the nodes' order.
        Ok((
            level,
            seeds.into_rows(Order::of(&request.seeds)),
            candidates.map(|rows| rows.into_rows(Order::Any)),
        ))
    }

    fn draw(&self, Negatives { answers, ranges, count, key }: &Negatives, top: &BitSet) -> Result<RowLists> {
        let answers: Vec<_> =
            answers.iter().zip(ranges).map(|(&answer, range)| [answer, range.start, range.end]).collect();
        let total = answers.len() * (*count as usize + 1);
        let drawn = self.card.allocate(total)?;
        self.card.launch(
            "draw_candidates",
            total,
            args![self.card.send(&answers)?, total, count + 1, *key, drawn, *top],
        )?;
        Ok(RowLists::one(drawn, &Count::exact(total)))
    }

    /// The block into `level`, and the level below unless that is the `whole` graph or the same again.
    fn block(
        &self,
        level: &RowLists,
        known: &Level,
        hop: usize,
        whole: bool,
    ) -> Result<(Block, Option<RowLists>)> {
        let (card, request, host, profile) = (self.card, self.request, &self.graph.host, &self.graph.profile);
        let (fanout, destinations) = (request.fanouts[hop].unwrap_or(u32::MAX) as usize, &level.total);
        let Hop { edges, segments, sources, below } = profile.hop(host, known, fanout);
        let (set, node_set) = (words(self.graph.segments()), words(host.nodes()));
        let ([taken, asking, sending, reached, visible], count_members) =
            self.sets([set, set, set, if whole { 0 } else { node_set }, words(edges)])?;
        let (slot_offsets, slots) = (card.allocate(destinations.bound + 1)?, card.allocate(4 * edges)?);
        let key = request.key.with(hop as u64);
        let state = Record(args![
            *self,
            *level,
            slot_offsets,
            slots,
            taken,
            asking,
            sending,
            reached,
            visible,
            key,
            fanout
        ]);
        card.launch("count_slots", destinations.bound, args![state])?;
        card.running_totals(&slot_offsets, destinations, false, &slot_offsets)?;
        card.launch("pick_edges", edges, args![state])?;
        count_members()?;

        let counts = card.allocate(4)?;
        let count = |at, bound| Count { at: counts.skip(at), bound };
        let lists = |lists: usize, total: Count| -> Result<_> {
            let (offsets, items) = (card.allocate(lists + 1)?, card.allocate(total.bound)?);
            Ok(RowLists { offsets, items, lists: Count::exact(lists), longest: total.bound, total })
        };
        let own = lists(host.types.len() - 1, destinations.clone())?;
        let (queries, senders) =
            (lists(host.relations(), count(0, segments))?, lists(host.relations(), count(2, sources))?);
        let block = Edges {
            destinations: destinations.clone(),
            dst_offsets: card.allocate(destinations.bound + 1)?,
            by_segment: RowLists {
                offsets: card.allocate(segments + 1)?,
                items: Buffer::default(),
                lists: count(0, segments),
                total: count(1, edges),
                longest: profile.longest().min(fanout),
            },
            segment_relation: card.allocate(segments)?,
            segment_query: card.allocate(segments)?,
            segment_dst: card.allocate(segments)?,
            edge_source: card.allocate(edges)?,
            edge_segment: card.allocate(edges)?,
            edge_id: card.allocate(edges)?,
            segment_degree: card.allocate_if(request.degrees, segments)?,
            source_degree: card.allocate_if(request.degrees, sources)?,
            sources: senders.positions(),
            most_outgoing: profile.longest(),
            outgoing: OnceCell::new(),
        };
        let nodes = card.allocate_if(!whole && !known.is_closed(), below)?;
        let threads = [edges, destinations.bound, set, node_set, host.relations() + 1, host.types.len()];
        let lists =
            args![own.offsets, own.items, senders.offsets, senders.items, queries.offsets, queries.items];
        card.launch(
            "write_block",
            threads.into_iter().fold(0, usize::max),
            args![state, block, lists, nodes, counts],
        )?;
        if request.degrees {
            card.launch("count_degrees", segments, args![*self, block.segment_degree, queries.total])?;
            card.launch("count_degrees", sources, args![*self, block.source_degree, senders.total])?;
        }
        let order = if host.relations() == 1 { Order::Distinct } else { Order::Ascending };
        let block = Block {
            own: own.into_rows(Order::Distinct),
            sources: senders.into_rows(order),
            queries: queries.into_rows(order),
            edges: Handle::new(block),
        };
        Ok((block, (!nodes.is_null()).then(|| RowLists::one(nodes, &count(3, below)))))
    }

    fn by_type(&self, level: &RowLists) -> Result<Vec<Rows>> {
        let types = &self.graph.host.types;
        if types.len() == 2 {
            return Ok(vec![level.clone().into_rows(Order::Distinct)]);
        }
        let of_type = |ends: &[u32]| {
            let count = Count {
                at: self.card.allocate(1)?,
                bound: level.total.bound.min((ends[1] - ends[0]) as usize),
            };
            let nodes = self.card.allocate(count.bound)?;
            self.card.launch(
                "nodes_of_type",
                count.bound.max(1),
                args![*level, ends[0], ends[1], nodes, count.at],
            )?;
            Ok(RowLists::one(nodes, &count).into_rows(Order::Distinct))
        };
        types.windows(2).map(of_type).collect()
    }
}
