//! The library behind the `gnn` binary. A module imports only those listed above it.

pub mod error;

pub mod text;

pub mod machine;

pub mod random;

pub mod par;

pub mod cache;

pub mod config;

pub mod data;

pub mod graph;

pub mod sample;

pub mod ops;

pub mod nn;

pub mod task;

pub mod run;

pub mod serve;

pub mod train;

pub mod report;

pub mod sweep;

pub mod cli;
