//! Mends the samples that the kernel has filled in for another event.
//!
//! Newer kernels prepare one sample for all software events that an occurrence overflows, from the first of them. So
//! ours can have that one's id, the time on its clock, and the thread as its pid namespace numbers it, as far as that one
//! asks for each. Every such event of ours therefore writes to rings that have no other of its kind.

use crate::ring::Ring;
use crate::sys::{self, Subject};
use foldhash::HashMap;
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use oxperf_format::bytes::u64_at;
use oxperf_format::record::{HEADER_SIZE, Record};
use oxperf_format::sample::Origin;
use rustix::time::{ClockId, DynamicClockId, clock_gettime_dynamic};
use std::cell::OnceCell;
use std::sync::Arc;

/// Whether the kernel may share an event's samples with other events.
pub fn can_stray(attr: &Attr) -> bool {
    let is_occurrence =
        !attr.is_clock() && !attr.is_software(software::DUMMY) && !attr.is_software(software::BPF_OUTPUT);
    attr.pmu_type == pmu_type::SOFTWARE && attr.sample_period != 0 && is_occurrence
}

/// Where these are in a sample of ours, which starts with its id and its address.
const ID: usize = HEADER_SIZE;
const TASK: usize = HEADER_SIZE + 16;
const TIME: usize = HEADER_SIZE + 24;

pub fn set_id(sample: &mut [u8], id: u64) {
    sample[ID..][..8].copy_from_slice(&id.to_ne_bytes());
}

pub fn set_time(sample: &mut [u8], time: u64) {
    sample[TIME..][..8].copy_from_slice(&time.to_ne_bytes());
}

pub fn time_of(sample: &[u8]) -> u64 {
    u64_at(sample, TIME).unwrap_or(0)
}

/// A switch's sample is followed by the record of that switch, which is all our own. Where the two disagree, the
/// record is right.
pub fn align_with_switch(sample: &mut [u8], switch: Origin) {
    /// Far more than it takes to write a sample.
    const LONGEST_GAP: u64 = 1_000_000;
    sample[TASK..][..4].copy_from_slice(&switch.pid.0.to_ne_bytes());
    sample[TASK + 4..][..4].copy_from_slice(&switch.tid.0.to_ne_bytes());
    if switch.time.0.wrapping_sub(time_of(sample)) > LONGEST_GAP {
        set_time(sample, switch.time.0.saturating_sub(1));
    }
}

/// The clocks that an event can have, after the kernel's own for perf.
const NAMED_CLOCKS: [(i32, DynamicClockId); 5] = [
    (libc::CLOCK_MONOTONIC, DynamicClockId::Known(ClockId::Monotonic)),
    (libc::CLOCK_REALTIME, DynamicClockId::Known(ClockId::Realtime)),
    (libc::CLOCK_MONOTONIC_RAW, RAW_CLOCK),
    (libc::CLOCK_BOOTTIME, DynamicClockId::Boottime),
    (libc::CLOCK_TAI, DynamicClockId::Tai),
];
const RAW_CLOCK: DynamicClockId = DynamicClockId::Known(ClockId::MonotonicRaw);
const CLOCKS: usize = 1 + NAMED_CLOCKS.len();

fn read_clock(id: DynamicClockId) -> u64 {
    clock_gettime_dynamic(id).map_or(0, |time| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// How far perf's own clock is ahead of the raw one. Only a record tells its time, and giving our thread its name
/// again makes one.
fn measure_perf_lead() -> Option<u64> {
    let attr = Attr {
        flags: AttrFlags::COMM | AttrFlags::SAMPLE_ID_ALL | AttrFlags::USER_ONLY,
        sample_type: SampleType::TIME,
        ..Attr::new(pmu_type::SOFTWARE, software::DUMMY)
    };
    let event = sys::perf_event_open(&attr, Subject::Thread(0), None, None, None).ok()?;
    let (mut ring, name) = (Ring::map(Arc::new(event), 1, false).ok()?, rustix::thread::name().ok()?);
    let mut measure = || {
        let (before, mut time) = (read_clock(RAW_CLOCK), None);
        rustix::thread::set_name(&name).ok()?;
        let doubt = read_clock(RAW_CLOCK) - before;
        ring.drain(|record: Record| time = Origin::from_trailer(&attr, record.body()).map(|origin| origin.time.0));
        Some((doubt, time?.wrapping_sub(before)))
    };
    // We may be preempted during one attempt.
    [measure()?, measure()?].into_iter().min().map(|(_, lead)| lead)
}

/// Moves times from other recordings' clocks to ours. A sample was taken since its ring was last drained, which tells
/// whose clock it has, unless two differ by less than that.
pub struct Clocks {
    own: usize,
    /// How far perf's clock is ahead of the raw one, and when that was measured.
    perf_lead: Option<(u64, u64)>,
    /// Every clock at one moment of this drain.
    now: OnceCell<[u64; CLOCKS]>,
    /// By the other event's id: the clock that has fitted so far.
    guesses: HashMap<u64, usize>,
}

impl Clocks {
    pub fn new(own: Option<i32>) -> Self {
        let own = NAMED_CLOCKS.iter().position(|(id, _)| Some(*id) == own).map_or(0, |index| index + 1);
        Self { own, perf_lead: None, now: OnceCell::new(), guesses: HashMap::default() }
    }

    /// To be called before a ring is drained. Gives the moment, for its next drain.
    pub fn begin_drain(&mut self) -> u64 {
        self.now.take();
        read_clock(RAW_CLOCK)
    }

    /// Perf's own clock reads as 0 if it cannot be measured.
    fn read_all(perf_lead: &mut Option<(u64, u64)>) -> [u64; CLOCKS] {
        const BETWEEN_MEASUREMENTS: u64 = 10_000_000_000;
        let raw = read_clock(RAW_CLOCK);
        if perf_lead.is_none_or(|(_, measured)| raw - measured > BETWEEN_MEASUREMENTS) {
            *perf_lead = measure_perf_lead().map(|lead| (lead, raw));
        }
        let perf = perf_lead.map_or(0, |(lead, _)| read_clock(RAW_CLOCK).wrapping_add(lead));
        std::array::from_fn(|index| index.checked_sub(1).map_or(perf, |index| read_clock(NAMED_CLOCKS[index].1)))
    }

    /// The time on our clock for a sample's time. `other_id` is the id that it has, if that is none of ours. `last_drain`
    /// is what [`Self::begin_drain`] gave for the drain of this ring before this one.
    pub fn own_time(&mut self, time: u64, other_id: Option<u64>, last_drain: u64) -> u64 {
        const RAW: usize = 3;
        /// A sample with our id is most likely all ours, so it takes more to think otherwise.
        const TRUST: u64 = 20_000_000;
        let now = self.now.get_or_init(|| Self::read_all(&mut self.perf_lead));
        let oldest = now[RAW].saturating_sub(last_drain);
        let clock = match other_id {
            _ if now[self.own] == 0 => self.own,
            Some(id) => {
                let guess = self.guesses.entry(id).or_insert(self.own);
                *guess = clock_of(time, now, oldest, *guess);
                *guess
            }
            None if (now[self.own] + TRUST).wrapping_sub(time) <= oldest + 2 * TRUST => self.own,
            None => clock_of(time, now, oldest, self.own),
        };
        time.wrapping_sub(now[clock]).wrapping_add(now[self.own])
    }
}

/// The clock on which `time` was at most `oldest` ago: `guess` if that will do or no other does, else the nearest to now.
fn clock_of(time: u64, now: &[u64; CLOCKS], oldest: u64, guess: usize) -> usize {
    /// A sample has its time a little before it is in the ring.
    const SLACK: u64 = 2_000_000;
    let age = |clock: usize| now[clock].wrapping_add(SLACK).wrapping_sub(time);
    let fits = |clock: &usize| age(*clock) <= oldest + 2 * SLACK;
    if fits(&guess) { guess } else { (0..CLOCKS).filter(fits).min_by_key(|clock| age(*clock)).unwrap_or(guess) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_taken_for_the_clock_on_which_it_is_recent() {
        const MS: u64 = 1_000_000;
        let now = [5300, 5000, 1_700_000_000_000, 5001, 9000, 1_700_000_037_000].map(|time| time * MS);
        let clock = |time, guess| clock_of(time * MS, &now, 25 * MS, guess);
        assert_eq!([clock(5290, 0), clock(5290, 1), clock(4990, 0), clock(1_699_999_999_990, 0)], [0, 0, 1, 2]);
        // Of two that fit, the earlier guess stands; and so it does when none fits.
        assert_eq!([clock(4990, 3), clock(77, 1)], [3, 1]);
    }
}
