//! A few numbers out of very many.

use crate::graph::BitSet;

/// A multiset whose size follows its members, not their range. A number that is no member is almost
/// always turned away by one bit.
pub struct Few {
    filter: BitSet,
    mask: u32,
    sorted: Vec<u32>,
}

impl Few {
    pub fn of(mut members: Vec<u32>) -> Self {
        members.sort_unstable();
        let mask = u32::try_from((256 * members.len()).next_power_of_two() - 1).unwrap_or(u32::MAX);
        let bound = members.last().map_or(0, |&last| last.min(mask) as usize + 1);
        Self { filter: BitSet::of(bound, members.iter().map(|member| member & mask)), mask, sorted: members }
    }

    #[inline]
    pub fn contains(&self, number: u32) -> bool {
        self.count(number) > 0
    }

    #[inline]
    pub fn count(&self, number: u32) -> u32 {
        if self.filter.contains(number & self.mask) { self.search(number) } else { 0 }
    }

    fn search(&self, number: u32) -> u32 {
        let from = &self.sorted[self.sorted.partition_point(|&member| member < number)..];
        from.iter().take_while(|&&member| member == number).count() as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_share_a_bit_are_told_apart() {
        let few = Few::of(vec![7 + (1 << 20), 3, u32::MAX, 3]);
        assert_eq!([3, 7, 7 + (1 << 20), u32::MAX, 4].map(|number| few.count(number)), [2, 0, 1, 1, 0]);
        assert!(!Few::of(Vec::new()).contains(0));
    }
}
