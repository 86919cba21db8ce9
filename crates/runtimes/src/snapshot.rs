//! What a sample holds of its thread's stack.

use crate::Fields;
use oxperf_base::Address;

/// A copy of the stack as it was at the sample, from the sampled stack pointer up.
#[derive(Clone, Copy, Default)]
pub struct Snapshot<'a> {
    /// The address of its first byte.
    pub start: Address,
    /// The copy.
    pub bytes: &'a [u8],
}

impl Snapshot<'_> {
    /// The word that was at an address. `None` outside the copy.
    pub fn word(&self, address: Address) -> Option<u64> {
        self.bytes.word_at(usize::try_from(address.bytes_from(self.start)).ok()?)
    }

    /// The first address after the copy.
    pub fn end(&self) -> Address {
        self.start.end_of(self.bytes.len() as u64)
    }
}
