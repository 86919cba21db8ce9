//! Opening events: what is given up when the kernel refuses, and why it did.

pub(crate) mod attach;
mod concession;
pub mod diagnosis;
mod fallback;
pub(crate) mod groups;
#[cfg(any(test, feature = "simulation"))]
#[allow(missing_docs)]
pub mod simulated;
mod trials;

pub(crate) use fallback::{is_unsupported, lacks_kernel};
pub use trials::Trials;
