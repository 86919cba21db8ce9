//! A table as OpenTelemetry's profiles: a resource for each process, with a profile for each event and interval.

mod dictionary;
mod fields;
mod messages;
#[cfg(test)]
mod tests;

use crate::labels::{self, CGROUP, CONTAINER, HOST, PID, POD, PROCESS, SERVICE, THREAD, TID, UNIT};
use crate::table::{Amount, Origin, RowKey, Rows, Table};
use dictionary::{DictionaryBuilder, text_value};
use fields::{append_field, field, tag, write_parts};
use foldhash::HashMap;
use messages::{
    AnyValue, ExportResponse, KeyValue, Profile, Resource, ResourceProfiles, Sample, Scope, ScopeProfiles, Status,
};
use prost::Message;
use std::collections::BTreeSet;
use std::io::{self, Write};

/// Below the address of a receiver.
pub const PATH: &str = "/v1development/profiles";

type Labels<'a> = Vec<(&'a str, &'a str)>;

/// By the semantic conventions, where they have a name for it.
fn attribute_of((key, value): &(&str, &str)) -> KeyValue {
    let name = match *key {
        HOST => "host.name",
        PROCESS => "process.executable.name",
        PID => "process.pid",
        CGROUP => "process.linux.cgroup",
        CONTAINER => "container.id",
        POD => "k8s.pod.uid",
        UNIT => "systemd.unit",
        SERVICE => "service.name",
        other => other,
    };
    let value = match value.parse() {
        Ok(number) if *key == PID => Some(AnyValue { text: None, number: Some(number) }),
        _ => text_value(value),
    };
    KeyValue { key: name.to_owned(), value }
}

fn labels_of_resource<'a>(table: &'a Table, origin: &'a Origin) -> Labels<'a> {
    let mut all: Labels = table.labels(origin).collect();
    let service = labels::service(&all);
    all.retain(|(key, _)| ![THREAD, TID, SERVICE].contains(key));
    all.push((SERVICE, service));
    all
}

/// Gives its memory back as it goes, to make room for the rows' bytes.
fn releasing<T>(mut items: Vec<T>) -> impl Iterator<Item = T> {
    const AT_ONCE: usize = 1 << 16;
    items.reverse();
    std::iter::from_fn(move || {
        if items.len().is_multiple_of(AT_ONCE) {
            items.shrink_to_fit();
        }
        items.pop()
    })
}

/// Of some rows that agree with the first in their resource, event and span.
fn encode_profile(
    first: RowKey,
    rows: impl Iterator<Item = (RowKey, Amount)>,
    dictionary: &mut DictionaryBuilder<impl Rows>,
) -> Vec<u8> {
    let table = dictionary.table();
    let mut bytes = Vec::new();
    let mut total = Amount::default();
    for (key, amount) in rows {
        let thread = table.label(&table.origins[key.origin], THREAD);
        let sample = Sample {
            stack: dictionary.stack(key.stack),
            attributes: Vec::from_iter(thread.map(|name| dictionary.attribute("thread.name", table.text(name)))),
            values: vec![amount.weight.signed()],
        };
        append_field(tag::SAMPLES, &sample.encode_to_vec(), &mut bytes);
        total += amount;
    }
    let span = table.origins[first.origin].span.unwrap_or_default();
    let value_type = dictionary.value_type(&table.events[first.event]);
    let rest = Profile {
        sample_type: Some(value_type.clone()),
        samples: Vec::new(),
        start_nanoseconds: span.start.cast_unsigned(),
        duration_nanoseconds: span.duration.cast_unsigned(),
        period_type: Some(value_type),
        period: total.weight.whole().checked_div(total.samples).filter(|_| !table.lacks_samples).unwrap_or(0),
    };
    bytes.extend(rest.encode_to_vec());
    bytes
}

/// Writes what is both a file and the body of a request.
pub fn write(source: &impl Rows, out: &mut dyn Write) -> io::Result<()> {
    let table = source.parts();
    let resources: Vec<Labels> = table.origins.iter().map(|origin| labels_of_resource(table, origin)).collect();
    let distinct = BTreeSet::from_iter(&resources);
    let places: HashMap<&Labels, usize> = distinct.into_iter().zip(0..).collect();
    let places: Vec<usize> = resources.iter().map(|labels| places[labels]).collect();
    let resource_of = |(key, _): &(RowKey, Amount)| places[key.origin.index()];
    let profile_of = |(key, _): &(RowKey, Amount)| (key.event.index(), table.origins[key.origin].span);
    let mut rows = source.sorted_rows();
    if !rows.is_sorted_by_key(|row| (resource_of(row), profile_of(row))) {
        rows.sort_by_key(|row| (resource_of(row), profile_of(row)));
    }
    let mut dictionary = DictionaryBuilder::new(source);
    let mut rows = releasing(rows).peekable();
    while let Some(&first) = rows.peek() {
        let scope = Scope { name: "oxperf".to_owned(), version: env!("CARGO_PKG_VERSION").to_owned() };
        let mut scoped = vec![ScopeProfiles { scope: Some(scope), profiles: Vec::new() }.encode_to_vec()];
        let is_of_resource = |row: &(RowKey, Amount)| resource_of(row) == resource_of(&first);
        while let Some(start) = rows.peek().copied().filter(is_of_resource) {
            let rows =
                std::iter::from_fn(|| rows.next_if(|row| is_of_resource(row) && profile_of(row) == profile_of(&start)));
            scoped.extend(field(tag::PROFILES, vec![encode_profile(start.0, rows, &mut dictionary)]));
        }
        let attributes = resources[first.0.origin.index()].iter().map(attribute_of).collect();
        let resource = ResourceProfiles { resource: Some(Resource { attributes }), scopes: Vec::new() };
        let mut parts = vec![resource.encode_to_vec()];
        parts.extend(field(tag::SCOPES, scoped));
        write_parts(field(tag::RESOURCES, parts), out)?;
    }
    let (without_stacks, stacks) = dictionary.finish();
    write_parts(field(tag::DICTIONARY, vec![without_stacks.encode_to_vec(), stacks]), out)
}

/// For the answer of a receiver that has taken a request: why it has rejected some profiles all the same, if it has.
pub fn rejection_in(response: &[u8]) -> Option<String> {
    let partial = ExportResponse::decode(response).ok()?.partial_success?;
    (partial.rejected_profiles > 0).then_some(partial.message)
}

/// For the answer of one that has not: why.
pub fn reason_in(response: &[u8]) -> Option<String> {
    Some(Status::decode(response).ok()?.message).filter(|message| !message.is_empty())
}
