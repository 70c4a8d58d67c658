//! Tests of what a user sees, through the binary. They share one executable, which keeps linking short.

mod agreement;
#[cfg(target_os = "linux")]
mod cuda;
mod determinism;
mod embed;
mod explain;
mod export;
mod harness;
mod help;
mod labels;
mod layers;
mod leaks;
mod planted;
mod predict;
mod ranking;
mod report;
mod resume;
mod settings;
mod sweep;
mod tensorboard;
mod time;
mod warm_start;
