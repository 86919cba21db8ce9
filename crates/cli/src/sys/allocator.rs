//! The C library's allocator, with huge pages for `report` and `script`. A fifth of their time
//! would go into faults on fresh pages, and into growing the heaps page by page.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};

/// A block of this size shows that a heap is in heavy use.
const LARGE: usize = 128 << 10;
/// A block of this size is mapped by itself.
const MAPPED: usize = 4 << 20;

static WANTS_HUGE_PAGES: AtomicBool = AtomicBool::new(false);

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// It costs some ten megabytes. Other C libraries have no heaps that grow in one piece, and are left alone.
pub fn prefer_speed_to_memory() {
    #[cfg(target_env = "gnu")]
    {
        const HEAP_GROWTH: i32 = 32 << 20;
        // SAFETY: both only set a number, under the allocator's own lock.
        unsafe {
            libc::mallopt(libc::M_TOP_PAD, HEAP_GROWTH);
            libc::mallopt(libc::M_MMAP_THRESHOLD, MAPPED as i32);
        }
        WANTS_HUGE_PAGES.store(true, Ordering::Relaxed);
    }
}

/// Asks for huge pages for a new block, and in a heap for those that will follow it.
#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && WANTS_HUGE_PAGES.load(Ordering::Relaxed) && !block.is_null() {
        let into_page = block.addr() % rustix::param::page_size();
        // SAFETY: the block is the C library's. This advice changes no contents, and is refused for what is not mapped.
        unsafe {
            let length = if size < MAPPED { size + MAPPED } else { libc::malloc_usable_size(block.cast()) };
            libc::madvise(block.wrapping_sub(into_page).cast(), into_page + length, libc::MADV_HUGEPAGE);
        }
    }
    block
}

// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller has made the same promises to us.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller has made the same promises to us.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller has made the same promises to us.
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller has made the same promises to us.
        unsafe { System.dealloc(block, layout) }
    }
}
