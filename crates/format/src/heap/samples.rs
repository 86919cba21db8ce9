//! The four events in a header, and their samples.

use super::{HeapEvent, SamplingInterval};
use crate::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use crate::bytes::Put;
use crate::metadata::{Event, EventIndex, Metadata};
use crate::record::{self, kind, misc};
use crate::sample::{Origin, Sample, context};
use oxperf_base::Address;

/// Puts the four events in the place of all others. The first must have been the one that tracks processes, whose
/// records [`HeapEvent::AllocatedBytes`] then owns.
pub fn describe(metadata: &mut Metadata, interval: SamplingInterval) {
    let unused_id = metadata.unused_id();
    let Some(tracker) = metadata.take_events().into_iter().next() else { return };
    let contents = SampleType::IP | SampleType::PERIOD | SampleType::CALLCHAIN | SampleType::WEIGHT;
    let mut attr = Attr {
        pmu_type: pmu_type::SOFTWARE,
        config: software::BPF_OUTPUT,
        sample_type: SampleType::IDENTIFIER | SampleType::TID | SampleType::TIME | contents,
        sample_period: interval.0,
        ..tracker.attr
    };
    attr.set(AttrFlags::FREQ, false);
    let [first, others @ ..] = HeapEvent::ALL;
    metadata.add_event(Event { name: first.name().to_owned(), attr, ids: tracker.ids });
    attr.flags &= AttrFlags::SAMPLE_ID_ALL | AttrFlags::INHERIT | AttrFlags::USE_CLOCKID | AttrFlags::USER_ONLY;
    for (id, event) in (unused_id..).zip(others) {
        metadata.add_event(Event { name: event.name().to_owned(), attr, ids: vec![id] });
    }
}

/// One sample of a heap.
#[derive(Clone, Copy)]
pub struct HeapSample<'a> {
    /// Whose it is, and when.
    pub origin: Origin,
    /// Bytes, or blocks.
    pub period: u64,
    /// The mean of its blocks.
    pub size: u64,
    /// It starts with the caller of the allocator.
    pub callchain: &'a [u64],
}

/// Writes the samples of one recording.
#[derive(Clone, Copy)]
pub struct HeapEvents {
    /// Says how samples are laid out, and the ends of other records.
    pub attr: Attr,
    /// In the order of [`HeapEvent::ALL`].
    places: [(EventIndex, u64); 4],
}

impl HeapEvents {
    /// `None` for a header that lacks one of them.
    pub fn of(metadata: &Metadata) -> Option<Self> {
        let place_of = |event: HeapEvent| {
            let index = event.index_in(metadata)?;
            Some((index, *metadata.event(index).ids.first()?))
        };
        let [allocated, allocations, peak, leaked] = HeapEvent::ALL.map(place_of);
        let places = [allocated?, allocations?, peak?, leaked?];
        Some(Self { attr: metadata.event(places[0].0).attr, places })
    }

    /// The place of an event in the header.
    pub fn index_of(&self, event: HeapEvent) -> EventIndex {
        self.places[event as usize].0
    }

    /// Appends nothing for a period of zero.
    pub fn append(&self, event: HeapEvent, contents: HeapSample, out: &mut Vec<u8>) {
        if contents.period == 0 {
            return;
        }
        let mut sample = Sample::default();
        sample.origin = Origin { id: self.places[event as usize].1, ..contents.origin };
        sample.ip = Address(contents.callchain.iter().copied().find(|entry| *entry < context::FIRST).unwrap_or(0));
        sample.period = contents.period;
        let before_weight = Attr { sample_type: self.attr.sample_type.difference(SampleType::WEIGHT), ..self.attr };
        record::append(out, kind::SAMPLE, misc::USER, |out| {
            sample.append_head(&self.attr, out);
            Sample::append_rest(&before_weight, contents.callchain, &[], out);
            out.put_u64(contents.size);
        });
    }
}
