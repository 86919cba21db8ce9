//! Folded stacks: `thread name;root;...;leaf WEIGHT`, one line for each distinct stack, in alphabetical order.

use crate::labels::{Labels, exported_names};
use oxperf_analysis::profile::{Context, Profile};
use oxperf_format::metadata::EventIndex;
use std::io::{self, Write};
use std::ops::Range;

/// One sum as a line.
struct FoldedSum {
    /// Where its steps are among all.
    steps: Range<usize>,
    period: u64,
}

/// Writes the stacks of some events, each weighed by its summed period.
pub fn write(profile: &Profile, events: &[EventIndex], out: &mut dyn Write) -> io::Result<()> {
    let mut labels = Labels::default();
    let by_frame = labels.of_names(profile, exported_names(profile));
    // A table need not have threads, and its first frames may be their names.
    let has_thread = |context: &Context| profile.metadata.table.is_none() || !context.comm.is_empty();
    let thread = |context: &Context| has_thread(context).then(|| labels.number(&context.comm));
    let by_context: Vec<Option<u32>> = profile.contexts.iter().map(thread).collect();
    let marker = |event| Some(labels.number(profile.waiting(EventIndex::at(event))?.label()));
    let by_event: Vec<Option<u32>> = (0..profile.totals.len()).map(marker).collect();
    // Lines are sorted as lists of their labels' ranks, which is far quicker than as text.
    let texts: Vec<String> = labels.texts.iter().map(|text| text.replace(';', ":")).collect();
    let mut sorted: Vec<&String> = texts.iter().collect();
    sorted.sort_unstable();
    sorted.dedup();
    let ranks: Vec<u32> = texts.iter().map(|text| sorted.partition_point(|other| *other < text) as u32).collect();

    let mut steps = Vec::new();
    let mut sums = Vec::new();
    for sum in profile.sums_of(events) {
        let start = steps.len();
        let frames = profile.stack_or_leaf(sum).iter().rev().map(|frame| by_frame[frame.index()]);
        let numbers = by_context[sum.context.index()].into_iter().chain(frames).chain(by_event[sum.event.index()]);
        steps.extend(numbers.map(|number| ranks[number as usize]));
        sums.push(FoldedSum { steps: start..steps.len(), period: sum.weight.period });
    }
    let steps_of = |sum: &FoldedSum| &steps[sum.steps.clone()];
    sums.sort_unstable_by_key(steps_of);
    let mut line = Vec::new();
    for same in sums.chunk_by(|a, b| steps_of(a) == steps_of(b)) {
        line.clear();
        for step in steps_of(&same[0]) {
            line.extend_from_slice(sorted[*step as usize].as_bytes());
            line.push(b';');
        }
        line.pop();
        writeln!(line, " {}", same.iter().map(|sum| sum.period).fold(0, u64::saturating_add))?;
        out.write_all(&line)?;
    }
    Ok(())
}
