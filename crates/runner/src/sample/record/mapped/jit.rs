//! Takes the files in which JIT compilers name their code into the recording, through each process's own view.

use oxperf_analysis::timeline::{is_anonymous, is_jitdump};
use oxperf_base::{Ledger, Loss, Machine, Pid};
use oxperf_capture::tasks;
use oxperf_format::extension::Pairs;
use oxperf_format::features::feature;
use oxperf_format::sideband::Mmap;
use oxperf_rewrite::RecordingWriter;
use oxperf_symbols::mapped::open_regular;
use std::collections::{BTreeMap, BTreeSet};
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
        let folder = File::open(machine.proc.join(format!("{pid}/root/tmp/."))).or_else(|_| File::open("/tmp/.")).ok();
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

/// The maps and dumps of all processes that compile code.
#[derive(Default)]
pub struct JitFiles {
    processes: BTreeMap<Pid, JitProcess>,
    /// Those that there was no room for, and that have such a file.
    passed_over: BTreeSet<Pid>,
}

impl JitFiles {
    /// `live_paths` gives the ways to the mapped file through its process.
    pub fn add(&mut self, mmap: &Mmap, live_paths: impl FnOnce() -> Vec<PathBuf>, machine: &Machine) {
        let is_dump = is_jitdump(mmap.path);
        if !is_dump && !is_anonymous(mmap.path) {
            return;
        }
        if self.processes.len() == MOST_PROCESSES && !self.processes.contains_key(&mmap.pid) {
            // Most programs with anonymous code, such as `grep -P`, name none of it, and lose nothing.
            if is_dump || JitProcess::new(mmap.pid, machine).open_map().is_some() {
                self.passed_over.insert(mmap.pid);
            }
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

    /// Gives the files by their names in the recording, up to `room` bytes, and enters the others in `ledger`.
    fn read(self, mut room: u64, ledger: &mut Ledger) -> Pairs {
        ledger.enter(Loss::FileNotKept, self.passed_over.len() as u64);
        let mut files = Pairs::new();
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
                    log::debug!("the JIT names of process {pid} are not stored, and will be read from where they are");
                    ledger.enter(Loss::FileNotKept, 1);
                }
            }
        }
        files
    }

    /// Puts the files into a header.
    pub fn store(self, writer: &mut RecordingWriter) -> std::io::Result<()> {
        let files = self.read(MOST_BYTES, &mut writer.ledger);
        writer.features().set_pairs(feature::JIT_FILES, &files)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_base::{Address, FileOffset};
    use oxperf_format::sideband::{FileIdentity, PROT_EXEC};
    use std::path::Path;

    /// Has a process of the machine below `root` map anonymous code, with this map in its `/tmp`.
    fn compile_code(files: &mut JitFiles, root: &Path, pid: Pid, map: Option<&str>) {
        let machine = Machine { sys: root.join("sys"), proc: root.join("proc") };
        let folder = machine.proc.join(format!("{pid}/root/tmp"));
        std::fs::create_dir_all(&folder).unwrap();
        if let Some(map) = map {
            std::fs::write(folder.join(format!("perf-{pid}.map")), map).unwrap();
        }
        let mmap = Mmap {
            pid,
            tid: pid.main_thread(),
            start: Address(0x1000),
            length: 0x1000,
            offset: FileOffset(0),
            identity: FileIdentity::None,
            protection: PROT_EXEC,
            flags: 0,
            path: b"//anon",
        };
        files.add(&mmap, Vec::new, &machine);
    }

    #[test]
    fn a_map_that_does_not_fit_is_a_loss_and_later_ones_still_may() {
        let root = tempfile::tempdir().unwrap();
        let mut files = JitFiles::default();
        for (pid, map) in [(1, Some("1 1 a\n")), (2, Some("1 1 too_long\n")), (3, None), (4, Some("1 1 b\n"))] {
            compile_code(&mut files, root.path(), Pid(pid), map);
        }
        let mut ledger = Ledger::default();
        let stored = files.read(13, &mut ledger);
        assert_eq!(stored, [(b"1.map".into(), b"1 1 a\n".into()), (b"4.map".into(), b"1 1 b\n".into())]);
        assert_eq!(ledger.count(Loss::FileNotKept), 1);
    }

    #[test]
    fn past_the_limit_only_a_process_with_a_map_is_a_loss() {
        let root = tempfile::tempdir().unwrap();
        let mut files = JitFiles::default();
        for pid in 0..MOST_PROCESSES as u32 {
            let process = JitProcess { folder: None, map_name: String::new(), map: None, dump: None };
            files.processes.insert(Pid(pid), process);
        }
        for (pid, map) in [(5000, Some("1 1 a\n")), (5000, Some("1 1 a\n")), (5001, None)] {
            compile_code(&mut files, root.path(), Pid(pid), map);
        }
        let mut ledger = Ledger::default();
        assert_eq!(files.read(MOST_BYTES, &mut ledger), []);
        assert_eq!(ledger.count(Loss::FileNotKept), 1);
    }
}
