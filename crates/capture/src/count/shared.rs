//! `--bpf-counters`: one set of events on each CPU, whose counts a program divides among the cgroups.

use super::{Config, Counters, Layout, Source};
use crate::cgroup::{Cgroup, Hierarchy, Selector};
use crate::{Notice, Notify, bpf};
use foldhash::HashMap;
use oxperf_base::{Error, Result};
use oxperf_bpf::CgroupPlace;
use oxperf_bpf::cgroup_counters::{Divider, Reading};
use oxperf_events::Catalog;
use oxperf_format::stat::{Count, Place, Slot};
use rustix::fs::inotify;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

pub struct SharedCounters {
    layout: Layout,
    divider: Divider,
    counters: Counters,
    hierarchy: Hierarchy,
    /// The kernel's level of the mount's root.
    mount_level: u32,
    selector: Selector,
    /// By cgroup: the nearest monitored one around it.
    outer: Vec<Option<usize>>,
    /// The ids of those that are monitored, and the row of each in the order in which the divider got them.
    known: foldhash::HashSet<u64>,
    rows: Vec<usize>,
    has_warned: bool,
    /// Tells of new cgroups.
    watcher: Arc<OwnedFd>,
    /// What came out of the kernel while room was being made, as the divider gives it.
    undivided: Vec<(u32, usize, usize, Count)>,
    /// What was collected when events were turned on or off.
    unread: Vec<(Slot, Count)>,
    untold: Vec<Notice>,
    has_told_of_scaling: bool,
}

/// Gives a cgroup's count the times that go with it, where the kernel's programs get the bare count: the time that the
/// cgroup had the CPU, and of that the share for which the event ran on the whole CPU.
fn with_times_of_cpu(count: Count, whole_cpu: Count) -> Count {
    if whole_cpu.enabled == 0 {
        return Count { value: count.value, ..Count::default() };
    }
    let running = u128::from(count.enabled) * u128::from(whole_cpu.running) / u128::from(whole_cpu.enabled);
    Count { running: running as u64, ..count }
}

impl SharedCounters {
    pub fn open(config: &Config, selector: &Selector, catalog: &Catalog, notify: Notify) -> Result<Self> {
        let mut plain = Layout::plan(config, catalog, None)?;
        if let Some(spec) = plain.events.iter().find(|spec| spec.is_uncore) {
            return Err(Error::new(format!("`{}` counts for a whole socket, not for cgroups", spec.name))
                .help("count it in a run of its own"));
        }
        let (kernel, cgroups) = (bpf::kernel(&catalog.machine)?, std::mem::take(&mut plain.cgroups));
        let hierarchy = Hierarchy::find(&catalog.machine)?;
        hierarchy.check_controller(kernel.cpus.online[0])?;
        let mount_level = bpf::place_of(&hierarchy.named("/")?, &hierarchy, &kernel)?.level;
        let divider = Divider::new(kernel, plain.events.len())?;
        if !config.is_controlled {
            plain.group_software_events();
        }
        let counters = Counters::open_layout(plain, config, catalog, notify)?;
        let layout = counters.layout.clone();
        let watcher = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK);
        let watcher = Arc::new(watcher.map_err(|error| {
            Error::io("cannot watch for new cgroups", error).help("raise fs.inotify.max_user_instances")
        })?);
        let (outer, known, rows, undivided, unread) = Default::default();
        let mut shared = Self {
            layout,
            divider,
            counters,
            hierarchy,
            mount_level,
            selector: selector.clone(),
            outer,
            known,
            rows,
            has_warned: false,
            watcher,
            undivided,
            unread,
            untold: Vec::new(),
            has_told_of_scaling: false,
        };
        for place in 0..shared.layout.places.len() {
            shared.hand_over(place)?;
        }
        shared.monitor(cgroups)?;
        shared.look_for_changes(notify);
        Ok(shared)
    }

    /// Gives the divider the counters of a place.
    fn hand_over(&self, place: usize) -> Result<()> {
        let Place::Cpu(cpu) = self.layout.places[place] else { return Ok(()) };
        for (event, counter) in self.counters.row_of(place).iter().enumerate() {
            if let Some(descriptor) = &counter.descriptor {
                self.divider.add_event(cpu.0, event, descriptor.as_fd())?;
            }
        }
        Ok(())
    }

    /// Passes on what the cgroups have counted, each with all that is below it.
    fn collect(&mut self, each: &mut dyn FnMut(Slot, Count), notify: Notify) -> Result<()> {
        let events = self.layout.events.len();
        let mut whole_cpus = Vec::new();
        if self.divider.reading() == Reading::Bare {
            whole_cpus.resize(self.layout.places.len() * events, Count::default());
            let mut add = |slot: Slot, count| {
                let sum = &mut whole_cpus[slot.place * events + slot.event];
                *sum = sum.plus(count);
            };
            self.counters.read(&mut add, notify)?;
        }
        let mut places = HashMap::default();
        for (index, place) in self.layout.places.iter().enumerate() {
            if let Place::Cpu(cpu) = place {
                places.insert(cpu.0, index);
            }
        }
        let mut deliver = |cpu, number: usize, event, count| {
            let Some(&place) = places.get(&cpu) else { return };
            let count = whole_cpus.get(place * events + event).map_or(count, |whole| with_times_of_cpu(count, *whole));
            for cgroup in std::iter::successors(Some(self.rows[number]), |cgroup| self.outer[*cgroup]) {
                each(Slot { place, cgroup, event }, count);
            }
        };
        for (cpu, number, event, count) in self.undivided.drain(..) {
            deliver(cpu, number, event, count);
        }
        self.divider.read(&mut deliver);
        let is_multiplexed = whole_cpus.iter().any(|count| count.running < count.enabled);
        if is_multiplexed && !std::mem::replace(&mut self.has_told_of_scaling, true) {
            notify(Notice::Warning(
                "events take turns on the counters, and this kernel does not tell BPF when each ran: a cgroup's count is \
                 scaled by the share of its whole CPU, which is less exact for one that runs in short bursts\n\
                 help: count fewer events at once, or leave out `--bpf-counters`"
                    .to_owned(),
            ));
        }
        Ok(())
    }

    /// With bare counts the time passes also while events are off, so no collection may span a switch. To be called
    /// before events are turned on, and after they are turned off.
    fn set_counts_aside(&mut self) -> Result<()> {
        if self.divider.reading() == Reading::WithTimes {
            return Ok(());
        }
        let (mut counts, mut notices) = (Vec::new(), Vec::new());
        self.collect(&mut |slot, count| counts.push((slot, count)), &mut |notice| notices.push(notice))?;
        self.unread.append(&mut counts);
        self.untold.append(&mut notices);
        Ok(())
    }

    fn monitor(&mut self, cgroups: Vec<Cgroup>) -> Result<()> {
        let place = |cgroup: &Cgroup| CgroupPlace { id: cgroup.id, level: self.mount_level + cgroup.level };
        let places: Vec<CgroupPlace> = cgroups.iter().map(place).collect();
        self.divider
            .monitor(&places, &mut |cpu, number, event, count| self.undivided.push((cpu, number, event, count)))?;
        for cgroup in cgroups {
            // One that was removed and made again goes on in its row.
            let row = self
                .layout
                .cgroups
                .iter()
                .position(|own| own.path() == cgroup.path())
                .unwrap_or(self.layout.cgroups.len());
            self.known.insert(cgroup.id);
            self.rows.push(row);
            self.layout.cgroups.extend((row == self.layout.cgroups.len()).then_some(cgroup));
        }
        let rows: HashMap<&std::path::Path, usize> = self.layout.cgroups.iter().map(Cgroup::path).zip(0..).collect();
        self.outer = self
            .layout
            .cgroups
            .iter()
            .map(|cgroup| cgroup.path().ancestors().skip(1).find_map(|path| rows.get(path).copied()))
            .collect();
        Ok(())
    }
}

impl Source for SharedCounters {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn start(&mut self) -> Result<()> {
        self.set_counts_aside()?;
        self.counters.start()
    }

    fn switch(&mut self, on: bool, event: Option<&str>) -> Result<bool> {
        if on {
            self.set_counts_aside()?;
        }
        let exists = self.counters.switch(on, event)?;
        if !on {
            self.set_counts_aside()?;
        }
        Ok(exists)
    }

    fn read(&mut self, each: &mut dyn FnMut(Slot, Count), notify: Notify) -> Result<()> {
        for (slot, count) in self.unread.drain(..) {
            each(slot, count);
        }
        for notice in self.untold.drain(..) {
            notify(notice);
        }
        self.collect(each, notify)
    }

    fn open_on_cpu(&mut self, cpu: u32, catalog: &Catalog) -> Result<()> {
        self.divider.remove_events(cpu);
        let place = self.counters.replace_on_cpu(cpu, catalog)?;
        self.layout.places.clone_from(&self.counters.layout.places);
        self.hand_over(place)?;
        self.counters.catch_up(place);
        Ok(())
    }

    fn watcher(&self) -> Option<Arc<OwnedFd>> {
        Some(self.watcher.clone())
    }

    fn look_for_changes(&mut self, notify: Notify) {
        while rustix::io::read(&self.watcher, &mut [0; 4096]).is_ok() {}
        let mut is_blind = false;
        // Each is watched before its children are listed, so that none falls between.
        let mut new = self.hierarchy.walk(|path| {
            is_blind |=
                inotify::add_watch(&self.watcher, path, inotify::WatchFlags::CREATE) == Err(rustix::io::Errno::NOSPC)
        });
        new.retain(|cgroup| !self.known.contains(&cgroup.id) && self.selector.selects(cgroup));
        let outcome = match is_blind {
            _ if !new.is_empty() => self.monitor(new),
            true => Err(Error::new("cannot watch every cgroup for new ones").help("raise fs.inotify.max_user_watches")),
            false => Ok(()),
        };
        if let Err(error) = outcome
            && !std::mem::replace(&mut self.has_warned, true)
        {
            notify(Notice::Warning(format!("new cgroups are counted only as part of those around them: {error}")));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_count_is_scaled_by_its_cpus_share() {
        let (count, cpu) =
            (Count { value: 30, enabled: 200, running: 200 }, |enabled, running| Count { value: 0, enabled, running });
        assert_eq!(with_times_of_cpu(count, cpu(1000, 1000)), count);
        assert_eq!(with_times_of_cpu(count, cpu(1000, 250)).scaled(), 120);
        assert_eq!(with_times_of_cpu(count, cpu(0, 0)).enabled, 0);
    }
}
