//! Turns the messages of programs about their heaps into the samples and notes of a recording.
//!
//! ```text
//! messages -> process (blocks, pages) -> slice -> lots and releases
//!                  \-> holdings -> closing -> peak and leaks
//! ```

mod closing;
mod keeper;
mod pages;
mod process;
mod programs;
mod slice;
mod stacks;
#[cfg(test)]
mod tests;

pub(crate) use keeper::HeapKeeper;
pub use programs::blindness_of;

use oxperf_base::Nanos;
use oxperf_format::heap::{Blindness, SamplingInterval};
use std::sync::{Arc, OnceLock};

/// How a heap is recorded.
#[derive(Clone, Debug)]
pub struct HeapSettings {
    /// As the programs were told.
    pub interval: SamplingInterval,
    /// In bytes.
    pub page_size: u64,
    /// The name of the file that is loaded into them.
    pub library: String,
    /// The command's program, if it is known not to be seen for a reason that no record will show.
    pub unseen_command: Option<(Blindness, Vec<u8>)>,
    /// When the recording ends. It is set before the last records are handed over.
    pub end: Arc<OnceLock<Nanos>>,
}
