//! Why a recording has few samples or none, from the CPU time that its tasks are known to have used.

use crate::profile::waiting_of;
use oxperf_base::{Diagnostic, Nanos};
use oxperf_format::activity::Activity;
use oxperf_format::attr::{Attr, AttrFlags, pmu_type};
use oxperf_format::metadata::Metadata;
use std::time::Duration;

/// The kernel divides CPU time between user and kernel code by its ticks, so less than this proves nothing.
const LEAST_TIME: Nanos = Nanos::from_millis(100);
/// Without a known cause it takes more: starting and ending a large process is CPU time that no event sees.
const LEAST_UNEXPLAINED_TIME: Nanos = Nanos::from_millis(500);
/// Chance does not halve as many.
const FEWEST_EXPECTED: u64 = 20;
const MOST_LISTED_CHILDREN: usize = 64;

fn seconds(time: Nanos) -> String {
    let decimals = if time < Nanos::from_millis(5) && time != Nanos::ZERO { 4 } else { 2 };
    format!("{:.decimals$} s", Duration::from(time).as_secs_f64())
}

fn milliseconds(time: Nanos) -> String {
    format!("{:.2} ms", 1e3 * Duration::from(time).as_secs_f64())
}

/// An event whose samples come at even steps of CPU time.
struct Clock<'a> {
    attr: &'a Attr,
    period: Nanos,
}

impl<'a> Clock<'a> {
    fn of(attr: &'a Attr) -> Option<Self> {
        const CYCLES: u64 = 0;
        let is_cycles = attr.pmu_type == pmu_type::HARDWARE && attr.config as u32 as u64 == CYCLES;
        let period = match attr.sample_period {
            0 => return None,
            frequency if attr.has(AttrFlags::FREQ) && (attr.is_clock() || is_cycles) => 1_000_000_000 / frequency,
            period if attr.is_clock() => period,
            _ => return None,
        };
        /// The kernel's timer for clock events is never faster.
        const SHORTEST_PERIOD: u64 = 10_000;
        Some(Self { attr, period: Nanos(period.max(SHORTEST_PERIOD)) })
    }

    /// The part of the CPU time that it samples.
    fn visible_time(&self, activity: &Activity) -> Nanos {
        let unless = |flag, time| if self.attr.has(flag) { Nanos::ZERO } else { time };
        unless(AttrFlags::EXCLUDE_USER, activity.user) + unless(AttrFlags::EXCLUDE_KERNEL, activity.system)
    }
}

/// The samples of a run, beside what its tasks did.
pub struct Yield<'a> {
    /// What they did.
    pub activity: &'a Activity,
    /// Has the events.
    pub metadata: &'a Metadata,
    /// Those that were taken, with those that were then lost.
    pub samples: u64,
}

impl Yield<'_> {
    fn clock(&self) -> Option<Clock<'_>> {
        self.metadata.events().iter().find_map(|event| Clock::of(&event.attr))
    }

    fn cpu_time(&self) -> Nanos {
        self.activity.user + self.activity.system
    }

    /// A warning if most of the work that the user is likely to mean is not in the samples.
    pub fn warning(&self) -> Option<Diagnostic> {
        self.unrecorded_children().or_else(|| self.unsampled_time())
    }

    fn unrecorded_children(&self) -> Option<Diagnostic> {
        let Activity { time_of_earlier_children: time, earlier_children: children, .. } = self.activity;
        if *time < LEAST_TIME || *time <= self.cpu_time() {
            return None;
        }
        let cause = format!(
            "child processes that were started before the recording are not in it; they used {} of CPU time, and \
             the recorded ones {}",
            seconds(*time),
            seconds(self.cpu_time())
        );
        let listed: Vec<_> = children.iter().take(MOST_LISTED_CHILDREN).map(ToString::to_string).collect();
        let more = if children.len() > listed.len() { ",..." } else { "" };
        Some(Diagnostic::new(cause, format!("add `--descendants`, or name them too: `-p {}{more}`", listed.join(","))))
    }

    fn unsampled_time(&self) -> Option<Diagnostic> {
        let clock = self.clock()?;
        let time = clock.visible_time(self.activity);
        let expected = time.0 / clock.period.0;
        if time < LEAST_TIME || expected < FEWEST_EXPECTED || self.samples >= expected / 2 {
            return None;
        }
        let seen = format!(
            "{} samples stand for {} of the {} of CPU time that was used",
            self.samples,
            seconds(Nanos(self.samples * clock.period.0)),
            seconds(time)
        );
        let lifetime = Nanos(self.cpu_time().0 / self.activity.tasks_started.saturating_add(1));
        // Each task has a timer of its own, and loses what is left of its last period.
        if lifetime.0 < clock.period.0.saturating_mul(2) {
            let cause = format!(
                "{seen}: {} threads or processes ran for {} on average, and each is first sampled after {}",
                self.activity.tasks_started,
                milliseconds(lifetime),
                milliseconds(clock.period)
            );
            // Four samples in a task's life see seven eighths of it.
            let frequency = (4_000_000_000 / lifetime.0.max(1)).next_multiple_of(1000).min(100_000);
            return Some(Diagnostic::new(
                cause,
                format!("sample faster (`-F {frequency}`), or whole CPUs (`-a`, as root)"),
            ));
        }
        let cure = "sample whole CPUs (`-a`, as root), which also sees programs that change their user";
        (time >= LEAST_UNEXPLAINED_TIME && self.samples < expected / 4).then(|| Diagnostic::new(seen, cure))
    }

    /// Why the samples are too few to tell anything, if that is as the user asked.
    pub fn note(&self) -> Option<Diagnostic> {
        let clock = self.clock().filter(|_| self.samples < FEWEST_EXPECTED)?;
        self.time_left_out(&clock).or_else(|| self.idleness())
    }

    fn time_left_out(&self, clock: &Clock) -> Option<Diagnostic> {
        let Activity { user, system, .. } = *self.activity;
        let (part, time, cure) = if clock.attr.has(AttrFlags::EXCLUDE_KERNEL) {
            let cure =
                "record the kernel too, which takes root or kernel.perf_event_paranoid=1, and no `:u` or `--all-user`";
            ("the kernel", system, cure)
        } else if clock.attr.has(AttrFlags::EXCLUDE_USER) {
            ("user code", user, "record that too, without `:k` or `--all-kernel`")
        } else {
            return None;
        };
        let (spent, total) = (seconds(time), seconds(self.cpu_time()));
        let cause = format!("the event leaves out {part}, where {spent} of {total} of CPU time was spent");
        (time >= LEAST_TIME).then(|| Diagnostic::new(cause, cure))
    }

    fn idleness(&self) -> Option<Diagnostic> {
        let (cpu_time, elapsed) = (self.cpu_time(), self.activity.elapsed);
        let times_waits = self.metadata.events().iter().any(|event| waiting_of(event).is_some());
        let is_idle = elapsed >= LEAST_TIME && cpu_time.0 < elapsed.0 / 10;
        let cause = format!("the program was on a CPU for {} of {}", seconds(cpu_time), seconds(elapsed));
        (is_idle && !times_waits).then(|| Diagnostic::new(cause, "to see where it waits, record with `--wall`"))
    }

    /// For a run without samples. The cause follows "has no samples".
    pub(in crate::engine) fn why_none(&self) -> Diagnostic {
        if self.warning().is_some() {
            return Diagnostic::new("", "the warning above says why");
        }
        let Some(clock) = self.clock() else {
            return Diagnostic::new(
                ": its events did not happen often enough",
                "`oxperf stat` counts them; sample with a shorter period (`-c`), or another event",
            );
        };
        if let Some(Diagnostic { cause, cures }) = self.note() {
            return Diagnostic { cause: format!(": {cause}"), cures };
        }
        Diagnostic::new(
            format!(
                ": the program used {} of CPU time, and a sample is taken every {}",
                milliseconds(self.cpu_time()),
                milliseconds(clock.period)
            ),
            "record for longer, or at a higher rate (`-F`)",
        )
    }
}
