//! A run that samples a heap. Its one event only tracks processes; the samples come from a library within them.

mod command;
mod watch;

pub(super) use command::Preloading;
pub(super) use watch::HeapWatch;
