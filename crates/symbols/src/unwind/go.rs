//! Rules from Go's frame sizes, with what its tables leave unsaid: every frame links the frame pointer, and some
//! functions change stacks.

use super::arch::{Arch, X86_64};
use super::rule::{Form, FrameAddress, Row, Rule, Saved, SavedRegister};
use crate::go::Function;
use oxperf_base::Address;

const WORD_SIZE: i32 = 8;

/// Their tables describe the stack that they were called on, and they go on to call on another.
const STACK_SWITCHES: [&str; 7] = [
    "runtime.systemstack",
    "runtime.morestack",
    "runtime.mcall",
    "runtime.asmcgocall",
    "runtime.cgocallback",
    "runtime.nanotime1",
    "runtime.walltime",
];

pub(super) fn switches_stacks(function: &str) -> bool {
    STACK_SWITCHES.contains(&function)
}

/// The rule at an address of a function in the runtime's table.
pub(crate) fn rule_in_go(arch: &Arch, function: &Function, address: Address) -> Option<Rule> {
    let frame_size = i64::from(function.frame_size(address)?);
    let word_size = arch.word_size.cast_signed();
    let at = |register, offset| SavedRegister { register, place: Saved::At(offset) };
    let (offset, saved) = match (arch.has_link_register, frame_size) {
        (false, _) => (frame_size + word_size, vec![at(arch.return_address, -word_size)]),
        (true, 0) => (0, Vec::new()),
        // The return address is the lowest word of the frame, and the caller's frame pointer is just below that.
        (true, _) => {
            (frame_size, vec![at(arch.return_address, -frame_size), at(arch.frame_pointer, -frame_size - word_size)])
        }
    };
    let frame_address = FrameAddress::Register { base: arch.stack_pointer, offset };
    let code = function.code();
    Some(Rule {
        is_at_last_byte: address.plus(1) == code.end,
        function_offset: address.bytes_from(code.start) as u32,
        ..Rule::new(Row { frame_address, saved, return_register: arch.return_address })
    })
}

/// Adds the frame pointer to a rule for x86-64 from Go's tables. It is saved next to the return address.
pub(super) fn with_frame_pointer(rule: Rule) -> Rule {
    let Form::Plain(plain) = &rule.form else { return rule };
    if plain.base != X86_64.stack_pointer || plain.offset <= WORD_SIZE {
        return rule;
    }
    let saved = |register, words: i32| SavedRegister { register, place: Saved::At((-words * WORD_SIZE).into()) };
    let row = Row {
        frame_address: FrameAddress::Register { base: plain.base, offset: plain.offset.into() },
        saved: vec![saved(X86_64.return_address, 1), saved(X86_64.frame_pointer, 2)],
        return_register: X86_64.return_address,
    };
    Rule { form: Rule::new(row).form, ..rule }
}
