//! Follows side-band records, to know each thread's name and maps at the time of each sample.

mod modules;
mod space;

pub use modules::{is_anonymous, is_jitdump};
pub use space::{Mapping, Space};

use crate::module::Module;
use crate::sources::Sources;
use foldhash::HashMap;
use modules::Modules;
use oxperf_base::text::printable_bytes;
use oxperf_base::{Address, Pid, Tid};
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, misc};
use oxperf_format::sample::UNKNOWN;
use oxperf_format::sideband::{KERNEL_NAME, Lineage, Mmap, PROT_EXEC, Sideband};
use std::collections::VecDeque;
use std::sync::Arc;

/// A thread is still sampled for a moment after its exit record, so this many are remembered.
const EXITED_THREADS_KEPT: usize = 1024;

/// A thread at one moment.
#[derive(Clone)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
    pub comm: Arc<str>,
    /// Rises with each new name, so that a thread's last name can be found.
    pub comm_serial: u64,
    pub user: Space,
    pub kernel: Space,
}

struct Thread {
    pid: u32,
    comm: Option<Arc<str>>,
    comm_serial: u64,
    has_exited: bool,
}

#[derive(Default)]
struct Process {
    space: Space,
    /// What its anonymous executable memory belongs to.
    jit: Option<Arc<Module>>,
    threads: usize,
}

pub struct Timeline {
    threads: HashMap<u32, Thread>,
    processes: HashMap<u32, Process>,
    exited: VecDeque<u32>,
    kernel: Space,
    modules: Modules,
    pub cgroups: Arc<HashMap<u64, Arc<str>>>,
    version: u32,
    comm_serial: u64,
}

impl Timeline {
    pub(crate) fn new(sources: Arc<Sources>) -> Self {
        Self {
            threads: HashMap::default(),
            processes: HashMap::default(),
            exited: VecDeque::new(),
            kernel: Space::default(),
            modules: Modules::new(sources),
            cgroups: Arc::default(),
            version: 0,
            comm_serial: 0,
        }
    }

    /// Every file that has been mapped so far.
    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.modules.all()
    }

    pub fn task(&mut self, pid: u32, tid: u32) -> Task {
        let thread = self.thread(pid, tid);
        let unnamed = || if tid == 0 { "swapper".into() } else { format!(":{}", tid as i32).into() };
        let (comm, comm_serial, owner) = (thread.comm.clone().unwrap_or_else(unnamed), thread.comm_serial, thread.pid);
        let user = self.processes.get(&owner).map(|process| process.space.clone()).unwrap_or_default();
        Task { pid, tid, comm, comm_serial, user, kernel: self.kernel.clone() }
    }

    fn thread(&mut self, pid: u32, tid: u32) -> &mut Thread {
        if self.threads.get(&tid).is_some_and(|thread| thread.pid == UNKNOWN && pid != UNKNOWN) {
            self.forget(tid);
        }
        self.threads.entry(tid).or_insert_with(|| {
            self.processes.entry(pid).or_default().threads += 1;
            Thread { pid, comm: None, comm_serial: 0, has_exited: false }
        })
    }

    fn forget(&mut self, tid: u32) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        if let Some(process) = self.processes.get_mut(&thread.pid) {
            process.threads -= 1;
            if process.threads == 0 {
                self.processes.remove(&thread.pid);
            }
        }
    }

    fn rename(&mut self, pid: u32, tid: u32, comm: Option<Arc<str>>) {
        self.comm_serial += 1;
        let serial = self.comm_serial;
        let thread = self.thread(pid, tid);
        (thread.comm, thread.comm_serial, thread.has_exited) = (comm, serial, false);
    }

    /// Says whether any task may have changed.
    pub(crate) fn apply(&mut self, sideband: Sideband, record: Record, time: u64, metadata: &Metadata) -> bool {
        self.version = self.version.wrapping_add(1);
        match sideband {
            Sideband::Mmap(mmap) if record.mode() == misc::KERNEL => self.map_kernel(&mmap, metadata),
            Sideband::Mmap(_) if record.mode() == misc::GUEST_KERNEL => {}
            Sideband::Mmap(mmap) => self.map_user(&mmap, time, metadata),
            Sideband::Comm { pid: Pid(pid), tid: Tid(tid), name, is_exec } => {
                self.rename(pid, tid, Some(printable_bytes(name).into()));
                // The old maps stay: the kernel's callchains still end in the call of `execve`.
                if is_exec {
                    self.processes.entry(pid).or_default().jit = None;
                }
            }
            Sideband::Fork(lineage) => self.fork(lineage, record.misc & misc::FORK_EXEC == 0),
            Sideband::Exit(lineage) => self.exit(lineage.tid.0),
            Sideband::Ksymbol { address: Address(address), length, removed, name } => {
                let end = address.saturating_add(length.into());
                let module = (!removed).then(|| self.modules.kernel_function(name, length.into()));
                let mapping = module.map(|module| Mapping { start: address, end, offset: 0, is_code: true, module });
                self.kernel.replace(address, end, mapping, self.version);
            }
            Sideband::Cgroup { id, path } => {
                _ = Arc::make_mut(&mut self.cgroups).insert(id, printable_bytes(path).into())
            }
            Sideband::Lost { .. } | Sideband::LostSamples { .. } | Sideband::Switch { .. } => return false,
        }
        true
    }

    fn fork(
        &mut self,
        Lineage { pid: Pid(pid), parent_pid: Pid(parent_pid), tid: Tid(tid), parent_tid: Tid(parent_tid) }: Lineage,
        shares_maps: bool,
    ) {
        let comm = self.threads.get(&parent_tid).and_then(|parent| parent.comm.clone());
        let parent = self.processes.get(&parent_pid).filter(|_| shares_maps);
        let inherited = parent.map(|parent| parent.space.clone()).unwrap_or_default();
        self.forget(tid);
        self.rename(pid, tid, comm);
        if pid != parent_pid && pid == tid {
            let process = self.processes.entry(pid).or_default();
            (process.space, process.jit) = (inherited, None);
        }
    }

    fn exit(&mut self, tid: u32) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.has_exited = true;
        self.exited.push_back(tid);
        if self.exited.len() > EXITED_THREADS_KEPT
            && let Some(oldest) = self.exited.pop_front()
            && self.threads.get(&oldest).is_some_and(|thread| thread.has_exited)
        {
            self.forget(oldest);
        }
    }

    fn map_user(&mut self, mmap: &Mmap, time: u64, metadata: &Metadata) {
        self.thread(mmap.pid.0, mmap.tid.0);
        let process = self.processes.entry(mmap.pid.0).or_default();
        let is_code = mmap.protection & PROT_EXEC != 0;
        let (module, offset) = if is_code && modules::is_anonymous(mmap.path) {
            (process.jit.get_or_insert_with(|| self.modules.jit(mmap.pid.0)).clone(), mmap.start.0)
        } else {
            if is_code && modules::is_jitdump(mmap.path) {
                process.jit.get_or_insert_with(|| self.modules.jit(mmap.pid.0)).set_jitdump(mmap.path, time);
            }
            let offset = if mmap.path == b"[vdso]" {
                0
            } else if modules::is_anonymous(mmap.path) {
                mmap.start.0
            } else {
                mmap.offset.0
            };
            (self.modules.file(mmap, metadata), offset)
        };
        let (start, end) = (mmap.start.0, mmap.start.0.saturating_add(mmap.length));
        process.space.replace(start, end, Some(Mapping { start, end, offset, is_code, module }), self.version);
    }

    fn map_kernel(&mut self, mmap: &Mmap, metadata: &Metadata) {
        let (start, mut end) = (mmap.start.0, mmap.start.0.saturating_add(mmap.length));
        let is_image = mmap.path.starts_with(&KERNEL_NAME.as_bytes()[..KERNEL_NAME.len() - 1]);
        if is_image && end == 0 {
            end = u64::MAX;
        }
        let (module, offset) = if is_image {
            (self.modules.kernel_image(mmap, metadata), start)
        } else {
            (self.modules.kernel_module(mmap, metadata), 0)
        };
        // Some recorders stretch the kernel's image over the modules that they have already listed.
        let covered: Vec<Mapping> = if is_image { self.kernel.mappings().cloned().collect() } else { Vec::new() };
        for mapping in [Mapping { start, end, offset, is_code: true, module }].into_iter().chain(covered) {
            self.kernel.replace(mapping.start, mapping.end, Some(mapping), self.version);
        }
    }
}
