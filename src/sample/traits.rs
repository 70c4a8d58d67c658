//! What a path model is told besides the paths: degrees, and how likely and how telling the walk's way was.

use super::View;
use super::reach::Reach;
use super::walk::{Sender, Start};

/// Of a candidate: see [`describe`].
pub const TRAITS: usize = 16;
/// Of a state that sends: see [`of_sender`].
pub const SENDER_TRAITS: usize = 8;
/// Where a reached candidate's traits begin.
const REACHED: usize = 3;

/// The traits of a node that no path reaches: its degree in the asked relation, whether that is 0, and
/// its whole degree.
///
/// A node with no edge passes for one with a single edge. Where the nodes are those that the edges name,
/// it is only there because of a held-out edge, and standing out would give that away.
pub fn describe(view: &View, relations: [u32; 2], node: u32) -> [f32; TRAITS] {
    let (asked, whole) = match view.degree(node) {
        0 => (1, 1),
        whole => (view.degree_in(node, relations[1]), whole),
    };
    let mut traits = [0.0; TRAITS];
    traits[..REACHED].copy_from_slice(&[scaled(asked), f32::from(asked == 0), scaled(whole)]);
    traits
}

/// The anchor's whole degree, and its number of known answers.
#[derive(Clone, Copy)]
pub(super) struct Anchor(u32, u32);

impl Anchor {
    pub fn new(view: &View, start: &Start) -> Self {
        Self(view.degree(start.anchor), view.degree_in(start.anchor, start.relations[0]))
    }
}

/// Mostly logarithms, so that a linear map of them can stand for any product of their powers.
pub(super) fn of_sender(sender: &Sender, anchor: Anchor) -> [f32; SENDER_TRAITS] {
    [
        faint(sender.chance) - 2.0,
        scaled(sender.arrivals),
        scaled(sender.degree) - 1.0,
        scaled(sender.whole_degree) - 1.0,
        scaled(anchor.0) - 1.0,
        scaled(anchor.1) - 1.0,
        f32::from(sender.state == 0),
        2.0 * overlap(sender),
    ]
}

/// About the share of a sender's edges that the walk also came in by.
fn overlap(sender: &Sender) -> f32 {
    (sender.arrivals as f32 / (sender.degree + 1) as f32).min(1.0)
}

/// Each state's traits. One that is reached also has the anchor's degrees, the walk's chances of being
/// there after 1, 2, 3 and more hops, and what its edges in the asked relation say: how likely they are,
/// and how much their senders have in common with the anchor.
pub(super) fn of_states(reach: &Reach, view: &View, start: &Start, anchor: Anchor) -> Vec<[f32; TRAITS]> {
    let mut found = vec![([0.0f32; 8], [0.0f32; 2]); reach.reached()];
    for (depth, hop) in reach.hops.iter().enumerate() {
        let evidence = |sender: &Sender| {
            let mut sums = [0.0; 8];
            sums[depth.min(3)] = sender.share();
            if depth == 0 || sender.relation != start.relations[0] {
                return (sums, [0.0; 2]);
            }
            let overlap = if depth > 1 { overlap(sender) } else { 0.0 };
            let likeness = overlap * (sender.arrivals as f32 / (anchor.1 + 1) as f32).min(1.0);
            sums[4..].copy_from_slice(&[sender.share(), overlap, overlap * overlap, likeness * likeness]);
            (sums, [overlap, likeness])
        };
        let evidence: Vec<_> = hop.senders.iter().map(evidence).collect();
        for ((sums, peaks), edges) in found.iter_mut().zip(hop.edges.iter()) {
            for (more, own) in edges.iter().map(|&(sender, _)| &evidence[sender as usize]) {
                *sums = std::array::from_fn(|at| sums[at] + more[at]);
                *peaks = std::array::from_fn(|at| if own[at] > peaks[at] { own[at] } else { peaks[at] });
            }
        }
    }

    let of_state = |(state, &node): (usize, &u32)| {
        let mut traits = describe(view, start.relations, node);
        if let Some((sums, peaks)) = found.get(state) {
            let own = [1.0, f32::from(state == 0), scaled(anchor.0)];
            traits[REACHED..][..3].copy_from_slice(&own);
            traits[REACHED + 3..][..8].copy_from_slice(&sums.map(faint));
            traits[REACHED + 11..].copy_from_slice(&peaks.map(|peak| 2.0 * peak));
        }
        traits
    };
    reach.nodes.iter().enumerate().map(of_state).collect()
}

fn scaled(degree: u32) -> f32 {
    log2(1.0 + degree as f32) / 4.0
}

/// For amounts that may be as small as a millionth.
fn faint(amount: f32) -> f32 {
    log2(1.0 + 1e7 * amount) / 8.0
}

/// Straight between powers of two, which is near enough for a feature, and the same on every machine.
fn log2(x: f32) -> f32 {
    (x.to_bits() - 1f32.to_bits()) as f32 / (1 << 23) as f32
}
