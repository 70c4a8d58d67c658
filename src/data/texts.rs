//! Many strings in one allocation, so that a long one widens no other.

use crate::cache::stored;

#[derive(Clone, Debug)]
pub struct Texts {
    text: String,
    /// String `i` is `bounds[i]..bounds[i + 1]`.
    bounds: Vec<usize>,
}

stored!(Texts { text, bounds: flat });

impl Default for Texts {
    fn default() -> Self {
        Self { text: String::new(), bounds: vec![0] }
    }
}

impl Texts {
    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, index: usize) -> &str {
        &self.text[self.bounds[index]..self.bounds[index + 1]]
    }

    /// As [`Texts::get`], without touching the text itself.
    #[inline]
    pub(super) fn bytes(&self, index: usize) -> &[u8] {
        &self.text.as_bytes()[self.bounds[index]..self.bounds[index + 1]]
    }

    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.bounds.push(self.text.len());
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(super) fn hash(&self, hasher: &mut xxhash_rust::xxh3::Xxh3) {
        hasher.update(self.text.as_bytes());
        hasher.update(bytemuck::cast_slice(&self.bounds));
    }
}
