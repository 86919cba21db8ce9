//! DWARF expressions in call frame information, as signal frames, PLT stubs and realigned stacks use them.

use super::{End, Walker};
use gimli::{EvaluationResult, Value};

impl Walker<'_> {
    pub(super) fn evaluate(&self, code: &[u8], initial: Option<u64>) -> Result<u64, End> {
        const MOST_STEPS: u32 = 256;
        let encoding =
            gimli::Encoding { address_size: self.arch.word_size as u8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation = gimli::Expression(gimli::EndianSlice::new(code, gimli::LittleEndian)).evaluation(encoding);
        evaluation.set_max_iterations(MOST_STEPS);
        initial.inspect(|value| evaluation.set_initial_value(*value));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| End::Broken)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let mask = 1u64.checked_shl(8 * u32::from(size)).map_or(u64::MAX, |limit| limit - 1);
                    evaluation.resume_with_memory(Value::Generic(self.read(address)? & mask))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    let number = u8::try_from(register.0).map_err(|_| End::Broken)?;
                    evaluation.resume_with_register(Value::Generic(self.get(number)?))
                }
                _ => return Err(End::Broken),
            };
        }
        match evaluation.as_result() {
            [gimli::Piece { location: gimli::Location::Address { address }, .. }] => Ok(*address),
            _ => Err(End::Broken),
        }
    }
}
