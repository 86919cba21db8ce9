//! The rings of a run: which events share one, and the records in them as the recording's header describes them.

use super::opening::Descriptor;
use super::renaming::Aliases;
use super::strays::{self, Clocks};
use crate::driver::Driver;
use crate::ring::Ring;
use foldhash::{HashMap, HashSet};
use oxperf_base::{Error, Result};
use oxperf_format::attr::{AttrFlags, software};
use oxperf_format::bytes::u64_at;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, kind};
use rustix::io::Errno;
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// Events with the same key share a ring.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    cpu: u32,
    overwrites: bool,
    /// An event whose samples can stray, if it has the ring to itself.
    own: Option<usize>,
}

struct SharedRing {
    ring: Ring,
    /// The events that write to it and have not been watched yet. The kernel wakes all of them for each wake-up of
    /// the ring, so we watch one at a time, and the next when that one hangs up.
    unwatched: Vec<Arc<OwnedFd>>,
    /// The header's ids of the events that write to it.
    ids: HashSet<u64>,
    /// The id for a sample that has none of those.
    id_of_strays: Option<u64>,
    last_drain: u64,
}

pub struct Rings {
    rings: Vec<SharedRing>,
    indices: HashMap<Key, usize>,
    /// How many of them the driver has been given.
    watched: usize,
    pages: usize,
    /// The one event whose samples can stray that shares the usual rings.
    lodger: Option<usize>,
    pub aliases: Aliases,
    clocks: Clocks,
}

fn size(pages: usize) -> String {
    format!("{}K", pages * rustix::param::page_size() / 1024)
}

impl Rings {
    fn empty(metadata: &Metadata, pages: usize) -> Self {
        let events = metadata.events();
        let can_stray = (0..events.len()).filter(|event| strays::can_stray(&events[*event].attr));
        // A switch's sample has to be beside the record of that switch.
        let lodger = can_stray.min_by_key(|event| !events[*event].attr.is_software(software::CONTEXT_SWITCHES));
        let attr = &events[0].attr;
        Self {
            rings: Vec::new(),
            indices: HashMap::default(),
            watched: 0,
            pages,
            lodger,
            aliases: Aliases::default(),
            clocks: Clocks::new(attr.has(AttrFlags::USE_CLOCKID).then_some(attr.clockid)),
        }
    }

    /// Maps rings of `wanted` pages, or unless the user `insists`, the largest that this user may lock.
    pub fn map(descriptors: &[Descriptor], metadata: &Metadata, wanted: usize, insists: bool) -> Result<Self> {
        let cure = "or raise `ulimit -l` or kernel.perf_event_mlock_kb";
        for pages in (0..=wanted.ilog2()).rev().map(|power| 1 << power) {
            let mut rings = Self::empty(metadata, pages);
            match rings.attach(descriptors, metadata, false) {
                Ok(()) if pages < wanted && insists => {
                    let cause = format!("rings of {} exceed the memory that this user may lock", size(wanted));
                    let cure = format!("the largest that fits is `-m {}`; use that, {cure}", size(pages));
                    return Err(Error::new(cause).help(cure));
                }
                Ok(()) => return Ok(rings),
                Err(Errno::PERM | Errno::NOMEM) => {}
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

    fn attach(&mut self, descriptors: &[Descriptor], metadata: &Metadata, may_shrink: bool) -> Result<(), Errno> {
        let (mut sharers, mut outcome) = (Vec::new(), Ok(()));
        for descriptor in descriptors {
            let attr = &metadata.events()[descriptor.event].attr;
            let own =
                Some(descriptor.event).filter(|_| strays::can_stray(attr) && self.lodger != Some(descriptor.event));
            let key = Key { cpu: descriptor.cpu, overwrites: attr.has(AttrFlags::WRITE_BACKWARD), own };
            if let Some(index) = self.indices.get(&key) {
                sharers.push((*index, descriptor));
                continue;
            }
            let ring = match self.map_one(descriptor, key, may_shrink) {
                // Its thread has exited.
                Err(Errno::NODEV) => continue,
                // The rings that there are must still get all their events.
                Err(error) if may_shrink => {
                    outcome = Err(error);
                    continue;
                }
                mapped => mapped?,
            };
            let last_drain = self.clocks.begin_drain();
            self.indices.insert(key, self.rings.len());
            self.rings.push(SharedRing {
                ring,
                unwatched: Vec::new(),
                ids: HashSet::default(),
                id_of_strays: None,
                last_drain,
            });
            self.enrol(self.rings.len() - 1, descriptor, metadata);
        }
        for (index, descriptor) in sharers {
            match self.rings[index].ring.share(&descriptor.handle) {
                Err(Errno::NODEV) => {}
                shared => shared.map(|()| self.enrol(index, descriptor, metadata))?,
            }
        }
        outcome
    }

    fn map_one(&self, descriptor: &Descriptor, key: Key, may_shrink: bool) -> Result<Ring, Errno> {
        let mut pages = self.pages;
        loop {
            match Ring::map(descriptor.handle.clone(), pages, key.overwrites) {
                Err(Errno::PERM | Errno::NOMEM) if may_shrink && pages > 1 => pages /= 2,
                outcome => return outcome,
            }
        }
    }

    fn enrol(&mut self, index: usize, descriptor: &Descriptor, metadata: &Metadata) {
        let shared = &mut self.rings[index];
        let id = self.aliases.get(descriptor.id).map_or(descriptor.id, |alias| alias.id);
        shared.ids.insert(id);
        if strays::can_stray(&metadata.events()[descriptor.event].attr) {
            shared.id_of_strays.get_or_insert(id);
        }
        if descriptor.keeps_run_alive && index >= self.watched {
            shared.unwatched.push(descriptor.handle.clone());
        }
    }

    /// For `-v`.
    pub fn describe(&self) -> String {
        format!("{} rings of {}", self.rings.len(), size(self.pages))
    }

    pub fn covers(&self, cpu: u32) -> bool {
        self.indices.keys().any(|key| key.cpu == cpu)
    }

    /// Whether the latest records of any left no room for more.
    pub fn were_left_full(&self) -> bool {
        self.rings.iter().any(|shared| shared.ring.was_left_full)
    }

    /// Makes the driver wake for each ring that is new to it, until all events of all rings have hung up.
    pub fn watch(&mut self, driver: &mut Driver) -> Result<()> {
        for ring in std::mem::replace(&mut self.watched, self.rings.len())..self.rings.len() {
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

    pub fn count(&self) -> usize {
        self.rings.len()
    }

    /// Passes on what one ring holds, and with each record whether it is a sample that was filled in for another
    /// recording. An overwriting ring is read only if `dumps`.
    #[inline]
    pub fn drain(&mut self, index: usize, dumps: bool, metadata: &Metadata, mut each: impl FnMut(Record, bool)) {
        let shared = &mut self.rings[index];
        if shared.ring.overwrites() && !dumps {
            return;
        }
        if shared.id_of_strays.is_none() && self.aliases.is_empty() {
            return shared.ring.drain(|record| each(record, false));
        }
        let last_drain = std::mem::replace(&mut shared.last_drain, self.clocks.begin_drain());
        let (mut renamed, mut mended) = (Vec::new(), Vec::new());
        shared.ring.drain(|record| {
            if !self.aliases.is_empty() {
                record.bytes.clone_into(&mut renamed);
                self.aliases.apply(record.kind, &mut renamed, metadata);
            }
            let record = Record::first(&renamed).unwrap_or(record);
            let id = u64_at(record.body(), 0).filter(|_| record.kind == kind::SAMPLE);
            let Some((id, own_id)) = id.zip(shared.id_of_strays) else { return each(record, false) };
            let is_of_ring = shared.ids.contains(&id);
            let event = metadata.event_by_id(id).map(|event| metadata.event(event));
            if is_of_ring && event.is_some_and(|event| !strays::can_stray(&event.attr)) {
                return each(record, false);
            }
            // An id that the header knows, though not for this ring, is that of a twin in this recording.
            let (time, other_id) = (strays::time_of(record.bytes), event.is_none().then_some(id));
            let own_time = self.clocks.own_time(time, other_id, last_drain);
            if is_of_ring && own_time == time {
                return each(record, false);
            }
            record.bytes.clone_into(&mut mended);
            strays::set_id(&mut mended, if is_of_ring { id } else { own_id });
            strays::set_time(&mut mended, own_time);
            each(Record::first(&mended).unwrap_or(record), other_id.is_some() || own_time != time);
        });
    }
}

fn cannot_map(error: Errno) -> Error {
    Error::io("cannot map the rings for samples", error).help(crate::diagnosis::cure_for(error))
}
