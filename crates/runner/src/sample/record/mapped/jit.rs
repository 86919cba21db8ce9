//! Takes the files in which JIT compilers name their code into the recording, through each process's own view.

use oxperf_analysis::timeline::{is_anonymous, is_jitdump};
use oxperf_base::{Machine, Pid};
use oxperf_capture::tasks;
use oxperf_format::extension::Pairs;
use oxperf_format::features::{Features, feature};
use oxperf_format::sideband::Mmap;
use oxperf_symbols::mapped::open_regular;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

const MOST_PROCESSES: usize = 1024;
/// For all files together. Those that do not fit are read from where they are.
const MOST_BYTES: u64 = 512 << 20;

/// A process that may be compiling code.
struct JitProcess {
    /// Its `/tmp`, which this keeps alive. Java writes its map there only as it exits.
    folder: Option<File>,
    map_name: String,
    /// Held in case they are deleted.
    map: Option<File>,
    dump: Option<File>,
}

/// The id that a process has for itself, in the innermost of its namespaces.
fn own_pid(machine: &Machine, pid: Pid) -> Option<Pid> {
    tasks::status_field(machine, pid.main_thread(), "NSpid")?.split_whitespace().last()?.parse().ok()
}

impl JitProcess {
    fn new(pid: Pid, machine: &Machine) -> Self {
        // The last dot makes anything but a folder fail to open.
        let folder = File::open(format!("/proc/{pid}/root/tmp/.")).or_else(|_| File::open("/tmp/.")).ok();
        let map_name = format!("perf-{}.map", own_pid(machine, pid).unwrap_or(pid));
        Self { folder, map_name, map: None, dump: None }
    }

    fn open_map(&self) -> Option<File> {
        let path = PathBuf::from(format!("/proc/self/fd/{}/{}", self.folder.as_ref()?.as_raw_fd(), self.map_name));
        // Following a link would put a file that its maker could not read into our recording.
        if path.is_symlink() {
            return None;
        }
        open_regular(&path).ok()
    }
}

/// `None` for a file of more than `room` bytes.
fn read_within(file: File, room: u64) -> Option<Vec<u8>> {
    if file.metadata().ok()?.len() > room {
        return None;
    }
    let mut contents = Vec::new();
    file.take(room).read_to_end(&mut contents).ok()?;
    Some(contents)
}

#[derive(Default)]
pub struct JitFiles {
    processes: BTreeMap<Pid, JitProcess>,
}

impl JitFiles {
    /// `live_paths` gives the ways to the mapped file through its process.
    pub fn add(&mut self, mmap: &Mmap, live_paths: impl FnOnce() -> Vec<PathBuf>, machine: &Machine) {
        let is_dump = is_jitdump(mmap.path);
        let has_room = self.processes.len() < MOST_PROCESSES || self.processes.contains_key(&mmap.pid);
        if !has_room || !(is_dump || is_anonymous(mmap.path)) {
            return;
        }
        let process = self.processes.entry(mmap.pid).or_insert_with(|| JitProcess::new(mmap.pid, machine));
        if is_dump {
            let mut paths = live_paths();
            paths.push(OsStr::from_bytes(mmap.path).into());
            process.dump = paths.iter().find_map(|path| open_regular(path).ok());
        } else if process.map.is_none() {
            process.map = process.open_map();
        }
    }

    pub fn store(self, features: &mut Features) -> std::io::Result<()> {
        let mut files = Pairs::new();
        let mut room = MOST_BYTES;
        for (pid, process) in self.processes {
            let name = if process.dump.is_some() { format!("{pid}.dump") } else { format!("{pid}.map") };
            let latest_map = process.open_map();
            let Some(file) = process.dump.or(latest_map).or(process.map) else { continue };
            match read_within(file, room) {
                Some(contents) => {
                    room -= contents.len() as u64;
                    files.push((name.into_bytes(), contents));
                }
                None => {
                    log::debug!("the JIT names of process {pid} are not stored, and will be read from where they are")
                }
            }
        }
        features.set_pairs(feature::JIT_FILES, &files)
    }
}
