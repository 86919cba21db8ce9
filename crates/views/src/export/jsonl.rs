//! JSON lines: one object for each sample, with its stack from the innermost frame out.

use crate::text::json;
use oxperf_analysis::profile::{Frame, Measure, Profile, Sum, Waiting};
use oxperf_analysis::sums::Weight;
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

/// The sums of a profile that tells times apart, each with the index of its measure, the earliest first.
fn in_time_order<'a>(profile: &'a Profile, measures: &'a [Measure]) -> Vec<(usize, &'a Sum)> {
    let of_measure = |(index, measure): (usize, &'a Measure)| {
        profile.sorted_sums(&measure.events).into_iter().map(move |sum| (index, sum))
    };
    let mut sums: Vec<_> = measures.iter().enumerate().flat_map(of_measure).collect();
    sums.sort_by_cached_key(|(_, sum)| profile.time(sum));
    sums
}

/// Writes the samples of a profile that keeps times and CPUs, the earliest first.
pub fn write(profile: &Profile, measures: &[Measure], out: &mut dyn Write) -> io::Result<()> {
    let frames: Vec<String> = profile.frames.iter().map(|frame| describe_frame(frame, profile)).collect();
    for (measure, sum) in in_time_order(profile, measures) {
        let context = profile.context(sum);
        let event = json(&measures[measure].name);
        let time = profile.time(sum);
        let (pid, tid) = (context.pid.signed(), context.tid.signed());
        let comm = json(&context.comm);
        let cpu = profile.cpu(sum).map_or_else(|| "null".to_owned(), |cpu| cpu.to_string());
        let state = profile.waiting(sum.event).map_or("running", Waiting::state);
        let stack =
            profile.stack_or_leaf(sum).iter().map(|frame| &*frames[frame.index()]).collect::<Vec<_>>().join(",");
        // Samples that agree in everything, their time included, were summed.
        let Weight { samples, period: total } = sum.weight;
        for copy in 0..samples {
            let period = total / samples + u64::from(copy < total % samples);
            writeln!(
                out,
                r#"{{"event":{event},"time":{time},"period":{period},"pid":{pid},"tid":{tid},"comm":{comm},"cpu":{cpu},"state":"{state}","stack":[{stack}]}}"#
            )?;
        }
    }
    Ok(())
}
