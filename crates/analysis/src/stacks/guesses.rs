//! Steps that no table vouches for, and the checks of where they lead.

use crate::code::Detail;
use crate::timeline::{Mapping, Space};
use oxperf_base::Address;
use oxperf_symbols::unwind::{End, Rule, Walker};

#[inline]
pub(super) fn code_at(space: &Space, address: Address) -> Option<&Mapping> {
    space.find(address).filter(|mapping| mapping.is_code)
}

/// The function by which C calls Go makes two links in newer versions, and the first has no return address.
pub(super) fn links_twice(mapping: &Mapping, address: Address) -> bool {
    let offset = mapping.offset_of(address);
    let symbol = || mapping.module.name_offset(offset, Detail::default()).symbol;
    mapping.module.is_in_go_code(offset) && symbol().is_some_and(|symbol| symbol.name == "crosscall2")
}

#[cold]
pub(super) fn step_by_search(walker: &mut Walker, rule: &Rule, mapping: &Mapping, address: Address) -> Result<(), End> {
    walker.step_by_search(rule, |word| {
        (mapping.start..mapping.end).contains(&word)
            && mapping.module.is_call_of(mapping.offset_of(word), mapping.offset_of(address))
    })
}

/// `None` if an inferred rule leads to nothing that could have called.
pub(super) fn step_if_plausible(walker: &mut Walker, rule: &Rule, space: &Space) -> Option<Result<(), End>> {
    const ALIGNMENT_AT_CALLS: u64 = 16;
    let mut caller = walker.clone();
    match caller.step(rule) {
        Ok(()) if rule.needs_alignment && !caller.stack_pointer().0.is_multiple_of(ALIGNMENT_AT_CALLS) => None,
        Ok(()) if can_return_to(space, caller.ip) => {
            *walker = caller;
            Some(Ok(()))
        }
        Err(End::Cut) if !rule.needs_alignment => Some(Err(End::Cut)),
        _ => None,
    }
}

fn can_return_to(space: &Space, address: Address) -> bool {
    code_at(space, address.minus(1)).is_some_and(|mapping| mapping.module.can_return_to(mapping.offset_of(address)))
}

/// `python -X perf` calls through code that only aligns the stack, and leaves the frame pointer as it was. Says whether
/// this is such code, which it takes to be so only if the frame pointer leads to no code.
pub(super) fn step_past_trampoline(walker: &mut Walker, space: &Space) -> bool {
    let mut by_frame_pointer = walker.clone();
    if by_frame_pointer.step_by_frame_pointer().is_ok() && code_at(space, by_frame_pointer.ip).is_some() {
        return false;
    }
    let mut caller = walker.clone();
    let is_in_file = |address| {
        code_at(space, address).is_some_and(|mapping| !mapping.module.is_jit() && mapping.module.elf().is_some())
    };
    let is_one = caller.step_past_padding().is_ok() && is_in_file(caller.ip) && can_return_to(space, caller.ip);
    if is_one {
        *walker = caller;
    }
    is_one
}

/// Steps by frame pointer. Where that leads to no code, the function may not have made its frame yet.
pub(super) fn step_without_rule(walker: &mut Walker, may_lack_frame: bool, space: &Space) -> Result<(), End> {
    let is_code = |address| code_at(space, address).is_some();
    let mut frameless = walker.clone();
    let outcome = walker.step_by_frame_pointer();
    let has_failed = outcome == Err(End::Broken) || (outcome.is_ok() && !is_code(walker.ip));
    if has_failed && may_lack_frame && frameless.step_from_entry().is_ok() && can_return_to(space, frameless.ip) {
        *walker = frameless;
        return Ok(());
    }
    outcome
}
