//! What the C library knows, and no crate asks it for.

use oxperf_capture::wait::InheritedSignals;
use std::ffi::CStr;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

static SIGNALS_AT_START: OnceLock<InheritedSignals> = OnceLock::new();

extern "C" fn note_signals() {
    _ = SIGNALS_AT_START.set(InheritedSignals::current());
}

/// By `main`, Rust has set SIGPIPE to be ignored, and nothing tells whether it was before.
// SAFETY: the C library calls what is in this section before `main`, and the function needs nothing of Rust's runtime.
#[unsafe(link_section = ".init_array")]
#[used]
static NOTE_SIGNALS: extern "C" fn() = note_signals;

/// The signals that were ignored or blocked when the program started.
pub fn signals_at_start() -> InheritedSignals {
    SIGNALS_AT_START.get().copied().unwrap_or_default()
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

/// Gives the calling thread a priority under `SCHED_FIFO`, which its children do not inherit.
pub fn run_in_real_time(priority: i32) -> std::io::Result<()> {
    let policy = libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK;
    // SAFETY: the kernel only reads a `struct sched_param`, which is one integer. musl's own wrapper always fails.
    let status = unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const priority) };
    if status == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

/// Has SIGINT do nothing to this process. Unlike ignoring it, that is not passed on to programs that it starts.
pub fn outlive_interrupts() {
    extern "C" fn do_nothing(_: libc::c_int) {}
    // SAFETY: a handler that does nothing is safe at any moment.
    unsafe { libc::signal(libc::SIGINT, do_nothing as *const () as libc::sighandler_t) };
}

/// Has the next SIGINT end what is sent on a socket, instead of this process.
pub fn hang_up_on_interrupt(socket: &UnixStream) {
    static SOCKET: AtomicI32 = AtomicI32::new(-1);
    extern "C" fn hang_up(signal: libc::c_int) {
        // SAFETY: both calls are allowed in a handler and take no pointers. A descriptor that has been closed gives an
        // error.
        unsafe {
            libc::shutdown(SOCKET.load(Ordering::Relaxed), libc::SHUT_WR);
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    SOCKET.store(socket.as_raw_fd(), Ordering::Relaxed);
    // SAFETY: the handler is safe at any moment.
    unsafe { libc::signal(libc::SIGINT, hang_up as *const () as libc::sighandler_t) };
}

/// For a command that reads a recording and ends. glibc would grow each thread's heap page by page, with a system call
/// that stops the page faults of all others.
pub fn grow_heaps_in_large_steps() {
    // SAFETY: both calls only set a number, under the allocator's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_TOP_PAD, 32 << 20);
        // Setting the one ends the adjustment of the other, which would stay at 128 KB.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
    }
}
