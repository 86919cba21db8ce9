//! The line of each instruction: a list of lines, and a bit for each instruction that says whether the next one starts
//! there.

use crate::{Fields, Memory};
use oxperf_base::Address;

/// A line, a node and flags.
const ENTRY_SIZE: usize = 12;
/// The first instructions have their counts stored whole: nine of seven bits to a word.
const DIRECT: usize = 54;
const DIRECT_SIZE: usize = 48;
/// A block of the others has the count before it, a word that we do not need, and its bits.
const BLOCK_SIZE: usize = 80;
const BITS_AT: usize = 16;
const BLOCK_BITS: usize = 512;

pub struct LineTable {
    entries: Vec<u8>,
    index: Vec<u8>,
}

impl LineTable {
    /// `fields` are those of a body from its pointer to the lines on. It has `length` words of instructions.
    pub fn read(fields: &[u8], length: usize, memory: &dyn Memory) -> Option<Self> {
        let count = fields.u32_at(16)? as usize;
        let entries = memory.bytes(Address(fields.word_at(0)?), count * ENTRY_SIZE)?;
        let size = match length.checked_sub(DIRECT) {
            Some(further @ 1..) => DIRECT_SIZE + further.div_ceil(BLOCK_BITS) * BLOCK_SIZE,
            _ => length.div_ceil(9) * 8,
        };
        let index = if count > 1 { memory.bytes(fields.pointer_at(24)?, size)? } else { Vec::new() };
        Some(Self { entries, index })
    }

    /// `position` counts words.
    pub fn line_at(&self, position: usize) -> Option<u32> {
        let started = if self.index.is_empty() { 1 } else { self.started_by(position)? };
        self.entries.u32_at(started.checked_sub(1)? * ENTRY_SIZE)
    }

    fn started_by(&self, position: usize) -> Option<usize> {
        let Some(further) = position.checked_sub(DIRECT) else {
            return Some((self.index.word_at(position / 9 * 8)? >> (position % 9 * 7) & 0x7f) as usize);
        };
        let block = self.index.get(DIRECT_SIZE + further / BLOCK_BITS * BLOCK_SIZE..)?;
        let (whole_words, last_bit) = (further % BLOCK_BITS / 64, further % 64);
        let mut count = block.u32_at(0)? as usize;
        for index in 0..=whole_words {
            let unwanted = if index == whole_words { 63 - last_bit } else { 0 };
            count += (block.word_at(BITS_AT + 8 * index)? << unwanted).count_ones() as usize;
        }
        Some(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::BuiltMemory;

    #[test]
    fn lines_are_counted_directly_at_first_and_then_by_blocks_of_bits() {
        let mut memory = BuiltMemory::default();
        for (index, line) in (0..).zip([10, 11, 12, 13, 14]) {
            memory.put(0x1000 + 12 * index, &[line]);
        }
        // They start at 0, 1, 55, 54 + 64 and 54 + 512 + 2.
        memory.put_words(0x2000, &[1 | 2 << 7]).put_words(0x2030, &[2, 0, 0b10, 1]).put_words(0x2080, &[4, 0, 0b100]);
        let fields = [0x1000u64, 0, 5, 0x2000].map(u64::to_le_bytes).concat();
        let table = LineTable::read(&fields, 600, &memory).unwrap();
        let lines = [0, 1, 54, 55, 117, 118, 567, 568].map(|position| table.line_at(position).unwrap());
        assert_eq!(lines, [10, 11, 11, 12, 12, 13, 13, 14]);
        assert_eq!(table.line_at(5000), None);
    }
}
