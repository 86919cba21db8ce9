//! The one model that every view reads: sums of samples by context and stack, with their frames named.

mod by_event;
mod estimate;
mod frame;
mod measure;

pub use estimate::Estimate;
pub use frame::{Frame, FrameId, FrameKind, Function, FunctionId, Waiting};
pub(crate) use measure::without_modifiers;
pub use measure::{Measure, events_called, is_of_wakers, nothing_sampled, records_stacks, waiting_of};

use crate::code::Detail;
use crate::index::index_type;
use crate::selection::Selection;
use crate::sums::{ContextId, ContextOf, Dimension, SumOf, Value, Weight};
use by_event::SumsByEvent;
use oxperf_base::{Cpu, Error, Ledger, Nanos, Result, Tid};
use oxperf_format::heap::HeapEvent;
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_symbols::SourceLine;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

/// A sum of a finished profile, whose code is frames.
pub type Sum = SumOf<FrameId>;
/// A context of a finished profile.
pub type Context = ContextOf<FrameId>;

index_type! {
    /// A sum of one profile.
    SumId
}

/// The samples of a recording, summed and named. [`Profile::collect`] makes one.
pub struct Profile {
    /// The recording's header.
    pub metadata: Arc<Metadata>,
    /// What each context has a value for.
    pub dimensions: Vec<Dimension>,
    /// How much its sites were asked for.
    pub detail: Detail,
    /// By [`ContextId`].
    pub contexts: Vec<Context>,
    /// By [`FunctionId`].
    pub functions: Vec<Function>,
    /// By [`FrameId`]. Those of one site are together, the innermost first.
    pub frames: Vec<Frame>,
    /// By [`SumId`].
    pub sums: Vec<Sum>,
    /// By event.
    pub totals: Vec<Weight>,
    /// What had been lost when it was made.
    pub ledger: Ledger,
    pub(crate) stacks: Vec<FrameId>,
    pub(crate) by_event: OnceLock<SumsByEvent>,
}

impl Profile {
    /// Frames, the innermost first. Empty for a sample without a stack.
    #[inline]
    pub fn stack(&self, sum: &Sum) -> &[FrameId] {
        &self.stacks[sum.stack_range()]
    }

    /// The stack, or else just the sampled function.
    #[inline]
    pub fn stack_or_leaf<'a>(&'a self, sum: &'a Sum) -> &'a [FrameId] {
        sum.stack_or_leaf(&self.stacks)
    }

    /// The frame with this id.
    #[inline]
    pub fn frame(&self, frame: FrameId) -> &Frame {
        &self.frames[frame.index()]
    }

    /// The ids of all frames, in order.
    pub fn frame_ids(&self) -> impl Iterator<Item = FrameId> + use<> {
        (0..self.frames.len()).map(FrameId::at)
    }

    /// The function that a frame is in.
    #[inline]
    pub fn function(&self, frame: FrameId) -> &Function {
        &self.functions[self.frame(frame).function.index()]
    }

    /// By frame: something that is worked out once for its function.
    pub(crate) fn by_frame<T: Copy>(&self, of_function: impl Fn(&Function) -> T) -> Vec<T> {
        let by_function: Vec<T> = self.functions.iter().map(of_function).collect();
        self.frames.iter().map(|frame| by_function[frame.function.index()]).collect()
    }

    /// A sum's thread, and its values.
    #[inline]
    pub fn context(&self, sum: &Sum) -> &Context {
        &self.contexts[sum.context.index()]
    }

    /// The context with each thread's last name.
    pub fn last_contexts(&self) -> BTreeMap<Tid, &Context> {
        let mut by_thread = BTreeMap::<Tid, &Context>::new();
        for context in &self.contexts {
            let last = by_thread.entry(context.tid).or_insert(context);
            *last = std::cmp::max_by_key(*last, context, |context| context.comm_serial);
        }
        by_thread
    }

    /// The line that tables have a frame at. That of an instruction is its own, even in an inlined function.
    pub fn reported_line(&self, id: FrameId) -> Option<&SourceLine> {
        let frame = self.frame(id);
        if self.function(id).is_inlined { frame.line.as_ref() } else { frame.site.naming(self.detail).line.as_ref() }
    }

    /// Whether any sum has callers.
    pub fn has_stacks(&self) -> bool {
        !self.stacks.is_empty()
    }

    /// `None` if the profile does not keep that dimension.
    pub fn value(&self, context: ContextId, dimension: &Dimension) -> Option<&Value<FrameId>> {
        self.contexts[context.index()].values.get(self.dimensions.iter().position(|kept| kept == dimension)?)
    }

    fn number(&self, sum: &Sum, dimension: &Dimension) -> Option<u64> {
        if let Value::Number(number) = self.value(sum.context, dimension)? { Some(*number) } else { None }
    }

    /// When a sum's samples were taken; zero if the profile does not keep times.
    pub fn time(&self, sum: &Sum) -> Nanos {
        self.number(sum, &Dimension::Time).map_or(Nanos::ZERO, Nanos)
    }

    /// Where a sum's samples were taken, if that was recorded and is kept.
    pub fn cpu(&self, sum: &Sum) -> Option<Cpu> {
        Cpu(self.number(sum, &Dimension::Cpu)? as u32).known()
    }

    /// A sum's share of the elapsed time: its period, divided among the threads that were running.
    pub fn latency(&self, sum: &Sum) -> f64 {
        sum.weight.period as f64 / self.number(sum, &Dimension::Parallelism).unwrap_or(1).max(1) as f64
    }

    /// The events that have samples, and measure something by them.
    pub fn sampled_events(&self) -> impl Iterator<Item = EventIndex> {
        (0..self.totals.len()).map(EventIndex::at).filter(|event| self.is_sampled(*event))
    }

    fn is_sampled(&self, event: EventIndex) -> bool {
        self.totals[event.index()].samples > 0 && !measure::is_of_wakers(self.metadata.event(event))
    }

    /// The sampled events, with those that measure one thing together.
    pub fn measures(&self) -> Vec<Measure> {
        measure::group_events(&self.metadata, self.sampled_events())
    }

    /// The same with those of a heap that have no samples, for where "nothing has leaked" is an answer too.
    pub fn measures_even_if_empty(&self) -> Vec<Measure> {
        let is_wanted =
            |event: &EventIndex| HeapEvent::of(self.metadata.event(*event)).is_some() || self.is_sampled(*event);
        measure::group_events(&self.metadata, (0..self.totals.len()).map(EventIndex::at).filter(is_wanted))
    }

    /// The names of its measures, for messages.
    pub fn measure_names(&self) -> String {
        measure::list_names(&self.measures())
    }

    /// What a view of one measure shows: the named one, or else the first, with a note that there are others.
    pub fn choose_measure(&self, name: Option<&str>) -> Result<Measure> {
        let measures = self.measures();
        if let Some(name) = name {
            return measure::find(name, &measures, &self.metadata);
        }
        let (first, others) = measures.split_first().ok_or_else(|| Error::new("the recording has no samples"))?;
        if !others.is_empty() {
            log::info!("showing `{}`; `-e` chooses among the others: {}", first.name, measure::list_names(others));
        }
        Ok(first.clone())
    }

    /// The marker that ends the stacks of an event, if it measures waiting.
    pub fn waiting(&self, event: EventIndex) -> Option<Waiting> {
        waiting_of(self.metadata.event(event))
    }

    /// Tells whether a selection shows a sum.
    pub(crate) fn shown_by(&self, selection: &Selection) -> impl Fn(&Sum) -> bool + use<> {
        let shows_thread = |context: &Context| selection.shows_thread(context.pid, context.tid, &context.comm);
        let by_context: Vec<bool> = self.contexts.iter().map(shows_thread).collect();
        let by_frame = self.by_frame(|function| function.is_shown_by(selection));
        move |sum| by_context[sum.context.index()] && by_frame[sum.leaf.index()]
    }

    /// Drops the sums that a selection does not show, also from the totals.
    pub fn retain(&mut self, selection: &Selection) {
        let is_shown = self.shown_by(selection);
        self.sums.retain(is_shown);
        self.by_event.take();
        self.totals.fill(Weight::default());
        for sum in &self.sums {
            self.totals[sum.event.index()] += sum.weight;
        }
    }

    /// The sums of some events, in no order.
    pub fn sums_of<'a>(&'a self, events: &'a [EventIndex]) -> impl Iterator<Item = &'a Sum> {
        self.identified_sums_of(events).map(|(_, sum)| sum)
    }

    /// The same with their ids.
    pub fn identified_sums_of<'a>(&'a self, events: &'a [EventIndex]) -> impl Iterator<Item = (SumId, &'a Sum)> {
        let by_event = self.by_event();
        let ids = events.iter().flat_map(|event| by_event.places(*event)).map(|place| by_event.id_at(place));
        ids.map(|id| (id, &self.sums[id.index()]))
    }

    pub(crate) fn by_event(&self) -> &SumsByEvent {
        self.by_event.get_or_init(|| SumsByEvent::new(&self.sums, self.totals.len()))
    }

    /// The sums of some events, in an order that is the same in every run: by context, and then by stack.
    pub fn sorted_sums<'a>(&'a self, events: &'a [EventIndex]) -> Vec<&'a Sum> {
        let mut sums: Vec<&Sum> = self.sums_of(events).collect();
        sums.sort_unstable_by_key(|sum| (self.context(sum), self.stack_or_leaf(sum), sum.event));
        sums
    }

    /// The weight of all samples of some events.
    pub fn total(&self, events: &[EventIndex]) -> Weight {
        events.iter().map(|event| self.totals[event.index()]).sum()
    }
}
