//! Reads the plain records of a file at any place, so that several threads can read it, and a part can be read again.

use super::chunk::{Chunk, Pool};
use super::framing::is_plausible;
use crate::bytes::Cursor;
use crate::record::{HEADER_SIZE, Header, kind};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// Small enough to stay in a core's cache between reading and decoding.
const BLOCK_SIZE: u64 = 256 << 10;
/// What nearly every record's size is a multiple of.
const WORD: usize = 8;

/// The records of a regular file in native byte order, in blocks of one size.
#[derive(Clone)]
pub struct Blocks {
    file: Arc<File>,
    /// Where its records are.
    data: Range<u64>,
    pool: Pool,
}

/// Reads on from some place, and leaves the file's own position alone.
struct ReadingAt {
    file: Arc<File>,
    offset: u64,
}

impl Read for ReadingAt {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

/// The size of the record that `bytes` start with, if it holds no others, has no payload and changes no header.
#[inline]
fn plain_size(bytes: &[u8]) -> Option<usize> {
    let header = Header::parse(Cursor::new(bytes)).filter(|header| is_plausible(*header))?;
    (header.kind < kind::ATTR || header.kind == kind::FINISHED_ROUND).then_some(header.size)
}

/// Lists the records from the one at `start` to the last that starts before `limit`, and gives where that one ends.
/// `None` if one is not plain.
fn list_records(chunk: &mut Chunk, start: usize, limit: usize) -> Option<usize> {
    chunk.starts.clear();
    let mut position = start;
    while position < limit {
        chunk.starts.push(position as u32);
        position += plain_size(&chunk.bytes[position..chunk.filled])?;
    }
    Some(position)
}

impl Blocks {
    pub(super) fn new(file: File, data: Range<u64>, pool: Pool) -> Self {
        Self { file: Arc::new(file), data, pool }
    }

    /// The number of the block that has an offset of the file. `None` past the records.
    pub fn number_at(&self, offset: u64) -> Option<u64> {
        self.data.contains(&offset).then(|| (offset - self.data.start) / BLOCK_SIZE)
    }

    /// How many there are.
    pub fn count(&self) -> u64 {
        self.data.end.saturating_sub(self.data.start).div_ceil(BLOCK_SIZE)
    }

    pub(super) fn bytes_from(&self, offset: u64) -> Box<dyn Read + Send> {
        Box::new(ReadingAt { file: self.file.clone(), offset })
    }

    /// Reads on until the chunk has `length` bytes.
    fn fill(&self, chunk: &mut Chunk, length: usize) -> Option<()> {
        let offset = chunk.file_offset(chunk.filled as u32);
        let Some(missing @ 1..) = length.checked_sub(chunk.filled) else { return Some(()) };
        if offset + missing as u64 > self.data.end {
            return None;
        }
        self.file.read_exact_at(chunk.spare(missing), offset).ok()?;
        chunk.filled += missing;
        Some(())
    }

    /// A block, with the records that start in it. It has none if any is damaged or not plain.
    ///
    /// Which bytes are the first is a guess, since a sample may hold anything. [`Self::begin_at`] sets it right.
    pub fn read(&self, number: u64) -> Chunk {
        /// A wrong guess seldom leads on for so many records.
        const CONVINCING: usize = 16;
        let mut chunk = self.pool.take(self.data.start + number * BLOCK_SIZE);
        for first in (0..self.size_of(&chunk).min(u16::MAX.into())).step_by(WORD) {
            if self.list_from(&mut chunk, first).is_some() {
                return chunk;
            }
            if chunk.starts.len() > CONVINCING || chunk.filled == 0 {
                break;
            }
        }
        chunk.starts.clear();
        chunk
    }

    /// Has a block begin with the record at an offset of the file. Fails if any from there on is damaged or not plain.
    pub fn begin_at(&self, block: &mut Chunk, offset: u64) -> Option<()> {
        self.list_from(block, offset.checked_sub(block.file_offset(0))? as usize)
    }

    /// Without the end of its last record.
    fn size_of(&self, block: &Chunk) -> usize {
        self.data.end.saturating_sub(block.file_offset(0)).min(BLOCK_SIZE) as usize
    }

    fn list_from(&self, block: &mut Chunk, first: usize) -> Option<()> {
        let left = self.data.end.checked_sub(block.file_offset(0))?;
        self.fill(block, left.min(BLOCK_SIZE + HEADER_SIZE as u64) as usize)?;
        let end = list_records(block, first, self.size_of(block))?;
        self.fill(block, end)?;
        block.filled = end;
        Some(())
    }

    /// Some of the records that [`Self::read`] has given. `None` if the file has changed.
    pub fn read_again(&self, offsets: Range<u64>) -> Option<Chunk> {
        let size = (offsets.end - offsets.start) as usize;
        // They may be few, so they get no buffer of the pool.
        let mut chunk = Pool::default().take(offsets.start);
        self.fill(&mut chunk, size)?;
        (list_records(&mut chunk, 0, size) == Some(size)).then_some(chunk)
    }
}
