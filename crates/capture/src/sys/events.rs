//! `perf_event_open`, and the ioctls of an open event.

use super::{last_error, new_descriptor};
use oxperf_base::{Cpu, Tid};
use oxperf_format::attr::{Attr, FILE_ATTR_SIZE, FULL_ATTR_SIZE};
use rustix::io::Errno;
use std::ffi::{CStr, c_int, c_ulong};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

/// The tasks that an event observes.
#[derive(Clone, Copy, Debug)]
pub enum EventScope<'a> {
    /// The thread that opens it.
    CallingThread,
    /// Another thread.
    Thread(Tid),
    /// Whatever runs on its CPU.
    AllTasks,
    /// The tasks of the cgroup that this is the folder of, while they run on its CPU.
    Cgroup(BorrowedFd<'a>),
}

/// The arguments of `perf_event_open`.
#[derive(Clone, Copy, Debug)]
pub struct OpenRequest<'a> {
    /// What it counts.
    pub attr: Attr,
    /// Whom it counts for.
    pub scope: EventScope<'a>,
    /// `None` follows a thread to any CPU.
    pub cpu: Option<Cpu>,
    /// The leader of the group that it joins.
    pub leader: Option<BorrowedFd<'a>>,
    /// The path or the function of a probe, which the attribute is made to point to.
    pub probe_target: Option<&'a CStr>,
}

impl OpenRequest<'_> {
    /// An event of the calling thread, in no group.
    pub fn on_calling_thread(attr: Attr) -> Self {
        Self { attr, scope: EventScope::CallingThread, cpu: None, leader: None, probe_target: None }
    }
}

/// It goes through the C library's `syscall`, which people interpose to reproduce another machine's answers.
pub fn perf_event_open(request: &OpenRequest) -> Result<OwnedFd, Errno> {
    const PERF_FLAG_PID_CGROUP: c_ulong = 1 << 2;
    const PERF_FLAG_FD_CLOEXEC: c_ulong = 1 << 3;
    const NONE: c_int = -1;
    let mut attr = request.attr;
    if let Some(target) = request.probe_target {
        attr.config1 = target.as_ptr() as u64;
    }
    let size = if attr.config3 == 0 && attr.config4 == 0 { FILE_ATTR_SIZE } else { FULL_ATTR_SIZE };
    let mut bytes = attr.to_bytes(size);
    let (task, flags) = match request.scope {
        EventScope::CallingThread => (0, PERF_FLAG_FD_CLOEXEC),
        EventScope::Thread(tid) => (tid.signed(), PERF_FLAG_FD_CLOEXEC),
        EventScope::AllTasks => (NONE, PERF_FLAG_FD_CLOEXEC),
        EventScope::Cgroup(folder) => (folder.as_raw_fd(), PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP),
    };
    let cpu = request.cpu.map_or(NONE, Cpu::signed);
    let leader = request.leader.map_or(NONE, |leader| leader.as_raw_fd());
    // SAFETY: `bytes` is as long as the size that it states, and the kernel writes at most that size field. The probe's
    // target that it may point to is borrowed for the whole call.
    new_descriptor(unsafe { libc::syscall(libc::SYS_perf_event_open, bytes.as_mut_ptr(), task, cpu, leader, flags) })
}

/// What can be done to an open event.
#[derive(Debug)]
pub enum EventCommand<'a> {
    /// Starts its group.
    Enable,
    /// Stops its group.
    Disable,
    /// Makes it write to the ring of this event.
    SetOutput(BorrowedFd<'a>),
    /// Gives a tracepoint a filter in ftrace's language.
    SetFilter(&'a CStr),
    /// Fills in the id that its records carry.
    GetId(&'a mut u64),
    /// Has this program run on each of its samples.
    SetBpf(BorrowedFd<'a>),
    /// Keeps the kernel from writing to its ring, or lets it go on.
    PauseOutput(bool),
}

/// The `PERF_EVENT_IOC_` requests.
mod ioctl {
    const FAMILY: u32 = b'$' as u32;
    pub const ENABLE: libc::Ioctl = libc::_IO(FAMILY, 0);
    pub const DISABLE: libc::Ioctl = libc::_IO(FAMILY, 1);
    pub const SET_OUTPUT: libc::Ioctl = libc::_IO(FAMILY, 5);
    pub const SET_FILTER: libc::Ioctl = libc::_IOW::<*const u8>(FAMILY, 6);
    pub const ID: libc::Ioctl = libc::_IOR::<*mut u64>(FAMILY, 7);
    pub const SET_BPF: libc::Ioctl = libc::_IOW::<u32>(FAMILY, 8);
    pub const PAUSE_OUTPUT: libc::Ioctl = libc::_IOW::<u32>(FAMILY, 9);
}

pub fn control_event(event: BorrowedFd, command: EventCommand) -> Result<(), Errno> {
    let (request, argument) = match command {
        EventCommand::Enable => (ioctl::ENABLE, 0),
        EventCommand::Disable => (ioctl::DISABLE, 0),
        EventCommand::SetOutput(owner) => (ioctl::SET_OUTPUT, owner.as_raw_fd() as usize),
        EventCommand::SetFilter(filter) => (ioctl::SET_FILTER, filter.as_ptr() as usize),
        EventCommand::GetId(id) => (ioctl::ID, std::ptr::from_mut(id) as usize),
        EventCommand::SetBpf(program) => (ioctl::SET_BPF, program.as_raw_fd() as usize),
        EventCommand::PauseOutput(pause) => (ioctl::PAUSE_OUTPUT, pause.into()),
    };
    // SAFETY: each request has the argument that the kernel expects for it, and what it points to outlives the call.
    if unsafe { libc::ioctl(event.as_raw_fd(), request, argument) } < 0 { Err(last_error()) } else { Ok(()) }
}

/// Like the other calls of events, it goes through the C library.
pub fn read_event(event: BorrowedFd, buffer: &mut [u8]) -> Result<usize, Errno> {
    // SAFETY: the kernel writes no more than the buffer's length.
    let length = unsafe { libc::read(event.as_raw_fd(), buffer.as_mut_ptr().cast(), buffer.len()) };
    usize::try_from(length).map_err(|_| last_error())
}
