//! A run from plan to finish.

pub mod probe_points;
pub mod probe_request;
