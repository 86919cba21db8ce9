//! The events and metrics that a machine has, as far as a user has asked for them.

use oxperf_base::{Error, Pattern, Result};
use oxperf_capture::open::{Trials, diagnosis};
use oxperf_capture::{Host, Notice, Notify};
use oxperf_events::list::{self, Class, Entry};
use oxperf_events::{Catalog, EventGroup};

/// Which entries to list.
#[derive(Clone, Debug, Default)]
pub struct ListConfig {
    /// Classes of events, and patterns or parts of names. An entry must match one of them, if there are any.
    pub words: Vec<String>,
    /// The start of the name of a PMU.
    pub unit: Option<String>,
}

fn classes(word: &str) -> Option<&'static [Class]> {
    Some(match word {
        "hw" | "hardware" => &[Class::Hardware],
        "sw" | "software" => &[Class::Software, Class::Tool],
        "cache" | "hwcache" => &[Class::Cache],
        "tracepoint" => &[Class::Tracepoint],
        "pmu" => &[Class::Pmu],
        "pfm" => &[Class::Pfm],
        "metric" | "metrics" | "metricgroup" | "metricgroups" => &[Class::Metric],
        _ => return None,
    })
}

/// What one word stands for.
enum EntryFilter {
    Classes(&'static [Class]),
    Names(Pattern),
}

impl EntryFilter {
    fn parse(word: &str) -> Result<Self> {
        if let Some(classes) = classes(word) {
            return Ok(Self::Classes(classes));
        }
        let is_pattern = word.contains(['*', '?', '[']);
        let pattern = if is_pattern { word.to_owned() } else { format!("*{}*", Pattern::escape(word)) };
        Pattern::ignoring_case(&pattern).map(Self::Names)
    }

    fn selects(&self, entry: &Entry) -> bool {
        match self {
            Self::Classes(classes) => classes.contains(&entry.class),
            Self::Names(pattern) => entry.spellings().any(|name| pattern.matches(name)),
        }
    }

    fn may_select_tracepoints(&self) -> bool {
        match self {
            Self::Classes(classes) => classes.contains(&Class::Tracepoint),
            Self::Names(_) => true,
        }
    }
}

/// The generic hardware events are listed only if the kernel takes them.
fn is_available(entry: &Entry, catalog: &Catalog, trials: &Trials) -> bool {
    let is_taken = |group: &EventGroup| trials.can_count(group.leader()).unwrap_or(false);
    !matches!(entry.class, Class::Hardware | Class::Cache)
        || catalog.parse(&entry.name).is_ok_and(|groups| groups.iter().any(is_taken))
}

/// Fails if names were asked for, and nothing matches.
pub fn entries(config: &ListConfig, host: &Host, notify: Notify) -> Result<Vec<Entry>> {
    let unit = config.unit.as_ref().map(|unit| Pattern::ignoring_case(&format!("{unit}*"))).transpose()?;
    let filters = config.words.iter().map(|word| EntryFilter::parse(word)).collect::<Result<Vec<_>>>()?;

    for doubt in host.catalog.doubts() {
        notify(Notice::Warning(doubt.clone()));
    }
    let mut entries = list::named_events(&host.catalog);
    if filters.is_empty() || filters.iter().any(EntryFilter::may_select_tracepoints) {
        match list::tracepoints(&host.catalog) {
            Ok(tracepoints) => entries.extend(tracepoints),
            Err(error) if config.words == ["tracepoint"] => return Err(error),
            Err(error) => notify(Notice::Note(error.diagnostic().clone())),
        }
    }
    entries.extend(list::metrics(&host.catalog));
    let trials = Trials::new(host);
    entries.retain(|entry| {
        unit.as_ref().is_none_or(|unit| unit.matches(&entry.unit))
            && (filters.is_empty() || filters.iter().any(|filter| filter.selects(entry)))
            && is_available(entry, &host.catalog, &trials)
    });

    if entries.is_empty() {
        if filters.iter().any(|filter| matches!(filter, EntryFilter::Names(_))) {
            let error = Error::new(format!("nothing matches `{}`", config.words.join(" ")));
            return Err(error.help("`oxperf list` shows all"));
        }
        if !host.catalog.has_hardware_counters() {
            notify(Notice::note(diagnosis::no_counters(host.machine())));
        }
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_capture::open::simulated::Simulation;
    use rustix::io::Errno;

    /// On a machine whose only hardware event is the first generic one.
    fn names(word: &str) -> Result<Vec<String>> {
        let simulation = Simulation::new(|request| (request.attr.config != 0).then_some(Errno::NOENT));
        let config = ListConfig { words: vec![word.to_owned()], unit: None };
        Ok(entries(&config, &simulation.host(), &mut |_| {})?.into_iter().map(|entry| entry.name).collect())
    }

    #[test]
    fn only_the_hardware_events_that_the_kernel_takes_are_listed() {
        assert_eq!(names("hw").unwrap(), ["cycles"]);
    }

    #[test]
    fn a_word_is_a_part_of_a_name_unless_it_is_a_pattern() {
        assert_eq!(names("K-CLO").unwrap(), ["task-clock"]);
        assert_eq!(names("k-cl?").unwrap_err().diagnostic().cause, "nothing matches `k-cl?`");
    }
}
