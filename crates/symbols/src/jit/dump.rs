//! Reads a jitdump file, `jit-PID.dump`, in this machine's byte order.

use super::dump_lines::read_lines;
use super::lines::Lines;
use super::{JitCode, JitFunction};
use crate::elf::InstructionSet;
use oxperf_base::{Address, Nanos};
use std::sync::Arc;
use zerocopy::FromBytes;

/// "JiTD".
const MAGIC: u32 = 0x4a69_5444;

/// The kinds of record that we read.
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
const UNWINDING_INFO: u32 = 4;

/// ELF's numbers for the machines that we unwind.
const ELF_X86_64: u32 = 62;
const ELF_ARM64: u32 = 183;

/// A flag of the file: its times are ticks of the processor's counter.
const COUNTS_TICKS: u64 = 1;
/// What V8 alone has in the header's padding.
const PADDING_OF_V8: u32 = 0xdead_beef;

#[derive(FromBytes)]
#[repr(C)]
struct FileHeader {
    magic: u32,
    _version: u32,
    /// Of this header, which later versions may extend.
    size: u32,
    machine: u32,
    padding: u32,
    _pid: u32,
    time: u64,
    flags: u64,
}

#[derive(FromBytes)]
#[repr(C)]
struct RecordHeader {
    kind: u32,
    /// Of the record, with this header.
    size: u32,
    time: u64,
}

/// The function's name follows, and then its code.
#[derive(FromBytes)]
#[repr(C)]
struct CodeLoad {
    _pid: u32,
    _tid: u32,
    _mapped_address: u64,
    address: u64,
    size: u64,
    _index: u64,
}

/// The function's size and index follow, which its load has given already.
#[derive(FromBytes)]
#[repr(C)]
struct CodeMove {
    _pid: u32,
    _tid: u32,
    _mapped_address: u64,
    old_address: u64,
    new_address: u64,
}

/// `.eh_frame` follows, and then its index, for the function that is loaded next.
#[derive(FromBytes)]
#[repr(C)]
struct UnwindingHeader {
    size: u64,
    index_size: u64,
    _mapped_size: u64,
}

/// What has been said of the function that is loaded next.
#[derive(Default)]
struct Pending<'a> {
    /// The body of their record.
    lines: &'a [u8],
    call_frames: Option<Arc<[u8]>>,
}

impl JitCode {
    /// Reads as far as the file is whole, since a compiler may be killed while it writes.
    pub fn from_dump(bytes: &[u8]) -> Self {
        let mut code = Self::default();
        code.is_damaged = code.read_dump(bytes).is_none();
        code
    }

    fn read_dump(&mut self, bytes: &[u8]) -> Option<()> {
        let (header, _) = FileHeader::read_from_prefix(bytes).ok()?;
        if header.magic != MAGIC {
            return None;
        }
        self.start_time = Some(Nanos(header.time));
        self.counts_ticks = header.flags & COUNTS_TICKS != 0;
        self.instruction_set = match header.machine {
            ELF_X86_64 => Some(InstructionSet::X86_64),
            ELF_ARM64 => Some(InstructionSet::Arm64),
            _ => None,
        };
        let is_of_v8 = header.padding == PADDING_OF_V8;

        let mut rest = bytes.get((header.size as usize).max(size_of::<FileHeader>())..)?;
        let mut pending = Pending::default();
        // A compiler may make its file longer than what it has written.
        let is_unwritten = |rest: &[u8]| rest.len() >= size_of::<RecordHeader>() && rest.iter().all(|byte| *byte == 0);
        while !rest.is_empty() && !is_unwritten(rest) {
            let (record, after_header) = RecordHeader::read_from_prefix(rest).ok()?;
            let body_size = (record.size as usize).checked_sub(size_of::<RecordHeader>())?;
            let (body, after_record) = after_header.split_at_checked(body_size)?;
            match record.kind {
                CODE_LOAD => self.read_load(body, Nanos(record.time), std::mem::take(&mut pending), is_of_v8)?,
                CODE_MOVE => self.read_move(body, Nanos(record.time))?,
                DEBUG_INFO => pending.lines = body,
                UNWINDING_INFO => pending.call_frames = read_call_frames(body),
                _ => {}
            }
            rest = after_record;
        }
        Some(())
    }

    fn read_load(&mut self, body: &[u8], time: Nanos, pending: Pending, is_of_v8: bool) -> Option<()> {
        let (load, rest) = CodeLoad::read_from_prefix(body).ok()?;
        let (name, rest) = split_text(rest)?;
        let code = usize::try_from(load.size).ok().and_then(|size| rest.get(..size)).map(Arc::from);
        let start = Address(load.address);
        let lines = read_lines(pending.lines, start, &name, is_of_v8).map(Lines::new).unwrap_or_default();
        self.add(JitFunction { name, start, size: load.size, time, code, lines, call_frames: pending.call_frames });
        Some(())
    }

    fn read_move(&mut self, body: &[u8], time: Nanos) -> Option<()> {
        let (record, _) = CodeMove::read_from_prefix(body).ok()?;
        if let Some(moved) = self.find(Address(record.old_address), time) {
            self.add(JitFunction { start: Address(record.new_address), time, ..self.functions[moved].clone() });
        }
        Some(())
    }
}

fn read_call_frames(body: &[u8]) -> Option<Arc<[u8]>> {
    let (header, rest) = UnwindingHeader::read_from_prefix(body).ok()?;
    let size = header.size.checked_sub(header.index_size).filter(|size| *size > 0)?;
    Some(rest.get(..size.try_into().ok()?)?.into())
}

/// The text up to a zero byte, and what follows that byte.
fn split_text(bytes: &[u8]) -> Option<(Arc<str>, &[u8])> {
    let end = memchr::memchr(0, bytes)?;
    Some((String::from_utf8_lossy(&bytes[..end]).into(), &bytes[end + 1..]))
}
