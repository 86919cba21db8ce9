//! A kernel for tests: it refuses what it is told to, and its rings hold what the test puts there.

use crate::host::{EventCommand, EventKernel, Host, OpenRequest};
use oxperf_base::{Cpu, Machine};
use oxperf_events::Catalog;
use oxperf_format::attr::{Attr, AttrFlags, ReadFormat};
use oxperf_format::bytes::Put;
use rustix::fs::MemfdFlags;
use rustix::io::Errno;
use std::collections::HashMap;
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard};

/// Of every ring.
pub const RING_PAGES: usize = 1;
/// Where `data_head` is in a control page.
const HEAD: u64 = 1024;

pub struct SimulatedEvent {
    pub attr: Attr,
    pub cpu: Option<Cpu>,
    pub id: u64,
    pub is_enabled: bool,
    pub value: u64,
    pub lost: u64,
    /// Its control page and its ring.
    memory: File,
    head: u64,
}

impl SimulatedEvent {
    /// Puts records into its ring, which must have room for them.
    pub fn write(&mut self, records: &[u8]) {
        let page_size = rustix::param::page_size() as u64;
        for byte in records {
            self.memory.write_all_at(&[*byte], page_size + self.head % (RING_PAGES as u64 * page_size)).unwrap();
            self.head += 1;
        }
        self.memory.write_all_at(&self.head.to_ne_bytes(), HEAD).unwrap();
    }
}

#[derive(Default)]
pub struct Events {
    /// All that were ever opened, in that order.
    all: Vec<SimulatedEvent>,
    by_descriptor: HashMap<RawFd, usize>,
}

impl Events {
    /// The event that was opened last among those that pass a test.
    pub fn last(&mut self, is_meant: impl Fn(&SimulatedEvent) -> bool) -> &mut SimulatedEvent {
        self.all.iter_mut().rfind(|event| is_meant(event)).unwrap()
    }

    fn of(&mut self, descriptor: BorrowedFd) -> &mut SimulatedEvent {
        &mut self.all[self.by_descriptor[&descriptor.as_raw_fd()]]
    }
}

/// A machine with one CPU, no PMU in sysfs, and no processes but those that the test describes.
pub struct Simulation {
    root: tempfile::TempDir,
    refuse: fn(&OpenRequest) -> Option<Errno>,
    events: Mutex<Events>,
}

impl Simulation {
    pub fn new(refuse: fn(&OpenRequest) -> Option<Errno>) -> Arc<Self> {
        let simulation = Self { root: tempfile::tempdir().unwrap(), refuse, events: Mutex::default() };
        for list in ["online", "present", "possible"] {
            simulation.describe(&format!("sys/devices/system/cpu/{list}"), "0");
        }
        simulation.describe("proc/sys/kernel/perf_event_paranoid", "2");
        Arc::new(simulation)
    }

    /// Writes a file below its `/`.
    pub fn describe(&self, path: &str, contents: &str) {
        let path = self.root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn host(self: &Arc<Self>) -> Host {
        let machine = Machine { sys: self.root.path().join("sys"), proc: self.root.path().join("proc") };
        Host::new(Catalog::new(machine), self.clone())
    }

    pub fn events(&self) -> MutexGuard<'_, Events> {
        self.events.lock().unwrap()
    }
}

impl EventKernel for Simulation {
    fn open(&self, request: &OpenRequest) -> Result<OwnedFd, Errno> {
        if let Some(error) = (self.refuse)(request) {
            return Err(error);
        }
        let descriptor = rustix::fs::memfd_create("event", MemfdFlags::CLOEXEC)?;
        rustix::fs::ftruncate(&descriptor, ((1 + RING_PAGES) * rustix::param::page_size()) as u64)?;
        let mut events = self.events();
        let index = events.all.len();
        events.by_descriptor.insert(descriptor.as_raw_fd(), index);
        events.all.push(SimulatedEvent {
            attr: request.attr,
            cpu: request.cpu,
            id: 1 + index as u64,
            is_enabled: !request.attr.has(AttrFlags::DISABLED),
            value: 0,
            lost: 0,
            memory: descriptor.try_clone().unwrap().into(),
            head: 0,
        });
        Ok(descriptor)
    }

    fn control(&self, event: BorrowedFd, command: EventCommand) -> Result<(), Errno> {
        let mut events = self.events();
        let event = events.of(event);
        match command {
            EventCommand::Enable => event.is_enabled = true,
            EventCommand::Disable => event.is_enabled = false,
            EventCommand::GetId(id) => *id = event.id,
            _ => {}
        }
        Ok(())
    }

    /// Only for an event that is read alone.
    fn read(&self, event: BorrowedFd, buffer: &mut [u8]) -> Result<usize, Errno> {
        let mut events = self.events();
        let event = events.of(event);
        let fields = [
            (ReadFormat::TOTAL_TIME_ENABLED, 1),
            (ReadFormat::TOTAL_TIME_RUNNING, 1),
            (ReadFormat::ID, event.id),
            (ReadFormat::LOST, event.lost),
        ];
        let mut bytes = Vec::new();
        bytes.put_u64(event.value);
        for (field, value) in fields {
            if event.attr.read_format.contains(field) {
                bytes.put_u64(value);
            }
        }
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}
