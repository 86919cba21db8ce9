//! One object a line. Times are nanoseconds, and a stack is a list of names from the innermost frame out.

use super::LONGEST_CHAIN;
use super::parties::{Party, name_of};
use oxperf_analysis::profile::{FrameId, Waiting};
use oxperf_analysis::waits::{Meanwhile, Pairing, Timelines, Wait, WakerKind};
use serde_json::{Value, json};
use std::io::{self, Write};

/// Of those that a waker was in meanwhile.
const MOST_FUNCTIONS: usize = 10;

fn stack(timelines: &Timelines, frames: &[FrameId]) -> Value {
    frames.iter().map(|frame| timelines.profile.function(*frame).label()).collect()
}

fn describe_meanwhile(timelines: &Timelines, meanwhile: &Meanwhile) -> Value {
    let functions = meanwhile.pastimes.iter().take(MOST_FUNCTIONS).map(|pastime| {
        json!({
            "function": name_of(timelines, pastime.function),
            "state": pastime.state.map_or("running", Waiting::state),
            "duration": pastime.length.0,
        })
    });
    json!({
        "running": meanwhile.total(None).0,
        "blocked": meanwhile.total(Some(Waiting::Blocked)).0,
        "preempted": meanwhile.total(Some(Waiting::Preempted)).0,
        "functions": Vec::from_iter(functions),
    })
}

fn describe_waker(timelines: &Timelines, wait: &Wait, links_left: usize) -> Option<Value> {
    let waker = wait.waker?;
    let Party { pid, tid, comm, .. } = Party::of_waker(timelines, &waker);
    let meanwhile = timelines.meanwhile(wait).filter(|meanwhile| !meanwhile.pastimes.is_empty());
    let waited = meanwhile.as_ref().and_then(|meanwhile| meanwhile.waited.as_ref()).filter(|_| links_left > 0);
    Some(json!({
        "pid": pid,
        "tid": tid,
        "comm": comm,
        "stack": stack(timelines, timelines.stack_of_waker(&waker)),
        "time": waker.time.0,
        "kind": match waker.kind {
            WakerKind::Thread => "thread",
            WakerKind::Exit => "exit",
            WakerKind::Interrupt => "interrupt",
            WakerKind::HolderOfCpu => "cpu-holder",
        },
        "meanwhile": meanwhile.as_ref().map(|meanwhile| describe_meanwhile(timelines, meanwhile)),
        "waited": waited.map(|waited| describe_wait(timelines, waited, links_left - 1)),
    }))
}

fn describe_wait(timelines: &Timelines, wait: &Wait, links_left: usize) -> Value {
    let Party { pid, tid, comm, .. } = Party::of(timelines, wait.sum);
    json!({
        "time": wait.time.start.0,
        "duration": wait.length.0,
        "pid": pid,
        "tid": tid,
        "comm": comm,
        "reason": wait.reason.name(),
        "stack": stack(timelines, timelines.stack(wait.sum)),
        "began_earlier": wait.details.began_earlier,
        "unfinished": wait.details.is_unfinished,
        "uncertain": wait.details.is_uncertain,
        "waker": describe_waker(timelines, wait, links_left),
    })
}

/// Writes single waits.
pub fn write_waits<'a>(
    timelines: &Timelines,
    waits: impl Iterator<Item = &'a Wait>,
    out: &mut dyn Write,
) -> io::Result<()> {
    for wait in waits {
        writeln!(out, "{}", describe_wait(timelines, wait, LONGEST_CHAIN))?;
    }
    Ok(())
}

/// Writes their sums.
pub fn write_pairings(timelines: &Timelines, pairings: &[Pairing], out: &mut dyn Write) -> io::Result<()> {
    let describe =
        |Party { pid, tid, comm, function }| json!({ "pid": pid, "tid": tid, "comm": comm, "function": function });
    for pairing in pairings {
        let wait = &pairing.example;
        let mut object = describe(Party::of(timelines, wait.sum));
        object["duration"] = pairing.total.0.into();
        object["count"] = pairing.count.into();
        object["longest"] = pairing.longest().map(|length| length.0).into();
        object["reason"] = wait.reason.name().into();
        object["waker"] = wait.waker.map(|waker| describe(Party::of_waker(timelines, &waker))).into();
        writeln!(out, "{object}")?;
    }
    Ok(())
}
