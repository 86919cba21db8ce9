//! The one zstd stream that runs through all of a recording's compressed records.

use super::chunk::Chunk;
use std::io;
use zstd::stream::raw::{Decoder, Operation};

/// The most that one compressed record may hold. perf's hold no more than one ring.
const MOST_INFLATED: usize = 256 << 20;

#[derive(Default)]
pub(super) struct Inflater {
    decoder: Option<Decoder<'static>>,
    /// The start of a record that the next compressed record completes.
    pub unfinished: Vec<u8>,
    /// After an error the stream's state is gone, and only a new frame can restore it.
    pub is_broken: bool,
}

impl Inflater {
    /// Appends the unfinished record and all that `input` holds to the chunk.
    pub fn inflate(&mut self, mut input: &[u8], chunk: &mut Chunk) -> io::Result<()> {
        const STEP: usize = 128 << 10;
        let mut decoder = self.decoder.take().map_or_else(Decoder::new, Ok)?;
        let limit = chunk.filled + MOST_INFLATED;
        chunk.push(&std::mem::take(&mut self.unfinished));
        loop {
            let status = decoder.run_on_buffers(input, chunk.spare(STEP))?;
            chunk.filled += status.bytes_written;
            input = &input[status.bytes_read..];
            if chunk.filled > limit {
                return Err(io::Error::other(format!("it holds more than the limit of {} MiB", MOST_INFLATED >> 20)));
            }
            if input.is_empty() && status.bytes_written < STEP {
                self.decoder = Some(decoder);
                return Ok(());
            }
        }
    }
}
