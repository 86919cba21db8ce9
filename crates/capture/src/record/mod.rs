//! Sampling: events that write to rings, and the run that moves their records into a recording.

mod config;
mod filters;
mod live;
mod opening;
mod output;
mod renaming;
mod rings;
mod run;
mod sampler;
mod strays;
mod synthesize;

pub use config::Config;
pub use live::{Live, Update};
pub use output::OutputFile;
pub use run::{Outcome, Recording, Rotation, TICK};
pub use sampler::Sampler;
