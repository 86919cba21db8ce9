//! Turns each sample's addresses into sites, whichever way its stack was recorded. Nothing is named yet.

mod resolver;
mod site;
mod site_cache;
mod unwinder;

pub(crate) use resolver::UnmappedModules;
pub use resolver::{Mode, Resolver, StackEntry};
pub use site::{Site, SiteId, SiteKey, Sites};
pub use unwinder::{DEEPEST_STACK, Unwinder, UnwoundFrame};

#[cfg(test)]
mod tests;
