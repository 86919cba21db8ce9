//! The processed format, in which samples have weights.

use super::tables::code_tables;
use super::{categories, finest_weight, thread_members, weight_type};
use crate::digits::milliseconds;
use crate::export::code::Code;
use crate::export::json::{Milliseconds, OrNull, list, list_with};
use crate::export::timeline::{Span, Timeline, Track};
use crate::export::tree::Tree;
use oxperf_analysis::profile::{Measure, Profile};
use oxperf_analysis::samples::SampleList;
use oxperf_base::Nanos;
use serde_json::json;
use std::io::{self, Write};

/// In this version all threads share their tables. The profiler upgrades it as it loads it.
const VERSION: u32 = 61;
/// The version of the Gecko format that goes with it, which nothing acts on.
const GECKO_VERSION: u32 = 33;
const NO_MARKERS: &str = r#"{"length":0,"data":[],"name":[],"startTime":[],"endTime":[],"phase":[],"category":[]}"#;

/// A row of a thread's table of samples. It lasts until the next.
struct Row {
    /// There is none where the thread's samples have a gap.
    stack: Option<u32>,
    time: u64,
    weight: u64,
    /// The nanoseconds of it for which the thread ran.
    running: u64,
}

/// The start and the weight of each part of a span of time, which are about `step` long. The profiler selects a sample
/// whole or not at all, and ignores weights where it merges threads, so a long wait cannot be one.
fn divide(span: &Span, step: u64) -> impl Iterator<Item = (i128, u64)> {
    let parts = (span.length.saturating_add(step / 2) / step).max(1);
    let edge = move |part: u64| (u128::from(span.length) * u128::from(part) / u128::from(parts)) as u64;
    (0..parts).map(move |part| (span.start + i128::from(edge(part)), edge(part + 1) - edge(part)))
}

/// A thread's table, which is worked out anew for each column rather than held.
struct Rows<'a> {
    profile: &'a Profile,
    timeline: &'a Timeline<'a>,
    track: &'a Track<'a>,
    step: u64,
    /// By span.
    stacks: Vec<Option<u32>>,
}

impl Rows<'_> {
    fn iter(&self) -> impl Iterator<Item = Row> {
        (0..self.track.spans.len()).flat_map(|index| self.of_span(index))
    }

    fn of_span(&self, index: usize) -> impl Iterator<Item = Row> {
        let Self { timeline, track, .. } = *self;
        let (span, stack) = (&track.spans[index], self.stacks[index]);
        let is_time = timeline.measure(track).is_time;
        let is_running = is_time && self.profile.waiting(track.sum(span).event).is_none();
        let parts = is_time.then(|| divide(span, self.step)).into_iter().flatten();
        let rows =
            parts.chain((!is_time).then_some((span.start, track.weight_in(span)))).map(move |(start, weight)| Row {
                stack,
                time: timeline.offset(start),
                weight,
                running: if is_running { weight } else { 0 },
            });
        let interval = timeline.intervals[track.key.measure];
        let has_gap = track.spans.get(index + 1).is_none_or(|next| next.start - span.end() >= interval.into());
        rows.chain(has_gap.then(|| Row { stack: None, time: timeline.offset(span.end()), weight: 0, running: 0 }))
    }
}

fn write_thread(rows: &Rows, has_cpu: bool, out: &mut dyn Write) -> io::Result<()> {
    let Rows { timeline, track, .. } = *rows;
    let length = rows.iter().count();
    let (key, measure) = (track.key, timeline.measure(track));
    let is_main = key.pid == key.tid && key.measure == 0 && key.idle_cpu.is_none();
    write!(out, r#"{{{},"pid":"{}","isMainThread":{is_main},"#, thread_members(timeline, track), key.pid)?;
    write!(out, r#""processStartupTime":0,"processShutdownTime":null,"pausedRanges":[],"markers":{NO_MARKERS},"#)?;
    write!(out, r#""samples":{{"length":{length},"weightType":"{}""#, weight_type(measure))?;
    list(out, r#","stack":"#, rows.iter().map(|row| OrNull(row.stack)))?;
    list(out, r#","time":"#, rows.iter().map(|row| Milliseconds(row.time)))?;
    if measure.is_time {
        list(out, r#","weight":"#, rows.iter().map(|row| Milliseconds(row.weight)))?;
    } else {
        list(out, r#","weight":"#, rows.iter().map(|row| row.weight))?;
    }
    if has_cpu {
        // The height of the track's graph: the time on a CPU since the row before.
        let since_last = [0].into_iter().chain(rows.iter().map(|row| row.running));
        list(out, r#","threadCPUDelta":"#, since_last.take(length))?;
    }
    write!(out, "}}}}")
}

/// Writes the samples of a profile.
pub fn write(profile: &Profile, samples: SampleList, measures: &[Measure], out: &mut dyn Write) -> io::Result<()> {
    let code = Code::new(profile);
    let timeline = Timeline::new(profile, samples, measures);
    let interval = timeline.intervals.first().copied().unwrap_or(1);
    let meta = json!({
        "preprocessedProfileVersion": VERSION, "version": GECKO_VERSION, "product": "oxperf", "processType": 0,
        "interval": milliseconds(Nanos(interval)), "startTime": 0, "profilingStartTime": 0,
        "profilingEndTime": milliseconds(Nanos(timeline.offset(timeline.end))),
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
        "stackwalk": 1, "symbolicated": true, "sourceCodeIsNotOnSearchfox": true,
        "markerSchema": [], "categories": categories(),
    });
    write!(out, r#"{{"meta":{meta},"pages":[],"threads":"#)?;
    let step = |(measure, interval): (_, &u64)| finest_weight(profile, measure).max(*interval);
    let steps: Vec<u64> = measures.iter().zip(&timeline.intervals).map(step).collect();
    let mut tree = Tree::new(|sum| code.places_of(sum));
    list_with(out, &timeline.tracks, |out, track| {
        let measure = timeline.measure(track);
        let has_cpu = measure.is_time && measure.events.iter().any(|event| profile.waiting(*event).is_none());
        let stacks = track.spans.iter().map(|span| tree.number(track.sum(span))).collect();
        write_thread(
            &Rows { profile, timeline: &timeline, track, step: steps[track.key.measure], stacks },
            has_cpu,
            out,
        )
    })?;
    let (libraries, tables) = code_tables(&code);
    write!(out, r#","libs":{libraries},"shared":{{"#)?;
    for (name, table) in tables {
        write!(out, r#""{name}":{table},"#)?;
    }
    write!(out, r#""stackTable":{{"length":{}"#, tree.node_count())?;
    list(out, r#","frame":"#, tree.nodes().map(|node| node.frame))?;
    list(out, r#","prefix":"#, tree.nodes().map(|node| OrNull(node.callers)))?;
    writeln!(out, "}}}}}}")
}
