//! Writes the samples of waits and wakers, and those of running time that has no stack.

use crate::stacks::ChainBuilder;
use oxperf_analysis::feed::Observation;
use oxperf_analysis::profile::{Waiting, is_of_wakers, waiting_of};
use oxperf_base::{Address, Nanos};
use oxperf_format::attr::{Attr, SampleType};
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::record::{self, kind, misc};
use oxperf_format::sample::{Origin, Sample, context};
use oxperf_format::waits::{WaitDetails, Waking};
use std::sync::Arc;

/// Where a thread was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stack {
    pub ip: Address,
    /// The flags of its sample's header, which say whose address that is.
    pub misc: u16,
    pub callchain: Arc<[u64]>,
}

impl Stack {
    /// Unwinds a sample's snapshot, if it has one. Appends the records that must come before the stack is used.
    pub fn of(observation: &Observation, chains: &mut ChainBuilder, out: &mut Vec<u8>) -> Self {
        let callchain = if observation.event.attr.samples(SampleType::STACK_USER) {
            chains.build(observation, out).into()
        } else {
            observation.sample.callchain.iter().collect()
        };
        Self { ip: observation.sample.ip, misc: observation.misc, callchain }
    }

    /// Without the frames of the process.
    pub fn in_kernel(Observation { sample, misc, .. }: &Observation) -> Self {
        let callchain = sample.callchain.iter().take_while(|entry| *entry != context::USER).collect();
        Self { ip: sample.ip, misc: *misc, callchain }
    }
}

#[derive(Clone, Copy)]
struct Layout {
    attr: Attr,
    id: u64,
}

impl Layout {
    fn of(event: &Event) -> Option<Self> {
        Some(Self { attr: event.attr, id: *event.ids.first()? })
    }

    fn append(&self, origin: Origin, period: u64, stack: Option<&Stack>, raw: &[u8], out: &mut Vec<u8>) {
        let mut sample = Sample::default();
        sample.origin = Origin { id: self.id, ..origin };
        sample.ip = stack.map_or(Address(0), |stack| stack.ip);
        sample.period = period;
        record::append(out, kind::SAMPLE, stack.map_or(misc::USER, |stack| stack.misc), |out| {
            sample.append_head(&self.attr, out);
            Sample::append_rest(&self.attr, stack.map_or(&[], |stack| &stack.callchain), raw, out);
        });
    }
}

/// Makes samples of the new recording's events. Each has its thread and its time from an origin, and stands for the
/// time up to then.
pub(super) struct Output {
    /// Those that are yet to be passed on.
    pub records: Vec<u8>,
    first: Layout,
    blocked: Layout,
    preempted: Layout,
    wakers: Layout,
}

impl Output {
    /// `None` for a header without waits.
    pub fn new(metadata: &Metadata) -> Option<Self> {
        let events = metadata.events();
        let of_waits = |kind| Layout::of(events.iter().rfind(|event| waiting_of(event) == Some(kind))?);
        Some(Self {
            records: Vec::new(),
            first: Layout::of(events.first()?)?,
            blocked: of_waits(Waiting::Blocked)?,
            preempted: of_waits(Waiting::Preempted)?,
            wakers: Layout::of(events.iter().rfind(|event| is_of_wakers(event))?)?,
        })
    }

    pub fn wait(&mut self, origin: Origin, kind: Waiting, length: Nanos, stack: Option<&Stack>, details: WaitDetails) {
        let layout = match kind {
            Waiting::Blocked => &self.blocked,
            Waiting::Preempted => &self.preempted,
        };
        if length > Nanos::ZERO {
            layout.append(origin, length.0, stack, details.to_raw().as_ref(), &mut self.records);
        }
    }

    /// The first event is the clock.
    pub fn running_without_stack(&mut self, origin: Origin, length: Nanos) {
        if length > Nanos::ZERO {
            self.first.append(origin, length.0, None, &[], &mut self.records);
        }
    }

    pub fn waker(&mut self, origin: Origin, waking: Waking, stack: Option<&Stack>) {
        self.wakers.append(origin, 1, stack, waking.to_raw().as_ref(), &mut self.records);
    }
}
