//! What the notes of a recording say about it as a whole.

use oxperf_base::text::printable_bytes;
use oxperf_format::heap::{Blindness, Ending, HeapNote};
use std::collections::{BTreeMap, BTreeSet};

/// Empty for a recording that is not of a heap.
#[derive(Clone, Debug, Default)]
pub struct HeapFacts {
    /// The programs whose allocations are missing, by why. Their paths are safe to print.
    pub unseen: BTreeMap<Blindness, BTreeSet<String>>,
    /// How many processes were still running when the recording ended, so that what they held need be no leak.
    pub outliving: u64,
    /// Whether the peaks and leaks of some were worked out by the reader, since the recorder had not written them.
    pub is_reconstructed: bool,
}

impl HeapFacts {
    /// Takes the next note.
    pub fn follow(&mut self, note: &HeapNote) {
        match note {
            HeapNote::Unseen { blindness, program } => {
                self.unseen.entry(*blindness).or_default().insert(printable_bytes(program));
            }
            HeapNote::Closed(Ending::Outlived) => self.outliving += 1,
            HeapNote::Closed(_) | HeapNote::Released { .. } => {}
        }
    }
}
