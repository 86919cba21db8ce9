//! The machine that a run is on, as a value. Every event is opened, controlled and read through here, so a test can be
//! any kernel.

use crate::sys;
pub use crate::sys::{EventCommand, EventScope, OpenRequest};
use oxperf_base::text::printable;
use oxperf_base::{Cpu, Error, Machine, Result};
use oxperf_events::{Catalog, EventSpec};
use oxperf_format::attr::{Attr, AttrFlags, pmu_type, software};
use rustix::io::Errno;
use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::panic::RefUnwindSafe;
use std::sync::Arc;

/// The system calls of perf events. A ring is mapped from the descriptor that [`Self::open`] gives.
pub trait EventKernel: Send + Sync + RefUnwindSafe {
    /// `perf_event_open`
    fn open(&self, request: &OpenRequest) -> Result<OwnedFd, Errno>;
    /// `ioctl`
    fn control(&self, event: BorrowedFd, command: EventCommand) -> Result<(), Errno>;
    /// `read`, which gives the length of what it has filled in.
    fn read(&self, event: BorrowedFd, buffer: &mut [u8]) -> Result<usize, Errno>;
}

struct RunningKernel;

impl EventKernel for RunningKernel {
    fn open(&self, request: &OpenRequest) -> Result<OwnedFd, Errno> {
        sys::perf_event_open(request)
    }

    fn control(&self, event: BorrowedFd, command: EventCommand) -> Result<(), Errno> {
        sys::control_event(event, command)
    }

    fn read(&self, event: BorrowedFd, buffer: &mut [u8]) -> Result<usize, Errno> {
        sys::read_event(event, buffer)
    }
}

/// A handle to an [`EventKernel`], for whatever keeps events open.
#[derive(Clone)]
pub struct Kernel(Arc<dyn EventKernel>);

impl std::ops::Deref for Kernel {
    type Target = dyn EventKernel;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Kernel {
    /// Opens an event just as it is described.
    pub(crate) fn open_spec(
        &self,
        spec: &EventSpec,
        scope: EventScope,
        cpu: Option<Cpu>,
        leader: Option<BorrowedFd>,
    ) -> Result<OwnedFd, Errno> {
        let request = OpenRequest { attr: spec.attr, scope, cpu, leader, probe_target: None };
        let Some(probe) = &spec.probe else { return self.open(&request) };
        let target = CString::new(&**probe.path.as_ref().unwrap_or(&probe.function)).map_err(|_| Errno::INVAL)?;
        let attr = Attr { config2: probe.offset, ..spec.attr };
        self.open(&OpenRequest { attr, probe_target: Some(&target), ..request })
    }

    /// The id that an event's records carry.
    pub(crate) fn id_of(&self, event: impl AsFd) -> Result<u64, Errno> {
        let mut id = 0;
        self.control(event.as_fd(), EventCommand::GetId(&mut id))?;
        Ok(id)
    }

    /// Turns a group on or off through its leader. That fails only for an event that has ended.
    pub(crate) fn switch(&self, leader: impl AsFd, on: bool) {
        _ = self.control(leader.as_fd(), if on { EventCommand::Enable } else { EventCommand::Disable });
    }

    /// Gives a tracepoint the filters that are in ftrace's language.
    pub(crate) fn set_ftrace_filter(&self, spec: &EventSpec, event: impl AsFd) -> Result<()> {
        if spec.filters.is_empty() {
            return Ok(());
        }
        let text = spec.filters.iter().map(|filter| format!("({filter})")).collect::<Vec<_>>().join(" && ");
        let outcome = match CString::new(&*text) {
            Ok(filter) => self.control(event.as_fd(), EventCommand::SetFilter(&filter)),
            Err(_) => Err(Errno::INVAL),
        };
        outcome.map_err(|error| {
            Error::new(format!("the kernel refuses the filter {} on `{}`: {error}", printable(&text), spec.name))
                .help("a tracepoint's filter compares its fields, as in `prev_pid == 1 && next_comm ~ \"sh*\"`")
        })
    }

    /// Tries an event on the calling thread. It is never enabled.
    pub fn try_event(&self, attr: Attr) -> Result<(), Errno> {
        let attr = Attr { flags: attr.flags | AttrFlags::DISABLED, ..attr };
        self.open(&OpenRequest::on_calling_thread(attr)).map(drop)
    }

    /// Tries an event with no flags but those that leave out the kernel, as any user may.
    pub fn try_in_user_code(&self, attr: Attr) -> Result<(), Errno> {
        self.try_event(Attr { flags: AttrFlags::USER_ONLY, ..attr })
    }

    /// Tries the least that any user may be allowed.
    pub fn try_anything(&self) -> Result<(), Errno> {
        self.try_in_user_code(dummy())
    }

    /// Tries whether this user may see what happens in the kernel.
    pub fn try_kernel_activity(&self) -> Result<(), Errno> {
        self.try_event(dummy())
    }

    /// Tries an event for a whole CPU, or for a cgroup on it. It is a disabled dummy, which observes nothing.
    pub fn try_on_cpu(&self, scope: EventScope, cpu: Cpu) -> Result<(), Errno> {
        let attr = Attr { flags: AttrFlags::DISABLED, ..dummy() };
        self.open(&OpenRequest { attr, scope, cpu: Some(cpu), leader: None, probe_target: None }).map(drop)
    }
}

fn dummy() -> Attr {
    Attr::new(pmu_type::SOFTWARE, software::DUMMY)
}

/// A machine: what its `/sys` and `/proc` say that it has, and the kernel that opens those events.
pub struct Host {
    /// Its events and metrics, by name.
    pub catalog: Catalog,
    /// The way to its kernel.
    pub kernel: Kernel,
}

impl Host {
    /// The machine that this runs on, with the events that it lists itself.
    pub fn running() -> Self {
        Self::with_catalog(Catalog::new(Machine::running()))
    }

    /// The running kernel, with a catalog that may have more names.
    pub fn with_catalog(catalog: Catalog) -> Self {
        Self::new(catalog, Arc::new(RunningKernel))
    }

    /// Any machine.
    pub fn new(catalog: Catalog, kernel: Arc<dyn EventKernel>) -> Self {
        Self { catalog, kernel: Kernel(kernel) }
    }

    /// The roots of its `/sys` and `/proc`.
    pub fn machine(&self) -> &Machine {
        &self.catalog.machine
    }
}
