//! A few coarse tensor operations, on `cpu`, `cuda` and `burn`. The only home of SIMD and the driver.

mod arguments;
mod backend;
mod buffer;
pub mod burn;
pub mod cpu;
pub mod cuda;
pub mod device;
mod host;
pub mod selftest;
mod tape;
mod tensor;

pub use arguments::*;
pub use backend::Backend;
pub use buffer::release;
pub use tape::{Gradients, Tape, Var};
pub use tensor::{Bags, Batch, Block, Handle, Resident, Rows, Tensor};
