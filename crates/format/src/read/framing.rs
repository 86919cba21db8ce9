//! Where records start and end, as far as their headers show.

use crate::bytes::Cursor;
use crate::record::{HEADER_SIZE, Header, kind};
use std::ops::Range;

/// simpleperf numbers its own records from here, and keeps the upper half of their size in `misc`.
const SIMPLEPERF_KINDS: Range<u32> = 32768..32832;

/// The bytes that follow a record without being counted in its size.
pub fn payload_size(header: Header, mut body: Cursor) -> u64 {
    match header.kind {
        kind::AUXTRACE => body.u64().unwrap_or(0),
        kind::TRACING_DATA => body.u32().unwrap_or(0).into(),
        kind if SIMPLEPERF_KINDS.contains(&kind) => u64::from(header.misc) << 16,
        _ => 0,
    }
}

/// Leaves room for types that are not invented yet. The kernel's records are always whole words.
#[inline]
pub fn is_plausible(header: Header) -> bool {
    header.size >= HEADER_SIZE
        && match header.kind {
            1..kind::ATTR => header.size.is_multiple_of(4),
            kind::ATTR..256 => true,
            kind => SIMPLEPERF_KINDS.contains(&kind),
        }
}

/// How a search for the end of some damage came out.
pub enum Search {
    FoundAt(usize),
    /// From here on, only more bytes can tell.
    NoneBefore(usize),
}

/// Looks for the first of several known records in a row. `is_last` says that no bytes follow these.
pub fn find_sound_record(bytes: &[u8], swapped: bool, is_last: bool) -> Search {
    const IN_A_ROW: usize = 4;
    'candidates: for start in 0..bytes.len() {
        let mut position = start;
        for found in 0..IN_A_ROW {
            match bytes.get(position..).and_then(|rest| Header::parse(Cursor::with_order(rest, swapped))) {
                Some(header) if is_plausible(header) && kind::name(header.kind).is_some() => position += header.size,
                None if !is_last => return Search::NoneBefore(start),
                None if found > 0 && position == bytes.len() => break,
                _ => continue 'candidates,
            }
        }
        return Search::FoundAt(start);
    }
    Search::NoneBefore(bytes.len())
}
