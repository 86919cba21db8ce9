//! What a waker did while another thread waited for it.

use super::causes::{Wait, WakerKind};
use super::digest::overlap;
use super::runs::Digest;
use super::timelines::Timelines;
use crate::profile::{FrameId, FrameKind, FunctionId, SumId, Waiting};
use oxperf_base::Nanos;
use std::cmp::Reverse;

/// A waker's own wait is followed if it took this part of the time, or more.
const PART_THAT_IS_FOLLOWED: u64 = 10;

/// Time that a thread has spent in one way in one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pastime {
    /// The innermost of the user's own; `None` where the stack was missed.
    pub function: Option<FunctionId>,
    /// `None` for running.
    pub state: Option<Waiting>,
    /// How much.
    pub length: Nanos,
}

/// What a waker did during a wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meanwhile {
    /// The longest first. Empty if its thread was not recorded.
    pub pastimes: Vec<Pastime>,
    /// The wait of its own that took the most of that time, cut to it, if that was much. It is the next link of the
    /// chain.
    pub waited: Option<Wait>,
}

impl Meanwhile {
    /// The time in one state.
    pub fn total(&self, state: Option<Waiting>) -> Nanos {
        self.pastimes.iter().filter(|pastime| pastime.state == state).map(|pastime| pastime.length).sum()
    }
}

impl Timelines {
    /// The function that a sample is named by: the innermost that is the user's own, or else not the kernel's.
    pub fn own_function(&self, sum: SumId) -> Option<FunctionId> {
        let stack = self.stack(sum);
        let is_in_process = |frame: &&FrameId| self.profile.function(**frame).kind() != FrameKind::Kernel;
        let frame =
            self.own_code.innermost(stack).or_else(|| stack.iter().find(is_in_process).or(stack.first()).copied())?;
        Some(self.profile.frame(frame).function)
    }

    /// Without the frames at either end that are not the user's own, but for the one that the user's code has called.
    pub fn own_part<'a>(&self, stack: &'a [FrameId]) -> Option<&'a [FrameId]> {
        let innermost = stack.iter().position(|frame| self.own_code.contains(*frame))?;
        let outermost = stack.iter().rposition(|frame| self.own_code.contains(*frame))?;
        let is_called = |index: &usize| self.profile.function(stack[*index]).kind() != FrameKind::Kernel;
        Some(&stack[innermost.checked_sub(1).filter(is_called).unwrap_or(innermost)..=outermost])
    }

    /// `None` unless a thread has ended the wait.
    pub fn meanwhile(&self, wait: &Wait) -> Option<Meanwhile> {
        let waker = wait.waker.filter(|waker| waker.kind != WakerKind::Interrupt)?;
        let time = wait.time.start..wait.time.end.min(waker.time);
        let tid = self.profile.context(self.sum(waker.sum)).tid;
        // A wait that ended no sooner cannot have led to this one, so every chain ends.
        let Digest { totals, longest_wait } = self.digest(tid, &time, waker.time);
        let is_much = |length: Nanos| length.0 >= (time.end - time.start).0.div_ceil(PART_THAT_IS_FOLLOWED).max(1);
        let waited = longest_wait.filter(|(length, _)| waker.kind != WakerKind::HolderOfCpu && is_much(*length));
        let waited = waited.map(|(length, place)| {
            let stretch = &self.stretches_of(tid)[place];
            Wait { time: overlap(stretch, &time), length, ..self.wait_of(stretch) }
        });
        let mut pastimes =
            Vec::from_iter(totals.into_iter().map(|((function, state), length)| Pastime { function, state, length }));
        pastimes.sort_by_key(|pastime| Reverse(pastime.length));
        Some(Meanwhile { pastimes, waited })
    }
}
