//! A set of small numbers that can renumber its members.

#[derive(Clone, Default)]
pub struct BitSet {
    words: Vec<u64>,
}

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
