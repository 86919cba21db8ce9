//! The names of the kernel's generic events, and attributes as text.

mod listing;

pub use crate::attr::names::{
    CACHE_OPERATIONS, CACHES, HARDWARE_EVENTS, SOFTWARE_EVENTS, cache_event_name, name_from_attr, without_core_pmu,
};
pub use listing::{Listing, describe, list_events};
