//! Opaque text ids, numbered from 0 in order of first appearance.

use std::hash::{BuildHasher, Hasher};

use hashbrown::HashTable;

use super::Texts;

/// Stands for "no number" in long vectors, where an `Option` would double the memory.
pub(super) const NONE: u32 = u32::MAX;

#[derive(Clone, Debug, Default)]
pub struct Ids {
    names: Texts,
    table: HashTable<Slot>,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    number: u32,
    /// The id's hash, so that the table grows and rejects without reading any text.
    tag: u32,
}

#[inline]
fn tag(id: &str) -> u32 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    hasher.write(id.as_bytes());
    hasher.finish() as u32
}

/// The table reads both ends of a 64-bit hash.
#[inline]
fn spread(tag: u32) -> u64 {
    u64::from(tag).wrapping_mul(0x9e37_79b9_7f4a_7c15)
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
        self.find_tagged(id, tag(id))
    }

    #[inline]
    fn find_tagged(&self, id: &str, tag: u32) -> Option<u32> {
        let same = |slot: &Slot| slot.tag == tag && self.names.bytes(slot.number as usize) == id.as_bytes();
        self.table.find(spread(tag), same).map(|slot| slot.number)
    }

    /// The id's number, new if the id is.
    pub fn intern(&mut self, id: &str) -> u32 {
        let tag = tag(id);
        self.find_tagged(id, tag).unwrap_or_else(|| {
            let number = self.len() as u32;
            self.names.push(id);
            self.table.insert_unique(spread(tag), Slot { number, tag }, |slot| spread(slot.tag));
            number
        })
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

    /// Each id's number, or [`NONE`]. A look-up is three cache misses in a chain; taking each link
    /// for many ids at once lets the processor wait for them together.
    pub(super) fn find_all(&self, ids: &[&str]) -> Vec<u32> {
        const TOGETHER: usize = 256;
        let mut numbers = vec![NONE; ids.len()];
        let (mut tags, mut names) = ([0; TOGETHER], [&[][..]; TOGETHER]);
        for (ids, numbers) in ids.chunks(TOGETHER).zip(numbers.chunks_mut(TOGETHER)) {
            for (slot, id) in tags.iter_mut().zip(ids) {
                *slot = tag(id);
            }
            for (number, &tag) in numbers.iter_mut().zip(&tags) {
                *number =
                    self.table.find(spread(tag), |slot| slot.tag == tag).map_or(NONE, |slot| slot.number);
            }
            for (name, &number) in names.iter_mut().zip(&*numbers).filter(|(_, number)| **number != NONE) {
                *name = self.names.bytes(number as usize);
            }
            for (i, number) in numbers.iter_mut().enumerate() {
                if *number != NONE && names[i] != ids[i].as_bytes() {
                    *number = self.find_tagged(ids[i], tags[i]).unwrap_or(NONE);
                }
            }
        }
        numbers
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
    fn ids_with_the_same_hash_stay_apart() {
        // Among this many 32-bit hashes, some twenty pairs are equal.
        let names: Vec<_> = (0..600_000).map(|i| format!("n{i}")).collect();
        let ids: Ids = names[..400_000].iter().collect();
        assert_eq!(ids.len(), 400_000);
        let found = ids.find_all(&names.iter().map(String::as_str).collect::<Vec<_>>());
        assert!(found.iter().zip(0..).all(|(&number, i)| number == if i < 400_000 { i } else { NONE }));
    }
}
