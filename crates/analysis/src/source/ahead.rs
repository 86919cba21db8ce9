//! Has workers read and scan the blocks of a file side by side, outside the one sequential step.

use super::scan::{Scanned, Scanner};
use oxperf_format::read::Blocks;
use std::collections::BTreeMap;

/// How many blocks past the one that is needed may be asked for. If that one is still missing, its worker has lost
/// its CPU, and it is read again.
const MOST_AHEAD: u64 = 32;

/// A block that a worker is to read.
pub(crate) struct BlockRequest {
    blocks: Blocks,
    number: u64,
    scanner: Scanner,
}

/// What came of that.
pub(crate) struct Block {
    number: u64,
    scanner: Scanner,
    /// `None` once it has been looked at. What is then left of it, only the stream can make sense of.
    scanned: Option<Scanned>,
}

impl BlockRequest {
    pub fn read(self) -> Block {
        let Self { blocks, number, scanner } = self;
        Block { number, scanned: Some(scanner.scan(blocks.read(number))), scanner }
    }
}

#[derive(Default)]
pub(super) struct ReadAhead {
    /// The first block that nobody was asked for.
    unrequested: u64,
    arrived: BTreeMap<u64, Block>,
}

impl ReadAhead {
    /// `None` if block `needed` has arrived, or there is no other to read while waiting for it.
    pub fn request(&mut self, needed: u64, blocks: &Blocks, scanner: Scanner) -> Option<BlockRequest> {
        let number = self.unrequested.max(needed);
        if self.arrived.contains_key(&needed) || number >= blocks.count().min(needed + MOST_AHEAD) {
            return None;
        }
        self.unrequested = number + 1;
        Some(BlockRequest { blocks: blocks.clone(), number, scanner })
    }

    pub fn deliver(&mut self, block: Block) {
        self.arrived.insert(block.number, block);
    }

    /// The records from `offset` to the end of block `needed`, if they are plain. It does not matter who reads them:
    /// where chunks end must not depend on that, or the place of a record that comes late would.
    pub fn take(&mut self, needed: u64, offset: u64, blocks: &Blocks, scanner: &Scanner) -> Option<Scanned> {
        while let Some(passed) = self.arrived.first_entry().filter(|first| *first.key() < needed) {
            passed.remove();
        }
        let read = || BlockRequest { blocks: blocks.clone(), number: needed, scanner: scanner.clone() }.read();
        let block = self.arrived.entry(needed).or_insert_with(read);
        let mut scanned = block.scanned.take()?;
        if scanned.chunk.first_offset() != Some(offset) || !block.scanner.is_same(scanner) {
            blocks.begin_at(&mut scanned.chunk, offset)?;
            scanned = scanner.scan(scanned.chunk);
        }
        Some(Scanned { is_block: true, ..scanned })
    }
}
