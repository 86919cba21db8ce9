//! What a profile's events measure, and which of them a view shows.

use super::frame::Waiting;
use foldhash::HashMap;
use oxperf_base::{ByteSize, Error, Result};
use oxperf_fleet::table::{self, Unit};
use oxperf_format::attr::{SampleType, software};
use oxperf_format::heap::HeapEvent;
use oxperf_format::metadata::{Event, EventIndex, Metadata};
use oxperf_format::naming::without_core_pmu;
use oxperf_format::waits::{BLOCKED_EVENT, PREEMPTED_EVENT, WAKER_EVENT};

/// What an event's samples wait for, if they do. A recording says so only by the event's name.
pub fn waiting_of(event: &Event) -> Option<Waiting> {
    match &*event.name {
        BLOCKED_EVENT => Some(Waiting::Blocked),
        PREEMPTED_EVENT => Some(Waiting::Preempted),
        _ => None,
    }
}

/// Whether an event is [`WAKER_EVENT`], and not one that a user has given that name.
pub fn is_of_wakers(event: &Event) -> bool {
    event.name == WAKER_EVENT
        && event.attr.is_software(software::CONTEXT_SWITCHES)
        && event.attr.samples(SampleType::RAW)
}

/// Whether a recording's samples carry stacks.
pub fn records_stacks(metadata: &Metadata) -> bool {
    let has_stacks =
        |event: &Event| event.attr.samples(SampleType::CALLCHAIN) && !event.attr.is_software(software::DUMMY);
    metadata.events().iter().any(has_stacks)
}

/// Events that together measure one thing: the halves of an event on a hybrid CPU, or the on-CPU and off-CPU time of a
/// wall-clock recording. Most are one event.
#[derive(Clone, Debug)]
pub struct Measure {
    /// What views call it.
    pub name: String,
    /// Those that have samples.
    pub events: Vec<EventIndex>,
    /// Whether periods are nanoseconds.
    pub is_time: bool,
    /// Whether it is all the time that passed, running or not.
    pub is_wall_clock: bool,
    /// What it is of a heap, if anything.
    pub heap: Option<HeapEvent>,
    /// For a table: what its periods count, if that is known.
    pub unit: Option<Unit>,
    /// Whether it is of a table that does not say what was sampled.
    pub is_unnamed: bool,
}

impl Measure {
    /// Whether periods are bytes.
    pub fn is_bytes(&self) -> bool {
        self.heap.is_some_and(HeapEvent::weighs_bytes) || self.unit == Some(Unit::Bytes)
    }

    /// Without the modifiers, which need not be the same in a recording that it is compared with.
    pub fn comparable_name(&self) -> &str {
        without_modifiers(&self.name)
    }
}

/// An event's name without what says how precise it is, and whether the kernel is part of it.
pub(crate) fn without_modifiers(name: &str) -> &str {
    match name.rsplit_once(':') {
        Some((base, modifiers)) if modifiers.chars().all(|letter| "pPuHGk".contains(letter)) => base,
        _ => name,
    }
}

pub(super) fn group_events(metadata: &Metadata, sampled: impl Iterator<Item = EventIndex>) -> Vec<Measure> {
    let records_waits = metadata.events().iter().any(|event| waiting_of(event).is_some());
    let mut measures: Vec<Measure> = Vec::new();
    let mut places = HashMap::default();
    for index in sampled {
        let event = metadata.event(index);
        let is_time = event.attr.is_clock() || waiting_of(event).is_some();
        let is_wall_clock = records_waits && is_time;
        let name = if is_wall_clock { "wall-clock".to_owned() } else { without_core_pmu(&event.name) };
        let place = *places.entry(name.clone()).or_insert(measures.len());
        match measures.get_mut(place) {
            Some(measure) => measure.events.push(index),
            None => measures.push(Measure {
                is_unnamed: metadata.table.is_some() && name.split(' ').next() == Some(table::Event::UNNAMED),
                name,
                events: vec![index],
                is_time,
                is_wall_clock,
                heap: HeapEvent::of(event),
                unit: metadata.table.as_ref().and_then(|table| Unit::called(table.units[index.index()]?)),
            }),
        }
    }
    measures
}

pub(super) fn list_names(measures: &[Measure]) -> String {
    measures.iter().map(|measure| &*measure.name).collect::<Vec<_>>().join(", ")
}

/// By its whole name, or else by the part before its modifiers. One event of a measure can be chosen too.
pub(super) fn find(name: &str, measures: &[Measure], metadata: &Metadata) -> Result<Measure> {
    let mut candidates = measures.to_vec();
    for whole in measures {
        for event in &whole.events {
            let name = metadata.event(*event).name.clone();
            candidates.push(Measure { name, events: vec![*event], is_wall_clock: false, ..*whole });
        }
    }
    let exact = candidates.iter().find(|measure| measure.name == name);
    let found = exact.or_else(|| candidates.iter().find(|measure| measure.name.split([':', '/']).next() == Some(name)));
    found.cloned().ok_or_else(|| {
        nothing_sampled(name, metadata).unwrap_or_else(|| {
            Error::new(format!("the recording has no samples of `{name}`"))
                .help(format!("it has samples of {}", list_names(measures)))
        })
    })
}

/// The events that a name means, for a view that cannot wait to see which have samples.
pub fn events_called(name: &str, metadata: &Metadata) -> Result<Vec<EventIndex>> {
    let measures = group_events(metadata, metadata.indexed_events().map(|(index, _)| index));
    let found = find(name, &measures, metadata).map_err(|_| {
        Error::new(format!("the recording has no event `{name}`")).help(format!("it has {}", list_names(&measures)))
    });
    Ok(found?.events)
}

/// What it means that the named event has no samples, if it is one of a heap. That is a finding, and no slip of the
/// user's.
pub fn nothing_sampled(name: &str, metadata: &Metadata) -> Option<Error> {
    let interval = metadata.heap_interval()?;
    let event = HeapEvent::ALL.into_iter().find(|event| event.name() == name)?;
    let missing = match event {
        HeapEvent::AllocatedBytes | HeapEvent::Allocations => "no allocation was sampled",
        HeapEvent::PeakBytes => "nothing that was held at a peak was sampled",
        HeapEvent::LeakedBytes => "no leak was sampled",
    };
    let cure = if interval.is_exact() {
        "the recording has every block that could be seen; `-e` chooses another event".to_owned()
    } else {
        format!("less than a few times {} may be missed; `record --heap=1` sees every block", ByteSize(interval.0))
    };
    Some(Error::new(format!("{missing}, so `{name}` has nothing to show")).help(cure))
}
