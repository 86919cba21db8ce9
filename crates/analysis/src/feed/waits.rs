//! The samples that stand for a stretch of time rather than for a moment.

use super::batch::Observation;
use oxperf_base::{Address, Nanos};
use oxperf_format::attr::SampleType;
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::waits::{BLOCKED_EVENT, PREEMPTED_EVENT};
use std::ops::Range;

/// `perf record --off-cpu` adds up short waits by stack, and stamps the sums from here on so that they come last.
const FIRST_MADE_UP_TIME: Nanos = Nanos(0xffff_ffff_0000_0000);

#[inline]
fn is_wait(event: &Event) -> bool {
    matches!(&*event.name, BLOCKED_EVENT | PREEMPTED_EVENT)
}

/// Whether an event's periods are nanoseconds.
pub(crate) fn measures_time(event: &Event) -> bool {
    event.attr.is_clock() || is_wait(event)
}

/// Whether a recording has an event whose samples are waits.
pub fn records_waits(metadata: &Metadata) -> bool {
    metadata.events().iter().any(is_wait)
}

/// Whether a wait with this stamp is a sum of waits from all over the recording.
#[inline]
pub(crate) fn is_made_up(time: Nanos) -> bool {
    time >= FIRST_MADE_UP_TIME
}

/// When a wait with this stamp and period began and ended. `None` if the stamp cannot be its end.
#[inline]
pub(crate) fn time_of_wait(end: Nanos, length: Nanos) -> Option<Range<Nanos>> {
    (!is_made_up(end) && Nanos::ZERO < length && length <= end).then(|| end - length..end)
}

impl Observation<'_> {
    /// Whether it is a sum of waits from all over the recording, whose time says nothing.
    #[inline]
    pub fn has_made_up_time(&self) -> bool {
        is_made_up(self.sample.origin.time) && is_wait(self.event)
    }

    /// Whether it stands for time, running or waiting, whose stack the recorder has missed.
    #[inline]
    pub fn lacks_stack(&self) -> bool {
        self.sample.ip == Address(0)
            && self.sample.callchain.is_empty()
            && self.event.attr.samples(SampleType::IP)
            && measures_time(self.event)
    }

    /// When its wait began and ended. `None` for other samples, and for a wait whose time cannot be its end.
    #[inline]
    pub fn wait(&self) -> Option<Range<Nanos>> {
        if is_wait(self.event) { time_of_wait(self.sample.origin.time, Nanos(self.sample.period)) } else { None }
    }
}
