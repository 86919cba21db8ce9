//! JSON lines: one object for each sample, with its stack from the innermost frame out.

use super::json::{OrNull, list_with};
use super::measures_by_event;
use crate::text::json;
use oxperf_analysis::profile::{Frame, Measure, Profile, Waiting};
use oxperf_analysis::samples::SampleList;
use oxperf_analysis::sums::ListedSample;
use std::io::{self, Write};

fn describe_frame(frame: &Frame, profile: &Profile) -> String {
    let function = &profile.functions[frame.function.index()];
    let object = serde_json::json!({
        "function": function.name.as_deref(),
        "inlined": function.is_inlined,
        "file": frame.line.as_ref().map(|line| &*line.path),
        "line": frame.line.as_ref().map(|line| line.line),
        "dso": frame.site.module.path,
        "offset": format!("{:#x}", frame.site.offset),
        "signature": function.signature.as_deref(),
    });
    object.to_string()
}

/// Writes the samples of a profile that keeps CPUs, the earliest first.
pub fn write(profile: &Profile, samples: SampleList, measures: &[Measure], out: &mut dyn Write) -> io::Result<()> {
    let frames: Vec<String> = profile.frames.iter().map(|frame| describe_frame(frame, profile)).collect();
    let comms: Vec<String> = profile.contexts.iter().map(|context| json(&context.comm).to_string()).collect();
    let by_event = measures_by_event(profile, measures);
    let name_of = |measure: &Option<usize>| Some(json(&measures[(*measure)?].name).to_string());
    let names: Vec<Option<String>> = by_event.iter().map(name_of).collect();
    let mut samples: Vec<ListedSample> = samples.into_samples().collect();
    // The order in which they were listed depends on the workers, and the export must not.
    let rank_at_once = |sample: &ListedSample| {
        let sum = &profile.sums[sample.sum as usize];
        (by_event[sum.event.index()], profile.context(sum), profile.stack_or_leaf(sum), sum.event, sample.period)
    };
    samples.sort_unstable_by(|a, b| a.time.cmp(&b.time).then_with(|| rank_at_once(a).cmp(&rank_at_once(b))));
    for ListedSample { time, period, sum, event } in samples {
        let Some(name) = &names[event.index()] else { continue };
        let sum = &profile.sums[sum as usize];
        let context = profile.context(sum);
        let (pid, tid, comm) = (context.pid.signed(), context.tid.signed(), &comms[sum.context.index()]);
        let cpu = OrNull(profile.cpu(sum).map(|cpu| cpu.0));
        let state = profile.waiting(event).map_or("running", Waiting::state);
        write!(out, r#"{{"event":{name},"time":{time},"period":{period},"pid":{pid},"tid":{tid},"#)?;
        write!(out, r#""comm":{comm},"cpu":{cpu},"state":"{state}","stack":"#)?;
        list_with(out, profile.stack_or_leaf(sum), |out, frame| out.write_all(frames[frame.index()].as_bytes()))?;
        out.write_all(b"}\n")?;
    }
    Ok(())
}
