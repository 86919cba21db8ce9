//! What a thread waited for, and what a waking was part of, by the functions of the kernel on their stacks.

use oxperf_format::waits::Reason;

/// By how their names begin, without leading underscores. The innermost frame that is here decides.
const WAITING_FUNCTIONS: &[(Reason, &[&str])] = &[
    (
        Reason::File,
        &[
            "io_schedule",
            "folio_wait",
            "folio_lock",
            "wait_on_page",
            "lock_page",
            "filemap_",
            "generic_file_",
            "submit_bio",
            "blk_",
            "blkdev_",
            "bio_",
            "iomap_",
            "jbd2_",
            "balance_dirty_pages",
            "do_swap_page",
            "vfs_fsync",
            "do_fsync",
            "ksys_sync",
            "read_events",
            "rpc_wait",
            "nfs_",
            "p9_client",
            "fuse_",
            "request_wait_answer",
        ],
    ),
    (
        Reason::Lock,
        &[
            "futex_",
            "do_futex",
            "mutex_lock",
            "rt_mutex",
            "rwsem_down",
            "percpu_rwsem_wait",
            "down_common",
            "do_semtimedop",
            "fcntl_setlk",
            "locks_lock_",
            "flock_lock_",
            "do_lock_file_wait",
        ],
    ),
    (Reason::Pipe, &["pipe_", "anon_pipe_", "fifo_", "wait_for_partner"]),
    (Reason::Socket, &["sk_", "sock_", "skb_wait", "unix_", "inet_", "tcp_", "udp_", "netlink_", "sys_accept"]),
    (Reason::Timer, &["do_nanosleep", "hrtimer_nanosleep", "common_nsleep", "timerfd_", "do_cpu_nanosleep"]),
    (Reason::Child, &["do_wait", "kernel_wait", "wait_for_vfork_done", "kernel_clone"]),
    (Reason::Poll, &["ep_poll", "do_epoll_wait", "do_poll", "do_sys_poll", "poll_schedule", "do_select", "io_cqring_"]),
    (Reason::Terminal, &["n_tty_", "tty_"]),
    (
        Reason::Signal,
        &[
            "do_sigtimedwait",
            "sigsuspend",
            "do_sys_pause",
            "arm64_sys_pause",
            "signalfd_",
            "do_signal_stop",
            "ptrace_stop",
        ],
    ),
];

/// The same for a waker, which tells which of several descriptors a thread was woken for.
const WAKING_FUNCTIONS: &[(Reason, &[&str])] = &[
    (Reason::Timer, &["hrtimer_wakeup", "timerfd_tmrproc"]),
    (Reason::Pipe, &["pipe_", "anon_pipe_"]),
    (Reason::Socket, &["sock_def_", "sk_stream_write_space", "unix_", "tcp_", "udp_"]),
    (Reason::Terminal, &["n_tty_", "tty_"]),
    (Reason::Child, &["do_notify_pidfd", "do_notify_parent"]),
];

/// Where an interrupt has begun, on each architecture. All further out is of the thread that it interrupted.
const INTERRUPT_ENTRIES: &[&str] =
    &["asm_sysvec_", "asm_common_interrupt", "asm_fred_entrypoint", "el1h_64_irq", "el0t_64_irq", "el1_irq", "el0_irq"];

fn begins_with_any(function: &str, beginnings: &[&str]) -> bool {
    let function = function.trim_start_matches('_');
    beginnings.iter().any(|beginning| function.starts_with(beginning))
}

fn look_up<'a>(table: &[(Reason, &[&str])], mut functions: impl Iterator<Item = &'a str>) -> Reason {
    let row_of = |function| table.iter().find(|(_, beginnings)| begins_with_any(function, beginnings));
    functions.find_map(row_of).map_or(Reason::Unknown, |(reason, _)| *reason)
}

/// For a blocked thread. `functions` are the kernel's, the innermost first.
pub fn reason_of_wait<'a>(functions: impl Iterator<Item = &'a str>) -> Reason {
    look_up(WAITING_FUNCTIONS, functions)
}

pub(super) fn reason_of_waking<'a>(functions: impl Iterator<Item = &'a str>) -> Reason {
    look_up(WAKING_FUNCTIONS, functions)
}

fn is_entry_of_interrupt(function: &str) -> bool {
    begins_with_any(function, INTERRUPT_ENTRIES)
}

/// Whether a frame is the outermost of an interrupt, hard or soft.
pub(super) fn ends_interrupt(function: &str) -> bool {
    is_entry_of_interrupt(function)
        || begins_with_any(function, &["handle_softirqs", "do_softirq", "softirqentry_text_start"])
}

/// Whether a soft interrupt was delivering what its thread had just sent to this machine. The kernel does that in the
/// sender's own system call, as soon as it allows soft interrupts again. `None` if
/// the frames end before they tell.
pub(super) fn is_own_delivery<'a>(mut functions: impl Iterator<Item = &'a str>) -> Option<bool> {
    const SENDING: &[&str] = &["dev_queue_xmit", "ip_finish_output", "ip6_finish_output"];
    const BACKLOG: &str = "process_backlog";
    if functions.find(|function| function.starts_with(BACKLOG) || ends_interrupt(function)).map(ends_interrupt)? {
        return Some(false);
    }
    let cause = functions.find(|function| is_entry_of_interrupt(function) || begins_with_any(function, SENDING))?;
    Some(begins_with_any(cause, SENDING))
}
