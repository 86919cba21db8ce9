//! The events that are opened to time waits, and those that the recording has in their place.

use oxperf_format::attr::{Attr, SampleType, pmu_type, software};
use oxperf_format::features::feature;
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::waits::{BLOCKED_EVENT, PREEMPTED_EVENT, WAKER_EVENT};

/// An event that is opened to time waits. None of their samples is stored as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helper {
    /// The stack at each switch, while that can be afforded.
    Switches,
    /// The stack at one switch in many, always.
    SparseSwitches,
    /// Each waking with the waker's stack, while that can be afforded.
    Wakings,
    /// Meanwhile, those of the threads that are seldom woken.
    RareWakings,
    /// In a pid namespace: pairs each thread's id with the one that tracepoints have for it.
    GlobalIds,
    /// What else runs on each CPU.
    Neighbours,
    /// The names and maps of all processes. The recording keeps this event, for its records.
    AllProcesses,
    /// No event of the kernel's: the recorder writes its samples.
    Notes,
}

impl Helper {
    const ALL: [Self; 8] = [
        Self::Switches,
        Self::SparseSwitches,
        Self::Wakings,
        Self::RareWakings,
        Self::GlobalIds,
        Self::Neighbours,
        Self::AllProcesses,
        Self::Notes,
    ];

    /// What its event is called.
    pub fn name(self) -> &'static str {
        match self {
            Self::Switches => BLOCKED_EVENT,
            Self::SparseSwitches => "sparse switches",
            Self::Wakings => "wakings",
            Self::RareWakings => "rare wakings",
            Self::GlobalIds => "global ids",
            Self::Neighbours => "neighbours",
            Self::AllProcesses => "all-processes",
            Self::Notes => "notes on waits",
        }
    }

    /// Which one an event is, if any.
    pub fn of(event: &Event) -> Option<Self> {
        // One that has had to leave the kernel out says so after its name.
        let name = event.name.strip_suffix(":u").unwrap_or(&event.name);
        let helper = Self::ALL.into_iter().find(|helper| helper.name() == name)?;
        (helper != Self::Switches || event.attr.is_software(software::CONTEXT_SWITCHES)).then_some(helper)
    }
}

/// The helpers become one event for each reason to be off the CPU, and one for what ends waits.
pub fn describe(metadata: &mut Metadata, keeps_all_wakers: bool) {
    if !metadata.events().iter().any(|event| Helper::of(event) == Some(Helper::Switches)) {
        return;
    }
    let has_wakings = metadata.events().iter().any(|event| Helper::of(event) == Some(Helper::Wakings));
    let unused_id = metadata.unused_id();
    let is_kept = |event: &Event| matches!(Helper::of(event), None | Some(Helper::Switches | Helper::AllProcesses));
    let mut kept = metadata.take_events();
    kept.retain(is_kept);
    if !kept.iter().any(|event| event.attr.pmu_type == pmu_type::TRACEPOINT) {
        metadata.features.sections.remove(&feature::TRACING_DATA);
    }
    let mut attr = None;
    for mut event in kept {
        if Helper::of(&event) == Some(Helper::Switches) {
            event.name = BLOCKED_EVENT.to_owned();
            event.attr.sample_type &= SampleType::IDENTIFIER
                | SampleType::IP
                | SampleType::TID
                | SampleType::TIME
                | SampleType::CPU
                | SampleType::CALLCHAIN;
            event.attr.sample_type |= SampleType::PERIOD | SampleType::RAW;
            attr = Some(event.attr);
        }
        metadata.add_event(event);
    }
    let Some(attr) = attr else { return };
    metadata.add_event(Event { name: PREEMPTED_EVENT.to_owned(), attr, ids: vec![unused_id] });
    // Its samples have periods of their own, so this one is free to say whose wakings there are.
    let sample_period = if has_wakings { 1 + u64::from(keeps_all_wakers) } else { 0 };
    let attr = Attr { sample_period, ..attr };
    metadata.add_event(Event { name: WAKER_EVENT.to_owned(), attr, ids: vec![unused_id + 1] });
}
