//! The compression of pprof and of requests.

use flate2::write::GzEncoder;
use std::io::{Read, Write};

/// How a compressed file starts.
pub(crate) const MAGIC: &[u8] = b"\x1f\x8b";

/// Compresses quickly what is written to it, until its `finish`.
pub fn compressing<W: Write>(out: W) -> GzEncoder<W> {
    GzEncoder::new(out, flate2::Compression::fast())
}

/// The same all at once.
pub fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut out = compressing(Vec::new());
    out.write_all(bytes)?;
    out.finish()
}

pub(crate) fn inflating(bytes: &[u8]) -> impl Read {
    flate2::read::MultiGzDecoder::new(bytes)
}
