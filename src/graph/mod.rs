//! Splits, and the immutable typed adjacency.

mod adjacency;
#[cfg(test)]
pub mod adjacency_tests;
mod bitset;
mod edges;
mod lists;
mod messages;
mod split;

pub use adjacency::{Adjacency, EdgeList, Entry, LOOP};
pub use bitset::{BitSet, Ranked};
pub use edges::{Edges, Groups};
pub use lists::{Lists, span};
pub use messages::Messages;
pub use split::{hold_out_later, split_at_random, split_by_time};
