//! The functions of a C library that has been linked into a program, where only their names tell them.

/// Those that wait, or that run for long, and what threads start in.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "accept", "accept4", "aligned_alloc", "brk", "bsearch", "calloc", "cleanup", "clock_gettime", "clock_nanosleep", "clone",
    "clone3", "close", "connect", "do_futex_wait", "do_system", "epoll_pwait", "epoll_pwait2", "epoll_wait", "execve", "exit",
    "fclose", "fcntl", "fdatasync", "fflush", "fgetc", "fgets", "flock", "fopen", "fork", "fprintf", "fputc", "fputs", "fread",
    "free", "fscanf", "fstat", "fstatat", "fsync", "ftruncate", "futex_wait", "futex_wake", "fwrite", "getaddrinfo", "getc",
    "getchar", "getdelim", "getline", "gettimeofday", "ioctl", "libc_start_init", "libc_start_main_stage2",
    "lll_mutex_lock_optimized", "lockf", "lseek", "madvise", "malloc", "malloc_consolidate", "memchr", "memcmp", "memcpy",
    "memmove", "memset", "mmap", "mprotect", "mq_receive", "mq_timedreceive", "mremap", "msgrcv", "msgsnd", "msort_with_tmp",
    "msync", "munmap", "nanosleep", "new_do_write", "open", "openat", "pause", "pclose", "poll", "popen", "posix_spawn", "ppoll",
    "pread", "printf", "printf_core", "pselect", "putc", "putchar", "puts", "pwrite", "qsort", "qsort_r", "read", "readdir",
    "readv", "realloc", "recv", "recvfrom", "recvmmsg", "recvmsg", "rename", "scanf", "sched_yield", "select", "sem_clockwait",
    "sem_post", "sem_timedwait", "sem_wait", "semop", "semtimedop", "send", "sendfile", "sendmmsg", "sendmsg", "sendto",
    "sigsuspend", "sigtimedwait", "sigwait", "sigwaitinfo", "sleep", "snprintf", "splice", "sprintf", "sscanf", "start_thread",
    "stat", "strchr", "strcmp", "strcpy", "strlen", "strncmp", "strstr", "strtod", "strtol", "sync", "syscall", "sysmalloc",
    "system", "unlink", "usleep", "vfork", "vfprintf", "vsnprintf", "wait", "wait3", "wait4", "waitid", "waitpid", "write",
    "writev",
];

const PREFIXES: &[&str] = &["pthread_", "thrd_", "mtx_", "cnd_", "_start", "_IO_", "_dl_", "_int_", "_nl_", "_Unwind_"];

pub(super) fn has_function(name: &str) -> bool {
    // What follows a dot tells the compiler's copies apart, and `64` the variants for large files.
    let stem = match name.split_once('.') {
        Some((stem, suffix)) if is_clone_suffix(suffix) => stem,
        _ => name,
    };
    // Two underscores are reserved for the implementation, but Cython and Fortran put them before the user's names.
    let is_reserved = name.starts_with("__") && !name.starts_with("__pyx_") && !name.contains("_MOD_");
    is_reserved
        || name.ends_with("@plt")
        || NAMES.contains(&stem.trim_end_matches("64"))
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether what follows the first dot of a name is such as `part.0`, rather than a function of a Go package.
pub(super) fn is_clone_suffix(suffix: &str) -> bool {
    const KINDS: [&str; 7] = ["cold", "constprop", "isra", "llvm", "localalias", "lto_priv", "part"];
    suffix.split('.').next().is_some_and(|kind| KINDS.contains(&kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_c_library_is_known_by_its_names() {
        for name in
            ["_start", "__libc_start_main", "usleep", "pread64", "pthread_join", "msort_with_tmp.part.0", "f@plt"]
        {
            assert!(has_function(name), "{name}");
        }
        for name in ["main", "long_nap", "read_config", "_helper", "__solver_MOD_step", "__pyx_f_3app_run", "poll.Run"]
        {
            assert!(!has_function(name), "{name}");
        }
    }
}
