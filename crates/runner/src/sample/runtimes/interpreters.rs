//! Finds the interpreter of each sampled process, and has it read the sampled thread.

use super::memory::ThreadMemory;
use foldhash::{HashMap, HashSet};
use oxperf_analysis::parallel::lock;
use oxperf_base::proc::{Region, paths_to_mapped_file};
use oxperf_base::{LanguageGap, Machine, Pid, Tid};
use oxperf_capture::tasks;
use oxperf_format::sample::Sample;
use oxperf_rewrite::InterpreterSample;
use oxperf_runtimes::{
    INTERPRETERS, Image, InterpreterProcess, InterpreterRuntime, SampledThread, Snapshot, Unreadable,
};
use oxperf_symbols::elf::{Elf, RawSymbols};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// Of processes, and of the threads of one. Past this many, all are forgotten, and those that still run are found
/// again.
const MOST_TASKS: usize = 16 << 10;

/// The same for files, each of which stays mapped. An agent sees containers come and go for months.
const MOST_FILES: usize = 256;

/// A file that holds an interpreter.
pub struct InterpreterFile {
    runtime: &'static InterpreterRuntime,
    elf: Elf,
    symbols: Arc<RawSymbols>,
}

impl InterpreterFile {
    /// Tries the ways to one file in turn. `Err` if none leads to it.
    pub fn recognise(paths: &[PathBuf]) -> Result<Option<Self>, NotOpened> {
        let elf = paths.iter().find_map(|path| Elf::open(path).ok()).ok_or(NotOpened)?;
        // A library that holds one exports it. A program that it is linked into need not.
        let symbols_with =
            |marker| elf.exports_with(marker).or_else(|| elf.is_program().then(|| elf.full_table_with(marker))?);
        let found = INTERPRETERS.iter().find_map(|runtime| Some((runtime, symbols_with(runtime.marker)?)));
        Ok(found.map(|(runtime, symbols)| Self { runtime, elf, symbols: Arc::new(symbols) }))
    }
}

/// The process may have gone, and another may still show the file.
pub struct NotOpened;

/// A device's two numbers, and an inode.
type FileId = (u32, u32, u64);

enum Process {
    Plain,
    Unreadable { name: Arc<str>, gap: LanguageGap },
    Open { name: Arc<str>, interpreter: InterpreterProcess, own_ids: HashMap<Tid, Tid> },
}

/// Those of all recorded processes. Any thread may ask.
pub struct Interpreters {
    machine: Machine,
    /// Where some process has had one. No other mapping is looked into.
    paths: Mutex<HashSet<Vec<u8>>>,
    /// Not by path, which means another file in each container.
    files: Mutex<HashMap<FileId, Option<Arc<InterpreterFile>>>>,
    processes: Mutex<HashMap<Pid, Arc<Mutex<Process>>>>,
}

fn without_deletion(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

impl Interpreters {
    pub fn new(machine: &Machine) -> Self {
        Self { machine: machine.clone(), paths: Mutex::default(), files: Mutex::default(), processes: Mutex::default() }
    }

    /// Notes a path that may hold one.
    pub fn expect_at(&self, path: &[u8]) {
        lock(&self.paths).insert(without_deletion(path).to_vec());
    }

    /// Has the next sample of a process look at it anew.
    pub fn forget(&self, pid: Pid) {
        lock(&self.processes).remove(&pid);
    }

    fn file_of(&self, region: &Region, pid: Pid) -> Option<Arc<InterpreterFile>> {
        let key = (region.major, region.minor, region.inode);
        if let Some(known) = lock(&self.files).get(&key) {
            return known.clone();
        }
        let paths = paths_to_mapped_file(&self.machine.proc, pid, &(region.start..region.end), region.path);
        let file = InterpreterFile::recognise(&paths).ok()?.map(Arc::new);
        let mut files = lock(&self.files);
        if files.len() == MOST_FILES {
            files.clear();
        }
        files.insert(key, file.clone());
        file
    }

    /// `None` if it has none. Unless it `tries_all` files, it needs the scout to have told of the path.
    fn open(&self, pid: Pid, tid: Tid, tries_all: bool) -> Option<Process> {
        let maps = std::fs::read(self.machine.proc.join(format!("{tid}/maps"))).ok()?;
        let may_hold_one = |region: &Region| {
            let is_expected = || lock(&self.paths).contains(without_deletion(region.path));
            region.permissions.contains('x') && region.inode != 0 && (tries_all || is_expected())
        };
        let mut regions = Region::parse_all(&maps).filter(may_hold_one);
        let (file, region) = regions.find_map(|region| Some((self.file_of(&region, pid)?, region)))?;
        let bias = file.elf.bias_of_code(region.start..region.end, region.offset)?;
        let image = Image { symbols: file.symbols.clone(), bias };
        let memory = match ThreadMemory::open(tid, &self.machine) {
            Ok(memory) => memory,
            Err(gap) => return Some(Process::Unreadable { name: file.runtime.name.into(), gap }),
        };
        match file.runtime.open(&image, region.start..region.end, &memory) {
            Ok(interpreter) => {
                log::debug!("process {pid}: reading the frames of {}", interpreter.name());
                Some(Process::Open { name: interpreter.name().into(), interpreter, own_ids: HashMap::default() })
            }
            Err(Unreadable::UnknownVersion(name)) => {
                Some(Process::Unreadable { name: name.into(), gap: LanguageGap::UnknownVersion })
            }
            Err(Unreadable::NotYet) => None,
        }
    }

    fn process(&self, pid: Pid, tid: Tid, tries_all: bool) -> Arc<Mutex<Process>> {
        if let Some(known) = lock(&self.processes).get(&pid) {
            return known.clone();
        }
        let process = Arc::new(Mutex::new(self.open(pid, tid, tries_all).unwrap_or(Process::Plain)));
        let mut processes = lock(&self.processes);
        if processes.len() == MOST_TASKS {
            processes.clear();
        }
        processes.entry(pid).or_insert(process).clone()
    }

    fn own_id(&self, tid: Tid) -> Tid {
        let ids = tasks::status_field(&self.machine, tid, "NSpid").unwrap_or_default();
        ids.split_whitespace().next_back().and_then(|id| id.parse().ok()).map_or(tid, Tid)
    }

    /// `None` for a sample of a process that has none. A thread that `is_waiting` for this cannot wait for the scout
    /// too, so all files of a new process are then looked into.
    pub fn read(&self, sample: &Sample, is_waiting: bool) -> Option<InterpreterSample> {
        let (pid, tid) = (sample.origin.pid, sample.origin.tid);
        let start = sample.user_registers.stack_pointer_here().filter(|_| sample.user_registers.is_of_64_bit_task())?;
        match &mut *lock(&self.process(pid, tid, is_waiting)) {
            Process::Plain => None,
            Process::Unreadable { name, gap } => Some(InterpreterSample { runtime: name.clone(), reading: Err(*gap) }),
            Process::Open { name, interpreter, own_ids } => {
                if own_ids.len() == MOST_TASKS {
                    own_ids.clear();
                }
                let thread = SampledThread {
                    own_id: *own_ids.entry(tid).or_insert_with(|| self.own_id(tid)),
                    registers: &Vec::from_iter(sample.user_registers.values.iter()),
                    stack: Snapshot { start, bytes: sample.user_stack },
                    is_waiting,
                };
                let reading = match interpreter.read(&thread, &ThreadMemory(tid)) {
                    // A process can take the right away, as one does that guards its secrets.
                    Some(reading) if reading.calls.is_empty() => {
                        ThreadMemory::open(tid, &self.machine).map(|_| Some(reading))
                    }
                    reading => Ok(reading),
                };
                Some(InterpreterSample { runtime: name.clone(), reading })
            }
        }
    }
}
