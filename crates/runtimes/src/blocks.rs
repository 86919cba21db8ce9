//! Reads a process in blocks, so that the many small reads of one look at a thread cost few system calls.

use crate::Memory;
use foldhash::HashMap;
use oxperf_base::Address;
use std::cell::RefCell;
use std::collections::hash_map::Entry;

/// It divides every size of page, so a block can be read if any of it can.
const BLOCK_SIZE: usize = 512;

/// Each block is read once, and then stays as it was.
pub struct Blocks<'a> {
    memory: &'a dyn Memory,
    held: RefCell<Held>,
}

#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    /// By their addresses.
    blocks: HashMap<Address, Block>,
}

impl Held {
    fn contents(&self, address: Address) -> Option<&[u8]> {
        Some(&self.bytes[self.blocks.get(&address)?.start..][..BLOCK_SIZE])
    }
}

struct Block {
    /// In `bytes`.
    start: usize,
    is_used: bool,
}

fn block_of(address: Address) -> Address {
    address.minus(address.0 % BLOCK_SIZE as u64)
}

impl<'a> Blocks<'a> {
    /// Reads the `expected` blocks at once. Others are read as they are needed.
    pub fn new(memory: &'a dyn Memory, expected: &[Address]) -> Self {
        let held = memory.read_each(expected, BLOCK_SIZE).map(|bytes| {
            let block =
                |(index, address): (usize, &Address)| (*address, Block { start: index * BLOCK_SIZE, is_used: false });
            Held { bytes, blocks: expected.iter().enumerate().map(block).collect() }
        });
        Self { memory, held: RefCell::new(held.unwrap_or_default()) }
    }

    /// Whether the blocks around some addresses, which it has read, are still the same in the process.
    pub fn are_current(&self, addresses: &[Address]) -> bool {
        let blocks = Vec::from_iter(addresses.iter().map(|address| block_of(*address)));
        let Some(now) = self.memory.read_each(&blocks, BLOCK_SIZE) else { return false };
        let held = self.held.borrow();
        blocks.iter().zip(now.chunks(BLOCK_SIZE)).all(|(block, now)| held.contents(*block) == Some(now))
    }

    /// Those that were needed so far, and so will most likely be again, in order.
    pub fn used(&self) -> Vec<Address> {
        let held = self.held.borrow();
        let mut used =
            Vec::from_iter(held.blocks.iter().filter(|(_, block)| block.is_used).map(|(address, _)| *address));
        used.sort_unstable();
        used
    }
}

impl Memory for Blocks<'_> {
    fn read(&self, mut address: Address, mut out: &mut [u8]) -> Option<()> {
        let Held { bytes, blocks } = &mut *self.held.borrow_mut();
        while !out.is_empty() {
            let first = block_of(address);
            let within = address.bytes_from(first) as usize;
            let block = match blocks.entry(first) {
                Entry::Occupied(held) => held.into_mut(),
                Entry::Vacant(place) => {
                    let start = bytes.len();
                    bytes.extend(self.memory.bytes(first, BLOCK_SIZE)?);
                    place.insert(Block { start, is_used: false })
                }
            };
            block.is_used = true;
            let piece = out.split_off_mut(..out.len().min(BLOCK_SIZE - within))?;
            piece.copy_from_slice(&bytes[block.start + within..][..piece.len()]);
            address = address.plus(piece.len() as u64);
        }
        Some(())
    }
}

/// A look at a process for one sample, in which the fields of an object and of its neighbours cost one read.
pub struct Glance<'a>(Blocks<'a>);

impl<'a> Glance<'a> {
    /// It has read nothing yet.
    pub fn at(memory: &'a dyn Memory) -> Self {
        Self(Blocks { memory, held: RefCell::default() })
    }
}

impl Memory for Glance<'_> {
    fn read(&self, address: Address, out: &mut [u8]) -> Option<()> {
        const LARGEST_FIELDS: usize = 64;
        if out.len() <= LARGEST_FIELDS { self.0.read(address, out) } else { self.0.memory.read(address, out) }
    }

    fn read_each(&self, addresses: &[Address], size: usize) -> Option<Vec<u8>> {
        self.0.memory.read_each(addresses, size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::BuiltMemory;

    #[test]
    fn a_read_may_span_blocks_and_only_those_that_were_needed_are_expected_again() {
        let mut memory = BuiltMemory::default();
        memory.put(0x11fc, b"abcdefgh");
        let blocks = Blocks::new(&memory, &[Address(0x1000), Address(0x1800)]);
        assert_eq!(blocks.bytes(Address(0x11fc), 8).unwrap(), b"abcdefgh");
        assert_eq!(blocks.word(Address(0x1ffc)), None);
        assert_eq!(blocks.used(), [0x1000, 0x1200, 0x1e00].map(Address));
    }

    #[test]
    fn a_glance_reads_neighbouring_fields_once_and_anything_large_in_one_piece() {
        struct Counted(BuiltMemory, RefCell<Vec<usize>>);
        impl Memory for Counted {
            fn read(&self, address: Address, out: &mut [u8]) -> Option<()> {
                self.1.borrow_mut().push(out.len());
                self.0.read(address, out)
            }
        }
        let mut memory = Counted(BuiltMemory::default(), RefCell::default());
        memory.0.put_words(0x1000, &[7, 8]);
        let glance = Glance::at(&memory);
        assert_eq!([0x1000, 0x1008, 0x2000].map(|address| glance.word(Address(address))), [Some(7), Some(8), None]);
        assert_eq!(glance.bytes(Address(0x1008), 2000).unwrap()[0], 8);
        assert_eq!(memory.1.take(), [BLOCK_SIZE, BLOCK_SIZE, 2000]);
    }

    #[test]
    fn an_expected_block_that_has_gone_costs_no_other() {
        let mut memory = BuiltMemory::default();
        memory.put_words(0x1000, &[7]);
        assert_eq!(Blocks::new(&memory, &[Address(0x9000), Address(0x1000)]).word(Address(0x1000)), Some(7));
    }
}
