//! Deals examples into training, validation and test splits.

use rand::seq::SliceRandom;

use super::{Groups, Lists};
use crate::config::Task;
use crate::data::Split;
use crate::random::Key;

/// Gives a split to each example in `strata` and to the rest of its group, at random and in the task's
/// shares within each stratum. A group in which something already has a split follows that.
pub fn split_at_random(splits: &mut [Option<Split>], strata: &Lists, groups: &Groups, task: &Task, key: Key) {
    let given = |members: &[u32]| members.iter().filter_map(|&item| splits[item as usize]).min();
    let mut dealt: Vec<_> = groups.members.iter().map(given).collect();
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

    let in_stratum = super::BitSet::of(splits.len(), strata.items.iter().copied());
    for ((split, &group), item) in splits.iter_mut().zip(&groups.of).zip(0..) {
        // What merely shares a group with a training example is no example itself.
        let dealt = dealt[group as usize].filter(|&split| split != Split::Train || in_stratum.contains(item));
        *split = split.or(dealt);
    }
}

/// Puts each group without a bin in one, so that each stratum comes as near as it can to the shares.
/// The `favourite`, which is the first bin, gets some of every stratum.
fn deal<B: Copy + PartialEq>(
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
    // What rounding left owing to each bin, so that many small strata still give the right totals.
    let mut owed = vec![0.0; shares.len()];
    for stratum in order {
        let mut members: Vec<_> = strata.get(stratum).iter().map(|&item| groups.of[item as usize]).collect();
        members.sort_unstable();
        let mut sizes: Vec<_> =
            members.chunk_by(|a, b| a == b).map(|run| (run[0] as usize, run.len() as f64)).collect();
        sizes.shuffle(&mut key.with(stratum as u64).rng());
        for (owed, &(bin, share)) in owed.iter_mut().zip(shares) {
            let has: f64 =
                sizes.iter().filter(|&&(group, _)| bins[group] == Some(bin)).map(|&(_, size)| size).sum();
            *owed = f64::clamp(*owed, -1.0, 1.0) + share * members.len() as f64 - has;
        }
        let mut is_first = favourite.is_some() && sizes.iter().all(|&(group, _)| bins[group] != favourite);
        for (group, size) in sizes {
            if bins[group].is_none() {
                let open = (0..shares.len()).rev().filter(|&bin| shares[bin].1 > 0.0);
                let neediest = open.max_by(|&a, &b| owed[a].total_cmp(&owed[b])).unwrap_or(0);
                let bin = if std::mem::take(&mut is_first) { 0 } else { neediest };
                (bins[group], owed[bin]) = (Some(shares[bin].0), owed[bin] - size);
            }
        }
    }
}

/// Gives the latest of each stratum's examples to the test split, and those before them to validation.
/// Examples with one time stay on one side.
pub fn split_by_time(splits: &mut [Option<Split>], strata: &Lists, times: &[f64], task: &Task) {
    for stratum in strata.iter().filter(|stratum| !stratum.is_empty()) {
        let mut sorted: Vec<_> = stratum.iter().map(|&item| times[item as usize]).collect();
        sorted.sort_unstable_by(f64::total_cmp);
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
        let [valid, test] = [valid, test].map(|at| sorted.get(at).copied().unwrap_or(f64::INFINITY));
        for &item in stratum {
            splits[item as usize].get_or_insert(match times[item as usize] {
                time if time >= test => Split::Test,
                time if time >= valid => Split::Valid,
                _ => Split::Train,
            });
        }
    }
}

/// Holds out each example that is no earlier than a held-out one of its group. Sources have their own
/// boundaries, so an edge's mirror image could otherwise be trained on.
pub fn hold_out_later(splits: &mut [Option<Split>], examples: &[u32], groups: &Groups, times: &[f64]) {
    for split in [Split::Valid, Split::Test] {
        let mut first = vec![f64::INFINITY; groups.members.count()];
        for item in examples.iter().map(|&item| item as usize).filter(|&item| splits[item] == Some(split)) {
            let first = &mut first[groups.of[item] as usize];
            *first = first.min(times[item]);
        }
        for item in examples.iter().map(|&item| item as usize) {
            if times[item] >= first[groups.of[item] as usize] {
                splits[item] = splits[item].max(Some(split));
            }
        }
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
