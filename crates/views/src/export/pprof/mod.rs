//! pprof's `profile.proto`, gzipped.

mod program;
mod values;

use super::{fixed_period, mean_period};
use crate::labels::{Labels, exported_names};
use foldhash::HashMap;
use oxperf_analysis::profile::{Measure, Profile, Sum};
use oxperf_analysis::query::table_requirements::Part;
use oxperf_analysis::sums::Weight;
use oxperf_fleet::labels::{PID, THREAD, TID};
use oxperf_fleet::pprof::{Document, Function, Label, Line, Location, Mapping, Sample};
use program::{Program, main_program};
use prost::Message;
use std::io::{self, Write};
use std::time::{SystemTime, UNIX_EPOCH};
use values::{lay_out_values, value_type};

const SAMPLES_AT_ONCE: usize = 256;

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
    let layouts = lay_out_values(profile, measures, &mut strings, &mut document);
    // A message can be written in parts, which a reader joins.
    let mut out = oxperf_fleet::compressing(out);
    let types = Document { sample_types: std::mem::take(&mut document.sample_types), ..Document::default() };
    out.write_all(&types.encode_to_vec())?;
    let mut part = Document::default();
    for (measure, layout) in measures.iter().zip(layouts) {
        let is_same = |a: &&Sum, b: &&Sum| {
            profile.context(a) == profile.context(b)
                && a.event == b.event
                && profile.stack_or_leaf(a) == profile.stack_or_leaf(b)
        };
        for same in profile.sorted_sums(&measure.events).chunk_by(is_same) {
            let Weight { samples, period } = same.iter().map(|sum| sum.weight).sum();
            let mut values = vec![0; types.sample_types.len()];
            if let Some(place) = layout.samples {
                values[place] = samples;
            }
            values[layout.period] = period;
            // A location has the functions that were inlined there.
            let outermost = profile.stack_or_leaf(same[0]).iter().filter(|frame| !profile.function(**frame).is_inlined);
            let mut labels = labels_of(profile, same[0], &mut strings);
            labels.extend(layout.label.clone());
            part.samples.push(Sample {
                locations: outermost.map(|frame| locations[frame.index()]).collect(),
                values,
                labels,
            });
            if part.samples.len() == SAMPLES_AT_ONCE {
                out.write_all(&std::mem::take(&mut part).encode_to_vec())?;
            }
        }
    }
    document.samples = part.samples;
    document.duration = profile.metadata.features.sample_times().map_or(0, |(first, last)| last.saturating_sub(first));
    document.time = ended
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
        .map_or(0, |time| (time.as_nanos() as u64).saturating_sub(document.duration));
    if profile.metadata.counts_samples() {
        document.period = fixed_period(profile, first).unwrap_or_else(|| mean_period(profile, first));
    }
    if first.heap.is_some() {
        document.period_type = Some(value_type("space", "bytes", &mut strings));
    }
    document.strings = strings.texts.into_iter().map(String::into_bytes).collect();
    out.write_all(&document.encode_to_vec())?;
    out.finish().map(drop)
}
