//! Reads the record of a jitdump file that has a function's lines.

use super::JitName;
use super::lines::LineStart;
use crate::source::SourceLine;
use oxperf_base::Address;
use std::sync::Arc;
use zerocopy::FromBytes;

/// V8 adds the size of an ELF header to the address of each line, since `perf inject` puts one before the code.
const SHIFT_OF_V8: u64 = 64;
/// A record is filled up to a multiple of this.
const ALIGNMENT: usize = 8;

/// The lines of the function that is loaded next follow.
#[derive(FromBytes)]
#[repr(C)]
struct LineTableHeader {
    _address: u64,
    count: u64,
}

/// The source file's path follows.
#[derive(FromBytes)]
#[repr(C)]
struct LineEntry {
    address: u64,
    line: u32,
    _discriminator: u32,
}

/// Those of the function at `start`, which is called `name`.
pub(super) fn read_lines(body: &[u8], start: Address, name: &str, is_of_v8: bool) -> Option<Vec<LineStart>> {
    let up_to_zero = |bytes: &[u8]| {
        let length = memchr::memchr(0, bytes)?;
        Some((String::from_utf8_lossy(&bytes[..length]).into(), length))
    };
    if !is_of_v8 {
        return Some(read_entries(body, start, up_to_zero)?.0);
    }
    let start = start.plus(SHIFT_OF_V8);
    let is_whole = |(_, rest): &(_, usize)| *rest < ALIGNMENT;
    let is_text =
        |(path, _): &(Arc<str>, usize)| !path.contains(|letter: char| letter.is_control() || letter == '\u{fffd}');
    // Node 20 writes as many bytes of other memory in the place of the path.
    let as_long_as_own = || {
        let own = JitName::parse(name).source?.path;
        let path_in = |bytes: &[u8]| (bytes.get(own.len()) == Some(&0)).then(|| (own.clone(), own.len()));
        read_entries(body, start, path_in).filter(is_whole)
    };
    let as_written = read_entries(body, start, |bytes| up_to_zero(bytes).filter(is_text)).filter(is_whole);
    Some(as_written.or_else(as_long_as_own)?.0)
}

/// `path_in` gives the path that some bytes start with, and its length. Also gives how many bytes are left.
fn read_entries(
    body: &[u8],
    start: Address,
    path_in: impl Fn(&[u8]) -> Option<(Arc<str>, usize)>,
) -> Option<(Vec<LineStart>, usize)> {
    let (table, mut rest) = LineTableHeader::read_from_prefix(body).ok()?;
    let mut lines = Vec::new();
    for _ in 0..table.count {
        let (entry, after_entry) = LineEntry::read_from_prefix(rest).ok()?;
        let (path, length) = path_in(after_entry)?;
        if let Some(offset) = entry.address.checked_sub(start.0) {
            lines.push(LineStart { offset, source: SourceLine { path, line: entry.line } });
        }
        rest = after_entry.get(length + 1..)?;
    }
    Some((lines, rest.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lines 1 and 2, at 0x1040 and 0x1050.
    fn lines(path: &[u8], is_of_v8: bool) -> Option<Vec<String>> {
        let entry = |address: u64, line: u64| [&address.to_ne_bytes(), &line.to_le_bytes(), path, b"\0"].concat();
        let body = [[0, 2].map(u64::to_ne_bytes).concat(), entry(0x1040, 1), entry(0x1050, 2)].concat();
        let lines = read_lines(&body, Address(0x1000), "JS:*f /a.js:1:1", is_of_v8)?;
        Some(lines.iter().map(|line| format!("{} {}:{}", line.offset, line.source.path, line.source.line)).collect())
    }

    #[test]
    fn only_the_addresses_of_v8_are_shifted() {
        assert_eq!(lines(b"/other.js", false).unwrap(), ["64 /other.js:1", "80 /other.js:2"]);
        assert_eq!(lines(b"/other.js", true).unwrap(), ["0 /other.js:1", "16 /other.js:2"]);
    }

    #[test]
    fn other_memory_in_the_place_of_a_path_is_the_functions_own_only_if_it_is_as_long() {
        assert_eq!(lines(b"\x93&\0\0x", true).unwrap(), ["0 /a.js:1", "16 /a.js:2"]);
        assert_eq!(lines(b"\x93&\x01\x02xyzw", true), None);
    }
}
