//! The command that is measured. It is forked early and held, so that its events can be opened before it starts.

use crate::sys;
use oxperf_base::text::printable;
use oxperf_base::{Error, Result};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, Signal, getrlimit, pidfd_open, pidfd_send_signal, setrlimit};
use std::ffi::{CString, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Command {
    /// The program, then its arguments.
    pub words: Vec<OsString>,
    /// Variables to set or replace.
    pub environment: Vec<(OsString, OsString)>,
    /// Whether its standard output goes to standard error, because ours carries the recording.
    pub redirects_output: bool,
    /// The limit on descriptors before we raised it for ourselves.
    descriptor_limit: Rlimit,
}

impl Command {
    /// `None` for no words.
    pub fn new(words: Vec<OsString>) -> Option<Self> {
        (!words.is_empty()).then(|| Self {
            words,
            environment: Vec::new(),
            redirects_output: false,
            descriptor_limit: getrlimit(Resource::Nofile),
        })
    }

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

#[derive(Clone, Copy, Debug, Default)]
pub struct Exit {
    /// As a shell reports it: the exit status, or 128 and the signal.
    pub code: u8,
    pub signal: Option<i32>,
    pub user_time: Duration,
    pub system_time: Duration,
}

pub struct Workload {
    pub pid: u32,
    pub(crate) handle: Arc<OwnedFd>,
    program: String,
    /// Until it is started.
    gate: Option<OwnedFd>,
    failure: OwnedFd,
    exit: Option<Exit>,
}

pub(crate) fn process_handle(pid: u32) -> Result<OwnedFd, Errno> {
    pidfd_open(Pid::from_raw(pid as i32).ok_or(Errno::SRCH)?, PidfdFlags::empty())
}

impl Workload {
    pub fn prepare(command: &Command) -> Result<Self> {
        let program = printable(&command.words[0].to_string_lossy()).into_owned();
        let failed = |error: Errno| Error::io(format_args!("cannot start `{program}`"), error).with_exit_code(127);
        let c_string = |text: &std::ffi::OsStr| CString::new(text.as_bytes()).map_err(|_| failed(Errno::INVAL));
        let inherited = std::env::vars_os().filter(|(name, _)| command.environment.iter().all(|(own, _)| own != name));
        let environment = inherited
            .chain(command.environment.clone())
            .map(|(name, value)| c_string(&[name, value].join("=".as_ref())));
        let pipe = || pipe_with(PipeFlags::CLOEXEC).map_err(failed);
        let ((gate_reader, gate), (failure, failure_writer)) = (pipe()?, pipe()?);
        let Rlimit { current, maximum } = command.descriptor_limit;
        let launch = sys::Launch {
            arguments: &command.words.iter().map(|word| c_string(word)).collect::<Result<Vec<_>>>()?,
            environment: &environment.collect::<Result<Vec<_>>>()?,
            gate: gate_reader.as_fd(),
            gate_writer: gate.as_fd(),
            failure: failure_writer.as_fd(),
            descriptor_limit: libc::rlimit {
                rlim_cur: current.unwrap_or(libc::RLIM_INFINITY),
                rlim_max: maximum.unwrap_or(libc::RLIM_INFINITY),
            },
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
        self.gate.take().inspect(|gate| _ = rustix::io::write(gate, b"!"));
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
        Err(Error::io(format_args!("cannot start `{}`", self.program), error).help(cure).with_exit_code(127))
    }

    pub fn send(&self, signal: Signal) {
        _ = pidfd_send_signal(&self.handle, signal);
    }

    /// Waits for its end.
    pub fn reap(&mut self) -> Exit {
        *self.exit.get_or_insert_with(|| {
            let Ok((status, user_time, system_time)) = sys::reap(self.pid) else { return Exit::default() };
            let signal = libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status));
            Exit {
                code: signal.map_or(libc::WEXITSTATUS(status), |signal| 128 + signal) as u8,
                signal,
                user_time,
                system_time,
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
