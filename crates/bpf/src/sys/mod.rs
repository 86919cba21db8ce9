//! The `bpf` system call, behind functions that are safe to call.

mod layout;
mod map;

pub use map::{MapKind, RawMap};

use crate::instruction::Instruction;
use layout::{InfoRequest, PinnedObject, ProgramId, ProgramInfo, ProgramLoad, ProgramRun, RawTracepointOpen};
use oxperf_base::{Address, Cpu};
use rustix::io::{Errno, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::CStr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use zerocopy::{FromBytes, IntoBytes};

const PROGRAM_NAME: [u8; 16] = *b"oxperf\0\0\0\0\0\0\0\0\0\0";
/// The helpers that read the kernel's memory are for programs whose licence the GPL can take in.
const LICENCE: &CStr = c"Dual MIT/GPL";

/// `enum bpf_cmd`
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

/// What the verifier checks a program for.
#[derive(Clone, Copy)]
pub enum ProgramKind {
    Kprobe,
    Tracepoint {
        may_sleep: bool,
    },
    PerfEvent,
    RawTracepoint,
    /// With the function's id in the kernel's BTF.
    FunctionEntry(u32),
    /// Likewise.
    FunctionReturn(u32),
}

impl ProgramKind {
    /// The fields that say what a program is for, with the numbers of `enum bpf_prog_type` and `enum bpf_attach_type`.
    fn attr(self) -> ProgramLoad {
        const KPROBE: u32 = 2;
        const TRACEPOINT: u32 = 5;
        const PERF_EVENT: u32 = 7;
        const RAW_TRACEPOINT: u32 = 17;
        const TRACING: u32 = 26;
        const FENTRY: u32 = 24;
        const FEXIT: u32 = 25;
        const SLEEPABLE: u32 = 1 << 4;
        let of_type = |prog_type| ProgramLoad { prog_type, ..ProgramLoad::default() };
        let on_function = |expected_attach_type, attach_btf_id| ProgramLoad {
            expected_attach_type,
            attach_btf_id,
            ..of_type(TRACING)
        };
        match self {
            Self::Kprobe => of_type(KPROBE),
            Self::Tracepoint { may_sleep: false } => of_type(TRACEPOINT),
            Self::Tracepoint { may_sleep: true } => ProgramLoad { prog_flags: SLEEPABLE, ..of_type(TRACEPOINT) },
            Self::PerfEvent => of_type(PERF_EVENT),
            Self::RawTracepoint => of_type(RAW_TRACEPOINT),
            Self::FunctionEntry(function) => on_function(FENTRY, function),
            Self::FunctionReturn(function) => on_function(FEXIT, function),
        }
    }
}

fn number(descriptor: impl AsFd) -> u32 {
    descriptor.as_fd().as_raw_fd().cast_unsigned()
}

/// The bounds say that `attr` has no padding, and stays valid whatever the kernel writes into it.
///
/// # Safety
/// `attr` must be the structure of `command`, and each pointer in it good for all that the command reads or writes.
unsafe fn call<A: FromBytes + IntoBytes>(command: Command, attr: &mut A) -> Result<i32> {
    // SAFETY: the kernel stays within the length that it is given, and the caller answers for the pointers.
    let returned =
        unsafe { libc::syscall(libc::SYS_bpf, command as libc::c_int, std::ptr::from_mut(attr), size_of::<A>()) };
    if returned < 0 {
        return Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO));
    }
    Ok(returned as i32)
}

/// # Safety
/// As for [`call`], and the command must give a new descriptor.
unsafe fn open<A: FromBytes + IntoBytes>(command: Command, attr: &mut A) -> Result<OwnedFd> {
    // SAFETY: the caller answers for `attr`.
    let descriptor = unsafe { call(command, attr)? };
    // SAFETY: the kernel has just made the descriptor for us, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

/// Has the kernel fill in the start of its description of a map or a program.
///
/// # Safety
/// Each array in `info` must have room for as many entries as its count says.
unsafe fn describe<I: FromBytes + IntoBytes>(object: BorrowedFd, info: &mut I) -> Result<()> {
    let mut attr =
        InfoRequest { bpf_fd: number(object), info_len: size_of::<I>() as u32, info: std::ptr::from_mut(info) as u64 };
    // SAFETY: `info` has `info_len` bytes, and the caller answers for the pointers in it.
    unsafe { call(Command::Describe, &mut attr)? };
    Ok(())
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

/// Has the verifier check a program. It explains itself in `log`, unless that is empty.
pub fn load_program(kind: ProgramKind, code: &[Instruction], log: &mut [u8]) -> Result<OwnedFd> {
    let mut attr = ProgramLoad {
        insn_cnt: code.len() as u32,
        insns: code.as_ptr() as u64,
        license: LICENCE.as_ptr() as u64,
        prog_name: PROGRAM_NAME,
        ..kind.attr()
    };
    if !log.is_empty() {
        attr.log_level = 1;
        attr.log_size = log.len() as u32;
        attr.log_buf = log.as_mut_ptr() as u64;
    }
    // SAFETY: `insns` has `insn_cnt` instructions, `log_buf` has `log_size` bytes, and `license` ends in a NUL. The
    // other pointers are null.
    with_room_to_lock(|| unsafe { open(Command::LoadProgram, &mut attr) })
}

/// Attaches to a tracepoint, or without one to the function that the program was loaded for, while the result is open.
pub fn attach(program: BorrowedFd, tracepoint: Option<&CStr>) -> Result<OwnedFd> {
    let name = tracepoint.map_or(0, |name| name.as_ptr() as u64);
    let mut attr = RawTracepointOpen { name, prog_fd: number(program), ..RawTracepointOpen::default() };
    // SAFETY: `name` is null, or ends in a NUL.
    unsafe { open(Command::Attach, &mut attr) }
}

/// Runs a program once, on `cpu` or else on this thread, with `arguments` as its context.
pub fn run(program: BorrowedFd, cpu: Option<Cpu>, arguments: &[u64]) -> Result<()> {
    const ON_CPU: u32 = 1;
    let mut attr = ProgramRun { prog_fd: number(program), ..ProgramRun::default() };
    if let Some(cpu) = cpu {
        attr.flags = ON_CPU;
        attr.cpu = cpu.0;
    }
    if !arguments.is_empty() {
        attr.ctx_size_in = size_of_val(arguments) as u32;
        attr.ctx_in = arguments.as_ptr() as u64;
    }
    // SAFETY: `ctx_in` has `ctx_size_in` bytes, and is only read. The other pointers are null.
    unsafe { call(Command::Run, &mut attr)? };
    Ok(())
}

/// The programs that are loaded now. Empty without privilege.
pub fn loaded_programs() -> impl Iterator<Item = OwnedFd> {
    let next_id = |id: &u32| {
        let mut attr = ProgramId { id: *id, ..ProgramId::default() };
        // SAFETY: `ProgramId` has no pointers.
        unsafe { call(Command::NextProgram, &mut attr) }.ok()?;
        Some(attr.next_id)
    };
    std::iter::successors(next_id(&0), next_id).filter_map(|id| {
        // SAFETY: `ProgramId` has no pointers.
        unsafe { open(Command::OpenProgram, &mut ProgramId { id, ..ProgramId::default() }) }.ok()
    })
}

/// The first function of a program, as the kernel has compiled it.
pub struct MachineCode {
    /// 0 if this user may not know it.
    pub address: Address,
    pub length: u32,
    /// A hash of the program's instructions.
    pub tag: [u8; 8],
    /// Padded with NULs.
    pub name: [u8; 16],
}

/// Where a program's code is, and what the kernel calls it.
pub fn machine_code(program: BorrowedFd) -> Result<MachineCode> {
    let mut address = 0u64;
    let mut length = 0u32;
    let mut info = ProgramInfo {
        nr_jited_ksyms: 1,
        jited_ksyms: &raw mut address as u64,
        nr_jited_func_lens: 1,
        jited_func_lens: &raw mut length as u64,
        ..ProgramInfo::default()
    };
    // SAFETY: `jited_ksyms` has room for one `u64`, and `jited_func_lens` for one `u32`. The other counts are 0.
    unsafe { describe(program, &mut info)? };
    Ok(MachineCode { address: Address(address), length, tag: info.tag, name: info.name })
}

/// How often the kernel did not run a program because it was running already. 0 where it does not count that.
pub fn skipped_runs(program: BorrowedFd) -> u64 {
    let mut info = ProgramInfo::default();
    // SAFETY: every count is 0.
    let outcome = unsafe { describe(program, &mut info) };
    outcome.map_or(0, |()| info.recursion_misses)
}

/// Keeps a map or a program alive under a path of the BPF file system.
pub fn pin(object: BorrowedFd, path: &CStr) -> Result<()> {
    let mut attr = PinnedObject { pathname: path.as_ptr() as u64, bpf_fd: number(object), ..PinnedObject::default() };
    // SAFETY: `pathname` ends in a NUL.
    unsafe { call(Command::Pin, &mut attr)? };
    Ok(())
}

/// Opens what [`pin`] has kept.
pub fn open_pinned(path: &CStr) -> Result<OwnedFd> {
    let mut attr = PinnedObject { pathname: path.as_ptr() as u64, ..PinnedObject::default() };
    // SAFETY: `pathname` ends in a NUL.
    unsafe { open(Command::OpenPinned, &mut attr) }
}
