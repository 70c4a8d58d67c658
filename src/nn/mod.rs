//! Inputs, layers, decoders and path models, written once against [`Backend`](crate::ops::Backend).

mod decoder;
mod encoder;
mod head;
mod input;
mod layer;
mod narrow;
mod optimizer;
mod pass;
mod paths;
mod state;
mod weights;

pub use decoder::{Decoder, End};
pub use encoder::Encoder;
pub use head::{EdgeHead, Linear};
pub use narrow::Narrow;
pub use optimizer::Optimizer;
pub use pass::{Gradient, Pass};
pub use paths::Paths;
pub use weights::{Array, Arrays, Axis, Weights};
