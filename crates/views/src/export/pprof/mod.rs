//! pprof's `profile.proto`, gzipped. Each measure has two values: its samples and its period.
//! One of a heap has only its period, since the number of its samples means nothing.

mod program;

use super::{fixed_period, mean_period, message};
use crate::labels::{Labels, exported_names};
use foldhash::HashMap;
use oxperf_analysis::profile::{Measure, Profile, Sum};
use oxperf_analysis::sums::Weight;
use oxperf_format::heap::HeapEvent;
use program::{Program, main_program};
use prost::Message;
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

// Strings are indices into the table, and ids count from 1.
message!(ValueType { name: u32 = (uint32, tag = "1"), unit: u32 = (uint32, tag = "2") });
message!(Label { key: u32 = (uint32, tag = "1"), text: u32 = (uint32, tag = "2"), number: i64 = (int64, tag = "3") });
message!(Line { function: u32 = (uint32, tag = "1"), line: u32 = (uint32, tag = "2") });
message!(Function { id: u32 = (uint32, tag = "1"), name: u32 = (uint32, tag = "2"), file: u32 = (uint32, tag = "4") });
message!(Sample {
    locations: Vec<u32> = (uint32, repeated, tag = "1"),
    values: Vec<u64> = (uint64, repeated, tag = "2"),
    labels: Vec<Label> = (message, repeated, tag = "3"),
});
message!(Mapping {
    id: u32 = (uint32, tag = "1"),
    limit: u64 = (uint64, tag = "3"),
    file: u32 = (uint32, tag = "5"),
    build_id: u32 = (uint32, tag = "6"),
    has_functions: bool = (bool, tag = "7"),
    has_files: bool = (bool, tag = "8"),
    has_lines: bool = (bool, tag = "9"),
    has_inlined_frames: bool = (bool, tag = "10"),
});
message!(Location {
    id: u32 = (uint32, tag = "1"),
    mapping: u32 = (uint32, tag = "2"),
    address: u64 = (uint64, tag = "3"),
    lines: Vec<Line> = (message, repeated, tag = "4"),
});
message!(Document {
    sample_types: Vec<ValueType> = (message, repeated, tag = "1"),
    samples: Vec<Sample> = (message, repeated, tag = "2"),
    mappings: Vec<Mapping> = (message, repeated, tag = "3"),
    locations: Vec<Location> = (message, repeated, tag = "4"),
    functions: Vec<Function> = (message, repeated, tag = "5"),
    strings: Vec<String> = (string, repeated, tag = "6"),
    time: u64 = (uint64, tag = "9"),
    duration: u64 = (uint64, tag = "10"),
    period_type: Option<ValueType> = (message, optional, tag = "11"),
    period: u64 = (uint64, tag = "12"),
    default_sample_type: u32 = (uint32, tag = "14"),
});

/// Gives its id.
fn add_mapping(path: &str, build_id: Option<&[u8]>, strings: &mut Labels, document: &mut Document) -> u32 {
    let id = document.mappings.len() as u32 + 1;
    let file = strings.number(path);
    let build_id = strings.number(&hex::encode(build_id.unwrap_or_default()));
    document.mappings.push(Mapping { id, limit: u64::MAX, file, build_id, has_functions: true, ..Mapping::default() });
    id
}

/// Makes a location for each site, with a line for each of its frames, and gives each frame's location.
fn add_code(profile: &Profile, measure: &Measure, strings: &mut Labels, document: &mut Document) -> Vec<u32> {
    let names = exported_names(profile);
    let mut mappings = HashMap::default();
    // Readers take the first mapping for the program.
    match main_program(profile, measure) {
        Program::Seen(module) => {
            mappings.insert(module.id, add_mapping(&module.path, module.wanted.build_id.as_deref(), strings, document));
        }
        Program::Named(name) => _ = add_mapping(name, None, strings, document),
    }
    let mut functions = HashMap::default();
    let mut by_frame = Vec::new();
    for frames in profile.frames.chunk_by(|a, b| a.site.id == b.site.id) {
        let site = &frames[0].site;
        let id = document.locations.len() as u32 + 1;
        let mapping = *mappings.entry(site.module.id).or_insert_with(|| {
            add_mapping(&site.module.path, site.module.wanted.build_id.as_deref(), strings, document)
        });
        let flags = &mut document.mappings[mapping as usize - 1];
        let has_lines = frames.iter().any(|frame| frame.line.is_some());
        flags.has_files |= has_lines;
        flags.has_lines |= has_lines;
        // It says that inlined calls were looked for, in debug information that would tell of them.
        flags.has_inlined_frames |= frames.len() > 1 || (has_lines && profile.detail.inlines);
        let mut lines = Vec::new();
        for frame in frames {
            let name = strings.number(&names[frame.function.index()]);
            let file = strings.number(frame.line.as_ref().map_or("", |line| &line.path));
            let function = *functions.entry((name, file)).or_insert_with(|| {
                document.functions.push(Function { id: document.functions.len() as u32 + 1, name, file });
                document.functions.len() as u32
            });
            lines.push(Line { function, line: frame.line.as_ref().map_or(0, |line| line.line) });
        }
        document.locations.push(Location { id, mapping, address: site.lookup_offset().number(), lines });
        by_frame.extend(frames.iter().map(|_| id));
    }
    by_frame
}

fn value_type(name: &str, unit: &str, strings: &mut Labels) -> ValueType {
    ValueType { name: strings.number(name), unit: strings.number(unit) }
}

/// By the names of Go's heap profiles, which `go tool pprof -inuse_space` and Pyroscope know.
fn type_of_heap(event: HeapEvent, strings: &mut Labels) -> ValueType {
    match event {
        HeapEvent::AllocatedBytes => value_type("alloc_space", "bytes", strings),
        HeapEvent::Allocations => value_type("alloc_objects", "count", strings),
        HeapEvent::PeakBytes => value_type("peak_space", "bytes", strings),
        HeapEvent::LeakedBytes => value_type("inuse_space", "bytes", strings),
    }
}

/// The types of a measure's values. The last is that of its period.
fn value_types(measure: &Measure, is_first: bool, strings: &mut Labels) -> Vec<ValueType> {
    if let Some(event) = measure.heap {
        return vec![type_of_heap(event, strings)];
    }
    // Pyroscope and Parca know a CPU profile by the names `samples` and `cpu`.
    let name = match measure {
        Measure { is_wall_clock: true, .. } if is_first => "wall",
        Measure { is_time: true, .. } if is_first => "cpu",
        _ => &measure.name,
    };
    let samples = if is_first { "samples".to_owned() } else { format!("{name}_samples") };
    let unit = if measure.is_time { "nanoseconds" } else { "count" };
    vec![value_type(&samples, "count", strings), value_type(name, unit, strings)]
}

fn labels_of(profile: &Profile, sum: &Sum, strings: &mut Labels) -> Vec<Label> {
    let context = profile.context(sum);
    let mut label =
        |key, text, number: i32| Label { key: strings.number(key), text: strings.number(text), number: number.into() };
    let mut labels = vec![
        label("thread", &context.comm, 0),
        label("pid", "", context.pid.signed()),
        label("tid", "", context.tid.signed()),
    ];
    if let Some(waiting) = profile.waiting(sum.event) {
        labels.push(label("state", waiting.state(), 0));
    }
    labels
}

/// Writes a profile. `ended` is when the recording ended, if that is known.
pub fn write(
    profile: &Profile,
    measures: &[Measure],
    ended: Option<SystemTime>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut document = Document::default();
    let mut strings = Labels::default();
    // The format wants the empty string first.
    strings.number("");
    let first = measures.first().ok_or_else(|| io::Error::other("no event has samples to export"))?;
    let locations = add_code(profile, first, &mut strings, &mut document);
    let value_count = measures.iter().map(|measure| if measure.heap.is_some() { 1 } else { 2 }).sum();
    for (index, measure) in measures.iter().enumerate() {
        let earlier_values = document.sample_types.len();
        document.sample_types.extend(value_types(measure, index == 0, &mut strings));
        if index == 0 {
            document.period_type = document.sample_types.last().cloned();
        }
        let is_same = |a: &&Sum, b: &&Sum| {
            profile.context(a) == profile.context(b)
                && a.event == b.event
                && profile.stack_or_leaf(a) == profile.stack_or_leaf(b)
        };
        for same in profile.sorted_sums(&measure.events).chunk_by(is_same) {
            let Weight { samples, period } = same.iter().map(|sum| sum.weight).sum();
            let mut values = vec![0; earlier_values];
            values.extend(measure.heap.is_none().then_some(samples).into_iter().chain([period]));
            values.resize(value_count, 0);
            // A location has the functions that were inlined there.
            let outermost = profile.stack_or_leaf(same[0]).iter().filter(|frame| !profile.function(**frame).is_inlined);
            document.samples.push(Sample {
                locations: outermost.map(|frame| locations[frame.index()]).collect(),
                values,
                labels: labels_of(profile, same[0], &mut strings),
            });
        }
    }
    document.duration = profile.metadata.features.sample_times().map_or(0, |(first, last)| last.saturating_sub(first));
    document.time = ended
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .map_or(0, |time| (time.as_nanos() as u64).saturating_sub(document.duration));
    document.period = fixed_period(profile, first).unwrap_or_else(|| mean_period(profile, first));
    document.default_sample_type = document.period_type.as_ref().map_or(0, |value| value.name);
    if first.heap.is_some() {
        document.period_type = Some(value_type("space", "bytes", &mut strings));
    }
    document.strings = strings.texts;
    let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::fast());
    encoder.write_all(&document.encode_to_vec())?;
    encoder.try_finish()
}
