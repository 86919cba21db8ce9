//! What one file defines.

use crate::definitions::Metric;
use crate::owner::Owner;
use crate::pmu::Alias;
use crate::processor::Midr;

/// An event that a table defines.
pub struct VendorEvent {
    pub owner: Owner,
    pub alias: Alias,
}

/// What a file itself says of the processors that it is for.
#[derive(Clone, Default)]
pub enum Origin {
    /// Nothing.
    #[default]
    Unstated,
    /// It is Intel's, with this title.
    Intel(String),
    /// It is AMD's.
    Amd,
    /// It is Arm's, for the core of this name.
    Arm(String, Midr),
}

#[derive(Default)]
pub struct Table {
    pub origin: Origin,
    pub events: Vec<VendorEvent>,
    pub metrics: Vec<Metric>,
}
