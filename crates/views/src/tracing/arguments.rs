//! The arguments of system calls, with the names that strace gives their flags.

use oxperf_format::tracepoint::Field;

macro_rules! named {
    ($($name:ident)*) => { &[$((libc::$name as u64, stringify!($name))),*] };
}

type Names = &'static [(u64, &'static str)];

const ACCESS_MODES: Names = named!(O_RDONLY O_WRONLY O_RDWR);
/// Those that include others come before them.
const OPEN: Names = named!(O_TMPFILE O_SYNC O_CREAT O_EXCL O_NOCTTY O_TRUNC O_APPEND O_NONBLOCK O_DSYNC O_DIRECT O_NOFOLLOW O_NOATIME O_CLOEXEC O_PATH O_DIRECTORY);
const PROTECTION: Names = named!(PROT_NONE PROT_READ PROT_WRITE PROT_EXEC);
const MAP: Names = named!(MAP_SHARED MAP_PRIVATE MAP_FIXED MAP_ANONYMOUS MAP_GROWSDOWN MAP_DENYWRITE MAP_LOCKED MAP_NORESERVE MAP_POPULATE MAP_STACK MAP_HUGETLB);
const AT: Names = named!(AT_SYMLINK_NOFOLLOW AT_REMOVEDIR AT_SYMLINK_FOLLOW AT_NO_AUTOMOUNT AT_EMPTY_PATH);
const ACCESS: Names = named!(F_OK R_OK W_OK X_OK);
const WAIT: Names = named!(WNOHANG WUNTRACED WEXITED WCONTINUED WNOWAIT);
const CLONE: Names = named!(CLONE_VM CLONE_FS CLONE_FILES CLONE_SIGHAND CLONE_PIDFD CLONE_VFORK CLONE_PARENT CLONE_THREAD CLONE_NEWNS CLONE_SYSVSEM CLONE_SETTLS
    CLONE_PARENT_SETTID CLONE_CHILD_CLEARTID CLONE_CHILD_SETTID CLONE_NEWUSER CLONE_NEWPID CLONE_NEWNET);
const SOCKET_FLAGS: Names = named!(SOCK_CLOEXEC SOCK_NONBLOCK);
const SOCKET_TYPES: Names = named!(SOCK_STREAM SOCK_DGRAM SOCK_RAW SOCK_SEQPACKET);
const FAMILIES: Names = named!(AF_UNIX AF_INET AF_INET6 AF_NETLINK AF_PACKET);
const WHENCE: Names = named!(SEEK_SET SEEK_CUR SEEK_END SEEK_DATA SEEK_HOLE);
const FCNTL: Names = named!(F_DUPFD F_GETFD F_SETFD F_GETFL F_SETFL F_GETLK F_SETLK F_SETLKW F_DUPFD_CLOEXEC);
const CLOCKS: Names = named!(CLOCK_REALTIME CLOCK_MONOTONIC CLOCK_PROCESS_CPUTIME_ID CLOCK_THREAD_CPUTIME_ID CLOCK_MONOTONIC_RAW CLOCK_BOOTTIME);
const ADVICE: Names =
    named!(MADV_NORMAL MADV_RANDOM MADV_SEQUENTIAL MADV_WILLNEED MADV_DONTNEED MADV_FREE MADV_HUGEPAGE MADV_NOHUGEPAGE);
const FUTEX: Names = named!(FUTEX_WAIT FUTEX_WAKE FUTEX_REQUEUE FUTEX_CMP_REQUEUE FUTEX_WAKE_OP FUTEX_LOCK_PI FUTEX_UNLOCK_PI FUTEX_WAIT_BITSET FUTEX_WAKE_BITSET);
const FUTEX_FLAGS: Names = named!(FUTEX_PRIVATE_FLAG FUTEX_CLOCK_REALTIME);
const MASKING: Names = named!(SIG_BLOCK SIG_UNBLOCK SIG_SETMASK);
const SIGNALS: Names = named!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM SIGSTKFLT SIGCHLD
    SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGWINCH SIGIO SIGPWR SIGSYS);

fn choice(value: u64, names: Names) -> String {
    names
        .iter()
        .find(|(known, _)| *known == value)
        .map_or_else(|| (value as i32).to_string(), |(_, name)| (*name).to_owned())
}

/// The bits of `mask` are one of `choices`, and each of the others is a flag.
fn flags(value: u64, (mask, choices): (u64, Names), names: Names) -> String {
    let mut parts = Vec::new();
    let chosen = value & mask;
    // A zero without a name is no choice, as in a `clone` that asks for no signal.
    if chosen != 0 || choices.iter().any(|(known, _)| *known == 0) {
        parts.push(choice(chosen, choices));
    }
    let mut rest = value & !mask;
    for (bits, name) in names {
        if rest & bits == *bits && (*bits != 0 || value == 0) {
            parts.push((*name).to_owned());
            rest &= !bits;
        }
    }
    if rest != 0 {
        parts.push(format!("{rest:#x}"));
    }
    if parts.is_empty() { "0".to_owned() } else { parts.join("|") }
}

/// One argument of a call, from the register that held it.
pub fn describe(call: &str, parameter: &Field, word: u64) -> String {
    const ONLY_FLAGS: (u64, Names) = (0, &[]);
    let value = word & u64::from(u32::MAX);
    let type_name = parameter.type_name.trim_start_matches("const ");
    match (call, &*parameter.name) {
        _ if type_name.ends_with(['*']) || type_name.ends_with("*const") => {
            if word == 0 {
                "NULL".to_owned()
            } else {
                format!("{word:#x}")
            }
        }
        (_, "dfd" | "olddfd" | "newdfd") if value as i32 == libc::AT_FDCWD => "AT_FDCWD".to_owned(),
        (_, "sig" | "signum") => choice(value, SIGNALS),
        ("open" | "openat", "flags") => flags(value, (3, ACCESS_MODES), OPEN),
        ("pipe2" | "dup3", "flags") => flags(value, ONLY_FLAGS, OPEN),
        (_, "prot") => flags(value, ONLY_FLAGS, PROTECTION),
        ("mmap", "flags") => flags(value, ONLY_FLAGS, MAP),
        ("newfstatat" | "fstatat" | "statx" | "unlinkat" | "linkat" | "fchownat" | "utimensat", "flag" | "flags") => {
            flags(value, ONLY_FLAGS, AT)
        }
        ("access" | "faccessat" | "faccessat2", "mode") => flags(value, ONLY_FLAGS, ACCESS),
        ("wait4" | "waitid", "options") => flags(value, ONLY_FLAGS, WAIT),
        ("clone", "clone_flags") => flags(value, (0xff, SIGNALS), CLONE),
        ("socket" | "socketpair", "type") => flags(value, (0xf, SOCKET_TYPES), SOCKET_FLAGS),
        ("socket" | "socketpair", "family") => choice(value, FAMILIES),
        ("futex", "op") => flags(value, (0x7f, FUTEX), FUTEX_FLAGS),
        ("fcntl", "cmd") => choice(value, FCNTL),
        ("madvise", "behavior") => choice(value, ADVICE),
        ("rt_sigprocmask", "how") => choice(value, MASKING),
        (_, "whence") => choice(value, WHENCE),
        (_, "which_clock") => choice(value, CLOCKS),
        (_, "fd") => (value as i32).to_string(),
        _ if type_name == "umode_t" => format!("0{:o}", value & 0xffff),
        _ if ["int", "pid_t", "clockid_t", "key_t"].contains(&type_name) => (value as i32).to_string(),
        _ if ["long", "off_t", "loff_t"].contains(&type_name) => (word as i64).to_string(),
        _ if ["unsigned int", "unsigned", "u32", "uid_t", "gid_t"].contains(&type_name) => value.to_string(),
        _ if word >> 31 != 0 => format!("{word:#x}"),
        _ => word.to_string(),
    }
}

#[cfg(test)]
mod tests;
