//! Metrics: their expressions, and the events that those need.

mod expression;
mod plan;

pub use crate::metric_definitions::Metric;
pub use expression::{Expression, Operator};
pub use plan::{Plan, PlannedMetric};
