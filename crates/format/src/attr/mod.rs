//! `struct perf_event_attr`: what an event counts, and what its samples carry.

mod bits;

pub use bits::{AttrFlags, BranchType, ReadFormat, SampleType};

use crate::bytes::{Cursor, Put};

/// The longest attribute that perf 6.1 accepts in a file.
pub const FILE_ATTR_SIZE: usize = 128;
/// The attribute up to `config4`, the last field that we know.
pub const FULL_ATTR_SIZE: usize = 144;
/// The first published attribute, and so the shortest.
pub const FIRST_ATTR_SIZE: usize = 64;

/// The PMU types whose numbers are fixed.
pub mod pmu_type {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const HW_CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    pub const BREAKPOINT: u32 = 5;
    /// perf's number for the events that it measures itself, such as `duration_time`.
    pub const TOOL: u32 = u32::MAX - 1;
}

/// Configs of the software PMU.
pub mod software {
    pub const CPU_CLOCK: u64 = 0;
    pub const TASK_CLOCK: u64 = 1;
    pub const CONTEXT_SWITCHES: u64 = 3;
    pub const DUMMY: u64 = 9;
    pub const BPF_OUTPUT: u64 = 10;
    pub const CGROUP_SWITCHES: u64 = 11;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attr {
    pub pmu_type: u32,
    /// The size that the attribute had in the file that it came from.
    pub size: u32,
    pub config: u64,
    /// The period, or with [`AttrFlags::FREQ`] the frequency.
    pub sample_period: u64,
    pub sample_type: SampleType,
    pub read_format: ReadFormat,
    pub flags: AttrFlags,
    /// Records between wake-ups, or with [`AttrFlags::WATERMARK`] bytes.
    pub wakeup: u32,
    pub bp_type: u32,
    /// Also a breakpoint's address.
    pub config1: u64,
    /// Also a breakpoint's length.
    pub config2: u64,
    pub branch_sample_type: BranchType,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
    pub sample_regs_intr: u64,
    pub aux_watermark: u32,
    pub sample_max_stack: u16,
    pub aux_sample_size: u32,
    pub aux_action: u32,
    pub sig_data: u64,
    pub config3: u64,
    pub config4: u64,
}

impl Attr {
    pub fn new(pmu_type: u32, config: u64) -> Self {
        Self { pmu_type, config, ..Self::default() }
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub fn has(&self, flags: AttrFlags) -> bool {
        self.flags.intersects(flags)
    }

    pub fn set(&mut self, flags: AttrFlags, on: bool) {
        self.flags.set(flags, on);
    }

    /// Whether samples carry any of `fields`.
    #[inline]
    pub fn samples(&self, fields: SampleType) -> bool {
        self.sample_type.intersects(fields)
    }

    pub fn precise_ip(&self) -> u8 {
        u8::from(self.has(AttrFlags::PRECISE_IP)) + 2 * u8::from(self.has(AttrFlags::PRECISE_IP_HIGH))
    }

    pub fn set_precise_ip(&mut self, level: u8) {
        self.set(AttrFlags::PRECISE_IP, level & 1 != 0);
        self.set(AttrFlags::PRECISE_IP_HIGH, level & 2 != 0);
    }

    pub fn is_software(&self, config: u64) -> bool {
        self.pmu_type == pmu_type::SOFTWARE && self.config == config
    }

    /// Whether the event counts nanoseconds of CPU time.
    pub fn is_clock(&self) -> bool {
        self.is_software(software::CPU_CLOCK) || self.is_software(software::TASK_CLOCK)
    }

    /// Reads an attribute of any length: missing fields are zero and unknown ones are ignored.
    pub fn parse(stored: Cursor) -> Option<Self> {
        let mut padded = Vec::new();
        padded.put_padded(stored.rest(), FULL_ATTR_SIZE);
        let mut input = Cursor::with_order(&padded, stored.is_swapped());
        let mut attr = Self {
            pmu_type: input.u32()?,
            size: input.u32()?,
            config: input.u64()?,
            sample_period: input.u64()?,
            sample_type: SampleType::from_bits_retain(input.u64()?),
            read_format: ReadFormat::from_bits_retain(input.u64()?),
            flags: AttrFlags::from_bits_retain(input.u64()?),
            wakeup: input.u32()?,
            bp_type: input.u32()?,
            config1: input.u64()?,
            config2: input.u64()?,
            branch_sample_type: BranchType::from_bits_retain(input.u64()?),
            sample_regs_user: input.u64()?,
            sample_stack_user: input.u32()?,
            clockid: input.i32()?,
            sample_regs_intr: input.u64()?,
            aux_watermark: input.u32()?,
            sample_max_stack: input.section(4)?.u16()?,
            aux_sample_size: input.u32()?,
            aux_action: input.u32()?,
            sig_data: input.u64()?,
            config3: input.u64()?,
            config4: input.u64()?,
        };
        if stored.is_swapped() {
            // Big-endian compilers fill a bit field from its top, but keep the bits of each member in order.
            attr.flags = AttrFlags::from_bits_retain(attr.flags.bits().reverse_bits());
            attr.set_precise_ip(attr.precise_ip().reverse_bits() >> 6);
        }
        Some(attr)
    }

    pub fn to_bytes(&self, size: usize) -> Vec<u8> {
        let mut out = Vec::with_capacity(FULL_ATTR_SIZE);
        out.put_u32(self.pmu_type).put_u32(size as u32);
        out.put_words(&[
            self.config,
            self.sample_period,
            self.sample_type.bits(),
            self.read_format.bits(),
            self.flags.bits(),
        ]);
        out.put_u32(self.wakeup).put_u32(self.bp_type);
        out.put_words(&[self.config1, self.config2, self.branch_sample_type.bits(), self.sample_regs_user]);
        out.put_u32(self.sample_stack_user).put_u32(self.clockid as u32).put_u64(self.sample_regs_intr);
        out.put_u32(self.aux_watermark).put_u16(self.sample_max_stack).put_u16(0);
        out.put_u32(self.aux_sample_size).put_u32(self.aux_action);
        out.put_words(&[self.sig_data, self.config3, self.config4]);
        out.resize(size, 0);
        out
    }
}
