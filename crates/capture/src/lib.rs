//! Talking to the kernel: counters, rings, the event loop, workloads, cgroups and probes.
//!
//! Internal to oxperf: nothing here is stable. Programs use the `oxperf` crate.

mod attach;
pub mod bpf;
pub mod cgroup;
pub mod checkup;
pub mod control;
pub mod count;
pub mod diagnosis;
pub mod driver;
mod event_loop;
pub mod header;
mod hotplug;
pub mod latency;
pub mod locks;
mod open;
pub mod probes;
pub mod record;
mod ring;
pub mod summing;
#[allow(unsafe_code)]
mod sys;
pub mod target;
pub mod workload;

pub use sys::{inherited_descriptor, local_time, thousands_separator, user_id};

/// The time on the clock that `-k monotonic` chooses, in nanoseconds.
pub fn monotonic_time() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn effective_user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Whether standard input is a pipe that carries something. `on_delay` is called if it takes long to find out.
pub fn is_input_piped(on_delay: impl FnOnce()) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let input = std::io::stdin();
    if !rustix::fs::fstat(&input)
        .is_ok_and(|status| rustix::fs::FileType::from_raw_mode(status.st_mode) == rustix::fs::FileType::Fifo)
    {
        return false;
    }
    let mut watched = [PollFd::new(&input, PollFlags::IN)];
    if poll(&mut watched, Some(&Timespec { tv_sec: 1, tv_nsec: 0 })) == Ok(0) {
        on_delay();
        _ = poll(&mut watched, None);
    }
    watched[0].revents().contains(PollFlags::IN)
}

pub fn page_size() -> usize {
    rustix::param::page_size()
}

/// Where messages for the user go while a run is under way.
pub type Notify<'a> = &'a mut dyn FnMut(Notice);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// A line as perf prints it, such as `Events enabled`.
    Status(String),
    Note(String),
    Warning(String),
    /// Why some events are shown as not supported. For people, so left out beside machine-readable output.
    Unsupported(String),
    /// For `-v`.
    Detail(String),
}
