//! The names of the kernel's generic events, and attributes as text.

mod fields;

pub use crate::attr::names::{
    CACHE_OPERATIONS, CACHES, HARDWARE_EVENTS, SOFTWARE_EVENTS, cache_event_name, name_from_attr, without_core_pmu,
};
pub use fields::describe;

/// The forms of `evlist`, which the control channel asks for too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// Each event's name.
    Names,
    /// Each with the fields of its attribute.
    Attributes,
    /// The members of a group on one line.
    Groups,
    /// Each with its frequency or period.
    Frequencies,
}
