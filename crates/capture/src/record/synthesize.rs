//! Makes the records that the kernel would have sent if we had been watching since boot.

use crate::cgroup::Hierarchy;
use crate::target::{raw_comm, status_field, threads_of};
use oxperf_base::{Address, Cpu, FileOffset, Machine, Nanos, Pid, Tid};
use oxperf_format::attr::{Attr, AttrFlags};
use oxperf_format::record::misc;
use oxperf_format::sample::{Origin, UNKNOWN};
use oxperf_format::sideband::{self, FileIdentity, KERNEL_NAME, Lineage, Mmap, Sideband};
use std::io::BufRead;

pub struct Synthesizer<'a> {
    pub out: &'a mut Vec<u8>,
    /// That of the first event, which readers assume for records without an id.
    pub attr: &'a Attr,
    /// The flags of the event that tracks processes.
    pub tracking_flags: AttrFlags,
    /// 0 for what was there before the recording.
    pub time: u64,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

impl Synthesizer<'_> {
    pub fn add(&mut self, sideband: Sideband, misc: u16) {
        sideband.append(
            misc,
            self.attr,
            Origin { pid: Pid(0), tid: Tid(0), time: Nanos(self.time), id: 0, cpu: Cpu(0) },
            self.out,
        );
    }

    fn add_kernel_code(&mut self, start: u64, end: u64, offset: u64, path: &str) {
        let (protection, flags) = (sideband::PROT_READ | sideband::PROT_EXEC, 0);
        let mmap = Mmap {
            pid: Pid(UNKNOWN),
            tid: Tid(0),
            start: Address(start),
            length: end.saturating_sub(start),
            offset: FileOffset(offset),
            identity: FileIdentity::None,
            protection,
            flags,
            path: path.as_bytes(),
        };
        self.add(Sideband::Mmap(mmap), misc::KERNEL);
    }

    /// Adds nothing if the kernel hides its addresses.
    pub fn kernel(&mut self, machine: &Machine) {
        /// Only per-CPU variables come before the kernel's code.
        const MOST_LINES: usize = 4096;
        /// Finding the true end would mean reading all symbols, which takes a tenth of a second. No image is larger.
        const LARGEST_IMAGE: u64 = 128 << 20;
        let Ok(kallsyms) = std::fs::File::open(machine.proc.join("kallsyms")) else { return };
        let mut lines = std::io::BufReader::new(kallsyms).lines().map_while(Result::ok).take(MOST_LINES);
        let anchor = lines.find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [address, _, name @ ("_text" | "_stext")] => Some((hex(address)?, name.to_owned())),
            _ => None,
        });
        let Some((start @ 1.., name)) = anchor else { return };
        let modules = std::fs::read_to_string(machine.proc.join("modules")).unwrap_or_default();
        let module = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [name, size, _, _, _, address, ..] => Some((hex(address)?, size.parse::<u64>().ok()?, format!("[{name}]"))),
            _ => None,
        };
        let mut modules: Vec<_> = modules.lines().filter_map(module).collect();
        modules.sort();
        self.add_kernel_code(start, start.saturating_add(LARGEST_IMAGE), start, &format!("{KERNEL_NAME}{name}"));
        for (index, (start, size, name)) in modules.iter().enumerate() {
            // A module's size includes its data, which lies elsewhere.
            let next = modules.get(index + 1).map_or(u64::MAX, |(next, ..)| *next);
            self.add_kernel_code(*start, start.saturating_add(*size).min(next), 0, name);
        }
        for (address, length, name) in oxperf_bpf::loaded_programs() {
            self.add(Sideband::Ksymbol { address: Address(address), length, removed: false, name: name.as_bytes() }, 0);
        }
    }

    pub fn cgroups(&mut self, machine: &Machine) {
        for cgroup in Hierarchy::find(machine).map(|hierarchy| hierarchy.all()).unwrap_or_default() {
            self.add(
                Sideband::Cgroup {
                    id: cgroup.id,
                    path: format!("/{}", cgroup.name.trim_start_matches('/')).as_bytes(),
                },
                0,
            );
        }
    }

    /// A workload that has not started yet has only a name, the one that perf gives it.
    pub fn held_workload(&mut self, pid: u32) {
        self.add(Sideband::Comm { pid: Pid(pid), tid: Tid(pid), name: b"perf-exec", is_exec: false }, 0);
    }

    pub fn process(&mut self, pid: u32) {
        let parent = status_field(pid, "PPid").and_then(|text| text.parse().ok()).unwrap_or(0);
        let threads = threads_of(pid);
        for tid in [pid].into_iter().chain(threads.iter().copied().filter(|tid| *tid != pid)) {
            let Some(name) = raw_comm(tid) else { continue };
            let parent = if tid == pid { parent } else { pid };
            self.add(
                Sideband::Fork(Lineage {
                    pid: Pid(pid),
                    parent_pid: Pid(parent),
                    tid: Tid(tid),
                    parent_tid: Tid(parent),
                }),
                misc::FORK_EXEC,
            );
            self.add(Sideband::Comm { pid: Pid(pid), tid: Tid(tid), name: &name, is_exec: false }, 0);
        }
        // A main thread that has exited has no maps, though its process has.
        let mut maps =
            threads.iter().take(2).filter_map(|tid| std::fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok());
        for line in maps.find(|maps| !maps.is_empty()).unwrap_or_default().split(|byte| *byte == b'\n') {
            let mmap = parse_mapping(pid, line).filter(|mmap| {
                mmap.protection & sideband::PROT_EXEC != 0 || self.tracking_flags.contains(AttrFlags::MMAP_DATA)
            });
            mmap.into_iter().for_each(|mmap| self.add(Sideband::Mmap(mmap), misc::USER));
        }
    }
}

/// Parses `start-end perms offset major:minor inode path`.
fn parse_mapping(pid: u32, line: &[u8]) -> Option<Mmap<'_>> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let ((start, end), permissions, offset, (major, minor), inode) =
        (next()?.split_once('-')?, next()?, next()?, next()?.split_once(':')?, next()?);
    let bits = [('r', sideband::PROT_READ), ('w', sideband::PROT_WRITE), ('x', sideband::PROT_EXEC)];
    Some(Mmap {
        pid: Pid(pid),
        tid: Tid(pid),
        start: Address(hex(start)?),
        length: hex(end)?.checked_sub(hex(start)?)?,
        offset: FileOffset(hex(offset)?),
        identity: FileIdentity::Inode {
            major: hex(major)? as u32,
            minor: hex(minor)? as u32,
            inode: inode.parse().ok()?,
            generation: 0,
        },
        protection: bits.iter().filter(|(letter, _)| permissions.contains(*letter)).map(|(_, bit)| bit).sum(),
        flags: if permissions.contains('s') { sideband::MAP_SHARED } else { sideband::MAP_PRIVATE },
        path: fields.next().map(<[u8]>::trim_ascii_start).filter(|path| !path.is_empty()).unwrap_or(b"//anon"),
    })
}
