//! Maps and programs. Each lives only as long as its descriptor, so nothing stays behind however we exit.

use crate::btf::Btf;
use crate::builder::Builder;
use crate::sys::{self, Purpose, RawMap};
use oxperf_base::{Error, Result};
use oxperf_format::bytes::until_nul;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// Why the kernel says EPERM, as far as that can be told.
fn denial(doing: impl std::fmt::Display) -> Error {
    let effective = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
    if !effective.contains(CapabilitySet::SYS_ADMIN) && !effective.contains(CapabilitySet::BPF | CapabilitySet::PERFMON)
    {
        return Error::new(format!("cannot {doing}: BPF needs privilege"))
            .help("run as root, or with CAP_BPF and CAP_PERFMON");
    }
    let others = "a user namespace, a seccomp filter, a security module or kernel lockdown can deny BPF";
    let cure = match getrlimit(Resource::Memlock).maximum {
        Some(bytes) if !effective.contains(CapabilitySet::SYS_RESOURCE) => format!(
            "before Linux 5.11, BPF counts against `ulimit -Hl`, which is {} KB and which this process cannot raise; {others} too",
            bytes >> 10
        ),
        _ => others.to_owned(),
    };
    Error::new(format!("cannot {doing}: the kernel denies it, although this process has the capabilities")).help(cure)
}

/// What the verifier's log says of a program that it has rejected.
fn rejection(doing: &str, log: &[&str]) -> Error {
    let last_words = &log[log.len().saturating_sub(8)..];
    for line in last_words {
        for phrase in ["unknown func ", "invalid func ", "program of this type cannot use helper "] {
            if let Some(helper) = line.strip_prefix(phrase) {
                return Error::new(format!("cannot {doing}: this kernel does not offer the BPF helper {helper}"))
                    .help("`oxperf doctor` shows what works here");
            }
        }
    }
    Error::new(format!("cannot {doing}: the kernel's verifier rejects it\n  {}", last_words.join("\n  ")))
        .help("this is a bug in oxperf; please report it with this message and the output of `uname -r`")
}

fn refusal(doing: impl std::fmt::Display, error: Errno) -> Error {
    /// The kernel's own number for "not supported", which it lets slip out.
    const NOT_SUPPORTED: i32 = 524;
    match error {
        Errno::PERM => denial(doing),
        Errno::NOSYS => {
            Error::new(format!("cannot {doing}: this kernel has no BPF")).help("it needs CONFIG_BPF_SYSCALL")
        }
        _ if error.raw_os_error() == NOT_SUPPORTED => Error::new("this kernel cannot hook its functions")
            .help("it needs CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS; a mutex's name and `mmap_lock:W` work without"),
        _ => Error::io(format_args!("cannot {doing}"), error).help("`oxperf doctor` shows what works here"),
    }
    .with_errno(error.raw_os_error())
}

/// Fails with the cause and the cure if this user may not trace with BPF.
pub fn check_privilege() -> Result<()> {
    Program::load(Hook::Sample, |code| code.exit(1)).map(drop)
}

/// The address, length and name of each program that is loaded now, as far as this user may know.
pub fn loaded_programs() -> Vec<(u64, u32, String)> {
    let described = sys::loaded_programs()
        .filter_map(|program| sys::machine_code(program.as_fd()).ok())
        .filter(|(address, ..)| *address != 0);
    let name = |tag: [u8; 8], name: [u8; 16]| {
        format!("bpf_prog_{}_{}", hex::encode(&tag), String::from_utf8_lossy(until_nul(&name)))
            .trim_end_matches('_')
            .to_owned()
    };
    described.map(|(address, length, tag, own)| (address, length, name(tag, own))).collect()
}

/// Keys and values are words.
pub struct Map(pub RawMap);

impl Map {
    fn create(kind: u32, key_size: usize, value_size: usize, entries: usize) -> Result<Self> {
        let created = RawMap::create(kind, key_size as u32, value_size as u32, entries as u32);
        created.map(Self).map_err(|error| refusal("make a BPF map", error))
    }

    pub fn hash(key_words: usize, value_words: usize, entries: usize) -> Result<Self> {
        Self::create(sys::HASH, 8 * key_words, 8 * value_words, entries)
    }

    /// When it is full, a new entry takes the place of one that has not been used for long.
    pub fn forgetful(key_words: usize, value_words: usize, entries: usize) -> Result<Self> {
        Self::create(sys::FORGETFUL_HASH, 8 * key_words, 8 * value_words, entries)
    }

    pub fn array(value_words: usize, entries: usize) -> Result<Self> {
        Self::create(sys::ARRAY, 4, 8 * value_words, entries)
    }

    pub fn per_cpu(value_words: usize, entries: usize) -> Result<Self> {
        Self::create(sys::PER_CPU_ARRAY, 4, 8 * value_words, entries)
    }

    pub fn of_events(entries: usize) -> Result<Self> {
        Self::create(sys::EVENT_ARRAY, 4, 4, entries)
    }

    pub fn of_stacks(depth: usize, entries: usize) -> Result<Self> {
        Self::create(sys::STACKS, 4, 8 * depth, entries)
    }

    /// Empty if there is no such key.
    pub fn get(&self, key: &[u64]) -> Vec<u64> {
        let mut value = Vec::new();
        self.0.lookup(key, &mut value).map(|()| value).unwrap_or_default()
    }

    pub fn set(&self, key: &[u64], value: &[u64]) -> Result<()> {
        self.0.update(key, value).map_err(|error| refusal("change a BPF map", error))
    }

    pub fn set_event(&self, index: usize, event: BorrowedFd) -> Result<()> {
        self.set(&[index as u64], &[std::os::fd::AsRawFd::as_raw_fd(&event) as u64])
    }

    pub fn keys(&self) -> Vec<Vec<u64>> {
        std::iter::successors(self.0.next_key(None), |key| self.0.next_key(Some(key))).collect()
    }

    /// The sum of a one-word entry over all CPUs.
    pub fn total(&self, index: u64) -> u64 {
        self.get(&[index]).iter().sum()
    }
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
    Entry(&'a Btf, &'a str),
    Return(&'a Btf, &'a str),
}

pub struct Program {
    pub descriptor: OwnedFd,
    _link: Option<OwnedFd>,
}

impl Hook<'_> {
    fn purpose(self) -> Result<Purpose> {
        const KPROBE: u32 = 2;
        const TRACEPOINT: u32 = 5;
        const PERF_EVENT: u32 = 7;
        const RAW_TRACEPOINT: u32 = 17;
        const TRACING: u32 = 26;
        const FENTRY: u32 = 24;
        const FEXIT: u32 = 25;
        let of_kind = |kind| Purpose { kind, ..Purpose::default() };
        let on_function =
            |attachment, btf: &Btf, name: &str| match btf.function(name) {
                Some((function, ..)) => Ok(Purpose { attachment, function, ..of_kind(TRACING) }),
                None => Err(Error::new(format!("this kernel has no function `{name}` to hook"))
                    .help("it may have been inlined")),
            };
        match self {
            Self::Sample => Ok(of_kind(PERF_EVENT)),
            Self::Record => Ok(of_kind(TRACEPOINT)),
            Self::SleepingRecord => Ok(Purpose { may_sleep: true, ..of_kind(TRACEPOINT) }),
            Self::Probe => Ok(of_kind(KPROBE)),
            Self::Request | Self::Tracepoint(_) => Ok(of_kind(RAW_TRACEPOINT)),
            Self::Entry(btf, name) => on_function(FENTRY, btf, name),
            Self::Return(btf, name) => on_function(FEXIT, btf, name),
        }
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

impl Program {
    /// Also attaches it, if the hook says where. A program that runs to its end gives 0.
    pub fn load(hook: Hook, write: impl FnOnce(&mut Builder)) -> Result<Self> {
        let (purpose, place) = (hook.purpose()?, hook.place());
        let mut builder = Builder::new();
        write(&mut builder);
        let code = builder.finish()?;
        let doing = place.as_ref().map_or("load a BPF program".to_owned(), |place| format!("hook `{place}`"));
        let descriptor = sys::load_program(purpose, &code, &mut []).map_err(|error| {
            let mut log = vec![0; 16 << 20];
            _ = sys::load_program(purpose, &code, &mut log);
            let log = String::from_utf8_lossy(until_nul(&log));
            let lines: Vec<&str> = log.lines().collect();
            let is_verdict = matches!(error, Errno::ACCESS | Errno::INVAL | Errno::TOOBIG | Errno::FAULT);
            if lines.len() >= 2 && is_verdict { rejection(&doing, &lines) } else { refusal(&doing, error) }
        })?;
        let tracepoint = if let Hook::Tracepoint(name) = hook { Some(name) } else { None };
        let link = place.map(|_| sys::attach(descriptor.as_fd(), tracepoint)).transpose();
        Ok(Self { _link: link.map_err(|error| refusal(&doing, error))?, descriptor })
    }

    pub fn run(&self, cpu: Option<u32>, arguments: &[u64]) -> std::result::Result<(), Errno> {
        sys::run(self.descriptor.as_fd(), cpu, arguments)
    }

    pub fn skipped_runs(&self) -> u64 {
        sys::skipped_runs(self.descriptor.as_fd())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_helper_is_named_instead_of_the_verifiers_log() {
        for verdict in ["unknown func bpf_get_stack#67", "program of this type cannot use helper bpf_get_stack#67"] {
            let message = rejection("load it", &["7: (85) call", verdict, "processed 8 insns"]).to_string();
            assert!(message.contains("does not offer the BPF helper bpf_get_stack") && !message.contains("insns"));
        }
        assert!(rejection("load it", &["7: (79) r1", "invalid mem access"]).to_string().contains("a bug in oxperf"));
    }
}
