//! The Firefox Profiler's Gecko format, with one track for each thread and measure.

use crate::labels::Labels;
use foldhash::HashMap;
use oxperf_analysis::profile::{Dimension, Measure, Profile, Sum};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// The profiler upgrades a profile of any earlier version as it loads it.
const VERSION: u32 = 27;
const CATEGORIES: [(&str, &str); 4] =
    [("Other", "grey"), ("User", "yellow"), ("Kernel", "orange"), ("Waiting", "blue")];

#[derive(Default)]
struct Track {
    strings: Labels,
    /// A frame's text, line and category.
    frame_numbers: HashMap<(u32, Option<u32>, u8), usize>,
    frames: Vec<Value>,
    /// By the profile's frame.
    known_frames: HashMap<u32, usize>,
    stack_numbers: HashMap<(Option<usize>, usize), usize>,
    stacks: Vec<Value>,
    samples: Vec<Value>,
}

impl Track {
    fn frame(&mut self, text: &str, line: Option<u32>, category: u8) -> usize {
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

    fn add(&mut self, profile: &Profile, sum: &Sum, milliseconds: f64, weight: Value) {
        let mut stack = None;
        for index in profile.stack_or_leaf(sum).iter().rev() {
            let frame = self.known_frames.get(index).copied().unwrap_or_else(|| {
                let (frame, module) = (&profile.frames[*index as usize], &profile.frames[*index as usize].site.module);
                // The profiler reads the library and the source out of this form.
                let source =
                    frame.line.as_ref().map(|line| format!(" ({}:{})", line.path, line.line)).unwrap_or_default();
                let text = format!("{} (in {}){source}", profile.function(*index).label(), module.name);
                self.frame(&text, frame.line.as_ref().map(|line| line.line), if module.is_kernel() { 2 } else { 1 })
            });
            self.known_frames.insert(*index, frame);
            stack = self.extend(stack, frame);
        }
        if let Some(label) = profile.waiting_label(usize::from(sum.event)) {
            let frame = self.frame(label, None, 3);
            stack = self.extend(stack, frame);
        }
        self.samples.push(json!([stack, milliseconds, 0, weight]));
    }
}

pub fn write(profile: &Profile, measures: &[Measure], out: &mut dyn Write) -> io::Result<()> {
    let (sums, mut tracks) = (super::in_time_order(profile, measures), BTreeMap::<_, (&str, Track)>::new());
    let time = |sum: &Sum| profile.number(sum, &Dimension::Time).unwrap_or(0);
    let start = sums.first().map_or(0, |(_, sum)| time(sum));
    for (measure, sum) in &sums {
        let context = &profile.contexts[sum.context as usize];
        let (name, track) = tracks.entry((context.pid as i32, context.tid as i32, *measure)).or_default();
        let weight =
            if measures[*measure].is_time { json!(sum.weight.period as f64 / 1e6) } else { json!(sum.weight.period) };
        track.add(profile, sum, (time(sum) - start) as f64 / 1e6, weight);
        *name = &context.comm;
    }
    let table = |columns: &[&str], data: Vec<Value>| json!({"schema": columns.iter().zip(0..).map(|(name, index)| ((*name).to_owned(), json!(index))).collect::<serde_json::Map<_, _>>(), "data": data});
    let thread = |((pid, tid, measure), (name, track)): ((i32, i32, usize), (&str, Track))| {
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
