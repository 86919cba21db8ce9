//! Loaded programs. Each lives only as long as its descriptor, so nothing stays behind however we exit.

use crate::btf::Btf;
use crate::builder::Builder;
use crate::instruction::Instruction;
use crate::refusal::{refusal, rejection};
use crate::sys::{self, ProgramKind};
use oxperf_base::{Cpu, Error, Result};
use oxperf_format::bytes::until_nul;
use rustix::io::Errno;
use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Fails, saying why and what to try, if this user may not trace with BPF.
pub fn check_privilege() -> Result<()> {
    Program::load(Hook::Sample, |code| code.exit(1)).map(drop)
}

/// The address, length and name of each program that is loaded now, as far as this user may know.
pub fn loaded_programs() -> Vec<(u64, u32, String)> {
    let mut programs = Vec::new();
    for program in sys::loaded_programs() {
        if let Ok(code) = sys::machine_code(program.as_fd())
            && code.address.0 != 0
        {
            // As /proc/kallsyms has it.
            let name = format!("bpf_prog_{}_{}", hex::encode(code.tag), String::from_utf8_lossy(until_nul(&code.name)));
            programs.push((code.address.0, code.length, name.trim_end_matches('_').to_owned()));
        }
    }
    programs
}

/// When a program runs.
#[derive(Clone, Copy)]
pub enum Hook<'a> {
    /// On the overflows of the events that it is given to.
    Sample,
    /// On the tracepoint of the event that it is given to, with the record.
    Record,
    /// Like [`Self::Record`], on a system call's tracepoint, where it may wait for the caller's memory.
    SleepingRecord,
    /// On the kprobe or uprobe of the event that it is given to.
    Probe,
    /// When we run it.
    Request,
    /// On a tracepoint, with its arguments.
    Tracepoint(&'a CStr),
    /// At the entry of a function of the kernel, with its arguments.
    Entry(&'a Btf, &'a str),
    /// At its return, with its arguments and then its result.
    Return(&'a Btf, &'a str),
}

impl Hook<'_> {
    fn kind(self) -> Result<ProgramKind> {
        let id_of =
            |btf: &Btf, name: &str| match btf.function(name) {
                Some(function) => Ok(function.id),
                None => Err(Error::new(format!("this kernel has no function `{name}` to hook"))
                    .help("it may have been inlined")),
            };
        Ok(match self {
            Self::Sample => ProgramKind::PerfEvent,
            Self::Record => ProgramKind::Tracepoint { may_sleep: false },
            Self::SleepingRecord => ProgramKind::Tracepoint { may_sleep: true },
            Self::Probe => ProgramKind::Kprobe,
            Self::Request | Self::Tracepoint(_) => ProgramKind::RawTracepoint,
            Self::Entry(btf, name) => ProgramKind::FunctionEntry(id_of(btf, name)?),
            Self::Return(btf, name) => ProgramKind::FunctionReturn(id_of(btf, name)?),
        })
    }

    /// The tracepoint or function that the program is attached to as soon as it is loaded.
    fn place(self) -> Option<String> {
        match self {
            Self::Tracepoint(name) => Some(name.to_string_lossy().into_owned()),
            Self::Entry(_, name) | Self::Return(_, name) => Some(name.to_owned()),
            _ => None,
        }
    }
}

/// A program that the verifier has accepted.
pub struct Program {
    descriptor: OwnedFd,
    /// Keeps it attached.
    _link: Option<OwnedFd>,
}

impl AsFd for Program {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Program {
    /// Also attaches it, if the hook says where. A program that runs to its end gives 0.
    pub fn load(hook: Hook, write: impl FnOnce(&mut Builder)) -> Result<Self> {
        let kind = hook.kind()?;
        let mut builder = Builder::new();
        write(&mut builder);
        let code = builder.finish()?;
        let Some(place) = hook.place() else {
            return Ok(Self { descriptor: verify(kind, &code, "load a BPF program")?, _link: None });
        };
        let doing = format!("hook `{place}`");
        let descriptor = verify(kind, &code, &doing)?;
        let tracepoint = if let Hook::Tracepoint(name) = hook { Some(name) } else { None };
        let link = sys::attach(descriptor.as_fd(), tracepoint).map_err(|error| refusal(&doing, error))?;
        Ok(Self { descriptor, _link: Some(link) })
    }

    /// Runs a program of [`Hook::Request`], on `cpu` or else on this thread.
    pub fn run(&self, cpu: Option<Cpu>, arguments: &[u64]) -> Result<(), Errno> {
        sys::run(self.as_fd(), cpu, arguments)
    }

    /// How often the kernel did not run it, because it was running already.
    pub fn skipped_runs(&self) -> u64 {
        sys::skipped_runs(self.as_fd())
    }
}

/// Keeping a log slows the verifier, so it is asked for one only after it has refused.
fn verify(kind: ProgramKind, code: &[Instruction], doing: &str) -> Result<OwnedFd> {
    const LOG_SIZE: usize = 16 << 20;
    let error = match sys::load_program(kind, code, &mut []) {
        Ok(descriptor) => return Ok(descriptor),
        Err(error) => error,
    };
    let mut log = vec![0; LOG_SIZE];
    _ = sys::load_program(kind, code, &mut log);
    let log = String::from_utf8_lossy(until_nul(&log));
    let lines: Vec<&str> = log.lines().collect();
    let is_verdict = matches!(error, Errno::ACCESS | Errno::INVAL | Errno::TOOBIG | Errno::FAULT);
    Err(if lines.len() >= 2 && is_verdict { rejection(doing, &lines) } else { refusal(doing, error) })
}
