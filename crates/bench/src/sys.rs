//! What has no safe wrapper.

use std::ffi::c_ulong;

use rustix::io::Errno;
use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::process::{Pid, Signal, getpid, getppid, set_parent_process_death_signal};

fn last_error() -> Errno {
    Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)
}

/// Runs `work` in a child, whose exit status it gives. The child does not outlive us.
pub fn fork(work: impl FnOnce() -> i32) -> Result<Pid, Errno> {
    let parent = getpid();
    // SAFETY: the child has only this thread, so a lock that another one held stays locked. No benchmark that forks has
    // threads, and the child leaves by `_exit`, without running the parent's destructors.
    let child = unsafe { libc::fork() };
    if child != 0 {
        return if child < 0 { Err(last_error()) } else { Pid::from_raw(child).ok_or(Errno::CHILD) };
    }
    let is_tied = set_parent_process_death_signal(Some(Signal::KILL)).is_ok() && getppid() == Some(parent);
    let status = if is_tied { work() } else { libc::ESRCH };
    // SAFETY: it takes no pointer and does not return.
    unsafe { libc::_exit(status) }
}

/// Private anonymous memory.
pub struct Mapping {
    start: *mut u8,
    length: usize,
}

impl Mapping {
    /// Readable and writable.
    pub fn new(length: usize, flags: MapFlags) -> Result<Self, Errno> {
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        let flags = flags | MapFlags::PRIVATE;
        // SAFETY: the kernel chooses the address, so nothing of ours is replaced.
        let start = unsafe { mm::mmap_anonymous(std::ptr::null_mut(), length, protection, flags)? };
        Ok(Self { start: start.cast(), length })
    }

    /// Keeps the kernel from backing it with transparent huge pages.
    pub fn refuse_huge_pages(&self) {
        // SAFETY: this advice changes no contents. A kernel without huge pages refuses it, which is as good.
        _ = unsafe { mm::madvise(self.start.cast(), self.length, mm::Advice::LinuxNoHugepage) };
    }

    /// All of it.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory is mapped, zeroed at first, and reached only through `self`.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no borrow of it outlives `self`.
        _ = unsafe { mm::munmap(self.start.cast(), self.length) };
    }
}

/// The size of the process's private table of futexes, which it has from Linux 6.17.
pub fn futex_buckets() -> Result<u32, Errno> {
    const GET_SLOTS: c_ulong = 2;
    control_futex_table(GET_SLOTS, 0)
}

/// Resizes that table. With 0, the process uses the kernel's global one.
pub fn set_futex_buckets(buckets: u32) -> Result<(), Errno> {
    const SET_SLOTS: c_ulong = 1;
    control_futex_table(SET_SLOTS, buckets.into()).map(drop)
}

fn control_futex_table(request: c_ulong, buckets: c_ulong) -> Result<u32, Errno> {
    const FUTEX_HASH: i32 = 78;
    // SAFETY: all its arguments are numbers.
    let outcome = unsafe { libc::prctl(FUTEX_HASH, request, buckets, 0 as c_ulong, 0 as c_ulong) };
    u32::try_from(outcome).map_err(|_| last_error())
}

/// Ways to move memory that the compiler must not turn into a call of the C library.
#[cfg(target_arch = "x86_64")]
pub mod x86 {
    use std::arch::asm;

    const BLOCK: usize = 32;

    fn store(word: &mut [u8; 8], value: u64) {
        // SAFETY: the instruction writes the eight bytes of `word`, at any alignment.
        unsafe { asm!("mov [{}], {}", in(reg) word.as_mut_ptr(), in(reg) value, options(nostack, preserves_flags)) };
    }

    /// Four words a turn. The slices are as long as each other.
    pub fn copy_unrolled(to: &mut [u8], from: &[u8]) {
        let (to, to_rest) = to.as_chunks_mut::<BLOCK>();
        let (from, from_rest) = from.as_chunks::<BLOCK>();
        for (to, from) in to.iter_mut().zip(from) {
            for (word, value) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
                store(word, u64::from_ne_bytes(*value));
            }
        }
        to_rest.copy_from_slice(from_rest);
    }

    /// Four words a turn.
    pub fn fill_unrolled(to: &mut [u8], byte: u8) {
        let (blocks, rest) = to.as_chunks_mut::<BLOCK>();
        for block in blocks {
            for word in block.as_chunks_mut().0 {
                store(word, u64::from_ne_bytes([byte; 8]));
            }
        }
        rest.fill(byte);
    }

    /// `rep movsq`. The slices are as long as each other.
    pub fn copy_by_movsq(to: &mut [u8], from: &[u8]) {
        let (to, to_rest) = to.as_chunks_mut::<8>();
        let (from, from_rest) = from.as_chunks::<8>();
        // SAFETY: it copies no more words than both slices have, which do not overlap. Rust keeps the direction flag
        // clear.
        unsafe {
            asm!(
                "rep movsq",
                inout("rcx") to.len().min(from.len()) => _,
                inout("rdi") to.as_mut_ptr() => _,
                inout("rsi") from.as_ptr() => _,
                options(nostack, preserves_flags),
            );
        }
        to_rest.copy_from_slice(from_rest);
    }

    /// `rep stosq`
    pub fn fill_by_stosq(to: &mut [u8], byte: u8) {
        let (words, rest) = to.as_chunks_mut::<8>();
        // SAFETY: it writes as many words as the slice has. Rust keeps the direction flag clear.
        unsafe {
            asm!(
                "rep stosq",
                inout("rcx") words.len() => _,
                inout("rdi") words.as_mut_ptr() => _,
                in("rax") u64::from_ne_bytes([byte; 8]),
                options(nostack, preserves_flags),
            );
        }
        rest.fill(byte);
    }
}
