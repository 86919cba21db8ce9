//! Gets the stacks and the wakers of waits, at a cost that stays bounded however often threads switch.
//!
//! The kernel takes the stack of every switch and waking while the `budget` lasts. A `looker` fetches that of a thread
//! which is still blocked a moment later without one. For a user who may not see the kernel, that is all there is.

mod budget;
mod calls;
mod governor;
mod looker;
mod plan;
mod threads;
mod throttling;

pub use plan::WaitOptions;
pub(super) use plan::WaitPlan;

use super::runtimes::LiveRuntimes;
use budget::Traffic;
use governor::Governor;
use looker::Looker;
use oxperf_base::{Diagnostic, Machine, Nanos, Pid, Result, Tid};
use oxperf_capture::sample::Sampler;
use oxperf_capture::tasks;
use oxperf_capture::wait::monotonic_time;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, kind};
use oxperf_format::sample::{Origin, Sample};
use oxperf_format::sideband::Sideband;
use oxperf_rewrite::waits::{Helper, Note, NoteWriter, WakingFields};
use std::sync::Arc;
use std::time::Duration;
use threads::WaitingThreads;

/// Between drains while all stacks come from looks, and threads have lately been switching.
const EAGER_TICK: Duration = Duration::from_millis(1);
/// While only those of long waits do.
const WATCHFUL_TICK: Duration = Duration::from_millis(2);
const LATELY: Nanos = Nanos::from_millis(200);
const BETWEEN_TIMES_TOLD: Nanos = Nanos::from_millis(250);

/// Follows a run's records on the thread that drains them.
pub(super) struct WaitWatch {
    pub plan: WaitPlan,
    machine: Machine,
    metadata: Metadata,
    /// By event.
    helpers: Vec<Option<Helper>>,
    notes: NoteWriter,
    looker: Looker,
    threads: WaitingThreads,
    wakings: Option<WakingFields>,
    governor: Option<Governor>,
    is_paused: bool,
    last_switch: Nanos,
    last_time_told: Nanos,
}

impl WaitWatch {
    /// `notes` have been added to `metadata`.
    pub fn start(
        plan: WaitPlan,
        metadata: &Metadata,
        notes: NoteWriter,
        machine: &Machine,
        runtimes: Option<Arc<LiveRuntimes>>,
    ) -> Result<Self> {
        Ok(Self {
            machine: machine.clone(),
            metadata: metadata.clone(),
            helpers: metadata.events().iter().map(Helper::of).collect(),
            notes,
            looker: Looker::start(machine, notes, runtimes)?,
            threads: WaitingThreads::default(),
            wakings: WakingFields::new(metadata),
            governor: None,
            is_paused: false,
            last_switch: monotonic_time(),
            last_time_told: monotonic_time(),
            plan,
        })
    }

    /// Appends the notes on the threads that were there at `time`, just before the events were turned on.
    pub fn begin(&mut self, time: Nanos, is_on: bool, sampler: &mut Sampler, out: &mut Vec<u8>) {
        if !is_on {
            self.notes.append(Note::Paused, (Pid::IDLE, Tid::IDLE), time, None, out);
        }
        self.is_paused = !is_on;
        self.governor = self.plan.has_budget.then(|| Governor::new(is_on, sampler));
        if self.plan.settings.is_selective {
            return;
        }
        for tid in sampler.attached_threads() {
            if let (Some(pid), Some(is_runnable)) =
                (tasks::process_of(&self.machine, tid), tasks::is_runnable(&self.machine, tid))
            {
                self.notes.append(Note::Attached { is_runnable }, (pid, tid), time, None, out);
                // It is old enough to be looked at.
                self.threads.leave(Origin { pid, tid, time: Nanos(1), ..Origin::default() }, false);
            }
        }
    }

    /// To be called just before the user has the events turned on or off.
    pub fn switch(&mut self, on: bool, sampler: &mut Sampler) {
        let note = if on { Note::Resumed } else { Note::Paused };
        if on == self.is_paused {
            self.looker.add_note(note);
        }
        self.is_paused = !on;
        if let Some(governor) = &mut self.governor {
            governor.reset(on, sampler);
        }
    }

    /// They go into the round that is about to be drained, which then has every switch up to their times.
    pub fn take_notes(&mut self, out: &mut Vec<u8>) {
        if monotonic_time() - self.last_time_told >= BETWEEN_TIMES_TOLD {
            self.last_time_told = monotonic_time();
            self.looker.add_note(Note::TimePasses);
        }
        self.looker.take_notes(out);
    }

    /// Takes the records of a drain. Says whether it has turned any event on or off.
    pub fn follow(&mut self, records: &[u8], sampler: &mut Sampler) -> bool {
        let mut traffic = self.read(records);
        let now = monotonic_time();
        let may_look = !self.is_paused && self.looker.is_ready(now);
        let mut due = self.threads.due(now, may_look.then(|| self.plan.age_for_look()));
        traffic.has_stall = due.has_stall;
        if self.plan.settings.is_selective {
            due.looks.clear();
        }
        self.looker.hand_over(due);
        self.governor.as_mut().is_some_and(|governor| governor.steer(traffic, self.is_paused, sampler))
    }

    fn read(&mut self, records: &[u8]) -> Traffic {
        let mut traffic = Traffic::default();
        let mut wakings = 0;
        for record in Record::split(records) {
            let Some((event, origin)) = self.metadata.identify(record) else { continue };
            match (record.kind, self.helpers[event.index()]) {
                (kind::SAMPLE, Some(Helper::Switches)) => self.threads.note_stack(origin),
                (kind::SAMPLE, Some(Helper::RareWakings)) => traffic.rare_wakings += 1,
                (kind::SAMPLE, Some(Helper::Wakings)) => {
                    wakings += 1;
                    let sample = Sample::parse(&self.metadata.event(event).attr, record.body());
                    if let (Some(governor), Some(fields), Some(sample)) = (&mut self.governor, &self.wakings, sample) {
                        governor.count_waking(fields.woken(sample.raw));
                    }
                }
                (kind::SAMPLE, _) => {}
                _ => match Sideband::parse(record) {
                    Some(Sideband::Switch { is_out: true, preempted, .. }) => {
                        traffic.occasions += 1;
                        self.last_switch = self.last_switch.max(origin.time);
                        self.threads.leave(origin, preempted);
                    }
                    Some(Sideband::Switch { .. }) => self.threads.come_back(origin),
                    Some(Sideband::Exit(task)) => self.threads.forget(task.tid),
                    _ => {}
                },
            }
        }
        Traffic { occasions: traffic.occasions.max(wakings), ..traffic }
    }

    /// How soon the next drain is wanted, if at all.
    pub fn tick(&self) -> Option<Duration> {
        if self.is_paused {
            None
        } else if !self.plan.has_kernel_stacks {
            Some(if monotonic_time() - self.last_switch < LATELY { EAGER_TICK } else { WATCHFUL_TICK })
        } else {
            self.governor.as_ref().filter(|governor| !governor.takes_all()).map(|_| WATCHFUL_TICK)
        }
    }

    /// To be called before the events stop, since only their records show that a thread has not moved during a look.
    pub fn finish(&mut self) {
        self.looker.wait_until_done();
        self.governor = None;
        self.is_paused = true;
    }

    /// If stacks are missing for a reason that the user can do something about.
    pub fn warning(&self) -> Option<Diagnostic> {
        let cure = match self.machine.sysctl("yama/ptrace_scope") {
            Some(1) => "start the program under oxperf, run as root, or set kernel.yama.ptrace_scope to 0",
            _ => "that takes the right to trace them: run as root, or with CAP_SYS_PTRACE",
        };
        let cause = "some waits have no stack, since the kernel did not let us read their threads";
        self.looker.was_forbidden().then(|| Diagnostic::new(cause, cure))
    }
}
