//! The rings of a run: which events share one, and the records in them as the recording's header describes them.

use super::clocks::Clocks;
use super::config::SpareRing;
use super::opening::Descriptor;
use super::renaming::Aliases;
use super::strays::{self, SampleStart};
use crate::host::Kernel;
use crate::open::diagnosis;
use crate::ring::{Ring, RingPeeker};
use crate::wait::Driver;
use foldhash::{HashMap, HashSet};
use oxperf_base::{Cpu, Error, Nanos, Result};
use oxperf_format::attr::{AttrFlags, software};
use oxperf_format::metadata::{EventIndex, Metadata};
use oxperf_format::record::{Record, kind};
use rustix::io::Errno;
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// Events with the same key share a ring.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct RingKey {
    cpu: Cpu,
    overwrites: bool,
    /// An event whose samples can stray, if it has the ring to itself.
    reserved_for: Option<EventIndex>,
    spare: Option<SpareRing>,
}

struct SharedRing {
    ring: Ring,
    is_spare: bool,
    /// The events that write to it and have not been watched yet. The kernel wakes all of them for each wake-up of
    /// the ring, so we watch one at a time, and the next when that one hangs up.
    unwatched: Vec<Arc<OwnedFd>>,
    /// The header's ids of the events that write to it.
    ids: HashSet<u64>,
    /// The id for a sample that has none of those.
    id_of_strays: Option<u64>,
    last_drain: Nanos,
}

/// Whose a record was, as it came from the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Provenance {
    Ours,
    /// A sample that was filled in for another recording.
    Stray,
}

pub(super) struct Rings {
    kernel: Kernel,
    rings: Vec<SharedRing>,
    indices: HashMap<RingKey, usize>,
    /// How many of them the driver has been given.
    watched: usize,
    pages: usize,
    /// The one event whose samples can stray that shares the usual rings.
    straying_in_usual_rings: Option<EventIndex>,
    pub aliases: Aliases,
    clocks: Clocks,
}

fn size_of_pages(pages: usize) -> String {
    format!("{}K", pages * rustix::param::page_size() / 1024)
}

fn cannot_map(error: Errno) -> Error {
    Error::io("cannot map the rings for samples", error).help(diagnosis::cure_for(error))
}

impl Rings {
    fn empty(kernel: &Kernel, metadata: &Metadata, pages: usize) -> Self {
        let straying = metadata.indexed_events().filter(|(_, event)| strays::can_stray(&event.attr));
        // A switch's sample has to be beside the record of that switch.
        let first_choice = straying.min_by_key(|(_, event)| !event.attr.is_software(software::CONTEXT_SWITCHES));
        Self {
            kernel: kernel.clone(),
            rings: Vec::new(),
            indices: HashMap::default(),
            watched: 0,
            pages,
            straying_in_usual_rings: first_choice.map(|(index, _)| index),
            aliases: Aliases::default(),
            clocks: Clocks::new(kernel, &metadata.event(EventIndex::FIRST).attr),
        }
    }

    /// Maps rings of `wanted` pages, or unless the user `insists`, the largest that this user may lock.
    pub fn map(
        kernel: &Kernel,
        descriptors: &[Descriptor],
        metadata: &Metadata,
        wanted: usize,
        insists: bool,
    ) -> Result<Self> {
        let cure = "or raise `ulimit -l` or kernel.perf_event_mlock_kb";
        for pages in (0..=wanted.ilog2()).rev().map(|power| 1 << power) {
            let mut rings = Self::empty(kernel, metadata, pages);
            match rings.attach(descriptors, metadata, false) {
                Ok(()) if pages < wanted && insists => {
                    let cause = format!("rings of {} exceed the memory that this user may lock", size_of_pages(wanted));
                    let cure = format!("the largest that fits is `-m {}`; use that, {cure}", size_of_pages(pages));
                    return Err(Error::new(cause).help(cure));
                }
                Ok(()) => return Ok(rings),
                Err(error @ (Errno::PERM | Errno::NOMEM)) => {
                    log::debug!("cannot map rings of {}: {error}", size_of_pages(pages));
                }
                Err(error) => return Err(cannot_map(error)),
            }
        }
        Err(Error::new("this user may lock no more memory, which rings need")
            .help(format!("stop other recordings, {cure}")))
    }

    /// Gives further events their rings, which are as large as there is still room for.
    pub fn add(&mut self, descriptors: &[Descriptor], metadata: &Metadata) -> Result<()> {
        self.attach(descriptors, metadata, true).map_err(cannot_map)
    }

    fn key_of(&self, descriptor: &Descriptor, metadata: &Metadata) -> RingKey {
        let attr = &metadata.event(descriptor.event).attr;
        let needs_own_ring = descriptor.ring.is_none()
            && strays::can_stray(attr)
            && self.straying_in_usual_rings != Some(descriptor.event);
        RingKey {
            cpu: descriptor.cpu,
            overwrites: attr.has(AttrFlags::WRITE_BACKWARD),
            reserved_for: needs_own_ring.then_some(descriptor.event),
            spare: descriptor.ring,
        }
    }

    fn attach(&mut self, descriptors: &[Descriptor], metadata: &Metadata, may_shrink: bool) -> Result<(), Errno> {
        // Sharing cannot be undone, so it waits until every ring is there.
        let mut sharers = Vec::new();
        let mut outcome = Ok(());
        for descriptor in descriptors {
            let key = self.key_of(descriptor, metadata);
            if let Some(index) = self.indices.get(&key) {
                sharers.push((*index, descriptor));
                continue;
            }
            match self.map_one(descriptor, key, may_shrink) {
                Ok(index) => self.enrol(index, descriptor, metadata),
                // Its thread has exited.
                Err(Errno::NODEV) => {}
                // The rings that there are must still get all their events.
                Err(error) if may_shrink => outcome = Err(error),
                Err(error) => return Err(error),
            }
        }
        for (index, descriptor) in sharers {
            match self.rings[index].ring.share(&descriptor.handle) {
                Ok(()) => self.enrol(index, descriptor, metadata),
                Err(Errno::NODEV) => {}
                Err(error) => return Err(error),
            }
        }
        outcome
    }

    /// Gives the new ring's index.
    fn map_one(&mut self, descriptor: &Descriptor, key: RingKey, may_shrink: bool) -> Result<usize, Errno> {
        /// Holds a few snapshots.
        const FEWEST_SPARE_PAGES: usize = 64;
        let is_small = key.spare.is_some_and(|spare| spare.is_small);
        let mut pages = if is_small { (self.pages / 4).max(FEWEST_SPARE_PAGES).min(self.pages) } else { self.pages };
        let ring = loop {
            match Ring::map(&self.kernel, descriptor.handle.clone(), pages, key.overwrites) {
                Err(Errno::PERM | Errno::NOMEM) if may_shrink && pages > 1 => pages /= 2,
                outcome => break outcome?,
            }
        };
        let last_drain = self.clocks.begin_drain();
        self.indices.insert(key, self.rings.len());
        self.rings.push(SharedRing {
            ring,
            is_spare: key.spare.is_some(),
            unwatched: Vec::new(),
            ids: HashSet::default(),
            id_of_strays: None,
            last_drain,
        });
        Ok(self.rings.len() - 1)
    }

    fn enrol(&mut self, index: usize, descriptor: &Descriptor, metadata: &Metadata) {
        let shared = &mut self.rings[index];
        let id = self.aliases.get(descriptor.id).map_or(descriptor.id, |alias| alias.id);
        shared.ids.insert(id);
        if strays::can_stray(&metadata.event(descriptor.event).attr) {
            shared.id_of_strays.get_or_insert(id);
        }
        if descriptor.keeps_run_alive && index >= self.watched {
            shared.unwatched.push(descriptor.handle.clone());
        }
    }

    pub fn describe(&self) -> String {
        format!("{} rings of {}", self.rings.len(), size_of_pages(self.pages))
    }

    pub fn size(&self) -> u64 {
        (self.pages * rustix::param::page_size()) as u64
    }

    pub fn covers(&self, cpu: Cpu) -> bool {
        self.indices.keys().any(|key| key.cpu == cpu)
    }

    pub fn peekers_of(&self, cpu: Cpu) -> Vec<RingPeeker> {
        let of_cpu = self.indices.iter().filter(|(key, _)| key.cpu == cpu);
        of_cpu.filter_map(|(_, index)| self.rings[*index].ring.peeker()).collect()
    }

    /// How many have no room for more after their latest records.
    pub fn left_full(&self) -> usize {
        self.rings.iter().filter(|shared| shared.ring.was_left_full && !shared.is_spare).count()
    }

    /// Makes the driver wake for each ring that is new to it, until all events of all rings have hung up.
    pub fn watch(&mut self, driver: &mut Driver) -> Result<()> {
        let new = self.watched..self.rings.len();
        self.watched = new.end;
        for ring in new {
            self.watch_next(ring, driver)?;
        }
        Ok(())
    }

    /// To be called when the watched event of a ring has hung up.
    pub fn watch_next(&mut self, ring: usize, driver: &mut Driver) -> Result<()> {
        let shared = &mut self.rings[ring];
        match shared.unwatched.pop() {
            Some(handle) if !shared.ring.overwrites() => driver.watch_ring(handle, ring),
            _ => Ok(()),
        }
    }

    pub fn is_spare(&self, index: usize) -> bool {
        self.rings[index].is_spare
    }

    /// Whatever is written to a paused ring is dropped.
    pub fn pause(&self, spare: SpareRing, is_paused: bool) {
        for (_, index) in self.indices.iter().filter(|(key, _)| key.spare == Some(spare)) {
            self.rings[*index].ring.pause(is_paused);
        }
    }

    pub fn count(&self) -> usize {
        self.rings.len()
    }

    /// Passes on what one ring holds. An overwriting ring is read only if `dumps`.
    #[inline]
    pub fn drain(&mut self, index: usize, dumps: bool, metadata: &Metadata, mut each: impl FnMut(Record, Provenance)) {
        let SharedRing { ring, ids, id_of_strays, last_drain, .. } = &mut self.rings[index];
        if ring.overwrites() && !dumps {
            return;
        }
        if id_of_strays.is_none() && self.aliases.is_empty() {
            return ring.drain(|record| each(record, Provenance::Ours));
        }
        let last_drain = std::mem::replace(last_drain, self.clocks.begin_drain());
        let mut renamed = Vec::new();
        let mut mended = Vec::new();
        ring.drain(|record| {
            if !self.aliases.is_empty() {
                record.bytes.clone_into(&mut renamed);
                self.aliases.apply(record.kind, &mut renamed, metadata);
            }
            let record = Record::first(&renamed).unwrap_or(record);
            let (kind::SAMPLE, Some(id_of_strays), Some(start)) =
                (record.kind, *id_of_strays, SampleStart::of(record.bytes))
            else {
                return each(record, Provenance::Ours);
            };
            let id = start.id.get();
            let is_of_ring = ids.contains(&id);
            let event = metadata.event_by_id(id).map(|event| metadata.event(event));
            if is_of_ring && event.is_some_and(|event| !strays::can_stray(&event.attr)) {
                return each(record, Provenance::Ours);
            }
            // An id that the header knows, though not for this ring, is that of a twin in this recording.
            let other_id = event.is_none().then_some(id);
            let time = Nanos(start.time.get());
            let our_time = self.clocks.our_time(time, other_id, last_drain);
            if is_of_ring && our_time == time {
                return each(record, Provenance::Ours);
            }
            record.bytes.clone_into(&mut mended);
            if let Some(start) = SampleStart::of_mut(&mut mended) {
                start.id.set(if is_of_ring { id } else { id_of_strays });
                start.time.set(our_time.0);
            }
            let provenance = if other_id.is_some() || our_time != time { Provenance::Stray } else { Provenance::Ours };
            each(Record::first(&mended).unwrap_or(record), provenance);
        });
    }
}
