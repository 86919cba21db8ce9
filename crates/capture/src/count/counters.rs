//! Plain counters: one kernel event for each place, cgroup and event, kept in one flat array.

use super::affinity::Tour;
use super::layout::thread_place;
use super::{Config, Layout, Source};
use crate::cgroup::Cgroup;
use crate::open::{open, set_ftrace_filter};
use crate::sys::{self, Request, Subject};
use crate::target::Target;
use crate::{Notice, Notify, attach, diagnosis};
use oxperf_base::{Cpu, Error, Result, Tid};
use oxperf_events::{Catalog, EventSpec};
use oxperf_format::attr::{AttrFlags, ReadFormat};
use oxperf_format::bytes::Cursor;
use oxperf_format::sample::Reading;
use oxperf_format::stat::{Count, Place, Slot};
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};

/// The kernel refuses a group whose read would be longer.
const LONGEST_READ: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Counter {
    pub descriptor: Option<OwnedFd>,
    /// Known only for members of groups.
    id: u64,
    last: Count,
}

// The table of counts keeps another 24 bytes for each at most.
const _: () = assert!(size_of::<Counter>() <= 40);

pub struct Counters {
    pub(super) layout: Layout,
    /// By place, then cgroup, then event.
    counters: Vec<Counter>,
    /// What each event was last told, if anything.
    switches: Vec<Option<bool>>,
    /// The last counts of the counters that have been replaced.
    unread: Vec<(Slot, Count)>,
    buffer: Box<[u8]>,
    has_warned: bool,
}

struct Opener<'a> {
    layout: &'a Layout,
    catalog: &'a Catalog,
    /// Of each cgroup of the layout, and of each event that has its own.
    cgroup_folders: Vec<Option<OwnedFd>>,
    event_folders: Vec<Option<OwnedFd>>,
}

impl<'a> Opener<'a> {
    /// A cgroup that has been removed since the layout was planned gets no counters.
    fn new(layout: &'a Layout, catalog: &'a Catalog) -> Result<Self> {
        let mut opener = Self { layout, catalog, cgroup_folders: Vec::new(), event_folders: Vec::new() };
        let Some(hierarchy) = &layout.hierarchy else { return Ok(opener) };
        let folder = |cgroup: &Cgroup| match hierarchy.open(cgroup) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            outcome => outcome
                .map(Some)
                .map_err(|error| Error::io(format_args!("cannot open the cgroup {}", cgroup.name), error)),
        };
        opener.cgroup_folders = layout.cgroups.iter().map(folder).collect::<Result<_>>()?;
        for spec in &layout.events {
            let own = spec.cgroup.as_ref().map(|name| folder(&hierarchy.named(name)?)).transpose()?;
            opener.event_folders.push(own.flatten());
        }
        Ok(opener)
    }

    /// Appends the counters of one place. Those of a thread that has exited stay closed.
    fn open_at(&self, place: &Place, counters: &mut Vec<Counter>) -> Result<()> {
        let events = &self.layout.events;
        for cgroup in 0..self.layout.cgroup_count() {
            let start = counters.len();
            counters.resize_with(start + events.len(), Counter::default);
            let row = &mut counters[start..];
            if self.cgroup_folders.get(cgroup).is_some_and(Option::is_none) {
                continue;
            }
            for group in self.layout.groups_at(place) {
                for event in group.iter().copied() {
                    let folder =
                        self.cgroup_folders.get(cgroup).or(self.event_folders.get(event)).and_then(Option::as_ref);
                    if folder.is_none() && events[event].cgroup.is_some() {
                        break;
                    }
                    let (subject, cpu) = match place {
                        Place::Cpu(cpu) => {
                            (folder.map_or(Subject::Everyone, |folder| Subject::Cgroup(folder.as_fd())), Some(cpu.0))
                        }
                        Place::Thread { tid: Tid(tid), .. } => (Subject::Thread(*tid), None),
                    };
                    let descriptor =
                        match open(&events[event], subject, cpu, row[group[0]].descriptor.as_ref().map(AsFd::as_fd)) {
                            Ok(descriptor) => descriptor,
                            Err(Errno::SRCH) => break,
                            Err(error) => {
                                return Err(diagnosis::refusal("count", &events[event], error, subject, self.catalog));
                            }
                        };
                    set_ftrace_filter(&events[event], &descriptor)?;
                    let has_id = events[event].attr.read_format.contains(ReadFormat::ID);
                    row[event].id = if has_id { sys::event_id(descriptor.as_fd()).unwrap_or(0) } else { 0 };
                    row[event].descriptor = Some(descriptor);
                }
            }
        }
        Ok(())
    }
}

impl Counters {
    /// Whole groups are open before anything can fork with a part of one.
    pub fn open(config: &Config, catalog: &Catalog, workload: Option<u32>, notify: Notify) -> Result<Self> {
        let mut layout = Layout::plan(config, catalog, workload)?;
        if config.cgroups.is_some() && !config.is_controlled {
            layout.group_software_events();
        }
        Self::open_layout(layout, config, catalog, notify)
    }

    pub(super) fn open_layout(mut layout: Layout, config: &Config, catalog: &Catalog, notify: Notify) -> Result<Self> {
        let _held = layout.negotiate(config, catalog, notify)?;
        let alternative = if layout.cgroups.len() > 1 {
            "add `--bpf-counters`, which needs one set of events for all cgroups; or "
        } else {
            ""
        };
        diagnosis::check_descriptors(
            layout.events_for_each_cgroup() * layout.cgroup_count() + layout.cgroups.len(),
            alternative,
        )?;
        let opener = Opener::new(&layout, catalog)?;
        let row_length = layout.cgroup_count() * layout.events.len();
        let (mut counters, mut places) = (Vec::with_capacity(layout.places.len() * row_length), layout.places.clone());
        let mut done = 0;
        if let (Target::Processes(pids), true) = (&config.target, config.inherits) {
            let opened = attach::to_processes(pids, &catalog.machine.online_cpus(), |tid| {
                let (place, mut row) = (thread_place(tid), Vec::new());
                opener.open_at(&place, &mut row).map(|()| Some((place, row)))
            })?;
            let (threads, rows): (Vec<Place>, Vec<Vec<Counter>>) = opened.into_iter().map(|(_, opened)| opened).unzip();
            counters.extend(rows.into_iter().flatten());
            done = threads.len();
            places =
                threads.into_iter().chain(places.into_iter().filter(|place| matches!(place, Place::Cpu(_)))).collect();
        }
        let tour = Tour::new(row_length);
        for place in &places[done..] {
            if let Place::Cpu(cpu) = place {
                tour.visit((*cpu).0);
            }
            opener.open_at(place, &mut counters)?;
        }
        layout.places = places;
        Ok(Self {
            switches: vec![None; layout.events.len()],
            layout,
            counters,
            unread: Vec::new(),
            buffer: vec![0; LONGEST_READ].into(),
            has_warned: false,
        })
    }

    /// Calls `each` with every open group, CPU by CPU: its leader's slot, its events, and the counters of its row.
    fn for_each_group(layout: &Layout, counters: &mut [Counter], mut each: impl FnMut(Slot, &[usize], &mut [Counter])) {
        let tour = Tour::new(layout.groups.len() * layout.cgroup_count());
        let mut rows = counters.chunks_mut(layout.events.len().max(1));
        for (place_index, place) in layout.places.iter().enumerate() {
            if let Place::Cpu(cpu) = place {
                tour.visit((*cpu).0);
            }
            for (cgroup, row) in (0..layout.cgroup_count()).zip(&mut rows) {
                for group in &layout.groups {
                    if row[group[0]].descriptor.is_some() {
                        each(Slot { place: place_index, cgroup, event: group[0] }, group, row);
                    }
                }
            }
        }
    }

    /// The counters of a place, by cgroup and event.
    pub(super) fn row_of(&self, place: usize) -> &[Counter] {
        let length = self.layout.cgroup_count() * self.layout.events.len();
        &self.counters[place * length..][..length]
    }

    /// Gives a CPU new counters, which are off, and gives its place.
    pub(super) fn replace_on_cpu(&mut self, cpu: u32, catalog: &Catalog) -> Result<usize> {
        let (place, mut new) = (Place::Cpu(Cpu(cpu)), Vec::new());
        Opener::new(&self.layout, catalog)?.open_at(&place, &mut new)?;
        let Some(index) = self.layout.places.iter().position(|own| *own == place) else {
            self.layout.places.push(place);
            self.counters.append(&mut new);
            return Ok(self.layout.places.len() - 1);
        };
        let events = self.layout.events.len();
        let old = &mut self.counters[index * new.len()..][..new.len()];
        for (cgroup, (old, new)) in old.chunks_mut(events).zip(new.chunks_mut(events)).enumerate() {
            // What counts for a whole socket was moved to another CPU by the kernel, and has gone on.
            for group in self.layout.groups.iter().filter(|group| !self.layout.events[group[0]].is_uncore) {
                let keep = |event, count| self.unread.push((Slot { place: index, cgroup, event }, count));
                _ = read_group(&self.layout, group, old, &mut self.buffer, keep);
                for event in group {
                    std::mem::swap(&mut old[*event], &mut new[*event]);
                }
            }
        }
        Ok(index)
    }

    /// Tells the counters of a place what their events were last told.
    pub(super) fn catch_up(&self, place: usize) {
        for row in self.row_of(place).chunks(self.layout.events.len().max(1)) {
            for leader in self.layout.groups.iter().map(|group| group[0]) {
                if let (Some(descriptor), Some(true)) = (&row[leader].descriptor, self.switches[leader]) {
                    _ = sys::event_ioctl(descriptor.as_fd(), Request::Enable);
                }
            }
        }
    }

    pub(super) fn switch_where(&mut self, on: bool, is_chosen: impl Fn(&EventSpec) -> bool) {
        let told = self.switches.iter_mut().zip(&self.layout.events).filter(|(_, spec)| is_chosen(spec));
        told.for_each(|(switch, _)| *switch = Some(on));
        self.send_switches(is_chosen);
    }

    fn send_switches(&mut self, is_chosen: impl Fn(&EventSpec) -> bool) {
        Self::for_each_group(&self.layout, &mut self.counters, |leader, _, row| {
            if let Some((descriptor, on)) = row[leader.event].descriptor.as_ref().zip(self.switches[leader.event])
                && is_chosen(&self.layout.events[leader.event])
            {
                _ = sys::event_ioctl(descriptor.as_fd(), if on { Request::Enable } else { Request::Disable });
            }
        });
    }
}

/// A child that is forking or exiting has, for a moment, only a part of the group, and the kernel says ECHILD.
fn read_patiently(mut read: impl FnMut() -> Result<usize, Errno>) -> Result<usize, Errno> {
    const MOST_TRIES: u64 = 200;
    for tries in 1..MOST_TRIES {
        match read() {
            Err(Errno::CHILD | Errno::INTR) => std::thread::sleep(std::time::Duration::from_micros(10 * tries)),
            outcome => return outcome,
        }
    }
    read()
}

/// Hands out a group's values by id, as differences from the last read. Gives how many there were.
fn distribute(
    bytes: &[u8],
    format: ReadFormat,
    group: &[usize],
    row: &mut [Counter],
    mut each: impl FnMut(usize, Count),
) -> usize {
    // A pinned event that found no place on the PMU reads as nothing.
    let Some(reading) = Reading::parse(format, &mut Cursor::new(bytes)) else { return 0 };
    for value in reading.values() {
        if let Some(event) = group.iter().copied().find(|event| row[*event].id == value.id) {
            let count = Count { value: value.value, enabled: reading.enabled, running: reading.running };
            each(event, count.since(std::mem::replace(&mut row[event].last, count)));
        }
    }
    reading.values().count()
}

/// Reads a group through its leader. When a CPU goes offline the kernel dissolves its groups, and then the members are
/// read one by one.
fn read_group(
    layout: &Layout,
    group: &[usize],
    row: &mut [Counter],
    buffer: &mut [u8],
    mut each: impl FnMut(usize, Count),
) -> Result<(), Errno> {
    for (position, event) in group.iter().enumerate() {
        let Some(descriptor) = &row[*event].descriptor else { continue };
        let length = read_patiently(|| rustix::io::read(descriptor, &mut *buffer))?;
        let values = distribute(&buffer[..length], layout.events[*event].attr.read_format, group, row, &mut each);
        if position == 0 && (values == 0 || values == group.len()) {
            break;
        }
    }
    Ok(())
}

impl Source for Counters {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn start(&mut self) -> Result<()> {
        self.switch_where(true, |spec| !spec.attr.has(AttrFlags::ENABLE_ON_EXEC));
        let Layout { groups, events, .. } = &self.layout;
        if groups.iter().any(|group| !events[group[0]].attr.has(AttrFlags::DISABLED)) {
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
        Ok(event.is_none_or(|name| self.layout.groups.iter().any(|group| self.layout.events[group[0]].name == name)))
    }

    fn read(&mut self, each: &mut dyn FnMut(Slot, Count), notify: Notify) -> Result<()> {
        for (slot, count) in self.unread.drain(..) {
            each(slot, count);
        }
        Self::for_each_group(&self.layout, &mut self.counters, |leader, group, row| {
            let pass_on = |event, count| each(Slot { event, ..leader }, count);
            if let Err(error) = read_group(&self.layout, group, row, &mut self.buffer, pass_on)
                && !std::mem::replace(&mut self.has_warned, true)
            {
                let name = &self.layout.events[leader.event].name;
                notify(Notice::Warning(format!(
                    "cannot read `{name}`, so its counts are incomplete until it can be: {error}"
                )));
            }
        });
        Ok(())
    }

    fn open_on_cpu(&mut self, cpu: u32, catalog: &Catalog) -> Result<()> {
        let place = self.replace_on_cpu(cpu, catalog)?;
        self.catch_up(place);
        Ok(())
    }
}

impl Drop for Counters {
    /// Closing too is cheaper on an event's own CPU. Members go first, or each would become a group of its own.
    fn drop(&mut self) {
        Self::for_each_group(&self.layout, &mut self.counters, |_, group, row| {
            group.iter().rev().for_each(|event| row[*event].descriptor = None)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_format::bytes::Put;

    #[test]
    fn a_multiplexed_group_is_handed_out_by_id_and_scaled_by_interval() {
        let format =
            ReadFormat::GROUP | ReadFormat::ID | ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        let mut row = [7, 9].map(|id| Counter { id, ..Counter::default() });
        let mut read = |words: &[u64]| {
            let mut scaled = [None; 2];
            distribute(Vec::new().put_words(words), format, &[0, 1], &mut row, |event, count| {
                scaled[event] = Some(count.scaled())
            });
            scaled
        };
        assert_eq!(read(&[2, 100, 100, 50, 9, 10, 7]), [Some(10), Some(50)]);
        assert_eq!(read(&[2, 200, 125, 60, 9, 13, 7]), [Some(12), Some(40)]);
        assert_eq!(read(&[2, 300, 125, 60, 9, 13, 7]), [Some(0), Some(0)]);
        assert_eq!(read(&[]), [None, None]);
    }

    #[test]
    fn echild_is_retried_but_not_for_ever() {
        let mut outcomes = [Err(Errno::CHILD), Err(Errno::CHILD), Ok(8)].into_iter();
        assert_eq!(read_patiently(|| outcomes.next().unwrap()), Ok(8));
        assert_eq!(read_patiently(|| Err(Errno::CHILD)), Err(Errno::CHILD));
    }
}
