//! Tests of what a user sees, through the binary. They share one executable, which keeps linking short.

#[cfg(target_os = "linux")]
mod cuda;
mod harness;
