//! Plain counters: one kernel event for each place, cgroup and event, kept in one flat array.

use super::affinity::Affinity;
use super::config::CountConfig;
use super::core_kinds::KindTiming;
use super::layout::{CounterLayout, thread_place};
use super::opening::CounterOpener;
use super::reading::{Counter, GroupReader};
use super::set::CounterSet;
use crate::host::Kernel;
use crate::open::{attach, diagnosis};
use crate::target::Target;
use crate::{Host, Notice, Notify};
use oxperf_base::{Cpu, Pid, Result};
use oxperf_events::EventSpec;
use oxperf_format::attr::AttrFlags;
use oxperf_format::stat::{Count, Place, Slot};

/// Open counters.
pub struct Counters {
    kernel: Kernel,
    pub(super) layout: CounterLayout,
    /// By place, then cgroup, then event.
    counters: Vec<Counter>,
    /// What each event was last told, if anything.
    switches: Vec<Option<bool>>,
    /// The last counts of the counters that have been replaced.
    unread: Vec<(Slot, Count)>,
    reader: GroupReader,
    /// For tasks on a hybrid processor, with the layout that the owner sees.
    timing: Option<(KindTiming, CounterLayout)>,
    has_warned: bool,
}

/// Gives the places, which for processes are the threads that did not inherit the counters, and their counters.
fn open_everywhere(layout: &CounterLayout, config: &CountConfig, host: &Host) -> Result<(Vec<Place>, Vec<Counter>)> {
    let opener = CounterOpener::new(layout, host)?;
    let counters_of_place = layout.cgroup_count() * layout.events.len();
    let mut places = Vec::new();
    let mut counters = Vec::with_capacity(layout.places.len() * counters_of_place);
    let mut remaining = layout.places.clone();
    if let Target::Processes(pids) = &config.target
        && config.inherits
    {
        let threads = attach::to_processes(host, pids, |tid| {
            let place = thread_place(host.machine(), tid);
            let mut opened = Vec::new();
            opener.open_at(&place, &mut opened)?;
            Ok(Some((place, opened)))
        })?;
        for (place, mut opened) in threads {
            places.push(place);
            counters.append(&mut opened);
        }
        remaining.retain(|place| matches!(place, Place::Cpu(_)));
    }
    let affinity = Affinity::new(counters_of_place);
    for place in remaining {
        affinity.move_to(&place);
        opener.open_at(&place, &mut counters)?;
        places.push(place);
    }
    Ok((places, counters))
}

/// Calls `each` with every open group, CPU by CPU: its leader's slot, its events, and the counters of its row.
fn visit_groups(
    layout: &CounterLayout,
    counters: &mut [Counter],
    mut each: impl FnMut(Slot, &[usize], &mut [Counter]),
) {
    let affinity = Affinity::new(layout.groups.len() * layout.cgroup_count());
    let mut rows = counters.chunks_mut(layout.events.len().max(1));
    for (place_index, place) in layout.places.iter().enumerate() {
        affinity.move_to(place);
        for (cgroup, row) in (0..layout.cgroup_count()).zip(&mut rows) {
            for group in &layout.groups {
                if row[group[0]].descriptor.is_some() {
                    each(Slot { place: place_index, cgroup, event: group[0] }, group, row);
                }
            }
        }
    }
}

impl Counters {
    /// Whole groups are open before anything can fork with a part of one. `workload` is a command that is still held.
    pub fn open(config: &CountConfig, host: &Host, workload: Option<Pid>, notify: Notify) -> Result<Self> {
        let mut layout = CounterLayout::plan(config, host.machine(), workload)?;
        if config.cgroups.is_some() && !config.is_controlled {
            layout.group_software_events();
        }
        Self::open_layout(layout, config, host, notify)
    }

    pub(super) fn open_layout(
        mut layout: CounterLayout,
        config: &CountConfig,
        host: &Host,
        notify: Notify,
    ) -> Result<Self> {
        let timing = KindTiming::plan(&mut layout, &host.catalog);
        let _held = layout.settle(config, host, notify)?;
        let alternative = if layout.cgroups.len() > 1 {
            "add `--bpf-counters`, which needs one set of events for all cgroups; or "
        } else {
            ""
        };
        let descriptors = layout.events_for_each_cgroup() * layout.cgroup_count() + layout.cgroups.len();
        diagnosis::check_descriptors(descriptors, alternative)?;
        let (places, counters) = open_everywhere(&layout, config, host)?;
        layout.places = places;
        Ok(Self {
            kernel: host.kernel.clone(),
            switches: vec![None; layout.events.len()],
            timing: timing.map(|timing| (timing, layout.without_clocks())),
            layout,
            counters,
            unread: Vec::new(),
            reader: GroupReader::new(&host.kernel),
            has_warned: false,
        })
    }

    /// The counters of a place, by cgroup and event.
    pub(super) fn of_place(&self, place: usize) -> &[Counter] {
        let length = self.layout.cgroup_count() * self.layout.events.len();
        &self.counters[place * length..][..length]
    }

    /// Gives a CPU new counters, which are off, and gives its place.
    pub(super) fn replace_on_cpu(&mut self, host: &Host, cpu: Cpu) -> Result<usize> {
        let mut new = Vec::new();
        CounterOpener::new(&self.layout, host)?.open_at(&Place::Cpu(cpu), &mut new)?;
        let Some(place) = self.layout.places.iter().position(|place| *place == Place::Cpu(cpu)) else {
            self.layout.places.push(Place::Cpu(cpu));
            self.counters.append(&mut new);
            return Ok(self.layout.places.len() - 1);
        };
        let events = self.layout.events.len();
        let old = &mut self.counters[place * new.len()..][..new.len()];
        for (cgroup, (old, new)) in old.chunks_mut(events).zip(new.chunks_mut(events)).enumerate() {
            // What counts for a whole socket was moved to another CPU by the kernel, and has gone on.
            for group in self.layout.groups.iter().filter(|group| !self.layout.events[group[0]].is_uncore) {
                let keep = |event, count| self.unread.push((Slot { place, cgroup, event }, count));
                _ = self.reader.read(&self.layout, group, old, keep);
                for event in group {
                    std::mem::swap(&mut old[*event], &mut new[*event]);
                }
            }
        }
        Ok(place)
    }

    /// Turns on the new counters of a place, as far as their events are on.
    pub(super) fn catch_up(&self, place: usize) {
        for row in self.of_place(place).chunks(self.layout.events.len().max(1)) {
            for leader in self.layout.groups.iter().map(|group| group[0]) {
                if let (Some(descriptor), Some(true)) = (&row[leader].descriptor, self.switches[leader]) {
                    self.kernel.switch(descriptor, true);
                }
            }
        }
    }

    fn switch_where(&mut self, on: bool, is_chosen: impl Fn(&EventSpec) -> bool) {
        for (switch, spec) in self.switches.iter_mut().zip(&self.layout.events) {
            if is_chosen(spec) {
                *switch = Some(on);
            }
        }
        self.send_switches(is_chosen);
    }

    fn send_switches(&mut self, is_chosen: impl Fn(&EventSpec) -> bool) {
        visit_groups(&self.layout, &mut self.counters, |leader, _, row| {
            if let (Some(descriptor), Some(on)) = (&row[leader.event].descriptor, self.switches[leader.event])
                && is_chosen(&self.layout.events[leader.event])
            {
                self.kernel.switch(descriptor, on);
            }
        });
    }

    fn leaders(&self) -> impl Iterator<Item = &EventSpec> {
        self.layout.groups.iter().map(|group| &self.layout.events[group[0]])
    }
}

impl CounterSet for Counters {
    fn layout(&self) -> &CounterLayout {
        self.timing.as_ref().map_or(&self.layout, |(_, layout)| layout)
    }

    fn start(&mut self) -> Result<()> {
        self.switch_where(true, |spec| !spec.attr.has(AttrFlags::ENABLE_ON_EXEC));
        if self.leaders().any(|leader| !leader.attr.has(AttrFlags::DISABLED)) {
            // They have counted since they were opened, which is not part of the run.
            self.read(&mut |_, _| {}, &mut |_| {})?;
            self.has_warned = false;
        }
        Ok(())
    }

    fn repeat_switches(&mut self) {
        self.send_switches(|spec| spec.attr.has(AttrFlags::INHERIT));
    }

    fn switch(&mut self, on: bool, event: Option<&str>) -> Result<bool> {
        self.switch_where(on, |spec| event.is_none_or(|name| name == spec.name));
        Ok(event.is_none_or(|name| self.leaders().any(|leader| leader.name == name)))
    }

    fn read(&mut self, each: &mut dyn FnMut(Slot, Count), notify: Notify) -> Result<()> {
        for (slot, count) in self.unread.drain(..) {
            each(slot, count);
        }
        visit_groups(&self.layout, &mut self.counters, |leader, group, row| {
            let pass_on = |event, count| match &mut self.timing {
                Some((timing, _)) => timing.take(Slot { event, ..leader }, count, each),
                None => each(Slot { event, ..leader }, count),
            };
            if let Err(error) = self.reader.read(&self.layout, group, row, pass_on)
                && !self.has_warned
            {
                self.has_warned = true;
                let name = &self.layout.events[leader.event].name;
                notify(Notice::warning(format!(
                    "cannot read `{name}`, so its counts are incomplete until it can be: {error}"
                )));
            }
        });
        if let Some((timing, _)) = &mut self.timing {
            timing.flush(each);
        }
        Ok(())
    }

    fn open_on_cpu(&mut self, host: &Host, cpu: Cpu) -> Result<()> {
        let place = self.replace_on_cpu(host, cpu)?;
        self.catch_up(place);
        Ok(())
    }
}

impl Drop for Counters {
    /// Closing too is cheaper on an event's own CPU. Members go first, or each would become a group of its own.
    fn drop(&mut self) {
        visit_groups(&self.layout, &mut self.counters, |_, group, row| {
            for event in group.iter().rev() {
                row[*event].descriptor = None;
            }
        });
    }
}
