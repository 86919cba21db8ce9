//! Copies of the parts of a blob.

use super::layout::Section;
use crate::Memory;
use oxperf_base::Address;

/// A copy of machine code.
pub struct Code {
    pub start: Address,
    pub bytes: Vec<u8>,
}

impl Code {
    /// From an address to the end. Empty if it is outside.
    pub fn from(&self, address: Address) -> &[u8] {
        self.bytes.get(address.bytes_from(self.start) as usize..).unwrap_or_default()
    }

    /// From the start up to an address. Empty if it is outside.
    pub fn before(&self, address: Address) -> &[u8] {
        self.bytes.get(..address.bytes_from(self.start) as usize).unwrap_or_default()
    }
}

/// Reads a section of the blob at `blob`.
pub fn read_section([start, end]: &Section, blob: Address, header: &[u8], memory: &dyn Memory) -> Option<Vec<u8>> {
    let start = start.of(blob, header)?;
    match end.of(blob, header)?.bytes_from(start) {
        0 => Some(Vec::new()),
        size => memory.bytes(start, usize::try_from(size).ok()?),
    }
}
