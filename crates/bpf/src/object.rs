//! Maps and programs. Each lives only as long as its descriptor, so nothing stays behind however we exit.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use oxperf_format::bytes::until_nul;
use oxperf_format::{Error, Result};
use rustix::io::Errno;

use crate::btf::Btf;
use crate::builder::Builder;
use crate::sys::{self, RawMap};

fn refusal(doing: impl std::fmt::Display, error: Errno) -> Error {
    /// The kernel's own number for "not supported", which it lets slip out.
    const NOT_SUPPORTED: i32 = 524;
    match error {
        Errno::PERM => Error::new(format!("cannot {doing}: BPF needs privilege"))
            .help("run as root, or with CAP_BPF and CAP_PERFMON"),
        Errno::NOSYS => {
            Error::new(format!("cannot {doing}: this kernel has no BPF")).help("it needs CONFIG_BPF_SYSCALL")
        }
        _ if error.raw_os_error() == NOT_SUPPORTED => {
            Error::new(format!("cannot {doing}: this kernel cannot hook its functions"))
                .help("it needs CONFIG_DYNAMIC_FTRACE_WITH_DIRECT_CALLS; a mutex's name and `mmap_lock:W` work without")
        }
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
        format!("bpf_prog_{}_{}", oxperf_format::text::hex(&tag), String::from_utf8_lossy(until_nul(&name)))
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
        Self::create(1, 8 * key_words, 8 * value_words, entries)
    }

    pub fn array(value_words: usize, entries: usize) -> Result<Self> {
        Self::create(2, 4, 8 * value_words, entries)
    }

    pub fn per_cpu(value_words: usize, entries: usize) -> Result<Self> {
        Self::create(sys::PER_CPU_ARRAY, 4, 8 * value_words, entries)
    }

    pub fn of_events(entries: usize) -> Result<Self> {
        Self::create(4, 4, 4, entries)
    }

    pub fn of_stacks(depth: usize, entries: usize) -> Result<Self> {
        Self::create(7, 4, 8 * depth, entries)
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

impl Program {
    /// Also attaches it, if the hook says where. A program that runs to its end gives 0.
    pub fn load(hook: Hook, write: impl FnOnce(&mut Builder)) -> Result<Self> {
        let function = |btf: &Btf, name: &str| {
            let missing =
                || Error::new(format!("this kernel has no function `{name}` to hook")).help("it may have been inlined");
            btf.function(name).map(|(id, ..)| id).ok_or_else(missing)
        };
        let (kind, target, place) = match hook {
            Hook::Sample => (7, (0, 0), None),
            Hook::Record => (5, (0, 0), None),
            Hook::Request => (17, (0, 0), None),
            Hook::Tracepoint(name) => (17, (0, 0), Some(name.to_string_lossy())),
            Hook::Entry(btf, name) => (26, (24, function(btf, name)?), Some(name.into())),
            Hook::Return(btf, name) => (26, (25, function(btf, name)?), Some(name.into())),
        };
        let mut builder = Builder::new();
        write(&mut builder);
        let code = builder.finish()?;
        let doing = place.as_ref().map_or("load a BPF program".to_owned(), |place| format!("hook `{place}`"));
        let descriptor = sys::load_program(kind, target, &code, &mut []).map_err(|error| {
            let mut log = vec![0; 16 << 20];
            _ = sys::load_program(kind, target, &code, &mut log);
            let log = String::from_utf8_lossy(until_nul(&log));
            let lines: Vec<&str> = log.lines().collect();
            if lines.len() < 2 || !matches!(error, Errno::ACCESS | Errno::INVAL | Errno::TOOBIG | Errno::FAULT) {
                return refusal(&doing, error);
            }
            let last_words = lines[lines.len().saturating_sub(8)..].join("\n  ");
            Error::new(format!("cannot {doing}: the kernel's verifier rejects it\n  {last_words}"))
                .help("this is a bug in oxperf; please report it with this message and the output of `uname -r`")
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
