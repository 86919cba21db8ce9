//! Runs that sample.
//!
//! ```text
//! request -> plan -> rings -> drain -> sink
//! ```
//!
//! There is one loop, in `drain`. [`record`], the [`agent`] and the views in [`live`] differ only in their sink.

pub mod agent;
mod drain;
mod handover;
mod heap;
mod held_file;
pub mod live;
mod live_memory;
mod losses;
mod plan;
pub mod record;
mod runtimes;
mod waits;

pub use plan::{RuntimeHelp, SampleContents, SamplingDefaults, SamplingPlan, SamplingRequest, Waits};
pub use waits::WaitOptions;
