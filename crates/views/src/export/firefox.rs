//! The Firefox Profiler's Gecko format, with one track for each thread and measure.

use crate::digits::milliseconds;
use crate::labels::{Labels, exported_names};
use foldhash::HashMap;
use oxperf_analysis::profile::{FrameId, FrameKind, Measure, Profile, Sum};
use oxperf_base::Nanos;
use serde_json::{Value, json};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// The profiler upgrades a profile of any earlier version as it loads it.
const VERSION: u32 = 27;
const CATEGORIES: [(&str, &str); 4] =
    [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("Waiting", "blue")];

/// An index into [`CATEGORIES`].
fn category(kind: FrameKind) -> u8 {
    match kind {
        FrameKind::NoStack => 0,
        FrameKind::Native | FrameKind::Inlined | FrameKind::Jit | FrameKind::Interpreted => 1,
        FrameKind::Kernel => 2,
        FrameKind::Marker(_) => 3,
    }
}

/// Signed, as the profiler shows and orders them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TrackKey {
    pid: i32,
    tid: i32,
    measure: usize,
}

#[derive(Default)]
struct Track<'a> {
    /// The last that its thread had.
    name: &'a str,
    /// By function.
    function_names: &'a [Cow<'a, str>],
    strings: Labels,
    /// By a frame's text, line and category.
    frame_numbers: HashMap<(u32, Option<u32>, u8), usize>,
    frames: Vec<Value>,
    known_frames: HashMap<FrameId, usize>,
    /// By the callers' stack and the innermost frame.
    stack_numbers: HashMap<(Option<usize>, usize), usize>,
    stacks: Vec<Value>,
    samples: Vec<Value>,
}

impl Track<'_> {
    fn frame(&mut self, text: &str, line: Option<u32>, kind: FrameKind) -> usize {
        let category = category(kind);
        let location = self.strings.number(text);
        *self.frame_numbers.entry((location, line, category)).or_insert_with(|| {
            self.frames.push(json!([location, false, 0, null, line, null, category, 0]));
            self.frames.len() - 1
        })
    }

    fn extend(&mut self, stack: Option<usize>, frame: usize) -> Option<usize> {
        Some(*self.stack_numbers.entry((stack, frame)).or_insert_with(|| {
            self.stacks.push(json!([stack, frame]));
            self.stacks.len() - 1
        }))
    }

    fn frame_of(&mut self, profile: &Profile, id: FrameId) -> usize {
        if let Some(known) = self.known_frames.get(&id) {
            return *known;
        }
        let frame = profile.frame(id);
        let function = profile.function(id);
        // The profiler reads the library and the source out of this form.
        let source = frame.line.as_ref().map(|line| format!(" ({}:{})", line.path, line.line)).unwrap_or_default();
        let text = format!("{} (in {}){source}", self.function_names[frame.function.index()], frame.site.module.name);
        let number = self.frame(&text, frame.line.as_ref().map(|line| line.line), function.kind());
        self.known_frames.insert(id, number);
        number
    }

    fn add(&mut self, profile: &Profile, sum: &Sum, since_start: Nanos, weight: Value) {
        let mut stack = None;
        for id in profile.stack_or_leaf(sum).iter().rev() {
            let frame = self.frame_of(profile, *id);
            stack = self.extend(stack, frame);
        }
        if let Some(waiting) = profile.waiting(sum.event) {
            let frame = self.frame(waiting.label(), None, FrameKind::Marker(waiting));
            stack = self.extend(stack, frame);
        }
        self.samples.push(json!([stack, milliseconds(since_start), 0, weight]));
    }
}

fn table(columns: &[&str], data: Vec<Value>) -> Value {
    let schema: serde_json::Map<_, _> =
        columns.iter().zip(0..).map(|(name, index)| ((*name).to_owned(), json!(index))).collect();
    json!({"schema": schema, "data": data})
}

/// Writes a profile that keeps times.
pub fn write(profile: &Profile, measures: &[Measure], out: &mut dyn Write) -> io::Result<()> {
    let function_names = exported_names(profile);
    let sums = super::in_time_order(profile, measures);
    let start = sums.first().map_or(Nanos::ZERO, |(_, sum)| profile.time(sum));
    let mut tracks = BTreeMap::<TrackKey, Track>::new();
    for (measure, sum) in sums {
        let context = profile.context(sum);
        let track = tracks
            .entry(TrackKey { pid: context.pid.signed(), tid: context.tid.signed(), measure })
            .or_insert_with(|| Track { function_names: &function_names, ..Track::default() });
        let period = sum.weight.period;
        let weight = if measures[measure].is_time { json!(milliseconds(Nanos(period))) } else { json!(period) };
        track.add(profile, sum, profile.time(sum) - start, weight);
        track.name = &context.comm;
    }
    let thread = |(TrackKey { pid, tid, measure }, track): (TrackKey, Track)| {
        let name = track.name;
        let mut samples = table(&["stack", "time", "eventDelay", "weight"], track.samples);
        samples["weightType"] = json!(if measures[measure].is_time { "tracing-ms" } else { "samples" });
        json!({
            "name": if measures.len() > 1 { format!("{name} [{}]", measures[measure].name) } else { name.to_owned() },
            "processName": name,
            "processType": "default",
            "pid": pid,
            "tid": if measure == 0 { json!(tid) } else { json!(format!("{tid}.{measure}")) },
            "registerTime": 0,
            "unregisterTime": null,
            "samples": samples,
            "markers": table(&["name", "startTime", "endTime", "phase", "category", "data"], Vec::new()),
            "stackTable": table(&["prefix", "frame"], track.stacks),
            "frameTable": table(&["location", "relevantForJS", "innerWindowID", "implementation", "line", "column", "category", "subcategory"], track.frames),
            "stringTable": track.strings.texts,
        })
    };
    let document = json!({
        "meta": {
            "version": VERSION, "product": "oxperf", "interval": 1, "startTime": 0, "shutdownTime": null, "processType": 0,
            "stackwalk": 1, "debug": 0, "gcpoison": 0, "asyncstack": 0, "presymbolicated": true, "markerSchema": [],
            "categories": CATEGORIES.map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]})),
        },
        "libs": [], "processes": [], "pausedRanges": [],
        "threads": tracks.into_iter().map(thread).collect::<Vec<_>>(),
    });
    serde_json::to_writer(out, &document).map_err(io::Error::from)
}
