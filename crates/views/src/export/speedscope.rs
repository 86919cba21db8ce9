//! speedscope's format: a sampled profile for each thread and measure.

use super::code::{Code, Function};
use super::json::{list, list_with};
use super::timeline::{Timeline, Track};
use crate::text::json;
use oxperf_analysis::profile::{Measure, Profile, Sum};
use oxperf_analysis::samples::SampleList;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::io::{self, Write};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

/// A frame is a whole function, since speedscope would draw two of its lines as two calls.
fn frame(function: &Function) -> Value {
    let mut frame = json!({"name": function.name});
    if let Some(file) = function.file.or(function.module.map(|module| &*module.path)) {
        frame["file"] = file.into();
    }
    if let Some(line) = function.first_line {
        frame["line"] = line.into();
    }
    frame
}

fn write_profile<'a>(code: &Code<'a>, timeline: &Timeline, track: &Track<'a>, out: &mut dyn Write) -> io::Result<()> {
    // Each sample spells out its stack, so neighbours with the same one are joined.
    let mut samples: Vec<(&Sum, u64)> = Vec::new();
    for span in &track.spans {
        let sum = track.sum(span);
        match samples.last_mut() {
            Some((last, weight)) if code.functions_of(last).eq(code.functions_of(sum)) => {
                *weight = weight.saturating_add(track.weight_in(span));
            }
            _ => samples.push((sum, track.weight_in(span))),
        }
    }
    let name = format!("{} ({}/{})", timeline.label(track), track.key.pid, track.key.tid);
    write_samples(code, &name, timeline.measure(track), &samples, out)
}

fn write_samples<'a>(
    code: &Code<'a>,
    name: &str,
    measure: &Measure,
    samples: &[(&'a Sum, u64)],
    out: &mut dyn Write,
) -> io::Result<()> {
    let unit = match measure {
        measure if measure.is_time => "nanoseconds",
        measure if measure.is_bytes() => "bytes",
        _ => "none",
    };
    let (name, total) = (json(name), samples.iter().map(|(_, weight)| *weight).fold(0, u64::saturating_add));
    write!(out, r#"{{"type":"sampled","name":{name},"unit":"{unit}","startValue":0,"endValue":{total},"#)?;
    write!(out, r#""samples":"#)?;
    list_with(out, samples, |out, (sum, _)| list(out, "", code.functions_of(sum)))?;
    list(out, r#","weights":"#, samples.iter().map(|(_, weight)| weight))?;
    write!(out, "}}")
}

/// Writes the samples of a profile, under the name `title`. A table has only sums, in no order or thread.
pub fn write(
    profile: &Profile,
    samples: SampleList,
    measures: &[Measure],
    title: &str,
    out: &mut dyn Write,
) -> io::Result<()> {
    let code = Code::new(profile);
    write!(out, r#"{{"$schema":"{SCHEMA}","exporter":"oxperf","name":{},"activeProfileIndex":0"#, json(title))?;
    list(out, r#","shared":{"frames":"#, code.functions.iter().map(frame))?;
    write!(out, r#"}},"profiles":"#)?;
    if profile.metadata.table.is_some() {
        list_with(out, measures, |out, measure| {
            let sums = profile.sorted_sums(&measure.events).into_iter().map(|sum| (sum, sum.weight.period));
            write_samples(&code, &measure.name, measure, &Vec::from_iter(sums), out)
        })?;
    } else {
        let timeline = Timeline::new(profile, samples, measures);
        // speedscope shows one at a time, so the heaviest come first.
        let mut tracks: Vec<&Track> = timeline.tracks.iter().collect();
        tracks.sort_by_cached_key(|track| (track.key.measure, Reverse(track.weight())));
        list_with(out, tracks, |out, track| write_profile(&code, &timeline, track, out))?;
    }
    writeln!(out, "}}")
}
