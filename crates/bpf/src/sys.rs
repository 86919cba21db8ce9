//! The `bpf` system call. Its attribute is written as words, two 32-bit fields to a word.

use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[derive(Clone, Copy)]
enum Command {
    CreateMap = 0,
    Lookup = 1,
    Update = 2,
    Delete = 3,
    NextKey = 4,
    LoadProgram = 5,
    Pin = 6,
    OpenPinned = 7,
    Run = 10,
    NextProgram = 11,
    OpenProgram = 13,
    Describe = 15,
    Attach = 17,
}

pub const HASH: u32 = 1;
pub const ARRAY: u32 = 2;
pub const EVENT_ARRAY: u32 = 4;
pub const PER_CPU_ARRAY: u32 = 6;
pub const STACKS: u32 = 7;
pub const FORGETFUL_HASH: u32 = 9;

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

fn number(descriptor: impl AsFd) -> u32 {
    descriptor.as_fd().as_raw_fd() as u32
}

/// # Safety
/// Each pointer in `attr` must be good for all that the command reads or writes through it.
unsafe fn call(command: Command, attr: &mut [u64]) -> Result<i32> {
    // SAFETY: the kernel stays within the length that it is given, and the caller answers for the pointers.
    let returned =
        unsafe { libc::syscall(libc::SYS_bpf, command as libc::c_int, attr.as_mut_ptr(), size_of_val(attr)) };
    let error = || Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO);
    if returned < 0 { Err(error()) } else { Ok(returned as i32) }
}

/// # Safety
/// As for [`call`], and the command must give a new descriptor.
unsafe fn open(command: Command, attr: &mut [u64]) -> Result<OwnedFd> {
    // SAFETY: the kernel has just made the descriptor for us, so nothing else owns it.
    unsafe { call(command, attr).map(|descriptor| OwnedFd::from_raw_fd(descriptor)) }
}

/// Before Linux 5.11, maps and programs count against the limit on locked memory, root's too, and the kernel says
/// EPERM. The limit is lifted only for the call, so that no command that we start inherits that.
fn with_room_to_lock(mut make: impl FnMut() -> Result<OwnedFd>) -> Result<OwnedFd> {
    let outcome = make();
    if outcome.as_ref().err() != Some(&Errno::PERM) {
        return outcome;
    }
    let limit = getrlimit(Resource::Memlock);
    if setrlimit(Resource::Memlock, Rlimit { current: None, maximum: None }).is_err() {
        setrlimit(Resource::Memlock, Rlimit { current: limit.maximum, ..limit })?;
    }
    let outcome = make();
    setrlimit(Resource::Memlock, limit)?;
    outcome
}

/// The start of the kernel's description of a map or a program.
fn describe<const WORDS: usize>(object: BorrowedFd) -> Result<[u64; WORDS]> {
    let mut words = [0; WORDS];
    // SAFETY: the kernel writes at most the stated length, and follows no pointer in it, since all are null.
    unsafe { call(Command::Describe, &mut [pair(number(object), 8 * WORDS as u32), words.as_mut_ptr() as u64])? };
    Ok(words)
}

/// A map that knows from the kernel how long its keys and values are, so that no buffer can be too short.
pub struct RawMap {
    pub descriptor: OwnedFd,
    key_words: usize,
    value_words: usize,
}

impl RawMap {
    pub fn create(kind: u32, key_size: u32, value_size: u32, entries: u32) -> Result<Self> {
        let mut attr = [pair(kind, key_size), pair(value_size, entries)];
        // SAFETY: the attribute has no pointers.
        Self::new(with_room_to_lock(|| unsafe { open(Command::CreateMap, &mut attr) })?)
    }

    pub fn new(descriptor: OwnedFd) -> Result<Self> {
        let [kind, sizes] = describe(descriptor.as_fd())?;
        let copies = match kind as u32 {
            PER_CPU_ARRAY => cpu_number_limit().ok_or(Errno::NOENT)?,
            HASH | ARRAY | EVENT_ARRAY | STACKS | FORGETFUL_HASH => 1,
            _ => return Err(Errno::INVAL),
        };
        let words = |size: u32| size.div_ceil(8) as usize;
        Ok(Self { descriptor, key_words: words(sizes as u32), value_words: copies * words((sizes >> 32) as u32) })
    }

    fn access(&self, command: Command, key: Option<&[u64]>, value: &mut [u64]) -> Result<()> {
        let needed = match command {
            Command::Delete => 0,
            Command::NextKey => self.key_words,
            _ => self.value_words,
        };
        if key.is_some_and(|key| key.len() != self.key_words) || value.len() != needed {
            return Err(Errno::INVAL);
        }
        let value = if needed == 0 { 0 } else { value.as_mut_ptr() as u64 };
        // SAFETY: the key and the value have just been found to be as long as the map's.
        unsafe {
            call(command, &mut [number(&self.descriptor).into(), key.map_or(0, |key| key.as_ptr() as u64), value])
        }
        .map(drop)
    }

    /// A per-CPU value is those of all possible CPUs, one after another, with no gaps for the numbers that are unused.
    pub fn lookup(&self, key: &[u64], value: &mut Vec<u64>) -> Result<()> {
        value.resize(self.value_words, 0);
        self.access(Command::Lookup, Some(key), value)
    }

    pub fn update(&self, key: &[u64], value: &[u64]) -> Result<()> {
        self.access(Command::Update, Some(key), &mut value.to_vec())
    }

    pub fn delete(&self, key: &[u64]) -> Result<()> {
        self.access(Command::Delete, Some(key), &mut [])
    }

    pub fn next_key(&self, key: Option<&[u64]>) -> Option<Vec<u64>> {
        let mut next = vec![0; self.key_words];
        self.access(Command::NextKey, key, &mut next).ok().map(|()| next)
    }
}

/// No fewer than the CPUs that a per-CPU map has values for.
fn cpu_number_limit() -> Option<usize> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/possible").ok()?;
    Some(list.trim().rsplit(['-', ',']).next()?.parse::<usize>().ok()? + 1)
}

/// What a program is for.
#[derive(Clone, Copy, Default)]
pub struct Purpose {
    pub kind: u32,
    pub attachment: u32,
    /// The id in the kernel's BTF of the function that it hooks.
    pub function: u32,
    pub may_sleep: bool,
}

/// The verifier explains itself in `log` if that has room.
pub fn load_program(purpose: Purpose, code: &[u64], log: &mut [u8]) -> Result<OwnedFd> {
    const SLEEPABLE: u32 = 1 << 4;
    let mut attr = [0; 14];
    attr[0] = pair(purpose.kind, code.len() as u32);
    attr[1] = code.as_ptr() as u64;
    // The helpers that read the kernel's memory are for programs whose licence the GPL can take in.
    attr[2] = c"Dual MIT/GPL".as_ptr() as u64;
    if !log.is_empty() {
        (attr[3], attr[4]) = (pair(1, log.len() as u32), log.as_mut_ptr() as u64);
    }
    attr[5] = pair(0, if purpose.may_sleep { SLEEPABLE } else { 0 });
    attr[6] = u64::from_le_bytes(*b"oxperf\0\0");
    attr[8] = pair(0, purpose.attachment);
    attr[13] = pair(0, purpose.function);
    // SAFETY: the code and the log have the stated lengths, and the licence ends in a NUL.
    with_room_to_lock(|| unsafe { open(Command::LoadProgram, &mut attr) })
}

/// Attaches to a tracepoint, or without one to the program's own function, for as long as the result is open.
pub fn attach(program: BorrowedFd, tracepoint: Option<&CStr>) -> Result<OwnedFd> {
    // SAFETY: the name is null, or ends in a NUL.
    unsafe { open(Command::Attach, &mut [tracepoint.map_or(0, |name| name.as_ptr() as u64), number(program).into()]) }
}

pub fn run(program: BorrowedFd, cpu: Option<u32>, arguments: &[u64]) -> Result<()> {
    let mut attr = [0; 9];
    (attr[0], attr[8]) = (number(program).into(), cpu.map_or(0, |cpu| pair(1, cpu)));
    if !arguments.is_empty() {
        (attr[5], attr[6]) = (size_of_val(arguments) as u64, arguments.as_ptr() as u64);
    }
    // SAFETY: the arguments have the stated length, and are only read.
    unsafe { call(Command::Run, &mut attr) }.map(drop)
}

/// The programs that are loaded now. Empty without privilege.
pub fn loaded_programs() -> impl Iterator<Item = OwnedFd> {
    let next = |id: &u32| {
        let mut attr = [u64::from(*id), 0];
        // SAFETY: the attribute has no pointers.
        unsafe { call(Command::NextProgram, &mut attr) }.ok().map(|_| (attr[0] >> 32) as u32)
    };
    std::iter::successors(next(&0), next).filter_map(|id| {
        // SAFETY: the attribute has no pointers.
        unsafe { open(Command::OpenProgram, &mut [id.into(), 0]) }.ok()
    })
}

/// The address and length of a program's first function, its tag, and its name.
pub fn machine_code(program: BorrowedFd) -> Result<(u64, u32, [u8; 8], [u8; 16])> {
    let (mut address, mut length, mut words) = (0u64, 0u32, [0; 16]);
    (words[13], words[14], words[15]) = (pair(1, 1), &raw mut address as u64, &raw mut length as u64);
    // SAFETY: the description has the stated length, and its two pointers each have room for the one entry that it asks for.
    unsafe { call(Command::Describe, &mut [pair(number(program), 8 * 16), words.as_mut_ptr() as u64])? };
    Ok((address, length, words[1].to_ne_bytes(), (u128::from(words[9]) << 64 | u128::from(words[8])).to_le_bytes()))
}

/// How often the kernel did not run a program because it was running already.
pub fn skipped_runs(program: BorrowedFd) -> u64 {
    describe::<27>(program).map_or(0, |words| words[26])
}

pub fn pin(object: BorrowedFd, path: &CStr) -> Result<()> {
    // SAFETY: the path ends in a NUL.
    unsafe { call(Command::Pin, &mut [path.as_ptr() as u64, number(object).into()]) }.map(drop)
}

pub fn open_pinned(path: &CStr) -> Result<OwnedFd> {
    // SAFETY: the path ends in a NUL.
    unsafe { open(Command::OpenPinned, &mut [path.as_ptr() as u64, 0]) }
}
