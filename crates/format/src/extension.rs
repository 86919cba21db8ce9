//! The header features that oxperf adds. `docs/file-format.md` gives their layouts.

use crate::bytes::{Cursor, Put};
use crate::features::{Features, feature};
use oxperf_base::StackCounts;
use std::io::{self, Read, Write};

/// The first byte of a file's noted identity, when a build id follows.
pub const NOTED_BUILD_ID: u8 = b'B';
/// The first byte of a file's noted identity, when a fingerprint of its contents follows.
pub const NOTED_FINGERPRINT: u8 = b'F';

/// Keys, each with its value.
pub type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

const ZSTD_LEVEL: i32 = 3;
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
        Some(decompress(input.rest()).map_err(|_| "is damaged"))
    }

    /// Stores `contents` compressed, with a version and a checksum.
    pub fn set_extension(&mut self, feature: u8, contents: &[u8]) -> io::Result<()> {
        let mut encoder = zstd::Encoder::new(self.replace(feature).put_u32(VERSION), ZSTD_LEVEL)?;
        encoder.include_checksum(true)?;
        encoder.write_all(contents)?;
        encoder.finish()?;
        Ok(())
    }

    /// An extension that is a list of keys with values.
    pub fn pairs(&self, feature: u8) -> Option<Result<Pairs, &'static str>> {
        Some(self.extension(feature)?.and_then(|contents| {
            let mut input = Cursor::with_order(&contents, self.swapped);
            input.list(|input| Some((input.blob()?.to_vec(), input.blob()?.to_vec()))).ok_or("is damaged")
        }))
    }

    /// The counterpart of [`Self::pairs`]. An empty list changes nothing.
    pub fn set_pairs(&mut self, feature: u8, pairs: &Pairs) -> io::Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        let mut contents = Vec::new();
        contents.put_u32(pairs.len() as u32);
        for (key, value) in pairs {
            contents.put_blob(key).put_blob(value);
        }
        self.set_extension(feature, &contents)
    }

    /// How the stacks that were unwound while recording turned out.
    pub fn unwinding(&self) -> Option<StackCounts> {
        let contents = self.extension(feature::UNWINDING)?.ok()?;
        let mut input = Cursor::with_order(&contents, self.swapped);
        Some(StackCounts {
            whole: input.u64()?,
            joined: input.u64()?,
            cut: input.u64()?,
            broken: input.u64()?,
            skipped: input.u64()?,
        })
    }

    /// The counterpart of [`Self::unwinding`].
    pub fn set_unwinding(&mut self, counts: StackCounts) -> io::Result<()> {
        let StackCounts { whole, joined, cut, broken, skipped } = counts;
        self.set_extension(feature::UNWINDING, Vec::new().put_words(&[whole, joined, cut, broken, skipped]))
    }
}

fn decompress(frame: &[u8]) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    zstd::Decoder::with_buffer(frame)?.single_frame().take(LARGEST).read_to_end(&mut contents)?;
    Ok(contents)
}
