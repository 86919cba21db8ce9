//! Recognises a program's code after it was copied onto other memory at the same address, as loaders for huge pages do.
//!
//! Recordings do not tell of unmapping, so new memory where a library was may as well be a JIT compiler's, after a
//! `dlclose`. The program itself is never unloaded, and a library's code counts only if it is moved in whole huge
//! pages.

use super::space::{Mapping, Space};
use crate::code::ModuleKind;
use oxperf_base::Address;
use std::ops::Range;

const HUGE_PAGE: u64 = 2 << 20;
/// A program has a few segments of code, and a loader moves a few libraries at once.
const MOST_REMEMBERED: usize = 16;

/// Whether a path is that of memory which such a loader maps through a file.
pub(super) fn is_scratch_file(path: &[u8]) -> bool {
    path.starts_with(b"/memfd:") || memchr::memchr_iter(b'h', path).any(|at| path[at..].starts_with(b"hugetlbfs"))
}

/// What one process knows of the code that it may move.
#[derive(Clone, Default)]
pub(super) struct MovedText {
    /// The code of the first file whose code it mapped.
    program: Vec<Mapping>,
    /// Libraries' code that writable memory has replaced, to be made executable once it is filled.
    displaced: Vec<Mapping>,
}

/// The same file, as if it were mapped at other addresses around or within those.
fn stretched(mapping: &Mapping, Range { start, end }: Range<Address>) -> Mapping {
    Mapping { start, end, offset: mapping.offset_of(start), ..mapping.clone() }
}

fn remember(list: &mut Vec<Mapping>, mapping: Mapping) {
    if list.len() < MOST_REMEMBERED {
        list.push(mapping);
    }
}

impl MovedText {
    /// To be told of each mapping of a file. Gives the anonymous code before it, if that is a part of it that was moved
    /// before the recording began.
    pub fn note_file(&mut self, mapping: &Mapping, space: &Space) -> Option<Mapping> {
        self.displaced.retain(|old| old.end <= mapping.start || mapping.end <= old.start);
        let is_program = self.program.first().is_none_or(|first| first.module.id == mapping.module.id);
        if !mapping.is_code || mapping.module.kind != ModuleKind::File || !is_program {
            return None;
        }
        remember(&mut self.program, mapping.clone());
        let before = space.find(mapping.start.minus(1)).filter(|before| before.module.is_jit())?;
        let is_in_file = mapping.start.bytes_from(before.start) <= mapping.offset.number();
        is_in_file.then(|| stretched(mapping, before.start..mapping.start))
    }

    /// To be told of each mapping of other memory. Gives the code that it holds, if it is executable and holds a
    /// file's.
    pub fn note_memory(&mut self, addresses: Range<Address>, is_code: bool, space: &Space) -> Option<Mapping> {
        // In a process that we attached to, the code that was replaced is gone, and only its neighbour is left.
        let is_next_to_program = |text: &&Mapping| text.start < addresses.end && addresses.start <= text.end;
        if let Some(text) = self.program.iter().rfind(is_next_to_program) {
            return is_code.then(|| stretched(text, addresses));
        }
        if !addresses.start.0.is_multiple_of(HUGE_PAGE) || !addresses.end.0.is_multiple_of(HUGE_PAGE) {
            return None;
        }
        let holds_it = |old: &&Mapping| {
            old.is_code
                && old.module.kind == ModuleKind::File
                && old.start <= addresses.start
                && addresses.end <= old.end
        };
        let original =
            space.find(addresses.start).filter(holds_it).or_else(|| self.displaced.iter().rfind(holds_it))?;
        let moved = stretched(original, addresses);
        if is_code {
            return Some(moved);
        }
        remember(&mut self.displaced, moved);
        None
    }
}
