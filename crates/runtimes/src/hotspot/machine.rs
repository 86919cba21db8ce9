//! What depends on the processor: registers, and the few instructions that make and remove frames.

use super::nmethod::Nmethod;
use super::sections::Code;
use crate::Fields;
use memchr::memmem;
use oxperf_base::Address;

/// Otherwise it is x86-64.
pub const IS_ARM: bool = cfg!(target_arch = "aarch64");

/// Holds the `Method*` as the interpreter is entered. All registers go by DWARF's numbers.
pub const METHOD_REGISTER: u8 = if IS_ARM { 12 } else { 3 };
/// Points to the bytecode that is being interpreted.
pub const BYTECODE_REGISTER: u8 = if IS_ARM { 22 } else { 13 };
/// Holds the return address while it is not on the stack.
pub const RETURN_REGISTER: u8 = if IS_ARM { 30 } else { 0 };
/// On x86-64, holds the caller's stack pointer as the interpreter is entered.
pub const ENTRY_STACK_REGISTER: u8 = 13;
/// On x86-64, hold the return address and the caller's stack pointer as the interpreter is left: after a method with
/// bytecode, and after a native one.
pub const EXIT_REGISTERS: [(u8, u8); 2] = [(13, 3), (5, 11)];

const PUSH_RBP: u8 = 0x55;
const POP_RBP: u8 = 0x5d;
const RET: u8 = 0xc3;
const CALL: u8 = 0xe8;
const MOV_RBP_RSP: [u8; 3] = [0x48, 0x8b, 0xec];
const MOV_R10: [u8; 2] = [0x49, 0xba];
const CALL_R10: [u8; 3] = [0x41, 0xff, 0xd2];
/// With `[r15 + offset]`: the check for a safepoint as a method returns.
const CMP_RSP: [u8; 2] = [0x49, 0x3b];
const JA: [u8; 2] = [0x0f, 0x87];
/// The third byte of the instructions that do this to `rsp`.
const ADD: u8 = 0xc4;
const SUB: u8 = 0xec;

/// Checks of the stack's size and of the class's state come before the frame is made.
const LONGEST_PROLOGUE: usize = 128;
/// From the `add` to the `ret`, with padding.
const LONGEST_EPILOGUE: usize = 48;

/// How much there is of a compiled method's frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Only the return address.
    Bare,
    /// That, and the caller's frame pointer.
    Linked,
    /// All of its size, but the caller's frame pointer has not been stored.
    Unlinked,
    /// All.
    Whole,
}

/// How much there is when the instruction at `ip` is next.
pub fn extent_at(ip: Address, code: &Code, nmethod: &Nmethod, frame_size: u64) -> Extent {
    // Before the entry is the check of the receiver's class.
    if ip == nmethod.entry || (ip < nmethod.entry && !nmethod.is_osr) {
        return Extent::Bare;
    }
    if IS_ARM {
        return Extent::Whole;
    }
    in_prologue(code.from(nmethod.entry), ip.bytes_from(nmethod.entry) as usize, frame_size)
        .or_else(|| in_epilogue(&code.bytes, ip.bytes_from(code.start) as usize, frame_size))
        .unwrap_or(Extent::Whole)
}

/// The starts and ends of the instructions in `code` that add `amount` to `rsp`, or subtract it.
fn adjustments(code: &[u8], operation: u8, amount: u64) -> impl Iterator<Item = (usize, usize)> {
    (0..code.len()).filter_map(move |start| match code[start..] {
        [0x48, 0x83, found, byte, ..] if found == operation && u64::from(byte) == amount => Some((start, start + 4)),
        [0x48, 0x81, found, ..] if found == operation && u64::from(code.u32_at(start + 3)?) == amount => {
            Some((start, start + 7))
        }
        _ => None,
    })
}

/// `code` starts at the entry, and `next` is an offset into it.
fn in_prologue(code: &[u8], next: usize, frame_size: u64) -> Option<Extent> {
    let code = &code[..code.len().min(LONGEST_PROLOGUE)];
    if next >= code.len() {
        return None;
    }
    // `push rbp`, perhaps `mov rbp, rsp`, and `sub rsp`.
    if let Some((sub, _)) = adjustments(code, SUB, frame_size.checked_sub(16)?).next() {
        let before = &code[..sub];
        let before_push = before.strip_suffix(&MOV_RBP_RSP).unwrap_or(before).strip_suffix(&[PUSH_RBP])?;
        return (next <= sub).then_some(if next <= before_push.len() { Extent::Bare } else { Extent::Linked });
    }
    // A small method that calls nothing has `sub rsp`, and then stores `rbp`.
    let (sub, store) = adjustments(code, SUB, frame_size - 8).next()?;
    (next <= store).then_some(if next <= sub { Extent::Bare } else { Extent::Unlinked })
}

/// An epilogue is `add rsp` and `pop rbp`, and then a jump, or a check for a safepoint and `ret`.
fn in_epilogue(code: &[u8], next: usize, frame_size: u64) -> Option<Extent> {
    let from = next.saturating_sub(LONGEST_EPILOGUE);
    let (_, end) = adjustments(code.get(from..next)?, ADD, frame_size.checked_sub(16)?).last()?;
    let pop = from + end;
    let after_pop = code[pop..].strip_prefix(&[POP_RBP])?;
    let after_pop = &after_pop[..after_pop.len().min(LONGEST_EPILOGUE)];
    if next == pop {
        return Some(Extent::Linked);
    }
    let mut last = 0;
    if let Some(ja) = memmem::find(after_pop, &JA).filter(|ja| is_poll(&after_pop[..*ja])) {
        let after_ja = ja + 6;
        last = after_ja + memchr::memchr(RET, after_pop.get(after_ja..)?)?;
    }
    (next <= pop + 1 + last).then_some(Extent::Bare)
}

/// Whether this is the comparison that checks for a safepoint, perhaps with `nop`s that align it.
fn is_poll(code: &[u8]) -> bool {
    memmem::find(code, &CMP_RSP).is_some_and(|cmp| cmp == 0 || matches!(code[0], 0x90 | 0x66 | 0x0f))
}

/// In one of the interpreter's entries, the offset of the first instruction for which the frame pointer and the slot
/// of the caller's stack pointer are valid.
pub fn interpreter_preamble_length(codelet: &[u8]) -> Option<usize> {
    if IS_ARM {
        return Some(0);
    }
    // `push rbp`, `mov rbp, rsp`, `push r13`.
    let link = [PUSH_RBP, 0x48, 0x8b, 0xec, 0x41, 0x55];
    Some(memmem::find(codelet, &link)? + link.len())
}

/// An instruction that calls.
#[derive(Clone, Copy)]
pub enum Call {
    To(Address),
    Indirect,
}

/// The call that would return to an address, if the bytes before it are one.
pub fn call_before(return_address: Address, code: &Code) -> Option<Call> {
    let before = code.before(return_address);
    let last_four = u32::from_le_bytes(*before.last_chunk()?);
    let relative = |offset: i32| Call::To(return_address.plus(i64::from(offset).cast_unsigned()));
    if IS_ARM {
        let (is_bl, is_blr) = (last_four >> 26 == 0x25, last_four & 0xffff_fc1f == 0xd63f_0000);
        return if is_bl {
            Some(relative((last_four << 6).cast_signed() >> 4))
        } else {
            is_blr.then_some(Call::Indirect)
        };
    }
    if let Some(before) = before.strip_suffix(&CALL_R10) {
        let load = before.last_chunk::<10>().and_then(|load| load.strip_prefix(&MOV_R10));
        return Some(load.and_then(|target| target.pointer_at(0)).map_or(Call::Indirect, Call::To));
    }
    match before {
        [.., CALL, _, _, _, _] => Some(relative(last_four.cast_signed())),
        [.., 0xff, 0xd0..=0xd7] => Some(Call::Indirect),
        _ => None,
    }
}
