//! Runs in which BPF programs do the summing in the kernel, and we only wait for the end.

pub mod latency;
pub mod locks;
mod run;

pub use run::SummingScope;
