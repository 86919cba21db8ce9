//! A record: an eight-byte header and a body.

use crate::bytes::{Cursor, Put};

/// The size of a stored [`Header`].
pub const HEADER_SIZE: usize = 8;
/// The longest record: its size is a 16-bit field, and a multiple of eight.
pub const MAX_SIZE: usize = 0xfff8;
/// Where in its header a record's size is.
const SIZE_OFFSET: usize = 6;

/// Record types. Those below [`kind::ATTR`] come from the kernel, the others from the recorder.
pub mod kind {
    macro_rules! kinds {
        ($($name:ident = $number:literal)*) => {
            $(
                #[doc = concat!("`PERF_RECORD_", stringify!($name), "`.")]
                pub const $name: u32 = $number;
            )*

            /// The name of a type's constant. `None` for a type that we do not know.
            #[inline]
            pub fn name(kind: u32) -> Option<&'static str> {
                match kind {
                    $($number => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        };
    }

    kinds! {
        MMAP = 1 LOST = 2 COMM = 3 EXIT = 4 THROTTLE = 5 UNTHROTTLE = 6 FORK = 7 READ = 8 SAMPLE = 9 MMAP2 = 10
        AUX = 11 ITRACE_START = 12 LOST_SAMPLES = 13 SWITCH = 14 SWITCH_CPU_WIDE = 15 NAMESPACES = 16 KSYMBOL = 17
        BPF_EVENT = 18 CGROUP = 19 TEXT_POKE = 20 AUX_OUTPUT_HW_ID = 21 CALLCHAIN_DEFERRED = 22
        ATTR = 64 EVENT_TYPE = 65 TRACING_DATA = 66 BUILD_ID = 67 FINISHED_ROUND = 68 ID_INDEX = 69
        AUXTRACE_INFO = 70 AUXTRACE = 71 AUXTRACE_ERROR = 72 THREAD_MAP = 73 CPU_MAP = 74 STAT_CONFIG = 75 STAT = 76
        STAT_ROUND = 77 EVENT_UPDATE = 78 TIME_CONV = 79 FEATURE = 80 COMPRESSED = 81 FINISHED_INIT = 82
        COMPRESSED2 = 83 BPF_METADATA = 84 SCHEDSTAT_CPU = 85 SCHEDSTAT_DOMAIN = 86
    }
}

/// Bits of a header's `misc` field. The upper ones mean different things for different records.
pub mod misc {
    /// The bits that say what the CPU was running.
    pub const MODE_MASK: u16 = 7;
    /// The mode of the kernel.
    pub const KERNEL: u16 = 1;
    /// The mode of a process.
    pub const USER: u16 = 2;
    /// The mode of a hypervisor.
    pub const HYPERVISOR: u16 = 3;
    /// The mode of a virtual machine's kernel.
    pub const GUEST_KERNEL: u16 = 4;
    /// The mode of a process in a virtual machine.
    pub const GUEST_USER: u16 = 5;
    /// The mapping is not executable.
    pub const MMAP_DATA: u16 = 1 << 13;
    /// The new name comes with a new program.
    pub const COMM_EXEC: u16 = 1 << 13;
    /// On a made-up fork of a process that already ran: it does not share its parent's maps.
    pub const FORK_EXEC: u16 = 1 << 13;
    /// The task leaves the CPU, rather than gets it.
    pub const SWITCH_OUT: u16 = 1 << 13;
    /// It leaves although it could go on running.
    pub const SWITCH_OUT_PREEMPT: u16 = 1 << 14;

    /// The mapping has a build id in the place of an inode.
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    /// The build-id entry says how long its id is.
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
    /// The samples were rejected by a filter, not lost.
    pub const LOST_SAMPLES_FILTERED: u16 = 1 << 15;
}

/// What every record starts with.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// One of [`kind`].
    pub kind: u32,
    /// Bits of [`misc`].
    pub misc: u16,
    /// Of header and body, in bytes.
    pub size: usize,
}

impl Header {
    /// Reads the header that `input` starts with, and checks nothing.
    #[inline]
    pub fn parse(mut input: Cursor) -> Option<Self> {
        Some(Self { kind: input.u32()?, misc: input.u16()?, size: input.u16()?.into() })
    }
}

/// A whole record in native byte order.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// One of [`kind`].
    pub kind: u32,
    /// Bits of [`misc`].
    pub misc: u16,
    /// Header and body.
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// The record that `bytes` start with, if all of it is there.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let Header { kind, misc, size } = Header::parse(Cursor::new(bytes))?;
        (size >= HEADER_SIZE).then_some(Self { kind, misc, bytes: bytes.get(..size)? })
    }

    /// The whole records that `bytes` start with.
    pub fn split(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let record = Self::first(bytes)?;
            bytes = &bytes[record.bytes.len()..];
            Some(record)
        })
    }

    /// What follows the header.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        &self.bytes[HEADER_SIZE..]
    }

    /// What the CPU was running, such as [`misc::KERNEL`].
    pub fn mode(&self) -> u16 {
        self.misc & misc::MODE_MASK
    }
}

/// Appends a record whose body `fill` writes, padded to whole words. A body past [`MAX_SIZE`] is cut.
pub fn append(out: &mut Vec<u8>, kind: u32, misc: u16, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.put_u32(kind).put_u16(misc).put_u16(0);
    fill(out);
    let size = (out.len() - start).next_multiple_of(8).min(MAX_SIZE);
    out.resize(start + size, 0);
    out[start + SIZE_OFFSET..start + HEADER_SIZE].copy_from_slice(&(size as u16).to_ne_bytes());
}
