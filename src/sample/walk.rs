//! One query's frontier: it grows from the anchor, hop by hop, within a budget of edges.
//!
//! Which edges a hop takes depends on the graph alone, never on the weights: it follows the chance
//! that a random walk from the anchor would cross them. So a frontier is built without waiting for a
//! card, and a query costs its budget, whatever the size of the graph or of its hubs.

use std::ops::Range;

use super::View;
use super::block::picks;
use crate::graph::Lists;
use crate::random::Key;

/// A walk's chance of being at a node after 1, 2, 3 and more hops, and of coming by the asked relation.
pub const CHANCES: usize = 5;

#[derive(Clone, Debug)]
pub struct Start {
    pub anchor: u32,
    /// The adjacency's relation in which the anchor's known answers lie, and its reverse.
    pub relations: [u32; 2],
    pub candidates: Range<u32>,
    /// A candidate that gets a state even if no path reaches it.
    pub answer: Option<u32>,
    /// How many more are drawn, to stand for those that no path reaches.
    pub draws: u32,
    pub key: Key,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub hops: usize,
    /// Edges a hop.
    pub budget: usize,
}

/// A *state* is a position in `nodes`. The anchor is state 0.
#[derive(Debug, Default)]
pub struct Walk {
    /// In the order in which they were reached, and then the answer and the draws that were not.
    pub nodes: Vec<u32>,
    pub chances: Vec<[f32; CHANCES]>,
    pub hops: Vec<Hop>,
    /// The answer's state, and then those of the other candidates that are not known answers.
    pub rivals: Vec<u32>,
}

#[derive(Debug, Default)]
pub struct Hop {
    pub senders: Vec<Sender>,
    /// For each state reached so far, its edges: a position in `senders`, and an id.
    pub edges: Lists<(u32, u32)>,
}

/// A state that sends along one relation.
#[derive(Clone, Copy, Debug)]
pub struct Sender {
    pub state: u32,
    pub relation: u32,
    pub degree: u32,
}

/// A segment that a hop might cross.
struct Offer {
    state: u32,
    segment: u32,
    /// The logarithm of its priority, in quarter octaves.
    level: u16,
}

/// One more than each node's state, and 0 for a node without one.
pub(super) struct Slots(pub Vec<u32>);

impl Walk {
    pub(super) fn new(view: &View, start: &Start, limits: Limits, slots: &mut Slots) -> Self {
        let mut walk = Self::default();
        walk.state(start.anchor, slots);
        let mut chances = vec![1.0];
        for hop in 0..limits.hops {
            let offers = walk.offers(view, &chances, (hop + 1 == limits.hops).then_some(&start.candidates));
            chances = walk.hop(view, start, &chances, within(view, offers, limits.budget), slots);
        }
        if let Some(answer) = start.answer {
            walk.choose_rivals(view, start, answer, slots);
        }
        walk.nodes.iter().for_each(|&node| slots.0[node as usize] = 0);
        walk
    }

    /// The states that some path reaches come first, and are this many.
    pub fn reached(&self) -> usize {
        self.hops.last().map_or(1, |hop| hop.edges.count())
    }

    #[inline]
    fn state(&mut self, node: u32, slots: &mut Slots) -> u32 {
        let slot = &mut slots.0[node as usize];
        if *slot == 0 {
            self.nodes.push(node);
            self.chances.push([0.0; CHANCES]);
            *slot = self.nodes.len() as u32;
        }
        *slot - 1
    }

    /// The segments of the states that the last hop led to. A node's small relations go before its large
    /// ones, and the final hop goes only `towards` the candidates.
    fn offers(&self, view: &View, chances: &[f32], towards: Option<&Range<u32>>) -> Vec<Offer> {
        let (graph, mut offers) = (view.graph, Vec::with_capacity(2 * chances.len()));
        let towards = towards.filter(|range| range.len() < graph.nodes());
        for ((&chance, &node), state) in
            chances.iter().zip(&self.nodes).zip(0..).filter(|((chance, _), _)| **chance > 0.0)
        {
            for segment in
                graph.segments.range(node as usize).filter(|&segment| view.segment_degree(segment) > 0)
            {
                if towards.is_none_or(|range| range.contains(&graph.sender(graph.entries.get(segment)[0]))) {
                    let priority =
                        chance / (view.degree(node) as f32 * view.segment_degree(segment) as f32).sqrt();
                    offers.push(Offer {
                        state,
                        segment: segment as u32,
                        level: (priority.to_bits() >> 21) as u16,
                    });
                }
            }
        }
        offers
    }

    /// Crosses so many edges of each offer, and gives the chance of being at each state afterwards.
    fn hop(
        &mut self,
        view: &View,
        start: &Start,
        chances: &[f32],
        taken: impl Iterator<Item = (Offer, u32)>,
        slots: &mut Slots,
    ) -> Vec<f32> {
        let (graph, depth) = (view.graph, self.hops.len());
        let (mut senders, mut edges, mut shares) = (Vec::new(), Vec::new(), Vec::new());
        for (Offer { state, segment, .. }, count) in taken {
            let (node, entries) = (self.nodes[state as usize], view.past(segment as usize));
            let sender = Sender {
                state,
                relation: graph.segments.items[segment as usize],
                degree: view.segment_degree(segment as usize),
            };
            let before = edges.len();
            let mut cross = |at: usize| {
                if view.shows(entries[at]) {
                    edges.push((
                        self.state(graph.sender(entries[at]), slots),
                        (senders.len() as u32, entries[at].id),
                    ));
                }
            };
            if count < sender.degree {
                picks(start.key.with(depth as u64), entries.len() as u32, count).for_each(cross);
            } else {
                (0..entries.len()).for_each(&mut cross);
            }
            if edges.len() > before {
                senders.push(sender);
                shares.push(chances[state as usize] / view.degree(node) as f32);
            }
        }
        let mut next = vec![0.0; self.nodes.len()];
        for &(state, (sender, _)) in &edges {
            let (share, own) = (shares[sender as usize], &mut self.chances[state as usize]);
            next[state as usize] += share;
            own[depth.min(CHANCES - 2)] += share;
            own[CHANCES - 1] += if depth > 0 && senders[sender as usize].relation == start.relations[0] {
                share
            } else {
                0.0
            };
        }
        self.hops.push(Hop { senders, edges: Lists::group(self.nodes.len(), edges.iter().copied()) });
        next
    }

    fn choose_rivals(&mut self, view: &View, start: &Start, answer: u32, slots: &mut Slots) {
        let (answer, size) = (self.state(answer, slots), start.candidates.len() as u32);
        for draw in 0..start.draws.min(size) {
            self.state(
                start.candidates.start + if start.draws < size { start.key.below(draw, size) } else { draw },
                slots,
            );
        }
        let mut is_rival: Vec<_> = self.nodes.iter().map(|node| start.candidates.contains(node)).collect();
        is_rival[answer as usize] = false;
        for entry in
            view.segment(start.anchor, start.relations[0]).into_iter().flat_map(|segment| view.edges(segment))
        {
            if let Some(state) = slots.0[view.graph.sender(entry) as usize].checked_sub(1) {
                is_rival[state as usize] = false;
            }
        }
        self.rivals = [answer]
            .into_iter()
            .chain((0..).zip(is_rival).filter_map(|(state, is)| is.then_some(state)))
            .collect();
    }
}

/// The best offers, each with the number of its edges that the budget leaves room for.
fn within(view: &View, offers: Vec<Offer>, budget: usize) -> impl Iterator<Item = (Offer, u32)> {
    let size = |offer: &Offer| view.segment_degree(offer.segment as usize) as usize;
    let mut by_level = [0; 1 << 10];
    offers.iter().for_each(|offer| by_level[offer.level as usize] += size(offer));
    // Every offer above level `last` fits, and those at it share what is `left`.
    let (mut last, mut left) = (by_level.len() - 1, budget);
    while last > 0 && by_level[last] <= left {
        (last, left) = (last - 1, left - by_level[last]);
    }
    offers.into_iter().filter(move |offer| offer.level as usize >= last).filter_map(move |offer| {
        let count = if offer.level as usize > last { size(&offer) } else { size(&offer).min(left) };
        left -= if offer.level as usize > last { 0 } else { count };
        (count > 0).then_some((offer, count as u32))
    })
}
