//! Who holds a heap's peak, who leaks and who allocates: by the user's own functions, and with how exact each figure
//! is.

mod owners;

pub use owners::Owner;

use crate::profile::{Estimate, FrameId, Profile, Sum};
use owners::Owners;
use oxperf_base::Pid;
use oxperf_format::heap::{HeapEvent, SamplingInterval};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// An estimate for each event.
#[derive(Clone, Copy, Debug)]
pub struct Figures([Estimate; 4]);

impl Figures {
    fn of_sums(profile: &Profile, sums: &[Sum], interval: SamplingInterval) -> Self {
        Self(HeapEvent::ALL.map(|event| {
            let events = Vec::from_iter(event.index_in(&profile.metadata));
            let of_event = sums.iter().copied().filter(|sum| events.contains(&sum.event));
            profile.estimate(&events, of_event).unwrap_or(Estimate::new(event, interval))
        }))
    }

    /// That of one event.
    pub fn of(&self, event: HeapEvent) -> Estimate {
        self.0[event as usize]
    }
}

/// What is attributed to one function.
pub struct FunctionHeap {
    /// What it has allocated, itself or through code that is not the user's.
    pub figures: Figures,
    /// By event.
    heaviest_places: [Owner; 4],
}

impl FunctionHeap {
    /// Its place that has the most of an event.
    pub fn place(&self, event: HeapEvent) -> Owner {
        self.heaviest_places[event as usize]
    }
}

/// The process with the highest peak.
pub struct LargestProcess {
    /// Its id.
    pub pid: Pid,
    /// That of its main thread, or else of another.
    pub name: Arc<str>,
    /// In bytes.
    pub peak: Estimate,
}

/// The summary of a profile of a heap.
pub struct HeapSummary {
    /// How it was sampled.
    pub interval: SamplingInterval,
    /// Of all processes. Each has its own peak, at its own time.
    pub totals: Figures,
    /// How many have samples.
    pub processes: usize,
    /// The one with the highest peak.
    pub largest: LargestProcess,
    /// The most that any one had in memory, in bytes, if that is known.
    pub peak_resident: Option<u64>,
    functions: Vec<FunctionHeap>,
}

fn sums_by<K: Ord>(profile: &Profile, key_of: impl Fn(&Sum) -> K) -> BTreeMap<K, Vec<Sum>> {
    let mut groups = BTreeMap::<K, Vec<Sum>>::new();
    for sum in &profile.sums {
        groups.entry(key_of(sum)).or_default().push(*sum);
    }
    groups
}

fn by_function(profile: &Profile, interval: SamplingInterval) -> Vec<FunctionHeap> {
    let owners = Owners::new(profile);
    // A function's cold part, its clones and its inlined copies are one to its author.
    let function_of = |frame: FrameId| {
        let function = profile.function(frame);
        let source = profile.frame(frame).line.as_ref().map(|line| &line.path);
        (function.site.module.id, source, function.name.as_ref().ok_or(function.start))
    };
    let mut places = BTreeMap::<_, Vec<(Owner, Vec<Sum>)>>::new();
    for (owner, sums) in sums_by(profile, |sum| owners.of(profile.stack_or_leaf(sum))) {
        places.entry((function_of(owner.frame), owner.through.map(function_of))).or_default().push((owner, sums));
    }
    let mut functions = Vec::new();
    for places in places.into_values() {
        let by_place =
            Vec::from_iter(places.iter().map(|(owner, sums)| (*owner, Figures::of_sums(profile, sums, interval))));
        let heaviest =
            |event| by_place.iter().max_by_key(|(_, figures)| figures.of(event).amount).map(|(owner, _)| *owner);
        let heaviest_places = HeapEvent::ALL.map(|event| heaviest(event).unwrap_or(places[0].0));
        let all: Vec<Sum> = places.into_iter().flat_map(|(_, sums)| sums).collect();
        functions.push(FunctionHeap { figures: Figures::of_sums(profile, &all, interval), heaviest_places });
    }
    functions
}

fn name_of(profile: &Profile, pid: Pid) -> Arc<str> {
    let of_process = profile.contexts.iter().filter(|context| context.pid == pid);
    let latest = of_process.max_by_key(|context| (context.tid == pid.main_thread(), context.comm_serial));
    latest.map(|context| context.comm.clone()).unwrap_or_default()
}

impl HeapSummary {
    /// `None` for a profile that is not of a heap, or has no samples.
    pub fn new(profile: &Profile) -> Option<Self> {
        let interval = profile.metadata.heap_interval()?;
        let processes = sums_by(profile, |sum| profile.context(sum).pid);
        let peak_of = |sums| Figures::of_sums(profile, sums, interval).of(HeapEvent::PeakBytes);
        let (pid, peak) =
            processes.iter().map(|(pid, sums)| (*pid, peak_of(sums))).max_by_key(|(_, peak)| peak.amount)?;
        let closing = profile.metadata.features.heap_closing();
        Some(Self {
            interval,
            totals: Figures::of_sums(profile, &profile.sums, interval),
            processes: processes.len(),
            largest: LargestProcess { pid, name: name_of(profile, pid), peak },
            peak_resident: closing.map(|closing| closing.peak_resident).filter(|bytes| *bytes > 0),
            functions: by_function(profile, interval),
        })
    }

    /// The functions that have any of an event, those with the most first.
    pub fn ranked_by(&self, event: HeapEvent) -> Vec<&FunctionHeap> {
        let amount = |function: &FunctionHeap| function.figures.of(event).amount;
        let mut ranked: Vec<_> = self.functions.iter().filter(|function| amount(function) > 0).collect();
        ranked.sort_by_key(|function| Reverse(amount(function)));
        ranked
    }
}
