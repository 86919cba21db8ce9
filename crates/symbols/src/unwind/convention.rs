//! Rules for the code that toolchains leave without call frame information.

use super::arch::{ARM64, X86, X86_64};
use super::rule::{FrameAddress, Row, Rule, Saved, SavedRegister};
use crate::elf::{Elf, InstructionSet};
use oxperf_base::Address;

/// How much of the code from a program's entry point we take to be `_start`.
const ENTRY_CODE_SIZE: u64 = 0x60;

/// The rule for a program's entry point, a PLT stub, or the first instruction of `.init` or `.fini`.
pub(crate) fn conventional_rule(elf: &Elf, address: Address) -> Option<Rule> {
    let arch = match elf.instruction_set {
        InstructionSet::X86_64 => &X86_64,
        InstructionSet::X86 => &X86,
        InstructionSet::Arm64 => &ARM64,
        InstructionSet::Arm | InstructionSet::Other => return None,
    };
    let rule = |frame_size: i64, return_address: Option<Saved>| {
        let saved = return_address.map(|place| SavedRegister { register: arch.return_address, place });
        Some(Rule::new(Row {
            frame_address: FrameAddress::Register { base: arch.stack_pointer, offset: frame_size },
            saved: Vec::from_iter(saved),
            return_register: arch.return_address,
        }))
    };

    if elf.entry.is_some_and(|entry| address.bytes_from(entry) < ENTRY_CODE_SIZE) {
        return rule(0, Some(Saved::Undefined));
    }
    if !has_no_frame_yet(elf, address) {
        return None;
    }
    // The return address is where the call left it.
    if arch.has_link_register {
        rule(0, None)
    } else {
        let word_size = arch.word_size.cast_signed();
        rule(word_size, Some(Saved::At(-word_size)))
    }
}

fn has_no_frame_yet(elf: &Elf, address: Address) -> bool {
    let starts = |name| elf.section(name).is_some_and(|section| section.address == address);
    elf.plt_sections().any(|plt| plt.addresses().contains(&address)) || starts(".init") || starts(".fini")
}
