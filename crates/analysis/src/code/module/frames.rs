//! What a module tells those who follow stacks through its code.

use super::{Module, ModuleKind};
use crate::code::offset::ModuleOffset;
use oxperf_base::Address;
use oxperf_symbols::Binary;
use oxperf_symbols::unwind::{Position, Rule};

impl Module {
    pub(super) fn user_binary_at(&self, offset: ModuleOffset) -> Option<(&Binary, Address)> {
        if matches!(self.kind, ModuleKind::File | ModuleKind::Vdso) { self.binary_at(offset) } else { None }
    }

    /// How to get from the frame at an offset to its caller's.
    pub fn unwind_rule(&self, offset: ModuleOffset, position: Position) -> Option<Rule> {
        if self.is_jit() {
            return self.jit_rule(offset);
        }
        let (binary, address) = self.user_binary_at(offset)?;
        binary.unwind_rule(address, position)
    }

    /// `None` if that is not known.
    pub(crate) fn keeps_frame_pointer(&self, offset: ModuleOffset) -> Option<bool> {
        let (binary, address) = self.user_binary_at(offset)?;
        binary.keeps_frame_pointer(address)
    }

    /// Whether a return address is that of a direct call to the function around `callee`.
    pub(crate) fn is_call_of(&self, return_offset: ModuleOffset, callee: ModuleOffset) -> bool {
        let places = self.user_binary_at(return_offset).zip(self.user_binary_at(callee));
        places.is_some_and(|((binary, return_address), (_, callee))| binary.is_call_of(return_address, callee))
    }

    /// Whether a call or a signal can have left a return address. Taken to be so where the code is not at hand.
    pub(crate) fn can_return_to(&self, offset: ModuleOffset) -> bool {
        let Some((binary, address)) = self.user_binary_at(offset) else { return true };
        binary.follows_call(address)
            || binary.unwind_rule(address.minus(1), Position::Calling).is_some_and(|rule| rule.is_signal_frame)
    }

    pub(crate) fn is_in_go_code(&self, offset: ModuleOffset) -> bool {
        self.user_binary_at(offset).is_some_and(|(binary, address)| binary.is_in_go_code(address))
    }
}
