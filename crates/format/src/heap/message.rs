//! What a program tells the recorder of its heap. Each message travels as a sample of an event of its own, so that it
//! is put in order with the kernel's records, and its stack is unwound like any other. None is stored as it is.
//!
//! `capture/preload` writes them, but for the last three kinds, which are the recorder's.

use crate::attr::{Attr, SampleType, pmu_type, software};
use crate::bytes::{Cursor, Put};
use crate::metadata::{Event, EventIndex, Metadata};
use crate::record::{self, kind, misc};
use crate::sample::{Origin, Sample};
use oxperf_base::Address;

const EVENT_NAME: &str = "messages about the heap";
/// Those that a call preserves, the stack pointer and the instruction pointer, by the kernel's numbering.
const REGISTERS: u64 = if cfg!(target_arch = "aarch64") { 0x3fff << 19 } else { 0xf0_01c2 };

/// What has happened. Those that say "picked" carry a stack if they were, and count only then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    /// The library has started, at `address`. `length` is 1 if calls of `malloc` go to an earlier object.
    Connected,
    /// A block that was picked.
    Allocated,
    /// It is about to be freed. A block that the recorder does not know may be told of too.
    Freed,
    /// It is about to be reallocated. The thread's next `Moved` or `NotMoved` says how that went.
    Moving,
    /// The old block is gone. The new one is allocated like any other.
    Moved,
    /// The old block, or the old pages, are still there.
    NotMoved,
    /// Anonymous pages that can be written, perhaps picked. They replace whatever was there.
    Mapped,
    /// Anonymous pages that cannot, which are only addresses so far.
    Reserved,
    /// Pages are about to go, or a file has taken their place.
    Unmapped,
    /// Pages can be written from now on, perhaps picked.
    Opened,
    /// Pages cannot be touched from now on.
    Closed,
    /// As `Moving`, for pages.
    Remapping,
    /// The old pages are gone, and these are in their place, perhaps picked.
    Remapped,
    /// Nothing but that, for a slice that no other message ends.
    TimePasses,
    /// The processes have given up waiting for room.
    Stalled,
    /// What was in the shared memory is no message.
    Overwritten,
}

impl MessageKind {
    /// By their numbers.
    #[rustfmt::skip]
    const ALL: [Self; 16] = [
        Self::Connected, Self::Allocated, Self::Freed, Self::Moving, Self::Moved, Self::NotMoved, Self::Mapped, Self::Reserved,
        Self::Unmapped, Self::Opened, Self::Closed, Self::Remapping, Self::Remapped, Self::TimePasses, Self::Stalled, Self::Overwritten,
    ];
}

/// The raw data of such a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    /// What has happened.
    pub kind: MessageKind,
    /// Of the block, or of the first page.
    pub address: Address,
    /// In bytes, as the program has asked for them.
    pub length: u64,
}

impl Message {
    /// One that is about no memory.
    pub fn bare(kind: MessageKind) -> Self {
        Self { kind, address: Address(0), length: 0 }
    }

    /// `None` for a sample of any other event.
    pub fn of(event: &Event, sample: &Sample) -> Option<Self> {
        let input = &mut Cursor::new(MessageEvent::is(event).then_some(sample.raw)?);
        let kind = *MessageKind::ALL.get(input.u32()? as usize)?;
        Some(Self { kind, address: Address(input.u64()?), length: input.u64()? })
    }
}

/// The event whose samples are messages.
#[derive(Clone, Copy)]
pub struct MessageEvent {
    /// Says how they are laid out.
    pub attr: Attr,
    /// What they carry for it.
    pub id: u64,
}

impl MessageEvent {
    /// Adds it to the header of the kernel's records, all of which have identifiers.
    pub fn add_to(metadata: &mut Metadata) -> Self {
        let id = metadata.unused_id();
        let who = SampleType::IDENTIFIER | SampleType::IP | SampleType::TID | SampleType::TIME;
        let attr = Attr {
            sample_type: who | SampleType::RAW | SampleType::REGS_USER | SampleType::STACK_USER,
            sample_regs_user: REGISTERS,
            flags: metadata.event(EventIndex::FIRST).attr.flags,
            ..Attr::new(pmu_type::SOFTWARE, software::DUMMY)
        };
        metadata.add_event(Event { name: EVENT_NAME.to_owned(), attr, ids: vec![id] });
        Self { attr, id }
    }

    /// Whether an event of a header is this one.
    pub fn is(event: &Event) -> bool {
        event.name == EVENT_NAME
    }

    /// Appends a message without a stack.
    pub fn append(&self, message: Message, origin: Origin, out: &mut Vec<u8>) {
        let mut sample = Sample::default();
        sample.origin = Origin { id: self.id, ..origin };
        let mut raw = Vec::new();
        raw.put_u32(message.kind as u32).put_words(&[message.address.0, message.length]);
        record::append(out, kind::SAMPLE, misc::USER, |out| {
            sample.append_head(&self.attr, out);
            Sample::append_rest(&self.attr, &[], &raw, out);
        });
    }
}
