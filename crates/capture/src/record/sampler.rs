//! Open sampling events with their rings.

use super::Config;
use super::filters::Filters;
use super::opening::{Descriptor, Opener, is_tracker};
use super::synthesize::Synthesizer;
use crate::driver::Driver;
use crate::ring::Ring;
use crate::sys::{self, Request};
use crate::target::{Target, all_processes, process_of};
use crate::{Notice, Notify, header};
use foldhash::{HashMap, HashSet};
use oxperf_events::{Catalog, EventGroup, EventSpec, Machine};
use oxperf_format::attr::pmu_type;
use oxperf_format::attr::{flag, read_format, sample_type};
use oxperf_format::bytes::{Cursor, Put};
use oxperf_format::features::feature;
use oxperf_format::metadata::{Event, Metadata, SnapshotLimit};
use oxperf_format::record::HEADER_SIZE;
use oxperf_format::record::{Record, kind, misc};
use oxperf_format::sample::{Origin, Reading};
use oxperf_format::sideband::Sideband;
use oxperf_format::{Error, Result};
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

struct SharedRing {
    ring: Ring,
    /// The events that write to it and have not been watched yet. The kernel wakes all of them for each wake-up of
    /// the ring, so we watch one at a time, and the next when that one hangs up.
    unwatched: Vec<Arc<OwnedFd>>,
    /// The id that all its samples must have.
    sole_id: Option<u64>,
}

pub struct Sampler {
    pub metadata: Metadata,
    pub groups: Vec<EventGroup>,
    descriptors: Vec<Descriptor>,
    /// What each event was last told, if anything.
    switches: Vec<Option<bool>>,
    rings: Vec<SharedRing>,
    /// After the events, so that those are closed first.
    filters: Filters,
    machine: Machine,
    target: Target,
    /// The observed processes that are alive. Not kept for whole CPUs.
    processes: HashSet<u32>,
    has_snapshots: bool,
    /// As the kernel has reported them in the rings.
    lost: u64,
    last_time: u64,
}

impl Sampler {
    /// The events start out disabled. `workload` is the pid of a command that is still held.
    pub fn open(config: &Config, catalog: &Catalog, workload: Option<u32>, notify: Notify) -> Result<Self> {
        config.target.check()?;
        let mut groups = config.complete(&catalog.machine, notify)?;
        for spec in groups.iter().flat_map(|group| &group.members) {
            let fields = oxperf_format::naming::describe(&spec.attr)
                .into_iter()
                .map(|(name, value)| format!("\n  {name:<32} {value}"));
            notify(Notice::Detail(format!("perf_event_attr of {}:{}", spec.name, fields.collect::<String>())));
        }
        let mut opener = Opener::new(catalog, config)?;
        groups = opener.negotiate(groups, notify)?;
        let filters = Filters::install(&mut groups, config, catalog, workload, notify)?;
        let descriptors = opener.open_all(&groups, &filters, workload)?;
        let mut ids = vec![Vec::new(); groups.iter().map(|group| group.members.len()).sum()];
        descriptors
            .iter()
            .for_each(|descriptor| ids[descriptor.event].extend(sys::event_id(descriptor.handle.as_fd())));
        let mut metadata = header::describe(catalog, &groups, |event| std::mem::take(&mut ids[event]))?;
        if config.branch_filter != 0 {
            metadata.features.replace(feature::BRANCH_STACK);
        }
        config.clock.inspect(|clock| describe_clock(*clock, &mut metadata));
        let processes = match &config.target {
            Target::Processes(ids) | Target::Threads(ids) => ids.iter().filter_map(|id| process_of(*id)).collect(),
            Target::CallingThread => [std::process::id()].into_iter().collect(),
            Target::Workload | Target::Cpus(_) => HashSet::default(),
        };
        let has_snapshots = metadata.events().iter().any(|event| event.attr.samples(sample_type::STACK_USER));
        let (machine, target) = (catalog.machine.clone(), config.target.clone());
        let mut sampler = Self {
            switches: vec![None; groups.iter().map(|group| group.members.len()).sum()],
            metadata,
            groups,
            descriptors,
            rings: Vec::new(),
            filters,
            machine,
            target,
            processes,
            has_snapshots,
            lost: 0,
            last_time: 0,
        };
        sampler.map_rings(config, notify)?;
        Ok(sampler)
    }

    pub fn specs(&self) -> impl Iterator<Item = &EventSpec> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    /// Whether the kernel is left out although the user had not asked for that.
    pub fn lacks_kernel(&self) -> bool {
        self.specs().any(crate::open::lost_kernel)
    }

    fn map_rings(&mut self, config: &Config, notify: Notify) -> Result<()> {
        let wanted = config.ring_pages.unwrap_or_else(|| config.default_ring_pages(self.machine.online_cpus().len()));
        let size = |pages: usize| format!("{}K", pages * rustix::param::page_size() / 1024);
        let cure = "or raise `ulimit -l` or kernel.perf_event_mlock_kb";
        for pages in (0..=wanted.ilog2()).rev().map(|power| 1 << power) {
            match self.try_rings(pages) {
                Ok(_) if pages < wanted && config.ring_pages.is_some() => {
                    return Err(Error::new(format!(
                        "rings of {} exceed the memory that this user may lock",
                        size(wanted)
                    ))
                    .help(format!("the largest that fits is `-m {}`; use that, {cure}", size(pages))));
                }
                Ok(rings) => {
                    notify(Notice::Detail(format!("{} rings of {}", rings.len(), size(pages))));
                    self.rings = rings;
                    return Ok(());
                }
                Err(Errno::PERM | Errno::NOMEM) => {}
                Err(error) => {
                    return Err(
                        Error::io("cannot map the rings for samples", error).help(crate::diagnosis::cure_for(error))
                    );
                }
            }
        }
        Err(Error::new("this user may lock no more memory, which rings need")
            .help(format!("stop other recordings, {cure}")))
    }

    fn try_rings(&self, pages: usize) -> Result<Vec<SharedRing>, Errno> {
        let (mut rings, mut indices, mut sharers) = (Vec::new(), HashMap::default(), Vec::new());
        let sole_ids = ids_of_twins(&self.metadata);
        for Descriptor { handle, event, cpu, .. } in &self.descriptors {
            let overwrites = self.metadata.events()[*event].attr.has(flag::WRITE_BACKWARD);
            // The event of a relayed tracepoint never hangs up, so watching it would keep the run alive.
            let watched = (!self.filters.is_written_by_program(*event)).then(|| handle.clone());
            let sole_id = sole_ids[*event];
            if let Some(index) = indices.get(&(*cpu, overwrites, sole_id)) {
                sharers.push((*index, handle, watched));
                continue;
            }
            match Ring::map(handle.clone(), pages, overwrites) {
                Ok(ring) => rings.push(SharedRing { ring, unwatched: Vec::from_iter(watched), sole_id }),
                // Its thread has exited.
                Err(Errno::NODEV) => continue,
                Err(error) => return Err(error),
            }
            indices.insert((*cpu, overwrites, sole_id), rings.len() - 1);
        }
        for (index, handle, watched) in sharers {
            let shared: &mut SharedRing = &mut rings[index];
            shared
                .ring
                .share(handle)
                .map(|()| shared.unwatched.extend(watched))
                .or_else(|error| if error == Errno::NODEV { Ok(()) } else { Err(error) })?;
        }
        Ok(rings)
    }

    /// Makes the driver wake for each ring, until all events of all rings have hung up.
    pub fn watch(&mut self, driver: &mut Driver) -> Result<()> {
        (0..self.rings.len()).try_for_each(|ring| self.watch_next(ring, driver))
    }

    /// To be called when the watched event of a ring has hung up.
    pub fn watch_next(&mut self, ring: usize, driver: &mut Driver) -> Result<()> {
        let shared = &mut self.rings[ring];
        shared
            .unwatched
            .pop()
            .filter(|_| !shared.ring.overwrites())
            .map_or(Ok(()), |handle| driver.watch_ring(handle, ring))
    }

    fn switch_where(&mut self, on: bool, is_chosen: impl Fn(&EventSpec) -> bool) -> bool {
        let chosen: Vec<bool> = self.specs().map(is_chosen).collect();
        let events = || (0..chosen.len()).filter(|event| chosen[*event]);
        events().for_each(|event| self.switches[event] = Some(on));
        events().filter(|_| !on).for_each(|event| self.filters.switch(event, false));
        self.send_switches(&chosen);
        events().filter(|_| on).for_each(|event| self.filters.switch(event, true));
        self.descriptors.iter().any(|descriptor| descriptor.is_leader && chosen[descriptor.event])
    }

    fn send_switches(&self, chosen: &[bool]) {
        for leader in self.descriptors.iter().filter(|descriptor| descriptor.is_leader && chosen[descriptor.event]) {
            if let Some(on) = self.switches[leader.event] {
                _ = sys::event_ioctl(leader.handle.as_fd(), if on { Request::Enable } else { Request::Disable });
            }
        }
    }

    /// Tells inherited events again what they were last told.
    pub fn repeat_switches(&self) {
        self.send_switches(&self.specs().map(|spec| spec.attr.has(flag::INHERIT)).collect::<Vec<_>>());
    }

    /// Whether tasks may have been born during [`Self::start`].
    pub(super) fn starts_among_forks(&self) -> bool {
        self.target.is_running_tasks()
    }

    /// Turns on or off the group that an event leads, or all groups. Processes stay tracked, so that code that is
    /// mapped meanwhile keeps its names. Says whether there is such an event.
    pub fn switch(&mut self, on: bool, event: Option<&str>) -> bool {
        self.switch_where(on, |spec| !is_tracker(spec) && event.is_none_or(|name| name == spec.name))
    }

    /// Enables what the workload's start will not, and appends the records of all that exists already.
    pub fn start(&mut self, is_enabled: bool, workload: Option<u32>, out: &mut Vec<u8>) {
        let starts_now = |spec: &EventSpec| !spec.attr.has(flag::ENABLE_ON_EXEC);
        let is_cpus = self.target.is_cpus();
        // Tracking starts before we look, so that nothing falls between. On whole CPUs sampling starts after, since
        // nothing drains the rings while we look.
        self.switch_where(true, |spec| starts_now(spec) && (is_tracker(spec) || (is_enabled && !is_cpus)));
        self.describe_existing(workload.filter(|_| self.target == Target::Workload), out);
        self.processes.extend(workload.filter(|_| self.target == Target::Workload));
        self.switch_where(true, |spec| starts_now(spec) && is_enabled && is_cpus);
    }

    pub fn stop(&mut self) {
        self.switch_where(false, |_| true);
    }

    pub(super) fn describe_existing(&self, held_workload: Option<u32>, out: &mut Vec<u8>) {
        let tracking_flags =
            self.specs().map(|spec| spec.attr.flags).find(|flags| flags & flag::MMAP != 0).unwrap_or(0);
        let mut synthesizer = Synthesizer { out, attr: &self.metadata.events()[0].attr, tracking_flags };
        if self.specs().any(|spec| !spec.attr.has(flag::EXCLUDE_KERNEL)) {
            synthesizer.kernel(&self.machine);
        }
        if tracking_flags & flag::CGROUP != 0 {
            synthesizer.cgroups(&self.machine);
        }
        held_workload.inspect(|pid| synthesizer.held_workload(*pid));
        let pids = if self.target.is_cpus() { all_processes() } else { self.processes.iter().copied().collect() };
        pids.into_iter().for_each(|pid| synthesizer.process(pid));
    }

    /// Appends what the rings hold. Overwriting rings are read only if `dumps`.
    pub fn drain(&mut self, dumps: bool, out: &mut Vec<u8>) {
        self.drain_trimmed(dumps, &|_| usize::MAX, out);
    }

    pub(super) fn drain_trimmed(&mut self, dumps: bool, limit: SnapshotLimit, out: &mut Vec<u8>) {
        let mut rings = std::mem::take(&mut self.rings);
        for shared in rings.iter_mut().filter(|shared| dumps || !shared.ring.overwrites()) {
            let (mut last_start, sole_id) = (None, shared.sole_id);
            shared.ring.drain(|record| {
                let start = *last_start.insert(out.len());
                self.take(record, limit, out);
                if let Some(id) = sole_id.filter(|_| record.kind == kind::SAMPLE) {
                    out[start + HEADER_SIZE..][..8].copy_from_slice(&id.to_ne_bytes());
                }
            });
            let last = last_start.and_then(|start| self.metadata.identify(Record::first(&out[start..])?));
            self.last_time = self.last_time.max(last.map_or(0, |(_, origin)| origin.time));
        }
        self.rings = rings;
    }

    #[inline]
    fn take(&mut self, record: Record, limit: SnapshotLimit, out: &mut Vec<u8>) {
        if record.kind == kind::SAMPLE {
            let event =
                self.filters.has_relays().then(|| self.metadata.identify(record)).flatten().map(|(event, _)| event);
            return match event.filter(|event| self.filters.is_relayed(*event)) {
                Some(event) => {
                    let restored = self.filters.restore(event, &self.metadata.events()[event].attr, record);
                    restored
                        .as_deref()
                        .and_then(Record::first)
                        .into_iter()
                        .for_each(|record| self.metadata.append_trimmed(record, limit, out));
                }
                None if self.has_snapshots => self.metadata.append_trimmed(record, limit, out),
                None => _ = out.put(record.bytes),
            };
        }
        match Sideband::parse(record) {
            Some(Sideband::Lost { count, .. }) => self.lost += count,
            Some(Sideband::Fork(child)) if !self.target.is_cpus() && child.pid == child.tid => {
                _ = self.processes.insert(child.pid)
            }
            Some(Sideband::Exit(task)) if task.pid == task.tid => _ = self.processes.remove(&task.pid),
            _ => {}
        }
        out.put(record.bytes);
    }

    /// Appends the counts of the samples that filters have dropped, and gives their total.
    pub fn account_for_filters(&self, out: &mut Vec<u8>, notify: Notify) -> u64 {
        self.filters.warnings().into_iter().for_each(|warning| notify(Notice::Warning(warning)));
        let mut total = 0;
        for (event, count) in self.filters.dropped().filter(|(_, count)| *count > 0) {
            let event = &self.metadata.events()[event];
            let origin =
                Origin { pid: 0, tid: 0, time: self.last_time, id: event.ids.first().copied().unwrap_or(0), cpu: 0 };
            Sideband::LostSamples { count, filtered: true }.append(misc::USER, &event.attr, origin, out);
            total += count;
        }
        total
    }

    /// Whether most of these losses are the rings'. Recent kernels also count the ticks that a timer was too late for.
    pub fn blames_rings_for(&self, lost: u64) -> bool {
        self.lost > lost / 2 || self.rings.iter().any(|shared| shared.ring.was_left_full)
    }

    /// Appends the kernel's final counts of lost samples, and gives their total.
    pub fn account_for_losses(&self, out: &mut Vec<u8>) -> u64 {
        let (mut total, mut buffer) = (0, [0; 16 << 10]);
        for Descriptor { handle, event, cpu, .. } in &self.descriptors {
            let attr = &self.metadata.events()[*event].attr;
            let length = if attr.read_format & read_format::LOST != 0 {
                rustix::io::read(handle, &mut buffer).unwrap_or(0)
            } else {
                0
            };
            let values = Reading::parse(attr.read_format, &mut Cursor::new(&buffer[..length]))
                .into_iter()
                .flat_map(|reading| reading.values());
            for value in values.filter(|value| value.lost > 0 && Ok(value.id) == sys::event_id(handle.as_fd())) {
                let origin = Origin { pid: 0, tid: 0, time: self.last_time, id: value.id, cpu: *cpu };
                Sideband::LostSamples { count: value.lost, filtered: false }.append(misc::USER, attr, origin, out);
                total += value.lost;
            }
        }
        total.max(self.lost)
    }
}

/// Since Linux 6.3, all software events that one occurrence overflows write the id of the first of them. So an event
/// that is there twice gets rings of its own, and its samples get one of its ids.
fn ids_of_twins(metadata: &Metadata) -> Vec<Option<u64>> {
    let counts_occurrences = |event: &&Event| {
        event.attr.pmu_type == pmu_type::SOFTWARE && event.attr.sample_period != 0 && !event.attr.is_clock()
    };
    let software = || metadata.events().iter().filter(counts_occurrences);
    let has_twin = |event: &Event| {
        counts_occurrences(&event) && software().filter(|other| other.attr.config == event.attr.config).count() > 1
    };
    metadata.events().iter().map(|event| event.ids.first().copied().filter(|_| has_twin(event))).collect()
}

/// Ties the recording's clock to the time of day.
fn describe_clock(clock: i32, metadata: &mut Metadata) {
    use rustix::time::{ClockId, clock_getres, clock_gettime};
    let clocks = [ClockId::Realtime, ClockId::Monotonic, ClockId::MonotonicRaw, ClockId::Boottime];
    let Some(id) = clocks.into_iter().find(|id| *id as i32 == clock) else { return };
    let nanoseconds = |time: rustix::time::Timespec| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64;
    metadata.features.replace(feature::CLOCKID).put_u64(nanoseconds(clock_getres(id)));
    let times = [ClockId::Realtime, id].map(|id| nanoseconds(clock_gettime(id)));
    metadata.features.replace(feature::CLOCK_DATA).put_u32(1).put_u32(clock as u32).put_words(&times);
}
