//! Every system call of this crate that has no safe wrapper, and its assembly code.

pub mod alerts;
mod events;
pub mod known_work;
mod memory;
mod process;
mod ring;
pub mod shared;
mod signals;
mod ticks;

pub use events::{EventCommand, EventScope, OpenRequest, control_event, perf_event_open, read_event};
pub use memory::{read_memory, read_memory_up_to, return_freed_memory};
pub use process::{Launch, Reaped, fork_workload, inherited_descriptor, reap};
pub use ring::RingMemory;
pub use signals::{BlockedSignals, InheritedSignals, is_ignored, keep_exit_statuses};
pub use ticks::processor_ticks;

use rustix::io::Errno;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

fn last_error() -> Errno {
    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)
}

/// Takes over a descriptor that a system call has just returned.
fn new_descriptor(returned: impl Into<i64>) -> Result<OwnedFd, Errno> {
    let descriptor =
        RawFd::try_from(returned.into()).ok().filter(|descriptor| *descriptor >= 0).ok_or_else(last_error)?;
    // SAFETY: the kernel has just made this descriptor for us, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}
