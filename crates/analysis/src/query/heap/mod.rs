//! Who holds a heap's peak, who leaks and who allocates: by the user's own functions, and with how exact each figure is.

mod owners;
#[cfg(test)]
mod tests;

pub use owners::Owner;

use crate::profile::{FrameId, FunctionId, Profile, Sum};
use crate::sums::{Dimension, Value};
use owners::Owners;
use oxperf_base::Pid;
use oxperf_format::heap::{HeapEvent, SamplingInterval};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The sizes of blocks, which tell how exact a sum is. A profile that keeps them has narrower margins.
pub const SIZES: Dimension = Dimension::Weight;

/// Bytes or blocks, as they are estimated from samples.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figure {
    /// The estimate.
    pub value: u64,
    variance: f64,
}

impl Figure {
    /// See [`SamplingInterval::margin`].
    pub fn margin(self) -> f64 {
        SamplingInterval::margin(self.variance)
    }

    fn add(&mut self, other: Self) {
        self.value = self.value.saturating_add(other.value);
        self.variance += other.variance;
    }
}

/// A figure for each event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Figures([Figure; 4]);

impl Figures {
    /// That of one event.
    pub fn of(&self, event: HeapEvent) -> Figure {
        self.0[event as usize]
    }
}

/// What is attributed to one function.
pub struct FunctionHeap {
    /// For each event, its place that has the most of that.
    places: [Owner; 4],
    /// What it has allocated, itself or through code that is not the user's.
    pub figures: Figures,
}

impl FunctionHeap {
    /// Its place that has the most of an event.
    pub fn place(&self, event: HeapEvent) -> Owner {
        self.places[event as usize]
    }
}

/// The process with the highest peak.
pub struct LargestProcess {
    /// Its id.
    pub pid: Pid,
    /// That of its main thread, or else of another.
    pub name: Arc<str>,
    /// In bytes.
    pub peak: Figure,
}

/// The summary of a profile of a heap.
pub struct HeapSummary {
    /// How it was sampled.
    pub interval: SamplingInterval,
    /// Of all processes. Each has its own peak, at its own time.
    pub totals: Figures,
    /// How many have samples.
    pub processes: usize,
    /// `None` if there are none.
    pub largest: Option<LargestProcess>,
    /// The most that any one had in memory, in bytes, if that is known.
    pub peak_resident: Option<u64>,
    functions: Vec<FunctionHeap>,
}

fn figure_of(profile: &Profile, sum: &Sum, event: HeapEvent, interval: SamplingInterval) -> Figure {
    let value = sum.weight.period;
    // The smallest blocks have the widest margins.
    let size = if let Some(Value::Number(size)) = profile.value(sum.context, &SIZES) { *size } else { 1 };
    let variance = match event.weighs_bytes() {
        true => interval.variance_of_bytes(value, size),
        false => interval.variance_of_count(value, size),
    };
    Figure { value, variance }
}

fn by_function(profile: &Profile, by_place: BTreeMap<Owner, Figures>) -> Vec<FunctionHeap> {
    let function_of = |frame: FrameId| profile.frame(frame).function;
    let mut places = BTreeMap::<(FunctionId, Option<FunctionId>), Vec<(Owner, Figures)>>::new();
    for (owner, figures) in by_place {
        places.entry((function_of(owner.frame), owner.through.map(function_of))).or_default().push((owner, figures));
    }
    let mut functions = Vec::new();
    for places in places.into_values() {
        let mut function = FunctionHeap { places: [places[0].0; 4], figures: Figures::default() };
        for event in HeapEvent::ALL {
            let mut most = 0;
            for (owner, figures) in &places {
                function.figures.0[event as usize].add(figures.of(event));
                if figures.of(event).value > most {
                    (most, function.places[event as usize]) = (figures.of(event).value, *owner);
                }
            }
        }
        functions.push(function);
    }
    functions
}

fn name_of(profile: &Profile, pid: Pid) -> Arc<str> {
    let of_process = profile.contexts.iter().filter(|context| context.pid == pid);
    let latest = of_process.max_by_key(|context| (context.tid == pid.main_thread(), context.comm_serial));
    latest.map(|context| context.comm.clone()).unwrap_or_default()
}

impl HeapSummary {
    /// `None` for a profile that is not of a heap.
    pub fn new(profile: &Profile) -> Option<Self> {
        let interval = profile.metadata.heap_interval()?;
        let events: Vec<Option<HeapEvent>> = profile.metadata.events().iter().map(HeapEvent::of).collect();
        let owners = Owners::new(profile);
        let mut totals = Figures::default();
        let mut peaks = BTreeMap::<Pid, Figure>::new();
        let mut by_place = BTreeMap::<Owner, Figures>::new();
        for sum in &profile.sums {
            let Some(event) = events[sum.event.index()] else { continue };
            let figure = figure_of(profile, sum, event, interval);
            totals.0[event as usize].add(figure);
            by_place.entry(owners.of(profile.stack_or_leaf(sum))).or_default().0[event as usize].add(figure);
            let peak = peaks.entry(profile.context(sum).pid).or_default();
            if event == HeapEvent::PeakBytes {
                peak.add(figure);
            }
        }
        let largest = peaks.iter().max_by_key(|(_, peak)| peak.value);
        Some(Self {
            interval,
            totals,
            processes: peaks.len(),
            largest: largest.map(|(pid, peak)| LargestProcess { pid: *pid, name: name_of(profile, *pid), peak: *peak }),
            peak_resident: profile
                .metadata
                .features
                .heap_closing()
                .map(|end| end.peak_resident)
                .filter(|bytes| *bytes > 0),
            functions: by_function(profile, by_place),
        })
    }

    /// The functions that have any of an event, those with the most first.
    pub fn ranked_by(&self, event: HeapEvent) -> Vec<&FunctionHeap> {
        let mut ranked: Vec<_> =
            self.functions.iter().filter(|function| function.figures.of(event).value > 0).collect();
        ranked.sort_by_key(|function| Reverse(function.figures.of(event).value));
        ranked
    }
}
