//! Packs records into the kind of compressed record that perf 6.1 knows.

use crate::bytes::Put;
use crate::features::{Features, feature};
use crate::record::{HEADER_SIZE, kind};
use std::io::{self, Write};
use zstd::stream::write::Encoder;

/// Even incompressible input of this size fits into one record.
const PIECE: usize = 63 << 10;

/// One zstd stream, which runs through all of a recording's compressed records.
pub struct Deflater {
    encoder: Encoder<'static, Vec<u8>>,
    level: i32,
    bytes_in: u64,
    bytes_out: u64,
}

impl Deflater {
    pub fn new(level: i32) -> io::Result<Self> {
        Ok(Self { encoder: Encoder::new(Vec::new(), level)?, level, bytes_in: 0, bytes_out: 0 })
    }

    /// Flushes after each piece, so that every record that reaches the disk can be decompressed.
    pub fn deflate(&mut self, records: &[u8]) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        for piece in records.chunks(PIECE) {
            self.encoder.write_all(piece)?;
            self.encoder.flush()?;
            let packed = self.encoder.get_mut();
            out.put_u32(kind::COMPRESSED).put_u16(0).put_u16((HEADER_SIZE + packed.len()) as u16).append(packed);
        }
        self.bytes_in += records.len() as u64;
        self.bytes_out += out.len() as u64;
        Ok(out)
    }

    /// The bytes before and after compression.
    pub fn totals(&self) -> (u64, u64) {
        (self.bytes_in, self.bytes_out)
    }

    /// Sets the feature that tells a reader to decompress.
    pub fn describe(&self, features: &mut Features) {
        const VERSION: u32 = 0;
        const ZSTD: u32 = 1;
        // perf decompresses each record into a buffer of this size, after the unfinished record before it.
        const BUFFER_SIZE: u32 = 256 << 10;
        let ratio = (self.bytes_in / self.bytes_out.max(1)) as u32;
        let section = features.replace(feature::COMPRESSED);
        section.put_u32(VERSION).put_u32(ZSTD).put_u32(self.level as u32).put_u32(ratio).put_u32(BUFFER_SIZE);
    }
}
