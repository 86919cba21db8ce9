//! Probes: from what a user writes to places in a program or in the kernel, and to tracefs.

mod defined;
mod points;
mod request;

pub use defined::{ProbedCode, add, delete, describe_place};
pub use points::{Marker, Point, Program};
