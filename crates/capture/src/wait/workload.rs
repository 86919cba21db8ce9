//! The command that is measured. It is forked early and held, so that its events can be opened before it starts.

use crate::sys::{self, InheritedSignals, Reaped};
use crate::tasks::CpuTime;
use oxperf_base::text::printable;
use oxperf_base::{Error, Pid, Result};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{PidfdFlags, Resource, Rlimit, Signal, getrlimit, pidfd_open, pidfd_send_signal, setrlimit};
use std::ffi::{CString, OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

/// What a shell exits with when it cannot start a program.
const NOT_STARTED: u8 = 127;

/// A program to run and to measure.
#[derive(Clone, Debug)]
pub struct Command {
    /// The program, then its arguments.
    pub words: Vec<OsString>,
    /// Variables to set or replace.
    pub environment: Vec<(OsString, OsString)>,
    /// Whether its standard output goes to standard error, because ours carries the recording.
    pub redirects_output: bool,
    /// The signals that it starts with ignored or blocked.
    pub signals: InheritedSignals,
    /// The limit on descriptors before we raised it for ourselves.
    descriptor_limit: Rlimit,
}

impl Command {
    /// `None` for no words.
    pub fn new(words: Vec<OsString>) -> Option<Self> {
        if words.is_empty() {
            return None;
        }
        let descriptor_limit = getrlimit(Resource::Nofile);
        Some(Self {
            words,
            environment: Vec::new(),
            redirects_output: false,
            signals: InheritedSignals::default(),
            descriptor_limit,
        })
    }

    /// Our environment with its changes, as `NAME=value`.
    fn variables(&self) -> Vec<OsString> {
        let is_replaced = |name: &OsString| self.environment.iter().any(|(replaced, _)| replaced == name);
        let inherited = std::env::vars_os().filter(|(name, _)| !is_replaced(name));
        inherited.chain(self.environment.clone()).map(|(name, value)| [name, value].join(OsStr::new("="))).collect()
    }

    /// On one line, safe to print.
    pub fn display(&self) -> String {
        printable(&self.words.join(" ".as_ref()).to_string_lossy()).into_owned()
    }
}

/// Raises our soft limit on descriptors to the hard one, and gives that. Make any [`Command`] first.
pub fn raise_descriptor_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// How a workload ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exit {
    /// As a shell reports it: the exit status, or 128 and the signal.
    pub code: u8,
    /// The signal that ended it, unless that was ours.
    pub signal: Option<i32>,
    /// With that of the children that it waited for.
    pub cpu_time: CpuTime,
    /// The most bytes that it had in memory, or any one of those children.
    pub peak_resident: u64,
}

pub(super) fn status_after_signal(signal: i32) -> u8 {
    128 + signal as u8
}

pub(super) struct Workload {
    pub pid: Pid,
    pub handle: Arc<OwnedFd>,
    program: String,
    /// Until it is started.
    gate: Option<OwnedFd>,
    failure: OwnedFd,
    exit: Option<Exit>,
}

pub(super) fn process_handle(pid: Pid) -> Result<OwnedFd, Errno> {
    pidfd_open(rustix::process::Pid::from_raw(pid.signed()).ok_or(Errno::SRCH)?, PidfdFlags::empty())
}

fn cannot_start(program: &str, error: Errno) -> Error {
    Error::io(format_args!("cannot start `{program}`"), error).with_exit_code(NOT_STARTED)
}

fn c_strings(texts: &[OsString]) -> Result<Vec<CString>, Errno> {
    texts.iter().map(|text| CString::new(text.as_bytes()).map_err(|_| Errno::INVAL)).collect()
}

impl Workload {
    pub fn prepare(command: &Command) -> Result<Self> {
        let program = printable(&command.words[0].to_string_lossy()).into_owned();
        let failed = |error| cannot_start(&program, error);
        let (gate_reader, gate) = pipe_with(PipeFlags::CLOEXEC).map_err(failed)?;
        let (failure, failure_writer) = pipe_with(PipeFlags::CLOEXEC).map_err(failed)?;
        let Rlimit { current, maximum } = command.descriptor_limit;
        let launch = sys::Launch {
            arguments: &c_strings(&command.words).map_err(failed)?,
            environment: &c_strings(&command.variables()).map_err(failed)?,
            gate: gate_reader.as_fd(),
            gate_writer: gate.as_fd(),
            failure: failure_writer.as_fd(),
            descriptor_limit: libc::rlimit {
                rlim_cur: current.unwrap_or(libc::RLIM_INFINITY),
                rlim_max: maximum.unwrap_or(libc::RLIM_INFINITY),
            },
            signals: command.signals,
            redirects_output: command.redirects_output,
        };
        let pid = sys::fork_workload(&launch).map_err(failed)?;
        let handle = process_handle(pid).map_err(|error| {
            failed(error).help("oxperf needs `pidfd_open`, which a seccomp filter may deny, and Linux 5.10")
        })?;
        Ok(Self { pid, handle: Arc::new(handle), program, gate: Some(gate), failure, exit: None })
    }

    /// Returns once the program has replaced the child.
    pub fn start(&mut self) -> Result<()> {
        let mut errno = [0; 4];
        if let Some(gate) = self.gate.take() {
            _ = rustix::io::write(gate, b"!");
        }
        if rustix::io::retry_on_intr(|| rustix::io::read(&self.failure, &mut errno)) != Ok(errno.len()) {
            return Ok(());
        }
        let error = Errno::from_raw_os_error(i32::from_ne_bytes(errno));
        let cure = match error {
            Errno::NOENT if self.program.contains('/') => {
                "check the path, and that the interpreter that the file names exists"
            }
            Errno::NOENT => "it is not on the PATH; a program in this folder is written `./NAME`",
            Errno::ACCESS => "check that it is a file, and that you may execute it (`chmod +x`)",
            _ => "check that it runs without oxperf",
        };
        Err(cannot_start(&self.program, error).help(cure))
    }

    pub fn send(&self, signal: Signal) {
        _ = pidfd_send_signal(&self.handle, signal);
    }

    /// Waits for its end.
    pub fn reap(&mut self) -> Exit {
        *self.exit.get_or_insert_with(|| {
            let Ok(Reaped { status, cpu_time, peak_resident }) = sys::reap(self.pid) else { return Exit::default() };
            if libc::WIFSIGNALED(status) {
                let signal = libc::WTERMSIG(status);
                Exit { code: status_after_signal(signal), signal: Some(signal), cpu_time, peak_resident }
            } else {
                Exit { code: libc::WEXITSTATUS(status) as u8, signal: None, cpu_time, peak_resident }
            }
        })
    }

    pub fn exit(&self) -> Option<Exit> {
        self.exit
    }
}

impl Drop for Workload {
    /// On the way out after an error. One that has started gets the signal that perf would send.
    fn drop(&mut self) {
        match (self.exit, self.gate.take()) {
            (Some(_), _) => {}
            (None, Some(_)) => {
                self.send(Signal::KILL);
                self.reap();
            }
            (None, None) => self.send(Signal::TERM),
        }
    }
}
