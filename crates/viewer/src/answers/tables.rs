//! Rows: of a table, of a search, and of one function's callers and callees.

use super::dictionary::Dictionary;
use crate::matcher::Matcher;
use crate::state::State;
use oxperf_analysis::explore::{Amounts, Group, GroupKey, LabelId, Row, Slice};
use oxperf_base::{Error, Result};
use serde_json::{Value, json};
use std::cmp::Reverse;

/// The page says how many more there are, which a search or another order shows.
const MOST_ROWS: usize = 3000;
const MOST_MATCHES: usize = 200;

fn name_of<'a>(key: GroupKey<'a>, slice: &Slice<'a>) -> &'a str {
    match key {
        GroupKey::Label(id) => &slice.labels.get(id).name,
        GroupKey::Name(name) | GroupKey::Thread(_, name) => name,
    }
}

fn describe_amounts([current, base]: [Amounts; 2]) -> Value {
    json!({
        "own": [current.own.period, base.own.period],
        "total": [current.total, base.total],
        "samples": current.own.samples,
    })
}

fn describe(rows: &[Row], most: usize, dictionary: &mut Dictionary) -> Value {
    let describe_row = |row: &Row| {
        let mut object = describe_amounts(row.amounts);
        match row.key {
            GroupKey::Label(id) => object["label"] = dictionary.number(id).into(),
            GroupKey::Name(name) => object["name"] = name.into(),
            GroupKey::Thread(tid, name) => (object["name"], object["tid"]) = (name.into(), tid.signed().into()),
        }
        object
    };
    rows.iter().take(most).map(describe_row).collect()
}

/// In a comparison, what has changed most comes first.
fn sort(rows: &mut [Row], order: Option<&str>) {
    let own = |Row { amounts: [current, base], .. }: &Row| current.own.period.abs_diff(base.own.period);
    let total = |Row { amounts: [current, base], .. }: &Row| current.total.abs_diff(base.total);
    match order {
        Some("name") => rows.sort_unstable_by_key(|row| row.key),
        Some("total") => rows.sort_unstable_by_key(|row| (Reverse((total(row), own(row))), row.key)),
        _ => rows.sort_unstable_by_key(|row| (Reverse((own(row), total(row))), row.key)),
    }
}

pub fn table(slice: &Slice, state: &State, dictionary: &mut Dictionary) -> Result<Value> {
    let group = match state.text("by") {
        Some("library") => Group::Library,
        Some("file") => Group::File,
        Some("thread") => Group::Thread,
        _ => Group::Function,
    };
    let mut rows = slice.table(group);
    if let Some(matcher) = Matcher::of(state)? {
        rows.retain(|row| matcher.matches(name_of(row.key, slice)));
    }
    sort(&mut rows, state.text("sort"));
    Ok(json!({ "rows": describe(&rows, MOST_ROWS, dictionary), "count": rows.len() }))
}

pub fn search(slice: &Slice, state: &State, dictionary: &mut Dictionary) -> Result<Value> {
    let matcher = Matcher::of(state)?.ok_or_else(|| Error::new("a name must follow that"))?;
    let is_match: Vec<bool> = slice.labels.all.iter().map(|label| matcher.matches(&label.name)).collect();
    let mut rows = slice.table(Group::Function);
    rows.retain(|row| row.key.label().is_some_and(|id| is_match[id.index()]));
    rows.sort_by_cached_key(|row| {
        Reverse((matcher.is_exactly(name_of(row.key, slice)), row.amounts[0].total, row.amounts[1].total))
    });
    let together = match &rows[..] {
        [] => Default::default(),
        [only] => only.amounts,
        _ => slice.together(&is_match),
    };
    let matches: Vec<LabelId> = rows.iter().filter_map(|row| row.key.label()).collect();
    let way =
        matches.first().map(|first| slice.heaviest_way(state.direction(slice.labels), *first)).unwrap_or_default();
    let keys = |labels: &[LabelId]| Vec::from_iter(labels.iter().map(|id| slice.labels.get(*id).key.0));
    Ok(json!({
        "rows": describe(&rows, MOST_MATCHES, dictionary),
        "keys": keys(&matches),
        "together": describe_amounts(together),
        "way": keys(&way),
    }))
}

pub fn nothing_chosen() -> Error {
    Error::new("no samples are chosen").help("choose more time or more threads, or remove a filter")
}

/// The one that the address names, or else the hottest.
pub fn chosen_function(slice: &Slice, state: &State) -> Result<LabelId> {
    if let Some(function) = state.functions("function", slice.labels)?.first() {
        return Ok(*function);
    }
    match slice.table(Group::Function).iter().max_by_key(|row| (row.amounts[0].own.period, Reverse(row.key))) {
        Some(Row { key: GroupKey::Label(hottest), .. }) => Ok(*hottest),
        _ => Err(nothing_chosen()),
    }
}

/// As a row.
pub fn describe_function(function: LabelId, amounts: [Amounts; 2], dictionary: &mut Dictionary) -> Value {
    let mut row = describe_amounts(amounts);
    row["label"] = dictionary.number(function).into();
    row
}

pub fn calls(slice: &Slice, state: &State, dictionary: &mut Dictionary) -> Result<Value> {
    let function = chosen_function(slice, state)?;
    let mut neighbours = slice.neighbours(function);
    sort(&mut neighbours.callers, Some("total"));
    sort(&mut neighbours.callees, Some("total"));
    Ok(json!({
        "function": describe_function(function, neighbours.amounts, dictionary),
        "callers": describe(&neighbours.callers, MOST_ROWS, dictionary),
        "callees": describe(&neighbours.callees, MOST_ROWS, dictionary),
    }))
}
