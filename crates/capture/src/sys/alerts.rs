//! Has the kernel wake one thread at each sample of an event.

use super::last_error;
use oxperf_base::Tid;
use rustix::io::Errno;
use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

/// It does nothing to a thread that does not wait for it, and several that are pending are one.
const ALERT: c_int = libc::SIGURG;
/// Commands of `fcntl` and a kind of owner, which the `libc` crate lacks for glibc.
const SET_SIGNAL: c_int = 10;
const SET_OWNER: c_int = 15;
const OWNER_IS_THREAD: c_int = 0;

/// `struct f_owner_ex`.
#[repr(C)]
struct Owner {
    kind: c_int,
    id: c_int,
}

/// From now on each sample of the event, or of those that inherit from it, alerts a thread of ours. `None` ends that.
pub fn alert_on_samples(event: BorrowedFd, thread: Option<Tid>) -> Result<(), Errno> {
    let event = event.as_raw_fd();
    // SAFETY: the descriptor is open, and the one pointer is to a structure of the right layout, which is only read.
    let has_failed = unsafe {
        match thread.map(|thread| Owner { kind: OWNER_IS_THREAD, id: thread.signed() }) {
            Some(owner) => {
                libc::fcntl(event, SET_SIGNAL, ALERT) != 0
                    || libc::fcntl(event, SET_OWNER, &raw const owner) != 0
                    || libc::fcntl(event, libc::F_SETFL, libc::O_ASYNC) != 0
            }
            None => libc::fcntl(event, libc::F_SETFL, 0) != 0,
        }
    };
    if has_failed { Err(last_error()) } else { Ok(()) }
}

/// Alerts a thread of ours, if it is still there.
pub fn alert(thread: Tid) {
    // SAFETY: the call takes only numbers.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread.signed(), ALERT) };
}

/// The calling thread's alerts, of which none is missed from when this is made.
pub struct Alerts(libc::sigset_t);

impl Alerts {
    pub fn of_calling_thread() -> Self {
        // SAFETY: a zeroed signal set is valid and empty, and the calls only read and write that set.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sigaddset(&raw mut set, ALERT);
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, std::ptr::null_mut());
            Self(set)
        }
    }

    /// May also return without one.
    pub fn wait(&self) {
        // SAFETY: the set is valid, and no details are asked for.
        unsafe { libc::sigwaitinfo(&raw const self.0, std::ptr::null_mut()) };
    }
}

/// `struct sched_attr`, in its first version.
#[derive(Default)]
#[repr(C)]
struct SchedulingAttributes {
    size: u32,
    policy: u32,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime: u64,
    deadline: u64,
    period: u64,
}

fn set_scheduling(attributes: SchedulingAttributes) -> bool {
    let attributes = SchedulingAttributes { size: size_of::<SchedulingAttributes>() as u32, ..attributes };
    // SAFETY: the structure has the size that it states, and is only read.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) == 0 }
}

/// Has the calling thread run as soon as it wakes. With privilege that is certain. Without, it says that it runs only
/// for a short `turn` at a time, which Linux 6.12 and later reward, and earlier ones ignore.
pub fn ask_to_run_at_once(turn: Duration) {
    let lowest_real_time = SchedulingAttributes { policy: libc::SCHED_FIFO as u32, priority: 1, ..Default::default() };
    if !set_scheduling(lowest_real_time) {
        set_scheduling(SchedulingAttributes {
            policy: libc::SCHED_OTHER as u32,
            nice: rustix::process::getpriority_process(None).unwrap_or(0),
            runtime: turn.as_nanos() as u64,
            ..Default::default()
        });
    }
}
