//! The tasks of the batch being filled that no later record has changed.

use super::batch::TaskIndex;
use foldhash::HashMap;
use oxperf_base::{Pid, Tid};

#[derive(Default)]
pub(super) struct CurrentTasks {
    indices: HashMap<(Pid, Tid), TaskIndex>,
    /// Most records are of the same thread as the one before.
    last: Option<((Pid, Tid), TaskIndex)>,
}

impl CurrentTasks {
    #[inline]
    pub fn index_of(&mut self, thread: (Pid, Tid), add: impl FnOnce() -> TaskIndex) -> TaskIndex {
        match self.last {
            Some((last, index)) if last == thread => index,
            _ => {
                let index = *self.indices.entry(thread).or_insert_with(add);
                self.last = Some((thread, index));
                index
            }
        }
    }

    pub fn clear(&mut self) {
        if self.last.take().is_some() {
            self.indices.clear();
        }
    }
}
