//! What in a file can lead to a function.
//!
//! The file's bytes are searched rather than decoded, so chance may show a reference that is none, but hides none.

use super::instructions::{Flow, Target, decode, decode_arm64};
use crate::elf::{Elf, InstructionSet};
use oxperf_base::Address;

/// Bounds the work for one function.
const LARGEST_SEGMENT: usize = 128 << 20;

/// `false` if the file may export the function, take its address, or jump to it.
pub(crate) fn is_only_called_directly(elf: &Elf, entry: Address) -> bool {
    let has_relative_reference = match elf.instruction_set {
        InstructionSet::X86_64 => has_x86_reference,
        InstructionSet::Arm64 => has_arm64_reference,
        // 32-bit code counts addresses from a register.
        _ => return false,
    };
    // Pointers, relocations, exported symbols and the operands of code at a fixed address all have these bytes.
    let absolute = (entry.0 as u32).to_le_bytes();
    elf.places_to_search(&[]).all(|(start, bytes)| {
        bytes.len() <= LARGEST_SEGMENT
            && memchr::memmem::find(&bytes, &absolute).is_none()
            && !has_relative_reference(&bytes, start, entry)
    })
}

/// For arm64: the return addresses of all direct calls that have the same target as the one before this.
pub(crate) fn calls_like(elf: &Elf, return_address: Address) -> Vec<Address> {
    let mut found = Vec::new();
    let call = decode(elf, return_address.minus(4), None).filter(|_| elf.instruction_set == InstructionSet::Arm64);
    let Some(wanted @ Flow::Call(Target::Direct(_))) = call.map(|call| call.flow) else { return found };
    for (start, bytes) in elf.places_to_search(&[]) {
        for (index, word) in (0..).zip(bytes.as_chunks().0.iter().take(LARGEST_SEGMENT / 4)) {
            let instruction = decode_arm64(u32::from_le_bytes(*word), start.plus(4 * index), None);
            if instruction.flow == wanted && !elf.is_data(instruction.address) {
                found.push(instruction.next);
            }
        }
    }
    found
}

fn has_x86_reference(bytes: &[u8], start: Address, entry: Address) -> bool {
    const CALL: u8 = 0xe8;
    const JUMP: u8 = 0xe9;
    let entry = entry.bytes_from(start).cast_signed();
    (0..).zip(bytes.windows(5)).any(|(offset, window): (i64, _)| {
        let [opcode, a, b, c, d] = *window else { return false };
        let is_short_jump = matches!(opcode, 0xeb | 0x70..=0x7f) && offset + 2 + i64::from(a.cast_signed()) == entry;
        let distance = i32::from_le_bytes([a, b, c, d]);
        // The padding before a function ends in zeros.
        let is_padding = distance == 0 && opcode != JUMP;
        is_short_jump || (opcode != CALL && !is_padding && offset + 5 + i64::from(distance) == entry)
    })
}

fn has_arm64_reference(bytes: &[u8], start: Address, entry: Address) -> bool {
    const IN_PAGE: u64 = 0xfff;
    let (mut names_page, mut adds_rest) = (false, false);
    for (index, word) in (0..).zip(bytes.as_chunks().0) {
        let (address, word) = (start.plus(4 * index), u32::from_le_bytes(*word));
        if let Flow::Jump(Target::Direct(target)) | Flow::Branch(target) = decode_arm64(word, address, None).flow
            && target == entry
        {
            return true;
        }
        let distance = i64::from((word << 8).cast_signed() >> 13 << 2) | i64::from(word >> 29 & 3);
        match word & 0x9f00_0000 {
            // `adr`
            0x1000_0000 if address.0.wrapping_add_signed(distance) == entry.0 => return true,
            // `adrp`
            0x9000_0000 => {
                names_page |= (address.0 & !IN_PAGE).wrapping_add_signed(distance << 12) == entry.0 & !IN_PAGE
            }
            // `add` of a number
            _ => adds_rest |= word & 0xffc0_0000 == 0x9100_0000 && u64::from(word >> 10) & IN_PAGE == entry.0 & IN_PAGE,
        }
    }
    names_page && adds_rest
}
