//! Work whose counts are known beforehand, whatever the compiler does.

use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};
use std::arch::asm;
use std::num::NonZeroU64;
use std::ops::Range;

/// Of each turn of [`spin`]: a multiplication that waits for the last, a count, and a branch.
pub const INSTRUCTIONS_OF_TURN: u64 = 3;

/// Runs a loop, and gives the addresses of its instructions.
#[inline(never)]
pub fn spin(turns: NonZeroU64) -> Range<u64> {
    let (start, end);
    // SAFETY: it touches only the registers that it declares, and ends, since the count is not zero.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!(
            "lea {start}, [rip + 2f]", "lea {end}, [rip + 3f]",
            "2:", "imul {product}, {product}", "dec {left}", "jnz 2b", "3:",
            start = out(reg) start, end = out(reg) end,
            product = inout(reg) 3_u64 => _, left = inout(reg) turns.get() => _,
            options(nomem, nostack),
        );
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        asm!(
            "adr {start}, 2f", "adr {end}, 3f",
            "2:", "mul {product}, {product}, {product}", "subs {left}, {left}, 1", "b.ne 2b", "3:",
            start = out(reg) start, end = out(reg) end,
            product = inout(reg) 3_u64 => _, left = inout(reg) turns.get() => _,
            options(nomem, nostack),
        );
    }
    start..end
}

/// Takes one page fault for each of so many pages.
pub fn touch_fresh_pages(pages: usize) -> Result<(), Errno> {
    let page_size = rustix::param::page_size();
    let length = pages.checked_mul(page_size).ok_or(Errno::NOMEM)?;
    // SAFETY: the mapping is new, so nothing else uses it. Every write is inside it, and no pointer outlives it.
    unsafe {
        let start =
            mmap_anonymous(std::ptr::null_mut(), length, ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE)?;
        // This fails only where there are no huge pages.
        _ = madvise(start, length, Advice::LinuxNoHugepage);
        for page in 0..pages {
            start.cast::<u8>().add(page * page_size).write_volatile(1);
        }
        munmap(start, length)
    }
}
