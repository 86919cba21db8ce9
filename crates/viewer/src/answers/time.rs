//! What has an axis of time: the timeline, the heat map, and one thread's calls in order.

use super::dictionary::Dictionary;
use super::tables::nothing_chosen;
use crate::state::State;
use oxperf_analysis::explore::{Slice, TrackOwner};
use oxperf_base::{Error, Nanos, Result};
use serde_json::{Value, json};
use std::ops::Range;

const USUAL_COLUMNS: usize = 600;
const MOST_COLUMNS: usize = 4000;
/// More than a screen has room for.
const TRACKS_AT_ONCE: usize = 32;

fn whole_time(slice: &Slice) -> Result<Range<Nanos>> {
    match &slice.current().table.span {
        span if span.is_empty() => Err(Error::new("the samples have no times").help("record with `-T`")),
        span => Ok(Nanos::ZERO..span.end - span.start),
    }
}

/// For what takes a sample for a stretch of time, or needs its very moment.
fn check_not_heap(slice: &Slice) -> Result<()> {
    match slice.measure.heap {
        Some(_) => Err(Error::new("the samples of a heap stand for no time").help("the timeline shows its live bytes")),
        None => Ok(()),
    }
}

fn columns(state: &State) -> Result<usize> {
    Ok(state.number("columns")?.unwrap_or(USUAL_COLUMNS).clamp(1, MOST_COLUMNS))
}

fn is_chosen(owner: &TrackOwner, slice: &Slice) -> bool {
    owner.threads.iter().any(|thread| slice.query.threads.has(thread.pid, thread.tid, &thread.name))
}

pub fn timeline(slice: &Slice, state: &State, _: &mut Dictionary) -> Result<Value> {
    let window = state.times("window")?.unwrap_or(whole_time(slice)?);
    let column_count = columns(state)?;
    let owners = slice.track_owners(state.text("tracks") == Some("process"));
    let first = state.number("first")?.unwrap_or(0).min(owners.len().saturating_sub(1));
    let describe = |owner: &TrackOwner| {
        let track = slice.track(owner, &window, column_count);
        json!({
            "name": owner.name,
            "pid": owner.pid.signed(),
            "tid": owner.tid.map(|tid| tid.signed()),
            "isChosen": is_chosen(owner, slice),
            "periods": track.periods,
            "heights": hex::encode(track.columns.as_flattened()),
        })
    };
    let mut answer = json!({
        "window": [window.start.0, window.end.0],
        "count": owners.len(),
        "first": first,
        "firstChosen": owners.iter().position(|owner| is_chosen(owner, slice)),
        "tracks": Value::from_iter(owners.iter().skip(first).take(TRACKS_AT_ONCE).map(describe)),
    });
    if let Some(live) = slice.live_bytes(&window, column_count) {
        answer["live"] = json!({ "all": live.all, "ofRange": live.of_range });
    }
    Ok(answer)
}

pub fn heat_map(slice: &Slice, _: &State, _: &mut Dictionary) -> Result<Value> {
    check_not_heap(slice)?;
    whole_time(slice)?;
    let map = slice.heat_map();
    let columns = map.columns.iter().map(|column| json!(column[..]));
    Ok(json!({ "secondsPerColumn": map.seconds_per_column, "columns": Value::from_iter(columns) }))
}

/// Of the busiest thread that is chosen. A call is its label or -1, its depth, its start, its end, its total and its
/// self.
pub fn chart(slice: &Slice, state: &State, dictionary: &mut Dictionary) -> Result<Value> {
    check_not_heap(slice)?;
    let whole = whole_time(slice)?;
    let shown = slice.query.range.clone().unwrap_or(whole);
    let chosen = slice.charted_threads();
    let thread = chosen.first().ok_or_else(nothing_chosen)?;
    let mut calls = Vec::<Value>::new();
    for call in slice.chart(thread, columns(state)? as u64).calls {
        calls.push(call.label.map_or(json!(-1), |label| dictionary.number(label).into()));
        calls.extend([call.depth as u64, call.time.start.0, call.time.end.0, call.total, call.own].map(Value::from));
    }
    Ok(json!({
        "thread": { "name": *thread.name, "tid": thread.tid.signed() },
        "chosenThreads": chosen.len(),
        "shown": [shown.start.0, shown.end.0],
        "calls": calls,
    }))
}
