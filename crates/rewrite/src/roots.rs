//! Where each thread's stack ends. The kernel copies a whole snapshot if it can read that far, so most of a shallow
//! stack's snapshot is other memory. The unwinder notes the ends, and the thread that drains the rings leaves that out.

use oxperf_format::sample::Sample;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Threads that share a slot take turns in it. That is harmless, since an end counts only for a stack just below it.
const SLOTS: usize = 4096;
/// Room for the first frame itself, and for the little by which a new program's stack may be higher.
const MARGIN: u64 = 4096;
/// The kernel's number for the stack pointer.
const STACK_POINTER: u8 = if cfg!(target_arch = "aarch64") { 31 } else { 7 };

#[derive(Clone)]
pub struct Roots(Arc<[AtomicU64]>);

impl Default for Roots {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| AtomicU64::new(0)).collect())
    }
}

impl Roots {
    fn slot(&self, tid: u32) -> &AtomicU64 {
        &self.0[tid as usize % SLOTS]
    }

    /// `stack_pointer` is that of the thread's first frame.
    pub(crate) fn note(&self, tid: u32, stack_pointer: u64) {
        self.slot(tid).store(stack_pointer, Ordering::Relaxed);
    }

    pub(crate) fn forget(&self, tid: u32) {
        self.note(tid, 0);
    }

    /// How many bytes of a sample's snapshot can hold frames.
    pub(crate) fn useful_bytes(&self, sample: &Sample) -> usize {
        let root = self.slot(sample.origin.tid.0).load(Ordering::Relaxed);
        let depth = sample.user_registers.get(STACK_POINTER).and_then(|leaf| root.checked_sub(leaf));
        depth.filter(|_| root != 0).map_or(usize::MAX, |depth| depth.saturating_add(MARGIN) as usize)
    }
}
