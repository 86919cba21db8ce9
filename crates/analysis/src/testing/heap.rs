//! Builds recordings of heaps.

use super::{APP, Recording, SampleSpec, sample};
use oxperf_base::{Cpu, Nanos, Pid, Tid};
use oxperf_format::attr::{Attr, SampleType, software};
use oxperf_format::heap::{HeapEvent, HeapNote, Release};
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::record::misc;
use oxperf_format::sample::Origin;
use oxperf_format::sideband::Sideband;

/// A sample that stands for blocks of one size.
pub fn block(stack: &str, time: u64, period: u64, size: u64) -> SampleSpec {
    SampleSpec { time, tail: vec![size], ..sample(stack, period) }
}

/// A recording of the program's heap.
pub struct Heap {
    pub recording: Recording,
}

impl Heap {
    pub fn sampled_every(interval: u64) -> Self {
        let mut recording = Recording::of_program("app");
        let mut attr = Attr { config: software::BPF_OUTPUT, sample_period: interval, ..*recording.attr() };
        attr.sample_type |= SampleType::WEIGHT;
        let features = recording.metadata.features.clone();
        recording.metadata = Metadata::default();
        recording.metadata.features = features;
        for event in HeapEvent::ALL {
            recording.metadata.add_event(Event { name: event.name().to_owned(), attr, ids: vec![event as u64 + 1] });
        }
        Self { recording }
    }

    pub fn add(&mut self, event: HeapEvent, sample: SampleSpec) -> &mut Self {
        self.recording.add(SampleSpec { event: event as usize, ..sample });
        self
    }

    /// A lot of one block, in the main thread.
    pub fn allocate(&mut self, stack: &str, time: u64, bytes: u64) -> &mut Self {
        self.add(HeapEvent::AllocatedBytes, block(stack, time, bytes, bytes))
    }

    pub fn note(&mut self, pid: u32, time: u64, note: &HeapNote) -> &mut Self {
        let origin = Origin { pid: Pid(pid), tid: Tid(pid), time: Nanos(time), id: 1, cpu: Cpu(0) };
        let attr = *self.recording.attr();
        Sideband::Heap { contents: &note.to_bytes() }.append(misc::USER, &attr, origin, self.recording.out());
        self
    }

    /// Ends a slice of the program, in which so many bytes of each lot were freed.
    pub fn end_slice(&mut self, time: u64, freed: &[(u64, u64)]) -> &mut Self {
        let releases = freed.iter().map(|&(lot, bytes)| Release { lot: Nanos(lot), bytes }).collect();
        self.note(APP, time, &HeapNote::Released { releases, ends_slice: true })
    }
}
