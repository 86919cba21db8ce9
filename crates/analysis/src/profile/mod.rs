//! The one model that every view reads: sums of samples by context and stack, with their frames named.

mod collect;
mod dimension;
mod naming;
mod sum_index;

pub use collect::{Collector, Request, Weighting};
pub use dimension::{Dimension, Value};

use crate::module::Detail;
use crate::site::Site;
use oxperf_format::attr::{SampleType, software};
use oxperf_format::metadata::Metadata;
use oxperf_symbols::SourceLine;
use std::borrow::Cow;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub samples: u64,
    pub period: u64,
}

impl std::ops::AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
    }
}

/// All about a sample that is not code. Equal contexts may appear more than once.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Context {
    pub pid: u32,
    pub tid: u32,
    pub comm: Arc<str>,
    pub comm_serial: u64,
    /// One for each of the profile's dimensions.
    pub values: Box<[Value]>,
}

/// Samples that agree in everything. Equal sums may appear more than once, and their order means nothing.
#[derive(Clone, Copy, Debug)]
pub struct Sum {
    pub weight: Weight,
    pub context: u32,
    /// The frame of the sampled instruction, in the function that has a symbol.
    pub leaf: u32,
    stack_start: u32,
    stack_length: u16,
    pub event: u16,
}

impl Sum {
    /// Where its stack is among all.
    #[inline]
    pub(crate) fn stack_range(&self) -> std::ops::Range<usize> {
        self.stack_start as usize..self.stack_start as usize + usize::from(self.stack_length)
    }

    #[inline]
    fn frames_in<'a>(&'a self, stacks: &'a [u32]) -> &'a [u32] {
        if self.stack_length == 0 { std::slice::from_ref(&self.leaf) } else { &stacks[self.stack_range()] }
    }
}

/// A function, or an address that has no name. Numbered in the same order in every run.
pub struct Function {
    /// One of its sites.
    pub site: Arc<Site>,
    pub name: Option<Arc<str>>,
    pub is_inlined: bool,
}

impl Function {
    /// Its name in stacks, where a library's name stands in for an unknown one.
    pub fn label(&self) -> Cow<'_, str> {
        let module = &self.site.module.name;
        match &self.name {
            Some(name) => Cow::Borrowed(name),
            None if module.starts_with("[JIT]") => Cow::Borrowed("[JIT]"),
            None if module.starts_with('[') => Cow::Borrowed(module),
            None => Cow::Owned(format!("[{module}]")),
        }
    }
}

/// A place in a function. A site is one frame for its own function and one for each that was inlined there.
pub struct Frame {
    pub function: u32,
    pub site: Arc<Site>,
    pub line: Option<SourceLine>,
}

pub struct Profile {
    pub metadata: Arc<Metadata>,
    pub dimensions: Vec<Dimension>,
    pub detail: Detail,
    pub contexts: Vec<Context>,
    pub functions: Vec<Function>,
    pub frames: Vec<Frame>,
    pub sums: Vec<Sum>,
    /// By event.
    pub totals: Vec<Weight>,
    pub lost: u64,
    pub dropped: u64,
    pub(crate) stacks: Vec<u32>,
    /// How often a sum can appear: once for each worker.
    parts: usize,
}

impl Profile {
    /// Frames, the innermost first. Empty for a sample without a stack.
    #[inline]
    pub fn stack(&self, sum: &Sum) -> &[u32] {
        &self.stacks[sum.stack_range()]
    }

    /// The stack, or else just the sampled function.
    #[inline]
    pub fn stack_or_leaf<'a>(&'a self, sum: &'a Sum) -> &'a [u32] {
        sum.frames_in(&self.stacks)
    }

    #[inline]
    pub fn function(&self, frame: u32) -> &Function {
        &self.functions[self.frames[frame as usize].function as usize]
    }

    pub fn has_stacks(&self) -> bool {
        !self.stacks.is_empty()
    }

    pub fn value(&self, context: u32, dimension: &Dimension) -> Option<&Value> {
        self.contexts[context as usize].values.get(self.dimensions.iter().position(|own| own == dimension)?)
    }

    /// The events that have samples.
    pub fn sampled_events(&self) -> impl Iterator<Item = usize> {
        (0..self.totals.len()).filter(|event| self.totals[*event].samples > 0)
    }

    /// The sampled events, with those that measure one thing together: the halves of an event on a hybrid CPU, and
    /// the on-CPU and off-CPU time of a wall-clock recording.
    pub fn measures(&self) -> Vec<Measure> {
        let events = self.metadata.events();
        let is_wall_clock = events.iter().any(|event| is_off_cpu(&event.name));
        let mut measures: Vec<Measure> = Vec::new();
        for index in self.sampled_events() {
            let event = &events[index];
            let is_time = event.attr.is_clock() || is_off_cpu(&event.name);
            let name = if is_wall_clock && is_time {
                "wall-clock".to_owned()
            } else {
                oxperf_format::naming::without_core_pmu(&event.name)
            };
            match measures.iter_mut().find(|measure| measure.name == name) {
                Some(measure) => measure.events.push(index),
                None => measures.push(Measure { name, events: vec![index], is_time }),
            }
        }
        measures
    }

    /// A frame to put below the stacks of an event that measures waiting.
    pub fn waiting_label(&self, event: usize) -> Option<&'static str> {
        match &*self.metadata.events()[event].name {
            BLOCKED_EVENT => Some("[blocked]"),
            PREEMPTED_EVENT => Some("[preempted]"),
            _ => None,
        }
    }

    /// Drops the sums that a selection does not show, also from the totals.
    pub fn retain(&mut self, selection: &crate::selection::Selection) {
        let shows_context: Vec<bool> = self
            .contexts
            .iter()
            .map(|context| selection.shows_thread(context.pid, context.tid, &context.comm))
            .collect();
        let shows_function: Vec<bool> = self
            .functions
            .iter()
            .map(|function| selection.shows_code(&function.site.module, function.name.as_deref()))
            .collect();
        self.sums.retain(|sum| {
            shows_context[sum.context as usize] && shows_function[self.frames[sum.leaf as usize].function as usize]
        });
        self.totals.fill(Weight::default());
        self.sums.iter().for_each(|sum| self.totals[usize::from(sum.event)] += sum.weight);
    }

    /// The sums of some events, in an order that is the same in every run: by context, and then by stack.
    pub fn sorted_sums<'a>(&'a self, events: &'a [usize]) -> Vec<&'a Sum> {
        let mut sums: Vec<&Sum> = self.sums_of(events).collect();
        sums.sort_unstable_by_key(|sum| (&self.contexts[sum.context as usize], self.stack_or_leaf(sum), sum.event));
        sums
    }

    /// A number among a sum's dimensions.
    pub fn number(&self, sum: &Sum, dimension: &Dimension) -> Option<u64> {
        if let Value::Number(number) = self.value(sum.context, dimension)? { Some(*number) } else { None }
    }

    pub fn total(&self, events: &[usize]) -> Weight {
        let mut total = Weight::default();
        events.iter().for_each(|event| total += self.totals[*event]);
        total
    }

    /// Whether the distinct sums of some events have more than `most` frames in their stacks.
    pub fn has_more_frames(&self, events: &[usize], most: usize) -> bool {
        let all: usize = self.sums_of(events).map(|sum| usize::from(sum.stack_length)).sum();
        if all <= most || all / self.parts > most {
            return all > most;
        }
        let (mut seen, mut frames) = (foldhash::HashSet::default(), 0);
        self.sums_of(events)
            .filter(|sum| seen.insert((&self.contexts[sum.context as usize], sum.event, sum.leaf, self.stack(sum))))
            .any(|sum| {
                frames += usize::from(sum.stack_length);
                frames > most
            })
    }

    pub fn sums_of<'a>(&'a self, events: &'a [usize]) -> impl Iterator<Item = &'a Sum> {
        self.sums.iter().filter(|sum| events.contains(&usize::from(sum.event)))
    }
}

/// The name of the event for time spent blocked, which is also perf's.
pub const BLOCKED_EVENT: &str = "offcpu-time";
/// The name of the event for time spent waiting for a CPU.
pub const PREEMPTED_EVENT: &str = "preempted-time";

fn is_off_cpu(event: &str) -> bool {
    event == BLOCKED_EVENT || event == PREEMPTED_EVENT
}

#[derive(Clone, Debug)]
pub struct Measure {
    pub name: String,
    pub events: Vec<usize>,
    /// Whether periods are nanoseconds.
    pub is_time: bool,
}

impl Measure {
    /// Without the modifiers, which need not be the same in a recording that it is compared with.
    pub fn comparable_name(&self) -> &str {
        let base = self
            .name
            .rsplit_once(':')
            .filter(|(_, modifiers)| modifiers.chars().all(|letter| "pPuHGk".contains(letter)));
        base.map_or(&self.name, |(base, _)| base)
    }
}

/// Whether a recording's samples carry stacks.
pub fn records_stacks(metadata: &Metadata) -> bool {
    metadata
        .events()
        .iter()
        .any(|event| event.attr.samples(SampleType::CALLCHAIN) && !event.attr.is_software(software::DUMMY))
}
