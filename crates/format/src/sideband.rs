//! The records that describe processes and their code, rather than samples of them.

use crate::attr::Attr;
use crate::bytes::{Cursor, Put, until_nul};
use crate::record::{self, Record, kind, misc};
use crate::sample::Origin;
use oxperf_base::{Address, FileOffset, Pid, Tid};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub const PROT_READ: u32 = 1;
pub const PROT_WRITE: u32 = 2;
pub const PROT_EXEC: u32 = 4;
pub const MAP_SHARED: u32 = 1;
pub const MAP_PRIVATE: u32 = 2;
/// The most of a build id that records have room for.
pub const MAX_BUILD_ID: usize = 20;
/// The name of the kernel's own mapping, before the name of the symbol that it starts at.
pub const KERNEL_NAME: &str = "[kernel.kallsyms]";

/// What tells a mapped file from another at the same path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileIdentity<'a> {
    None,
    Inode { major: u32, minor: u32, inode: u64, generation: u64 },
    BuildId(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mmap<'a> {
    pub pid: Pid,
    pub tid: Tid,
    pub start: Address,
    pub length: u64,
    pub offset: FileOffset,
    pub identity: FileIdentity<'a>,
    pub protection: u32,
    pub flags: u32,
    pub path: &'a [u8],
}

impl Mmap<'_> {
    /// Tells apart the files of one recording that have no build id: the path, a NUL, and the inode in text.
    pub fn file_key(&self) -> Vec<u8> {
        let inode = match self.identity {
            FileIdentity::Inode { major, minor, inode, generation } => format!("{major}:{minor} {inode} {generation}"),
            FileIdentity::BuildId(id) => hex::encode(id),
            FileIdentity::None => String::new(),
        };
        [self.path, b"\0", inode.as_bytes()].concat()
    }

    /// The ways to the file through its process, which also lead into containers and to deleted files.
    pub fn live_paths(&self) -> [PathBuf; 3] {
        let Self { pid: Pid(pid), start: Address(start), .. } = self;
        let mut rooted = OsString::from(format!("/proc/{pid}/root"));
        rooted.push(OsStr::from_bytes(self.path));
        let mapped = format!("/proc/{pid}/map_files/{start:x}-{:x}", start.wrapping_add(self.length));
        let program = if self.path.ends_with(b" (deleted)") { format!("/proc/{pid}/exe") } else { String::new() };
        [mapped.into(), rooted.into(), program.into()]
    }
}

/// The ids in a fork or an exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lineage {
    pub pid: Pid,
    pub parent_pid: Pid,
    pub tid: Tid,
    pub parent_tid: Tid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sideband<'a> {
    Mmap(Mmap<'a>),
    Comm {
        pid: Pid,
        tid: Tid,
        name: &'a [u8],
        is_exec: bool,
    },
    Fork(Lineage),
    Exit(Lineage),
    /// Records that did not fit into the ring.
    Lost {
        id: u64,
        count: u64,
    },
    LostSamples {
        count: u64,
        filtered: bool,
    },
    /// `other` is the process and thread on the other side of the switch, which CPU-wide records give.
    Switch {
        is_out: bool,
        preempted: bool,
        other: Option<(Pid, Tid)>,
    },
    /// Kernel code that is made at run time, such as a BPF program.
    Ksymbol {
        address: Address,
        length: u32,
        removed: bool,
        name: &'a [u8],
    },
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
}

impl<'a> Sideband<'a> {
    /// `None` for other types of record, and for damaged ones.
    pub fn parse(record: Record<'a>) -> Option<Self> {
        let input = &mut Cursor::new(record.body());
        let has = |bit| record.misc & bit != 0;
        Some(match record.kind {
            kind::MMAP | kind::MMAP2 => Self::Mmap(parse_mmap(record, input)?),
            kind::COMM => {
                let (pid, tid) = (input.u32()?, input.u32()?);
                Self::Comm {
                    pid: Pid(pid),
                    tid: Tid(tid),
                    name: until_nul(input.rest()),
                    is_exec: has(misc::COMM_EXEC),
                }
            }
            kind::FORK | kind::EXIT => {
                let (pid, parent_pid, tid, parent_tid) = (input.u32()?, input.u32()?, input.u32()?, input.u32()?);
                let lineage =
                    Lineage { pid: Pid(pid), parent_pid: Pid(parent_pid), tid: Tid(tid), parent_tid: Tid(parent_tid) };
                if record.kind == kind::FORK { Self::Fork(lineage) } else { Self::Exit(lineage) }
            }
            kind::LOST => Self::Lost { id: input.u64()?, count: input.u64()? },
            kind::LOST_SAMPLES => Self::LostSamples { count: input.u64()?, filtered: has(misc::LOST_SAMPLES_FILTERED) },
            kind::SWITCH | kind::SWITCH_CPU_WIDE => Self::Switch {
                is_out: has(misc::SWITCH_OUT),
                preempted: has(misc::SWITCH_OUT_PREEMPT),
                other: if record.kind == kind::SWITCH { None } else { Some((Pid(input.u32()?), Tid(input.u32()?))) },
            },
            kind::KSYMBOL => {
                let (address, length, _type, flags) = (input.u64()?, input.u32()?, input.u16()?, input.u16()?);
                Self::Ksymbol {
                    address: Address(address),
                    length,
                    removed: flags & 1 != 0,
                    name: until_nul(input.rest()),
                }
            }
            kind::CGROUP => Self::Cgroup { id: input.u64()?, path: until_nul(input.rest()) },
            _ => return None,
        })
    }

    /// Appends the record as the kernel would write it for an event with `attr`. `misc` gives at least the mode.
    pub fn append(&self, misc: u16, attr: &Attr, origin: Origin, out: &mut Vec<u8>) {
        let bit = |on: bool, bit: u16| if on { bit } else { 0 };
        let mut body = Vec::new();
        let (kind, more_misc) = match *self {
            Self::Mmap(ref mmap) => append_mmap(mmap, &mut body),
            Self::Comm { pid: Pid(pid), tid: Tid(tid), name, is_exec } => {
                body.put_u32(pid).put_u32(tid).put_c_string(name);
                (kind::COMM, bit(is_exec, misc::COMM_EXEC))
            }
            Self::Fork(ids) | Self::Exit(ids) => {
                body.put_u32(ids.pid.0).put_u32(ids.parent_pid.0).put_u32(ids.tid.0).put_u32(ids.parent_tid.0);
                body.put_u64(origin.time.0);
                (if matches!(self, Self::Fork(_)) { kind::FORK } else { kind::EXIT }, 0)
            }
            Self::Lost { id, count } => {
                body.put_u64(id).put_u64(count);
                (kind::LOST, 0)
            }
            Self::LostSamples { count, filtered } => {
                body.put_u64(count);
                (kind::LOST_SAMPLES, bit(filtered, misc::LOST_SAMPLES_FILTERED))
            }
            Self::Switch { is_out, preempted, other } => {
                if let Some((pid, tid)) = other {
                    body.put_u32(pid.0).put_u32(tid.0);
                }
                let kind = if other.is_some() { kind::SWITCH_CPU_WIDE } else { kind::SWITCH };
                (kind, bit(is_out, misc::SWITCH_OUT) | bit(preempted, misc::SWITCH_OUT_PREEMPT))
            }
            Self::Ksymbol { address: Address(address), length, removed, name } => {
                const BPF: u16 = 1;
                body.put_u64(address).put_u32(length).put_u16(BPF).put_u16(removed.into()).put_c_string(name);
                (kind::KSYMBOL, 0)
            }
            Self::Cgroup { id, path } => {
                body.put_u64(id).put_c_string(path);
                (kind::CGROUP, 0)
            }
        };
        record::append(out, kind, misc | more_misc, |out| origin.append_trailer(attr, out.put(&body)));
    }
}

fn parse_mmap<'a>(record: Record, input: &mut Cursor<'a>) -> Option<Mmap<'a>> {
    let (pid, tid, start, length, offset) = (input.u32()?, input.u32()?, input.u64()?, input.u64()?, input.u64()?);
    let (identity, protection, flags) = if record.kind == kind::MMAP {
        let protection = if record.misc & misc::MMAP_DATA != 0 { PROT_READ } else { PROT_READ | PROT_EXEC };
        (FileIdentity::None, protection, MAP_PRIVATE)
    } else if record.misc & misc::MMAP_BUILD_ID != 0 {
        let size = usize::from(input.section(4)?.u8()?).min(MAX_BUILD_ID);
        (FileIdentity::BuildId(&input.take(MAX_BUILD_ID as u64)?[..size]), input.u32()?, input.u32()?)
    } else {
        let (major, minor, inode, generation) = (input.u32()?, input.u32()?, input.u64()?, input.u64()?);
        (FileIdentity::Inode { major, minor, inode, generation }, input.u32()?, input.u32()?)
    };
    Some(Mmap {
        pid: Pid(pid),
        tid: Tid(tid),
        start: Address(start),
        length,
        offset: FileOffset(offset),
        identity,
        protection,
        flags,
        path: until_nul(input.rest()),
    })
}

fn append_mmap(mmap: &Mmap, body: &mut Vec<u8>) -> (u32, u16) {
    body.put_u32(mmap.pid.0).put_u32(mmap.tid.0).put_words(&[mmap.start.0, mmap.length, mmap.offset.0]);
    let mut misc = if mmap.protection & PROT_EXEC == 0 { misc::MMAP_DATA } else { 0 };
    match mmap.identity {
        FileIdentity::None => {
            body.put_c_string(mmap.path);
            return (kind::MMAP, misc);
        }
        FileIdentity::Inode { major, minor, inode, generation } => {
            body.put_u32(major).put_u32(minor).put_u64(inode).put_u64(generation);
        }
        FileIdentity::BuildId(id) => {
            body.put_padded(&[id.len().min(MAX_BUILD_ID) as u8], 4).put_padded(id, MAX_BUILD_ID);
            misc |= misc::MMAP_BUILD_ID;
        }
    }
    body.put_u32(mmap.protection).put_u32(mmap.flags).put_c_string(mmap.path);
    (kind::MMAP2, misc)
}
