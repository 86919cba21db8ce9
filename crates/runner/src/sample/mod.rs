//! Runs that sample.
//!
//! ```text
//! request -> plan -> rings -> drain -> sink
//! ```
//!
//! There is one loop, in `drain`. [`record`] and the views in [`live`] differ only in their sink.

mod drain;
mod handover;
mod heap;
pub mod live;
mod losses;
mod plan;
pub mod record;
mod runtimes;
mod waits;

pub use plan::{RuntimeHelp, SampleContents, SamplingDefaults, SamplingPlan, SamplingRequest, Waits};
pub use waits::WaitOptions;
