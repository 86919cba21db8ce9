//! .NET, which names its code in a jitdump file and a map when it is asked to through its diagnostic socket.
//!
//! That works alike for a program that was launched, one behind any wrapper, and one that is attached to, and puts
//! nothing into an environment that children would inherit.

mod socket;

use foldhash::HashSet;
use oxperf_base::Pid;
use oxperf_base::proc::Region;
use oxperf_symbols::jit::LiveProcess;
use socket::{Command, DiagnosticSocket};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// As many as a recording stores the files of.
const MOST_REQUESTS: usize = 1024;

/// Whether a runtime maps the code of this file only once it has started. Before that, a request can crash it.
fn shows_start(path: &[u8]) -> bool {
    path.ends_with(b"/libclrjit.so") || path.ends_with(b".dll") && !path.ends_with(b"/System.Private.CoreLib.dll")
}

/// The jitdump file that a process has mapped, as it sees it.
fn mapped_dump(proc: &Path, pid: Pid) -> Option<PathBuf> {
    let maps = std::fs::read(proc.join(format!("{pid}/maps"))).ok()?;
    let is_dump = |path: &&Path| {
        path.extension() == Some("dump".as_ref())
            && path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"jit-"))
    };
    Region::parse_all(&maps).map(|region| Path::new(OsStr::from_bytes(region.path))).find(is_dump).map(Path::to_owned)
}

/// A process that is writing files because we have asked.
struct Request {
    socket: DiagnosticSocket,
    /// That of its files. This outlives the process's container.
    folder: File,
    own_id: Pid,
}

impl Request {
    fn make(proc: &Path, pid: Pid, process: &LiveProcess) -> Option<Self> {
        // Its user has asked already, and may want the file.
        if mapped_dump(proc, pid).is_some() || process.folder().join(&process.map_name).exists() {
            return None;
        }
        let socket = DiagnosticSocket::of(proc, pid, process)?;
        let usual_folder = File::open(process.folder().join(".")).ok()?;
        match socket.send(Command::StartDump) {
            Ok(()) => log::debug!("process {pid}: .NET is naming its code"),
            // One that is only slow to answer may still begin.
            Err(error) => log::debug!("process {pid}: .NET was asked to name its code: {error}"),
        }
        let chosen = mapped_dump(proc, pid).and_then(|path| File::open(process.path_of(path.parent()?).join(".")).ok());
        Some(Self { socket, folder: chosen.unwrap_or(usual_folder), own_id: process.own_id })
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        _ = self.socket.send(Command::StopDump);
        for (start, extension) in [("jit", "dump"), ("perf", "map"), ("perfinfo", "map")] {
            let name = format!("{start}-{}.{extension}", self.own_id);
            _ = rustix::fs::unlinkat(&self.folder, name, rustix::fs::AtFlags::empty());
        }
    }
}

/// The processes that have been asked. When this is dropped they are told to stop, and their files are removed.
#[derive(Default)]
pub struct Requests {
    /// Each process with its start.
    considered: HashSet<(Pid, Duration)>,
    made: Vec<Request>,
}

impl Requests {
    /// Asks a process, if a file whose code it has mapped shows it to be .NET. That waits for its answer.
    pub fn note_mapping(&mut self, proc: &Path, pid: Pid, path: &[u8]) {
        if shows_start(path)
            && self.made.len() < MOST_REQUESTS
            && let Some(process) = LiveProcess::observe(proc, pid)
            && self.considered.insert((pid, process.since_boot))
        {
            self.made.extend(Request::make(proc, pid, &process));
        }
    }
}
