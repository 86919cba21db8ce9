//! Opens the counters of one place.

use super::layout::CounterLayout;
use super::reading::Counter;
use crate::Host;
use crate::cgroup::{Cgroup, Hierarchy};
use crate::host::EventScope;
use crate::open::diagnosis;
use oxperf_base::Result;
use oxperf_format::attr::ReadFormat;
use oxperf_format::stat::Place;
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};

pub(super) struct CounterOpener<'a> {
    layout: &'a CounterLayout,
    host: &'a Host,
    /// By cgroup of the layout; `None` for one that has been removed since it was planned.
    cgroup_folders: Vec<Option<OwnedFd>>,
    /// By event, for those that have a cgroup of their own.
    event_folders: Vec<Option<OwnedFd>>,
}

fn open_unless_removed(hierarchy: &Hierarchy, cgroup: &Cgroup) -> Result<Option<OwnedFd>> {
    match hierarchy.open(cgroup) {
        Ok(folder) => Ok(Some(folder)),
        Err(error) if error.errno() == Some(Errno::NOENT.raw_os_error()) => Ok(None),
        Err(error) => Err(error),
    }
}

impl<'a> CounterOpener<'a> {
    pub fn new(layout: &'a CounterLayout, host: &'a Host) -> Result<Self> {
        let mut opener = Self { layout, host, cgroup_folders: Vec::new(), event_folders: Vec::new() };
        let Some(hierarchy) = &layout.hierarchy else { return Ok(opener) };
        for cgroup in &layout.cgroups {
            opener.cgroup_folders.push(open_unless_removed(hierarchy, cgroup)?);
        }
        for spec in &layout.events {
            opener.event_folders.push(match &spec.cgroup {
                Some(name) => open_unless_removed(hierarchy, &hierarchy.named(name)?)?,
                None => None,
            });
        }
        Ok(opener)
    }

    /// Appends a row of counters for each cgroup. Those of a thread that has exited, or of a cgroup that has been
    /// removed, stay closed.
    pub fn open_at(&self, place: &Place, counters: &mut Vec<Counter>) -> Result<()> {
        for cgroup in 0..self.layout.cgroup_count() {
            let start = counters.len();
            counters.resize_with(start + self.layout.events.len(), Counter::default);
            let folder = match self.cgroup_folders.get(cgroup) {
                Some(None) => continue,
                Some(folder) => folder.as_ref(),
                None => None,
            };
            for group in self.layout.groups_at(place) {
                self.open_group(group, place, folder, &mut counters[start..])?;
            }
        }
        Ok(())
    }

    fn open_group(&self, group: &[usize], place: &Place, cgroup: Option<&OwnedFd>, row: &mut [Counter]) -> Result<()> {
        let kernel = &self.host.kernel;
        for &event in group {
            let spec = &self.layout.events[event];
            let folder = cgroup.or_else(|| self.event_folders.get(event)?.as_ref());
            let (scope, cpu) = match (place, folder) {
                (_, None) if spec.cgroup.is_some() => break,
                (Place::Cpu(cpu), Some(folder)) => (EventScope::Cgroup(folder.as_fd()), Some(*cpu)),
                (Place::Cpu(cpu), None) => (EventScope::AllTasks, Some(*cpu)),
                (Place::Thread { tid, .. }, _) => (EventScope::Thread(*tid), self.layout.cpu_of_clock(event)),
            };
            let leader = row[group[0]].descriptor.as_ref().map(AsFd::as_fd);
            let descriptor = match kernel.open_spec(spec, scope, cpu, leader) {
                Ok(descriptor) => descriptor,
                Err(Errno::SRCH) => break,
                Err(error) => return Err(diagnosis::refusal(self.host, "count", spec, scope, error)),
            };
            kernel.set_ftrace_filter(spec, &descriptor)?;
            if spec.attr.read_format.contains(ReadFormat::ID) {
                row[event].id = kernel.id_of(&descriptor).unwrap_or(0);
            }
            row[event].descriptor = Some(descriptor);
        }
        Ok(())
    }
}
