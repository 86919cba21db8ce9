//! The longest waits, as `waits` lists them, each with the chain of those who made it wait.

use super::dictionary::{Dictionary, kind_name};
use crate::state::State;
use oxperf_analysis::explore::{LabelKind, Slice};
use oxperf_analysis::profile::{FrameId, Waiting};
use oxperf_analysis::selection::{Selection, Times};
use oxperf_analysis::waits::{Coverage, Listing, Pairing, Pastime, Timelines, Wait, WakerKind};
use oxperf_base::{Error, Nanos, Result};
use oxperf_views::waits::LONGEST_CHAIN;
use oxperf_views::waits::parties::{Party, name_of};
use serde_json::{Value, json};

const MOST_WAITS: usize = 200;
const MOST_FRAMES: usize = 64;
const MOST_PASTIMES: usize = 5;

struct Describer<'a> {
    timelines: &'a Timelines,
    /// What the page's times count from.
    origin: Nanos,
}

impl Describer<'_> {
    /// The innermost frames of the part that is the user's own.
    fn party(&self, Party { tid, comm, function, .. }: Party, stack: &[FrameId]) -> Value {
        let shown = self.timelines.own_part(stack).unwrap_or(stack);
        let describe = |frame: &FrameId| {
            let function = self.timelines.profile.function(*frame);
            json!([function.label(), kind_name(LabelKind::Frame(function.kind()))])
        };
        let stack = Value::from_iter(shown.iter().take(MOST_FRAMES).map(describe));
        json!({ "tid": tid, "name": comm, "function": function, "stack": stack, "depth": shown.len() })
    }

    fn waker(&self, wait: &Wait, links_left: usize) -> Option<Value> {
        let waker = wait.waker?;
        let mut object = self.party(Party::of_waker(self.timelines, &waker), self.timelines.stack_of_waker(&waker));
        object["kind"] = match waker.kind {
            WakerKind::Thread => "thread",
            WakerKind::Exit => "exit",
            WakerKind::Interrupt => "interrupt",
            WakerKind::HolderOfCpu => "holder",
        }
        .into();
        let meanwhile = self.timelines.meanwhile(wait);
        let describe = |Pastime { function, state, length }: &Pastime| {
            json!([name_of(self.timelines, *function), state.map_or("running", Waiting::state), length.0])
        };
        let pastimes = meanwhile.iter().flat_map(|meanwhile| &meanwhile.pastimes);
        object["meanwhile"] = pastimes.take(MOST_PASTIMES).map(describe).collect();
        let waited = meanwhile.and_then(|meanwhile| meanwhile.waited).filter(|_| links_left > 0);
        object["waited"] = waited.map(|waited| self.wait(&waited, links_left - 1)).into();
        Some(object)
    }

    fn wait(&self, wait: &Wait, links_left: usize) -> Value {
        json!({
            "time": [(wait.time.start - self.origin).0, (wait.time.end - self.origin).0],
            "length": wait.length.0,
            "reason": wait.reason.name(),
            "isCut": wait.details.began_earlier || wait.details.is_unfinished,
            "isUncertain": wait.details.is_uncertain,
            "waiter": self.party(Party::of(self.timelines, wait.sum), self.timelines.stack(wait.sum)),
            "waker": self.waker(wait, links_left),
        })
    }

    fn entry(&self, Pairing { example, count, total }: &Pairing) -> Value {
        json!({ "longest": self.wait(example, LONGEST_CHAIN), "count": count, "total": total.0 })
    }
}

pub fn longest(slice: &Slice, state: &State, _: &mut Dictionary) -> Result<Value> {
    let recording = slice.current();
    let lacks_waits =
        || Error::new(format!("{} has no waits", recording.name)).help("record with `oxperf record --wall`");
    let timelines = recording.timelines().ok_or_else(lacks_waits)?;
    let threads = slice.query.threads.clone();
    let selection = Selection {
        times: Times::new(slice.query.range.iter().map(|range| recording.on_clock(range))),
        pids: threads.pids,
        tids: threads.tids,
        comms: threads.names,
        ..Selection::default()
    };
    let shows_idle = state.is_on("idle") || !selection.comms.is_empty() || !selection.tids.is_empty();
    let elapsed = selection.selected_time(timelines.span.clone());
    let Listing { entries, idle } = Listing::new(timelines, timelines.selected_waits(&selection), elapsed, shows_idle);
    let describer = Describer { timelines, origin: recording.table.span.start };
    Ok(json!({
        "entries": Value::from_iter(entries.iter().take(MOST_WAITS).map(|entry| describer.entry(entry))),
        "count": entries.len(),
        "idleCount": idle.len(),
        "hasWakers": timelines.coverage != Coverage::None,
    }))
}
