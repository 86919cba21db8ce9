//! Adds, deletes and describes the probes that stay defined in tracefs.

use super::points::Program;
use oxperf_base::{Error, Pattern, Result};
use oxperf_capture::probes::ProbeDefinition;
use oxperf_events::tracefs::Tracefs;
use std::collections::HashMap;

/// Adds one event, at all of its places or at none. With `may_rename`, a name that is taken gets a number.
pub fn add(places: &mut [ProbeDefinition], may_rename: bool, tracefs: &Tracefs) -> Result<()> {
    let Some(first) = places.first() else { return Ok(()) };
    let event = first.free_name(tracefs);
    if event != first.event {
        if !may_rename {
            return Err(Error::new(format!("the probe {} exists", first.name()))
                .help("delete it with `-d`, name this one with `NAME=`, or add `-f`"));
        }
        log::debug!("{} exists, so this one is called `{event}`", first.name());
    }
    for place in places {
        place.event.clone_from(&event);
        if let Err(error) = place.add(tracefs) {
            _ = place.delete(tracefs);
            return Err(error);
        }
    }
    Ok(())
}

/// Deletes the events that match, and calls `on_deleted` with the name of each.
pub fn delete(pattern: &str, tracefs: &Tracefs, mut on_deleted: impl FnMut(&str)) -> Result<()> {
    let mut probes = ProbeDefinition::matching(tracefs, &Pattern::ignoring_case(pattern)?);
    probes.dedup_by_key(|probe| probe.name());
    if probes.is_empty() {
        return Err(Error::new(format!("no probe matches `{pattern}`")).help("`oxperf probe -l` lists them"));
    }
    for probe in probes {
        probe.delete(tracefs)?;
        on_deleted(&probe.name());
    }
    Ok(())
}

/// Names the places of probes, and opens each program once for that.
#[derive(Default)]
pub struct PlaceNames {
    /// By path. `None` for one that cannot be read.
    programs: HashMap<String, Option<Program>>,
}

impl PlaceNames {
    /// A probe's place as a user would write it, such as `main%return in /bin/app`.
    pub fn describe(&mut self, probe: &ProbeDefinition) -> String {
        let suffix = if probe.is_return { "%return" } else { "" };
        let Some((path, offset)) = probe.in_program() else {
            return format!("{}{suffix}", probe.place.trim_end_matches("+0"));
        };
        let program = self.programs.entry(path.to_owned()).or_insert_with(|| Program::open(path.as_ref()).ok());
        let place = match program.as_ref().and_then(|program| program.point_at(offset)) {
            Some(point) if point.function_offset == 0 => point.function,
            Some(point) => format!("{}+{}", point.function, point.function_offset),
            None => format!("{:#x}", offset.0),
        };
        format!("{place}{suffix} in {path}")
    }
}
