//! Inputs, layers and decoders, written once against [`Backend`](crate::ops::Backend).

mod decoder;
mod encoder;
mod head;
mod input;
mod layer;
mod optimizer;
mod pass;
mod paths;
mod state;
mod weights;

pub use decoder::{Decoder, End};
pub use encoder::Encoder;
pub use head::{EdgeHead, Linear};
pub use optimizer::Optimizer;
pub use pass::Pass;
pub use paths::Paths;
pub use weights::{Array, Arrays, Axis, Weight, Weights};
