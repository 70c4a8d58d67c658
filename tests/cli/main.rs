//! Tests of what a user sees, through the binary. They share one executable, which keeps linking short.

mod agreement;
mod cache;
mod check;
#[cfg(target_os = "linux")]
mod cuda;
mod determinism;
mod embed;
mod explain;
mod export;
mod harness;
mod help;
mod init;
mod labels;
mod layers;
mod layouts;
mod leaks;
mod paths;
mod planted;
mod predict;
mod ranking;
mod report;
mod resume;
mod settings;
mod sweep;
mod tables;
mod tensorboard;
mod time;
mod warm_start;
