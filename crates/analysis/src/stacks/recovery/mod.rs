//! Recovers the registers that a walk needs when its sample has only the stack pointer and the instruction pointer, as
//! that of a blocked thread from `/proc` has.
//!
//! `base` finds a frame pointer, and `link` arm64's return address. Both read the `code`, and put what they suppose to
//! a
//! `trial`. A register about which doubt remains stays unknown, and the stack ends there.

mod base;
mod code;
mod link;
mod trial;

use super::rule_cache::RuleCache;
use crate::timeline::Space;
use code::Code;
use oxperf_base::Address;
use oxperf_symbols::unwind::{Position, Walker};
use trial::{MOST_STEPS, Trials};

pub(super) use code::Place;

#[derive(Default)]
pub(super) struct Recovery {
    code: Code,
}

impl Recovery {
    /// Gives the walker the register that it lacks to leave its frame, if that can be found. Where only the caller's
    /// function can be, and not the call in it, returns that function's start.
    #[cold]
    pub fn supply(
        &mut self,
        walker: &mut Walker,
        frame: Place,
        position: Position,
        space: &Space,
        rules: &mut RuleCache,
    ) -> Option<Address> {
        let arch = walker.arch();
        let rule = rules.get(frame.mapping, frame.address, position)?;
        let is_unknown = |register: &u8| walker.register(*register).is_none();
        let base = rule.base(arch).filter(is_unknown);
        let link = rule.return_register().filter(|_| position == Position::Interrupted).filter(is_unknown);
        let register = base.or(link)?;
        let rule = rule.clone();
        let mut trials = Trials { arch, space, rules, code: &mut self.code, steps_left: MOST_STEPS };
        if base.is_some() {
            let value = base::find_base(&mut trials, walker, frame, position, &rule)?;
            walker.supply(register, value);
            return None;
        }
        let link = link::find_link(&mut trials, walker, frame, &rule)?;
        walker.supply(register, link.return_address);
        link.vague_caller
    }
}
