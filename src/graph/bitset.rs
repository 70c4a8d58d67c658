//! A set of small numbers that can renumber its members.

use std::ops::Range;

use rayon::prelude::*;

use crate::cache::stored;
use crate::par;

#[derive(Clone, Default, Hash)]
pub struct BitSet {
    words: Vec<u64>,
}

stored!(BitSet { words: flat });

/// A frozen [`BitSet`].
pub struct Ranked {
    /// Each word, and the number of members before it.
    words: Vec<(u64, u32)>,
    /// In ascending order.
    pub members: Vec<u32>,
}

impl BitSet {
    pub fn new(bound: usize) -> Self {
        Self { words: vec![0; bound / 64 + 1] }
    }

    pub fn of(bound: usize, members: impl IntoIterator<Item = u32>) -> Self {
        let mut set = Self::new(bound);
        members.into_iter().for_each(|member| set.insert(member));
        set
    }

    /// [`BitSet::of`] on all threads. `members` gives some for any range of `0..count`.
    pub fn par_of<I: Iterator<Item = u32>>(
        bound: usize,
        count: usize,
        members: impl Fn(Range<usize>) -> I + Sync,
    ) -> Self {
        let union = |mut all: Self, more: Self| {
            all.words.iter_mut().zip(more.words).for_each(|(word, more)| *word |= more);
            all
        };
        let sets = par::parts(count).into_par_iter().map(|part| Self::of(bound, members(part)));
        sets.reduce_with(union).unwrap_or_else(|| Self::new(bound))
    }

    /// The numbers below `bound` that are `wanted`.
    pub fn select(bound: usize, wanted: impl Fn(u32) -> bool + Sync) -> Self {
        let word = |at: usize| {
            let numbers = 64 * at..bound.min(64 * at + 64);
            numbers.fold(0, |word, number| word | u64::from(wanted(number as u32)) << (number % 64))
        };
        Self { words: par::map(bound / 64 + 1, word) }
    }

    #[inline]
    pub fn insert(&mut self, member: u32) {
        self.words[member as usize / 64] |= 1 << (member % 64);
    }

    /// A number past the bound is not a member.
    #[inline]
    pub fn contains(&self, number: u32) -> bool {
        self.words.get(number as usize / 64).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    pub fn ranked(self) -> Ranked {
        let mut members = Vec::with_capacity(self.words.iter().map(|word| word.count_ones() as usize).sum());
        let list = |(word, base): (u64, u32)| {
            let (before, mut rest) = (members.len() as u32, word);
            while rest != 0 {
                members.push(base * 64 + rest.trailing_zeros());
                rest &= rest - 1;
            }
            (word, before)
        };
        Ranked { words: self.words.into_iter().zip(0..).map(list).collect(), members }
    }
}

impl Ranked {
    /// How many members are smaller than `number`, which may be the bound itself.
    #[inline]
    pub fn rank(&self, number: u32) -> u32 {
        let (word, before) = self.words[number as usize / 64];
        before + (word & ((1 << (number % 64)) - 1)).count_ones()
    }
}
