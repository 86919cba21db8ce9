//! A buffer of whole records, recycled because fresh memory costs a page fault for every page.

use crate::record::Record;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

/// Takes a buffer that is no longer needed, and gives one that holds whole records, or `None` at the end.
pub type Exchange = Box<dyn FnMut(Vec<u8>) -> Option<Vec<u8>> + Send>;

/// The buffers of chunks that have been dropped.
#[derive(Clone, Default)]
pub(super) struct Pool {
    buffers: Arc<Mutex<Vec<Vec<u8>>>>,
}

impl Pool {
    /// An empty chunk, for the bytes from `file_offset` on.
    pub fn take(&self, file_offset: u64) -> Chunk {
        let bytes = self.buffers.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        Chunk { bytes, filled: 0, most_asked_for: 0, starts: Vec::new(), file_offset, pool: self.clone() }
    }
}

/// Whole records, decompressed and in native byte order.
pub struct Chunk {
    pub(super) bytes: Vec<u8>,
    /// How many of `bytes` are in use.
    pub(super) filled: usize,
    most_asked_for: usize,
    /// The position of each record.
    pub(super) starts: Vec<u32>,
    file_offset: u64,
    pool: Pool,
}

impl Chunk {
    /// One for whole records that are in no file.
    pub fn of_records(records: Vec<u8>) -> Self {
        Pool::default().take(0).filled_with(records)
    }

    /// Each record, with its position in this chunk.
    pub fn records(&self) -> impl Iterator<Item = (u32, Record<'_>)> {
        self.starts.iter().map(|start| (*start, self.record(*start)))
    }

    /// The record at a position that [`Self::records`] gave.
    #[inline]
    pub fn record(&self, position: u32) -> Record<'_> {
        Record::first(&self.bytes[position as usize..]).expect("a chunk lists only whole records")
    }

    /// The offset in the file of a record that was not compressed.
    pub fn file_offset(&self, position: u32) -> u64 {
        self.file_offset + u64::from(position)
    }

    /// The offsets in the file of the record at a position, if that was not compressed.
    pub fn file_range(&self, position: u32) -> Range<u64> {
        let start = self.file_offset(position);
        start..start + self.record(position).bytes.len() as u64
    }

    /// The offset in the file of its first record, if that was not compressed.
    pub fn first_offset(&self) -> Option<u64> {
        Some(self.file_offset(*self.starts.first()?))
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.filled
    }

    /// The memory that it takes, which is more where a read has given less than was asked for.
    pub fn memory(&self) -> usize {
        // A recycled buffer may be larger, but which one it is depends on the workers.
        self.filled.max(self.most_asked_for)
    }

    /// Gives its buffer for one that is full of records.
    pub(super) fn exchanged(mut self, exchange: &mut Exchange) -> Option<Self> {
        let records = exchange(std::mem::take(&mut self.bytes))?;
        Some(self.filled_with(records))
    }

    fn filled_with(mut self, records: Vec<u8>) -> Self {
        self.bytes = records;
        for record in Record::split(&self.bytes) {
            self.starts.push(self.filled as u32);
            self.filled += record.bytes.len();
        }
        self
    }

    /// Room for `length` more bytes.
    pub(super) fn spare(&mut self, length: usize) -> &mut [u8] {
        self.most_asked_for = self.most_asked_for.max(self.filled + length);
        if self.bytes.len() < self.filled + length {
            self.bytes.resize(self.filled + length, 0);
        }
        &mut self.bytes[self.filled..self.filled + length]
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.spare(bytes.len()).copy_from_slice(bytes);
        self.filled += bytes.len();
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.pool.buffers.lock().unwrap_or_else(PoisonError::into_inner).push(std::mem::take(&mut self.bytes));
    }
}
