//! Tells the filters that need a BPF program from those that the kernel takes as text.

use oxperf_base::{Error, Result};
use oxperf_bpf::filter;
use oxperf_events::{Catalog, EventGroup, EventSpec};
use oxperf_format::attr::AttrFlags;
use oxperf_format::metadata::EventIndex;
use oxperf_format::tracepoint::Format;

/// The filters of one event that are for BPF.
pub(super) struct WantedFilter {
    pub event: EventIndex,
    /// With the filters that are in ftrace's language.
    pub spec: EventSpec,
    /// That of a tracepoint.
    pub format: Option<Format>,
    pub texts: Vec<String>,
}

/// Leaves each event with the filters that the kernel is to get as text.
pub(super) fn split_off(groups: &mut [EventGroup], catalog: &Catalog) -> Result<Vec<WantedFilter>> {
    let mut wanted = Vec::new();
    let mut events = (0..).map(EventIndex::at);
    for group in groups {
        let is_grouped = group.members.len() > 1;
        for (spec, event) in group.members.iter_mut().zip(&mut events) {
            if !spec.filters.is_empty() {
                wanted.extend(split_off_event(event, spec, is_grouped, catalog)?);
            }
        }
    }
    Ok(wanted)
}

fn split_off_event(
    event: EventIndex,
    spec: &mut EventSpec,
    is_grouped: bool,
    catalog: &Catalog,
) -> Result<Option<WantedFilter>> {
    let format = match &spec.tracepoint {
        Some(tracepoint) => Format::parse(&tracepoint.system, &catalog.tracefs()?.format(tracepoint)?, false),
        None => None,
    };
    let mut texts = Vec::new();
    for text in std::mem::take(&mut spec.filters) {
        match &format {
            Some(format) if !filter::is_for_bpf(&text, format)? => spec.filters.push(text),
            _ => texts.push(text),
        }
    }
    if texts.is_empty() {
        return Ok(None);
    }
    let is_tracepoint = format.is_some();
    if spec.probe.is_some() || (is_tracepoint && (is_grouped || spec.attr.has(AttrFlags::FREQ))) {
        return Err(Error::new(format!("`{}` cannot take a filter on the running task or its locks", spec.name)).help(
            "that works for an event that is no probe, and for a tracepoint that is in no group and has no `-F`",
        ));
    }
    let wanted = WantedFilter { event, spec: spec.clone(), format, texts };
    if is_tracepoint {
        // A program relays its records, to an event of the whole CPU.
        spec.attr.set(AttrFlags::ENABLE_ON_EXEC, false);
        spec.filters.clear();
    }
    Ok(Some(wanted))
}
