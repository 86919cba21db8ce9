//! What a page needs to know once.

use crate::session::Session;
use crate::state::keeps_threads_apart;
use oxperf_analysis::explore::LabelKind;
use oxperf_analysis::feed::records_waits;
use oxperf_analysis::profile::{Measure, Profile, records_stacks};
use oxperf_analysis::query::table_requirements::Part;
use oxperf_base::text::printable;
use serde_json::{Value, json};

/// A list to choose from has no more. The timeline and the table of threads have all.
pub const MOST_OFFERED: usize = 64;

fn describe_event(measure: &Measure, profile: &Profile, has_waits: bool) -> Value {
    let state = match profile.waiting(measure.events[0]) {
        _ if measure.is_wall_clock || !measure.is_time || !has_waits => None,
        Some(waiting) => Some(waiting.state()),
        None => Some("running"),
    };
    json!({ "name": measure.name, "state": state })
}

pub fn overview(Session { title, explorer, notices, flags, first_state }: &Session) -> Value {
    let current = &explorer.recordings[0];
    let profile = current.profile();
    let names = explorer.labels.all.iter().filter(|label| label.kind == LabelKind::Thread).map(|label| &label.name);
    let names: Vec<&String> = names.filter(|name| profile.metadata.table.is_none() || !name.is_empty()).collect();
    let threads: Vec<Value> = current
        .table
        .threads
        .iter()
        .map(|thread| json!({ "tid": thread.tid.signed(), "name": *thread.name }))
        .collect();
    let notices = notices.iter().map(|notice| json!({ "isWarning": notice.is_warning, "text": notice.text }));
    let has_waits = records_waits(&profile.metadata);
    let mut overview = json!({
        "title": printable(title),
        "recordings": Vec::from_iter(explorer.recordings.iter().map(|recording| printable(&recording.name))),
        "events": Vec::from_iter(explorer.measures().iter().map(|measure| describe_event(measure, profile, has_waits))),
        "duration": (current.table.span.end - current.table.span.start).0,
        "hasStacks": records_stacks(&profile.metadata),
        "hasWaits": current.timelines().is_some(),
        "keepsThreadsApart": keeps_threads_apart(&explorer.labels),
        "threadNames": if names.len() <= MOST_OFFERED { &names[..] } else { &[] },
        "threads": if threads.len() <= MOST_OFFERED { &threads[..] } else { &[] },
        "notices": Vec::from_iter(notices),
        "flags": Vec::from_iter(flags.iter().map(|flag| printable(flag))),
        "firstState": first_state.encode(),
    });
    if !profile.metadata.counts_samples() {
        overview["lacksSamples"] = true.into();
    }
    if !Part::Kinds.is_in(&profile.metadata) {
        overview["lacksKinds"] = true.into();
    }
    if let Some(interval) = profile.metadata.heap_interval() {
        overview["heap"] = json!({ "interval": interval.0 });
    }
    overview
}
