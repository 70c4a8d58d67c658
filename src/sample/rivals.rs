//! The candidates that each answer of a query is set against in training.

use super::walk::{Slots, Walk};
use super::{Start, View};
use crate::graph::Lists;

/// A state in a contest, and the number of candidates that it stands for.
pub type Entrant = (u32, f32);

/// For each answer: itself, and then its rivals. Those that paths reach are drawn with more care where
/// the walk is likelier to be, and the others evenly. No known answer is a rival.
pub(super) fn contests(walk: &mut Walk, slots: &mut Slots, view: &View, start: &Start) -> Lists<Entrant> {
    if start.answers.is_empty() {
        return Lists::default();
    }
    let ([near, far], size, reached) = (start.rivals, start.candidates.len() as u32, walk.nodes.len());
    let answers: Vec<_> = start.answers.iter().map(|&answer| walk.state(answer, slots)).collect();
    let draw = |contest: usize| {
        let key = start.key.named("far").with(contest as u64);
        let nodes = (0..far.min(size)).map(|at| if far < size { key.below(at, size) } else { at });
        nodes.map(|node| walk.state(start.candidates.start + node, slots)).collect::<Vec<_>>()
    };
    let draws: Vec<_> = (0..answers.len()).map(draw).collect();

    let mut is_rival: Vec<_> = walk.nodes.iter().map(|node| start.candidates.contains(node)).collect();
    let known =
        view.segment(start.anchor, start.relations[0]).into_iter().flat_map(|segment| view.edges(segment));
    for state in
        known.filter_map(|entry| slots.state(view.graph.sender(entry))).chain(answers.iter().copied())
    {
        is_rival[state as usize] = false;
    }
    let weight = |state: usize| walk.mass[state].max(1e-20).sqrt();
    let totals: Vec<f64> = (0..reached)
        .scan(0.0, |total, state| {
            *total += if is_rival[state] { f64::from(weight(state)) } else { 0.0 };
            Some(*total)
        })
        .collect();
    let takes_all = is_rival[..reached].iter().filter(|&&is| is).count() <= near as usize;

    let mut contests = Lists::default();
    for ((answer, draws), contest) in answers.into_iter().zip(draws).zip(0..) {
        let (stride, per_draw) = (totals[reached - 1] / f64::from(near), (size as f32 / far as f32).max(1.0));
        let stands_for = |state: usize| match state < reached {
            true if takes_all => 1.0,
            true => (stride as f32 / weight(state)).max(1.0),
            false => per_draw,
        };
        // The answer counts as if it had been drawn too, or seldom-drawn candidates would be overrated.
        let mut entrants = vec![(answer, if far > 0 { stands_for(answer as usize) } else { 1.0 })];
        if takes_all {
            entrants.extend((0..reached).filter(|&state| is_rival[state]).map(|state| (state as u32, 1.0)));
        } else {
            // Evenly spaced points, so that a state at least a stride wide is always taken, and once.
            let turn = start.key.named("near").below(contest, 1 << 20);
            let points = (0..near).map(|at| (f64::from(at) + f64::from(turn) / f64::from(1 << 20)) * stride);
            let states = points.map(|point| totals.partition_point(|&total| total <= point));
            entrants.extend(states.map(|state| (state as u32, stands_for(state))));
            entrants.dedup_by_key(|(state, _)| *state);
        }
        let unreached =
            draws.into_iter().filter(|&state| state as usize >= reached && is_rival[state as usize]);
        entrants.extend(unreached.map(|state| (state, per_draw)));
        contests.push(entrants);
    }
    contests
}
