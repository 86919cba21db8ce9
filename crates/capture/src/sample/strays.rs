//! Mends the samples that the kernel has filled in for another event, which we call strays.
//!
//! Newer kernels prepare one sample for all software events that an occurrence overflows, from the first of them. So
//! ours can have that one's id, the time on its clock, and the thread as its pid namespace numbers it, as far as that
//! one asks for each. Every such event of ours therefore writes to rings that have no other of its kind.

use oxperf_base::Nanos;
use oxperf_format::attr::{Attr, pmu_type, software};
use oxperf_format::record::HEADER_SIZE;
use oxperf_format::sample::Origin;
use zerocopy::native_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Whether the kernel may share an event's samples with other events.
pub fn can_stray(attr: &Attr) -> bool {
    let is_occurrence =
        !attr.is_clock() && !attr.is_software(software::DUMMY) && !attr.is_software(software::BPF_OUTPUT);
    attr.pmu_type == pmu_type::SOFTWARE && attr.sample_period != 0 && is_occurrence
}

/// How every sample of a recording with such an event starts.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct SampleStart {
    header: [u8; HEADER_SIZE],
    pub id: U64,
    ip: U64,
    pid: U32,
    tid: U32,
    pub time: U64,
}

impl SampleStart {
    pub fn of(sample: &[u8]) -> Option<&Self> {
        Self::ref_from_prefix(sample).ok().map(|(start, _)| start)
    }

    pub fn of_mut(sample: &mut [u8]) -> Option<&mut Self> {
        Self::mut_from_prefix(sample).ok().map(|(start, _)| start)
    }

    /// A switch's sample is followed by the record of that switch, which is all our own. Where the two disagree, the
    /// record is right.
    pub fn align_with_switch(&mut self, switch: Origin) {
        /// Far more than it takes to write a sample.
        const LONGEST_GAP: Nanos = Nanos::from_millis(1);
        self.pid.set(switch.pid.0);
        self.tid.set(switch.tid.0);
        if !(switch.time - LONGEST_GAP..=switch.time).contains(&Nanos(self.time.get())) {
            self.time.set((switch.time - Nanos(1)).0);
        }
    }
}
