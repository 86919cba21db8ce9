//! A table as OpenTelemetry's profiles: a resource for each process, with a profile for each event and interval.

mod dictionary;
mod messages;
#[cfg(test)]
mod tests;

use crate::labels::{self, CGROUP, CONTAINER, HOST, PID, POD, PROCESS, SERVICE, THREAD, TID, UNIT};
use crate::table::{Amount, Origin, RowKey, Table};
use dictionary::{DictionaryBuilder, text_value};
use messages::{
    AnyValue, ExportResponse, KeyValue, Profile, ProfilesData, Resource, ResourceProfiles, Sample, Scope,
    ScopeProfiles, Status,
};
use prost::Message;
use std::collections::BTreeMap;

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

/// For rows of one event and one interval, of which there is at least one.
fn profile_of<'a>(table: &'a Table, rows: &[(RowKey, Amount)], dictionary: &mut DictionaryBuilder<'a>) -> Profile {
    let mut samples = Vec::new();
    let mut total = Amount::default();
    for (key, amount) in rows {
        let thread = table.label(&table.origins[key.origin], THREAD);
        samples.push(Sample {
            stack: dictionary.stack(key.stack),
            attributes: Vec::from_iter(thread.map(|name| dictionary.attribute("thread.name", table.text(name)))),
            values: vec![amount.weight.signed()],
        });
        total += *amount;
    }
    let (first, _) = rows[0];
    let span = table.origins[first.origin].span.unwrap_or_default();
    let value_type = dictionary.value_type(&table.events[first.event]);
    Profile {
        sample_type: Some(value_type.clone()),
        samples,
        start_nanoseconds: span.start.cast_unsigned(),
        duration_nanoseconds: span.duration.cast_unsigned(),
        period_type: Some(value_type),
        period: total.weight.whole().checked_div(total.samples).filter(|_| !table.lacks_samples).unwrap_or(0),
    }
}

/// A `ProfilesData` message, which is also the body of a request to export.
pub fn encode(table: &Table) -> Vec<u8> {
    let resources: Vec<Labels> = table.origins.iter().map(|origin| labels_of_resource(table, origin)).collect();
    let mut groups = BTreeMap::<&Labels, BTreeMap<_, Vec<_>>>::new();
    for (key, amount) in table.sorted_rows() {
        let profiles = groups.entry(&resources[key.origin.index()]).or_default();
        profiles.entry((key.event.index(), table.origins[key.origin].span)).or_default().push((key, amount));
    }
    let mut dictionary = DictionaryBuilder::new(table);
    let mut data = ProfilesData::default();
    for (labels, profiles) in groups {
        let scope = Scope { name: "oxperf".to_owned(), version: env!("CARGO_PKG_VERSION").to_owned() };
        let profiles = profiles.values().map(|rows| profile_of(table, rows, &mut dictionary)).collect();
        data.resources.push(ResourceProfiles {
            resource: Some(Resource { attributes: labels.iter().map(attribute_of).collect() }),
            scopes: vec![ScopeProfiles { scope: Some(scope), profiles }],
        });
    }
    data.dictionary = Some(dictionary.finish());
    data.encode_to_vec()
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
