//! `--heap`, and the flags that cannot go with it.

use crate::flags::usage;
use oxperf_base::{Diagnostic, Error, Result, parse_size};
use oxperf_capture::target::Target;
use oxperf_events::CallGraph;
use oxperf_format::heap::SamplingInterval;
use oxperf_runner::sample::{SamplingRequest, Waits};

/// Distances are drawn in 64 bits, and are up to 45 times the mean.
const LARGEST_INTERVAL: u64 = 1 << 40;

fn parse_interval(text: &str) -> Result<SamplingInterval> {
    match parse_size(text)? {
        bytes @ 1..=LARGEST_INTERVAL => Ok(SamplingInterval(bytes)),
        _ => Err(Error::at("the distance between samples is out of range", text, 0..text.len())
            .help("`--heap=1` records every allocation, and `--heap=1T` is the most")),
    }
}

fn cannot_attach() -> Error {
    let cause =
        "`--heap` needs a command: it loads a library into a program as that starts, and cannot see into one that runs";
    let cures = [
        "start it under oxperf: `oxperf record --heap -- COMMAND`",
        "`oxperf profile -e page-faults -p PID` shows what touches new memory in a running process",
        "with privilege, `oxperf profile -e uprobe:/PATH/TO/libc.so.6:malloc -p PID` shows who calls `malloc`",
    ];
    Diagnostic { cause: cause.to_owned(), cures: cures.map(str::to_owned).into() }.into()
}

/// The error for a flag that is about other samples than a heap's.
pub fn refuse(flag: &str) -> Error {
    usage(
        Error::new(format!("{flag} cannot be used with `--heap`, which records allocations and nothing else"))
            .help("leave it out, or make a second recording for it"),
    )
}

/// Has a request that is otherwise complete sample the heap, at the interval that `text` gives.
pub fn ask_for(text: &str, request: &mut SamplingRequest) -> Result<()> {
    if request.target != Target::Workload || request.user.is_some() {
        return Err(usage(cannot_attach()));
    }
    if request.rate.is_some() {
        let error = Error::new("`-F` and `-c` do not apply to a heap, which is sampled by bytes");
        return Err(usage(error.help("set their mean distance with `--heap=BYTES`")));
    }
    let contents = &request.contents;
    let has_other_contents = !contents.fields.is_empty()
        || !contents.flags.is_empty()
        || !contents.tracking_flags.is_empty()
        || !contents.branch_filter.is_empty();
    let conflicts = [
        (!request.events.steps.is_empty(), "`-e`, `--filter` or `-G`"),
        (request.waits != Waits::Ignored, "`--wall` or `--off-cpu`"),
        (request.overwrites, "`--overwrite`"),
        (!request.inherits, "`--no-inherit`"),
        (request.schedule.starts_disabled || !request.schedule.switches.is_empty(), "`--delay`"),
        (matches!(request.call_graph, Some(CallGraph::Dwarf(_) | CallGraph::Lbr)), "`--call-graph dwarf` or `lbr`"),
        (contents.clock.is_some(), "`--clockid`"),
        (has_other_contents, "a flag that adds to samples, such as `-d`, `-b` or `--sample-cpu`,"),
    ];
    if let Some((_, flag)) = conflicts.into_iter().find(|(is_given, _)| *is_given) {
        return Err(refuse(flag));
    }
    request.heap = Some(parse_interval(text)?);
    Ok(())
}
