//! pprof's `profile.proto`, gzipped. Each measure has two values: its samples and its period.
//! One of a heap has only its period, since the number of its samples means nothing.

mod program;

use super::{fixed_period, mean_period};
use crate::labels::{Labels, exported_names};
use foldhash::HashMap;
use oxperf_analysis::profile::{Measure, Profile, Sum};
use oxperf_analysis::query::table_requirements::Part;
use oxperf_analysis::sums::Weight;
use oxperf_fleet::labels::{PID, THREAD, TID};
use oxperf_fleet::pprof::{Document, Function, Label, Line, Location, Mapping, Sample, ValueType};
use oxperf_fleet::table::Unit;
use oxperf_format::heap::HeapEvent;
use program::{Program, main_program};
use prost::Message;
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};

/// Gives its id.
fn add_mapping(path: &str, build_id: Option<&[u8]>, strings: &mut Labels, document: &mut Document) -> u64 {
    let id = document.mappings.len() as u64 + 1;
    let file = strings.number(path);
    let build_id = strings.number(&hex::encode(build_id.unwrap_or_default()));
    document.mappings.push(Mapping { id, limit: u64::MAX, file, build_id, has_functions: true, ..Mapping::default() });
    id
}

/// Makes a location for each site, with a line for each of its frames, and gives each frame's location.
fn add_code(profile: &Profile, measure: &Measure, strings: &mut Labels, document: &mut Document) -> Vec<u64> {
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
        let id = document.locations.len() as u64 + 1;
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
                document.functions.push(Function { id: document.functions.len() as u64 + 1, name, file });
                document.functions.len() as u64
            });
            lines.push(Line { function, line: frame.line.as_ref().map_or(0, |line| line.line) });
        }
        let address = if profile.metadata.table.is_some() { 0 } else { site.lookup_offset().number() };
        document.locations.push(Location { id, mapping, address, lines });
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

fn has_samples(profile: &Profile, measure: &Measure) -> bool {
    measure.heap.is_none() && profile.metadata.counts_samples()
}

/// The types of a measure's values. The last is that of its period.
fn value_types(profile: &Profile, measure: &Measure, is_first: bool, strings: &mut Labels) -> Vec<ValueType> {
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
    let unit = if measure.is_time { "nanoseconds" } else { measure.unit.map_or("count", Unit::name) };
    let of_samples = has_samples(profile, measure).then(|| value_type(&samples, "count", strings));
    of_samples.into_iter().chain([value_type(name, unit, strings)]).collect()
}

fn labels_of(profile: &Profile, sum: &Sum, strings: &mut Labels) -> Vec<Label> {
    let context = profile.context(sum);
    let mut label =
        |key, text, number: i32| Label { key: strings.number(key), text: strings.number(text), number: number.into() };
    let known = [(THREAD, &*context.comm, 0), (PID, "", context.pid.signed()), (TID, "", context.tid.signed())];
    let known = known.into_iter().filter(|(key, ..)| Part::Label(key).is_in(&profile.metadata));
    let mut labels: Vec<Label> = known.map(|(key, text, number)| label(key, text, number)).collect();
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
    let value_count = measures.iter().map(|measure| if has_samples(profile, measure) { 2 } else { 1 }).sum();
    for (index, measure) in measures.iter().enumerate() {
        let earlier_values = document.sample_types.len();
        document.sample_types.extend(value_types(profile, measure, index == 0, &mut strings));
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
            values.extend(has_samples(profile, measure).then_some(samples).into_iter().chain([period]));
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
    if profile.metadata.counts_samples() {
        document.period = fixed_period(profile, first).unwrap_or_else(|| mean_period(profile, first));
    }
    document.default_sample_type = document.period_type.as_ref().map_or(0, |value| value.name);
    if first.heap.is_some() {
        document.period_type = Some(value_type("space", "bytes", &mut strings));
    }
    document.strings = strings.texts.into_iter().map(String::into_bytes).collect();
    out.write_all(&oxperf_fleet::gzip(&document.encode_to_vec())?)
}
