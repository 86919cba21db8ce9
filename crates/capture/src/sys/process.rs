//! The forking and reaping of a workload.

use super::{InheritedSignals, last_error, new_descriptor};
use crate::tasks::CpuTime;
use oxperf_base::Pid;
use rustix::io::Errno;
use std::ffi::{CString, c_int};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::Duration;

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
    pub signals: InheritedSignals,
    /// Whether its standard output goes to standard error, because ours carries the recording.
    pub redirects_output: bool,
}

pub fn fork_workload(launch: &Launch) -> Result<Pid, Errno> {
    let pointers = |strings: &[CString]| {
        strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>()
    };
    let arguments = pointers(launch.arguments);
    let environment = pointers(launch.environment);
    // SAFETY: between `fork` and `exec` the child allocates nothing and takes no lock: it makes only system calls, on
    // memory that was prepared before. Both arrays end in a null pointer, and the first is not empty.
    unsafe {
        let pid = libc::fork();
        if pid != 0 {
            return u32::try_from(pid).map(Pid).map_err(|_| last_error());
        }
        libc::close(launch.gate_writer.as_raw_fd());
        if libc::read(launch.gate.as_raw_fd(), [0u8].as_mut_ptr().cast(), 1) == 1 {
            launch.signals.restore();
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const launch.descriptor_limit);
            if launch.redirects_output {
                libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
            }
            libc::execvpe(arguments[0], arguments.as_ptr(), environment.as_ptr());
            libc::write(launch.failure.as_raw_fd(), libc::__errno_location().cast(), size_of::<c_int>());
        }
        libc::_exit(127)
    }
}

/// What is known of a child that has ended.
pub struct Reaped {
    pub status: c_int,
    pub cpu_time: CpuTime,
    /// In bytes.
    pub peak_resident: u64,
}

/// Waits for a child.
pub fn reap(pid: Pid) -> Result<Reaped, Errno> {
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    // SAFETY: a zeroed `rusage` is valid, and the call only writes to these two variables.
    unsafe {
        let mut status = 0;
        let mut usage: libc::rusage = std::mem::zeroed();
        while libc::wait4(pid.signed(), &raw mut status, 0, &raw mut usage) < 0 {
            if last_error() != Errno::INTR {
                return Err(last_error());
            }
        }
        let cpu_time = CpuTime { user: duration(usage.ru_utime), system: duration(usage.ru_stime) };
        Ok(Reaped { status, cpu_time, peak_resident: usage.ru_maxrss as u64 * 1024 })
    }
}

/// A copy of a descriptor that we were started with.
pub fn inherited_descriptor(number: RawFd) -> std::io::Result<OwnedFd> {
    // SAFETY: duplicating touches no memory, and leaves the original to whoever owns it.
    Ok(new_descriptor(unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) })?)
}
