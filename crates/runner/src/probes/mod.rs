//! Probes: from what a user writes to places in a program or in the kernel, and to tracefs.

mod code;
mod defined;
mod fetch;
mod found;
mod kernel;
mod listing;
mod points;
mod request;
#[cfg(test)]
mod tests;

pub use code::{AvailableVariables, ProbedCode};
pub use defined::{PlaceNames, add, delete};
pub use listing::Listing;
pub use points::{Marker, Point, Program};
