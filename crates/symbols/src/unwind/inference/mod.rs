//! A rule for x86 code that has no call frame information, such as assembly and musl, from its instructions.
//!
//! Whatever a function has put on the stack, it takes off again before it returns. So we follow its code from the
//! address to a `ret`, and add up what happens to the stack pointer on the way. In a function that never returns, we
//! follow it from its first instruction to the address instead.

mod path;
mod value;

use super::arch::Arch;
use super::rule::{FrameAddress, Row, Rule};
use crate::elf::{Elf, InstructionSet};
use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic};
use oxperf_base::Address;
use path::{Path, Width};
use std::collections::{HashSet, VecDeque};
use value::Value;

pub(super) use path::{NARROW, WIDE};

/// Bounds the work for one address.
const MOST_INSTRUCTIONS: usize = 8192;
/// Each branch copies what its path has stored.
const MOST_COPIED_WORDS: usize = 1 << 16;

/// Where a frame stands.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    /// The next instruction to run.
    pub address: Address,
    /// Whether a call returns there.
    pub is_after_call: bool,
    /// Where its function is called, if that is known.
    pub function_entry: Option<Address>,
    /// Where its function ends, if that is known.
    pub function_end: Option<Address>,
}

/// `None` if no way leads there or to a return, or each loses track of the stack pointer.
pub(crate) fn inferred_rule(elf: &Elf, start: Start) -> Option<Rule> {
    let width = match elf.instruction_set {
        InstructionSet::X86_64 => &WIDE,
        InstructionSet::X86 => &NARROW,
        _ => return None,
    };
    let code = Code { elf, width, function_end: start.function_end };
    let rule = code.rule_by_return(&start).or_else(|| code.rule_by_entry(start.function_entry?, start.address))?;
    Some(Rule { is_inferred: true, ..rule })
}

struct Code<'a> {
    elf: &'a Elf,
    width: &'static Width,
    function_end: Option<Address>,
}

/// What a path has come to.
#[derive(PartialEq, Eq)]
enum Stop {
    /// Any instruction, which it has yet to run.
    Instruction,
    /// It has left the function.
    Return,
}

impl Code<'_> {
    fn rule_by_return(&self, start: &Start) -> Option<Rule> {
        let mut first = Path::new(self.width, start.address);
        if start.is_after_call {
            first.pass_call();
        } else if is_end_of_retpoline(self.elf, start.address) {
            first.pop();
        }
        let mut last_resort = None;
        let found = self.search(first, |path, stop| {
            let row = (stop == Stop::Return).then(|| path.row_at_return())??;
            // A path that runs on from a call that never returns into the next function finds no frame.
            if self.function_end.is_none() && path.has_called && has_no_frame(&row, self.width.arch) {
                last_resort = Some(Rule { needs_alignment: true, ..Rule::new(row) });
                return None;
            }
            Some(Rule::new(row))
        });
        found.or(last_resort.filter(|_| start.is_after_call))
    }

    fn rule_by_entry(&self, entry: Address, address: Address) -> Option<Rule> {
        let is_there = |path: &Path, stop| stop == Stop::Instruction && path.address == address;
        let row =
            self.search(Path::new(self.width, entry), |path, stop| is_there(path, stop).then(|| path.row_by_entry()));
        row?.map(Rule::new)
    }

    /// Follows every way from `first`, each instruction once, until `judge` has an answer.
    fn search<T>(&self, first: Path, mut judge: impl FnMut(&Path, Stop) -> Option<T>) -> Option<T> {
        let bits = 8 * self.width.arch.word_size as u32;
        let mut paths = VecDeque::from([first]);
        let mut seen = HashSet::new();
        let mut copied_words = 0;
        let mut effects = InstructionInfoFactory::new();
        while let Some(mut path) = paths.pop_front()
            && seen.len() < MOST_INSTRUCTIONS
            && copied_words < MOST_COPIED_WORDS
        {
            if let Some(answer) = judge(&path, Stop::Instruction) {
                return Some(answer);
            }
            if Some(path.address) == self.function_end || !seen.insert(path.address) {
                continue;
            }
            let Some(code) = self.elf.bytes_from(path.address) else { continue };
            let instruction = Decoder::with_ip(bits, &code, path.address.0, DecoderOptions::NONE).decode();
            path.address = Address(instruction.next_ip());
            let target = Some(Address(instruction.near_branch_target())).filter(|target| *target != Address(0));
            match (instruction.mnemonic(), target) {
                (Mnemonic::INVALID | Mnemonic::Int3 | Mnemonic::Ud2 | Mnemonic::Hlt, _) => {}
                (Mnemonic::Jmp, Some(address)) => {
                    path.address = address;
                    paths.push_front(path);
                }
                // It may be a switch, and only a jump through the table of imports is sure to leave the function.
                (Mnemonic::Jmp, None) if !instruction.is_ip_rel_memory_operand() => {}
                (Mnemonic::Ret | Mnemonic::Jmp, _) => {
                    if path.has_replaced_return() {
                        path.pop();
                    }
                    if let Some(answer) = judge(&path, Stop::Return) {
                        return Some(answer);
                    }
                }
                // That is how 32-bit code learns its own address.
                (Mnemonic::Call, Some(target)) if target == path.address => {
                    path.push(Value::Unknown);
                    paths.push_front(path);
                }
                // A call may never return, so the ways without one go first.
                (Mnemonic::Call, _) => {
                    path.pass_call();
                    paths.push_back(path);
                }
                (_, Some(address)) => {
                    copied_words += path.stored_words();
                    let mut taken = path.clone();
                    taken.address = address;
                    paths.push_front(taken);
                    paths.push_front(path);
                }
                _ => {
                    path.apply(&instruction, &mut effects);
                    paths.push_front(path);
                }
            }
        }
        None
    }
}

fn has_no_frame(row: &Row, arch: &Arch) -> bool {
    row.frame_address == FrameAddress::Register { base: arch.stack_pointer, offset: arch.word_size.cast_signed() }
}

/// Whether a `ret` is at an address, right after `mov REGISTER, (%rsp)`.
fn is_end_of_retpoline(elf: &Elf, address: Address) -> bool {
    const WITHOUT_REGISTER: u8 = 0b1100_0111;
    let code = elf.bytes_from(address.minus(3)).unwrap_or_default();
    matches!(*code, [0x89, operands, 0x24, 0xc3, ..] if operands & WITHOUT_REGISTER == 0x04)
}
