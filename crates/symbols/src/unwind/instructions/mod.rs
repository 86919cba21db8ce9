//! Instructions of any architecture, reduced to where they lead and to what they do to the stack pointer.

mod arm64;
mod x86;

use super::arch::Register;
use crate::elf::{Elf, InstructionSet};
use oxperf_base::Address;
use std::ops::Range;

pub(super) use arm64::decode as decode_arm64;

/// Bounds the work for one function. The loops of interpreters have a few tens of thousands.
pub(super) const MOST_INSTRUCTIONS: usize = 1 << 16;

/// Where a call or a jump goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Direct(Address),
    /// To what the pointer at this address points to.
    Slot(Address),
    Computed,
}

/// What runs after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    /// The next, and this one only fills a gap.
    Padding,
    Call(Target),
    Jump(Target),
    /// The next, or the one at this address.
    Branch(Address),
    /// Nothing in this function.
    Stop,
}

/// What an instruction does to the stack pointer, or to the *base*: the register that a frame is found by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    None,
    /// Lowers the stack pointer by so many bytes.
    Grow(i64),
    /// Lowers it by at most so many, to align it.
    Align(u64),
    /// Lowers it by a number that is computed.
    Allocate,
    /// Sets it to a value that is computed.
    Replace,
    /// Sets it this far above the base.
    FromBase(i64),
    /// Sets the base this far above it.
    SetBase(i64),
    /// Puts something else into the base.
    LoseBase,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub address: Address,
    pub next: Address,
    pub flow: Flow,
    pub effect: Effect,
}

/// The instruction at an address. Without a `base`, its effect is not worked out.
pub(super) fn decode(elf: &Elf, address: Address, base: Option<Register>) -> Option<Instruction> {
    let code = elf.bytes_from(address)?;
    match elf.instruction_set {
        InstructionSet::X86_64 => x86::decode(64, &code, address, base),
        InstructionSet::X86 => x86::decode(32, &code, address, base),
        InstructionSet::Arm64 => Some(arm64::decode(u32::from_le_bytes(*code.first_chunk()?), address, base)),
        InstructionSet::Arm | InstructionSet::Other => None,
    }
}

/// The instructions of a function as they lie in the file, up to the first that cannot be read.
pub(super) fn sweep(elf: &Elf, function: Range<Address>) -> impl Iterator<Item = Instruction> {
    std::iter::successors(decode(elf, function.start, None), |last| decode(elf, last.next, None))
        .take_while(move |instruction| function.contains(&instruction.address))
        .take(MOST_INSTRUCTIONS)
}
