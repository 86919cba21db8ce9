//! What a recording is of: `evlist` and `buildid-list`.

use oxperf_analysis::query::build_ids::Build;
use oxperf_format::attr::AttrFlags;
use oxperf_format::metadata::{Event, Group, Metadata};
use oxperf_format::naming::{self, Listing};
use std::collections::BTreeSet;
use std::io::{self, Write};

/// Such as `{cycles,instructions}`.
pub(crate) fn describe_group(group: &Group, events: &[Event]) -> String {
    let names: Vec<&str> = events[group.members.clone()].iter().map(|event| &*event.name).collect();
    format!("{}{{{}}}", group.name.trim_start_matches("{anon_group}"), names.join(","))
}

/// By event: the first group that has it. In a damaged recording, groups may overlap.
fn first_groups(groups: &[Group], event_count: usize) -> Vec<Option<&Group>> {
    let mut by_event = vec![None; event_count];
    let mut ungrouped: BTreeSet<usize> = (0..event_count).collect();
    for group in groups {
        for event in ungrouped.extract_if(group.members.clone(), |_| true) {
            by_event[event] = Some(group);
        }
    }
    by_event
}

/// One line for each event, or for each group.
pub fn list_events(metadata: &Metadata, listing: Listing) -> Vec<String> {
    let groups = metadata.groups();
    let group_of = first_groups(&groups, metadata.events().len());
    let mut lines = Vec::new();
    for (index, Event { name, attr, .. }) in metadata.events().iter().enumerate() {
        lines.push(match listing {
            Listing::Names => name.clone(),
            Listing::Attributes => {
                let fields: Vec<String> =
                    naming::describe(attr).iter().map(|(field, value)| format!("{field}: {value}")).collect();
                format!("{name}: {}", fields.join(", "))
            }
            Listing::Frequencies if attr.has(AttrFlags::FREQ) => format!("{name}: sample_freq={}", attr.sample_period),
            Listing::Frequencies => format!("{name}: sample_period={}", attr.sample_period),
            Listing::Groups => match group_of[index] {
                None => name.clone(),
                Some(group) if group.members.start == index => describe_group(group, metadata.events()),
                Some(_) => continue,
            },
        });
    }
    lines
}

/// Prints [`list_events`], perhaps with the fields of each tracepoint.
pub fn print_events(metadata: &Metadata, listing: Listing, shows_fields: bool, out: &mut dyn Write) -> io::Result<()> {
    for (line, format) in list_events(metadata, listing).iter().zip(metadata.tracepoint_formats()) {
        match format {
            _ if !shows_fields => writeln!(out, "{line}")?,
            Some(format) => {
                let names: Vec<_> = format.own_fields().map(|field| &*field.name).collect();
                writeln!(out, "{line}: trace_fields: {}", names.join(","))?;
            }
            None => writeln!(out, "{line} (not a tracepoint)")?,
        }
    }
    Ok(())
}

/// One line for each build, with its id and its path.
pub fn print_builds(builds: &[Build], out: &mut dyn Write) -> io::Result<()> {
    for Build { id, path } in builds {
        writeln!(out, "{:<40} {path}", hex::encode(id))?;
    }
    Ok(())
}
