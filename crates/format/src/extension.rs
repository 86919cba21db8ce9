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
const LARGEST: usize = 1 << 30;
/// Any extension may hold this much.
const ALWAYS_ALLOWED: usize = 8 << 20;
/// Beyond that, it holds at most this many times its stored size. Names shrink to about a tenth.
const MOST_GROWTH: usize = 256;
/// Any list may have this many pairs, and one more for each stored byte: keys differ, so none takes less than that.
const PAIRS_ALWAYS_ALLOWED: usize = 16 << 10;

const DAMAGED: &str = "is damaged";
const TOO_LARGE: &str = "claims to hold far more than its size allows, and is skipped";

impl Features {
    /// The contents of an extension: `Some(Err)` says why those of one that is present cannot be read.
    pub fn extension(&self, feature: u8) -> Option<Result<Vec<u8>, &'static str>> {
        let mut input = self.get(feature)?;
        if input.u32() != Some(VERSION) {
            return Some(Err("is damaged, or was written by a later oxperf"));
        }
        Some(decompress(input.rest()))
    }

    /// Stores `contents` compressed, with a version and a checksum.
    pub fn set_extension(&mut self, feature: u8, contents: &[u8]) -> io::Result<()> {
        let mut encoder = zstd::Encoder::new(self.replace(feature).put_u32(VERSION), ZSTD_LEVEL)?;
        encoder.include_checksum(true)?;
        encoder.write_all(contents)?;
        encoder.finish()?;
        self.pad(feature, contents.len().saturating_sub(ALWAYS_ALLOWED).div_ceil(MOST_GROWTH));
        Ok(())
    }

    /// Has an extension take at least `size` bytes after its version, so that no reader refuses it for packing too
    /// well.
    fn pad(&mut self, feature: u8, size: usize) {
        let section = self.sections.entry(feature).or_default();
        section.resize(section.len().max(size_of_val(&VERSION) + size), 0);
    }

    /// An extension that is a list of keys with values.
    pub fn pairs(&self, feature: u8) -> Option<Result<Pairs, &'static str>> {
        let most = PAIRS_ALWAYS_ALLOWED + self.get(feature)?.rest().len();
        Some(self.extension(feature)?.and_then(|contents| {
            let mut input = Cursor::with_order(&contents, self.swapped);
            let mut ahead = input;
            if ahead.u32().is_some_and(|count| count as usize > most) {
                return Err(TOO_LARGE);
            }
            input.list(|input| Some((input.blob()?.to_vec(), input.blob()?.to_vec()))).ok_or(DAMAGED)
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
        self.set_extension(feature, &contents)?;
        self.pad(feature, pairs.len().saturating_sub(PAIRS_ALWAYS_ALLOWED));
        Ok(())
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

fn decompress(frame: &[u8]) -> Result<Vec<u8>, &'static str> {
    let most = frame.len().saturating_mul(MOST_GROWTH).saturating_add(ALWAYS_ALLOWED).min(LARGEST);
    let mut contents = Vec::new();
    let decoder = zstd::Decoder::with_buffer(frame).map_err(|_| DAMAGED)?;
    decoder.single_frame().take(most as u64 + 1).read_to_end(&mut contents).map_err(|_| DAMAGED)?;
    if contents.len() > most { Err(TOO_LARGE) } else { Ok(contents) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As a writer would store it that knows of no limit.
    fn unpadded(contents: &[u8]) -> Features {
        let mut features = Features::default();
        features.replace(feature::JIT_FILES).put_u32(VERSION).put(&zstd::encode_all(contents, 1).unwrap());
        features
    }

    #[test]
    fn what_an_extension_may_hold_follows_its_stored_size() {
        let size_read = |size| unpadded(&vec![0; size]).extension(feature::JIT_FILES).unwrap().map(|read| read.len());
        assert_eq!(size_read(ALWAYS_ALLOWED), Ok(ALWAYS_ALLOWED));
        assert_eq!(size_read(ALWAYS_ALLOWED + (1 << 20)), Err(TOO_LARGE));
    }

    #[test]
    fn so_does_the_length_of_its_list() {
        let pairs_read = |count: usize| {
            let mut contents = Vec::new();
            contents.put_u32(count as u32).put(&vec![0; 8 * count]);
            unpadded(&contents).pairs(feature::JIT_FILES).unwrap().map(|pairs| pairs.len())
        };
        assert_eq!(pairs_read(PAIRS_ALWAYS_ALLOWED), Ok(PAIRS_ALWAYS_ALLOWED));
        assert_eq!(pairs_read(500_000), Err(TOO_LARGE));
    }

    #[test]
    fn whatever_we_write_is_read_back_however_well_it_packs() {
        let one_large = vec![(b"1.dump".to_vec(), vec![0; 2 * ALWAYS_ALLOWED])];
        for pairs in [one_large, vec![Default::default(); 100_000]] {
            let mut features = Features::default();
            features.set_pairs(feature::JIT_FILES, &pairs).unwrap();
            assert!(features.pairs(feature::JIT_FILES) == Some(Ok(pairs)));
        }
    }
}
