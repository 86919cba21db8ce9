//! The heap of one process: which of its blocks and pages are in which lot.

use super::HeapSettings;
use super::pages::{Pages, Piece, Use};
use super::slice::{Estimate, Kinship, Share, Slice};
use super::stacks::Stack;
use foldhash::HashMap;
use oxperf_analysis::heap::Holdings;
use oxperf_analysis::timeline::{Space, Task};
use oxperf_base::{Address, Nanos, Tid};
use oxperf_format::heap::{Message, MessageKind};
use std::ops::Range;
use std::sync::Arc;

/// What is needed to write a lot's samples long after it was allocated.
pub struct Label {
    pub kinship: Kinship,
    /// That of its first block.
    pub size: u64,
    pub thread_name: Arc<str>,
    /// A library may have been replaced since.
    pub space: Space,
    /// How many programs the process had started by then.
    pub program: u32,
}

/// What a thread is reallocating. Its address may be another block's already, and it is held until the call has worked.
enum Moving {
    Block(Address, Share),
    Pages(Vec<Piece>),
}

/// One message, with all that is needed to follow it.
pub struct Occasion<'a> {
    pub message: Message,
    pub time: Nanos,
    pub task: &'a Task,
    /// If it was picked.
    pub stack: Option<Stack>,
    pub settings: &'a HeapSettings,
    pub slice: &'a mut Slice,
}

impl Occasion<'_> {
    /// `None` where the kernel refuses the call.
    fn pages(&self) -> Option<Range<Address>> {
        let Message { address, length, .. } = self.message;
        let end = address.0.checked_add(length)?.checked_next_multiple_of(self.settings.page_size)?;
        address.0.is_multiple_of(self.settings.page_size).then_some(address..Address(end))
    }
}

#[derive(Default)]
pub struct Heap {
    pub holdings: Holdings<Label>,
    /// How many programs the process has started.
    pub program: u32,
    blocks: HashMap<Address, Share>,
    pages: Pages,
    moving: HashMap<Tid, Moving>,
}

impl Heap {
    /// A child accounts only for what it allocates itself, or a shell would count its own heap with every command.
    pub fn forked(&self) -> Self {
        Self { pages: self.pages.inherited(), ..Self::default() }
    }

    /// After an exec only the peak is left.
    pub fn replaced(mut self) -> Self {
        self.holdings.release_all();
        Self { holdings: self.holdings, program: self.program.wrapping_add(1), ..Self::default() }
    }

    pub fn follow(&mut self, occasion: &mut Occasion) {
        let (address, tid) = (occasion.message.address, occasion.task.tid);
        match occasion.message.kind {
            MessageKind::Allocated => {
                // Only a `free` that we do not see, such as that of a whole arena, leaves one there.
                self.free_block(occasion);
                let share = self.allocate(occasion.message.length, occasion);
                self.blocks.extend(share.map(|share| (address, share)));
            }
            MessageKind::Freed => self.free_block(occasion),
            MessageKind::Moving => {
                self.moving.extend(self.blocks.remove(&address).map(|share| (tid, Moving::Block(address, share))));
            }
            MessageKind::Moved => _ = self.end_move(occasion),
            MessageKind::NotMoved => match self.moving.remove(&tid) {
                Some(Moving::Block(address, share)) => _ = self.blocks.insert(address, share),
                Some(Moving::Pages(pieces)) => self.put_back(pieces, occasion),
                None => {}
            },
            _ => {
                if let Some(pages) = occasion.pages() {
                    self.follow_pages(pages, occasion);
                }
            }
        }
    }

    fn follow_pages(&mut self, pages: Range<Address>, occasion: &mut Occasion) {
        let pieces = self.pages.take(pages.clone());
        match occasion.message.kind {
            MessageKind::Remapping => _ = self.moving.insert(occasion.task.tid, Moving::Pages(pieces)),
            MessageKind::Opened => self.open(pieces, occasion),
            MessageKind::Closed => {
                self.release_pieces(&pieces, occasion);
                for piece in pieces {
                    self.pages.put(Piece { usage: Use::Reserved, ..piece });
                }
            }
            kind => {
                self.release_pieces(&pieces, occasion);
                let usage = match kind {
                    MessageKind::Mapped => Some(Use::Open(None)),
                    MessageKind::Reserved => Some(Use::Reserved),
                    MessageKind::Remapped => self.end_move(occasion),
                    _ => None,
                };
                let reserved = Piece { pages, usage: Use::Reserved };
                match usage {
                    Some(Use::Open(_)) => self.open(vec![reserved], occasion),
                    Some(Use::Reserved) => self.pages.put(reserved),
                    None => {}
                }
            }
        }
    }

    /// Allocates those that were only reserved.
    fn open(&mut self, pieces: Vec<Piece>, occasion: &mut Occasion) {
        for mut piece in pieces {
            if piece.usage == Use::Reserved {
                piece.usage = Use::Open(self.allocate(piece.pages.end.bytes_from(piece.pages.start), occasion));
            }
            self.pages.put(piece);
        }
    }

    fn put_back(&mut self, pieces: Vec<Piece>, occasion: &mut Occasion) {
        for piece in pieces {
            let others = self.pages.take(piece.pages.clone());
            self.release_pieces(&others, occasion);
            self.pages.put(piece);
        }
    }

    /// Frees what the thread was reallocating. If that was anonymous pages, gives how they were used.
    fn end_move(&mut self, occasion: &mut Occasion) -> Option<Use> {
        match self.moving.remove(&occasion.task.tid)? {
            Moving::Block(_, share) => {
                self.release(share, occasion);
                None
            }
            Moving::Pages(pieces) => {
                self.release_pieces(&pieces, occasion);
                Some(pieces.first()?.usage)
            }
        }
    }

    /// `None` unless the call was picked. Its chance was that of its whole length, of which `bytes` may be a part.
    fn allocate(&mut self, bytes: u64, occasion: &mut Occasion) -> Option<Share> {
        let Occasion { message, time, task, .. } = *occasion;
        let blocks = 1.0 / occasion.settings.interval.chance(message.length);
        let estimate = Estimate { bytes: (bytes as f64 * blocks).round() as u64, blocks };
        let stack = occasion.stack.clone()?;
        let kinship = Kinship { pid: task.pid, tid: task.tid, stack, size_class: bytes.checked_ilog2() };
        let lot = occasion.slice.allocate(kinship.clone(), estimate, time);
        let program = self.program;
        let label =
            || Label { kinship, size: bytes, thread_name: task.comm.clone(), space: task.user.clone(), program };
        self.holdings.add(lot, estimate.bytes, label);
        self.holdings.consider_peak();
        // Another piece of the same call may start a lot, which needs a time of its own.
        occasion.time += Nanos(1);
        Some(Share { lot, bytes: estimate.bytes })
    }

    fn free_block(&mut self, occasion: &mut Occasion) {
        if let Some(share) = self.blocks.remove(&occasion.message.address) {
            self.release(share, occasion);
        }
    }

    fn release_pieces(&mut self, pieces: &[Piece], occasion: &mut Occasion) {
        for piece in pieces {
            if let Use::Open(Some(share)) = piece.usage {
                self.release(share, occasion);
            }
        }
    }

    fn release(&mut self, share: Share, occasion: &mut Occasion) {
        if share.bytes > 0 {
            self.holdings.release(share.lot, share.bytes);
            occasion.slice.release(occasion.task.pid, share, occasion.time);
        }
    }
}
