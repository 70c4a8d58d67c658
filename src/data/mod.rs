//! Files to typed columns and id maps.

mod dataset;
mod ids;
mod matrix;

pub use dataset::*;
pub use ids::Ids;
pub use matrix::Matrix;

use crate::config::Config;
use crate::error::{Error, Result};

/// Reads every table that `config` names.
///
/// With `stored`, features are encoded by that schema's vocabularies and scaling, and node types and
/// relations keep its order, so that a trained model's weights apply to the result.
pub fn load(config: &Config, stored: Option<&Schema>) -> Result<Dataset> {
    let _ = (config, stored);
    Err(Error::failure("not built yet"))
}
