//! Folded stacks: `thread name;root;...;leaf WEIGHT`, one line for each distinct stack, in alphabetical order.

use crate::labels::Labels;
use oxperf_analysis::profile::Profile;
use std::io::{self, Write};

/// The weight is the summed period of `events`.
pub fn write(profile: &Profile, events: &[usize], out: &mut dyn Write) -> io::Result<()> {
    let mut labels = Labels::default();
    let by_frame = labels.of_functions(profile);
    let by_context: Vec<u32> = profile.contexts.iter().map(|context| labels.number(&context.comm)).collect();
    let by_event: Vec<Option<u32>> =
        (0..profile.totals.len()).map(|event| profile.waiting_label(event).map(|label| labels.number(label))).collect();
    let texts: Vec<String> = labels.texts.iter().map(|text| text.replace(';', ":")).collect();
    let mut sorted: Vec<&String> = texts.iter().collect();
    sorted.sort_unstable();
    sorted.dedup();
    let ranks: Vec<u32> = texts.iter().map(|text| sorted.partition_point(|own| *own < text) as u32).collect();

    let (mut steps, mut lines) = (Vec::new(), Vec::new());
    for sum in profile.sums_of(events) {
        let (start, frames) =
            (steps.len(), profile.stack_or_leaf(sum).iter().rev().map(|frame| by_frame[*frame as usize]));
        let numbers =
            [by_context[sum.context as usize]].into_iter().chain(frames).chain(by_event[usize::from(sum.event)]);
        steps.extend(numbers.map(|number| ranks[number as usize]));
        lines.push((start..steps.len(), sum.weight.period));
    }
    lines.sort_unstable_by_key(|(range, _)| &steps[range.clone()]);
    let mut line = Vec::new();
    for same in lines.chunk_by(|a, b| steps[a.0.clone()] == steps[b.0.clone()]) {
        line.clear();
        for step in &steps[same[0].0.clone()] {
            line.extend_from_slice(sorted[*step as usize].as_bytes());
            line.push(b';');
        }
        line.pop();
        writeln!(line, " {}", same.iter().map(|(_, period)| *period).fold(0, u64::saturating_add))?;
        out.write_all(&line)?;
    }
    Ok(())
}
