//! Opaque text ids, numbered from 0 in order of first appearance.

use indexmap::IndexSet;

#[derive(Clone, Debug, Default)]
pub struct Ids(IndexSet<String>);

impl Ids {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The id as it was typed.
    pub fn name(&self, number: u32) -> &str {
        &self.0[number as usize]
    }

    pub fn find(&self, id: &str) -> Option<u32> {
        self.0.get_index_of(id).map(|number| number as u32)
    }

    /// The id's number, new if the id is.
    pub fn intern(&mut self, id: &str) -> u32 {
        self.0.insert_full(id.into()).0 as u32
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}
