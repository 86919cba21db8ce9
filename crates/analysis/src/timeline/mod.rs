//! Follows side-band records, to know each thread's name and maps at the time of each sample.

mod modules;
mod moved_text;
mod space;

pub use modules::{is_anonymous, is_generated_code, is_jitdump};
pub use space::{Mapping, SharedMemory, Space};

use crate::code::{MarkedFrames, Module, ModuleOffset, NameSources, TickClock};
use foldhash::HashMap;
use modules::Modules;
use moved_text::{MovedText, is_scratch_file};
use oxperf_base::text::printable_bytes;
use oxperf_base::{Address, Nanos, Pid, Tid};
use oxperf_format::bytes::Cursor;
use oxperf_format::language_frames;
use oxperf_format::metadata::Metadata;
use oxperf_format::record::{Record, misc};
use oxperf_format::sideband::{FileIdentity, KERNEL_NAME, Lineage, MAP_SHARED, Mmap, PROT_EXEC, Sideband};
use std::collections::VecDeque;
use std::sync::Arc;

/// A thread is still sampled for a moment after its exit record, so this many are remembered.
const EXITED_THREADS_KEPT: usize = 1024;

/// The paths of cgroups, by the ids that samples give. Copies share all that they have in common.
pub type CgroupPaths = rpds::HashTrieMapSync<u64, Arc<str>>;

/// A thread at one moment.
#[derive(Clone)]
pub struct Task {
    /// Its process.
    pub pid: Pid,
    /// The thread.
    pub tid: Tid,
    /// Its name, or `:TID` if the recording gives none.
    pub comm: Arc<str>,
    /// That of the main thread of its process, if that is another thread and has one.
    pub process_name: Option<Arc<str>>,
    /// Rises with each new name, so that a thread's last name can be found.
    pub comm_serial: u64,
    /// The device and the inode of its cgroup namespace, or zeros if namespaces were not recorded.
    pub cgroup_namespace: [u32; 2],
    /// The maps of its process.
    pub user: Space,
    /// The kernel's maps.
    pub kernel: Space,
}

struct Thread {
    pid: Pid,
    comm: Option<Arc<str>>,
    comm_serial: u64,
    cgroup_namespace: [u32; 2],
    has_exited: bool,
}

#[derive(Default)]
struct Process {
    space: Space,
    /// What its anonymous executable memory belongs to.
    jit: Option<Arc<Module>>,
    /// Its fork or its last exec, or zero if it is older than the recording.
    started: Nanos,
    moved_text: MovedText,
    threads: usize,
}

impl Process {
    /// Has its own JIT module hold the mappings that are `chosen`.
    fn take_as_generated(&mut self, chosen: impl Fn(&Mapping) -> bool, version: u32) {
        let Some(module) = &self.jit else { return };
        for old in self.space.clone().mappings().filter(|mapping| mapping.is_code && chosen(mapping)) {
            let new = Mapping { offset: ModuleOffset::at_address(old.start), module: module.clone(), ..old.clone() };
            self.space.replace(old.start, old.end, Some(new), version);
        }
    }
}

/// .NET maps the code that it has compiled ahead of time from these, and names it in its jitdump file.
fn is_assembly(path: &[u8]) -> bool {
    path.ends_with(b".dll")
}

/// The state of the recorded machine after the records so far.
pub(crate) struct Timeline {
    threads: HashMap<Tid, Thread>,
    processes: HashMap<Pid, Process>,
    exited: VecDeque<Tid>,
    kernel: Space,
    modules: Modules,
    pub cgroups: CgroupPaths,
    pub marked_frames: Arc<MarkedFrames>,
    /// Given to each address space as it changes.
    version: u32,
    comm_serial: u64,
}

impl Timeline {
    pub fn new(sources: Arc<NameSources>) -> Self {
        Self {
            threads: HashMap::default(),
            processes: HashMap::default(),
            exited: VecDeque::new(),
            kernel: Space::default(),
            modules: Modules::new(sources),
            cgroups: CgroupPaths::default(),
            marked_frames: Arc::default(),
            version: 0,
            comm_serial: 0,
        }
    }

    pub fn sources(&self) -> Arc<NameSources> {
        self.modules.sources.clone()
    }

    /// Every file that has been mapped so far.
    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.modules.all()
    }

    /// A thread as it is now. Later records do not change what this gives.
    pub fn task(&mut self, pid: Pid, tid: Tid) -> Task {
        let thread = self.thread(pid, tid);
        let comm = match &thread.comm {
            Some(comm) => comm.clone(),
            None if tid == Tid::IDLE => "swapper".into(),
            None => format!(":{}", tid.signed()).into(),
        };
        let Thread { pid: known_pid, comm_serial, cgroup_namespace, .. } = *thread;
        let user = self.processes.get(&known_pid).map(|process| process.space.clone()).unwrap_or_default();
        let main_thread = (tid != pid.main_thread()).then(|| self.threads.get(&pid.main_thread())).flatten();
        let process_name = main_thread.and_then(|thread| thread.comm.clone());
        Task { pid, tid, comm, process_name, comm_serial, cgroup_namespace, user, kernel: self.kernel.clone() }
    }

    /// Whether a thread is known, and has not exited.
    pub fn is_alive(&self, tid: Tid) -> bool {
        self.threads.get(&tid).is_some_and(|thread| !thread.has_exited)
    }

    /// A thread that was first seen without its process starts anew when that is known.
    fn thread(&mut self, pid: Pid, tid: Tid) -> &mut Thread {
        if pid != Pid::UNKNOWN && self.threads.get(&tid).is_some_and(|thread| thread.pid == Pid::UNKNOWN) {
            self.forget(tid);
        }
        self.threads.entry(tid).or_insert_with(|| {
            self.processes.entry(pid).or_default().threads += 1;
            Thread { pid, comm: None, comm_serial: 0, cgroup_namespace: [0; 2], has_exited: false }
        })
    }

    fn forget(&mut self, tid: Tid) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        if let Some(process) = self.processes.get_mut(&thread.pid) {
            process.threads -= 1;
            if process.threads == 0 {
                self.processes.remove(&thread.pid);
            }
        }
    }

    fn rename(&mut self, pid: Pid, tid: Tid, comm: Option<Arc<str>>) {
        self.comm_serial += 1;
        let serial = self.comm_serial;
        let thread = self.thread(pid, tid);
        thread.comm = comm;
        thread.comm_serial = serial;
        thread.has_exited = false;
    }

    /// Takes the record in which perf says how fast the processor's counter ticks.
    pub fn note_tick_clock(&self, record: Record) {
        if let Some(clock) = TickClock::from_record(Cursor::new(record.body())) {
            _ = self.modules.sources.tick_clock.set(clock);
        }
    }

    /// Takes the record that lists a thread's namespaces.
    pub fn note_namespaces(&mut self, record: Record) -> Option<()> {
        const BEFORE_CGROUP: u64 = 6;
        let mut input = Cursor::new(record.body());
        let (pid, tid) = (Pid(input.u32()?), Tid(input.u32()?));
        input.u64().filter(|count| *count > BEFORE_CGROUP)?;
        input.words(2 * BEFORE_CGROUP)?;
        self.thread(pid, tid).cgroup_namespace = [input.u64()? as u32, input.u64()? as u32];
        Some(())
    }

    /// Says whether any task may have changed.
    pub fn apply(&mut self, sideband: Sideband, record: Record, time: Nanos, metadata: &Metadata) -> bool {
        self.version = self.version.wrapping_add(1);
        match sideband {
            Sideband::Mmap(mmap) if record.mode() == misc::KERNEL => self.map_kernel(&mmap, metadata),
            Sideband::Mmap(_) if record.mode() == misc::GUEST_KERNEL => {}
            Sideband::Mmap(mmap) => self.map_user(&mmap, time, metadata),
            Sideband::Comm { pid, tid, name, is_exec } => {
                self.rename(pid, tid, Some(printable_bytes(name).into()));
                // The old maps stay: the kernel's callchains still end in the call of `execve`.
                if is_exec {
                    let process = self.processes.entry(pid).or_default();
                    process.jit = None;
                    process.started = time;
                    process.moved_text = MovedText::default();
                }
            }
            Sideband::Fork(lineage) => self.fork(lineage, record.misc & misc::FORK_EXEC == 0, time),
            Sideband::Exit(lineage) => self.exit(lineage.tid),
            Sideband::Ksymbol { address, length, removed: true, .. } => {
                self.kernel.replace(address, address.end_of(length.into()), None, self.version);
            }
            Sideband::Ksymbol { address: start, length, removed: false, name } => {
                let end = start.end_of(length.into());
                let module = self.modules.kernel_function(name, length.into());
                let mapping = Mapping { start, end, offset: ModuleOffset::START, is_code: true, shared: None, module };
                self.kernel.replace(start, end, Some(mapping), self.version);
            }
            Sideband::Cgroup { id, path } => {
                self.cgroups.insert_mut(id, printable_bytes(path).into());
            }
            Sideband::LanguageFrame { number, description } => {
                if let Some(frame) = language_frames::parse(description) {
                    self.marked_frames.define(number, &frame, self.modules.source_file(&frame.function));
                }
                return false;
            }
            Sideband::Lost { .. } | Sideband::LostSamples { .. } | Sideband::Switch { .. } | Sideband::Heap { .. } => {
                return false;
            }
        }
        true
    }

    fn fork(&mut self, Lineage { pid, parent_pid, tid, parent_tid }: Lineage, inherits_maps: bool, time: Nanos) {
        let comm = self.threads.get(&parent_tid).and_then(|parent| parent.comm.clone());
        let parent = self.processes.get(&parent_pid).filter(|_| inherits_maps);
        let (space, moved_text) =
            parent.map(|parent| (parent.space.clone(), parent.moved_text.clone())).unwrap_or_default();
        let parents_jit = parent.and_then(|parent| parent.jit.clone());
        self.forget(tid);
        self.rename(pid, tid, comm);
        let is_new_process = pid != parent_pid && tid == pid.main_thread();
        if is_new_process {
            let process = self.processes.entry(pid).or_default();
            process.space = space;
            process.moved_text = moved_text;
            process.started = time;
            process.jit = parents_jit.map(|parents| {
                let own = self.modules.jit(pid, time);
                own.note_jit_parent(&parents);
                own
            });
            process.take_as_generated(|mapping| mapping.module.is_jit(), self.version);
        }
    }

    fn exit(&mut self, tid: Tid) {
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

    fn map_user(&mut self, mmap: &Mmap, time: Nanos, metadata: &Metadata) {
        self.thread(mmap.pid, mmap.tid);
        let process = self.processes.entry(mmap.pid).or_default();
        let is_code = mmap.protection & PROT_EXEC != 0;
        let has_dump = process.jit.as_ref().is_some_and(|module| module.jit_history.has_dump());
        let is_anonymous =
            is_anonymous(mmap.path) || is_generated_code(mmap) || is_code && has_dump && is_assembly(mmap.path);
        let (start, end) = (mmap.start, mmap.start.end_of(mmap.length));
        if (is_anonymous || is_scratch_file(mmap.path))
            && let Some(moved) = process.moved_text.note_memory(start..end, is_code, &process.space)
        {
            return process.space.replace(start, end, Some(moved), self.version);
        }
        let module = if is_code && is_anonymous {
            let module = process.jit.get_or_insert_with(|| self.modules.jit(mmap.pid, process.started));
            module.jit_history.note_code(mmap.start..mmap.start.end_of(mmap.length), time);
            module.clone()
        } else {
            if is_code && is_jitdump(mmap.path) {
                let module = process.jit.get_or_insert_with(|| self.modules.jit(mmap.pid, process.started));
                module.jit_history.note_dump(mmap.path, time);
                process.take_as_generated(|mapping| is_assembly(mapping.module.path.as_bytes()), self.version);
            }
            self.modules.file(mmap, metadata)
        };
        let offset = if is_anonymous {
            ModuleOffset::at_address(mmap.start)
        } else if mmap.path == b"[vdso]" {
            ModuleOffset::START
        } else {
            ModuleOffset::in_file(mmap.offset)
        };
        let mapping = Mapping { start, end, offset, is_code, shared: shared_memory(mmap, &module), module };
        if !is_anonymous
            && (is_code || !is_scratch_file(mmap.path))
            && let Some(moved) = process.moved_text.note_file(&mapping, &process.space)
        {
            process.space.replace(moved.start, moved.end, Some(moved), self.version);
        }
        process.space.replace(start, end, Some(mapping), self.version);
    }

    fn map_kernel(&mut self, mmap: &Mmap, metadata: &Metadata) {
        let (start, end) = (mmap.start, mmap.start.end_of(mmap.length));
        let is_image = mmap.path.starts_with(KERNEL_NAME.trim_end_matches(']').as_bytes());
        if !is_image {
            let module = self.modules.kernel_module(mmap, metadata);
            let mapping = Mapping { start, end, offset: ModuleOffset::START, is_code: true, shared: None, module };
            return self.kernel.replace(start, end, Some(mapping), self.version);
        }
        // A kernel that hides its addresses is recorded with none.
        let end = if end == Address(0) { Address(u64::MAX) } else { end };
        let module = self.modules.kernel_image(mmap, metadata);
        let image =
            Mapping { start, end, offset: ModuleOffset::at_address(start), is_code: true, shared: None, module };
        // Some recorders stretch the kernel's image over the modules that they have already listed.
        let earlier = self.kernel.clone();
        self.kernel.replace(start, end, Some(image), self.version);
        for mapping in earlier.mappings() {
            self.kernel.replace(mapping.start, mapping.end, Some(mapping.clone()), self.version);
        }
    }
}

fn shared_memory(mmap: &Mmap, module: &Module) -> Option<Arc<SharedMemory>> {
    let object = match mmap.identity {
        _ if mmap.flags & MAP_SHARED == 0 => return None,
        FileIdentity::Inode { major, minor, inode, .. } => [u64::from(major) << 32 | u64::from(minor), inode],
        _ => [u64::MAX, module.id.index() as u64],
    };
    Some(Arc::new(SharedMemory { object, bias: mmap.offset.0.wrapping_sub(mmap.start.0) }))
}

#[cfg(test)]
mod tests;
