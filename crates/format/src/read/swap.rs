//! Turns records from a machine of the other byte order into native ones, so that nothing else need care.

use crate::attr::{Attr, AttrFlags, BranchType, ReadFormat, SampleType};
use crate::bytes::{BitField, u64_at};
use crate::metadata::Metadata;
use crate::record::{HEADER_SIZE, Header, kind, misc};
use crate::sample::Origin;

/// Swaps from the front of a slice. Every step gives `None` past the end.
struct Swapper<'a> {
    rest: &'a mut [u8],
}

impl<'a> Swapper<'a> {
    fn new(bytes: &'a mut [u8]) -> Self {
        Self { rest: bytes }
    }

    /// Passes bytes without swapping them.
    fn take(&mut self, length: u64) -> Option<&mut [u8]> {
        self.rest.split_off_mut(..usize::try_from(length).ok()?)
    }

    /// Swaps integers of these sizes.
    fn integers(&mut self, sizes: &[u64]) -> Option<()> {
        for size in sizes {
            self.take(*size)?.reverse();
        }
        Some(())
    }

    fn words(&mut self, count: u64) -> Option<()> {
        for _ in 0..count {
            self.word()?;
        }
        Some(())
    }

    fn words_to_the_end(&mut self) -> Option<()> {
        self.words(self.rest.len() as u64 / 8)
    }

    /// Swaps a word and gives its value.
    fn word(&mut self) -> Option<u64> {
        let word = self.take(8)?;
        word.reverse();
        u64_at(word, 0)
    }

    /// Swaps those of `fields` that the event has. Each is one word, or two halves.
    fn fields(&mut self, attr: &Attr, fields: &[SampleType]) -> Option<()> {
        for field in fields {
            if attr.samples(*field) {
                self.integers(if matches!(*field, SampleType::TID | SampleType::CPU) { &[4, 4] } else { &[8] })?;
            }
        }
        Some(())
    }

    fn registers(&mut self, mask: u64) -> Option<()> {
        let abi = self.word()?;
        if abi == 0 { Some(()) } else { self.words(mask.count_ones().into()) }
    }
}

/// A record that is too short is swapped as far as it goes, and fails later, when it is decoded.
pub fn to_native(record: &mut [u8], header: Header, metadata: &Metadata) {
    let (head, body) = record.split_at_mut(HEADER_SIZE);
    Swapper::new(head).integers(&[4, 2, 2]);
    let id = metadata.id_offset(header.kind, body.len()).and_then(|offset| u64_at(body, offset));
    let event = id.and_then(|id| metadata.event_by_id(id.swap_bytes())).unwrap_or_default();
    let Some(attr) = metadata.events().get(event.index()).map(|event| &event.attr) else { return };
    if header.kind == kind::SAMPLE {
        swap_sample(&mut Swapper::new(body), attr);
        return;
    }
    let has_trailer = header.kind < kind::ATTR && attr.has(AttrFlags::SAMPLE_ID_ALL);
    let trailer_size = if has_trailer { Origin::trailer_size(attr) } else { 0 };
    let (body, trailer) = body.split_at_mut(body.len().saturating_sub(trailer_size));
    Swapper::new(trailer).fields(
        attr,
        &[
            SampleType::TID,
            SampleType::TIME,
            SampleType::ID,
            SampleType::STREAM_ID,
            SampleType::CPU,
            SampleType::IDENTIFIER,
        ],
    );
    swap_body(&mut Swapper::new(body), header);
}

fn swap_body(body: &mut Swapper, header: Header) -> Option<()> {
    match header.kind {
        kind::MMAP => body.integers(&[4, 4, 8, 8, 8]),
        kind::MMAP2 => {
            body.integers(&[4, 4, 8, 8, 8])?;
            if header.misc & misc::MMAP_BUILD_ID != 0 {
                body.take(24)?;
            } else {
                body.integers(&[4, 4, 8, 8])?;
            }
            body.integers(&[4, 4])
        }
        kind::COMM | kind::SWITCH_CPU_WIDE | kind::ITRACE_START | kind::NAMESPACES => body.integers(&[4, 4]),
        kind::FORK | kind::EXIT => body.integers(&[4, 4, 4, 4, 8]),
        kind::KSYMBOL => body.integers(&[8, 4, 2, 2]),
        kind::CGROUP => body.words(1),
        kind::STAT => body.integers(&[8, 4, 4, 8, 8, 8]),
        kind::LOST | kind::LOST_SAMPLES | kind::THROTTLE | kind::UNTHROTTLE | kind::AUX | kind::CALLCHAIN_DEFERRED => {
            body.words_to_the_end()
        }
        kind::STAT_ROUND | kind::STAT_CONFIG | kind::ID_INDEX | kind::AUXTRACE => body.words_to_the_end(),
        _ => None,
    }
}

fn swap_sample(body: &mut Swapper, attr: &Attr) -> Option<()> {
    body.fields(attr, &[SampleType::IDENTIFIER, SampleType::IP, SampleType::TID, SampleType::TIME, SampleType::ADDR])?;
    body.fields(attr, &[SampleType::ID, SampleType::STREAM_ID, SampleType::CPU, SampleType::PERIOD])?;
    if attr.samples(SampleType::READ) {
        let count = |fields| attr.read_format.count_of(fields) as u64;
        let extras = count(ReadFormat::ID | ReadFormat::LOST);
        // The number of members for a group, and else the value.
        let first = body.word()?;
        body.words(count(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING))?;
        body.words(if attr.read_format.contains(ReadFormat::GROUP) { first.checked_mul(1 + extras)? } else { extras })?;
    }
    if attr.samples(SampleType::CALLCHAIN) {
        let count = body.word()?;
        body.words(count)?;
    }
    if attr.samples(SampleType::RAW) {
        // The contents stay as they are: only the tracepoint's format knows their fields.
        let size = body.take(4)?;
        size.reverse();
        let size = u32::from_ne_bytes((*size).try_into().ok()?);
        body.take(size.into())?;
    }
    if attr.samples(SampleType::BRANCH_STACK) {
        let count = body.word()?;
        if attr.branch_sample_type.contains(BranchType::HW_INDEX) {
            body.word()?;
        }
        for _ in 0..count {
            body.words(2)?;
            let flags = body.take(8)?;
            flags.copy_from_slice(&mirror_branch_flags(u64_at(flags, 0)?.swap_bytes()).to_ne_bytes());
        }
        if attr.branch_sample_type.contains(BranchType::COUNTERS) {
            body.words(count)?;
        }
    }
    if attr.samples(SampleType::REGS_USER) {
        body.registers(attr.sample_regs_user)?;
    }
    if attr.samples(SampleType::STACK_USER) {
        let size = body.word()?;
        if size != 0 {
            body.take(size)?;
            let _valid_size = body.word()?;
        }
    }
    // All that can follow is words.
    body.words_to_the_end()
}

/// A big-endian compiler lays the members of a bit field out from the top.
fn mirror_branch_flags(flags: u64) -> u64 {
    const MEMBER_WIDTHS: [u32; 9] = [1, 1, 1, 1, 16, 4, 2, 4, 3];
    let mut mirrored = 0;
    let mut position = 0;
    for width in MEMBER_WIDTHS {
        let from_the_top = BitField { start: u64::BITS - position - width, width };
        mirrored |= from_the_top.of(flags) << position;
        position += width;
    }
    mirrored
}
