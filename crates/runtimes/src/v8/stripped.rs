//! Where the builtins are in a file that has no symbols for them, as distributions build it.
//!
//! They are the only large stretch of its code without rules for unwinding, so the index of those rules shows them.

use crate::{Fields, Image, Memory};
use oxperf_base::Address;
use std::ops::Range;

/// Where the linker puts the header of a library or a relocatable program, and that of any other program.
const HEADER_ADDRESSES: [u64; 2] = [0, 0x40_0000];
const PROGRAM_HEADER_SIZE: usize = 56;
const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
/// The version and the encodings of an `.eh_frame_hdr` whose entries are pairs of 32-bit offsets from its start.
const INDEX_FORMAT: &[u8] = &[1, 0x1b, 0x03, 0x3b];
const INDEX_HEADER_SIZE: usize = 12;
/// Where an entry of `.eh_frame` has the size of its function.
const FUNCTION_SIZE: u64 = 12;
const PLAUSIBLE_SIZES: Range<u64> = 1 << 20..8 << 20;

/// From the end of the function before them to the start of the one after them.
pub fn find_builtins(image: &Image, memory: &dyn Memory) -> Option<Range<Address>> {
    let (start, index) = unwinding_index(image, memory)?;
    let entries = index.strip_prefix(INDEX_FORMAT).and(index.get(INDEX_HEADER_SIZE..))?.as_chunks::<8>().0;
    let address = |entry: &[u8; 8], field| Some(start.plus(entry.u32_at(field)? as i32 as u64));
    let gap = |pair: &&[[u8; 8]]| Some(address(&pair[1], 0)?.bytes_from(address(&pair[0], 0)?));
    let [before, after] = entries.windows(2).max_by_key(gap)? else { return None };
    let size_before = memory.u32(address(before, 4)?.plus(FUNCTION_SIZE))?;
    let builtins = address(before, 0)?.plus(size_before.into())..address(after, 0)?;
    PLAUSIBLE_SIZES.contains(&builtins.end.bytes_from(builtins.start)).then_some(builtins)
}

fn unwinding_index(image: &Image, memory: &dyn Memory) -> Option<(Address, Vec<u8>)> {
    let (start, header) = HEADER_ADDRESSES.iter().find_map(|address| {
        let start = Address(*address).plus(image.bias);
        Some((start, memory.bytes(start, 64).filter(|header| header.starts_with(b"\x7fELF"))?))
    })?;
    let segments =
        memory.bytes(start.plus(header.word_at(32)?), usize::from(header.u16_at(56)?) * PROGRAM_HEADER_SIZE)?;
    let segment = segments.chunks(PROGRAM_HEADER_SIZE).find(|segment| segment.u32_at(0) == Some(PT_GNU_EH_FRAME))?;
    let index = Address(segment.word_at(16)?).plus(image.bias);
    Some((index, memory.bytes(index, segment.word_at(40)? as usize)?))
}
