//! Every system call of this crate that has no safe wrapper.

use oxperf_format::attr::{Attr, FILE_ATTR_SIZE, FULL_ATTR_SIZE};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use std::ffi::{CStr, CString, c_int, c_ulong};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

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

/// Whose events to count.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// 0 is the calling thread.
    Thread(u32),
    Everyone,
    Cgroup(BorrowedFd<'a>),
}

/// `probe_target` is the path or function of a probe, which the attribute points to.
pub fn perf_event_open(
    attr: &Attr,
    subject: Subject,
    cpu: Option<u32>,
    leader: Option<BorrowedFd>,
    probe_target: Option<&CStr>,
) -> Result<OwnedFd, Errno> {
    const PID_CGROUP: c_ulong = 4;
    const FD_CLOEXEC: c_ulong = 8;
    let attr = Attr { config1: probe_target.map_or(attr.config1, |target| target.as_ptr() as u64), ..*attr };
    let mut bytes = attr.to_bytes(if attr.config3 | attr.config4 == 0 { FILE_ATTR_SIZE } else { FULL_ATTR_SIZE });
    let (pid, flags) = match subject {
        Subject::Thread(tid) => (tid as c_int, FD_CLOEXEC),
        Subject::Everyone => (-1, FD_CLOEXEC),
        Subject::Cgroup(folder) => (folder.as_raw_fd(), FD_CLOEXEC | PID_CGROUP),
    };
    let (cpu, leader) = (cpu.map_or(-1, |cpu| cpu as c_int), leader.map_or(-1, |leader| leader.as_raw_fd()));
    // SAFETY: `bytes` is as long as the size that it states, and the kernel writes at most that size field.
    new_descriptor(unsafe { libc::syscall(libc::SYS_perf_event_open, bytes.as_mut_ptr(), pid, cpu, leader, flags) })
}

/// What can be done to an open event.
pub enum Request<'a> {
    Enable,
    Disable,
    SetOutput(BorrowedFd<'a>),
    SetFilter(&'a CStr),
    GetId(&'a mut u64),
    SetBpf(BorrowedFd<'a>),
    PauseOutput(bool),
}

pub fn event_ioctl(event: BorrowedFd, request: Request) -> Result<(), Errno> {
    const BASE: u32 = b'$' as u32;
    let (number, argument) = match request {
        Request::Enable => (libc::_IO(BASE, 0), 0),
        Request::Disable => (libc::_IO(BASE, 1), 0),
        Request::SetOutput(owner) => (libc::_IO(BASE, 5), owner.as_raw_fd() as usize),
        Request::SetFilter(filter) => (libc::_IOW::<usize>(BASE, 6), filter.as_ptr() as usize),
        Request::GetId(id) => (libc::_IOR::<usize>(BASE, 7), std::ptr::from_mut(id) as usize),
        Request::SetBpf(program) => (libc::_IOW::<u32>(BASE, 8), program.as_raw_fd() as usize),
        Request::PauseOutput(pause) => (libc::_IOW::<u32>(BASE, 9), pause.into()),
    };
    // SAFETY: each request has the argument that the kernel expects for it, and what it points to outlives the call.
    if unsafe { libc::ioctl(event.as_raw_fd(), number, argument) } < 0 { Err(last_error()) } else { Ok(()) }
}

pub fn event_id(event: BorrowedFd) -> Result<u64, Errno> {
    let mut id = 0;
    event_ioctl(event, Request::GetId(&mut id)).map(|()| id)
}

/// An event's control page and the data pages after it.
pub struct RingMemory {
    base: *mut u8,
    page_size: usize,
    data_size: usize,
    /// The kernel overwrites old records when the mapping is read-only.
    is_writable: bool,
}

// SAFETY: the mapping belongs to this value alone, and to no thread in particular.
unsafe impl Send for RingMemory {}

impl RingMemory {
    const HEAD: usize = 1024;
    const TAIL: usize = 1032;

    pub fn map(event: BorrowedFd, data_pages: usize, is_writable: bool) -> Result<Self, Errno> {
        let page_size = rustix::param::page_size();
        let protection = if is_writable { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
        // SAFETY: the kernel chooses the address, so nothing of ours is replaced.
        let base = unsafe {
            rustix::mm::mmap(
                std::ptr::null_mut(),
                (data_pages + 1) * page_size,
                protection,
                MapFlags::SHARED,
                event,
                0,
            )?
        };
        Ok(Self { base: base.cast(), page_size, data_size: data_pages * page_size, is_writable })
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both positions are aligned words of the control page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.base.add(offset).cast()) }
    }

    pub fn head(&self) -> u64 {
        let head = self.position(Self::HEAD).load(Ordering::Relaxed);
        std::sync::atomic::fence(Ordering::Acquire);
        head
    }

    /// Shows `read` the unread bytes, in two parts where they wrap, and then gives their room back to the kernel.
    pub fn consume(&mut self, read: impl FnOnce(&[u8], &[u8])) {
        assert!(self.is_writable, "an overwriting ring has no tail");
        let (tail, head) = (self.position(Self::TAIL).load(Ordering::Relaxed), self.head());
        let (start, length) = (tail as usize % self.data_size, (head.wrapping_sub(tail) as usize).min(self.data_size));
        let first = length.min(self.data_size - start);
        // SAFETY: both parts lie inside the data pages, and the kernel does not write between tail and head.
        unsafe {
            let data = self.base.add(self.page_size);
            read(std::slice::from_raw_parts(data.add(start), first), std::slice::from_raw_parts(data, length - first));
        }
        self.position(Self::TAIL).store(head, Ordering::Release);
    }

    /// A copy of the whole ring, starting at a position.
    pub fn snapshot(&self, position: u64) -> Vec<u8> {
        let words = (0..self.data_size).step_by(8).map(|offset| {
            let offset = (position as usize / 8 * 8).wrapping_add(offset) % self.data_size;
            // SAFETY: the word is aligned and inside the data pages. The read is volatile since the kernel may write it.
            unsafe { self.base.add(self.page_size + offset).cast::<u64>().read_volatile() }
        });
        words.flat_map(u64::to_ne_bytes).collect()
    }
}

impl Drop for RingMemory {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no borrow of it outlives `self`.
        _ = unsafe { rustix::mm::munmap(self.base.cast(), self.page_size + self.data_size) };
    }
}

/// Keeps some signals from this thread, and from those that it starts, until it is dropped.
pub struct BlockedSignals(libc::sigset_t);

impl BlockedSignals {
    /// Also gives a descriptor from which they can be read.
    pub fn new(signals: &[c_int]) -> Result<(Self, OwnedFd), Errno> {
        // SAFETY: zeroed signal sets are valid and empty, and the calls only read and write those sets.
        unsafe {
            let (mut set, mut previous) = (std::mem::zeroed(), std::mem::zeroed());
            signals.iter().for_each(|signal| _ = libc::sigaddset(&raw mut set, *signal));
            let descriptor =
                new_descriptor(libc::signalfd(-1, &raw const set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, &raw mut previous);
            Ok((Self(previous), descriptor))
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set is the one that the kernel gave us.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.0, std::ptr::null_mut()) };
    }
}

/// How a forked child is to become the workload.
pub struct Launch<'a> {
    pub arguments: &'a [CString],
    /// Added to the environment, as `NAME=value`.
    pub environment: &'a [CString],
    /// The child waits for a byte here, and exits at the end of the pipe.
    pub gate: BorrowedFd<'a>,
    pub gate_writer: BorrowedFd<'a>,
    /// The child writes its errno here if it cannot start the program.
    pub failure: BorrowedFd<'a>,
    pub descriptor_limit: libc::rlimit,
    /// Whether its standard output goes to standard error, because ours carries the recording.
    pub redirects_output: bool,
}

pub fn fork_workload(launch: &Launch) -> Result<u32, Errno> {
    let pointers = |strings: &[CString]| {
        strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>()
    };
    let (arguments, environment) = (pointers(launch.arguments), pointers(launch.environment));
    // SAFETY: between `fork` and `exec` the child allocates nothing and takes no lock: it makes only system calls, on
    // memory that was prepared before. Both arrays end in a null pointer, and the first is not empty.
    unsafe {
        let pid = libc::fork();
        if pid != 0 {
            return u32::try_from(pid).map_err(|_| last_error());
        }
        libc::close(launch.gate_writer.as_raw_fd());
        if libc::read(launch.gate.as_raw_fd(), [0u8].as_mut_ptr().cast(), 1) == 1 {
            let no_signals: libc::sigset_t = std::mem::zeroed();
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_SETMASK, &raw const no_signals, std::ptr::null_mut());
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const launch.descriptor_limit);
            if launch.redirects_output {
                libc::dup2(2, 1);
            }
            libc::execvpe(arguments[0], arguments.as_ptr(), environment.as_ptr());
            libc::write(launch.failure.as_raw_fd(), libc::__errno_location().cast(), size_of::<c_int>());
        }
        libc::_exit(127)
    }
}

/// Waits for a child, and gives its wait status and its user and system time.
pub fn reap(pid: u32) -> Result<(c_int, Duration, Duration), Errno> {
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    // SAFETY: a zeroed `rusage` is valid, and the call only writes to these two variables.
    unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        while libc::wait4(pid as libc::pid_t, &raw mut status, 0, &raw mut usage) < 0 {
            if last_error() != Errno::INTR {
                return Err(last_error());
            }
        }
        Ok((status, duration(usage.ru_utime), duration(usage.ru_stime)))
    }
}

/// A copy of a descriptor that we were started with.
pub fn inherited_descriptor(number: RawFd) -> std::io::Result<OwnedFd> {
    // SAFETY: duplicating touches no memory, and leaves the original to whoever owns it.
    Ok(new_descriptor(unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) })?)
}

/// A moment in the local time zone, as `strftime` formats it.
pub fn local_time(time: std::time::SystemTime, format: &CStr) -> String {
    let seconds = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_secs() as libc::time_t;
    let mut text = [0u8; 64];
    // SAFETY: a zeroed `tm` is valid, and `strftime` writes no more than the length that it is given.
    let length = unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&raw const seconds, &raw mut parts);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &raw const parts)
    };
    String::from_utf8_lossy(&text[..length]).into_owned()
}

/// The id of a user, by name or by number.
pub fn user_id(name: &str) -> Option<u32> {
    let (c_name, mut buffer) = (CString::new(name).ok()?, [0; 4096]);
    // SAFETY: a zeroed `passwd` is valid, and the call writes only to it, to `found` and within `buffer`.
    let by_name = unsafe {
        let (mut entry, mut found) = (std::mem::zeroed::<libc::passwd>(), std::ptr::null_mut());
        libc::getpwnam_r(c_name.as_ptr(), &raw mut entry, buffer.as_mut_ptr(), buffer.len(), &raw mut found);
        (!found.is_null()).then_some(entry.pw_uid)
    };
    by_name.or_else(|| name.parse().ok())
}

/// What the user's locale sets between groups of digits.
pub fn thousands_separator() -> String {
    // SAFETY: the locale is checked before it is used, and its string is copied before it is freed.
    unsafe {
        let locale = libc::newlocale(libc::LC_NUMERIC_MASK, c"".as_ptr(), std::ptr::null_mut());
        if locale.is_null() {
            return String::new();
        }
        let separator = CStr::from_ptr(libc::nl_langinfo_l(libc::THOUSEP, locale)).to_str().unwrap_or(" ").to_owned();
        libc::freelocale(locale);
        separator
    }
}
