//! Sample records, and the identity that trails every other kernel record.

use crate::attr::{Attr, AttrFlags, BranchType, ReadFormat, SampleType};
use crate::bytes::{Cursor, Put, Words};
use oxperf_base::{Address, Cpu, Nanos, Pid, Tid};

/// Markers inside a callchain that say whose addresses follow.
pub mod context {
    pub const HYPERVISOR: u64 = -32i64 as u64;
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    /// A cookie follows; the user frames come in a later record.
    pub const USER_DEFERRED: u64 = -640i64 as u64;
    pub const GUEST_KERNEL: u64 = -2176i64 as u64;
    pub const GUEST_USER: u64 = -2560i64 as u64;
    /// Every value from here up is a marker.
    pub const FIRST: u64 = -4095i64 as u64;
}

/// Stands for a process, thread or CPU that a record does not give.
pub const UNKNOWN: u32 = u32::MAX;

/// Who, when and where: the part that all kernel records share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub pid: Pid,
    pub tid: Tid,
    pub time: Nanos,
    pub id: u64,
    pub cpu: Cpu,
}

impl Default for Origin {
    fn default() -> Self {
        Self { pid: Pid(UNKNOWN), tid: Tid(UNKNOWN), time: Nanos(0), id: 0, cpu: Cpu(UNKNOWN) }
    }
}

#[inline]
fn word_if(attr: &Attr, wanted: SampleType, input: &mut Cursor) -> Option<u64> {
    if attr.samples(wanted) { input.u64() } else { Some(0) }
}

impl Origin {
    pub fn trailer_size(attr: &Attr) -> usize {
        let fields = SampleType::TID
            | SampleType::TIME
            | SampleType::ID
            | SampleType::STREAM_ID
            | SampleType::CPU
            | SampleType::IDENTIFIER;
        if attr.has(AttrFlags::SAMPLE_ID_ALL) { 8 * attr.sample_type.count_of(fields) } else { 0 }
    }

    /// Reads the trailer of a kernel record other than a sample.
    pub fn from_trailer(attr: &Attr, body: &[u8]) -> Option<Self> {
        let mut origin = Self::default();
        if attr.has(AttrFlags::SAMPLE_ID_ALL) {
            let input = &mut Cursor::new(body.get(body.len().checked_sub(Self::trailer_size(attr))?..)?);
            origin.read_task_and_time(attr, input)?;
            origin.read_id_and_cpu(attr, input)?;
            origin.id = origin.id.max(word_if(attr, SampleType::IDENTIFIER, input)?);
        }
        Some(origin)
    }

    pub fn append_trailer(&self, attr: &Attr, out: &mut Vec<u8>) {
        if attr.has(AttrFlags::SAMPLE_ID_ALL) {
            self.append_task_and_time(attr, out);
            self.append_id_and_cpu(attr, out);
            if attr.samples(SampleType::IDENTIFIER) {
                out.put_u64(self.id);
            }
        }
    }

    #[inline]
    fn read_task_and_time(&mut self, attr: &Attr, input: &mut Cursor) -> Option<()> {
        if attr.samples(SampleType::TID) {
            (self.pid.0, self.tid.0) = (input.u32()?, input.u32()?);
        }
        self.time.0 = word_if(attr, SampleType::TIME, input)?;
        Some(())
    }

    #[inline]
    fn read_id_and_cpu(&mut self, attr: &Attr, input: &mut Cursor) -> Option<()> {
        self.id = self.id.max(word_if(attr, SampleType::ID, input)?);
        word_if(attr, SampleType::STREAM_ID, input)?;
        if attr.samples(SampleType::CPU) {
            self.cpu.0 = input.section(8)?.u32()?;
        }
        Some(())
    }

    fn append_task_and_time(&self, attr: &Attr, out: &mut Vec<u8>) {
        if attr.samples(SampleType::TID) {
            out.put_u32(self.pid.0).put_u32(self.tid.0);
        }
        if attr.samples(SampleType::TIME) {
            out.put_u64(self.time.0);
        }
    }

    fn append_id_and_cpu(&self, attr: &Attr, out: &mut Vec<u8>) {
        for _ in 0..attr.sample_type.count_of(SampleType::ID | SampleType::STREAM_ID) {
            out.put_u64(self.id);
        }
        if attr.samples(SampleType::CPU) {
            out.put_u32(self.cpu.0).put_u32(0);
        }
    }

    /// Reads only who and when from a sample, which is all that ordering needs.
    #[inline]
    pub fn from_sample(attr: &Attr, body: &[u8]) -> Option<Self> {
        let input = &mut Cursor::new(body);
        input.words(attr.sample_type.count_of(SampleType::IDENTIFIER | SampleType::IP) as u64)?;
        let mut origin = Self::default();
        origin.read_task_and_time(attr, input)?;
        Some(origin)
    }
}

/// The values that a `read` returns, which samples can carry too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading<'a> {
    pub enabled: u64,
    pub running: u64,
    format: ReadFormat,
    words: Words<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadValue {
    pub value: u64,
    pub id: u64,
    pub lost: u64,
}

impl<'a> Reading<'a> {
    pub fn parse(format: ReadFormat, input: &mut Cursor<'a>) -> Option<Self> {
        let mut start = *input;
        let first = input.u64()?;
        let mut time = |bit| if format.contains(bit) { input.u64() } else { Some(0) };
        let (enabled, running) = (time(ReadFormat::TOTAL_TIME_ENABLED)?, time(ReadFormat::TOTAL_TIME_RUNNING)?);
        let extras = format.count_of(ReadFormat::ID | ReadFormat::LOST) as u64;
        let words = if format.contains(ReadFormat::GROUP) {
            input.words(first.checked_mul(1 + extras)?)?
        } else {
            input.words(extras)?;
            start.words((start.rest().len() - input.rest().len()) as u64 / 8)?
        };
        Some(Self { enabled, running, format, words })
    }

    /// One value per member of the group, the leader's first.
    pub fn values(&self) -> impl Iterator<Item = ReadValue> + use<'a> {
        let Self { format, words, .. } = *self;
        let (has_id, has_lost) = (format.contains(ReadFormat::ID), format.contains(ReadFormat::LOST));
        let extras = usize::from(has_id) + usize::from(has_lost);
        // Without a group the times sit between the value and its id, so count from the end of each entry.
        let stride = if format.contains(ReadFormat::GROUP) { 1 + extras } else { words.len().max(1) };
        let word = move |present: bool, index: usize| words.get(index).filter(|_| present).unwrap_or(0);
        (0..words.len()).step_by(stride).map(move |start| ReadValue {
            value: word(true, start),
            id: word(has_id, start + stride - extras),
            lost: word(has_lost, start + stride - 1),
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Registers<'a> {
    /// 0 when there are none, 1 for a 32-bit task and 2 for a 64-bit one.
    pub abi: u64,
    pub mask: u64,
    pub values: Words<'a>,
}

impl<'a> Registers<'a> {
    fn parse(mask: u64, input: &mut Cursor<'a>) -> Option<Self> {
        const SIMD: u64 = 4;
        let abi = input.u64()?;
        let values = input.words(if abi == 0 { 0 } else { mask.count_ones().into() })?;
        if abi & SIMD != 0 {
            let vectors = input.u64()?.checked_mul(input.u64()?)?;
            let predicates = input.u64()?.checked_mul(input.u64()?)?;
            input.words(vectors.checked_add(predicates)?)?;
        }
        Some(Self { abi: abi & !SIMD, mask, values })
    }

    /// A register by the kernel's number for it.
    #[inline]
    pub fn get(&self, number: u8) -> Option<u64> {
        let bit = 1u64.checked_shl(number.into())?;
        self.values.get((self.mask & (bit - 1)).count_ones() as usize).filter(|_| self.mask & bit != 0)
    }
}

/// A sample, read in place. Fields that it does not carry are zero or empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample<'a> {
    pub origin: Origin,
    pub ip: Address,
    pub addr: Address,
    pub period: u64,
    pub reading: Reading<'a>,
    pub callchain: Words<'a>,
    pub raw: &'a [u8],
    /// Three words a branch, the latest first: from, to and flags.
    pub branches: Words<'a>,
    pub user_registers: Registers<'a>,
    /// The valid part of the stack snapshot.
    pub user_stack: &'a [u8],
    pub weight: u64,
    pub data_src: u64,
    pub transaction: u64,
    pub interrupt_registers: Registers<'a>,
    pub phys_addr: u64,
    pub cgroup: u64,
    pub data_page_size: u64,
    pub code_page_size: u64,
    marks: Marks,
}

/// How many bytes of a sample were left at some of its fields.
#[derive(Clone, Copy, Debug, Default)]
struct Marks {
    callchain: u16,
    after_callchain: u16,
    user_registers: u16,
    snapshot: u16,
    after_snapshot: u16,
}

impl<'a> Sample<'a> {
    #[inline(always)]
    pub fn parse(attr: &Attr, body: &'a [u8]) -> Option<Self> {
        let input = &mut Cursor::new(body);
        let mut sample = Self::default();
        sample.origin.id = word_if(attr, SampleType::IDENTIFIER, input)?;
        sample.ip.0 = word_if(attr, SampleType::IP, input)?;
        sample.origin.read_task_and_time(attr, input)?;
        sample.addr.0 = word_if(attr, SampleType::ADDR, input)?;
        sample.origin.read_id_and_cpu(attr, input)?;
        sample.period = if attr.samples(SampleType::PERIOD) { input.u64()? } else { attr.sample_period.max(1) };
        if attr.samples(SampleType::READ) {
            sample.reading = Reading::parse(attr.read_format, input)?;
        }
        sample.marks.callchain = input.rest().len() as u16;
        if attr.samples(SampleType::CALLCHAIN) {
            let count = input.u64()?;
            sample.callchain = input.words(count)?;
        }
        sample.marks.after_callchain = input.rest().len() as u16;
        if attr.samples(SampleType::RAW) {
            sample.raw = input.blob()?;
        }
        let left = input.rest().len() as u16;
        sample.marks = Marks { user_registers: left, snapshot: left, after_snapshot: left, ..sample.marks };
        if attr.sample_type.difference(SampleType::IDENTIFIER).bits() >= SampleType::BRANCH_STACK.bits() {
            // By value, so that the usual sample can stay in registers.
            return sample.with_tail(attr, Cursor::new(input.rest()));
        }
        Some(sample)
    }

    #[inline(never)]
    fn with_tail(mut self, attr: &Attr, mut rest: Cursor<'a>) -> Option<Self> {
        let input = &mut rest;
        if attr.samples(SampleType::BRANCH_STACK) {
            let count = input.u64()?;
            input.words(u64::from(attr.branch_sample_type.contains(BranchType::HW_INDEX)))?;
            self.branches = input.words(count.checked_mul(3)?)?;
            input.words(if attr.branch_sample_type.contains(BranchType::COUNTERS) { count } else { 0 })?;
        }
        self.marks.user_registers = input.rest().len() as u16;
        if attr.samples(SampleType::REGS_USER) {
            self.user_registers = Registers::parse(attr.sample_regs_user, input)?;
        }
        self.marks.snapshot = input.rest().len() as u16;
        let snapshot_size = word_if(attr, SampleType::STACK_USER, input)?;
        if snapshot_size != 0 {
            let snapshot = input.take(snapshot_size)?;
            self.user_stack = snapshot.get(..usize::try_from(input.u64()?).ok()?)?;
        }
        self.marks.after_snapshot = input.rest().len() as u16;
        self.weight = word_if(attr, SampleType::WEIGHT | SampleType::WEIGHT_STRUCT, input)?;
        self.data_src = word_if(attr, SampleType::DATA_SRC, input)?;
        self.transaction = word_if(attr, SampleType::TRANSACTION, input)?;
        if attr.samples(SampleType::REGS_INTR) {
            self.interrupt_registers = Registers::parse(attr.sample_regs_intr, input)?;
        }
        self.phys_addr = word_if(attr, SampleType::PHYS_ADDR, input)?;
        self.cgroup = word_if(attr, SampleType::CGROUP, input)?;
        self.data_page_size = word_if(attr, SampleType::DATA_PAGE_SIZE, input)?;
        self.code_page_size = word_if(attr, SampleType::CODE_PAGE_SIZE, input)?;
        Some(self)
    }

    /// Appends `body`, which this sample was read from, with at most `most` bytes of its stack snapshot. The part
    /// that the kernel could not fill, which is often most of it, is always left out.
    pub fn append_trimmed(&self, body: &[u8], most: usize, out: &mut Vec<u8>) {
        let at = |mark: u16| body.len() - usize::from(mark);
        let kept = self.user_stack.len().min(most) / 8 * 8;
        out.put(&body[..at(self.marks.snapshot)]);
        if self.marks.snapshot != self.marks.after_snapshot {
            out.put_u64(kept as u64).put(&self.user_stack[..kept]).put_words(&[kept as u64][..kept.min(1)]);
        }
        out.put(&body[at(self.marks.after_snapshot)..]);
    }

    /// Appends `body` with `callchain` in the place of its own, its user registers and its stack snapshot.
    pub fn append_unwound(&self, body: &[u8], callchain: &[u64], out: &mut Vec<u8>) {
        let at = |mark: u16| body.len() - usize::from(mark);
        let (before, after) = (&body[..at(self.marks.callchain)], &body[at(self.marks.after_snapshot)..]);
        let between = &body[at(self.marks.after_callchain)..at(self.marks.user_registers)];
        let room = (crate::record::MAX_SIZE - 16).saturating_sub(before.len() + between.len() + after.len()) / 8;
        let callchain = &callchain[..callchain.len().min(room)];
        out.put(before).put_u64(callchain.len() as u64).put_words(callchain).put(between).put(after);
    }

    /// Appends the fields up to and including the period, as `attr` lays them out.
    pub fn append_head(&self, attr: &Attr, out: &mut Vec<u8>) {
        let put_if = |out: &mut Vec<u8>, wanted, value| _ = attr.samples(wanted).then(|| out.put_u64(value));
        put_if(out, SampleType::IDENTIFIER, self.origin.id);
        put_if(out, SampleType::IP, self.ip.0);
        self.origin.append_task_and_time(attr, out);
        put_if(out, SampleType::ADDR, self.addr.0);
        self.origin.append_id_and_cpu(attr, out);
        put_if(out, SampleType::PERIOD, self.period);
    }
}
