//! The fixed parts of a perf.data file, on which reading and writing agree.

use crate::bytes::{Cursor, Put};

pub const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
/// Starts the copy of the features that sits between the attributes and the data, where perf does not look.
pub const PREAMBLE_MAGIC: &[u8; 8] = b"OXPERFP1";

/// A pipe's header is only the magic and this size. A file's starts with the same two words.
pub const PIPE_HEADER_SIZE: u64 = 16;
pub const HEADER_SIZE: u64 = 104;
pub const DATA_SIZE_OFFSET: u64 = 48;
/// The oldest headers end here.
pub const FEATURE_BITS_OFFSET: u64 = 72;

/// Where a section of the file is.
#[derive(Clone, Copy)]
pub struct Extent {
    pub offset: u64,
    pub size: u64,
}

impl Extent {
    /// The bytes that an extent itself takes in a file.
    pub const STORED_SIZE: u64 = 16;

    pub fn parse(input: &mut Cursor) -> Option<Self> {
        Some(Self { offset: input.u64()?, size: input.u64()? })
    }

    pub fn append(self, out: &mut Vec<u8>) {
        out.put_u64(self.offset).put_u64(self.size);
    }

    /// Lies beyond any file if the numbers are damaged.
    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.size)
    }
}
