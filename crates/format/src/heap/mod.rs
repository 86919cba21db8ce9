//! A recording of a heap: its four events, how their samples are weighed, and the notes between them.
//!
//! A sample of [`HeapEvent::AllocatedBytes`] is a *lot*: the blocks of about one size that a thread has allocated at
//! one stack within one short *slice* of time. No two lots of a recording have the same time, so that names them.

mod message;
mod note;
mod samples;
mod sampling;

pub use message::{Message, MessageEvent, MessageKind};
pub use note::{Blindness, Ending, HeapNote, Release};
pub use samples::{HeapEvents, HeapSample, describe};
pub use sampling::SamplingInterval;

use crate::attr::{SampleType, software};
use crate::bytes::{Cursor, Put};
use crate::features::{Features, feature};
use crate::metadata::{Event, EventIndex, Metadata};

/// What the samples of one event weigh. Each has the mean size of its blocks as its `weight`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HeapEvent {
    /// All that a stack allocated.
    AllocatedBytes,
    /// How many times.
    Allocations,
    /// What it held when its process held the most. These samples have the time of the process's end.
    PeakBytes,
    /// What it still held at the end. So have these.
    LeakedBytes,
}

impl HeapEvent {
    /// In the order of a header.
    pub const ALL: [Self; 4] = [Self::AllocatedBytes, Self::Allocations, Self::PeakBytes, Self::LeakedBytes];

    /// What `-e` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::AllocatedBytes => "allocated-bytes",
            Self::Allocations => "allocations",
            Self::PeakBytes => "peak-bytes",
            Self::LeakedBytes => "leaked-bytes",
        }
    }

    /// Which one an event is. `None` also for one that a user has only given such a name.
    pub fn of(event: &Event) -> Option<Self> {
        let is_ours = event.attr.is_software(software::BPF_OUTPUT) && event.attr.samples(SampleType::WEIGHT);
        Self::ALL.into_iter().find(|known| is_ours && known.name() == event.name)
    }

    /// Its place in a header.
    pub fn index_in(self, metadata: &Metadata) -> Option<EventIndex> {
        Some(metadata.indexed_events().find(|(_, event)| Self::of(event) == Some(self))?.0)
    }

    /// Whether its periods are bytes.
    pub fn weighs_bytes(self) -> bool {
        self != Self::Allocations
    }
}

impl Metadata {
    /// How the heap was sampled. `None` if this is no recording of a heap.
    pub fn heap_interval(&self) -> Option<SamplingInterval> {
        Some(SamplingInterval(self.event(HeapEvent::AllocatedBytes.index_in(self)?).attr.sample_period.max(1)))
    }
}

/// What a recorder stores once it has written the peak and the leaks of every process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HeapClosing {
    /// The most that any one process had in memory, in bytes, or 0 if that is not known.
    pub peak_resident: u64,
}

impl Features {
    /// `None` for a pipe, and for a recording that was never finished.
    pub fn heap_closing(&self) -> Option<HeapClosing> {
        let contents = self.extension(feature::HEAP_CLOSING)?.ok()?;
        Some(HeapClosing { peak_resident: Cursor::with_order(&contents, self.swapped).u64()? })
    }

    /// The counterpart of [`Self::heap_closing`].
    pub fn set_heap_closing(&mut self, closing: HeapClosing) -> std::io::Result<()> {
        self.set_extension(feature::HEAP_CLOSING, Vec::new().put_u64(closing.peak_resident))
    }
}
