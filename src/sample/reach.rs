//! What a query's walk reached, cut down to the paths that its scores need.

use super::View;
use super::rivals::{Entrant, contests};
use super::walk::{Limits, Sender, Start, Step, Walk};
use crate::graph::Lists;

/// A *state* is a position in `nodes`. The anchor is state 0.
#[derive(Debug, Default)]
pub struct Reach {
    /// In the order in which they were reached, and then the answers and the rivals that were not.
    pub nodes: Vec<u32>,
    pub hops: Vec<Hop>,
    /// For each answer: itself, and then its rivals.
    pub contests: Lists<Entrant>,
}

#[derive(Debug, Default)]
pub struct Hop {
    pub senders: Vec<Sender>,
    /// For each state reached so far, its edges: a position in `senders`, and an id.
    pub edges: Lists<(u32, u32)>,
}

impl Reach {
    pub(super) fn new(view: &View, start: &Start, limits: Limits) -> Self {
        Walk::with(view, start, limits, |walk, slots| {
            let mut contests = contests(walk, slots, view, start);
            let mut needed = vec![start.answers.is_empty(); walk.nodes.len()];
            contests
                .items
                .iter()
                .map(|&(state, _)| state)
                .chain([0])
                .for_each(|state| needed[state as usize] = true);
            walk.hops.iter_mut().rev().for_each(|step| step.keep(&mut needed));

            let places = places(&needed);
            contests.items.iter_mut().for_each(|(state, _)| *state = places[*state as usize]);
            let hop = |Step { mut senders, edges, reached }| {
                senders.iter_mut().for_each(|sender| sender.state = places[sender.state as usize]);
                let edges = edges.iter().map(|edge| (places[edge.to as usize], (edge.sender, edge.id)));
                Hop { senders, edges: Lists::group(places[reached] as usize, edges) }
            };
            let hops = std::mem::take(&mut walk.hops).into_iter().map(hop).collect();
            let nodes = walk.nodes.iter().zip(needed).filter_map(|(&node, is)| is.then_some(node)).collect();
            Self { nodes, hops, contests }
        })
    }

    /// The states that some path reaches come first, and are this many.
    pub fn reached(&self) -> usize {
        self.hops.last().map_or(1, |hop| hop.edges.count())
    }

    /// The first answer's state.
    pub fn answer(&self) -> usize {
        self.contests.items[0].0 as usize
    }

    /// The states that are new at a level: the anchor, those of each hop, and then the unreached.
    pub(super) fn new_at(&self, level: usize) -> std::ops::Range<usize> {
        let end = |level: usize| match level.checked_sub(1) {
            None => 1,
            Some(hop) => self.hops.get(hop).map_or(self.nodes.len(), |hop| hop.edges.count()),
        };
        level.checked_sub(1).map_or(0, end)..end(level)
    }
}

impl Step {
    /// Keeps the edges into the `needed` states, and adds their senders to those.
    fn keep(&mut self, needed: &mut [bool]) {
        // Without a branch, since which edges are needed can't be predicted.
        let mut count = 0;
        for at in 0..self.edges.len() {
            self.edges[count] = self.edges[at];
            count += usize::from(needed[self.edges[at].to as usize]);
        }
        self.edges.truncate(count);
        let mut senders = Vec::new();
        for edges in self.edges.chunk_by_mut(|a, b| a.sender == b.sender) {
            let sender = self.senders[edges[0].sender as usize];
            edges.iter_mut().for_each(|edge| edge.sender = senders.len() as u32);
            needed[sender.state as usize] = true;
            senders.push(sender);
        }
        self.senders = senders;
    }
}

/// How many states before each are needed, and how many in all.
fn places(needed: &[bool]) -> Vec<u32> {
    let mut places: Vec<_> = [0].into_iter().chain(needed.iter().map(|&is| u32::from(is))).collect();
    crate::par::accumulate(&mut places);
    places
}
