//! The record of one function: its name, the sizes of its frame, its lines, and the calls that were inlined in it.

use super::header::{Header, Version};
use super::runs::Runs;
use crate::source::{Inline, SourceLine};
use oxperf_base::Address;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// The offsets of a record's fields, from the end of its first, which is the function's start.
mod field {
    pub const NAME: usize = 0;
    pub const FRAME_SIZES: usize = 12;
    pub const FILES: usize = 16;
    pub const LINES: usize = 20;
    pub const FURTHER_RUNS_COUNT: usize = 24;
    pub const UNIT: usize = 28;
}

/// Among a function's further runs, those that say which inlined call each instruction is of.
const INLINED_CALL_RUNS: usize = 2;
/// Among its data, the list of those calls.
const INLINED_CALLS_DATA: usize = 3;
/// Far more than Go's budget for inlining allows.
const DEEPEST_INLINING: usize = 256;

/// Where a function's list of inlined calls is.
pub(super) enum DataPlace {
    /// There is a pointer to it at this offset from the record's second field.
    PointerAt(usize),
    /// This far into the module's data of functions.
    Offset(u32),
}

pub(crate) struct Function<'a> {
    pub(super) header: &'a Header,
    /// From its start to the next function's.
    pub(super) room: Range<Address>,
    /// From the record's second field on.
    pub(super) fields: &'a [u8],
}

impl<'a> Function<'a> {
    fn field(&self, offset: usize) -> Option<u32> {
        self.header.number(self.fields, offset)
    }

    fn runs(&self, field: usize) -> Option<Runs<'a>> {
        let offset = self.field(field).filter(|offset| *offset != 0)?;
        Some(Runs::new(self.header.runs.get(offset as usize..)?, self.header.code_unit, self.room.clone()))
    }

    /// Where its name is among the table's.
    pub(super) fn name_offset(&self) -> Option<u32> {
        self.field(field::NAME).filter(|offset| (*offset as usize) < self.header.names.len())
    }

    /// Its instructions, without the padding after them.
    pub fn code(&self) -> Range<Address> {
        let last = self.runs(field::FRAME_SIZES).and_then(Iterator::last);
        self.room.start..last.map_or(self.room.end, |run| run.code.end)
    }

    /// How far the stack pointer is below where it was at the first instruction. `None` in C that Go's linker took in.
    pub fn frame_size(&self, address: Address) -> Option<u32> {
        u32::try_from(self.runs(field::FRAME_SIZES)?.value_at(address)?).ok()
    }

    /// Whether it puts anything on the stack, anywhere.
    pub fn has_frame(&self) -> Option<bool> {
        Some(self.runs(field::FRAME_SIZES)?.any(|run| run.value != 0))
    }

    /// The source of an instruction, in the innermost function that was inlined there.
    pub fn line(&self, address: Address) -> Option<SourceLine> {
        let line = u32::try_from(self.runs(field::LINES)?.value_at(address)?).ok()?;
        let file = usize::try_from(self.runs(field::FILES)?.value_at(address)?).ok()?;
        let index = file.checked_add(self.field(field::UNIT)? as usize)?;
        let offset = self.header.number(&self.header.unit_files, index.checked_mul(4)?)?;
        Some(SourceLine { path: String::from_utf8_lossy(string_at(&self.header.paths, offset)?).into(), line })
    }

    /// Where each stretch of a line's code starts. `file` is a path's end.
    pub(super) fn addresses_of_line(&self, file: &str, line: u32) -> Vec<Address> {
        let runs = self.runs(field::LINES).into_iter().flatten().filter(|run| u32::try_from(run.value) == Ok(line));
        let is_in_file = |address| self.line(address).is_some_and(|source| Path::new(&*source.path).ends_with(file));
        runs.map(|run| run.code.start).filter(|address| is_in_file(*address)).collect()
    }

    /// The fixed fields end with the count of data. The offsets of the further runs follow, and then those data.
    fn end_of_fixed_fields(&self) -> usize {
        if self.header.version == Version::Go120 { 40 } else { 36 }
    }

    pub(super) fn place_of_inlined_calls(&self, word_size: usize) -> Option<DataPlace> {
        let data_count = *self.fields.get(self.end_of_fixed_fields() - 1)?;
        if usize::from(data_count) <= INLINED_CALLS_DATA {
            return None;
        }
        let runs_count = u8::try_from(self.field(field::FURTHER_RUNS_COUNT)?).ok()?;
        let data = self.end_of_fixed_fields() + 4 * usize::from(runs_count);
        if self.header.version == Version::Go116 {
            return Some(DataPlace::PointerAt(data.next_multiple_of(word_size) + INLINED_CALLS_DATA * word_size));
        }
        self.field(data + INLINED_CALLS_DATA * 4).filter(|offset| *offset != u32::MAX).map(DataPlace::Offset)
    }

    /// The number of the innermost inlined call that an instruction is of.
    fn inlined_call_at(&self, address: Address) -> Option<usize> {
        self.field(field::FURTHER_RUNS_COUNT).filter(|count| *count as usize > INLINED_CALL_RUNS)?;
        let runs = self.runs(self.end_of_fixed_fields() + INLINED_CALL_RUNS * 4)?;
        usize::try_from(runs.value_at(address)?).ok()
    }

    /// The calls that were inlined at an address, the innermost first. `None` if they are missing or damaged.
    ///
    /// `calls` begins with the function's list of them.
    pub(super) fn inlines(&self, calls: &[u8], mut address: Address, with_sites: bool) -> Option<Vec<Inline>> {
        let (call_size, name_at, site_at) =
            if self.header.version == Version::Go120 { (16, 4, 8) } else { (20, 12, 16) };
        let mut inlines = Vec::new();
        while let Some(number) = self.inlined_call_at(address) {
            if inlines.len() == DEEPEST_INLINING {
                return None;
            }
            let call = calls.get(number.checked_mul(call_size)?..)?;
            let name = string_at(&self.header.names, self.header.number(call, name_at)?)?;
            // The compiler leaves an instruction that has the call's line, and is of the call around this one.
            address = self.room.start.plus(self.header.number(call, site_at)?.into());
            if !self.room.contains(&address) {
                return None;
            }
            let site = if with_sites { self.line(address) } else { None };
            inlines.push(Inline { name: Arc::from(String::from_utf8_lossy(name)), signature: None, site });
        }
        Some(inlines)
    }
}

/// `None` unless a string starts at the offset, and a zero ends it.
fn string_at(strings: &[u8], offset: u32) -> Option<&[u8]> {
    let (before, rest) = strings.split_at_checked(offset as usize)?;
    let string = &rest[..memchr::memchr(0, rest)?];
    before.last().is_none_or(|byte| *byte == 0).then_some(string)
}
