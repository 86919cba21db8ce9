//! What a wait was for, and who ended it.

use super::reason::{ends_interrupt, is_own_delivery, reason_of_wait, reason_of_waking};
use super::timelines::{Coverage, Stretch, Timelines, WakerSample};
use crate::profile::{FrameId, FrameKind, SumId, Waiting};
use crate::query::purpose::Purpose;
use crate::selection::Selection;
use oxperf_base::Nanos;
use oxperf_format::waits::{Reason, WaitDetails, Waking};
use std::cmp::Reverse;
use std::ops::Range;

/// How a waker has ended a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WakerKind {
    /// It is a thread that has woken the waiter.
    Thread,
    /// It is a thread or a child that has exited, which the waiter waited for. Its sum gives only the thread.
    Exit,
    /// It is an interrupt. The thread of its sum has nothing to do with it.
    Interrupt,
    /// It is the thread that had the CPU for longest while the waiter wanted it.
    HolderOfCpu,
}

/// Who has ended a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waker {
    /// When.
    pub time: Nanos,
    /// Its thread, and where that was.
    pub sum: SumId,
    /// How.
    pub kind: WakerKind,
}

/// One wait of one thread, or with [`WaitDetails::summed`] several short ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    /// From its first selected moment to its last.
    pub time: Range<Nanos>,
    /// How much of that is selected.
    pub length: Nanos,
    /// Its thread and its stack.
    pub sum: SumId,
    /// What it was for.
    pub reason: Reason,
    /// The flags in these also tell of what the selection has cut off.
    pub details: WaitDetails,
    /// `None` if that is not known.
    pub waker: Option<Waker>,
}

impl Wait {
    /// The longest is the least. No two waits have the same.
    pub(super) fn rank(&self) -> (Reverse<Nanos>, Nanos, SumId) {
        (Reverse(self.length), self.time.start, self.sum)
    }
}

impl Timelines {
    /// The names of the kernel's functions on a stack, the innermost first.
    fn kernel_functions(&self, sum: SumId) -> impl Iterator<Item = &str> {
        let functions = self.profile.stack(self.sum(sum)).iter().map(|frame| self.profile.function(*frame));
        let in_kernel = functions.take_while(|function| function.kind() == FrameKind::Kernel);
        in_kernel.map(|function| function.name.as_deref().unwrap_or_default())
    }

    /// The frames of a sample, the innermost first. None if its stack was missed.
    pub fn stack(&self, sum: SumId) -> &[FrameId] {
        let sum = self.sum(sum);
        if self.profile.function(sum.leaf).kind() == FrameKind::NoStack { &[] } else { self.profile.stack_or_leaf(sum) }
    }

    /// For an interrupt, only its own frames.
    pub fn stack_of_waker(&self, waker: &Waker) -> &[FrameId] {
        let stack = self.stack(waker.sum);
        match waker.kind {
            WakerKind::Thread | WakerKind::HolderOfCpu => stack,
            WakerKind::Exit => &[],
            WakerKind::Interrupt => {
                let own = self.kernel_functions(waker.sum).position(ends_interrupt).map(|last| last + 1);
                &stack[..own.unwrap_or_else(|| self.kernel_functions(waker.sum).count())]
            }
        }
    }

    /// `None` for a soft interrupt whose frames do not show whose work it was.
    fn waker_of(&self, &WakerSample { time, sum, waking }: &WakerSample) -> Option<Waker> {
        let kind = match waking {
            Waking::ByThread(_) => WakerKind::Thread,
            Waking::BySoftInterrupt(_) if is_own_delivery(self.kernel_functions(sum))? => WakerKind::Thread,
            Waking::ByHolderOfCpu(_) => WakerKind::HolderOfCpu,
            _ => WakerKind::Interrupt,
        };
        Some(Waker { time, sum, kind })
    }

    /// For a wait that no recorded waking has ended.
    fn exit_that_ended(&self, stretch: &Stretch, reason: Reason) -> Option<Waker> {
        if self.coverage == Coverage::None || stretch.details.is_unfinished || stretch.details.summed > 0 {
            return None;
        }
        let pid = self.profile.context(self.sum(stretch.sum)).pid;
        let exit = match reason {
            Reason::Child => self.lists.exits.of_child(pid, &stretch.time())?,
            Reason::Lock if self.purpose(stretch.sum) == Purpose::Join => {
                self.lists.exits.of_thread(pid, &stretch.time())?
            }
            _ => return None,
        };
        let stretches = self.lists.threads.get(&exit.tid)?;
        let last = stretches[..stretches.partition_point(|stretch| stretch.end <= exit.time)].last()?;
        Some(Waker { time: exit.time, sum: last.sum, kind: WakerKind::Exit })
    }

    /// Whether its cgroup was let go during a wait for a CPU, after being held up for most of that.
    fn is_for_quota(&self, stretch: &Stretch) -> bool {
        let Some(renewals) = self.lists.renewals.get(&self.profile.context(self.sum(stretch.sum)).pid) else {
            return false;
        };
        /// The recorder may be held up between reading an account and noting it.
        const LATENESS: Nanos = Nanos::from_millis(30);
        let time = stretch.time();
        let later = &renewals[renewals.partition_point(|renewal| renewal.time.end < time.start)..];
        let during = later.iter().take_while(|renewal| renewal.time.start <= time.end + LATENESS);
        let throttled: Nanos = during.map(|renewal| renewal.throttled).sum();
        // The time of a renewal is known too roughly to say that of the short waits around it.
        const SHORTEST: Nanos = Nanos::from_millis(5);
        stretch.length >= SHORTEST && throttled + throttled >= stretch.length
    }

    pub(super) fn purpose(&self, sum: SumId) -> Purpose {
        self.purposes[sum.index()]
    }

    /// Whether a waker was ending its process, which wakes all other threads so that they exit.
    pub(super) fn is_ending_process(&self, waker: &Waker) -> bool {
        self.kernel_functions(waker.sum).any(|function| matches!(function, "zap_other_threads" | "do_group_exit"))
    }

    /// What the kernel's frames tell of a wait, or for a waker's sample of the wait that it has ended.
    fn reason_by_stack(&self, sum: SumId) -> Reason {
        *self.reasons[sum.index()].get_or_init(|| match self.profile.waiting(self.sum(sum).event) {
            Some(_) => reason_of_wait(self.kernel_functions(sum)),
            None => reason_of_waking(self.kernel_functions(sum)),
        })
    }

    fn reason_of(&self, stretch: &Stretch) -> Reason {
        if stretch.state == Some(Waiting::Preempted) {
            return if self.is_for_quota(stretch) { Reason::Quota } else { Reason::Cpu };
        }
        let reason = match stretch.details.reason {
            Reason::Unknown => self.reason_by_stack(stretch.sum),
            reason => reason,
        };
        if reason == Reason::Lock && self.purpose(stretch.sum) == Purpose::Sleep {
            return Reason::Timer;
        }
        match stretch.waker.as_ref().map(|waker| self.reason_by_stack(waker.sum)) {
            Some(by_waker) if reason == Reason::Poll && by_waker != Reason::Unknown => by_waker,
            _ => reason,
        }
    }

    pub(super) fn wait_of(&self, stretch: &Stretch) -> Wait {
        let reason = self.reason_of(stretch);
        let waker = match &stretch.waker {
            // Whoever ran while a cgroup was held up kept nobody from the CPU.
            _ if reason == Reason::Quota => None,
            Some(sample) => self.waker_of(sample),
            None => self.exit_that_ended(stretch, reason),
        };
        let Stretch { length, sum, details, .. } = *stretch;
        Wait { time: stretch.time(), length, sum, reason, details, waker }
    }

    fn is_shown(&self, stretch: &Stretch, selection: &Selection) -> bool {
        let sum = self.sum(stretch.sum);
        let thread = self.profile.context(sum);
        let is_in_code = |frame: &FrameId| self.profile.function(*frame).is_shown_by(selection);
        selection.shows_thread(thread.pid, thread.tid, &thread.comm)
            && (selection.cpus.is_empty() || selection.cpus.contains(&stretch.cpu))
            // Every wait is in the scheduler, so it is its callers that tell.
            && (!selection.restricts_code() || self.profile.stack_or_leaf(sum).iter().any(is_in_code))
    }

    /// The selected parts of the selected waits, in no order. Sums of short waits are among them.
    pub fn selected_waits(&self, selection: &Selection) -> impl Iterator<Item = Wait> {
        self.lists.threads.values().flatten().filter_map(move |stretch| {
            let whole = stretch.time();
            let mut parts = selection.times.parts_of(whole.clone());
            let first = parts.next().filter(|_| stretch.state.is_some() && self.is_shown(stretch, selection))?;
            let mut wait = self.wait_of(stretch);
            wait.time = first.start..parts.last().map_or(first.end, |last| last.end);
            wait.length = selection.selected_time(whole.clone());
            wait.details.began_earlier |= wait.time.start > whole.start;
            wait.details.is_unfinished |= wait.time.end < whole.end;
            Some(wait)
        })
    }

    /// The same, the longest first.
    pub fn waits(&self, selection: &Selection) -> Vec<Wait> {
        let mut waits: Vec<Wait> = self.selected_waits(selection).collect();
        waits.sort_unstable_by_key(Wait::rank);
        waits
    }
}
