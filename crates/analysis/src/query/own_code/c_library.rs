//! The functions of a C library that has been linked into a program, where only their names tell them.

use oxperf_symbols::without_clones;

/// Those that wait, or that run for long, and what threads start in.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "accept", "accept4", "brk", "bsearch", "cleanup", "clock_gettime", "clock_nanosleep", "clone", "clone3", "close",
    "connect", "do_futex_wait", "do_system", "epoll_pwait", "epoll_pwait2", "epoll_wait", "execve", "exit", "fclose",
    "fcntl", "fdatasync", "fflush", "fgetc", "fgets", "flock", "fopen", "fork", "fprintf", "fputc", "fputs", "fread",
    "fscanf", "fstat", "fstatat", "fsync", "ftruncate", "futex_wait", "futex_wake", "fwrite", "getaddrinfo", "getc",
    "getchar", "getdelim", "getline", "gettimeofday", "ioctl", "libc_start_init", "libc_start_main_stage2",
    "lll_mutex_lock_optimized", "lockf", "lseek", "madvise", "malloc_consolidate", "memchr", "memcmp", "memcpy",
    "memmove", "memset", "mmap", "mprotect", "mq_receive", "mq_timedreceive", "mremap", "msgrcv", "msgsnd",
    "msort_with_tmp", "msync", "munmap", "nanosleep", "new_do_write", "open", "openat", "pause", "pclose", "poll",
    "popen", "posix_spawn", "ppoll", "pread", "printf", "printf_core", "pselect", "putc", "putchar", "puts", "pwrite",
    "qsort", "qsort_r", "read", "readdir", "readv", "recv", "recvfrom", "recvmmsg", "recvmsg", "rename", "scanf",
    "sched_yield", "select", "sem_clockwait", "sem_post", "sem_timedwait", "sem_wait", "semop", "semtimedop", "send",
    "sendfile", "sendmmsg", "sendmsg", "sendto", "sigsuspend", "sigtimedwait", "sigwait", "sigwaitinfo", "sleep",
    "snprintf", "splice", "sprintf", "sscanf", "start_thread", "stat", "strchr", "strcmp", "strcpy", "strlen",
    "strncmp", "strstr", "strtod", "strtol", "sync", "syscall", "sysmalloc", "system", "unlink", "usleep", "vfork",
    "vfprintf", "vsnprintf", "wait", "wait3", "wait4", "waitid", "waitpid", "write", "writev",
];

const PREFIXES: &[&str] = &["pthread_", "thrd_", "mtx_", "cnd_", "_IO_", "_dl_", "_int_", "_nl_"];

/// Any file that defines these does so in the place of the C library.
const ALLOCATOR: &[&str] = &["aligned_alloc", "calloc", "free", "malloc", "realloc"];

/// Of what the linker adds to a dynamic program too.
const PREFIXES_IN_ANY_FILE: &[&str] = &["_start", "_Unwind_"];

/// Whether a function is the C library's, or stands in for it. `is_static` tells whether its file holds that library:
/// in any other, most of these names are the user's to take.
pub(super) fn has_function(name: &str, is_static: impl FnOnce() -> bool) -> bool {
    let stem = without_clones(name);
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    // Two underscores are reserved for the implementation, but Cython and Fortran put them before the user's names.
    let is_reserved = name.starts_with("__") && !name.starts_with("__pyx_") && !name.contains("_MOD_");
    if is_reserved || name.ends_with("@plt") || ALLOCATOR.contains(&stem) || starts_with_any(PREFIXES_IN_ANY_FILE) {
        return true;
    }
    // `64` marks the variants for large files.
    (NAMES.contains(&stem.trim_end_matches("64")) || starts_with_any(PREFIXES)) && is_static()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_c_library_is_known_by_its_names() {
        for name in
            ["_start", "__libc_start_main", "usleep", "pread64", "pthread_join", "msort_with_tmp.part.0", "f@plt"]
        {
            assert!(has_function(name, || true), "{name}");
        }
        for name in ["main", "long_nap", "read_config", "_helper", "__solver_MOD_step", "__pyx_f_3app_run", "poll.Run"]
        {
            assert!(!has_function(name, || true), "{name}");
        }
    }

    #[test]
    fn a_dynamic_program_may_have_functions_of_its_own_with_those_names() {
        for name in ["cleanup", "select", "select.part.0", "mtx_multiply"] {
            assert!(has_function(name, || true) && !has_function(name, || false), "{name}");
        }
        for name in ["_start", "__libc_csu_init", "select@plt", "malloc"] {
            assert!(has_function(name, || false), "{name}");
        }
    }
}
