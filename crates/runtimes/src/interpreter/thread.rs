//! What a sample shows of the thread that an interpreter is running.

use crate::{Memory, Snapshot};
use foldhash::HashSet;
use oxperf_base::{Address, Tid};
use std::ops::Range;

/// So much of the stack's top must be unchanged for a thread to count as still.
const COMPARED_BYTES: usize = 1024;
/// Bounds the system calls of one search.
const MOST_POINTERS: usize = 400;
/// A callee saves its caller's registers within this many words of the address that it returns to.
const WORDS_OF_SAVED_REGISTERS: usize = 16;
const WORD_SIZE: usize = 8;
/// Nothing is mapped below this, and nothing of a process's above the other.
const POINTERS: Range<u64> = 0x1_0000..1 << 56;

/// A thread at its sample.
pub struct SampledThread<'a> {
    /// The id that it has for itself, in the innermost of its namespaces.
    pub own_id: Tid,
    /// Its general registers, and the instruction pointer.
    pub registers: &'a [u64],
    /// The top of its stack.
    pub stack: Snapshot<'a>,
    /// Whether it waits to be read, so that nothing has to be read twice to tell that it has not run on.
    pub is_waiting: bool,
}

impl SampledThread<'_> {
    fn stack_words(&self) -> impl Iterator<Item = u64> {
        self.stack.bytes.as_chunks::<WORD_SIZE>().0.iter().map(|word| u64::from_le_bytes(*word))
    }

    fn words(&self) -> impl Iterator<Item = Address> {
        self.registers.iter().copied().chain(self.stack_words()).map(Address)
    }

    /// Whether it had a pointer in a register or on its stack.
    pub(super) fn holds(&self, address: Address) -> bool {
        self.words().any(|word| word == address)
    }

    /// The loop holds the frame that it is running, and where in its code it is. Another call may have had the frame's
    /// address, but not with the same code.
    pub(super) fn was_running(&self, frame: Address, code: &Range<Address>) -> bool {
        self.holds(frame) && self.words().any(|word| code.contains(&word))
    }

    /// Whether its native frames are still those of the sample, so that they go with whatever is read now.
    pub(super) fn is_still(&self, memory: &dyn Memory) -> bool {
        let sampled = &self.stack.bytes[..self.stack.bytes.len().min(COMPARED_BYTES)];
        self.is_waiting || memory.bytes(self.stack.start, sampled.len()).is_some_and(|now| now == sampled)
    }

    /// The distinct pointers to other memory than the stack that functions in some code may be holding, from the
    /// innermost on. `None` if the thread is not in that code.
    pub(super) fn pointers_held_by(&self, code: &Range<Address>) -> Option<impl Iterator<Item = Address>> {
        let first_in_code = self.words().position(|word| code.contains(&word))?;
        let skipped = first_in_code.saturating_sub(self.registers.len() + WORDS_OF_SAVED_REGISTERS);
        let words = self.registers.iter().copied().chain(self.stack_words().skip(skipped));
        let aligned = words.filter(|word| POINTERS.contains(word) && word.is_multiple_of(WORD_SIZE as u64));
        let (stack, code) = (self.stack.start..self.stack.end(), code.clone());
        let mut seen = HashSet::default();
        let is_new = move |word: &Address| !stack.contains(word) && !code.contains(word) && seen.insert(*word);
        Some(aligned.map(Address).filter(is_new).take(MOST_POINTERS))
    }
}
