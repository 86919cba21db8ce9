//! Metrics: their expressions, and the events that those need.
//!
//! ```text
//! choice -> expansion -> plan
//! ```

mod choice;
mod expansion;
mod expression;
mod literals;
mod plan;

pub use expansion::{MetricInput, Surroundings};
pub use expression::{Expression, Operand, Operator};
pub use plan::{Node, Plan, PlannedMetric, Threshold};
