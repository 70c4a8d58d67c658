//! Deals examples into training, validation and test splits.

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{BitSet, Groups, Lists};
use crate::config::Task;
use crate::data::Split;
use crate::par::{self, GRAIN, carve};
use crate::random::Key;

/// A stratum with more examples than this is dealt in pieces, each by a thread and in the same shares.
const PIECE: usize = 1 << 20;

/// Some groups of a stratum, each with its number of examples there.
struct Piece {
    /// It has none of the groups below this one, and all those from there to the next piece's.
    first: usize,
    shuffled: Vec<(u32, u32)>,
}

/// Gives a split to each example in `strata` and to the rest of its group, at random and in the task's
/// shares within each stratum. A group in which something already has a split follows that.
pub fn split_at_random(splits: &mut [Option<Split>], strata: &Lists, groups: &Groups, task: &Task, key: Key) {
    let given = |members: &[u32]| members.iter().filter_map(|&item| splits[item as usize]).min();
    let is_any_given = splits.par_iter().with_min_len(GRAIN).any(Option::is_some);
    let mut dealt =
        par::map(groups.members.count(), |group| is_any_given.then(|| given(groups.members.get(group)))?);
    let shares = match task.folds.zip(task.fold) {
        Some((folds, fold)) => {
            let mut fold_of = vec![None; dealt.len()];
            let shares: Vec<_> = (1..=folds).map(|fold| (fold, 1.0 / f64::from(folds))).collect();
            deal(&mut fold_of, strata, groups, &shares, None, key);
            for (split, _) in dealt.iter_mut().zip(fold_of).filter(|&(_, own)| own == Some(fold)) {
                split.get_or_insert(Split::Test);
            }
            let rest = 1.0 - 1.0 / f64::from(folds);
            [
                (Split::Train, rest * (1.0 - task.valid)),
                (Split::Valid, rest * task.valid),
                (Split::Test, 1.0 - rest),
            ]
        }
        None => [
            (Split::Train, 1.0 - task.valid - task.test),
            (Split::Valid, task.valid),
            (Split::Test, task.test),
        ],
    };
    // With folds the test split is already whole.
    let open = if task.fold.is_some() { &shares[..2] } else { &shares };
    deal(&mut dealt, strata, groups, open, Some(Split::Train), key.with(task.fold.unwrap_or(0).into()));

    let in_stratum = BitSet::par_of(splits.len(), strata.items.len(), |at| strata.items[at].iter().copied());
    splits.par_iter_mut().enumerate().with_min_len(GRAIN).for_each(|(item, split)| {
        // What merely shares a group with a training example is no example itself.
        let counts = |&split: &Split| split != Split::Train || in_stratum.contains(item as u32);
        *split = split.or(dealt[groups.of[item] as usize].filter(counts));
    });
}

/// A stratum's groups in random order.
fn shuffle(stratum: &[u32], groups: &Groups, key: Key) -> Vec<Piece> {
    // Sorted by their high bits first, and then within the cache.
    let shift = (64 * groups.members.count() / stratum.len().max(1)).max(1).ilog2().min(u32::BITS - 1);
    let sorted = Lists::par_group((groups.members.count() >> shift) + 1, stratum.len(), |range| {
        stratum[range].iter().map(|&item| groups.of[item as usize]).map(|group| (group >> shift, group))
    });
    let members = sorted.sorted().items;
    // A group stays whole, in the piece that has its first example.
    let cut = |at: usize| {
        members.get(at * PIECE).map_or(members.len(), |own| members.partition_point(|other| other < own))
    };
    let piece = |at: usize| {
        let runs = members[cut(at)..cut(at + 1)].chunk_by(|a, b| a == b);
        let mut shuffled: Vec<_> = runs.map(|run| (run[0], run.len() as u32)).collect();
        shuffled.shuffle(&mut if at == 0 { key } else { key.with(at as u64) }.rng());
        Piece { first: if at == 0 { 0 } else { members[at * PIECE] as usize }, shuffled }
    };
    (0..members.len().div_ceil(PIECE).max(1)).into_par_iter().map(piece).collect()
}

/// Puts each group without a bin in one, so that each stratum comes as near as it can to the shares.
/// The `favourite`, which is the first bin, gets some of every stratum.
fn deal<B: Copy + PartialEq + Send + Sync>(
    bins: &mut [Option<B>],
    strata: &Lists,
    groups: &Groups,
    shares: &[(B, f64)],
    favourite: Option<B>,
    key: Key,
) {
    // The small strata go first, as the large ones have room to make up for the groups they share.
    let mut order: Vec<_> = (0..strata.count()).collect();
    order.sort_by_key(|&stratum| strata.get(stratum).len());
    let shuffled = |&stratum: &usize| shuffle(strata.get(stratum), groups, key.with(stratum as u64));
    // What rounding left owing to each bin, so that many small strata still give the right totals.
    let mut owed = vec![0.0; shares.len()];
    for pieces in order.par_iter().map(shuffled).collect::<Vec<_>>() {
        let ends = pieces.iter().skip(1).map(|piece| piece.first).chain([bins.len()]);
        let own = carve(bins, pieces.iter().zip(ends).map(|(piece, end)| end - piece.first));
        let fill = |(at, (bins, piece)): (usize, (&mut [Option<B>], &Piece))| {
            let before = owed.iter().map(|&owed| if at == 0 { f64::clamp(owed, -1.0, 1.0) } else { 0.0 });
            piece.deal(bins, shares, favourite, before.collect())
        };
        let left: Vec<_> = (own, &pieces).into_par_iter().enumerate().map(fill).collect();
        owed = (0..shares.len()).map(|bin| left.iter().map(|own| own[bin]).sum()).collect();
    }
}

impl Piece {
    /// `bins` starts at the piece's first group. Takes and returns what is owed to each bin.
    fn deal<B: Copy + PartialEq>(
        &self,
        bins: &mut [Option<B>],
        shares: &[(B, f64)],
        favourite: Option<B>,
        mut owed: Vec<f64>,
    ) -> Vec<f64> {
        let sizes = || self.shuffled.iter().map(|&(group, size)| (group as usize - self.first, size));
        let total: u32 = sizes().map(|(_, size)| size).sum();
        let taken: Vec<_> = sizes().filter_map(|(group, size)| Some((bins[group]?, size))).collect();
        for (owed, &(bin, share)) in owed.iter_mut().zip(shares) {
            let has: u32 = taken.iter().filter(|own| own.0 == bin).map(|own| own.1).sum();
            *owed = *owed + share * f64::from(total) - f64::from(has);
        }
        let mut is_first = favourite.is_some_and(|favourite| taken.iter().all(|own| own.0 != favourite));
        for (group, size) in sizes() {
            if bins[group].is_none() {
                let open = (0..shares.len()).rev().filter(|&bin| shares[bin].1 > 0.0);
                let neediest = open.max_by(|&a, &b| owed[a].total_cmp(&owed[b])).unwrap_or(0);
                let bin = if std::mem::take(&mut is_first) { 0 } else { neediest };
                (bins[group], owed[bin]) = (Some(shares[bin].0), owed[bin] - f64::from(size));
            }
        }
        owed
    }
}

/// Gives the latest of each stratum's examples to the test split, and those before them to validation.
/// Examples with one time stay on one side.
pub fn split_by_time(splits: &mut [Option<Split>], strata: &Lists, times: &[f64], task: &Task) {
    let boundaries = |stratum: &[u32]| {
        let mut sorted = par::map(stratum.len(), |at| times[stratum[at] as usize]);
        sorted.par_sort_unstable_by(f64::total_cmp);
        // The boundary between two times that is nearest to the share, leaving something before it.
        let boundary = |share: f64| {
            let goal = sorted.len() - ((share * sorted.len() as f64).round() as usize).min(sorted.len() - 1);
            let Some(&time) = sorted.get(goal) else { return goal };
            let (before, after) =
                (sorted.partition_point(|&t| t < time), sorted.partition_point(|&t| t <= time));
            if before > 0 && (goal - before <= after - goal || after == sorted.len()) {
                before
            } else {
                after
            }
        };
        let test = boundary(task.test);
        let mut valid = boundary(task.valid + task.test).min(test);
        if valid == test && task.valid * sorted.len() as f64 >= 1.0 {
            valid =
                Some(sorted.partition_point(|&t| t < sorted[test - 1])).filter(|&at| at > 0).unwrap_or(test);
        }
        [valid, test].map(|at| sorted.get(at).copied().unwrap_or(f64::INFINITY))
    };
    let of_stratum = |at: usize| Some(strata.get(at)).filter(|stratum| !stratum.is_empty()).map(boundaries);
    let boundaries: Vec<_> = (0..strata.count()).into_par_iter().map(of_stratum).collect();
    // Counted from 1, as some items are in no stratum.
    let stratum_of = par::scatter(splits.len(), strata.items.len(), |range| {
        par::runs(&strata.offsets, range)
            .flat_map(|(at, own)| strata.get(at)[own].iter().map(move |&item| (item, at as u32 + 1)))
    });
    (splits, stratum_of, times).into_par_iter().with_min_len(GRAIN).for_each(|(split, stratum, &time)| {
        if let Some([valid, test]) = stratum.checked_sub(1).and_then(|at| boundaries[at as usize]) {
            split.get_or_insert(match time {
                time if time >= test => Split::Test,
                time if time >= valid => Split::Valid,
                _ => Split::Train,
            });
        }
    });
}

/// Holds out each example that is no earlier than a held-out one of its group. Sources have their own
/// boundaries, so an edge's mirror image could otherwise be trained on.
pub fn hold_out_later(splits: &mut [Option<Split>], examples: &[u32], groups: &Groups, times: &[f64]) {
    let is_example = BitSet::par_of(splits.len(), examples.len(), |at| examples[at].iter().copied());
    for split in [Split::Valid, Split::Test] {
        let is_held = |&&item: &&u32| splits[item as usize] == Some(split) && is_example.contains(item);
        let first = par::map(groups.members.count(), |group| {
            let held = groups.members.get(group).iter().filter(is_held);
            held.fold(f64::INFINITY, |first, &item| first.min(times[item as usize]))
        });
        splits.par_iter_mut().enumerate().with_min_len(GRAIN).for_each(|(item, own)| {
            if is_example.contains(item as u32) && times[item] >= first[groups.of[item] as usize] {
                *own = (*own).max(Some(split));
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(splits: &[Option<Split>]) -> [usize; 3] {
        [Split::Train, Split::Valid, Split::Test]
            .map(|split| splits.iter().filter(|&&s| s == Some(split)).count())
    }

    #[test]
    fn each_stratum_gets_its_shares() {
        let (mut splits, strata) =
            (vec![None; 1051], [0..1000, 1000..1050, 1050..1051].into_iter().collect());
        let task = Task { valid: 0.0, test: 0.2, ..Task::default() };
        split_at_random(&mut splits, &strata, &Groups::singles(1051), &task, Key::new(0));
        assert_eq!(
            [&splits[..1000], &splits[1000..1050], &splits[1050..]].map(counts),
            [[800, 0, 200], [40, 0, 10], [1, 0, 0]]
        );
    }

    #[test]
    fn a_stratum_of_several_pieces_keeps_its_shares_and_its_groups_on_any_number_of_threads() {
        let count = 3 * (PIECE as u32 / 2);
        let members: Lists = (0..count / 3).map(|group| 3 * group..3 * group + 3).collect();
        let groups = Groups { of: (0..count).map(|item| item / 3).collect(), members };
        let [one, many] = [1, 3].map(|threads| {
            let (mut splits, strata) = (vec![None; count as usize], Lists::one((0..count).collect()));
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| split_at_random(&mut splits, &strata, &groups, &Task::default(), Key::new(0)));
            splits
        });
        assert!(one == many && one.chunks(3).all(|group| group == [group[0]; 3]));
        assert_eq!(counts(&one).iter().sum::<usize>(), count as usize);
        assert!(counts(&one)[1..].iter().all(|held| held.abs_diff(count as usize / 10) <= 6));
    }

    #[test]
    fn every_example_is_tested_in_exactly_one_fold() {
        let (strata, mut tested) = ([0..63, 63..100].into_iter().collect(), [0; 100]);
        for fold in 1..=5 {
            let (mut splits, task) =
                (vec![None; 100], Task { folds: Some(5), fold: Some(fold), ..Task::default() });
            split_at_random(&mut splits, &strata, &Groups::singles(100), &task, Key::new(0));
            assert_eq!(counts(&splits), [72, 8, 20]);
            splits
                .iter()
                .zip(&mut tested)
                .for_each(|(&split, n)| *n += usize::from(split == Some(Split::Test)));
        }
        assert_eq!(tested, [1; 100]);
    }

    #[test]
    fn folds_are_even_however_small_the_classes() {
        let strata = (0..50).map(|class| 2 * class..2 * class + 2).collect();
        for fold in 1..=10 {
            let (mut splits, task) =
                (vec![None; 100], Task { folds: Some(10), fold: Some(fold), ..Task::default() });
            split_at_random(&mut splits, &strata, &Groups::singles(100), &task, Key::new(0));
            assert_eq!(counts(&splits)[2], 10);
        }
    }

    #[test]
    fn a_split_by_time_keeps_ties_together() {
        let times: Vec<_> = (0..100).map(|item| f64::from(item / 25)).collect();
        let mut splits = vec![None; 100];
        split_by_time(&mut splits, &Lists::one((0..100).collect()), &times, &Task::default());
        assert_eq!(counts(&splits), [50, 25, 25]);
        assert!(splits.is_sorted());
    }
}
