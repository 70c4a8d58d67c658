//! Tests of what a user sees, through the binary. They share one executable, which keeps linking short.

mod agreement;
mod cache;
mod check;
#[cfg(target_os = "linux")]
mod cuda;
mod determinism;
mod docs;
mod embed;
mod explain;
mod export;
#[cfg(unix)]
mod faults;
mod fixtures;
mod fuzz;
mod harness;
mod help;
mod imports;
mod init;
mod kills;
mod labels;
mod layers;
mod layouts;
mod leaks;
mod limits;
mod paths;
mod pieces;
mod planted;
mod predict;
mod ranking;
mod report;
mod resume;
mod settings;
#[cfg(target_os = "linux")]
mod slurm;
mod sweep;
mod tables;
mod tensorboard;
mod time;
mod warm_start;
