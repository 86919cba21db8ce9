//! The samples of a profile, as a track for each thread and measure.

mod layout;

pub use layout::Span;

use super::{fixed_period, measures_by_event};
use foldhash::HashMap;
use layout::Stamp;
use oxperf_analysis::profile::{Measure, Profile, Sum};
use oxperf_analysis::samples::SampleList;
use oxperf_analysis::sums::Weight;
use oxperf_base::Nanos;
use std::collections::BTreeMap;

/// In nanoseconds, for samples that show no interval.
const DEFAULT_INTERVAL: u64 = 1_000_000;

/// Ids are signed, as viewers show and order them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrackKey {
    pub pid: i32,
    pub tid: i32,
    /// The idle threads of all CPUs have the id 0, and run at the same time.
    pub idle_cpu: Option<u32>,
    /// An index among the measures.
    pub measure: usize,
}

/// The samples that agree in everything, their time included. It is rarely more than one.
pub struct Sample<'a> {
    /// One of their sums.
    pub sum: &'a Sum,
    pub time: Nanos,
    pub weight: Weight,
}

/// One measure of one thread.
pub struct Track<'a> {
    pub key: TrackKey,
    /// The last that its thread had.
    pub thread_name: &'a str,
    /// In order.
    pub samples: Vec<Sample<'a>>,
    /// In order, and apart unless they are a heap's. Their weights add up to the samples' periods.
    pub spans: Vec<Span>,
    is_time: bool,
}

impl<'a> Track<'a> {
    /// What has the span's stack and event.
    pub fn sum(&self, span: &Span) -> &'a Sum {
        self.samples[span.sample].sum
    }

    /// The part of its sample's period that is in a span.
    pub fn weight_in(&self, span: &Span) -> u64 {
        if self.is_time { span.length } else { self.samples[span.sample].weight.period }
    }

    /// That of its thread, with the CPU if it is an idle one.
    pub fn name(&self) -> String {
        self.key.idle_cpu.map_or_else(|| self.thread_name.to_owned(), |cpu| format!("{}/{cpu}", self.thread_name))
    }

    /// The sum of its periods.
    pub fn weight(&self) -> u64 {
        self.spans.iter().map(|span| self.weight_in(span)).fold(0, u64::saturating_add)
    }

    fn stamps(&self, profile: &Profile) -> Vec<Stamp> {
        let stamp = |Sample { sum, time, weight }: &Sample| Stamp {
            time: time.0,
            period: weight.period,
            is_wait: profile.waiting(sum.event).is_some(),
        };
        self.samples.iter().map(stamp).collect()
    }
}

/// All the tracks of some measures.
pub struct Timeline<'a> {
    pub measures: &'a [Measure],
    /// In the order of their keys.
    pub tracks: Vec<Track<'a>>,
    /// By measure: the usual nanoseconds between two samples of a running thread, and at least 1.
    pub intervals: Vec<u64>,
    /// Of the earliest span.
    pub start: i128,
    /// Of the latest span.
    pub end: i128,
    process_names: HashMap<i32, &'a str>,
}

impl<'a> Timeline<'a> {
    pub fn new(profile: &'a Profile, samples: SampleList, measures: &'a [Measure]) -> Self {
        let mut tracks = Vec::new();
        let mut intervals = Vec::new();
        for (measure, mut of_measure) in measures.iter().zip(tracks_of(profile, samples, measures)) {
            let interval = match measure {
                Measure { is_time: true, .. } => fixed_period(profile, measure),
                Measure { heap: Some(_), .. } => None,
                _ => median_gap(&of_measure),
            };
            let interval = interval.unwrap_or(DEFAULT_INTERVAL);
            for track in &mut of_measure {
                let stamps = track.stamps(profile);
                track.spans = match measure {
                    Measure { is_time: true, .. } => layout::by_periods(&stamps),
                    Measure { heap: Some(_), .. } => layout::as_moments(&stamps),
                    _ => layout::by_gaps(&stamps, interval),
                };
            }
            tracks.append(&mut of_measure);
            intervals.push(interval);
        }
        tracks.sort_by_key(|track| track.key);
        let start = tracks.iter().filter_map(|track| track.spans.first()).map(|span| span.start).min().unwrap_or(0);
        let end = tracks.iter().filter_map(|track| track.spans.last()).map(Span::end).max().unwrap_or(0);
        let mut process_names = HashMap::default();
        for Track { key, thread_name, .. } in &tracks {
            if key.tid == key.pid || !process_names.contains_key(&key.pid) {
                process_names.insert(key.pid, *thread_name);
            }
        }
        Self { measures, tracks, intervals, start, end, process_names }
    }

    /// The nanoseconds from its start to a moment.
    pub fn offset(&self, moment: i128) -> u64 {
        u64::try_from(moment - self.start).unwrap_or(u64::MAX)
    }

    /// What a track measures.
    pub fn measure(&self, track: &Track) -> &'a Measure {
        &self.measures[track.key.measure]
    }

    /// That of the main thread, or else of the first that has samples.
    pub fn process_name(&self, track: &Track) -> &'a str {
        self.process_names[&track.key.pid]
    }

    /// The name of a track's thread, with what tells it from the thread's other tracks.
    pub fn label(&self, track: &Track) -> String {
        if self.measures.len() > 1 { format!("{} [{}]", track.name(), self.measure(track).name) } else { track.name() }
    }
}

/// By measure. They have no spans yet.
fn tracks_of<'a>(profile: &'a Profile, samples: SampleList, measures: &[Measure]) -> Vec<Vec<Track<'a>>> {
    let by_event = measures_by_event(profile, measures);
    let mut by_key = BTreeMap::<TrackKey, Vec<Sample>>::new();
    for listed in samples.into_samples() {
        let Some(measure) = by_event[listed.event.index()] else { continue };
        let sum = &profile.sums[listed.sum as usize];
        let context = profile.context(sum);
        let (pid, tid) = (context.pid.signed(), context.tid.signed());
        let idle_cpu = if tid == 0 { profile.cpu(sum).map(|cpu| cpu.0) } else { None };
        let sample = Sample { sum, time: listed.time, weight: Weight { samples: 1, period: listed.period } };
        by_key.entry(TrackKey { pid, tid, idle_cpu, measure }).or_default().push(sample);
    }
    // The order and the division of sums depend on the workers, and the export must not.
    let identity = |sum: &'a Sum| (sum.event, profile.context(sum), profile.stack_or_leaf(sum));
    let compare =
        |a: &Sample<'a>, b: &Sample<'a>| a.time.cmp(&b.time).then_with(|| identity(a.sum).cmp(&identity(b.sum)));
    let mut tracks: Vec<Vec<Track>> = measures.iter().map(|_| Vec::new()).collect();
    for (key, mut samples) in by_key {
        samples.sort_unstable_by(compare);
        samples.dedup_by(|later, kept| {
            let is_same = compare(later, kept).is_eq();
            if is_same {
                kept.weight += later.weight;
            }
            is_same
        });
        samples.shrink_to_fit();
        let thread_name = samples.last().map_or("", |last| &profile.context(last.sum).comm);
        tracks[key.measure].push(Track {
            key,
            thread_name,
            samples,
            spans: Vec::new(),
            is_time: measures[key.measure].is_time,
        });
    }
    tracks
}

/// Of the times between one sample of a thread and its next.
fn median_gap(tracks: &[Track]) -> Option<u64> {
    let pairs = tracks.iter().flat_map(|track| track.samples.windows(2));
    let gaps = pairs.map(|pair| (pair[1].time - pair[0].time).0);
    let mut gaps: Vec<u64> = gaps.filter(|gap| *gap > 0).collect();
    let middle = gaps.len().checked_sub(1)? / 2;
    Some(*gaps.select_nth_unstable(middle).1)
}
