//! Moves the times of stray samples from other recordings' clocks to ours. A sample was taken since its ring was last
//! drained, which tells whose clock it has, unless two differ by less than that.
//!
//! Clocks may be ahead of each other or behind, so the arithmetic here wraps.

use crate::host::{Kernel, OpenRequest};
use crate::ring::Ring;
use foldhash::HashMap;
use oxperf_base::Nanos;
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use oxperf_format::sample::Origin;
use rustix::time::{ClockId, DynamicClockId, clock_gettime_dynamic};
use std::sync::Arc;
use std::time::Duration;

/// The clocks that an event can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Clock {
    /// The kernel's own for perf, which no system call reads.
    Perf,
    Monotonic,
    Realtime,
    Raw,
    Boottime,
    Tai,
}

impl Clock {
    const ALL: [Self; 6] = [Self::Perf, Self::Monotonic, Self::Realtime, Self::Raw, Self::Boottime, Self::Tai];

    fn of(attr: &Attr) -> Self {
        match attr.clockid {
            _ if !attr.has(AttrFlags::USE_CLOCKID) => Self::Perf,
            libc::CLOCK_MONOTONIC => Self::Monotonic,
            libc::CLOCK_REALTIME => Self::Realtime,
            libc::CLOCK_MONOTONIC_RAW => Self::Raw,
            libc::CLOCK_BOOTTIME => Self::Boottime,
            libc::CLOCK_TAI => Self::Tai,
            _ => Self::Perf,
        }
    }

    /// Zero for one that cannot be read.
    fn read(self) -> Nanos {
        let id = match self {
            Self::Perf => return Nanos::ZERO,
            Self::Monotonic => DynamicClockId::Known(ClockId::Monotonic),
            Self::Realtime => DynamicClockId::Known(ClockId::Realtime),
            Self::Raw => DynamicClockId::Known(ClockId::MonotonicRaw),
            Self::Boottime => DynamicClockId::Boottime,
            Self::Tai => DynamicClockId::Tai,
        };
        let time = clock_gettime_dynamic(id).ok().and_then(|time| Duration::try_from(time).ok());
        time.unwrap_or_default().into()
    }
}

/// Every clock at one moment.
#[derive(Clone, Copy)]
struct Readings([Nanos; Clock::ALL.len()]);

impl Readings {
    fn of(&self, clock: Clock) -> Nanos {
        self.0[clock as usize]
    }

    /// Whether `time` on this clock was at most `oldest` ago, give or take `slack`.
    fn is_recent(&self, time: Nanos, clock: Clock, oldest: Nanos, slack: Nanos) -> bool {
        self.age(time, clock, slack) <= oldest + slack + slack
    }

    /// How long before `slack` from now it was; huge if it is later still.
    fn age(&self, time: Nanos, clock: Clock, slack: Nanos) -> Nanos {
        Nanos((self.of(clock) + slack).0.wrapping_sub(time.0))
    }

    /// The clock on which `time` is recent: `guess` if that will do or no other does, else the nearest to now.
    fn clock_of(&self, time: Nanos, oldest: Nanos, guess: Clock) -> Clock {
        /// A sample has its time a little before it is in the ring.
        const SLACK: Nanos = Nanos::from_millis(2);
        let fits = |clock: &Clock| self.is_recent(time, *clock, oldest, SLACK);
        if fits(&guess) {
            return guess;
        }
        Clock::ALL.into_iter().filter(fits).min_by_key(|clock| self.age(time, *clock, SLACK)).unwrap_or(guess)
    }
}

/// How perf's own clock stands to the raw one.
#[derive(Clone, Copy)]
struct PerfClock {
    lead: u64,
    /// On the raw clock.
    measured_at: Nanos,
    /// How long the measurement took.
    doubt: Nanos,
}

impl PerfClock {
    /// Only a record tells its time, and giving our thread its name again makes one.
    fn measure(kernel: &Kernel) -> Option<Self> {
        let attr = Attr {
            flags: AttrFlags::COMM | AttrFlags::SAMPLE_ID_ALL | AttrFlags::USER_ONLY,
            sample_type: SampleType::TIME,
            ..Attr::new(pmu_type::SOFTWARE, software::DUMMY)
        };
        let event = kernel.open(&OpenRequest::on_calling_thread(attr)).ok()?;
        let mut ring = Ring::map(kernel, Arc::new(event), 1, false).ok()?;
        let name = rustix::thread::name().ok()?;
        let mut measure_once = || {
            let before = Clock::Raw.read();
            rustix::thread::set_name(&name).ok()?;
            let doubt = Clock::Raw.read() - before;
            let mut origin = None;
            ring.drain(|record| origin = Origin::from_trailer(&attr, record.body()));
            Some(Self { lead: origin?.time.0.wrapping_sub(before.0), measured_at: before, doubt })
        };
        // We may be preempted during one attempt.
        [measure_once()?, measure_once()?].into_iter().min_by_key(|measurement| measurement.doubt)
    }
}

/// Our clock, and readings of the others that a stray sample may have its time from.
pub struct Clocks {
    kernel: Kernel,
    ours: Clock,
    perf: Option<PerfClock>,
    /// From this drain, once they are needed.
    now: Option<Readings>,
    /// By the other event's id: the clock that has fitted so far.
    guesses: HashMap<u64, Clock>,
}

impl Clocks {
    /// `attr` is that of any of our events.
    pub fn new(kernel: &Kernel, attr: &Attr) -> Self {
        Self { kernel: kernel.clone(), ours: Clock::of(attr), perf: None, now: None, guesses: HashMap::default() }
    }

    /// To be called before a ring is drained. Gives the moment, for its next drain.
    pub fn begin_drain(&mut self) -> Nanos {
        self.now = None;
        Clock::Raw.read()
    }

    fn now(&mut self) -> Readings {
        const BETWEEN_MEASUREMENTS: Nanos = Nanos::from_millis(10_000);
        if let Some(now) = self.now {
            return now;
        }
        if self.perf.is_none_or(|perf| Clock::Raw.read() - perf.measured_at > BETWEEN_MEASUREMENTS) {
            self.perf = PerfClock::measure(&self.kernel);
        }
        let mut now = Readings(Clock::ALL.map(Clock::read));
        if let Some(perf) = self.perf {
            now.0[Clock::Perf as usize] = Nanos(now.of(Clock::Raw).0.wrapping_add(perf.lead));
        }
        *self.now.insert(now)
    }

    /// The time on our clock for a sample's time. `other_id` is the id that it has, if that is none of ours.
    /// `last_drain` is what [`Self::begin_drain`] gave for the drain of this ring before this one.
    pub fn our_time(&mut self, time: Nanos, other_id: Option<u64>, last_drain: Nanos) -> Nanos {
        /// A sample with our id is most likely all ours, so it takes more to think otherwise.
        const TRUST: Nanos = Nanos::from_millis(20);
        let now = self.now();
        if now.of(self.ours) == Nanos::ZERO {
            return time;
        }
        let oldest = now.of(Clock::Raw) - last_drain;
        let clock = match other_id {
            Some(id) => {
                let guess = self.guesses.entry(id).or_insert(self.ours);
                *guess = now.clock_of(time, oldest, *guess);
                *guess
            }
            None if now.is_recent(time, self.ours, oldest, TRUST) => self.ours,
            None => now.clock_of(time, oldest, self.ours),
        };
        Nanos(time.0.wrapping_sub(now.of(clock).0).wrapping_add(now.of(self.ours).0))
    }
}

#[cfg(test)]
mod tests {
    use super::Clock::{Monotonic, Perf, Raw, Realtime};
    use super::*;

    #[test]
    fn a_time_is_taken_for_the_clock_on_which_it_is_recent() {
        let now = Readings([5300, 5000, 1_700_000_000_000, 5001, 9000, 1_700_000_037_000].map(Nanos::from_millis));
        let clock = |time, guess| now.clock_of(Nanos::from_millis(time), Nanos::from_millis(25), guess);
        assert_eq!(clock(5290, Perf), Perf);
        assert_eq!(clock(5290, Monotonic), Perf);
        assert_eq!(clock(4990, Perf), Monotonic);
        assert_eq!(clock(1_699_999_999_990, Perf), Realtime);
        // Of two that fit, the earlier guess stands; and so it does when none fits.
        assert_eq!(clock(4990, Raw), Raw);
        assert_eq!(clock(77, Monotonic), Monotonic);
    }
}
