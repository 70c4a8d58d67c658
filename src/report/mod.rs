//! Offline HTML pages of one run or of several.

mod colouring;
mod comparison;
mod curves;
mod html;
mod map;
mod single;
mod subject;
mod tsne;

pub use comparison::comparison;
pub use map::Map;
pub use single::single;
pub use subject::Subject;
