//! Takes the files in which JIT compilers name their code into the recording, through each process's own view.
//!
//! Only the recorder can see whose a process is and when it started, so it also stores why it has refused a file.

mod process;

#[cfg(test)]
mod tests;

use oxperf_analysis::timeline::{is_generated_code, is_jitdump};
use oxperf_base::{Ledger, Loss, Machine, Nanos, Pid};
use oxperf_capture::wait::{monotonic_time, processor_ticks};
use oxperf_format::extension::Pairs;
use oxperf_format::features::feature;
use oxperf_format::sideband::{Lineage, Mmap};
use oxperf_rewrite::RecordingWriter;
use oxperf_symbols::jit::{END_KEY, JitCode, LiveProcess, ProcessKey, Stored, TICKS_KEY};
use process::{JitProcess, MOST_BYTES};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

const MOST_PROCESSES: usize = 1024;
/// A process that is gone before we can look at it is among the last to have started.
const FORKS_KEPT: usize = 1024;
/// For each process that is looked at, so that looking takes about a hundredth of the time.
const PAUSE_PER_LOOK: Duration = Duration::from_millis(5);

/// The maps and dumps of all processes that compile code.
pub struct JitFiles {
    machine: Machine,
    started: SystemTime,
    processes: BTreeMap<ProcessKey, JitProcess>,
    /// Those that there was no room for, and that have such a file.
    passed_over: BTreeSet<Pid>,
    /// Each child with its parent.
    recent_forks: VecDeque<(Pid, Pid)>,
    next_look: Instant,
    first_ticks: Option<String>,
}

/// This moment, by the processor's counter and by the monotonic clock.
fn ticks_and_time() -> Option<String> {
    Some(format!("{} {}", processor_ticks()?, monotonic_time().0))
}

impl JitFiles {
    pub fn new(machine: &Machine) -> Self {
        Self {
            machine: machine.clone(),
            started: SystemTime::now(),
            processes: BTreeMap::new(),
            passed_over: BTreeSet::new(),
            recent_forks: VecDeque::new(),
            next_look: Instant::now(),
            first_ticks: ticks_and_time(),
        }
    }

    /// The last process that is known to have had an id by some time.
    fn latest(&mut self, pid: Pid, time: Nanos) -> Option<(&ProcessKey, &mut JitProcess)> {
        self.processes.range_mut(ProcessKey { pid, after: Nanos::ZERO }..=ProcessKey { pid, after: time }).next_back()
    }

    /// A new key if the last process with the id had ended by then.
    fn key_at(&mut self, pid: Pid, time: Nanos) -> ProcessKey {
        let machine = self.machine.clone();
        let Some((key, process)) = self.latest(pid, time) else { return ProcessKey { pid, after: Nanos::ZERO } };
        match process.exited_at.filter(|exit| *exit < time) {
            Some(after) if !process.look_again(&machine) => ProcessKey { pid, after },
            _ => *key,
        }
    }

    /// `live_paths` gives the ways to the mapped file through its process.
    pub fn add(&mut self, mmap: &Mmap, time: Nanos, live_paths: impl FnOnce() -> Vec<PathBuf>) {
        let is_dump = is_jitdump(mmap.path);
        if !is_dump && !is_generated_code(mmap) {
            return;
        }
        let key = self.key_at(mmap.pid, time);
        let observe = || JitProcess::new(mmap.pid, &self.machine, self.started);
        if self.processes.len() == MOST_PROCESSES && !self.processes.contains_key(&key) {
            // Most programs with anonymous code, such as `grep -P`, name none of it, and lose nothing.
            if is_dump || observe().has_map() {
                self.passed_over.insert(mmap.pid);
            }
            return;
        }
        let process = self.processes.entry(key).or_insert_with(observe);
        process.inherit_users(|| {
            let (_child, parent) = self.recent_forks.iter().rfind(|(child, _parent)| *child == mmap.pid)?;
            LiveProcess::observe(&self.machine.proc, *parent)
        });
        if is_dump {
            process.hold_dump(mmap, &live_paths(), &self.machine);
        } else {
            process.code.add(mmap.start..mmap.start.end_of(mmap.length));
            process.hold_map(&self.machine);
        }
    }

    /// Servers start as root and then become another user, of which the kernel sends no record.
    pub fn watch_users(&mut self) {
        let now = Instant::now();
        if now < self.next_look {
            return;
        }
        self.next_look = now + PAUSE_PER_LOOK;
        for process in self.processes.values_mut().filter(|process| process.needs_watching()) {
            process.look_again(&self.machine);
            self.next_look += PAUSE_PER_LOOK;
        }
    }

    /// What is written to a process's file after its end is another's.
    pub fn note_exit(&mut self, thread: &Lineage, time: Nanos) {
        if let Some((_key, process)) = self.latest(thread.pid, time) {
            process.note_exit(thread.tid == thread.pid.main_thread(), time);
        }
    }

    /// A later process with an id must not move the end of an earlier one, even if it compiles nothing.
    pub fn note_start(&mut self, &Lineage { pid, parent_pid, .. }: &Lineage, time: Nanos) {
        if self.recent_forks.len() == FORKS_KEPT {
            self.recent_forks.pop_front();
        }
        self.recent_forks.push_back((pid, parent_pid));
        let key = self.key_at(pid, time);
        // A child compiles into the memory that it was forked with, and so may never map any.
        let names_code = self.latest(parent_pid, time).is_some_and(|(_, parent)| parent.has_map());
        if (key.after != Nanos::ZERO || names_code) && self.processes.len() < MOST_PROCESSES {
            self.processes.entry(key).or_insert_with(|| JitProcess::new(pid, &self.machine, self.started));
        }
    }

    /// Gives the files by their names in the recording, up to `room` bytes, and enters the others in `ledger`.
    fn read(self, mut room: u64, ledger: &mut Ledger) -> Pairs {
        ledger.enter(Loss::FileNotKept, self.passed_over.len() as u64);
        let mut files = Pairs::new();
        for (key, process) in self.processes {
            let refusal = match read_files(process, &self.machine, room, ledger) {
                Ok(copies) if copies.is_empty() => String::new(),
                Ok(copies) => {
                    for (stored, contents) in copies {
                        room -= contents.len() as u64;
                        files.push((key.encode(stored), contents));
                    }
                    continue;
                }
                Err(refusal) => refusal,
            };
            // Even without a refusal, the key keeps a later process from the file of an earlier one.
            if !refusal.is_empty() || key.after != Nanos::ZERO {
                files.push((key.encode(Stored::Refusal), refusal.into_bytes()));
            }
        }
        files
    }

    /// Puts the files into a header.
    pub fn store(self, writer: &mut RecordingWriter) -> std::io::Result<()> {
        let has_compilers = !self.processes.is_empty();
        let moments = self.first_ticks.clone().zip(ticks_and_time());
        let mut files = self.read(MOST_BYTES, &mut writer.ledger);
        if has_compilers && let Some((first, last)) = moments {
            files.push((TICKS_KEY.to_vec(), format!("{first} {last}").into_bytes()));
        }
        if has_compilers && let Ok(end) = SystemTime::UNIX_EPOCH.elapsed() {
            files.push((END_KEY.to_vec(), end.as_nanos().to_string().into_bytes()));
        }
        writer.features().set_pairs(feature::JIT_FILES, &files)
    }
}

/// Its dump, and its map unless that dump is whole, as far as they fit into `room` bytes.
fn read_files(
    process: JitProcess,
    machine: &Machine,
    mut room: u64,
    ledger: &mut Ledger,
) -> Result<Vec<(Stored, Vec<u8>)>, String> {
    let mut copies: Vec<(Stored, Vec<u8>)> = Vec::new();
    for file in process.into_files(machine)? {
        if copies.first().is_some_and(|(_, dump)| !JitCode::from_dump(dump).is_damaged) {
            break;
        }
        let Some(contents) = file.read_within(room).map_err(|refusal| refusal.to_string())? else {
            ledger.enter(Loss::FileNotKept, 1);
            break;
        };
        room -= contents.len() as u64;
        copies.push((Stored::Copy(file.format()), contents));
    }
    Ok(copies)
}
