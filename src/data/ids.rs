//! Opaque text ids, numbered from 0 in order of first appearance.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;

use super::Texts;
use crate::cache::stored;

/// Stands for "no number" in long vectors, where an `Option` would double the memory.
pub(super) const NONE: u32 = u32::MAX;
/// Look-ups whose cache lines fit in the first level together.
const TOGETHER: usize = 128;

/// The hash table is probed linearly. Unlike a library's, it lets [`Ids::find_all`] fetch many slots
/// at once, which halves the time to read a large graph.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    names: Texts,
    /// Empty, or a power of two long and at most three quarters full.
    slots: Vec<Slot>,
}

stored!(Ids { names, slots: flat });

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Slot {
    /// [`NONE`] in a free slot.
    number: u32,
    /// See [`tag`]. With it the table grows, and rejects, without reading any text.
    tag: u32,
}

/// Marks a tag that other ids may have too.
const HASHED: u32 = 1 << 31;

/// The id's hash or, if it is a plain number, that number. No other id has such a tag, so a look-up
/// is one cache miss in place of three.
#[inline]
fn tag(id: &str) -> u32 {
    if let digits @ ([b'0'] | [b'1'..=b'9', ..]) = id.as_bytes()
        && digits.len() <= 9
    {
        let add =
            |number: u32, byte: &u8| byte.is_ascii_digit().then(|| 10 * number + u32::from(byte - b'0'));
        if let Some(number) = digits.iter().try_fold(0, add) {
            return number;
        }
    }
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    hasher.write(id.as_bytes());
    hasher.finish() as u32 | HASHED
}

impl Ids {
    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The id as it was typed.
    pub fn name(&self, number: u32) -> &str {
        self.names.get(number as usize)
    }

    pub fn find(&self, id: &str) -> Option<u32> {
        let found = (!self.slots.is_empty()).then(|| self.slots[self.place(id, tag(id))].number);
        found.filter(|&number| number != NONE)
    }

    /// Where the search for `tag` starts. Multiplying by the golden ratio spreads a run of numbers evenly.
    #[inline]
    fn home(&self, tag: u32) -> usize {
        ((u128::from(u64::from(tag).wrapping_mul(0x9e37_79b9_7f4a_7c15)) * self.slots.len() as u128) >> 64)
            as usize
    }

    /// The first slot for `tag` that is free, or has that tag and a number that `fits`.
    #[inline]
    fn probe(&self, tag: u32, fits: impl Fn(u32) -> bool) -> usize {
        let mask = self.slots.len() - 1;
        let mut at = self.home(tag);
        while self.slots[at].number != NONE && !(self.slots[at].tag == tag && fits(self.slots[at].number)) {
            at = (at + 1) & mask;
        }
        at
    }

    #[inline]
    fn place(&self, id: &str, tag: u32) -> usize {
        self.probe(tag, |number| tag < HASHED || self.names.bytes(number as usize) == id.as_bytes())
    }

    /// The id's number, new if the id is.
    pub fn intern(&mut self, id: &str) -> u32 {
        if 4 * self.len() >= 3 * self.slots.len() {
            let larger = vec![Slot { number: NONE, tag: 0 }; (2 * self.slots.len()).max(16)];
            for slot in
                std::mem::replace(&mut self.slots, larger).into_iter().filter(|slot| slot.number != NONE)
            {
                let at = self.probe(slot.tag, |_| false);
                self.slots[at] = slot;
            }
        }
        let tag = tag(id);
        let at = self.place(id, tag);
        if self.slots[at].number == NONE {
            self.slots[at] = Slot { number: self.len() as u32, tag };
            self.names.push(id);
        }
        self.slots[at].number
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.names.iter()
    }

    pub(super) fn texts(&self) -> &Texts {
        &self.names
    }

    /// The ids `first`, `first + 1`, … of a layout that names its nodes by position.
    pub(super) fn counted(first: usize, count: usize) -> Self {
        (first..first + count).map(|number| number.to_string()).collect()
    }

    /// Each id's number, or [`NONE`]. A look-up is a chain of up to three cache misses. Each link is first
    /// touched for many ids in a loop with nothing else to do, so that the misses overlap.
    pub(super) fn find_all(&self, ids: &[&str]) -> Vec<u32> {
        let mut numbers = vec![NONE; ids.len()];
        if self.is_empty() {
            return numbers;
        }
        let (mut tags, mut names) = ([0; TOGETHER], [&[][..]; TOGETHER]);
        for (ids, numbers) in ids.chunks(TOGETHER).zip(numbers.chunks_mut(TOGETHER)) {
            let (tags, names) = (&mut tags[..ids.len()], &mut names[..ids.len()]);
            tags.iter_mut().zip(ids).for_each(|(slot, id)| *slot = tag(id));
            self.touch(tags);
            for (number, &tag) in numbers.iter_mut().zip(&*tags) {
                *number = self.slots[self.probe(tag, |_| true)].number;
            }
            if tags.iter().all(|&tag| tag < HASHED) {
                continue;
            }
            for (name, &number) in names.iter_mut().zip(&*numbers) {
                *name = self.names.bytes((number as usize).min(self.len() - 1));
            }
            black_box(
                names
                    .iter()
                    .fold(0, |all, name| all ^ name.first().unwrap_or(&0) ^ name.last().unwrap_or(&0)),
            );
            for (i, number) in numbers.iter_mut().enumerate() {
                if *number != NONE && names[i] != ids[i].as_bytes() {
                    *number = self.slots[self.place(ids[i], tags[i])].number;
                }
            }
        }
        numbers
    }

    fn touch(&self, tags: &[u32]) {
        black_box(
            tags.iter().filter_map(|&tag| self.slots.get(self.home(tag))).fold(0, |all, slot| all ^ slot.tag),
        );
    }

    /// Fetches the slots of ids that are about to be interned.
    pub(super) fn expect<'a>(&self, ids: impl Iterator<Item = &'a str>) {
        self.touch(&ids.map(tag).collect::<Vec<_>>());
    }
}

impl<S: AsRef<str>> FromIterator<S> for Ids {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut ids = Self::default();
        for name in names {
            ids.intern(name.as_ref());
        }
        ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_not_its_other_spellings() {
        let names = ["0", "00", "7", "07", "7.0", "+7", "70", "999999999", "1000000000", "4294967303", "7a"];
        let ids: Ids = names.iter().collect();
        assert_eq!(ids.find_all(&names), (0..11).collect::<Vec<_>>());
        assert_eq!(ids.find_all(&["70", "8"]), [6, NONE]);
    }

    #[test]
    fn ids_with_the_same_hash_stay_apart() {
        // Among this many 31-bit hashes, some forty pairs are equal.
        let names: Vec<_> = (0..600_000).map(|i| format!("n{i}")).collect();
        let ids: Ids = names[..400_000].iter().collect();
        assert_eq!(ids.len(), 400_000);
        let found = ids.find_all(&names.iter().map(String::as_str).collect::<Vec<_>>());
        assert!(found.iter().zip(0..).all(|(&number, i)| number == if i < 400_000 { i } else { NONE }));
    }
}
