//! Open sampling events with their rings.

mod cpus;
mod lookouts;
mod losses;
mod services;
mod setup;
mod switching;
#[cfg(test)]
mod tests;

use super::draining::{RingCopier, Seen};
use super::filters::Filters;
use super::opening::{Descriptor, Scopes};
use super::processes::ObservedProcesses;
use super::rings::Rings;
use super::synthesize::{Survey, Synthesizer};
use crate::host::Kernel;
use crate::hotplug::CpuWatcher;
use crate::open;
use crate::wait::Driver;
use foldhash::HashMap;
use oxperf_base::{Cpu, Machine, Nanos, Result};
use oxperf_events::{EventGroup, EventSpec};
use oxperf_format::attr::AttrFlags;
use oxperf_format::bytes::Cursor;
use oxperf_format::metadata::{Event, EventIndex, Metadata, SnapshotLimit};
use oxperf_format::sample::{ReadValue, Reading};
use std::os::fd::AsFd;

/// An event of a whole CPU as the header knows it, through all the times that the CPU comes online.
#[derive(Default)]
struct CpuEvent {
    id: u64,
    /// By the descriptors that have been closed.
    counted: u64,
    lost: u64,
}

/// The events of a recording, open and with their rings.
pub struct Sampler {
    kernel: Kernel,
    machine: Machine,
    groups: Vec<EventGroup>,
    /// Only the events and their ids.
    metadata: Metadata,
    descriptors: Vec<Descriptor>,
    /// What each event was last told, if anything.
    switches: Vec<Option<bool>>,
    rings: Rings,
    /// After the events, so that those are closed first.
    filters: Filters,
    scopes: Scopes,
    cpu_events: HashMap<(EventIndex, Cpu), CpuEvent>,
    /// There while any event is for whole CPUs.
    cpus: Option<CpuWatcher>,
    has_snapshots: bool,
    seen: Seen,
}

fn specs_of(groups: &[EventGroup]) -> impl Iterator<Item = &EventSpec> {
    groups.iter().flat_map(|group| &group.members)
}

impl Sampler {
    /// As the kernel has taken them, with the one that tracks processes.
    pub fn groups(&self) -> &[EventGroup] {
        &self.groups
    }

    /// The same, with the ids that their records carry.
    pub fn events(&self) -> &[Event] {
        self.metadata.events()
    }

    /// How many rings there are, and how large.
    pub fn describe_rings(&self) -> String {
        self.rings.describe()
    }

    /// The bytes that each ring holds.
    pub fn ring_size(&self) -> u64 {
        self.rings.size()
    }

    /// Whether the kernel is left out although the user had not asked for that.
    pub fn lacks_kernel(&self) -> bool {
        specs_of(&self.groups).any(open::lacks_kernel)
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

    fn tracks(&self, flag: AttrFlags) -> bool {
        specs_of(&self.groups).any(|spec| spec.attr.flags.contains(AttrFlags::MMAP | flag))
    }

    fn synthesizer<'a>(&'a self, out: &'a mut Vec<u8>) -> Synthesizer<'a> {
        Synthesizer {
            machine: &self.machine,
            out,
            attr: &self.metadata.event(EventIndex::FIRST).attr,
            maps_data: self.tracks(AttrFlags::MMAP_DATA),
            time: Nanos::ZERO,
        }
    }

    /// Appends the records that a file needs to start with: the kernel's code, and the observed processes as they are.
    pub fn describe_existing(&mut self, out: &mut Vec<u8>) {
        self.survey().take(out);
    }

    /// The same, for another thread to do.
    pub fn survey(&mut self) -> Survey {
        Survey {
            machine: self.machine.clone(),
            attr: self.metadata.event(EventIndex::FIRST).attr,
            maps_data: self.tracks(AttrFlags::MMAP_DATA),
            has_kernel: specs_of(&self.groups).any(|spec| !spec.attr.has(AttrFlags::EXCLUDE_KERNEL)),
            has_cgroups: self.tracks(AttrFlags::CGROUP),
            pids: self.seen.processes.as_mut().map(ObservedProcesses::current),
        }
    }

    /// Appends what the rings hold, with no more of each snapshot than `limit` gives. Overwriting rings are read only
    /// if `dumps`.
    pub fn drain(&mut self, dumps: bool, limit: SnapshotLimit, out: &mut Vec<u8>) {
        let limit = self.has_snapshots.then_some(limit);
        for ring in 0..self.rings.count() {
            let mut copier = RingCopier::new(&self.metadata, &mut self.filters, limit, &mut self.seen, out);
            copier.keeps_only_samples = self.rings.is_spare(ring);
            self.rings.drain(ring, dumps, &self.metadata, |record, provenance| copier.copy(record, provenance));
            copier.finish();
        }
    }

    /// What an event has counted and lost.
    fn read(&self, descriptor: &Descriptor) -> Option<ReadValue> {
        // A value, an id and its losses for each member, after their number and two times.
        let mut buffer = vec![0; size_of::<u64>() * (3 + 3 * self.metadata.events().len())];
        let length = self.kernel.read(descriptor.handle.as_fd(), &mut buffer).ok()?;
        let format = self.metadata.event(descriptor.event).attr.read_format;
        let reading = Reading::parse(format, &mut Cursor::new(&buffer[..length]))?;
        reading.values().find(|value| value.id == descriptor.id)
    }
}
