//! InstructionSet code as text.

use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64;

use crate::elf::InstructionSet;
use oxperf_base::Address;

pub struct DecodedInstruction {
    pub address: Address,
    pub text: String,
    pub target: Option<Referent>,
}

#[derive(Clone, Copy)]
pub enum Referent {
    /// Of a jump or a call.
    Code(Address),
    /// Of an operand that is relative to the instruction.
    Data(Address),
}

/// `None` for a machine that we cannot read.
pub fn disassemble(
    machine: InstructionSet,
    code: &[u8],
    Address(address): Address,
    is_intel_syntax: bool,
) -> Option<Vec<DecodedInstruction>> {
    match machine {
        InstructionSet::X86_64 => Some(x86(64, code, address, is_intel_syntax)),
        InstructionSet::X86 => Some(x86(32, code, address, is_intel_syntax)),
        InstructionSet::Arm64 => Some(
            (0..).zip(code.as_chunks().0).map(|(index, word)| arm64(*word, address.wrapping_add(4 * index))).collect(),
        ),
        InstructionSet::Arm | InstructionSet::Other => None,
    }
}

fn x86(bits: u32, code: &[u8], address: u64, is_intel_syntax: bool) -> Vec<DecodedInstruction> {
    let (mut intel, mut gas) = (iced_x86::IntelFormatter::new(), iced_x86::GasFormatter::new());
    let formatter: &mut dyn iced_x86::Formatter = if is_intel_syntax { &mut intel } else { &mut gas };
    let options = formatter.options_mut();
    options.set_first_operand_char_index(7);
    options.set_uppercase_hex(false);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    let describe = |instruction: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let code =
            Some(instruction.near_branch_target()).filter(|target| *target != 0).map(Address).map(Referent::Code);
        let data = instruction
            .is_ip_rel_memory_operand()
            .then(|| Referent::Data(Address(instruction.ip_rel_memory_address())));
        DecodedInstruction { address: Address(instruction.ip()), text, target: code.or(data) }
    };
    iced_x86::Decoder::with_ip(bits, code, address, iced_x86::DecoderOptions::NONE).into_iter().map(describe).collect()
}

fn arm64(word: [u8; 4], address: u64) -> DecodedInstruction {
    let Ok(decoded) = a64::InstDecoder::default().decode(&mut U8Reader::new(&word)) else {
        return DecodedInstruction {
            address: Address(address),
            text: format!(".inst  {:#010x}", u32::from_le_bytes(word)),
            target: None,
        };
    };
    let distance = decoded
        .operands
        .iter()
        .find_map(|operand| if let a64::Operand::PCOffset(distance) = operand { Some(*distance) } else { None });
    let (text, is_page) = (decoded.to_string(), decoded.opcode == a64::Opcode::ADRP);
    let target =
        distance.map(|distance| if is_page { address & !0xfff } else { address }.wrapping_add_signed(distance));
    let text =
        text.split_once('$').zip(target).map_or(text.clone(), |((start, _), target)| format!("{start}{target:#x}"));
    let is_branch = ["b", "cb", "tb"].iter().any(|prefix| text.starts_with(prefix));
    DecodedInstruction {
        address: Address(address),
        text,
        target: target.filter(|_| !is_page).map(Address).map(if is_branch { Referent::Code } else { Referent::Data }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branches_have_their_targets_on_both_machines() {
        let texts = |machine, code: &[u8]| {
            disassemble(machine, code, Address(0x1000), false)
                .unwrap()
                .into_iter()
                .map(|instruction| instruction.text)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            texts(InstructionSet::X86_64, &[0x48, 0x01, 0xd8, 0x75, 0xfb]),
            ["add    %rbx,%rax", "jne    0x1000"]
        );
        assert_eq!(
            texts(InstructionSet::Arm64, &[0x00, 0x04, 0x00, 0x91, 0xff, 0xff, 0xff, 0x97]),
            ["add x0, x0, #0x1", "bl 0x1000"]
        );
    }
}
