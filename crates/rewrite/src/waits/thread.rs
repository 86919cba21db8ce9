//! One thread's time, every moment of which is booked once: as running, blocked or preempted.

use super::output::{Output, Stack};
use super::sums::{ShortWaits, Thresholds};
use oxperf_analysis::profile::Waiting;
use oxperf_base::Nanos;
use oxperf_format::sample::Origin;
use oxperf_format::waits::{Reason, WaitDetails};

/// A shorter wait is not divided into the time until its waking and that until it has a CPU.
const SHORTEST_DIVIDED: Nanos = Nanos::from_millis(1);
/// A wait that goes on is saved when this much of it is not, and this part of it.
const SHORTEST_SAVED: Nanos = Nanos::from_millis(2000);
const PART_UNSAVED: u64 = 8;

/// How a wait has got its stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// It is one of a random sample of waits.
    Chance,
    /// All waits like it do.
    Rule,
}

/// A stretch off the CPU.
pub(super) struct Wait {
    pub kind: Waiting,
    /// Also where that was before the time that is counted.
    pub began: Nanos,
    pub woken: Option<Nanos>,
    pub stack: Option<(Stack, Source)>,
    pub details: WaitDetails,
}

impl Wait {
    pub fn new(kind: Waiting, began: Nanos) -> Self {
        Self { kind, began, woken: None, stack: None, details: WaitDetails::default() }
    }

    pub fn awaits_waking(&self) -> bool {
        self.kind == Waiting::Blocked && self.woken.is_none()
    }

    /// The first stack stays, since the kernel's comes first and has more frames.
    pub fn add_stack(&mut self, stack: Stack, source: Source) {
        match &mut self.stack {
            Some((_, known)) if source == Source::Rule => *known = source,
            Some(_) => {}
            None => self.stack = Some((stack, source)),
        }
    }
}

pub(super) enum State {
    /// It has been forked, and has not run. It may be one that we never hear of again.
    New,
    /// It was there before us, and has been waiting since unless it shows otherwise, by a sample or by leaving a CPU.
    Attached(Wait),
    Running,
    Waiting(Wait),
}

/// Where time is booked.
pub(super) struct Books {
    pub output: Output,
    pub thresholds: Thresholds,
    /// While it is set, time passes and counts for nothing.
    pub is_paused: bool,
    /// If the clock's samples stand for all running: the most time that one of them is trusted with.
    pub longest_sample: Option<Nanos>,
    /// When the kernel last said that it had lost records.
    pub last_loss: Nanos,
}

pub(super) struct Thread {
    /// Its ids, and the CPU that it was last seen on.
    pub origin: Origin,
    pub state: State,
    /// The stack of a switch whose own record is yet to come.
    pub next_wait: Option<Wait>,
    /// Whether it is on the list of those whose sums are written next.
    pub is_listed: bool,
    /// Up to here its time has been booked.
    booked_until: Nanos,
    /// Running time that no sample stands for yet.
    unsampled: Nanos,
    /// Running time that none will.
    without_stack: Nanos,
    short_waits: ShortWaits,
}

impl Thread {
    pub fn new(origin: Origin, state: State) -> Self {
        Self {
            origin,
            state,
            next_wait: None,
            is_listed: false,
            booked_until: origin.time,
            unsampled: Nanos::ZERO,
            without_stack: Nanos::ZERO,
            short_waits: ShortWaits::default(),
        }
    }

    pub fn wait(&mut self) -> Option<&mut Wait> {
        match &mut self.state {
            State::Attached(wait) | State::Waiting(wait) => Some(wait),
            State::New | State::Running => None,
        }
    }

    fn at(&self, time: Nanos) -> Origin {
        Origin { time, ..self.origin }
    }

    /// The time up to `now` that is yet to be booked, which it then counts as.
    fn take_time(&mut self, now: Nanos, books: &Books) -> Nanos {
        let length = now - self.booked_until;
        self.booked_until = self.booked_until.max(now);
        if books.is_paused { Nanos::ZERO } else { length }
    }

    /// For a thread that shows at `now` that it is on a CPU. If it was thought to wait, the record of its return has
    /// been lost, and with it what the time was.
    pub fn run_until(&mut self, now: Nanos, books: &Books) {
        let length = self.take_time(now, books);
        if matches!(self.state, State::Running | State::Attached(_)) && books.longest_sample.is_some() {
            self.unsampled += length;
        }
        self.state = State::Running;
    }

    /// What a sample of the clock stands for: the thread's running since the last. Where that is far more than the
    /// clock's `period`, most of it was spent where no sample is taken.
    pub fn weigh_sample(&mut self, period: Nanos, longest: Nanos) -> Nanos {
        let unsampled = std::mem::take(&mut self.unsampled);
        let weight = if unsampled > longest { period } else { unsampled };
        self.without_stack += unsampled - weight;
        weight
    }

    /// For a thread that gets a CPU.
    pub fn come_back(&mut self, now: Nanos, books: &mut Books) {
        let length = self.take_time(now, books);
        match std::mem::replace(&mut self.state, State::Running) {
            // It has no stack yet, and no other wait's can stand for that.
            State::New if length < books.thresholds.summed_without_stack => {
                self.short_waits.add(Waiting::Preempted, Reason::Unknown, None, length);
            }
            State::New => books.output.wait(self.at(now), Waiting::Preempted, length, None, WaitDetails::default()),
            State::Attached(mut wait) | State::Waiting(mut wait) => {
                if wait.woken.is_some_and(|woken| now - woken >= SHORTEST_DIVIDED) {
                    wait.kind = Waiting::Preempted;
                    wait.details.reason = Reason::Unknown;
                }
                self.book(&wait, now, length, books);
            }
            State::Running => {}
        }
    }

    /// From its waking on, a thread waits only for a CPU.
    pub fn wake(&mut self, now: Nanos, books: &mut Books) {
        let Some(wait) = self.wait() else { return };
        let mut wait = std::mem::replace(wait, Wait::new(Waiting::Preempted, now));
        if now - wait.began >= SHORTEST_DIVIDED {
            let length = self.take_time(now, books);
            self.book(&wait, now, length, books);
            wait = Wait { stack: wait.stack, ..Wait::new(Waiting::Preempted, now) };
        }
        self.state = State::Waiting(Wait { woken: Some(now), ..wait });
    }

    fn book(&mut self, wait: &Wait, end: Nanos, length: Nanos, books: &mut Books) {
        if length == Nanos::ZERO {
            return;
        }
        let Wait { kind, began, .. } = *wait;
        let details = WaitDetails { is_uncertain: books.last_loss > began, ..wait.details };
        // The last part of a long wait is not a short one.
        let whole = length.max(end - began);
        let Thresholds { summed, summed_without_stack, estimated } = books.thresholds;
        let stack = wait.stack.as_ref().map(|(stack, _)| stack);
        let has_own_stack = matches!(wait.stack, Some((_, Source::Rule)));
        if whole < estimated && !has_own_stack {
            self.short_waits.add_estimated(kind, stack.cloned(), length);
        } else if whole < summed || (whole < summed_without_stack && stack.is_none()) {
            self.short_waits.add(kind, details.reason, stack.cloned(), length);
        } else {
            books.output.wait(self.at(end), kind, length, stack, details);
        }
    }

    /// Writes its sums, so that they stay near the time that they are of.
    pub fn flush(&mut self, now: Nanos, books: &mut Books) {
        if matches!(self.state, State::Running) {
            self.run_until(now, books);
        }
        if books.longest_sample.is_some_and(|longest| self.unsampled > longest) {
            self.give_up_on_sample(now, books);
        }
        let origin = self.at(now);
        books.output.running_without_stack(origin, std::mem::take(&mut self.without_stack));
        self.short_waits.flush(origin, &mut books.output);
    }

    /// For a thread that has long had no sample. If records were lost since its last, one of them said that it left.
    fn give_up_on_sample(&mut self, now: Nanos, books: &Books) {
        let unsampled = std::mem::take(&mut self.unsampled);
        if books.last_loss > self.origin.time && matches!(self.state, State::Running) {
            self.booked_until = now - unsampled;
            let wait = self.next_wait.take().unwrap_or(Wait::new(Waiting::Blocked, self.booked_until));
            self.state = State::Waiting(Wait { began: self.origin.time, ..wait });
        } else {
            self.without_stack += unsampled;
        }
    }

    /// Books a wait up to `now`. Its rest will be another sample.
    fn cut_wait(&mut self, now: Nanos, books: &mut Books) {
        let length = self.take_time(now, books);
        // Without a clock nothing shows a thread that was found runnable, and has run ever since.
        let is_in_doubt = matches!(&self.state, State::Attached(wait) if wait.kind == Waiting::Preempted);
        if is_in_doubt && books.longest_sample.is_none() {
            return;
        }
        let mut state = std::mem::replace(&mut self.state, State::New);
        if let State::Attached(wait) | State::Waiting(wait) = &mut state {
            wait.details.is_unfinished = true;
            self.book(wait, now, length, books);
            wait.details = WaitDetails { began_earlier: true, is_unfinished: false, ..wait.details };
        }
        self.state = state;
    }

    /// Writes what there is of a very long wait, so that a recorder that is killed leaves most of it.
    pub fn save_long_wait(&mut self, now: Nanos, books: &mut Books) {
        let unsaved = now - self.booked_until;
        let least = SHORTEST_SAVED.max(books.thresholds.summed);
        if self.wait().is_some_and(|wait| unsaved >= least.max(Nanos((now - wait.began).0 / PART_UNSAVED))) {
            self.cut_wait(now, books);
        }
    }

    /// Books all its time up to `now`, where the thread, the file or the counting ends. A wait goes on afterwards.
    pub fn settle(&mut self, now: Nanos, books: &mut Books) {
        match self.state {
            State::Running => self.run_until(now, books),
            _ => self.cut_wait(now, books),
        }
        self.without_stack += std::mem::take(&mut self.unsampled);
        self.flush(now, books);
        self.short_waits.forget_samples();
    }
}
