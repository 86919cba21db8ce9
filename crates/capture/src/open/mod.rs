//! Opening events: the seam to the kernel, what is given up when it refuses, and why it did.

pub(crate) mod attach;
pub mod diagnosis;
mod fallback;
pub(crate) mod groups;
mod host;
#[cfg(any(test, feature = "simulation"))]
#[allow(missing_docs)]
pub mod simulated;

pub use crate::sys::{EventCommand, EventScope, OpenRequest};
pub(crate) use fallback::{is_unsupported, lacks_kernel};
pub use host::{EventKernel, Host, Kernel};
