//! Passes over long arrays, on all threads.
//!
//! Invariant: no result depends on the number of threads.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use bytemuck::{Pod, zeroed_vec};
use rand::seq::SliceRandom;
use rayon::prelude::*;

use crate::random::Key;

/// Items that are worth handing to another thread.
pub const GRAIN: usize = 1 << 14;
/// [`group`] writes to about this many places at once, whose cache lines then stay in the second level.
const STREAMS: usize = 1024;

/// Splits `slice` into consecutive parts of these sizes.
pub fn carve<T>(mut slice: &mut [T], sizes: impl IntoIterator<Item = usize>) -> Vec<&mut [T]> {
    sizes.into_iter().map(|size| slice.split_off_mut(..size).expect("the parts fit the slice")).collect()
}

/// Turns counts into running totals.
pub fn accumulate(counts: &mut [u32]) {
    let mut total = 0;
    for count in counts {
        total += *count;
        *count = total;
    }
}

/// Where each of these runs starts when they are laid end to end, and then where the last one ends.
pub fn offsets(sizes: impl IntoIterator<Item = usize>) -> Vec<u32> {
    let mut offsets: Vec<_> = [0].into_iter().chain(sizes.into_iter().map(|size| size as u32)).collect();
    accumulate(&mut offsets);
    offsets
}

/// `0..count` in a few ranges for each thread.
pub fn parts(count: usize) -> Vec<Range<usize>> {
    let size = count.div_ceil(4 * rayon::current_num_threads()).max(GRAIN);
    (0..count).step_by(size).map(|start| start..count.min(start + size)).collect()
}

/// The runs of `offsets` that meet `range`, each with the positions within it that lie in `range`.
pub fn runs(offsets: &[u32], range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    let (start, end) = (range.start as u32, range.end as u32);
    let first = offsets.partition_point(|&offset| offset <= start) - 1;
    let met = (first..).zip(offsets[first..].windows(2)).take_while(move |(_, run)| run[0] < end);
    met.map(move |(at, run)| (at, (start.max(run[0]) - run[0]) as usize..(end.min(run[1]) - run[0]) as usize))
}

fn fill<T>(slots: &mut [T], values: impl Iterator<Item = T>) {
    values.enumerate().for_each(|(at, value)| slots[at] = value);
}

/// `count` values, of which `values` gives any range.
pub fn collect<T: Clone + Default + Send, I: Iterator<Item = T>>(
    count: usize,
    values: impl Fn(Range<usize>) -> I + Sync,
) -> Vec<T> {
    let mut all = vec![T::default(); count];
    let own = |(at, slots): (usize, &mut [T])| fill(slots, values(at * GRAIN..at * GRAIN + slots.len()));
    all.par_chunks_mut(GRAIN).enumerate().for_each(own);
    all
}

pub fn map<T: Clone + Default + Send>(count: usize, value: impl Fn(usize) -> T + Sync) -> Vec<T> {
    collect(count, |range| range.map(&value))
}

/// All that `values` gives for the ranges of `0..count`, end to end. It is asked twice, the first time for the size.
pub fn flatten<T: Clone + Default + Send, I: Iterator<Item = T>>(
    count: usize,
    values: impl Fn(Range<usize>) -> I + Sync,
) -> Vec<T> {
    let parts = parts(count);
    let sizes: Vec<_> = parts.par_iter().map(|part| values(part.clone()).count()).collect();
    let mut all = vec![T::default(); sizes.iter().sum()];
    (carve(&mut all, sizes), parts).into_par_iter().for_each(|(slots, part)| fill(slots, values(part)));
    all
}

/// The numbers below `count` that are `wanted`.
pub fn select(count: usize, wanted: impl Fn(u32) -> bool + Sync) -> Vec<u32> {
    flatten(count, |range| (range.start as u32..range.end as u32).filter(|&number| wanted(number)))
}

pub fn concat<T: Copy + Default + Send + Sync>(mut lists: Vec<Vec<T>>) -> Vec<T> {
    if lists.len() == 1 {
        return lists.remove(0);
    }
    let (offsets, lists) = (offsets(lists.iter().map(Vec::len)), &lists);
    collect(offsets[lists.len()] as usize, |range| {
        runs(&offsets, range).flat_map(|(at, own)| lists[at][own].iter().copied())
    })
}

/// `len` zeros, but for the (position, value) that `placed` gives for the ranges of `0..count`. No
/// position may come twice.
pub fn scatter<I: Iterator<Item = (u32, u32)>>(
    len: usize,
    count: usize,
    placed: impl Fn(Range<usize>) -> I + Sync,
) -> Vec<u32> {
    let all: Vec<_> = vec![0; len].into_iter().map(AtomicU32::new).collect();
    let place = |(at, value): (u32, u32)| all[at as usize].store(value, Ordering::Relaxed);
    parts(count).into_par_iter().for_each(|part| placed(part).for_each(place));
    all.into_iter().map(AtomicU32::into_inner).collect()
}

/// Sorts the items that `keyed` gives for the ranges of `0..count` into `lists` lists by their keys, keeping
/// their order within each. Returns the lists' offsets and the items.
///
/// Writing each item straight to its place would miss the cache every time. So it first goes to a bucket
/// of neighbouring lists, and each bucket is then small enough to be sorted within the cache.
pub fn group<T: Pod + Send + Sync, I: Iterator<Item = (u32, T)>>(
    lists: usize,
    count: usize,
    keyed: impl Fn(Range<usize>) -> I + Sync,
) -> (Vec<u32>, Vec<T>) {
    let streams = (count / GRAIN).clamp(1, STREAMS);
    let shift = lists.div_ceil(streams).next_power_of_two().ilog2().min(u16::BITS);
    let (buckets, parts) = (lists.div_ceil(1 << shift), parts(count));
    let tally = |part: &Range<usize>| {
        let mut sizes = vec![0; buckets];
        keyed(part.clone()).for_each(|(key, _)| sizes[key as usize >> shift] += 1);
        sizes
    };
    let sizes: Vec<Vec<usize>> = parts.par_iter().map(tally).collect();
    let totals: Vec<usize> = (0..buckets).map(|at| sizes.iter().map(|own| own[at]).sum()).collect();

    let total = totals.iter().sum();
    let (mut items, mut keys) = (zeroed_vec::<T>(total), vec![0u16; total]);
    let shares = || (0..buckets).flat_map(|bucket| sizes.iter().map(move |own| own[bucket]));
    let mut slots: Vec<_> = parts.iter().map(|_| Vec::with_capacity(buckets)).collect();
    for (at, (items, keys)) in
        carve(&mut items, shares()).into_iter().zip(carve(&mut keys, shares())).enumerate()
    {
        slots[at % parts.len()].push(items.iter_mut().zip(keys));
    }
    (parts, slots).into_par_iter().for_each(|(part, mut slots)| {
        keyed(part).for_each(|(key, item)| {
            let slot = slots[key as usize >> shift].next().expect("the items were counted");
            (*slot.0, *slot.1) = (item, (key & ((1 << shift) - 1)) as u16);
        });
    });

    let (mut ends, starts) = (vec![0; lists + 1], offsets(totals.iter().copied()));
    let own = (carve(&mut items, totals), ends[1..].par_chunks_mut(1 << shift), starts.par_windows(2));
    own.into_par_iter().for_each_init(Vec::new, |unsorted, (items, next, span)| {
        let keys = &keys[span[0] as usize..span[1] as usize];
        if let [end] = next {
            return *end = span[1];
        }
        keys.iter().for_each(|&key| next[usize::from(key)] += 1);
        next.iter_mut().fold(0, |start, size| start + std::mem::replace(size, start));
        items.clone_into(unsorted);
        for (&key, &item) in keys.iter().zip(&*unsorted) {
            items[next[usize::from(key)] as usize] = item;
            next[usize::from(key)] += 1;
        }
        next.iter_mut().for_each(|end| *end += span[0]);
    });
    (ends, items)
}

/// Calls `task(lists, their values)` on runs of the lists that `offsets` makes of `values`.
pub fn for_lists<T: Send>(offsets: &[u32], values: &mut [T], task: impl Fn(Range<usize>, &mut [T]) + Sync) {
    let first_from = |value: usize| offsets.partition_point(|&offset| (offset as usize) < value);
    let lists: Vec<_> =
        parts(values.len()).into_iter().map(|part| first_from(part.start)..first_from(part.end)).collect();
    let sizes = lists.iter().map(|own| (offsets[own.end] - offsets[own.start]) as usize);
    (carve(values, sizes), lists).into_par_iter().with_max_len(1).for_each(|(values, own)| task(own, values));
}

/// Sorts each of the lists that `offsets` makes of `values`.
pub fn sort_lists<T: Ord + Send>(offsets: &[u32], values: &mut [T]) {
    for_lists(offsets, values, |lists, mut values| {
        for span in offsets[lists.start..=lists.end].windows(2) {
            let list = values.split_off_mut(..(span[1] - span[0]) as usize).expect("the lists fit");
            if list.len() > 64 * GRAIN { list.par_sort_unstable() } else { list.sort_unstable() }
        }
    });
}

/// `values` in random order. Many are dealt at random into lists that fit in the cache, and each is shuffled there.
pub fn shuffled(values: &[u32], rng: &mut impl rand::Rng) -> Vec<u32> {
    if values.len() <= 64 * GRAIN {
        let mut values = values.to_vec();
        values.shuffle(rng);
        return values;
    }
    let (lists, key) = (values.len() / (8 * GRAIN), Key::new(rng.next_u64()));
    let (offsets, mut dealt) =
        group(lists, values.len(), |own| own.map(|at| (key.below(at as u32, lists as u32), values[at])));
    let lists = carve(&mut dealt, offsets.windows(2).map(|span| (span[1] - span[0]) as usize));
    let shuffle =
        |(at, list): (usize, &mut [u32])| list.shuffle(&mut key.named("within").with(at as u64).rng());
    lists.into_par_iter().enumerate().for_each(shuffle);
    dealt
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_shuffle_keeps_every_value_and_forgets_the_order_on_any_number_of_threads() {
        let values: Vec<_> = (0..1_100_000).collect();
        let [mut one, many] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| shuffled(&values, &mut Key::new(0).rng()))
        });
        assert!(one == many);
        let mean = one[..10_000].iter().map(|&value| f64::from(value)).sum::<f64>() / 1e4;
        assert!((mean - 550_000.0).abs() < 15_000.0, "{mean}");
        one.sort_unstable();
        assert!(one == values);
    }

    #[test]
    fn grouping_and_sorting_agree_with_plain_sorts_on_any_number_of_threads() {
        for (lists, count, threads) in
            [(0, 0, 2), (5, 0, 1), (1, 70_000, 3), (3, 70_000, 2), (999, 9, 2), (300_000, 200_000, 5)]
        {
            // A third of the items share a list.
            let keyed = |at: usize| {
                let key = Key::new(0).below(at as u32, lists as u32);
                (if at.is_multiple_of(3) { lists as u32 / 2 } else { key }, Key::new(1).draw(at as u32))
            };
            let listed = |offsets: &[u32], items: &[u32]| -> Vec<_> {
                let keys = runs(offsets, 0..count).flat_map(|(list, own)| own.map(move |_| list as u32));
                keys.zip(items.iter().copied()).collect()
            };
            let mut plain: Vec<_> = (0..count).map(keyed).collect();
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let (offsets, mut items) = group(lists, count, |range| range.map(keyed));
                plain.sort_by_key(|&(key, _)| key);
                assert_eq!((offsets.len(), listed(&offsets, &items)), (lists + 1, plain.clone()));
                sort_lists(&offsets, &mut items);
                plain.sort_unstable();
                assert_eq!(listed(&offsets, &items), plain);
            });
        }
    }
}
