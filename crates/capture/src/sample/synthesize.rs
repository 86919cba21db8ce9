//! Makes the records that the kernel would have sent if we had been watching since boot.

use crate::cgroup::Hierarchy;
use crate::tasks;
use oxperf_base::proc::{KernelSymbol, LoadedModule, Region};
use oxperf_base::{Address, Cpu, FileOffset, Machine, Nanos, Pid, Tid};
use oxperf_format::attr::Attr;
use oxperf_format::record::misc;
use oxperf_format::sample::Origin;
use oxperf_format::sideband::{self, FileIdentity, KERNEL_NAME, Lineage, Mmap, Sideband};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

pub(super) struct Synthesizer<'a> {
    pub machine: &'a Machine,
    pub out: &'a mut Vec<u8>,
    /// That of the first event, which readers assume for records without an id.
    pub attr: &'a Attr,
    /// Whether the mappings that are not code are wanted too.
    pub maps_data: bool,
    /// Zero for what was there before the recording.
    pub time: Nanos,
}

/// A look at all that exists, which any thread can take at any time.
pub struct Survey {
    pub(super) machine: Machine,
    pub(super) attr: Attr,
    pub(super) maps_data: bool,
    pub(super) has_kernel: bool,
    pub(super) has_cgroups: bool,
    /// `None` for all.
    pub(super) pids: Option<Vec<Pid>>,
}

impl Survey {
    /// Appends the records of the kernel's code, and of the observed processes as they are now.
    pub fn take(self, out: &mut Vec<u8>) {
        let Self { machine, attr, maps_data, has_kernel, has_cgroups, pids } = self;
        let mut synthesizer = Synthesizer { machine: &machine, out, attr: &attr, maps_data, time: Nanos::ZERO };
        if has_kernel {
            synthesizer.kernel();
        }
        if has_cgroups {
            synthesizer.cgroups();
        }
        for pid in pids.unwrap_or_else(|| tasks::all_processes(&machine)) {
            synthesizer.process(pid);
        }
    }
}

/// Who made a record that we have made up.
pub(super) fn made_up_origin(time: Nanos) -> Origin {
    Origin { pid: Pid::IDLE, tid: Tid::IDLE, time, id: 0, cpu: Cpu(0) }
}

impl Synthesizer<'_> {
    fn add(&mut self, sideband: Sideband, misc: u16) {
        sideband.append(misc, self.attr, made_up_origin(self.time), self.out);
    }

    fn add_kernel_code(&mut self, range: Range<Address>, offset: FileOffset, path: &str) {
        let mmap = Mmap {
            pid: Pid::UNKNOWN,
            tid: Tid::IDLE,
            start: range.start,
            length: range.end.bytes_from(range.start),
            offset,
            identity: FileIdentity::None,
            protection: sideband::PROT_READ | sideband::PROT_EXEC,
            flags: 0,
            path: path.as_bytes(),
        };
        self.add(Sideband::Mmap(mmap), misc::KERNEL);
    }

    /// The symbol that the kernel's code starts at, and its address unless that is hidden.
    fn kernel_start(&self) -> Option<(String, Address)> {
        /// Only per-CPU variables come before the kernel's code.
        const MOST_LINES: usize = 4096;
        let kallsyms = BufReader::new(File::open(self.machine.proc.join("kallsyms")).ok()?);
        for line in kallsyms.split(b'\n').map_while(Result::ok).take(MOST_LINES) {
            if let Some(KernelSymbol { address, name: name @ (b"_text" | b"_stext"), .. }) = KernelSymbol::parse(&line)
            {
                return (address != Address(0)).then(|| (String::from_utf8_lossy(name).into_owned(), address));
            }
        }
        None
    }

    /// Adds nothing if the kernel hides its addresses.
    pub fn kernel(&mut self) {
        /// Finding the true end would mean reading all symbols, which takes a tenth of a second. No image is larger.
        const LARGEST_IMAGE: u64 = 128 << 20;
        let Some((symbol, start)) = self.kernel_start() else { return };
        // In the place of an offset, perf's readers want the address of that symbol.
        self.add_kernel_code(
            start..start.end_of(LARGEST_IMAGE),
            FileOffset(start.0),
            &format!("{KERNEL_NAME}{symbol}"),
        );
        let modules = LoadedModule::read_all(&self.machine.proc.join("modules"));
        for (index, LoadedModule { name, address, size }) in modules.iter().enumerate() {
            // A module's size includes its data, which lies elsewhere.
            let end = address.end_of(*size);
            let end = modules.get(index + 1).map_or(end, |next| next.address.min(end));
            self.add_kernel_code(*address..end, FileOffset(0), &format!("[{name}]"));
        }
        for (address, length, name) in oxperf_bpf::loaded_programs() {
            self.add(Sideband::Ksymbol { address: Address(address), length, removed: false, name: name.as_bytes() }, 0);
        }
    }

    pub fn cgroups(&mut self) {
        let Ok(hierarchy) = Hierarchy::find(self.machine) else { return };
        for cgroup in hierarchy.all() {
            self.add(Sideband::Cgroup { id: cgroup.id, path: cgroup.absolute_name().as_bytes() }, 0);
        }
    }

    /// A workload that has not started yet has only a name, the one that perf gives it.
    pub fn held_workload(&mut self, pid: Pid) {
        self.add(Sideband::Comm { pid, tid: pid.main_thread(), name: b"perf-exec", is_exec: false }, 0);
    }

    pub fn process(&mut self, pid: Pid) {
        let main_thread = pid.main_thread();
        let parent = tasks::status_field(self.machine, main_thread, "PPid").and_then(|text| text.parse().ok());
        self.thread(pid, main_thread, parent.unwrap_or(Pid::IDLE));
        let threads = tasks::threads_of(self.machine, pid);
        for tid in threads.iter().filter(|tid| **tid != main_thread) {
            self.thread(pid, *tid, pid);
        }
        // A main thread that has exited has no maps, though its process has.
        let maps_of = |tid| std::fs::read(self.machine.proc.join(format!("{pid}/task/{tid}/maps"))).ok();
        let maps = threads.iter().take(2).filter_map(maps_of).find(|maps| !maps.is_empty()).unwrap_or_default();
        for region in Region::parse_all(&maps) {
            if self.maps_data || region.permissions.contains('x') {
                self.add(Sideband::Mmap(mapping_of(pid, &region)), misc::USER);
            }
        }
    }

    fn thread(&mut self, pid: Pid, tid: Tid, parent: Pid) {
        let Some(name) = tasks::raw_name(self.machine, tid) else { return };
        let lineage = Lineage { pid, parent_pid: parent, tid, parent_tid: parent.main_thread() };
        self.add(Sideband::Fork(lineage), misc::FORK_EXEC);
        self.add(Sideband::Comm { pid, tid, name: &name, is_exec: false }, 0);
    }
}

fn mapping_of<'a>(pid: Pid, region: &Region<'a>) -> Mmap<'a> {
    let Region { start, end, permissions, offset, major, minor, inode, path } = *region;
    let bits = [('r', sideband::PROT_READ), ('w', sideband::PROT_WRITE), ('x', sideband::PROT_EXEC)];
    Mmap {
        pid,
        tid: pid.main_thread(),
        start,
        length: end.bytes_from(start),
        offset,
        identity: FileIdentity::Inode { major, minor, inode, generation: 0 },
        protection: bits.iter().filter(|(letter, _)| permissions.contains(*letter)).map(|(_, bit)| bit).sum(),
        flags: if permissions.contains('s') { sideband::MAP_SHARED } else { sideband::MAP_PRIVATE },
        path: if path.is_empty() { b"//anon" } else { path },
    }
}
