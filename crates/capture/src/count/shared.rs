//! `--bpf-counters`: one set of events on each CPU, whose counts a program divides among the cgroups.

use super::config::CountConfig;
use super::counters::Counters;
use super::layout::CounterLayout;
use super::set::CounterSet;
use crate::cgroup::{Cgroup, Hierarchy, Selector};
use crate::{Host, Notice, Notify, bpf};
use foldhash::{HashMap, HashSet};
use oxperf_base::{Cpu, Diagnostic, Error, Result};
use oxperf_bpf::CgroupPlace;
use oxperf_bpf::cgroup_counters::{Divider, Reading};
use oxperf_format::stat::{Count, Place, Slot};
use rustix::fs::inotify;
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

/// A count as the divider gives it.
struct DividedCount {
    cpu: Cpu,
    /// The cgroup, in the order in which the divider got them.
    number: usize,
    event: usize,
    count: Count,
}

/// Counters for many cgroups at the cost of one.
pub struct SharedCounters {
    layout: CounterLayout,
    divider: Divider,
    counters: Counters,
    hierarchy: Hierarchy,
    /// The kernel's level of the mount's root.
    mount_level: u32,
    selector: Selector,
    /// By cgroup: the nearest monitored one around it.
    outer: Vec<Option<usize>>,
    /// The ids of those that are monitored.
    known: HashSet<u64>,
    /// The row of each, in the order in which the divider got them.
    rows: Vec<usize>,
    has_warned: bool,
    /// Tells of new cgroups.
    watcher: Arc<OwnedFd>,
    /// What came out of the kernel while room was being made.
    undivided: Vec<DividedCount>,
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
    /// Counts for the cgroups that `selector` chooses, now or later.
    pub fn open(config: &CountConfig, selector: &Selector, host: &Host, notify: Notify) -> Result<Self> {
        let mut plain = CounterLayout::plan(config, host.machine(), None)?;
        if let Some(spec) = plain.events.iter().find(|spec| spec.is_uncore) {
            return Err(Error::new(format!("`{}` counts for a whole socket, not for cgroups", spec.name))
                .help("count it in a run of its own"));
        }
        let cgroups = std::mem::take(&mut plain.cgroups);
        let kernel = bpf::kernel(host.machine())?;
        let hierarchy = Hierarchy::find(host.machine())?;
        hierarchy.check_controller(&host.kernel, kernel.cpus.online[0])?;
        let mount_level = bpf::place_of(&hierarchy.named("/")?, &hierarchy, &kernel)?.level;
        let divider = Divider::new(kernel, plain.events.len())?;
        if !config.is_controlled {
            plain.group_software_events();
        }
        let counters = Counters::open_layout(plain, config, host, notify)?;
        let watcher =
            inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK).map_err(|error| {
                Error::io("cannot watch for new cgroups", error).help("raise fs.inotify.max_user_instances")
            })?;
        let mut shared = Self {
            layout: counters.layout.clone(),
            divider,
            counters,
            hierarchy,
            mount_level,
            selector: selector.clone(),
            outer: Vec::new(),
            known: HashSet::default(),
            rows: Vec::new(),
            has_warned: false,
            watcher: Arc::new(watcher),
            undivided: Vec::new(),
            unread: Vec::new(),
            untold: Vec::new(),
            has_told_of_scaling: false,
        };
        for place in 0..shared.layout.places.len() {
            shared.hand_over(place)?;
        }
        shared.monitor(cgroups)?;
        shared.look_for_cgroups(notify);
        Ok(shared)
    }

    /// Gives the divider the counters of a place.
    fn hand_over(&self, place: usize) -> Result<()> {
        let Place::Cpu(cpu) = self.layout.places[place] else { return Ok(()) };
        for (event, counter) in self.counters.of_place(place).iter().enumerate() {
            if let Some(descriptor) = &counter.descriptor {
                self.divider.add_event(cpu, event, descriptor.as_fd())?;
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
                places.insert(cpu, index);
            }
        }
        let mut deliver = |cpu, number: usize, event, count| {
            let Some(&place) = places.get(&cpu) else { return };
            let count = whole_cpus.get(place * events + event).map_or(count, |whole| with_times_of_cpu(count, *whole));
            for cgroup in std::iter::successors(Some(self.rows[number]), |cgroup| self.outer[*cgroup]) {
                each(Slot { place, cgroup, event }, count);
            }
        };
        for DividedCount { cpu, number, event, count } in self.undivided.drain(..) {
            deliver(cpu, number, event, count);
        }
        self.divider.read(&mut deliver);
        let is_multiplexed = whole_cpus.iter().any(|count| count.running < count.enabled);
        if is_multiplexed && !self.has_told_of_scaling {
            self.has_told_of_scaling = true;
            notify(Notice::Warning(Diagnostic::new(
                "events take turns on the counters, and this kernel does not tell BPF when each ran: \
                 a cgroup's count is scaled by the share of its whole CPU, \
                 which is less exact for one that runs in short bursts",
                "count fewer events at once, or leave out `--bpf-counters`",
            )));
        }
        Ok(())
    }

    /// With bare counts the time passes also while events are off, so no collection may span a switch. To be called
    /// before events are turned on, and after they are turned off.
    fn set_counts_aside(&mut self) -> Result<()> {
        if self.divider.reading() == Reading::WithTimes {
            return Ok(());
        }
        let mut counts = Vec::new();
        let mut notices = Vec::new();
        self.collect(&mut |slot, count| counts.push((slot, count)), &mut |notice| notices.push(notice))?;
        self.unread.append(&mut counts);
        self.untold.append(&mut notices);
        Ok(())
    }

    fn monitor(&mut self, cgroups: Vec<Cgroup>) -> Result<()> {
        let place = |cgroup: &Cgroup| CgroupPlace { id: cgroup.id, level: self.mount_level + cgroup.level };
        let places: Vec<CgroupPlace> = cgroups.iter().map(place).collect();
        let mut keep = |cpu, number, event, count| self.undivided.push(DividedCount { cpu, number, event, count });
        self.divider.monitor(&places, &mut keep)?;
        for cgroup in cgroups {
            self.known.insert(cgroup.id);
            // One that was removed and made again goes on in its row.
            match self.layout.cgroups.iter().position(|earlier| earlier.path() == cgroup.path()) {
                Some(row) => self.rows.push(row),
                None => {
                    self.rows.push(self.layout.cgroups.len());
                    self.layout.cgroups.push(cgroup);
                }
            }
        }
        let rows: HashMap<&Path, usize> = self.layout.cgroups.iter().map(Cgroup::path).zip(0..).collect();
        let outer_of = |cgroup: &Cgroup| cgroup.path().ancestors().skip(1).find_map(|path| rows.get(path).copied());
        self.outer = self.layout.cgroups.iter().map(outer_of).collect();
        Ok(())
    }
}

impl CounterSet for SharedCounters {
    fn layout(&self) -> &CounterLayout {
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

    fn open_on_cpu(&mut self, host: &Host, cpu: Cpu) -> Result<()> {
        self.divider.remove_events(cpu);
        let place = self.counters.replace_on_cpu(host, cpu)?;
        self.layout.places.clone_from(&self.counters.layout.places);
        self.hand_over(place)?;
        self.counters.catch_up(place);
        Ok(())
    }

    fn cgroup_watcher(&self) -> Option<Arc<OwnedFd>> {
        Some(self.watcher.clone())
    }

    fn look_for_cgroups(&mut self, notify: Notify) {
        while rustix::io::read(&self.watcher, &mut [0; 4096]).is_ok() {}
        let mut is_blind = false;
        // Each is watched before its children are listed, so that none falls between.
        let mut new = self.hierarchy.walk(|path| {
            is_blind |= inotify::add_watch(&self.watcher, path, inotify::WatchFlags::CREATE) == Err(Errno::NOSPC);
        });
        new.retain(|cgroup| !self.known.contains(&cgroup.id) && self.selector.selects(cgroup));
        let outcome = if !new.is_empty() {
            self.monitor(new)
        } else if is_blind {
            Err(Error::new("cannot watch every cgroup for new ones").help("raise fs.inotify.max_user_watches"))
        } else {
            Ok(())
        };
        if let Err(error) = outcome
            && !self.has_warned
        {
            self.has_warned = true;
            let error = error.prefixed("new cgroups are counted only as part of those around them:");
            notify(Notice::Warning(error.diagnostic().clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_count_is_scaled_by_its_cpus_share() {
        let count = Count { value: 30, enabled: 200, running: 200 };
        let cpu = |enabled, running| Count { value: 0, enabled, running };
        assert_eq!(with_times_of_cpu(count, cpu(1000, 1000)), count);
        assert_eq!(with_times_of_cpu(count, cpu(1000, 250)).scaled(), 120);
        assert_eq!(with_times_of_cpu(count, cpu(0, 0)).enabled, 0);
    }
}
