//! Sample records, and the identity that trails every other kernel record.

mod origin;
mod reading;
mod registers;

pub use origin::Origin;
pub use reading::{ReadValue, Reading};
pub use registers::Registers;

use crate::attr::{Attr, BranchType, SampleType};
use crate::bytes::{Cursor, Put, Words};
use crate::record::{HEADER_SIZE, MAX_SIZE};
use origin::word_if;
use oxperf_base::Address;

/// Markers inside a callchain that say whose addresses follow.
pub mod context {
    /// The hypervisor's.
    pub const HYPERVISOR: u64 = -32i64 as u64;
    /// The kernel's.
    pub const KERNEL: u64 = -128i64 as u64;
    /// The process's.
    pub const USER: u64 = -512i64 as u64;
    /// A cookie follows; the user frames come in a later record.
    pub const USER_DEFERRED: u64 = -640i64 as u64;
    /// Those of a virtual machine's kernel.
    pub const GUEST_KERNEL: u64 = -2176i64 as u64;
    /// Those of a process in a virtual machine.
    pub const GUEST_USER: u64 = -2560i64 as u64;
    /// Every value from here up is a marker.
    pub const FIRST: u64 = -4095i64 as u64;
}

/// A sample, read in place. Fields that it does not carry are zero or empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample<'a> {
    /// Who was running, when and where.
    pub origin: Origin,
    /// The instruction.
    pub ip: Address,
    /// The data that it accessed.
    pub addr: Address,
    /// How many events the sample stands for. Without the field, the attribute's period.
    pub period: u64,
    /// The counts of the event, or of its group.
    pub reading: Reading<'a>,
    /// Addresses from the innermost frame outwards, among [`context`] markers.
    pub callchain: Words<'a>,
    /// A tracepoint's fields, or what a PMU or a BPF program adds.
    pub raw: &'a [u8],
    /// Three words a branch, the latest first: from, to and flags.
    pub branches: Words<'a>,
    /// As they were when the thread last ran user code.
    pub user_registers: Registers<'a>,
    /// The valid part of the stack snapshot.
    pub user_stack: &'a [u8],
    /// A cost, such as a latency. With [`SampleType::WEIGHT_STRUCT`], three of them in one word.
    pub weight: u64,
    /// Where an access was served: see [`crate::memory`].
    pub data_src: u64,
    /// Why a transaction of the processor was aborted.
    pub transaction: u64,
    /// As the interrupt found them.
    pub interrupt_registers: Registers<'a>,
    /// The physical address of the data.
    pub phys_addr: u64,
    /// The id of the thread's cgroup.
    pub cgroup: u64,
    /// Of the page that holds the data, in bytes.
    pub data_page_size: u64,
    /// Of the page that holds the instruction, in bytes.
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
    /// Reads the body of a sample of the event with `attr`. `None` if it is too short.
    #[inline(always)]
    pub fn parse(attr: &Attr, body: &'a [u8]) -> Option<Self> {
        let mut sample = Self::default();
        sample.parse_in_place(attr, body)?;
        Some(sample)
    }

    /// The same, in the place of an empty sample or of one with the same `attr`. A sample is large, and copying it
    /// takes longer than reading it.
    #[inline(always)]
    pub fn parse_in_place(&mut self, attr: &Attr, body: &'a [u8]) -> Option<()> {
        let input = &mut Cursor::new(body);
        self.origin.id = word_if(attr, SampleType::IDENTIFIER, input)?;
        self.ip = Address(word_if(attr, SampleType::IP, input)?);
        self.origin.read_task_and_time(attr, input)?;
        self.addr = Address(word_if(attr, SampleType::ADDR, input)?);
        self.origin.read_id_and_cpu(attr, input)?;
        self.period = if attr.samples(SampleType::PERIOD) { input.u64()? } else { attr.sample_period.max(1) };
        if attr.samples(SampleType::READ) {
            self.reading = Reading::parse(attr.read_format, input)?;
        }
        self.marks.callchain = input.rest().len() as u16;
        if attr.samples(SampleType::CALLCHAIN) {
            let count = input.u64()?;
            self.callchain = input.words(count)?;
        }
        self.marks.after_callchain = input.rest().len() as u16;
        if attr.samples(SampleType::RAW) {
            self.raw = input.blob()?;
        }
        let left = input.rest().len() as u16;
        self.marks = Marks { user_registers: left, snapshot: left, after_snapshot: left, ..self.marks };
        // Every field with a higher bit, but for the identifier, comes after those above.
        if attr.sample_type.difference(SampleType::IDENTIFIER).bits() >= SampleType::BRANCH_STACK.bits() {
            self.parse_tail(attr, Cursor::new(input.rest()))?;
        }
        Some(())
    }

    #[inline(never)]
    fn parse_tail(&mut self, attr: &Attr, mut rest: Cursor<'a>) -> Option<()> {
        let input = &mut rest;
        if attr.samples(SampleType::BRANCH_STACK) {
            let count = input.u64()?;
            if attr.branch_sample_type.contains(BranchType::HW_INDEX) {
                let _hardware_index = input.u64()?;
            }
            self.branches = input.words(count.checked_mul(3)?)?;
            if attr.branch_sample_type.contains(BranchType::COUNTERS) {
                let _counters = input.words(count)?;
            }
        }
        self.marks.user_registers = input.rest().len() as u16;
        if attr.samples(SampleType::REGS_USER) {
            self.user_registers = Registers::parse(attr.sample_regs_user, input)?;
        }
        self.marks.snapshot = input.rest().len() as u16;
        let snapshot_size = word_if(attr, SampleType::STACK_USER, input)?;
        self.user_stack = &[];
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
        Some(())
    }

    /// Appends `body`, which this sample was read from, with at most `most` bytes of its stack snapshot. The part
    /// that the kernel could not fill, which is often most of it, is always left out.
    pub fn append_trimmed(&self, body: &[u8], most: usize, out: &mut Vec<u8>) {
        let at = |mark: u16| body.len() - usize::from(mark);
        let kept = self.user_stack.len().min(most) / 8 * 8;
        out.put(&body[..at(self.marks.snapshot)]);
        if self.marks.snapshot != self.marks.after_snapshot {
            out.put_u64(kept as u64);
            // Only a snapshot that is not empty says how much of it is valid.
            if kept > 0 {
                out.put(&self.user_stack[..kept]).put_u64(kept as u64);
            }
        }
        out.put(&body[at(self.marks.after_snapshot)..]);
    }

    /// Appends `body` with `callchain` in the place of its own, its user registers and its stack snapshot.
    pub fn append_unwound(&self, body: &[u8], callchain: &[u64], out: &mut Vec<u8>) {
        let at = |mark: u16| body.len() - usize::from(mark);
        let before = &body[..at(self.marks.callchain)];
        let between = &body[at(self.marks.after_callchain)..at(self.marks.user_registers)];
        let after = &body[at(self.marks.after_snapshot)..];
        let other_bytes = HEADER_SIZE + before.len() + size_of::<u64>() + between.len() + after.len();
        let room = MAX_SIZE.saturating_sub(other_bytes) / size_of::<u64>();
        let callchain = &callchain[..callchain.len().min(room)];
        out.put(before).put_u64(callchain.len() as u64).put_words(callchain).put(between).put(after);
    }

    /// Appends the fields up to and including the period, as `attr` lays them out.
    pub fn append_head(&self, attr: &Attr, out: &mut Vec<u8>) {
        let put_if = |out: &mut Vec<u8>, wanted, value| {
            if attr.samples(wanted) {
                out.put_u64(value);
            }
        };
        put_if(out, SampleType::IDENTIFIER, self.origin.id);
        put_if(out, SampleType::IP, self.ip.0);
        self.origin.append_task_and_time(attr, out);
        put_if(out, SampleType::ADDR, self.addr.0);
        self.origin.append_id_and_cpu(attr, out);
        put_if(out, SampleType::PERIOD, self.period);
    }

    /// How many words of a sample's body come before the place of its period.
    pub fn words_before_period(attr: &Attr) -> usize {
        const BEFORE: SampleType = SampleType::IDENTIFIER
            .union(SampleType::IP)
            .union(SampleType::TID)
            .union(SampleType::TIME)
            .union(SampleType::ADDR)
            .union(SampleType::ID)
            .union(SampleType::STREAM_ID)
            .union(SampleType::CPU);
        attr.sample_type.count_of(BEFORE)
    }

    /// Changes the period in the body of a sample, if it has one.
    pub fn set_period(attr: &Attr, body: &mut [u8], period: u64) {
        if attr.samples(SampleType::PERIOD)
            && let Some(word) = body.as_chunks_mut().0.get_mut(Self::words_before_period(attr))
        {
            *word = period.to_ne_bytes();
        }
    }

    /// Appends the fields after the period for a sample that we make up. All but these two are empty, and `raw` is
    /// four bytes short of whole words. The event must not read counters or take branches.
    pub fn append_rest(attr: &Attr, callchain: &[u64], raw: &[u8], out: &mut Vec<u8>) {
        /// Leaves room for all other fields.
        const LONGEST_CALLCHAIN: usize = MAX_SIZE / size_of::<u64>() - 32;
        /// Each is one word when it is empty.
        const AFTER_RAW: SampleType = SampleType::REGS_USER
            .union(SampleType::STACK_USER)
            .union(SampleType::WEIGHT)
            .union(SampleType::WEIGHT_STRUCT)
            .union(SampleType::DATA_SRC)
            .union(SampleType::TRANSACTION)
            .union(SampleType::REGS_INTR)
            .union(SampleType::PHYS_ADDR)
            .union(SampleType::CGROUP)
            .union(SampleType::DATA_PAGE_SIZE)
            .union(SampleType::CODE_PAGE_SIZE);
        if attr.samples(SampleType::CALLCHAIN) {
            let callchain = &callchain[..callchain.len().min(LONGEST_CALLCHAIN)];
            out.put_u64(callchain.len() as u64).put_words(callchain);
        }
        if attr.samples(SampleType::RAW) {
            out.put_u32(raw.len() as u32).put(raw);
        }
        for _ in 0..attr.sample_type.count_of(AFTER_RAW) {
            out.put_u64(0);
        }
    }
}
