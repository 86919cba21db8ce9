//! The compression of pprof and of requests.

use std::io::Read;

/// How a compressed file starts.
pub(crate) const MAGIC: &[u8] = b"\x1f\x8b";

/// Compresses quickly.
pub fn gzip(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut compressed = Vec::new();
    flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()).read_to_end(&mut compressed)?;
    Ok(compressed)
}

pub(crate) fn inflating(bytes: &[u8]) -> impl Read {
    flate2::read::MultiGzDecoder::new(bytes)
}
