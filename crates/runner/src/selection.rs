//! From the events that a user names, with their filters and cgroups, to events that can be opened.

use crate::probes::Program;
use oxperf_base::text::parse_number;
use oxperf_base::{Error, Machine, Pid, Result};
use oxperf_capture::probes::{self, TemporaryProbe};
use oxperf_capture::target::Target;
use oxperf_events::{Catalog, EventGroup, EventSpec};

/// One of the flags whose order matters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SelectionStep {
    /// `-e`
    Events(String),
    /// `--filter`, for the events of the last `-e`.
    Filter(String),
    /// `--exclude-perf`, for the same.
    WithoutRecorder,
    /// `-G`, for the events so far that have no cgroup yet: one name for all, or one for each.
    Cgroups(String),
}

/// The events that a user has asked for, as text.
#[derive(Clone, Debug, Default)]
pub struct EventSelection {
    /// In the order in which they were given.
    pub steps: Vec<SelectionStep>,
}

/// Events that are ready to be opened.
pub struct SelectedEvents {
    /// In the order in which they were named.
    pub groups: Vec<EventGroup>,
    /// The probes that were defined for them. Keep these until the events are closed.
    pub probes: Vec<TemporaryProbe>,
}

/// Refuses `flag` unless the target is whole CPUs.
pub fn require_cpus(target: &Target, flag: &str) -> Result<()> {
    if target.is_cpus() {
        return Ok(());
    }
    Err(Error::new(format!("`{flag}` works on CPUs, not on a command or a process")).help("add `-a`, or `-C LIST`"))
}

/// The filter that keeps the samples of one user.
pub(crate) fn user_filter(uid: u32) -> String {
    format!("task_uid == {uid}")
}

/// A user's tasks may run anywhere, so with one every CPU is observed, unless some are chosen.
pub(crate) fn target_for_user(target: Target, user: Option<u32>, machine: &Machine) -> Target {
    if user.is_some() && !target.is_cpus() { Target::Cpus(machine.all_cpus()) } else { target }
}

pub(crate) fn specs_mut(groups: &mut [EventGroup]) -> impl Iterator<Item = &mut EventSpec> {
    groups.iter_mut().flat_map(|group| &mut group.members)
}

fn require_events_before(flag: &str, groups: &[EventGroup]) -> Result<()> {
    if groups.is_empty() {
        return Err(Error::new(format!("`{flag}` applies to the events before it, and there are none"))
            .help(format!("put `-e EVENT` before `{flag}`")));
    }
    Ok(())
}

/// Gives cgroups to the first of `specs`, and says to how many. An empty name leaves its event unconfined.
fn confine(specs: Vec<&mut EventSpec>, list: &str) -> Result<usize> {
    let mut names: Vec<&str> = list.split(',').collect();
    if names.len() > specs.len() {
        return Err(Error::new(format!("`-G` names {} cgroups for {} events", names.len(), specs.len()))
            .help("repeat the events, or use `stat --for-each-cgroup`"));
    }
    if let [for_all] = names[..] {
        names = vec![for_all; specs.len()];
    }
    for (spec, name) in specs.into_iter().zip(&names) {
        spec.cgroup = (!name.is_empty()).then(|| (*name).to_owned());
    }
    Ok(names.len())
}

impl EventSelection {
    /// As a single `-e` selects them.
    pub fn of(events: &str) -> Self {
        Self { steps: vec![SelectionStep::Events(events.to_owned())] }
    }

    /// Whether there is any `-e`.
    pub fn names_events(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, SelectionStep::Events(_)))
    }

    /// Looks the events up, and defines the probes that they need. `default` is used if none is named.
    pub fn resolve(&self, catalog: &Catalog, target: &Target, default: Option<&str>) -> Result<SelectedEvents> {
        let mut groups = catalog.with_slots(self.parse(catalog, target, default)?)?;
        for spec in specs_mut(&mut groups) {
            locate_probe(spec)?;
        }
        let mut probes = Vec::new();
        if !target.is_cpus() {
            for spec in specs_mut(&mut groups) {
                probes.extend(probes::make_inheritable(spec, catalog)?);
            }
        }
        Ok(SelectedEvents { groups, probes })
    }

    fn parse(&self, catalog: &Catalog, target: &Target, default: Option<&str>) -> Result<Vec<EventGroup>> {
        let mut groups = match default {
            Some(default) if !self.names_events() => catalog.parse(default)?,
            _ => Vec::new(),
        };
        let mut first_of_last_step = 0;
        let mut confined = 0;
        for step in &self.steps {
            match step {
                SelectionStep::Events(text) => {
                    first_of_last_step = groups.len();
                    groups.extend(catalog.parse(text)?);
                }
                SelectionStep::Filter(text) => {
                    require_events_before("--filter", &groups)?;
                    for spec in specs_mut(&mut groups[first_of_last_step..]) {
                        spec.filters.push(text.clone());
                    }
                }
                SelectionStep::WithoutRecorder => {
                    require_events_before("--exclude-perf", &groups)?;
                    for spec in specs_mut(&mut groups[first_of_last_step..]) {
                        if spec.tracepoint.is_none() {
                            return Err(Error::new(format!(
                                "`--exclude-perf` is for tracepoints, and `{}` is none",
                                spec.name
                            ))
                            .help("put it right after the `-e` of a tracepoint"));
                        }
                        spec.filters.push(format!("common_pid != {}", Pid::current()));
                    }
                }
                SelectionStep::Cgroups(list) => {
                    require_events_before("--cgroup", &groups)?;
                    require_cpus(target, "-G")?;
                    confined += confine(specs_mut(&mut groups).skip(confined).collect(), list)?;
                }
            }
        }
        Ok(groups)
    }
}

/// Finds where in its file a uprobe's function is. Other events stay as they are.
pub fn locate_probe(spec: &mut EventSpec) -> Result<()> {
    let Some(probe) = &mut spec.probe else { return Ok(()) };
    if let Some((function, offset)) = probe.function.split_once('+')
        && let Some(offset) = parse_number(offset)
    {
        probe.offset = offset;
        probe.function = function.to_owned();
    }
    let Some(path) = &probe.path else { return Ok(()) };
    let points = Program::open(path.as_ref())?.function(&probe.function)?;
    let [point] = &points[..] else {
        return Err(Error::new(format!("{path} has {} functions called `{}`", points.len(), probe.function))
            .help("`oxperf probe -x` makes one event of them all"));
    };
    probe.offset += point.offset.0;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::SelectionStep::{Cgroups, Events, Filter};
    use super::*;
    use oxperf_base::{Cpu, Machine};

    fn select(steps: &[SelectionStep], target: &Target) -> Result<Vec<EventSpec>> {
        let selection = EventSelection { steps: steps.to_vec() };
        let selected = selection.resolve(&Catalog::new(Machine::running()), target, Some("cpu-clock"))?;
        Ok(selected.groups.into_iter().flat_map(|group| group.members).collect())
    }

    #[test]
    fn a_filter_is_for_the_last_events_named_or_for_the_default() {
        let steps = [Events("cs".into()), Events("faults,migrations".into()), Filter("pid == 1".into())];
        let specs = select(&steps, &Target::Workload).unwrap();
        assert_eq!(specs.iter().map(|spec| spec.filters.len()).collect::<Vec<_>>(), [0, 1, 1]);
        let specs = select(&steps[2..], &Target::Workload).unwrap();
        assert_eq!((&*specs[0].name, specs[0].filters.len()), ("cpu-clock", 1));
        let error = select(&[steps[2].clone(), steps[0].clone()], &Target::Workload).unwrap_err();
        assert!(error.to_string().contains("applies to the events before it"), "{error}");
    }

    #[test]
    fn cgroups_go_to_the_events_that_have_none_yet() {
        let cpus = Target::Cpus(vec![Cpu(0)]);
        let steps =
            [Events("cs,faults".into()), Cgroups("a".into()), Events("cs,faults,cs".into()), Cgroups(",b".into())];
        let specs = select(&steps, &cpus).unwrap();
        let cgroups: Vec<_> = specs.iter().map(|spec| spec.cgroup.as_deref()).collect();
        assert_eq!(cgroups, [Some("a"), Some("a"), None, Some("b"), None]);
        let too_many = select(&[Events("cs".into()), Cgroups("a,b".into())], &cpus).unwrap_err();
        assert!(too_many.to_string().contains("2 cgroups for 1 events"), "{too_many}");
        assert!(select(&steps, &Target::Workload).unwrap_err().to_string().contains("works on CPUs"));
    }
}
