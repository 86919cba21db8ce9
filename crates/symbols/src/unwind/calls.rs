//! Tells a return address that a call has left from one that was put in its place.

use crate::elf::{Elf, InstructionSet};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use oxperf_base::Address;
use std::ops::Range;

/// The lengths that x86's calls have, without their prefixes, which do not change where they end. The first is a direct
/// one.
const X86_CALL_LENGTHS: [u64; 6] = [5, 2, 3, 6, 4, 7];
const ARM64_INSTRUCTION_SIZE: u64 = 4;

/// Whether the instruction that ends at an address can be a call. Taken to be so where the code cannot be read.
pub(crate) fn follows_call(elf: &Elf, address: Address) -> bool {
    if elf.bytes_from(address.minus(1)).is_none() {
        return true;
    }
    let before = |length| elf.bytes_from(address.minus(length));
    let is_x86_call = |bits, length| {
        before(length).is_some_and(|code| {
            let instruction = Decoder::new(bits, &code, DecoderOptions::NONE).decode();
            instruction.mnemonic() == Mnemonic::Call && instruction.len() as u64 == length
        })
    };
    match elf.instruction_set {
        InstructionSet::X86_64 => X86_CALL_LENGTHS.into_iter().any(|length| is_x86_call(64, length)),
        InstructionSet::X86 => X86_CALL_LENGTHS.into_iter().any(|length| is_x86_call(32, length)),
        InstructionSet::Arm64 => before(ARM64_INSTRUCTION_SIZE)
            .and_then(|code| code.first_chunk().copied())
            .is_some_and(|word| is_arm64_call(u32::from_le_bytes(word))),
        InstructionSet::Arm | InstructionSet::Other => true,
    }
}

/// Whether a return address is that of a direct call to a function, or to one that at once chooses it and jumps there.
pub(crate) fn is_call_of(elf: &Elf, return_address: Address, function: &Range<Address>) -> bool {
    /// Enough to test a processor's features.
    const MOST_BEFORE_JUMP: usize = 32;
    let decode = |address: Address, count| {
        let code =
            elf.bytes_from(address).filter(|_| elf.instruction_set == InstructionSet::X86_64).unwrap_or_default();
        let instructions = Decoder::with_ip(64, &code, address.0, DecoderOptions::NONE).into_iter();
        instructions.take(count).take_while(|instruction| instruction.mnemonic() != Mnemonic::Ret).collect::<Vec<_>>()
    };
    let [call] = decode(return_address.minus(X86_CALL_LENGTHS[0]), 1)[..] else { return false };
    if call.mnemonic() != Mnemonic::Call || call.next_ip() != return_address.0 {
        return false;
    }
    let target = Address(call.near_branch_target());
    let jumps_there = |jump: &Instruction| {
        jump.mnemonic() != Mnemonic::Call && function.contains(&Address(jump.near_branch_target()))
    };
    function.start == target || decode(target, MOST_BEFORE_JUMP).iter().any(jumps_there)
}

fn is_arm64_call(word: u32) -> bool {
    let is_direct = word & 0xfc00_0000 == 0x9400_0000;
    // `blr`, with or without authentication.
    let is_by_register = word & 0xfeff_f000 == 0xd63f_0000;
    is_direct || is_by_register
}
