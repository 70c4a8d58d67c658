//! Link, node, graph and edge tasks: examples, batches, losses, metrics and baselines.

mod evaluation;
mod examples;
pub mod labelled;
mod learned;
pub mod link;
mod metrics;
mod model;
mod past;
mod pieces;
mod plan;
mod pool;
mod problem;
mod schedule;

pub use evaluation::{Depth, Evaluation, Scores, Slice};
pub use learned::{Learned, Outline};
pub use metrics::{Metrics, is_better};
pub use model::{Head, Model};
pub use past::Past;
pub use plan::{Plan, Planner, Steps};
pub use problem::{Problem, Snapshot};
pub use schedule::Schedule;
