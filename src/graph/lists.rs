//! Many short lists in two flat arrays.

use std::io::{self, Read, Write};
use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use bytemuck::Pod;

use crate::cache::fields::flat;
use crate::par::{self, accumulate};

/// List `i` is `items[offsets[i]..offsets[i + 1]]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Lists<T = u32> {
    pub offsets: Vec<u32>,
    pub items: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self { offsets: vec![0], items: Vec::new() }
    }
}

impl<T> Lists<T> {
    /// A single list.
    pub fn one(items: Vec<T>) -> Self {
        Self { offsets: vec![0, items.len() as u32], items }
    }

    /// Sorts the items into `count` lists by their keys, keeping their order within each.
    pub fn group(count: usize, keyed: impl Iterator<Item = (u32, T)> + Clone) -> Self
    where
        T: Clone + Default,
    {
        // Counted two places up, so that filling a list moves its start to where it belongs.
        let mut offsets = vec![0; count + 2];
        keyed.clone().for_each(|(key, _)| offsets[key as usize + 2] += 1);
        accumulate(&mut offsets);
        let mut items = vec![T::default(); offsets[count + 1] as usize];
        keyed.for_each(|(key, item)| {
            let next = &mut offsets[key as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        });
        offsets.pop();
        Self { offsets, items }
    }

    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.items.extend(list);
        self.offsets.push(self.items.len() as u32);
    }

    /// The number of lists.
    pub fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn range(&self, list: usize) -> Range<usize> {
        span(&self.offsets, list)
    }

    #[inline]
    pub fn get(&self, list: usize) -> &[T] {
        &self.items[self.range(list)]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[T]> + Clone {
        (0..self.count()).map(|list| self.get(list))
    }
}

impl<T: Pod + Default + Send + Sync> Lists<T> {
    /// [`Lists::group`] on all threads. `keyed` gives the items for any range of `0..count`.
    pub fn par_group<I: Iterator<Item = (u32, T)>>(
        lists: usize,
        count: usize,
        keyed: impl Fn(Range<usize>) -> I + Sync,
    ) -> Self {
        let (offsets, items) = par::group(lists, count, keyed);
        Self { offsets, items }
    }

    pub fn concat(lists: Vec<Vec<T>>) -> Self {
        Self { offsets: par::offsets(lists.iter().map(Vec::len)), items: par::concat(lists) }
    }

    /// With each list in ascending order.
    pub fn sorted(mut self) -> Self
    where
        T: Ord,
    {
        par::sort_lists(&self.offsets, &mut self.items);
        self
    }
}

impl<T, L: IntoIterator<Item = T>> FromIterator<L> for Lists<T> {
    fn from_iter<I: IntoIterator<Item = L>>(lists: I) -> Self {
        let mut all = Self::default();
        lists.into_iter().for_each(|list| all.push(list));
        all
    }
}

impl<T: Pod> BorshSerialize for Lists<T> {
    fn serialize<W: Write>(&self, writer: &mut W) -> io::Result<()> {
        flat::write(&self.offsets, writer)?;
        flat::write(&self.items, writer)
    }
}

impl<T: Pod> BorshDeserialize for Lists<T> {
    fn deserialize_reader<R: Read>(reader: &mut R) -> io::Result<Self> {
        Ok(Self { offsets: flat::read(reader)?, items: flat::read(reader)? })
    }
}

/// What entry `i` of an offset array owns.
#[inline(always)]
pub fn span(offsets: &[u32], i: usize) -> Range<usize> {
    offsets[i] as usize..offsets[i + 1] as usize
}
