//! Threads that work beside the one that waits for the kernel.

use oxperf_analysis::parallel::STACK_SIZE;
use oxperf_base::{Error, Result};
use std::thread::{Builder, JoinHandle, ScopedJoinHandle};

pub(crate) fn cannot_start(error: std::io::Error) -> Error {
    Error::io("cannot start a thread", error)
}

pub(crate) fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    Builder::new().name(name.to_owned()).spawn(work).map_err(cannot_start)
}

/// For a thread that walks call graphs, which takes a large stack.
pub(crate) fn with_large_stack(name: &str) -> Builder {
    Builder::new().name(name.to_owned()).stack_size(STACK_SIZE)
}

/// Gives the thread's result, or passes its panic on.
pub(crate) fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// The same, for a thread that borrows.
pub(crate) fn join_scoped<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
