//! DWARF expressions in call frame information, as signal frames, PLT stubs and realigned stacks use them.

use super::arch::Register;
use super::snapshot::{End, Registers, StackCopy};
use gimli::{EvaluationResult, Value};
use oxperf_base::Address;

/// An expression can jump backwards, and so run for ever.
const MOST_STEPS: u32 = 256;

/// Runs `code`, which starts with `initial` on its stack of operands.
pub(super) fn evaluate(
    code: &[u8],
    initial: Option<Address>,
    registers: &Registers,
    stack: &StackCopy,
) -> Result<u64, End> {
    let encoding = gimli::Encoding { address_size: stack.word_size as u8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = gimli::Expression(gimli::EndianSlice::new(code, gimli::LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MOST_STEPS);
    if let Some(Address(value)) = initial {
        evaluation.set_initial_value(value);
    }

    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| End::Broken)? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, size, .. } => {
                let word = stack.read(Address(address))?;
                evaluation.resume_with_memory(Value::Generic(low_bytes(word, size)))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                let register = Register::from_dwarf(register).ok_or(End::Broken)?;
                evaluation.resume_with_register(Value::Generic(registers.get(register)?))
            }
            _ => return Err(End::Broken),
        };
    }
    match evaluation.as_result() {
        [gimli::Piece { location: gimli::Location::Address { address }, .. }] => Ok(*address),
        _ => Err(End::Broken),
    }
}

fn low_bytes(word: u64, count: u8) -> u64 {
    match 1u64.checked_shl(u8::BITS * u32::from(count)) {
        Some(limit) => word % limit,
        None => word,
    }
}
