//! The header features that oxperf adds. `docs/file-format.md` gives their layouts.

use crate::bytes::{Cursor, Put};
use crate::features::{Features, feature};
use oxperf_base::StackCounts;
use std::io::Read;

/// The first byte of a file's noted identity says what follows.
pub const NOTED_BUILD_ID: u8 = b'B';
pub const NOTED_FINGERPRINT: u8 = b'F';

const VERSION: u32 = 1;
/// The most that one extension may hold once it is decompressed.
const LARGEST: u64 = 1 << 30;

impl Features {
    /// The contents of an extension: `Some(Err)` says why those of one that is present cannot be read.
    pub fn extension(&self, feature: u8) -> Option<Result<Vec<u8>, &'static str>> {
        let mut input = self.get(feature)?;
        if input.u32() != Some(VERSION) {
            return Some(Err("is damaged, or was written by a later oxperf"));
        }
        let mut contents = Vec::new();
        let decoder = zstd::Decoder::with_buffer(input.rest()).map(zstd::Decoder::single_frame);
        let outcome = decoder.and_then(|decoder| decoder.take(LARGEST).read_to_end(&mut contents));
        Some(outcome.map(|_| contents).map_err(|_| "is damaged"))
    }

    pub fn set_extension(&mut self, feature: u8, contents: &[u8]) -> std::io::Result<()> {
        let mut encoder = zstd::Encoder::new(self.replace(feature).put_u32(VERSION), 3)?;
        encoder.include_checksum(true)?;
        std::io::Write::write_all(&mut encoder, contents)?;
        encoder.finish().map(drop)
    }

    /// An extension that is a list of keys with values.
    pub fn pairs(&self, feature: u8) -> Option<Result<Pairs, &'static str>> {
        Some(self.extension(feature)?.and_then(|contents| {
            let mut input = Cursor::with_order(&contents, self.swapped);
            input.list(|input| Some((input.blob()?.to_vec(), input.blob()?.to_vec()))).ok_or("is damaged")
        }))
    }

    pub fn set_pairs(&mut self, feature: u8, pairs: &Pairs) -> std::io::Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        let mut contents = Vec::new();
        contents.put_u32(pairs.len() as u32);
        pairs.iter().for_each(|(key, value)| _ = contents.put_blob(key).put_blob(value));
        self.set_extension(feature, &contents)
    }

    /// How the stacks that were unwound while recording turned out.
    pub fn unwinding(&self) -> Option<StackCounts> {
        let contents = self.extension(feature::UNWINDING)?.ok()?;
        let mut input = Cursor::with_order(&contents, self.swapped);
        let (whole, joined, cut, broken) = (input.u64()?, input.u64()?, input.u64()?, input.u64()?);
        Some(StackCounts { whole, joined, cut, broken, skipped: input.u64()? })
    }

    pub fn set_unwinding(&mut self, counts: StackCounts) -> std::io::Result<()> {
        let StackCounts { whole, joined, cut, broken, skipped } = counts;
        self.set_extension(feature::UNWINDING, Vec::new().put_words(&[whole, joined, cut, broken, skipped]))
    }
}

pub type Pairs = Vec<(Vec<u8>, Vec<u8>)>;
