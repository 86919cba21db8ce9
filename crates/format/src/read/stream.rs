//! Cuts a stream of bytes into records, and reads on after damage.

use super::chunk::{Chunk, Pool};
use super::damage::Damage;
use super::framing::{Search, find_sound_record, is_plausible, payload_size};
use super::inflate::Inflater;
use super::swap;
use crate::bytes::{Cursor, Put};
use crate::features::feature;
use crate::metadata::Metadata;
use crate::record::{HEADER_SIZE, Header, kind};
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

/// Small enough to stay in a core's cache between reading and decoding.
const CHUNK_SIZE: usize = 512 << 10;
/// What a pipe holds, unless it has been made larger.
const PIPE_SIZE: usize = 64 << 10;
const MOST_TRACING_DATA: u64 = 256 << 20;

/// The records of one file or pipe.
pub(super) struct Stream {
    input: io::Take<Box<dyn Read + Send>>,
    has_known_size: bool,
    is_exhausted: bool,
    /// It follows what reads give, so that the chunks of a pipe are not mostly empty.
    read_size: usize,
    /// Bytes that were read but are not yet cut into records, and the file offset of the first.
    carried: Vec<u8>,
    offset: u64,
    /// Where the damage that is being skipped began.
    damaged_since: Option<u64>,
    inflater: Inflater,
    /// The bytes of the records, other than samples and their stacks, that have been decompressed.
    pub inflated_sideband: u64,
    pub pool: Pool,
}

impl Stream {
    pub fn new(input: Box<dyn Read + Send>, offset: u64, size: Option<u64>) -> Self {
        Self {
            input: input.take(size.unwrap_or(u64::MAX)),
            has_known_size: size.is_some(),
            is_exhausted: false,
            read_size: CHUNK_SIZE,
            carried: Vec::new(),
            offset,
            damaged_since: None,
            inflater: Inflater::default(),
            inflated_sideband: 0,
            pool: Pool::default(),
        }
    }

    /// The file offset up to which records have been cut.
    pub fn position(&self) -> u64 {
        self.offset
    }

    /// Whether the next record is simply at [`Self::position`].
    pub fn is_between_records(&self) -> bool {
        self.damaged_since.is_none() && !self.inflater.has_more()
    }

    /// Goes on at a later offset of its file, from which `input` reads.
    pub fn skip_to(&mut self, offset: u64, input: Box<dyn Read + Send>) {
        let unread = self.input.limit().saturating_add(self.carried.len() as u64);
        self.input = input.take(unread.saturating_sub(offset - self.offset));
        self.offset = offset;
        self.is_exhausted = false;
        self.carried.clear();
    }

    pub fn next_chunk(&mut self, metadata: &mut Arc<Metadata>, damage: &mut Damage) -> io::Result<Option<Chunk>> {
        loop {
            let mut chunk = self.pool.take(self.offset);
            chunk.push(&self.carried);
            self.carried.clear();
            if !self.inflater.has_more() {
                self.fill(&mut chunk)?;
            }
            self.cut(&mut chunk, metadata, damage)?;
            if !chunk.starts.is_empty() {
                return Ok(Some(chunk));
            }
            if self.is_exhausted && chunk.file_offset(0) == self.offset {
                self.report_end(damage);
                return Ok(None);
            }
        }
    }

    /// Reads once, so that what a pipe has delivered is not held back.
    fn fill(&mut self, chunk: &mut Chunk) -> io::Result<()> {
        while !self.is_exhausted && chunk.filled < CHUNK_SIZE {
            let room = self.read_size.min(CHUNK_SIZE - chunk.filled);
            match self.input.read(chunk.spare(room)) {
                Ok(length) => {
                    self.read_size =
                        if length == room { CHUNK_SIZE.min(2 * self.read_size) } else { length.max(PIPE_SIZE) };
                    chunk.filled += length;
                    self.is_exhausted = length == 0;
                    break;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Lists the whole records in the chunk, and carries the rest over to the next.
    fn cut(&mut self, chunk: &mut Chunk, metadata: &mut Arc<Metadata>, damage: &mut Damage) -> io::Result<()> {
        let end = chunk.filled;
        let swapped = metadata.features.swapped;
        let mut position = 0;
        // Decompressed records go after `end`. Stop when there are enough of them.
        while chunk.filled < end + CHUNK_SIZE {
            if self.inflater.has_more() {
                self.inflate_more(chunk, metadata, damage);
                continue;
            }
            if let Some(since) = self.damaged_since {
                match find_sound_record(&chunk.bytes[position..end], swapped, self.is_exhausted) {
                    Search::FoundAt(distance) => position += distance,
                    Search::NoneBefore(distance) => {
                        position += distance;
                        break;
                    }
                }
                let skipped = self.offset + position as u64 - since;
                damage.note(format!("damage at offset {since:#x}: skipped {skipped} bytes"));
                self.damaged_since = None;
            }
            let Some(header) = Header::parse(Cursor::with_order(&chunk.bytes[position..end], swapped)) else { break };
            if !is_plausible(header) {
                self.damaged_since = Some(self.offset + position as u64);
                position += 1;
                continue;
            }
            let record = position..position + header.size;
            if record.end > end {
                break;
            }
            position = record.end;
            if header.kind < kind::ATTR {
                accept(chunk, record, header, metadata);
                continue;
            }
            position += self.read_payload(chunk, record.start..end, header, metadata, damage)?;
            if matches!(header.kind, kind::COMPRESSED | kind::COMPRESSED2) {
                self.begin_inflating(chunk, record.clone(), header, swapped, damage);
                while self.inflater.has_more() && chunk.filled < end + CHUNK_SIZE {
                    self.inflate_more(chunk, metadata, damage);
                }
            }
            if Metadata::absorbs(header.kind) {
                Arc::make_mut(metadata).absorb(header.kind, &chunk.bytes[record.clone()]);
            }
            accept(chunk, record, header, metadata);
        }
        self.carried.put(&chunk.bytes[position..end]);
        self.offset += position as u64;
        Ok(())
    }

    /// Reads what follows a record outside its size. `unread` is the chunk from the record on, and the result says how
    /// much of the payload was in there.
    fn read_payload(
        &mut self,
        chunk: &Chunk,
        unread: Range<usize>,
        header: Header,
        metadata: &mut Arc<Metadata>,
        damage: &mut Damage,
    ) -> io::Result<usize> {
        let record_offset = chunk.file_offset(unread.start as u32);
        let (record, after) = chunk.bytes[unread].split_at(header.size);
        let size = payload_size(header, Cursor::with_order(&record[HEADER_SIZE..], metadata.features.swapped));
        let in_chunk = size.min(after.len() as u64) as usize;
        let mut payload = after[..in_chunk].chain(&mut self.input).take(size);
        let taken = if header.kind == kind::TRACING_DATA && size <= MOST_TRACING_DATA {
            payload.read_to_end(Arc::make_mut(metadata).features.replace(feature::TRACING_DATA))? as u64
        } else {
            io::copy(&mut payload, &mut io::sink())?
        };
        self.offset += taken - in_chunk as u64;
        if taken < size {
            damage.note(format!("the data of the record at offset {record_offset:#x} is cut"));
        }
        Ok(in_chunk)
    }

    fn begin_inflating(
        &mut self,
        chunk: &Chunk,
        record: Range<usize>,
        header: Header,
        swapped: bool,
        damage: &mut Damage,
    ) {
        self.inflater.record_offset = chunk.file_offset(record.start as u32);
        let mut body = Cursor::with_order(&chunk.bytes[record.start + HEADER_SIZE..record.end], swapped);
        let data = if header.kind == kind::COMPRESSED {
            Some(body.rest())
        } else {
            body.u64().and_then(|size| body.take(size))
        };
        match data {
            Some(data) => self.inflater.begin(data),
            None => self.give_up_inflating(io::Error::other("its size is wrong"), damage),
        }
    }

    /// Adds the next of the records that a compressed one holds to the end of the chunk.
    fn inflate_more(&mut self, chunk: &mut Chunk, metadata: &Metadata, damage: &mut Damage) {
        let swapped = metadata.features.swapped;
        let mut position = chunk.filled;
        let mut outcome = self.inflater.step(chunk);
        while let Some(header) = Header::parse(Cursor::with_order(&chunk.bytes[position..chunk.filled], swapped)) {
            if !is_plausible(header) {
                outcome = outcome.and(Err(io::Error::other("what it holds is not records")));
            }
            if outcome.is_err() || position + header.size > chunk.filled {
                break;
            }
            if !matches!(header.kind, kind::SAMPLE | kind::CALLCHAIN_DEFERRED) {
                self.inflated_sideband += header.size as u64;
            }
            accept(chunk, position..position + header.size, header, metadata);
            position += header.size;
        }
        match outcome {
            Ok(()) => {
                self.inflater.unfinished.put(&chunk.bytes[position..chunk.filled]);
                self.inflater.is_broken = false;
            }
            Err(error) => self.give_up_inflating(error, damage),
        }
        chunk.filled = position;
    }

    fn give_up_inflating(&mut self, error: io::Error, damage: &mut Damage) {
        if !self.inflater.is_broken {
            let offset = self.inflater.record_offset;
            damage.note(format!(
                "the compressed record at offset {offset:#x} is damaged ({error}): skipped it, and those that depend on it"
            ));
        }
        self.inflater = Inflater::default();
        self.inflater.is_broken = true;
    }

    /// Notes what is wrong with the way the stream ended, once.
    fn report_end(&mut self, damage: &mut Damage) {
        let end = self.offset + self.carried.len() as u64;
        if let Some(since) = self.damaged_since.take() {
            damage.note(format!("damage at offset {since:#x}: skipped the last {} bytes", end - since));
        } else if std::mem::take(&mut self.has_known_size) && self.input.limit() > 0 {
            damage.note(format!(
                "the file is cut at offset {end:#x}: {} bytes of records are missing",
                self.input.limit()
            ));
        } else if !self.carried.is_empty() || !self.inflater.unfinished.is_empty() {
            let skipped = self.carried.len() + self.inflater.unfinished.len();
            damage.note(format!("the record at offset {:#x} is cut: skipped {skipped} bytes", self.offset));
        }
        self.carried.clear();
        self.inflater.unfinished.clear();
    }
}

/// Lists a record in its chunk, in native byte order.
#[inline]
fn accept(chunk: &mut Chunk, record: Range<usize>, header: Header, metadata: &Metadata) {
    chunk.starts.push(record.start as u32);
    if metadata.features.swapped {
        swap::to_native(&mut chunk.bytes[record], header, metadata);
    }
}
