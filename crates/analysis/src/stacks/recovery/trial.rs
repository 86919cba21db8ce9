//! Walks on from a supposed value of a register, to see whether the rest of the stack bears it out.

use super::code::{Code, Leads, Place};
use crate::stacks::rule_cache::RuleCache;
use crate::timeline::Space;
use oxperf_base::Address;
use oxperf_symbols::unwind::{Arch, End, Position, Walker};

/// Bounds the work for one frame, over all its trials.
pub const MOST_STEPS: usize = 1 << 16;

/// One step of a trial.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Caller {
    /// Inside its call.
    pub address: Address,
    pub stack_pointer: Address,
    /// Whether its call leads to the frame before it.
    pub leads: Leads,
}

/// Where a trial has ended without meeting a contradiction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Root,
    EndOfSnapshot,
    /// At code that only a guess or a runtime's reader gets past.
    Undescribed,
}

/// A walk that nothing contradicts.
pub struct Trail {
    /// From the innermost on.
    pub callers: Vec<Caller>,
    pub reach: Reach,
}

/// What trials need.
pub struct Trials<'a> {
    pub arch: &'static Arch,
    pub space: &'a Space,
    pub rules: &'a mut RuleCache,
    pub code: &'a mut Code,
    /// At zero, trials fail for no fault of their own, and nothing may be concluded from them.
    pub steps_left: usize,
}

impl<'a> Trials<'a> {
    /// Walks from a frame for at most `most_callers` steps. `None` if the stack contradicts the walker's registers.
    pub fn run(
        &mut self,
        mut walker: Walker,
        mut frame: Place<'a>,
        mut position: Position,
        most_callers: usize,
    ) -> Option<Trail> {
        let mut callers = Vec::new();
        let reach = loop {
            self.steps_left = self.steps_left.checked_sub(1)?;
            let Some(rule) = self.rules.get(frame.mapping, frame.address, position) else {
                // musl's threads start in code without tables.
                break if frame.mapping.module.is_c_runtime() { Reach::Root } else { Reach::Undescribed };
            };
            if rule.is_root() {
                break Reach::Root;
            }
            if callers.len() == most_callers {
                break Reach::Undescribed;
            }
            if let Some(base) = rule.base(self.arch) {
                let distance = self.code.distance(frame, base);
                let bottom = walker.stack_pointer();
                match (walker.register(base), distance.exact()) {
                    (Some(value), _) if distance.allows(Address(value).bytes_from(bottom)) => {}
                    (Some(_), _) => return None,
                    (None, Some(bytes)) => walker.supply(base, bottom.plus(bytes)),
                    (None, None) => break Reach::Undescribed,
                }
            }
            let was_signal = rule.is_signal_frame;
            match walker.step(rule) {
                Ok(()) => {}
                Err(End::Cut) => break Reach::EndOfSnapshot,
                // A return address of zero is more often a local variable than a root.
                Err(End::Root | End::Broken) => return None,
            }
            position = if was_signal { Position::Interrupted } else { Position::Calling };
            let caller = Place::find(self.space, self.arch, walker.ip.minus((!was_signal).into()))?;
            let leads = if was_signal { Leads::Perhaps } else { self.leads(caller, frame) };
            if leads == Leads::No {
                return None;
            }
            callers.push(Caller { address: caller.address, stack_pointer: walker.stack_pointer(), leads });
            frame = caller;
        };
        Some(Trail { callers, reach })
    }

    /// A signal's handler returns to code that has not called it.
    fn leads(&mut self, caller: Place, callee: Place) -> Leads {
        let rule = self.rules.get(caller.mapping, caller.address, Position::Calling);
        if rule.is_some_and(|rule| rule.is_signal_frame) {
            return Leads::Perhaps;
        }
        self.code.leads(caller, callee, self.space)
    }
}
