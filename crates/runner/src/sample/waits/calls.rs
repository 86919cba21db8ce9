//! What a blocked thread waits for, by the system call that it is in.

use oxperf_analysis::waits::reason_of_wait;
use oxperf_capture::blocked::{BlockedThread, Call, Standstill};
use oxperf_events::syscalls;
use oxperf_format::waits::Reason;
use std::path::Path;

fn of_descriptor(target: &Path) -> Reason {
    let target = target.to_string_lossy();
    match target.split_once(':') {
        Some(("pipe", _)) => Reason::Pipe,
        Some(("socket", _)) => Reason::Socket,
        Some(("anon_inode", "[timerfd]")) => Reason::Timer,
        Some(("anon_inode", "[signalfd]")) => Reason::Signal,
        _ if target.starts_with("/dev/pts/") || target.starts_with("/dev/tty") => Reason::Terminal,
        // A path may be a file's, a FIFO's or a device's.
        _ => Reason::Unknown,
    }
}

fn of_call(Call { number, arguments: [first, second, ..] }: Call, thread: &BlockedThread) -> Reason {
    match syscalls::name_of(number).unwrap_or_default() {
        "futex" | "futex_wait" | "futex_waitv" | "flock" | "semop" | "semtimedop" => Reason::Lock,
        "nanosleep" | "clock_nanosleep" => Reason::Timer,
        // With no descriptors, they are a way to sleep.
        "select" | "pselect6" if first as u32 == 0 => Reason::Timer,
        "poll" | "ppoll" if second as u32 == 0 => Reason::Timer,
        "select" | "pselect6" | "poll" | "ppoll" | "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => Reason::Poll,
        "wait4" | "waitid" | "vfork" => Reason::Child,
        "accept" | "accept4" | "connect" | "recvfrom" | "recvmsg" | "recvmmsg" | "sendto" | "sendmsg" => Reason::Socket,
        "pause" | "rt_sigsuspend" | "rt_sigtimedwait" => Reason::Signal,
        "fsync" | "fdatasync" | "sync" | "syncfs" | "msync" | "pread64" | "pwrite64" | "preadv" | "pwritev" => {
            Reason::File
        }
        "read" | "readv" | "write" | "writev" => {
            thread.target_of(first).map_or(Reason::Unknown, |target| of_descriptor(&target))
        }
        _ => Reason::Unknown,
    }
}

/// Where the call does not tell, the kernel's function may. A 32-bit program numbers its calls differently.
pub(super) fn reason_of(standstill: &Standstill, thread: &BlockedThread) -> Reason {
    match standstill.call.filter(|_| !standstill.is_32_bit()).map(|call| of_call(call, thread)) {
        None | Some(Reason::Unknown) => reason_of_wait(thread.kernel_function().as_deref().into_iter()),
        Some(reason) => reason,
    }
}
