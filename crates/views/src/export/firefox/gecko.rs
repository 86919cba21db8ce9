//! The Gecko format. The profiler counts its samples alike, so they are repeated or dropped until they weigh alike.

use super::{categories, category, finest_weight, thread_members, weight_type};
use crate::digits::milliseconds;
use crate::export::code::{Code, Function};
use crate::export::json::{Milliseconds, OrNull, list, list_with};
use crate::export::mean_period;
use crate::export::timeline::{Timeline, Track};
use crate::export::tree::Tree;
use crate::labels::Labels;
use crate::text::json;
use foldhash::HashMap;
use oxperf_analysis::profile::{Measure, Profile};
use oxperf_analysis::samples::SampleList;
use oxperf_base::Nanos;
use serde_json::json;
use std::io::{self, Write};

/// The profiler upgrades a profile of any earlier version as it loads it.
const VERSION: u32 = 27;
const SAMPLES_SCHEMA: &str = r#"{"stack":0,"time":1,"eventDelay":2,"weight":3}"#;
const MARKERS_SCHEMA: &str = r#"{"name":0,"startTime":1,"endTime":2,"phase":3,"category":4,"data":5}"#;
const FRAMES_SCHEMA: &str = concat!(
    r#"{"location":0,"relevantForJS":1,"innerWindowID":2,"implementation":3,"#,
    r#""line":4,"column":5,"category":6,"subcategory":7}"#
);

/// Takes a sample of one measure each time that `unit` of weight has passed.
struct Resampler {
    unit: u64,
    /// The weight until the next sample. It carries over from thread to thread, so that short ones get their share.
    until_next: u64,
    taken: u64,
}

impl Resampler {
    fn new(profile: &Profile, measure: &Measure, interval: u64) -> Self {
        let mean = mean_period(profile, measure);
        // A clock keeps its rate, unless that would drop most samples.
        let unit = if measure.is_time && mean >= interval / 2 { interval } else { mean };
        let unit = unit.max(finest_weight(profile, measure));
        Self { unit, until_next: unit / 2, taken: 0 }
    }

    /// Gives how far into some weight each of its samples is.
    fn pass(&mut self, weight: u64) -> Vec<u64> {
        let mut places = Vec::new();
        while self.until_next < weight {
            places.push(self.until_next);
            self.until_next = self.until_next.saturating_add(self.unit);
        }
        self.until_next -= weight;
        self.taken += places.len() as u64;
        places
    }
}

/// The profiler reads a source file out of one form of text, and a library out of another. It has none for both.
fn location(function: &Function) -> String {
    let name = &function.name;
    match (function.file.zip(function.first_line), function.module) {
        // The line is part of the function's identity, so it is the same for all its frames.
        (Some((file, line)), _) if !file.contains(" (") => format!("{name} ({file}:{line})"),
        (_, Some(module)) => format!("{name} (in {})", module.name.replace('(', "[").replace(')', "]")),
        (_, None) => name.to_string(),
    }
}

/// Each thread has tables of its own. Gives by how many samples the track differs from the recording.
fn write_thread<'a>(
    code: &Code<'a>,
    timeline: &Timeline,
    track: &Track<'a>,
    resampler: &mut Resampler,
    out: &mut dyn Write,
) -> io::Result<u64> {
    let measure = timeline.measure(track);
    let weight = if measure.is_time { Milliseconds(resampler.unit).to_string() } else { resampler.unit.to_string() };
    write!(out, r#"{{{},"pid":{},"#, thread_members(timeline, track), track.key.pid)?;
    write!(out, r#""samples":{{"weightType":"{}","schema":{SAMPLES_SCHEMA},"data":"#, weight_type(measure))?;
    let mut tree = Tree::new(|sum| code.places_of(sum));
    let mut copies = vec![0u32; track.samples.len()];
    let taken =
        track.spans.iter().flat_map(|span| resampler.pass(track.weight_in(span)).into_iter().map(move |at| (span, at)));
    list_with(out, taken, |out, (span, passed)| {
        copies[span.sample] = copies[span.sample].saturating_add(1);
        let elapsed = u128::from(span.length) * u128::from(passed) / u128::from(track.weight_in(span));
        let time = Milliseconds(timeline.offset(span.start + elapsed as i128));
        write!(out, "[{},{time},0,{weight}]", OrNull(tree.number(track.sum(span))))
    })?;
    write!(out, r#"}},"markers":{{"schema":{MARKERS_SCHEMA},"data":[]}},"#)?;
    write!(out, r#""stackTable":{{"schema":{{"prefix":0,"frame":1}},"data":"#)?;
    let mut places = Vec::new();
    let mut frame_numbers = HashMap::default();
    list_with(out, tree.nodes(), |out, node| {
        let frame = *frame_numbers.entry(node.frame).or_insert_with(|| {
            places.push(&code.places[node.frame as usize]);
            places.len() - 1
        });
        write!(out, "[{},{frame}]", OrNull(node.callers))
    })?;
    write!(out, r#"}},"frameTable":{{"schema":{FRAMES_SCHEMA},"data":"#)?;
    let mut strings = Labels::default();
    list_with(out, places, |out, place| {
        let text = strings.number(&location(&code.functions[place.function as usize]));
        write!(out, "[{text},false,0,null,{},null,{},0]", OrNull(place.line), category(place.kind))
    })?;
    list(out, r#"},"stringTable":"#, strings.texts.iter().map(|text| json(text)))?;
    write!(out, "}}")?;
    Ok(track.samples.iter().zip(copies).map(|(sample, copies)| sample.weight.samples.abs_diff(copies.into())).sum())
}

fn note_resampling(measure: &Measure, resampler: &Resampler) {
    let unit = if measure.is_time {
        format!("{:.3} ms", milliseconds(Nanos(resampler.unit)))
    } else {
        format!("{} events", resampler.unit)
    };
    log::info!(
        "this format has no weights, so `{}` became {} samples of {unit} each; `--format firefox-processed` is exact",
        measure.name,
        resampler.taken
    );
}

/// Writes the samples of a profile, with a note for each measure whose samples are not about those of the recording.
pub fn write(profile: &Profile, samples: SampleList, measures: &[Measure], out: &mut dyn Write) -> io::Result<()> {
    let code = Code::new(profile);
    let timeline = Timeline::new(profile, samples, measures);
    let with_intervals = measures.iter().zip(&timeline.intervals);
    let mut resamplers: Vec<_> =
        with_intervals.map(|(measure, interval)| Resampler::new(profile, measure, *interval)).collect();
    // There is one for all tracks, by which the profiler turns samples into time.
    let interval = match measures.iter().position(|measure| measure.is_time) {
        Some(clock) => resamplers[clock].unit,
        None => timeline.intervals.first().copied().unwrap_or(1),
    };
    let meta = json!({
        "version": VERSION, "product": "oxperf", "interval": milliseconds(Nanos(interval)), "startTime": 0,
        "shutdownTime": null, "processType": 0, "stackwalk": 1, "debug": 0, "gcpoison": 0, "asyncstack": 0,
        "presymbolicated": true, "markerSchema": [], "categories": categories(),
    });
    write!(out, r#"{{"meta":{meta},"libs":[],"processes":[],"pausedRanges":[],"threads":"#)?;
    let mut changed = vec![0; measures.len()];
    list_with(out, &timeline.tracks, |out, track| {
        changed[track.key.measure] += write_thread(&code, &timeline, track, &mut resamplers[track.key.measure], out)?;
        Ok(())
    })?;
    for ((measure, resampler), changed) in measures.iter().zip(&resamplers).zip(changed) {
        // A clock's jitter moves a few.
        if changed > profile.total(&measure.events).samples / 20 {
            note_resampling(measure, resampler);
        }
    }
    writeln!(out, "}}")
}

#[cfg(test)]
mod tests {
    use super::Resampler;

    #[test]
    fn samples_are_in_proportion_to_weight() {
        let mut resampler = Resampler { unit: 10, until_next: 5, taken: 0 };
        let counts = [9, 11, 500, 3, 3, 3, 0, 1].map(|weight| resampler.pass(weight).len());
        assert_eq!(counts, [1, 1, 50, 0, 1, 0, 0, 0]);
    }
}
