//! What differs between x86-64 and arm64.

use memchr::memmem;
use std::ops::Range;

const IS_ARM: bool = cfg!(target_arch = "aarch64");

/// DWARF's number for the register in which a call leaves its return address, if it does not push it.
pub const LINK_REGISTER: Option<u8> = if IS_ARM { Some(30) } else { None };

/// DWARF's number for the register that points into the isolate, whenever V8's own code runs.
pub const ROOT_REGISTER: u8 = if IS_ARM { 26 } else { 13 };

/// The bytes above its return address in which the frame that enters V8 saves the registers of C++.
pub const SAVED_ABOVE_ENTRY: u64 = if IS_ARM { 18 * 8 } else { 0 };

/// `push rbp; mov rbp, rsp`, or `stp fp, lr, [sp, #-16]!; mov fp, sp`.
const ENTER: &[u8] = if IS_ARM { b"\xfd\x7b\xbf\xa9\xfd\x03\x00\x91" } else { b"\x55\x48\x89\xe5" };
/// `mov rsp, rbp; pop rbp`, which V8 encodes in two ways, or `ldp fp, lr, [sp], #16`.
const LEAVES: &[&[u8]] = if IS_ARM { &[b"\xfd\x7b\xc1\xa8"] } else { &[b"\x48\x8b\xe5\x5d", b"\x48\x89\xec\x5d"] };
/// `push r10; ret` and `push r9; ret`, with which a return ends that drops any number of arguments, or `ret`.
const LAST_OF_RETURNS: &[&[u8]] = if IS_ARM { &[b"\xc0\x03\x5f\xd6"] } else { &[b"\x41\x52\xc3", b"\x41\x51\xc3"] };

/// What may come before a frame is made: checks for whether the code is still the one to run.
const LONGEST_PROLOGUE: usize = 128;
const LONGEST_EPILOGUE: usize = 48;

/// The parts of an optimised function in which the frame pointer is its caller's.
pub fn frameless_parts(code: &[u8]) -> Vec<Range<u32>> {
    let near = |start: usize, length: usize| &code[start..code.len().min(start + length)];
    let end_of = |bytes: &[u8], pattern: &[u8]| memmem::find(bytes, pattern).map(|found| found + pattern.len());
    let mut parts = Vec::from_iter(end_of(near(0, LONGEST_PROLOGUE), ENTER).map(|end| 0..end as u32));
    for leave in LEAVES {
        for start in memmem::find_iter(code, leave).map(|found| found + leave.len()) {
            let lengths = LAST_OF_RETURNS.iter().filter_map(|last| end_of(near(start, LONGEST_EPILOGUE), last));
            parts.push(start as u32..(start + lengths.min().unwrap_or(1)) as u32);
        }
    }
    parts
}

/// The bytes that [`ends_with_call`] looks at.
pub const LONGEST_CALL: usize = 7;

/// Whether these may be the bytes before a return address in compiled code.
pub fn ends_with_call(before: &[u8; LONGEST_CALL]) -> bool {
    if IS_ARM {
        // `bl` or `blr`.
        return matches!(before, [.., 0x94..=0x97] | [.., 0x3f, 0xd6]);
    }
    // `call` of a near address, of a register, or through a table at a register.
    matches!(
        before,
        [_, _, 0xe8, ..] | [.., 0xff, 0xd0..=0xd7] | [.., 0xff, 0x50..=0x57, _] | [_, 0xff, 0x90..=0x97, ..]
    )
}
