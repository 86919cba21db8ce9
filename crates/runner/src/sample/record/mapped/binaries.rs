//! Follows which processes map each program and library, so that those of sampled processes can be identified.

use super::copies::Copier;
use super::identities::Identities;
use crate::sample::held_file::HeldFile;
use foldhash::HashMap;
use oxperf_analysis::timeline::{is_generated_code, is_jitdump};
use oxperf_base::{Machine, Pid};
use oxperf_format::sideband::{FileIdentity, Mmap, VDSO32_NAME};
use oxperf_symbols::elf::Elf;
use oxperf_symbols::kernel;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

/// Past this many files the recording has only what the kernel says about them.
const MOST_FILES: usize = 8192;
/// Rings are drained one after another, so a process's records can come after its exit.
const EXITED_PROCESSES_KEPT: usize = 1024;

struct Binary {
    /// See [`Mmap::file_key`].
    key: Vec<u8>,
    path: Vec<u8>,
    /// As the kernel gave it.
    build_id: Option<Vec<u8>>,
    held: Option<HeldFile>,
    /// Whether a process that mapped it has a sample.
    is_sampled: bool,
}

#[derive(Default)]
struct Process {
    /// Places in the list of binaries. Children share their parent's until they map more.
    binaries: Arc<Vec<usize>>,
    is_sampled: bool,
}

/// The mapped programs and libraries, and which processes have each.
#[derive(Default)]
pub struct Binaries {
    all: Vec<Binary>,
    by_key: HashMap<Vec<u8>, usize>,
    processes: HashMap<Pid, Process>,
    exited: VecDeque<Pid>,
    passed_over: u64,
    vdso32: Option<Elf>,
}

impl Binaries {
    /// `live_paths` gives the ways to the file through its process.
    pub fn add(&mut self, mmap: &Mmap, live_paths: impl FnOnce() -> Vec<PathBuf>, machine: &Machine) {
        self.take_vdso32(mmap, machine);
        if !mmap.path.starts_with(b"/") || is_generated_code(mmap) || is_jitdump(mmap.path) {
            return;
        }
        let Some(index) = self.index_of(mmap) else {
            self.passed_over += 1;
            return;
        };
        let binary = &mut self.all[index];
        if binary.held.is_none() {
            binary.held = HeldFile::open(mmap, live_paths(), machine);
        }
        let process = self.processes.entry(mmap.pid).or_default();
        binary.is_sampled |= process.is_sampled;
        if !process.binaries.contains(&index) {
            Arc::make_mut(&mut process.binaries).push(index);
        }
    }

    /// Only a 32-bit process has that vdso, so it is read from the first one that is still running.
    fn take_vdso32(&mut self, mmap: &Mmap, machine: &Machine) {
        if self.vdso32.is_none() && mmap.is_low_vdso() {
            let memory = machine.proc.join(format!("{}/mem", mmap.pid));
            self.vdso32 = kernel::read_vdso(&memory, mmap.start..mmap.start.end_of(mmap.length));
        }
    }

    /// `None` for a new file when there is no room for more.
    fn index_of(&mut self, mmap: &Mmap) -> Option<usize> {
        let key = mmap.file_key();
        if let Some(index) = self.by_key.get(&key) {
            return Some(*index);
        }
        let index = self.all.len();
        if index == MOST_FILES {
            return None;
        }
        let build_id = match mmap.identity {
            FileIdentity::BuildId(id) => Some(id.to_vec()),
            _ => None,
        };
        self.by_key.insert(key.clone(), index);
        self.all.push(Binary { key, path: mmap.path.to_vec(), build_id, held: None, is_sampled: false });
        Some(index)
    }

    /// How many mappings were of files that there was no room for.
    pub fn passed_over(&self) -> u64 {
        self.passed_over
    }

    pub fn note_fork(&mut self, parent: Pid, child: Pid) {
        let inherited = self.processes.get(&parent).map(|parent| parent.binaries.clone()).unwrap_or_default();
        let process = self.processes.entry(child).or_default();
        // Its own records may have come first, from another ring.
        if process.binaries.is_empty() {
            *process = Process { binaries: inherited, is_sampled: false };
        }
    }

    pub fn note_exit(&mut self, pid: Pid) {
        self.exited.push_back(pid);
        if self.exited.len() > EXITED_PROCESSES_KEPT
            && let Some(oldest) = self.exited.pop_front()
        {
            self.processes.remove(&oldest);
        }
    }

    #[inline]
    pub fn note_sample(&mut self, pid: Pid) {
        let process = self.processes.entry(pid).or_default();
        if !process.is_sampled {
            process.is_sampled = true;
            for index in process.binaries.iter() {
                self.all[*index].is_sampled = true;
            }
        }
    }

    /// Identifies the kernel's code and the files of sampled processes, and has those copied.
    pub fn identify(self, machine: &Machine, takes_unsampled: bool, copier: &mut Copier) -> Identities {
        let mut identities = Identities::default();
        identities.add_kernel(machine);
        identities.add_vdso("[vdso]", kernel::running_vdso(), copier);
        identities.add_vdso(VDSO32_NAME, self.vdso32, copier);
        for binary in self.all {
            if binary.is_sampled || takes_unsampled {
                identities.add_binary(binary.key, binary.path, binary.build_id, binary.held, copier);
            }
        }
        identities
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_base::{Address, FileOffset};
    use oxperf_format::sideband::PROT_EXEC;

    fn map(binaries: &mut Binaries, pid: Pid, path: &str) {
        let mmap = Mmap {
            pid,
            tid: pid.main_thread(),
            start: Address(0x1000),
            length: 0x1000,
            offset: FileOffset(0),
            identity: FileIdentity::BuildId(b"an id"),
            protection: PROT_EXEC,
            flags: 0,
            path: path.as_bytes(),
        };
        binaries.add(&mmap, Vec::new, &Machine::running());
    }

    fn listed(binaries: Binaries) -> Vec<String> {
        let entries = binaries.identify(&Machine::running(), false, &mut Copier::new(None)).build_ids.into_iter();
        entries.map(|entry| String::from_utf8(entry.path).unwrap()).filter(|path| path.starts_with('/')).collect()
    }

    #[test]
    fn only_the_files_of_sampled_processes_are_listed_with_those_that_they_inherited() {
        let mut binaries = Binaries::default();
        map(&mut binaries, Pid(1), "/absent/inherited");
        binaries.note_fork(Pid(1), Pid(2));
        map(&mut binaries, Pid(1), "/absent/parents");
        binaries.note_exit(Pid(2));
        binaries.note_sample(Pid(2));
        map(&mut binaries, Pid(2), "/absent/later");
        map(&mut binaries, Pid(2), "//anon");
        assert_eq!(listed(binaries), ["/absent/inherited", "/absent/later"]);
    }

    #[test]
    fn past_the_limit_new_files_are_counted_and_known_ones_are_still_followed() {
        let mut binaries = Binaries::default();
        for number in 0..MOST_FILES as u32 + 3 {
            map(&mut binaries, Pid(number + 2), &format!("/absent/{number}"));
        }
        map(&mut binaries, Pid(1), "/absent/7");
        binaries.note_sample(Pid(1));
        assert_eq!(binaries.passed_over(), 3);
        assert_eq!(listed(binaries), ["/absent/7"]);
    }
}
