//! Follows each thread from leaving a CPU to getting one again.

use super::clock::WallClock;
use super::events::Helper;
use super::holders::Turn;
use super::notes::Note;
use super::output::{Output, Stack};
use super::thread::{Books, Source, State, Wait};
use super::threads::{OpenWaits, Threads};
use super::wakers::Wakers;
use crate::stacks::ChainBuilder;
use oxperf_analysis::feed::Observation;
use oxperf_analysis::profile::Waiting;
use oxperf_base::Nanos;
use oxperf_format::attr::{Attr, AttrFlags};
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_format::sample::Origin;
use oxperf_format::sideband::Sideband;
use oxperf_format::waits::Waking;

/// Sums are written this often, or as seldom as the user's threshold allows, up to the second.
const BETWEEN_SUMS: Nanos = Nanos::from_millis(20);
const MOST_BETWEEN_SUMS: Nanos = Nanos::from_millis(1000);

/// The most running time that one sample of a clock may stand for.
fn longest_sample(clock: &Attr) -> Nanos {
    let period =
        if clock.has(AttrFlags::FREQ) { 1_000_000_000 / clock.sample_period.max(1) } else { clock.sample_period };
    if clock.flags.intersects(AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_USER) {
        // Any more, and the clock has struck where it takes no sample.
        return Nanos(period.saturating_add(period / 2));
    }
    // Threads that take turns on a CPU share one timer, so each gets its samples at random.
    Nanos(period.saturating_mul(8))
}

pub struct WaitTimer<'a> {
    clock: &'a WallClock,
    /// By event.
    helpers: Vec<Option<Helper>>,
    threads: Threads,
    wakers: Option<Wakers>,
    books: Books,
    next_sums: Nanos,
}

impl<'a> WaitTimer<'a> {
    /// `None` if no event of `metadata` samples switches. It waits until the earlier file, if there is one, has been
    /// rewritten. `described` is the new recording's header.
    pub fn new(
        metadata: &Metadata,
        described: &Metadata,
        clock: &'a WallClock,
        chains: &mut ChainBuilder,
    ) -> Option<Self> {
        let settings = &clock.settings;
        let mut output = Output::new(described)?;
        let earlier = clock.from_earlier_file.as_ref().and_then(|earlier| earlier.recv().ok());
        let OpenWaits { threads, is_paused, marks, global_ids } = earlier.unwrap_or_default();
        if let Some(marks) = marks {
            chains.go_on_with(marks, &mut output.records);
        }
        let mut wakers = Wakers::new(metadata, settings);
        if let Some(wakers) = &mut wakers {
            wakers.global_ids = global_ids;
        }
        let longest_sample = settings.samples_running.then(|| longest_sample(&metadata.event(EventIndex::FIRST).attr));
        Some(Self {
            clock,
            helpers: metadata.events().iter().map(Helper::of).collect(),
            threads,
            wakers,
            books: Books { output, thresholds: settings.thresholds, is_paused, longest_sample, last_loss: Nanos::ZERO },
            next_sums: Nanos::ZERO,
        })
    }

    /// The samples that have been made since the last call. They go before the record that led to them.
    pub fn pass_on(&mut self, out: &mut Vec<u8>) {
        out.append(&mut self.books.output.records);
    }

    /// Writes the sums that are due before `now`.
    fn advance(&mut self, now: Nanos) {
        let step = self.books.thresholds.summed.clamp(BETWEEN_SUMS, MOST_BETWEEN_SUMS);
        while self.next_sums < now {
            let is_first = self.next_sums == Nanos::ZERO;
            let has_more = !is_first && self.threads.flush(self.next_sums, &mut self.books);
            self.next_sums = if has_more { self.next_sums } else { now } + step;
        }
    }

    /// Takes a sample if it is of a helper, and says whether it was.
    pub fn take_helpers_sample(&mut self, observation: &Observation, chains: &mut ChainBuilder) -> bool {
        let Some(helper) = self.helpers[observation.item.event.index()] else { return false };
        let origin = observation.sample.origin;
        self.advance(origin.time);
        match (helper, &mut self.wakers) {
            (Helper::Switches, _) => self.take_stack_of_switch(observation, Source::Rule, chains),
            (Helper::SparseSwitches, _) => self.take_stack_of_switch(observation, Source::Chance, chains),
            (Helper::Notes, _) => self.take_note(observation, chains),
            (Helper::Wakings | Helper::RareWakings, Some(wakers)) => {
                wakers.learn_id(observation);
                wakers.take_waking(observation, &mut self.threads, chains, &mut self.books);
            }
            (Helper::GlobalIds, Some(wakers)) => wakers.learn_id(observation),
            // A recorded thread has samples of its own.
            (Helper::Neighbours, _) if self.books.longest_sample.is_some() && self.threads.is_recorded(origin.tid) => {}
            (Helper::Neighbours, Some(wakers)) => wakers.note_neighbour(observation, chains, &mut self.books),
            _ => {}
        }
        true
    }

    /// Takes any other sample, with the callchain that it is stored with. Gives the period to store, if that differs.
    pub fn weigh(&mut self, observation: &Observation, callchain: Option<&[u64]>) -> Option<Nanos> {
        let Observation { sample, event, misc, .. } = observation;
        let time = sample.origin.time;
        self.advance(time);
        // Other events may strike in the midst of a switch.
        if !event.attr.is_clock() {
            return None;
        }
        let period = Nanos(sample.period);
        if let Some(wakers) = &mut self.wakers {
            let callchain = callchain.map_or_else(|| sample.callchain.iter().collect(), Into::into);
            wakers.note_turn(Turn {
                origin: sample.origin,
                period,
                stack: Stack { ip: sample.ip, misc: *misc, callchain },
            });
        }
        let thread = self.threads.on_cpu(sample.origin)?;
        thread.run_until(time, &self.books);
        let weight = thread.weigh_sample(period, self.books.longest_sample?);
        (weight > Nanos::ZERO).then_some(weight)
    }

    /// The sample is taken just before the switch, but the two come through different rings with times of their own.
    fn take_stack_of_switch(&mut self, observation: &Observation, source: Source, chains: &mut ChainBuilder) {
        let origin = observation.sample.origin;
        let Some(thread) = self.threads.on_cpu(origin) else { return };
        let stack = Stack::of(observation, chains, &mut self.books.output.records);
        match &mut thread.state {
            State::Waiting(wait) => wait.add_stack(stack, source),
            _ => thread.next_wait.get_or_insert(Wait::new(Waiting::Blocked, origin.time)).add_stack(stack, source),
        }
    }

    fn take_note(&mut self, observation: &Observation, chains: &mut ChainBuilder) {
        let origin = observation.sample.origin;
        match Note::parse(observation.sample.raw) {
            Some(Note::Attached { is_runnable }) => {
                let mut wait = Wait::new(if is_runnable { Waiting::Preempted } else { Waiting::Blocked }, origin.time);
                wait.details.began_earlier = true;
                self.threads.add(origin, State::Attached(wait));
            }
            Some(note @ (Note::Paused | Note::Resumed)) => {
                self.threads.settle(origin.time, &mut self.books);
                self.books.is_paused = note == Note::Paused;
            }
            Some(Note::Looked { since, reason }) => {
                let wait = self.threads.get(origin.tid).and_then(|thread| thread.wait());
                if let Some(wait) = wait.filter(|wait| wait.began <= since && wait.kind == Waiting::Blocked) {
                    wait.add_stack(Stack::of(observation, chains, &mut self.books.output.records), Source::Rule);
                    wait.details.reason = reason;
                }
            }
            Some(Note::TimePasses) => self.threads.save_long_waits(origin.time, &mut self.books),
            Some(Note::Runnable { since }) => {
                if let Some(thread) = self.threads.list(origin.tid)
                    && thread.wait().is_some_and(|wait| wait.began <= since && wait.awaits_waking())
                {
                    thread.wake(origin.time, &mut self.books);
                }
            }
            Some(Note::Throttled { within, throttled }) if !self.books.is_paused => {
                self.books.output.waker(origin, Waking::ByQuota { within, throttled }, None);
            }
            _ => {}
        }
    }

    /// Takes a record that is no sample.
    pub fn follow(&mut self, sideband: &Sideband, event: EventIndex, origin: Origin) {
        // What was there before us has no time, and the threads that concern us have records of their own.
        if origin.time == Nanos::ZERO || self.helpers[event.index()] == Some(Helper::AllProcesses) {
            return;
        }
        if matches!(sideband, Sideband::Lost { .. }) {
            self.books.last_loss = origin.time;
        }
        self.advance(origin.time);
        match *sideband {
            Sideband::Switch { is_out: true, preempted, .. } => self.leave_cpu(origin, preempted),
            Sideband::Switch { is_out: false, .. } => self.come_back(origin),
            Sideband::Fork(child) if origin.id != 0 && !self.clock.settings.is_selective => {
                self.threads.add(Origin { pid: child.pid, tid: child.tid, ..origin }, State::New);
            }
            Sideband::Comm { is_exec: true, .. } => self.threads.exec(origin, &mut self.books),
            Sideband::Exit(task) => self.threads.exit(task.tid, origin.time, &mut self.books),
            _ => {}
        }
    }

    fn leave_cpu(&mut self, origin: Origin, is_preempted: bool) {
        let Some(thread) = self.threads.on_cpu(origin) else { return };
        let sampled = thread.next_wait.take();
        // Taking the sample is part of the wait.
        let began = sampled.as_ref().map_or(origin.time, |wait| wait.began);
        thread.run_until(began, &self.books);
        if sampled.is_some() || !self.clock.settings.is_selective {
            let kind = if is_preempted { Waiting::Preempted } else { Waiting::Blocked };
            thread.state = State::Waiting(Wait { kind, ..sampled.unwrap_or(Wait::new(kind, began)) });
        }
    }

    fn come_back(&mut self, origin: Origin) {
        if let Some(wakers) = &self.wakers {
            wakers.name_holder(origin, &mut self.threads, &mut self.books);
        }
        if let Some(thread) = self.threads.list(origin.tid) {
            thread.next_wait = None;
            thread.come_back(origin.time, &mut self.books);
        }
        self.threads.on_cpu(origin);
    }

    /// Counts the waits that are still going on, and leaves their rest to the next file.
    pub fn finish(mut self, chains: &mut ChainBuilder, out: &mut Vec<u8>) {
        let Some(&end) = self.clock.end.get() else { return };
        self.advance(end);
        self.threads.settle(end, &mut self.books);
        self.pass_on(out);
        if let Some(next_file) = &self.clock.to_next_file {
            let marks = chains.take_marks_among(self.threads.kept_addresses());
            let global_ids = self.wakers.map(|wakers| wakers.global_ids).unwrap_or_default();
            _ = next_file.send(OpenWaits { threads: self.threads, is_paused: self.books.is_paused, marks, global_ids });
        }
    }
}
