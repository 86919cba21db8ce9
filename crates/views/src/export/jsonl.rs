//! JSON lines: one object for each sample, with its stack from the innermost frame out.

use crate::json;
use oxperf_analysis::profile::{Dimension, Measure, Profile};
use oxperf_format::sample::UNKNOWN;
use std::io::{self, Write};

pub fn write(profile: &Profile, measures: &[Measure], out: &mut dyn Write) -> io::Result<()> {
    let describe = |frame: &oxperf_analysis::profile::Frame| {
        let (function, line) = (&profile.functions[frame.function as usize], frame.line.as_ref());
        let object = serde_json::json!({
            "function": function.name.as_deref(),
            "inlined": function.is_inlined,
            "file": line.map(|line| &*line.path),
            "line": line.map(|line| line.line),
            "dso": frame.site.module.path,
            "offset": format!("{:#x}", frame.site.offset),
        });
        object.to_string()
    };
    let frames: Vec<String> = profile.frames.iter().map(describe).collect();
    for (measure, sum) in super::in_time_order(profile, measures) {
        let (context, time) =
            (&profile.contexts[sum.context as usize], profile.number(sum, &Dimension::Time).unwrap_or(0));
        let cpu = profile
            .number(sum, &Dimension::Cpu)
            .filter(|cpu| *cpu != u64::from(UNKNOWN))
            .map_or_else(|| "null".to_owned(), |cpu| cpu.to_string());
        let state =
            profile.waiting_label(usize::from(sum.event)).map_or("running", |label| label.trim_matches(['[', ']']));
        let stack =
            profile.stack_or_leaf(sum).iter().map(|frame| &*frames[*frame as usize]).collect::<Vec<_>>().join(",");
        let (event, comm, pid, tid) =
            (json(&measures[measure].name), json(&context.comm), context.pid as i32, context.tid as i32);
        // Samples that agree in everything, their time included, were summed.
        let (period, rest) = (sum.weight.period / sum.weight.samples, sum.weight.period % sum.weight.samples);
        for period in (0..sum.weight.samples).map(|copy| period + u64::from(copy < rest)) {
            writeln!(
                out,
                r#"{{"event":{event},"time":{time},"period":{period},"pid":{pid},"tid":{tid},"comm":{comm},"cpu":{cpu},"state":"{state}","stack":[{stack}]}}"#
            )?;
        }
    }
    Ok(())
}
