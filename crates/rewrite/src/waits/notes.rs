//! What the recorder knows of waits that the kernel does not say. It travels as samples of an event of its own, so
//! that it is put in order with the kernel's records, and a stack in it is unwound like any other.

use super::events::Helper;
use oxperf_base::{Address, Nanos, Pid, Tid};
use oxperf_format::attr::{Attr, SampleType, pmu_type, software};
use oxperf_format::bytes::{Cursor, Put};
use oxperf_format::metadata::{Event, EventIndex, Metadata};
use oxperf_format::record::{self, kind, misc};
use oxperf_format::sample::{Origin, Sample};
use oxperf_format::waits::Reason;

/// The stack pointer and the instruction pointer, by the kernel's numbering. On each architecture they are neighbours.
const POINTERS: u64 = if cfg!(target_arch = "aarch64") { 0b11 << 31 } else { 0b11 << 7 };

/// Something that the recorder has done or seen, at its sample's time and about its sample's thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    /// The thread was there before the recording.
    Attached {
        /// Whether it was on a CPU, or wanted one.
        is_runnable: bool,
    },
    /// Nothing but that, for a process that hangs and so causes no record.
    TimePasses,
    /// Time is not counted from here on.
    Paused,
    /// It is again.
    Resumed,
    /// The sample has the stack of a blocked thread. It is that of a wait only if the thread has not run since.
    Looked {
        /// When the recorder began to read it.
        since: Nanos,
        /// What the thread was in.
        reason: Reason,
    },
    /// The thread was found to want a CPU, and so has been woken if it was blocked.
    Runnable {
        /// When the recorder began to look.
        since: Nanos,
    },
    /// The quota of the thread's cgroup has been renewed, after it was used up.
    Throttled {
        /// How long ago that was, at most.
        within: Nanos,
        /// How long the cgroup had been held up, summed over the CPUs.
        throttled: Nanos,
    },
}

impl Note {
    pub(super) fn parse(raw: &[u8]) -> Option<Self> {
        let input = &mut Cursor::new(raw);
        Some(match (input.u32()?, input.u64()?, input.u64()?) {
            (0, runnable, _) => Self::Attached { is_runnable: runnable != 0 },
            (1, ..) => Self::Paused,
            (2, ..) => Self::Resumed,
            (3, since, reason) => Self::Looked { since: Nanos(since), reason: Reason::from_number(reason as u8) },
            (4, since, _) => Self::Runnable { since: Nanos(since) },
            (5, within, throttled) => Self::Throttled { within: Nanos(within), throttled: Nanos(throttled) },
            _ => Self::TimePasses,
        })
    }

    fn append_raw(self, out: &mut Vec<u8>) {
        const SIZE: u32 = 20;
        let (kind, words) = match self {
            Self::Attached { is_runnable } => (0, [is_runnable.into(), 0]),
            Self::Paused => (1, [0, 0]),
            Self::Resumed => (2, [0, 0]),
            Self::Looked { since, reason } => (3, [since.0, reason as u64]),
            Self::Runnable { since } => (4, [since.0, 0]),
            Self::Throttled { within, throttled } => (5, [within.0, throttled.0]),
            Self::TimePasses => (6, [0, 0]),
        };
        out.put_u32(SIZE).put_u32(kind).put_words(&words);
    }
}

/// Where a blocked thread stands, as far as `/proc` tells.
pub struct Look<'a> {
    /// Its instruction.
    pub ip: Address,
    /// Its stack pointer.
    pub stack_pointer: Address,
    /// Whether it runs a 32-bit program.
    pub is_32_bit: bool,
    /// Whole words from its stack pointer up, no more than a snapshot holds.
    pub stack: &'a [u8],
}

/// Makes the records of notes.
#[derive(Clone, Copy)]
pub struct NoteWriter {
    /// Says how they are laid out.
    pub attr: Attr,
    id: u64,
}

impl NoteWriter {
    /// Adds their event to the header of the kernel's records, all of which have identifiers.
    pub fn add_to(metadata: &mut Metadata) -> Self {
        let id = metadata.unused_id();
        let who = SampleType::IDENTIFIER | SampleType::IP | SampleType::TID | SampleType::TIME;
        let attr = Attr {
            sample_type: who | SampleType::RAW | SampleType::REGS_USER | SampleType::STACK_USER,
            sample_regs_user: POINTERS,
            flags: metadata.event(EventIndex::FIRST).attr.flags,
            ..Attr::new(pmu_type::SOFTWARE, software::DUMMY)
        };
        metadata.add_event(Event { name: Helper::Notes.name().to_owned(), attr, ids: vec![id] });
        Self { attr, id }
    }

    /// `look` is for [`Note::Looked`].
    pub fn append(&self, note: Note, (pid, tid): (Pid, Tid), time: Nanos, look: Option<&Look>, out: &mut Vec<u8>) {
        let mut sample = Sample::default();
        sample.origin = Origin { pid, tid, time, id: self.id, ..Origin::default() };
        sample.ip = look.map_or(Address(0), |look| look.ip);
        record::append(out, kind::SAMPLE, misc::USER, |out| {
            sample.append_head(&self.attr, out);
            note.append_raw(out);
            let Some(look) = look else {
                // No registers, and no stack.
                out.put_words(&[0, 0]);
                return;
            };
            let abi = if look.is_32_bit { 1 } else { 2 };
            let size = look.stack.len() as u64;
            out.put_words(&[abi, look.stack_pointer.0, look.ip.0, size]);
            if size > 0 {
                out.put(look.stack).put_u64(size);
            }
        });
    }
}
