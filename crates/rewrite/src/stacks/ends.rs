//! Where each thread's stack ends. The kernel copies a whole snapshot if it can read that far, so most of a shallow
//! stack's snapshot is other memory. The unwinder notes the ends, and the thread that drains the rings leaves that out.

use oxperf_base::{Address, Tid};
use oxperf_format::sample::Sample;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// Threads that share a slot take turns in it. That is harmless, since an end counts only for a stack just below it.
const SLOTS: usize = 4096;
/// What a slot holds while no end is known.
const NO_END: u64 = 0;
/// Room for the first frame itself, and for the little by which a new program's stack may be higher.
const MARGIN: u64 = 4096;

/// The ends of threads' stacks. Clones share them.
#[derive(Clone)]
pub struct StackEnds {
    slots: Arc<[AtomicU64]>,
}

impl Default for StackEnds {
    fn default() -> Self {
        Self { slots: (0..SLOTS).map(|_| AtomicU64::new(NO_END)).collect() }
    }
}

impl StackEnds {
    fn slot(&self, tid: Tid) -> &AtomicU64 {
        &self.slots[tid.0 as usize % SLOTS]
    }

    /// `stack_pointer` is that of the thread's first frame.
    pub(super) fn note(&self, tid: Tid, stack_pointer: Address) {
        self.slot(tid).store(stack_pointer.0, Ordering::Relaxed);
    }

    pub(super) fn forget(&self, tid: Tid) {
        self.slot(tid).store(NO_END, Ordering::Relaxed);
    }

    /// How many bytes of a sample's snapshot can hold frames: `usize::MAX` if that is not known.
    pub fn useful_bytes(&self, sample: &Sample) -> usize {
        match sample.user_registers.stack_pointer_here() {
            Some(stack_pointer) => self.useful_bytes_from(sample.origin.tid, stack_pointer),
            None => usize::MAX,
        }
    }

    fn useful_bytes_from(&self, tid: Tid, stack_pointer: Address) -> usize {
        let end = self.slot(tid).load(Ordering::Relaxed);
        match end.checked_sub(stack_pointer.0) {
            Some(depth) if end != NO_END => depth.saturating_add(MARGIN) as usize,
            _ => usize::MAX,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_is_trimmed_only_below_an_end_that_is_known() {
        let ends = StackEnds::default();
        assert_eq!(ends.useful_bytes_from(Tid(7), Address(0)), usize::MAX);
        ends.clone().note(Tid(7), Address(0x9000));
        assert_eq!(ends.useful_bytes_from(Tid(7), Address(0x8f00)), 0x100 + 4096);
        assert_eq!(ends.useful_bytes_from(Tid(7), Address(0x9100)), usize::MAX);
        assert_eq!(ends.useful_bytes_from(Tid(8), Address(0x8f00)), usize::MAX);
        ends.forget(Tid(7));
        assert_eq!(ends.useful_bytes_from(Tid(7), Address(0x8f00)), usize::MAX);
    }
}
