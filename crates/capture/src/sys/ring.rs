//! The memory that an event shares with the kernel.

use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering};

/// The start of `struct perf_event_mmap_page`.
#[repr(C)]
struct ControlPage {
    /// For reading counters without a system call. The kernel changes it at any time.
    self_monitoring: [AtomicU64; 128],
    /// How many bytes the kernel has written, ever.
    data_head: AtomicU64,
    /// How many of them we have read.
    data_tail: AtomicU64,
}

/// The most that is kept for one who peeks: two of the largest records.
const MOST_KEPT_FOR_PEEKING: usize = 128 << 10;

/// An event's control page and the data pages after it.
pub struct RingMemory {
    base: *mut u8,
    page_size: usize,
    data_size: usize,
    /// The kernel overwrites old records when the mapping is read-only.
    is_writable: bool,
    /// How many bytes have been consumed, ever.
    consumed: u64,
    /// How many have been peeked at, while somebody peeks. The kernel gets back only what both are past.
    peeked: Option<u64>,
}

// SAFETY: the mapping belongs to this value alone, and to no thread in particular.
unsafe impl Send for RingMemory {}

impl RingMemory {
    pub fn map(event: BorrowedFd, data_pages: usize, is_writable: bool) -> Result<Self, Errno> {
        let page_size = rustix::param::page_size();
        let data_size = data_pages * page_size;
        let protection = if is_writable { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
        // SAFETY: the kernel chooses the address, so nothing of ours is replaced.
        let base = unsafe {
            rustix::mm::mmap(std::ptr::null_mut(), page_size + data_size, protection, MapFlags::SHARED, event, 0)?
        };
        Ok(Self { base: base.cast(), page_size, data_size, is_writable, consumed: 0, peeked: None })
    }

    fn control_page(&self) -> &ControlPage {
        // SAFETY: the mapping starts with this page, and lives as long as `self`. All its fields are atomic, so the
        // kernel may change them while they are borrowed.
        unsafe { &*self.base.cast::<ControlPage>() }
    }

    /// The bytes of its data pages.
    pub fn size(&self) -> usize {
        self.data_size
    }

    pub fn head(&self) -> u64 {
        // Only a relaxed load is sure to work on a read-only page.
        let head = self.control_page().data_head.load(Ordering::Relaxed);
        std::sync::atomic::fence(Ordering::Acquire);
        head
    }

    /// Shows `read` the unread bytes, in two parts where they wrap, and then gives their room back to the kernel.
    pub fn consume(&mut self, read: impl FnOnce(&[u8], &[u8])) {
        self.consumed = self.show_from(self.consumed, read);
        let most_kept = MOST_KEPT_FOR_PEEKING.min(self.data_size / 4) as u64;
        if let Some(peeked) = &mut self.peeked
            && self.consumed.saturating_sub(*peeked) > most_kept
        {
            *peeked = self.consumed;
        }
        self.give_back();
    }

    /// Shows `read` the bytes that have come since the last peek, consumed or not, unless that is far behind.
    pub fn peek(&mut self, read: impl FnOnce(&[u8], &[u8])) {
        self.peeked = Some(self.show_from(self.peeked.unwrap_or(self.consumed), read));
        self.give_back();
    }

    /// Keeps nothing more for one who peeks.
    pub fn stop_peeking(&mut self) {
        self.peeked = None;
    }

    fn give_back(&self) {
        let tail = self.peeked.map_or(self.consumed, |peeked| peeked.min(self.consumed));
        self.control_page().data_tail.store(tail, Ordering::Release);
    }

    /// `position` is not before the tail. Gives the position after what was shown.
    fn show_from(&self, position: u64, read: impl FnOnce(&[u8], &[u8])) -> u64 {
        assert!(self.is_writable, "an overwriting ring has no tail");
        let head = self.head();
        let start = position as usize % self.data_size;
        let length = (head.wrapping_sub(position) as usize).min(self.data_size);
        let before_end = length.min(self.data_size - start);
        // SAFETY: both parts lie inside the data pages, and the kernel does not write between tail and head.
        unsafe {
            let data = self.base.add(self.page_size);
            read(
                std::slice::from_raw_parts(data.add(start), before_end),
                std::slice::from_raw_parts(data, length - before_end),
            );
        }
        head
    }

    /// A copy of the whole ring, starting at a position.
    pub fn snapshot(&self, position: u64) -> Vec<u8> {
        let words = (0..self.data_size).step_by(8).map(|offset| {
            let offset = (position as usize / 8 * 8).wrapping_add(offset) % self.data_size;
            // SAFETY: the word is aligned and inside the data pages. The read is volatile since the kernel may write
            // it.
            unsafe { self.base.add(self.page_size + offset).cast::<u64>().read_volatile() }
        });
        words.flat_map(u64::to_ne_bytes).collect()
    }
}

impl Drop for RingMemory {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no borrow of it outlives `self`.
        _ = unsafe { rustix::mm::munmap(self.base.cast(), self.page_size + self.data_size) };
    }
}
