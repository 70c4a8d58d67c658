//! One query's frontier: it grows from the anchor, hop by hop, within a budget of edges.
//!
//! Which edges a hop takes depends on the graph alone, never on the weights: it follows the chance
//! that a random walk from the anchor would cross them. So a frontier is built without waiting for a
//! card, and a query costs its budget, whatever the size of the graph or of its hubs.

use std::cell::RefCell;
use std::ops::Range;

use super::View;
use super::block::picks;
use crate::random::Key;

const ANSWERS_PER_BUDGET: u32 = 16;
const MOST_BUDGETS: u32 = 64;
/// From the third hop on, an edge in the asked relation leads from a node like the anchor to one of its
/// answers. It gets this much priority.
const ASKED_FAVOUR: f32 = 16.0;

#[derive(Clone, Debug)]
pub struct Start {
    pub anchor: u32,
    /// The adjacency's relation in which the anchor's known answers lie, and its reverse.
    pub relations: [u32; 2],
    pub candidates: Range<u32>,
    /// The query's own, which may be later than its batch's.
    pub horizon: u32,
    /// With any, only the paths to them and to their rivals are kept.
    pub answers: Vec<u32>,
    /// How many rivals each answer gets among the candidates that paths reach, and among the rest.
    pub rivals: [u32; 2],
    pub key: Key,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub hops: usize,
    /// Edges a hop, for each unit of a query's [`Start::breadth`].
    pub budget: usize,
    /// Whether a hub may have more than one.
    pub widens: bool,
}

impl Start {
    /// A hub's answers are spread wide, so its frontier gets this many budgets. They share it, so an
    /// answer costs about the same at any anchor.
    pub fn breadth(&self, view: &View, limits: Limits) -> u32 {
        let known = if limits.widens { view.degree_in(self.anchor, self.relations[0]) } else { 0 };
        (known / ANSWERS_PER_BUDGET).clamp(1, MOST_BUDGETS)
    }
}

/// A *state* is a position in `nodes`. The anchor is state 0.
#[derive(Default)]
pub(super) struct Walk {
    /// In the order in which they were reached.
    pub nodes: Vec<u32>,
    /// The walk's chance of being at each, summed over the hops.
    pub mass: Vec<f32>,
    pub hops: Vec<Step>,
}

pub(super) struct Step {
    pub senders: Vec<Sender>,
    pub edges: Vec<Edge>,
    /// The states reached by its end.
    pub reached: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub to: u32,
    /// A position in [`Step::senders`].
    pub sender: u32,
    pub id: u32,
}

/// A state that sends along one relation.
#[derive(Clone, Copy, Debug)]
pub struct Sender {
    pub state: u32,
    pub relation: u32,
    /// In that relation, and in all.
    pub degree: u32,
    pub whole_degree: u32,
    /// The chance that the last hop ended here, and the number of its edges that did.
    pub chance: f32,
    pub arrivals: u32,
}

/// What the last hop brought to a state.
#[derive(Clone, Copy, Default)]
struct Arrival {
    chance: f32,
    count: u32,
}

/// A segment that a hop might cross.
struct Offer {
    state: u32,
    segment: u32,
    degree: u32,
    /// The logarithm of its priority, in quarter octaves.
    level: u16,
}

/// One more than each node's state, and 0 for a node without one.
pub(super) struct Slots(Vec<u32>);

impl Slots {
    #[inline]
    pub fn state(&self, node: u32) -> Option<u32> {
        self.0[node as usize].checked_sub(1)
    }
}

impl Walk {
    /// Shows `finish` the walk, with the means to find and add states.
    pub fn with<T>(
        view: &View,
        start: &Start,
        limits: Limits,
        finish: impl FnOnce(&mut Self, &mut Slots) -> T,
    ) -> T {
        // Kept from walk to walk, so that a walk does not cost the graph.
        thread_local!(static SLOTS: RefCell<Slots> = const { RefCell::new(Slots(Vec::new())) });
        SLOTS.with_borrow_mut(|slots| {
            slots.0.resize(view.graph.nodes(), 0);
            let (mut walk, budget) = (Self::default(), limits.budget * start.breadth(view, limits) as usize);
            walk.state(start.anchor, slots);
            let mut arrivals = vec![Arrival { chance: 1.0, count: 1 }];
            for hop in 0..limits.hops {
                let offers = walk.offers(view, start, &arrivals, hop + 1 == limits.hops);
                arrivals = walk.hop(view, start, &arrivals, within(offers, budget), slots);
            }
            let result = finish(&mut walk, slots);
            walk.nodes.iter().for_each(|&node| slots.0[node as usize] = 0);
            result
        })
    }

    /// The node's state, which is new if it had none.
    #[inline]
    pub fn state(&mut self, node: u32, slots: &mut Slots) -> u32 {
        let slot = &mut slots.0[node as usize];
        if *slot == 0 {
            self.nodes.push(node);
            *slot = self.nodes.len() as u32;
        }
        *slot - 1
    }

    /// The segments of the states that the last hop led to. A node's small relations go before its large
    /// ones, and the final hop goes only towards the candidates.
    fn offers(&self, view: &View, start: &Start, arrivals: &[Arrival], is_final: bool) -> Vec<Offer> {
        let (graph, mut offers) = (view.graph, Vec::with_capacity(2 * arrivals.len()));
        let towards = Some(&start.candidates).filter(|range| is_final && range.len() < graph.nodes());
        let favoured = (is_final || self.hops.len() >= 2).then_some(start.relations[0]);
        for ((arrival, &node), state) in arrivals.iter().zip(&self.nodes).zip(0..) {
            if arrival.count == 0 {
                continue;
            }
            let whole = view.degree(node) as f32;
            for segment in graph.segments.range(node as usize) {
                let degree = view.segment_degree(segment);
                if degree > 0
                    && towards
                        .is_none_or(|range| range.contains(&graph.sender(graph.entries.get(segment)[0])))
                {
                    let favour =
                        if favoured == Some(graph.segments.items[segment]) { ASKED_FAVOUR } else { 1.0 };
                    let priority = favour * arrival.chance / (whole * degree as f32).sqrt();
                    let level = (priority.to_bits() >> 21) as u16;
                    offers.push(Offer { state, segment: segment as u32, degree, level });
                }
            }
        }
        offers
    }

    /// Crosses so many edges of each offer.
    fn hop(
        &mut self,
        view: &View,
        start: &Start,
        arrivals: &[Arrival],
        taken: impl Iterator<Item = (Offer, u32)>,
        slots: &mut Slots,
    ) -> Vec<Arrival> {
        let (graph, key) = (view.graph, start.key.with(self.hops.len() as u64));
        let (mut senders, mut edges) = (Vec::new(), Vec::new());
        for (Offer { state, segment, degree, .. }, count) in taken {
            let (node, entries, before) =
                (self.nodes[state as usize], view.past(segment as usize), edges.len());
            let mut cross = |at: usize| {
                if view.shows(entries[at]) {
                    let to = self.state(graph.sender(entries[at]), slots);
                    edges.push(Edge { to, sender: senders.len() as u32, id: entries[at].id });
                }
            };
            if count < degree {
                picks(key, entries.len() as u32, count).for_each(cross);
            } else {
                (0..entries.len()).for_each(&mut cross);
            }
            if edges.len() > before {
                let (Arrival { chance, count, .. }, relation) =
                    (arrivals[state as usize], graph.segments.items[segment as usize]);
                senders.push(Sender {
                    state,
                    relation,
                    degree,
                    whole_degree: view.degree(node),
                    chance,
                    arrivals: count,
                });
            }
        }
        let mut next = vec![Arrival::default(); self.nodes.len()];
        for edge in &edges {
            let (sender, arrival) = (&senders[edge.sender as usize], &mut next[edge.to as usize]);
            (arrival.chance, arrival.count) = (arrival.chance + sender.share(), arrival.count + 1);
        }
        self.mass.resize(next.len(), 0.0);
        self.mass.iter_mut().zip(&next).for_each(|(mass, arrival)| *mass += arrival.chance);
        self.hops.push(Step { senders, edges, reached: next.len() });
        next
    }
}

impl Sender {
    /// The chance that the walk crosses one of its edges.
    #[inline]
    pub(super) fn share(&self) -> f32 {
        self.chance / self.whole_degree as f32
    }
}

/// The best offers, each with the number of its edges that the budget leaves room for.
fn within(offers: Vec<Offer>, budget: usize) -> impl Iterator<Item = (Offer, u32)> {
    let mut by_level = [0; 1 << 10];
    offers.iter().for_each(|offer| by_level[offer.level as usize] += offer.degree as usize);
    // Every offer above level `last` fits, and those at it share what is `left`.
    let (mut last, mut left) = (by_level.len() - 1, budget);
    while last > 0 && by_level[last] <= left {
        (last, left) = (last - 1, left - by_level[last]);
    }
    offers.into_iter().filter(move |offer| offer.level as usize >= last).filter_map(move |offer| {
        let (size, fits) = (offer.degree as usize, offer.level as usize > last);
        let count = if fits { size } else { size.min(left) };
        left -= if fits { 0 } else { count };
        (count > 0).then_some((offer, count as u32))
    })
}
