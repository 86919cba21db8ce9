//! Enters how an unwound stack ended in the ledger, with the reason if it is not whole.

use super::unwinder::{DEEPEST_STACK, Unwinder, UnwoundFrame};
use crate::code::Module;
use crate::feed::Observation;
use oxperf_base::{Ledger, StackFlaw};
use oxperf_format::record::misc;
use oxperf_symbols::Missing;
use oxperf_symbols::unwind::End;

/// Every page size is a multiple of it.
const SMALLEST_PAGE: u64 = 4096;

impl Unwinder {
    /// In the middle of `execve` a process has no stack: its registers still point into the old program.
    pub fn is_between_programs(&self, Observation { sample, task, .. }: &Observation) -> bool {
        let leaf = self.frames.first();
        leaf.is_some_and(|leaf| leaf.address != sample.ip && !leaf.is_mark() && task.user.find(leaf.address).is_none())
    }

    /// Counts the stack that has just been unwound.
    #[inline]
    pub fn count(&self, end: End, observation: &Observation, ledger: &mut Ledger) {
        if end == End::Root || self.is_between_programs(observation) {
            ledger.unwound.whole += 1;
        } else {
            self.count_flawed(end, observation, ledger);
        }
    }

    fn count_flawed(&self, end: End, observation: &Observation, ledger: &mut Ledger) {
        if observation.sample.user_stack.is_empty() {
            ledger.unwound.skipped += 1;
            let is_in_kernel = observation.misc & misc::MODE_MASK == misc::KERNEL;
            ledger.flaws.enter(
                if is_in_kernel { StackFlaw::NoSnapshot } else { StackFlaw::NoSnapshotInUserCode },
                "",
                1,
            );
        } else if let Some(flaw) = self.why_cut(observation).filter(|_| end == End::Cut) {
            ledger.unwound.cut += 1;
            ledger.flaws.enter(flaw, "", 1);
        } else {
            let (flaw, file) = self.why_broken(observation);
            ledger.unwound.broken += 1;
            ledger.flaws.enter(flaw, file, 1);
        }
    }

    /// `None` if the walk had lost its way before it ran off the snapshot.
    fn why_cut(&self, Observation { sample, event, task, .. }: &Observation) -> Option<StackFlaw> {
        if self.findings.has_left_stack || self.findings.is_at_switch {
            return Some(StackFlaw::OtherStack);
        }
        if self.frames.len() >= DEEPEST_STACK {
            return Some(StackFlaw::TooManyFrames);
        }
        let size = sample.user_stack.len() as u64;
        let end = self.frames.first()?.stack_pointer.plus(size);
        let has_stopped_early = size < event.attr.sample_stack_user.into() && end.0.is_multiple_of(SMALLEST_PAGE);
        let is_guess = self.findings.last_guess == Some(self.frames.len() - 1);
        let last = self.frames.last()?;
        let is_in_jit_code = last.is_mark() || task.user.find(last.address)?.module.is_jit();
        match (is_guess, has_stopped_early) {
            (false, true) => Some(StackFlaw::PageNotCopied),
            (false, false) => Some(StackFlaw::SnapshotTooShort),
            // Compilers at run time keep frame pointers as a rule. In other code without a rule, the register may hold
            // anything.
            (true, false) => is_in_jit_code.then_some(StackFlaw::SnapshotTooShort),
            (true, true) => None,
        }
    }

    /// A guess loses the registers that later rules need, so the last one is to blame even for those.
    fn why_broken<'a>(&self, Observation { task, .. }: &Observation<'a>) -> (StackFlaw, &'a str) {
        let culprit = self.findings.last_guess.map_or(self.frames.last(), |index| self.frames.get(index));
        let mapping = culprit.and_then(|frame| task.user.find(frame.address)).filter(|mapping| mapping.is_code);
        match mapping.map(|mapping| &*mapping.module) {
            None if culprit.is_some_and(UnwoundFrame::is_mark) => (StackFlaw::InJitCode, ""),
            None => (StackFlaw::NotMapped, ""),
            Some(module) if self.findings.lacks_registers && module.missing().is_none() => {
                (StackFlaw::RegisterNotShown, "")
            }
            Some(module) if module.is_jit() => (StackFlaw::InJitCode, ""),
            Some(module) if self.findings.last_guess.is_some() => (why_no_rule(module), &module.path),
            Some(module) => (StackFlaw::RuleLeadsNowhere, &module.path),
        }
    }
}

fn why_no_rule(module: &Module) -> StackFlaw {
    match module.missing() {
        None => StackFlaw::NoRule,
        Some(Missing::Absent) => StackFlaw::FileGone,
        Some(Missing::Changed) => StackFlaw::OtherBuild,
        Some(Missing::Forbidden) => StackFlaw::FileForbidden,
        Some(_) => StackFlaw::FileUnreadable,
    }
}
