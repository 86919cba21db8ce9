//! Tests of the unwinder, on rows, stacks and files that are built for each.

mod callees;
mod cfi;
mod convention;
mod distance;
mod expression;
mod inference;
mod rule;
mod walker;

use super::arch::Register;
use super::rule::{FrameAddress, Row, Saved, SavedRegister};
use super::{Arch, End, Position, Rule, Walker};
use oxperf_base::Address;

const RBX: Register = Register(3);
const RBP: Register = Register(6);
const RSP: Register = Register(7);
const R12: Register = Register(12);
const RIP: Register = Register(16);
const X29: Register = Register(29);
const X30: Register = Register(30);
const SP: Register = Register(31);

/// The sampled stack pointer and instruction pointer.
const STACK: u64 = 0x7000;
const IP: u64 = 0x4000;

/// A stack whose word at index `n` is at `STACK + 8 * n`.
fn stack_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Starts at `IP` and `STACK`. Of the other registers, only those given are known.
fn start<'a>(arch: &'static Arch, registers: &[(Register, u64)], stack: &'a [u8]) -> Walker<'a> {
    let sampled = |kernel_number| {
        if kernel_number == arch.kernel_ip {
            return Some(IP);
        }
        let mut known = registers.iter().copied().chain([(arch.stack_pointer, STACK)]);
        known.find(|(register, _)| arch.kernel_numbers[register.index()] == kernel_number).map(|(_, value)| value)
    };
    Walker::new(arch, sampled, stack).unwrap()
}

fn row(arch: &Arch, base: Register, offset: i64, saved: &[(Register, Saved)]) -> Row {
    Row {
        frame_address: FrameAddress::Register { base, offset },
        saved: saved.iter().cloned().map(|(register, place)| SavedRegister { register, place }).collect(),
        return_register: arch.return_address,
    }
}

/// The instruction pointer and the stack pointer after a step.
fn step(walker: &mut Walker, rule: &Rule) -> Result<(u64, u64), End> {
    walker.step(rule)?;
    Ok(position(walker))
}

fn position(walker: &Walker) -> (u64, u64) {
    (walker.ip.0, walker.stack_pointer().0)
}

/// What a walker knows of a register, found by taking that for the return address of a signal frame.
fn value_of(register: Register, walker: &Walker, arch: &Arch) -> Option<u64> {
    let row = Row { return_register: register, ..row(arch, arch.stack_pointer, 0, &[]) };
    let mut walker = walker.clone();
    walker.step(&Rule { is_signal_frame: true, ..Rule::new(row) }).ok()?;
    let Address(value) = walker.ip;
    Some(value)
}
