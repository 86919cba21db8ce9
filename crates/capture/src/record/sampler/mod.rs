//! Open sampling events with their rings.

mod cpus;

use super::filters::Filters;
use super::opening::{Descriptor, Opener, Sites, is_tracker};
use super::rings::Rings;
use super::synthesize::Synthesizer;
use super::{Config, strays};
use crate::driver::Driver;
use crate::hotplug::Watcher;
use crate::sys::{self, Request};
use crate::target::{Target, all_processes, process_of};
use crate::{Notice, Notify, header};
use cpus::{Lineage, found_lineages, note_readings};
use foldhash::{HashMap, HashSet};
use oxperf_base::{Cpu, Machine, Nanos, Pid, Result, Tid};
use oxperf_events::{Catalog, EventGroup, EventSpec};
use oxperf_format::attr::{AttrFlags, ReadFormat, SampleType, software};
use oxperf_format::bytes::{Cursor, Put};
use oxperf_format::features::feature;
use oxperf_format::metadata::{Metadata, SnapshotLimit};
use oxperf_format::record::{Record, kind, misc};
use oxperf_format::sample::{Origin, ReadValue, Reading};
use oxperf_format::sideband::Sideband;
use std::os::fd::AsFd;

pub struct Sampler {
    pub metadata: Metadata,
    pub groups: Vec<EventGroup>,
    descriptors: Vec<Descriptor>,
    /// What each event was last told, if anything.
    switches: Vec<Option<bool>>,
    rings: Rings,
    /// After the events, so that those are closed first.
    filters: Filters,
    sites: Sites,
    /// By event and CPU.
    lineages: HashMap<(usize, u32), Lineage>,
    /// By id: the last value that a group's sample has read. Kept only if there are such samples on whole CPUs.
    last_readings: Option<HashMap<u64, u64>>,
    /// There while any event is for whole CPUs.
    cpus: Option<Watcher>,
    machine: Machine,
    target: Target,
    /// The observed processes that are alive. Not kept for whole CPUs.
    processes: HashSet<u32>,
    has_snapshots: bool,
    /// The samples that were filled in for another recording, and of whose thread nothing else has told.
    doubtful_samples: u64,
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
        let (machine, all_cpus) = (catalog.machine.clone(), catalog.machine.all_cpus());
        // From before the events are opened, so that no change falls between.
        let watch = |chosen: &[u32]| Watcher::new(&machine, &all_cpus, chosen);
        let mut cpus = if let Target::Cpus(chosen) = &config.target { Some(watch(chosen)) } else { None };
        let mut opener = Opener::new(catalog, config)?;
        groups = opener.negotiate(groups, notify)?;
        let filters = Filters::install(&mut groups, config, catalog, workload, notify)?;
        let mut ids = vec![Vec::new(); groups.iter().map(|group| group.members.len()).sum()];
        let of_cpus: Vec<usize> = (0..ids.len()).filter(|event| opener.sites.is_of_cpus(*event, &filters)).collect();
        if cpus.is_none() && !of_cpus.is_empty() {
            cpus = Some(watch(&all_cpus));
        }
        let mut descriptors = opener.open_all(&groups, &filters, workload)?;
        for descriptor in &descriptors {
            ids[descriptor.event].push(descriptor.id);
        }
        let offline: Vec<u32> =
            all_cpus.iter().copied().filter(|cpu| opener.online.binary_search(cpu).is_err()).collect();
        let lineages = found_lineages(&descriptors, &of_cpus, &offline, &mut ids);
        let mut metadata = header::describe(catalog, &groups, |event| std::mem::take(&mut ids[event]))?;
        if !config.branch_filter.is_empty() {
            metadata.features.replace(feature::BRANCH_STACK);
        }
        config.clock.inspect(|clock| describe_clock(*clock, &mut metadata));
        let processes = match &config.target {
            Target::Processes(ids) | Target::Threads(ids) => ids.iter().filter_map(|id| process_of(*id)).collect(),
            Target::CallingThread => [std::process::id()].into_iter().collect(),
            Target::Workload | Target::Cpus(_) => HashSet::default(),
        };
        let has_snapshots = metadata.events().iter().any(|event| event.attr.samples(SampleType::STACK_USER));
        let is_offline = |descriptor: &mut Descriptor| offline.binary_search(&descriptor.cpu).is_ok();
        let mut for_later: Vec<Descriptor> = descriptors.extract_if(.., is_offline).collect();
        let pages = config.ring_pages.unwrap_or_else(|| config.default_ring_pages(opener.online.len()));
        let mut rings = Rings::map(&descriptors, &metadata, pages, config.ring_pages.is_some())?;
        notify(Notice::Detail(rings.describe()));
        // They get what memory is left. If that is none and their CPU does come, the end of the run says so.
        _ = rings.add(&for_later, &metadata);
        descriptors.append(&mut for_later);
        let reads_groups = |event: &usize| metadata.events()[*event].attr.read_format.contains(ReadFormat::GROUP);
        Ok(Self {
            last_readings: of_cpus.iter().any(reads_groups).then(HashMap::default),
            switches: vec![None; metadata.events().len()],
            metadata,
            groups,
            descriptors,
            rings,
            filters,
            sites: opener.sites,
            lineages,
            cpus,
            machine,
            target: config.target.clone(),
            processes,
            has_snapshots,
            doubtful_samples: 0,
            lost: 0,
            last_time: 0,
        })
    }

    pub fn specs(&self) -> impl Iterator<Item = &EventSpec> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    /// Whether the kernel is left out although the user had not asked for that.
    pub fn lacks_kernel(&self) -> bool {
        self.specs().any(crate::open::lost_kernel)
    }

    /// Makes the driver wake for the rings, and for CPUs that come and go.
    pub fn watch(&mut self, driver: &mut Driver) -> Result<()> {
        if self.cpus.is_some() {
            driver.watch_cpus()?;
        }
        self.rings.watch(driver)
    }

    /// To be called when the watched event of a ring has hung up.
    pub fn watch_next(&mut self, ring: usize, driver: &mut Driver) -> Result<()> {
        self.rings.watch_next(ring, driver)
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
        self.send_switches(&self.specs().map(|spec| spec.attr.has(AttrFlags::INHERIT)).collect::<Vec<_>>());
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
        let starts_now = |spec: &EventSpec| !spec.attr.has(AttrFlags::ENABLE_ON_EXEC);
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

    fn synthesizer<'a>(&'a self, out: &'a mut Vec<u8>) -> Synthesizer<'a> {
        let tracking_flags =
            self.specs().map(|spec| spec.attr.flags).find(|flags| flags.contains(AttrFlags::MMAP)).unwrap_or_default();
        Synthesizer { out, attr: &self.metadata.events()[0].attr, tracking_flags, time: 0 }
    }

    pub(super) fn describe_existing(&self, held_workload: Option<u32>, out: &mut Vec<u8>) {
        let mut synthesizer = self.synthesizer(out);
        if self.specs().any(|spec| !spec.attr.has(AttrFlags::EXCLUDE_KERNEL)) {
            synthesizer.kernel(&self.machine);
        }
        if synthesizer.tracking_flags.contains(AttrFlags::CGROUP) {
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
        let Self { rings, metadata, filters, .. } = self;
        let has_relays = filters.has_relays();
        let is_switch_sample = |bytes: &[u8]| {
            let sample = Record::first(bytes).filter(|record| record.kind == kind::SAMPLE);
            let event = sample.and_then(|sample| metadata.identify(sample));
            event.is_some_and(|(event, _)| metadata.event(event).attr.is_software(software::CONTEXT_SWITCHES))
        };
        for ring in 0..rings.count() {
            let (mut last_start, mut was_stray) = (None, false);
            rings.drain(ring, dumps, metadata, |record, is_stray| {
                let (previous, follows_stray) =
                    (last_start.replace(out.len()), std::mem::replace(&mut was_stray, is_stray));
                if record.kind == kind::SAMPLE {
                    self.doubtful_samples += u64::from(is_stray);
                    if let Some(readings) = &mut self.last_readings {
                        note_readings(record, metadata, readings);
                    }
                    let event = has_relays.then(|| metadata.identify(record)).flatten().map(|(event, _)| event.index());
                    match event.filter(|event| filters.is_relayed(*event)) {
                        Some(event) => {
                            let restored = filters.restore(event, &metadata.events()[event].attr, record);
                            if let Some(record) = restored.as_deref().and_then(Record::first) {
                                metadata.append_trimmed(record, limit, out);
                            }
                        }
                        None if self.has_snapshots => metadata.append_trimmed(record, limit, out),
                        None => _ = out.put(record.bytes),
                    }
                    return;
                }
                match Sideband::parse(record) {
                    Some(Sideband::Lost { count, .. }) => self.lost += count,
                    Some(Sideband::Fork(child)) if !self.target.is_cpus() && child.pid.0 == child.tid.0 => {
                        self.processes.insert(child.pid.0);
                    }
                    Some(Sideband::Switch { is_out: true, .. }) => {
                        if let Some(start) = previous.filter(|start| is_switch_sample(&out[*start..]))
                            && let Some((_, switch)) = metadata.identify(record)
                        {
                            strays::align_with_switch(&mut out[start..], switch);
                            self.doubtful_samples -= u64::from(follows_stray);
                        }
                    }
                    Some(Sideband::Exit(task)) if task.pid.0 == task.tid.0 => _ = self.processes.remove(&task.pid.0),
                    _ => {}
                }
                out.put(record.bytes);
            });
            let last = last_start.and_then(|start| metadata.identify(Record::first(&out[start..])?));
            self.last_time = self.last_time.max(last.map_or(0, |(_, origin)| origin.time.0));
        }
    }

    /// Says what has made the recording less than it should be, other than lost samples.
    pub fn warn(&self, notify: Notify) {
        for warning in self.filters.warnings(&self.metadata) {
            notify(Notice::Warning(warning));
        }
        let is_missed = |cpu: &u32| !self.rings.covers(*cpu) && self.specs().any(|spec| spec.counts_on(*cpu));
        for cpu in self.machine.online_cpus().into_iter().filter(|cpu| !self.target.is_cpus() && is_missed(cpu)) {
            notify(Notice::Warning(format!(
                "CPU {cpu} came online, but its events could not be opened beforehand, so it was not sampled\n\
                 help: record again, or with `-a`"
            )));
        }
        if self.doubtful_samples > 0 {
            notify(Notice::Note(format!(
                "the kernel filled in {} samples for another recording of the same software event. They have our event \
                 and our clock again, but that one's limits on stacks, and the thread ids of its pid namespace",
                self.doubtful_samples
            )));
        }
    }

    /// Appends the counts of the samples that filters have dropped, and gives their total.
    pub fn account_for_filters(&self, out: &mut Vec<u8>) -> u64 {
        let mut total = 0;
        for (event, count) in self.filters.dropped().filter(|(_, count)| *count > 0) {
            let event = &self.metadata.events()[event];
            let origin = Origin {
                pid: Pid(0),
                tid: Tid(0),
                time: Nanos(self.last_time),
                id: event.ids.first().copied().unwrap_or(0),
                cpu: Cpu(0),
            };
            Sideband::LostSamples { count, filtered: true }.append(misc::USER, &event.attr, origin, out);
            total += count;
        }
        total
    }

    /// Whether most of these losses are the rings'. Recent kernels also count the ticks that a timer was too late for.
    pub fn blames_rings_for(&self, lost: u64) -> bool {
        self.lost > lost / 2 || self.rings.were_left_full()
    }

    /// Appends the kernel's final counts of lost samples, and gives their total.
    pub fn account_for_losses(&self, out: &mut Vec<u8>) -> u64 {
        let mut total = 0;
        let mut append = |event: usize, id, cpu, count| {
            if count > 0 {
                let origin = Origin { pid: Pid(0), tid: Tid(0), time: Nanos(self.last_time), id, cpu: Cpu(cpu) };
                let attr = &self.metadata.events()[event].attr;
                Sideband::LostSamples { count, filtered: false }.append(misc::USER, attr, origin, out);
                total += count;
            }
        };
        for descriptor in &self.descriptors {
            let Descriptor { event, cpu, .. } = *descriptor;
            let lineage = self.lineages.get(&(event, cpu)).filter(|_| descriptor.is_of_cpu);
            let counts_losses = self.metadata.events()[event].attr.read_format.contains(ReadFormat::LOST);
            let lost = counts_losses.then(|| read(descriptor, &self.metadata)).flatten().map_or(0, |value| value.lost);
            match lineage {
                Some(lineage) => append(event, lineage.id, cpu, lineage.lost + lost),
                None => append(event, descriptor.id, cpu, lost),
            }
        }
        total.max(self.lost)
    }
}

/// What an event has counted and lost.
fn read(descriptor: &Descriptor, metadata: &Metadata) -> Option<ReadValue> {
    let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
    let (bytes, _) = rustix::io::read(&descriptor.handle, &mut buffer).ok()?;
    let reading = Reading::parse(metadata.events()[descriptor.event].attr.read_format, &mut Cursor::new(bytes))?;
    reading.values().find(|value| value.id == descriptor.id)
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
