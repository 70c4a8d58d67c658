//! Tests of what a user sees, through the binary. They share one executable, which keeps linking short.

mod agreement;
#[cfg(target_os = "linux")]
mod cuda;
mod determinism;
mod harness;
mod labels;
mod layers;
mod leaks;
mod planted;
mod ranking;
mod resume;
mod settings;
mod time;
