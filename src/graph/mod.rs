//! Splits, and the immutable typed adjacency.

mod adjacency;
#[cfg(test)]
pub mod adjacency_tests;
mod bitset;
mod lists;

pub use adjacency::{Adjacency, EdgeList, Entry, LOOP, carve};
pub use bitset::{BitSet, Ranked};
pub use lists::{Lists, accumulate, span};
