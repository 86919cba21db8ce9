//! Turns each sample's addresses into sites, whichever way its stack was recorded. Nothing is named yet.

mod chains;
mod ends;
mod foreign;
mod guesses;
mod mode;
mod plumbing;
mod recovery;
mod resolver;
mod rule_cache;
mod site;
mod site_cache;
mod unwinder;

pub use chains::is_at_kernels_limit;
pub use foreign::ForeignFrames;
pub use mode::Mode;
pub use resolver::Resolver;
pub(crate) use resolver::{StackForm, UnmappedModules};
pub use site::{Site, SiteId, SiteKey, Sites, StackEntry};
pub use unwinder::{DEEPEST_STACK, Unwinder, UnwoundFrame};

#[cfg(test)]
mod tests;
