use super::*;
use crate::testing::parameter;

/// Each case is a call, a parameter's declaration, its register and its text.
#[track_caller]
fn check(cases: &[(&str, &str, i64, &str)]) {
    for (call, declaration, word, expected) in cases {
        assert_eq!(describe(call, &parameter(declaration), *word as u64), *expected, "{call}({declaration})");
    }
}

#[test]
fn a_number_is_as_wide_and_as_signed_as_its_type() {
    check(&[
        ("kill", "pid_t pid", 0x7_ffff_ffff, "-1"),
        ("close", "unsigned int fd", -1, "-1"),
        ("lseek", "off_t offset", -(1 << 40), "-1099511627776"),
        ("setuid", "uid_t uid", -1, "4294967295"),
        ("read", "size_t count", 0x7fff_ffff, "2147483647"),
        ("munmap", "unsigned long addr", 0x8000_0000, "0x80000000"),
        ("mkdir", "umode_t mode", 0o1_000_755, "0755"),
        ("inotify_rm_watch", "const int wd", -3, "-3"),
    ]);
}

#[test]
fn a_pointer_is_an_address_whatever_it_is_called() {
    check(&[
        ("read", "char * buf", 0x1000, "0x1000"),
        ("read", "char * buf", 0, "NULL"),
        ("execve", "const char *const argv", 0x20, "0x20"),
        ("other", "int * fd", 0x30, "0x30"),
    ]);
}

#[test]
fn a_choice_has_its_name_or_else_its_number() {
    check(&[
        ("openat", "int dfd", libc::AT_FDCWD.into(), "AT_FDCWD"),
        ("openat", "int dfd", 5, "5"),
        ("kill", "int sig", libc::SIGTERM.into(), "SIGTERM"),
        ("kill", "int sig", 0, "0"),
        ("lseek", "unsigned int whence", libc::SEEK_END.into(), "SEEK_END"),
        ("clock_gettime", "const clockid_t which_clock", libc::CLOCK_MONOTONIC.into(), "CLOCK_MONOTONIC"),
        ("clock_gettime", "const clockid_t which_clock", -6, "-6"),
        ("socket", "int family", libc::AF_INET6.into(), "AF_INET6"),
        ("fcntl", "unsigned int cmd", libc::F_SETFL.into(), "F_SETFL"),
        ("ioctl", "unsigned int cmd", libc::F_SETFL.into(), "4"),
        ("madvise", "int behavior", libc::MADV_DONTNEED.into(), "MADV_DONTNEED"),
        ("rt_sigprocmask", "int how", libc::SIG_SETMASK.into(), "SIG_SETMASK"),
    ]);
}

#[test]
fn flags_have_their_names_and_unknown_bits_come_last() {
    check(&[
        ("mmap", "unsigned long flags", (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS).into(), "MAP_PRIVATE|MAP_ANONYMOUS"),
        ("mprotect", "unsigned long prot", (libc::PROT_READ | 0x300).into(), "PROT_READ|0x300"),
        ("unlinkat", "int flag", libc::AT_REMOVEDIR.into(), "AT_REMOVEDIR"),
        ("access", "int mode", (libc::R_OK | libc::X_OK).into(), "R_OK|X_OK"),
        ("wait4", "int options", libc::WNOHANG.into(), "WNOHANG"),
        ("pipe2", "int flags", libc::O_CLOEXEC.into(), "O_CLOEXEC"),
    ]);
}

#[test]
fn no_flags_are_zero_unless_that_has_a_name() {
    check(&[
        ("pipe2", "int flags", 0, "0"),
        ("mmap", "unsigned long prot", 0, "PROT_NONE"),
        ("access", "int mode", 0, "F_OK"),
    ]);
}

#[test]
fn a_flag_that_includes_another_hides_it() {
    check(&[
        ("openat", "int flags", (libc::O_RDWR | libc::O_TMPFILE | libc::O_SYNC).into(), "O_RDWR|O_TMPFILE|O_SYNC"),
        ("openat", "int flags", (libc::O_DIRECTORY | libc::O_DSYNC).into(), "O_RDONLY|O_DSYNC|O_DIRECTORY"),
    ]);
}

#[test]
fn a_choice_in_the_low_bits_comes_before_the_flags() {
    check(&[
        ("socket", "int type", (libc::SOCK_RAW | libc::SOCK_CLOEXEC).into(), "SOCK_RAW|SOCK_CLOEXEC"),
        ("futex", "int op", libc::FUTEX_PRIVATE_FLAG.into(), "FUTEX_WAIT|FUTEX_PRIVATE_FLAG"),
        ("clone", "unsigned long clone_flags", (libc::CLONE_VFORK | libc::SIGCHLD).into(), "SIGCHLD|CLONE_VFORK"),
    ]);
}

#[test]
fn a_clone_without_a_signal_shows_only_its_flags() {
    check(&[
        ("clone", "unsigned long clone_flags", (libc::CLONE_VM | libc::CLONE_THREAD).into(), "CLONE_VM|CLONE_THREAD"),
        ("clone", "unsigned long clone_flags", 0, "0"),
    ]);
}
