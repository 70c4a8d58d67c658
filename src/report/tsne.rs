//! t-SNE (van der Maaten and Hinton, 2008), with attraction among near neighbours and exact repulsion.
//!
//! Invariant: each point's sums run in a fixed order, so the map is the same on any number of threads.

use rayon::prelude::*;

use crate::random::Key;

const PERPLEXITY: f32 = 30.0;
const ITERATIONS: usize = 300;
/// For the first iterations, attraction is this many times stronger, so that clusters gather.
const EXAGGERATION: (usize, f32) = (80, 12.0);
/// Partial sums side by side, which the compiler turns into vector code.
const LANES: usize = 64;

/// A place in the plane for each row of `vectors`, which are finite.
pub fn project(vectors: &[f32], width: usize, key: Key) -> Vec<[f32; 2]> {
    let (attractions, count) = (attractions(vectors, width), vectors.len() / width);
    let mut places = ["x", "y"]
        .map(|axis| (0..count as u64).map(|at| 1e-4 * key.named(axis).signed(at)).collect::<Vec<_>>());
    let mut speeds = vec![[0.0f32; 2]; count];
    for iteration in 0..ITERATIONS {
        let (pull, momentum) = if iteration < EXAGGERATION.0 { (EXAGGERATION.1, 0.5) } else { (1.0, 0.8) };
        let [xs, ys] = &places;
        let forces = |(at, near): (usize, &Vec<(usize, f32)>)| {
            let toward = near.iter().fold([0.0; 2], |[x, y], &(other, weight)| {
                let (dx, dy) = (xs[other] - xs[at], ys[other] - ys[at]);
                let force = weight / (1.0 + dx * dx + dy * dy);
                [x + force * dx, y + force * dy]
            });
            (toward, repulsion(xs, ys, at))
        };
        let forces: Vec<_> = attractions.par_iter().enumerate().with_min_len(64).map(forces).collect();
        let total = forces.iter().map(|(_, away)| away[2]).sum::<f32>().max(1e-12);
        // The longest step that the attraction alone can't overshoot with.
        let rate = count as f32 / pull;
        for (at, (toward, away)) in forces.iter().enumerate() {
            for (axis, speed) in speeds[at].iter_mut().enumerate() {
                *speed = momentum * *speed + rate * (pull * toward[axis] + away[axis] / total);
                places[axis][at] += *speed;
            }
        }
    }
    places[0].iter().zip(&places[1]).map(|(&x, &y)| [x, y]).collect()
}

/// The push on point `at` along each axis, and its share of what the pushes are divided by.
fn repulsion(xs: &[f32], ys: &[f32], at: usize) -> [f32; 3] {
    let (own_x, own_y, mut sums) = (xs[at], ys[at], [[0.0; LANES]; 3]);
    for (xs, ys) in xs.chunks(LANES).zip(ys.chunks(LANES)) {
        for (lane, (x, y)) in xs.iter().zip(ys).enumerate() {
            let (dx, dy) = (own_x - x, own_y - y);
            let closeness = 1.0 / (1.0 + dx * dx + dy * dy);
            sums[0][lane] += closeness * closeness * dx;
            sums[1][lane] += closeness * closeness * dy;
            sums[2][lane] += closeness;
        }
    }
    let [x, y, total] = sums.map(|lanes| lanes.iter().sum::<f32>());
    [x, y, total - 1.0]
}

/// Each point's neighbours with their weights, which are symmetric and add up to 1 over all points.
fn attractions(vectors: &[f32], width: usize) -> Vec<Vec<(usize, f32)>> {
    let count = vectors.len() / width;
    let perplexity = PERPLEXITY.min(count as f32 / 4.0).max(1.0);
    let neighbours = |(at, own): (usize, &[f32])| {
        let distance = |other: &[f32]| own.iter().zip(other).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
        let mut near: Vec<_> = vectors.chunks_exact(width).map(distance).enumerate().collect();
        near.remove(at);
        let (most, order) = (3 * perplexity as usize, |a: &(_, f32), b: &(_, f32)| a.1.total_cmp(&b.1));
        if near.len() > most {
            near.select_nth_unstable_by(most, order);
        }
        near.truncate(most);
        near.sort_by(order);
        weigh(&near, perplexity)
    };
    let own: Vec<_> = vectors.par_chunks_exact(width).enumerate().map(neighbours).collect();
    let mut both = vec![Vec::new(); count];
    for (at, (other, weight)) in
        own.into_iter().enumerate().flat_map(|(at, own)| own.into_iter().map(move |near| (at, near)))
    {
        both[at].push((other, weight / (2 * count) as f32));
        both[other].push((at, weight / (2 * count) as f32));
    }
    both
}

/// Turns ascending squared distances into a Gaussian's shares, with the width that gives `perplexity`.
fn weigh(near: &[(usize, f32)], perplexity: f32) -> Vec<(usize, f32)> {
    let [Some(&(_, least)), Some(&(_, most))] = [near.first(), near.last()] else { return Vec::new() };
    let shares = |log_sharpness: f32| {
        let sharpness = log_sharpness.exp() / (most - least).max(1e-20);
        let powers: Vec<_> =
            near.iter().map(|(_, distance)| (sharpness * (least - distance)).exp()).collect();
        let total: f32 = powers.iter().sum();
        powers.into_iter().map(move |power| power / total)
    };
    let (mut low, mut high) = (-4.0, 16.0);
    for _ in 0..12 {
        let middle = (low + high) / 2.0;
        let entropy: f32 = shares(middle).map(|share| -share * share.max(1e-30).ln()).sum();
        *(if entropy > perplexity.ln() { &mut low } else { &mut high }) = middle;
    }
    // The faintest would only slow the sums down, as subnormal numbers.
    near.iter().map(|&(other, _)| other).zip(shares(low)).filter(|&(_, share)| share > 1e-6).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clusters_stay_apart() {
        let (key, width) = (Key::new(1), 12);
        let value = |at: usize| key.signed(at as u64) + if at % width == at / width % 6 { 4.0 } else { 0.0 };
        let places = project(&(0..300 * width).map(value).collect::<Vec<_>>(), width, key);
        for (at, own) in places.iter().enumerate() {
            let mut others: Vec<_> = (0..places.len()).collect();
            let distance = |other: usize| (places[other][0] - own[0]).hypot(places[other][1] - own[1]);
            others.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));
            assert!(others[..10].iter().all(|other| other % 6 == at % 6), "point {at}");
        }
    }

    #[test]
    fn few_or_equal_points_have_finite_places() {
        for count in [1, 2, 3, 40] {
            let places = project(&vec![1.0; 2 * count], 2, Key::new(0));
            assert_eq!(places.iter().flatten().filter(|place| place.is_finite()).count(), 2 * count);
        }
    }
}
