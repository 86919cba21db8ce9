//! Where a program finds each term's value in this kernel.

use super::terms::Quantity;
use crate::btf::Member;
use crate::builder::Builder;
use crate::kernel::Kernel;
use crate::value::{Helper, Operation, Value};
use oxperf_base::{Error, Result};
use oxperf_format::attr::{Attr, AttrFlags, SampleType};

/// The context of a sample's program is three pointers, as `struct bpf_perf_event_data_kern` has them.
const REGISTERS: u32 = 0;
const DATA: u32 = 8;
const EVENT: u32 = 16;
const LOW_HALF: u64 = u32::MAX as u64;

/// How a program gets at one quantity.
pub enum TermReader {
    /// All of a helper's result.
    Helper(Helper),
    LowHalf(Helper),
    HighHalf(Helper),
    /// Pointers to follow from the running task.
    FromTask(Vec<u32>),
    Register(Member),
    /// A member of `struct perf_sample_data`.
    Data(Member),
    /// Likewise, but it holds nothing unless the sample's `flags` have one of `fields`.
    OptionalData {
        member: Member,
        flags: Member,
        fields: SampleType,
    },
    Snoop(Box<TermReader>),
    EventId {
        parent: u32,
        id: u32,
    },
}

impl TermReader {
    /// `attr` is `None` for a tracepoint, which has no sample to look at.
    pub fn new(quantity: Quantity, attr: Option<&Attr>, kernel: &Kernel) -> Result<Self> {
        const MONOTONIC: i32 = 1;
        let member = |name: &str| kernel.btf.require(&[&format!("perf_sample_data.{name}")]);
        // Before 6.3 the program runs before the kernel has filled in most of the sample.
        let is_prepared = attr.is_some() && member("dyn_size").is_ok();
        let data = |name| member(name).map(Self::Data);
        let from_pmu = |name, fields: SampleType| match member("sample_flags") {
            Ok(flags) => member(name).map(|member| Self::OptionalData { member, flags, fields }),
            Err(_) => data(name),
        };
        let too_early =
            |help| Err(Error::new("this kernel runs filters before it has worked out that term").help(help));
        Ok(match (quantity, is_prepared) {
            (Quantity::Ip, true) => data("ip")?,
            (Quantity::Ip, false) => Self::Register(kernel.btf.require(&["pt_regs.ip", "pt_regs.pc"])?),
            (Quantity::Tid, true) => data("tid_entry.tid")?,
            (Quantity::Tid, false) => Self::LowHalf(Helper::ProcessAndThread),
            (Quantity::Pid, true) => data("tid_entry.pid")?,
            (Quantity::Pid, false) => Self::HighHalf(Helper::ProcessAndThread),
            (Quantity::Time, true) => data("time")?,
            (Quantity::Time, false)
                if attr.is_some_and(|attr| !attr.has(AttrFlags::USE_CLOCKID) || attr.clockid != MONOTONIC) =>
            {
                return too_early("add `-k monotonic`");
            }
            (Quantity::Time, false) => Self::Helper(Helper::MonotonicTime),
            (Quantity::Cpu, _) => Self::LowHalf(Helper::Cpu),
            (Quantity::User, _) => Self::LowHalf(Helper::GroupAndUser),
            (Quantity::Group, _) => Self::HighHalf(Helper::GroupAndUser),
            (Quantity::Cgroup, _) => {
                Self::FromTask([kernel.offsets_to_cgroup()?, kernel.offsets_to_cgroup_id()?].concat())
            }
            (Quantity::Id, _) => Self::EventId {
                parent: kernel.btf.require(&["perf_event.parent"])?.offset,
                id: kernel.btf.require(&["perf_event.id"])?.offset,
            },
            (Quantity::Period, _) => data("period")?,
            (Quantity::Address, _) => from_pmu("addr", SampleType::ADDR)?,
            (Quantity::Transaction, _) => from_pmu("txn", SampleType::TRANSACTION)?,
            (Quantity::Weight, _) => from_pmu("weight", SampleType::WEIGHT | SampleType::WEIGHT_STRUCT)?,
            (Quantity::Memory, _) => from_pmu("data_src", SampleType::DATA_SRC)?,
            (Quantity::Snoop, _) => Self::Snoop(Box::new(Self::new(Quantity::Memory, attr, kernel)?)),
            (Quantity::PhysicalAddress, true) => from_pmu("phys_addr", SampleType::PHYS_ADDR)?,
            (Quantity::CodePageSize, true) => from_pmu("code_page_size", SampleType::CODE_PAGE_SIZE)?,
            (Quantity::DataPageSize, true) => from_pmu("data_page_size", SampleType::DATA_PAGE_SIZE)?,
            (_, false) => return too_early("it takes Linux 6.3"),
        })
    }

    /// Writes the code that gives the value.
    pub fn write(&self, code: &mut Builder) -> Value {
        match self {
            Self::Helper(helper) => code.call(*helper, &[]),
            Self::LowHalf(helper) => {
                let word = code.call(*helper, &[]);
                bits(code, word, 0, LOW_HALF)
            }
            Self::HighHalf(helper) => {
                let word = code.call(*helper, &[]);
                bits(code, word, 32, LOW_HALF)
            }
            Self::FromTask(offsets) => {
                let task = code.call(Helper::Task, &[]);
                code.follow(task, offsets)
            }
            Self::Register(member) => {
                let registers = code.read(code.context, REGISTERS, 8);
                code.member(registers, *member)
            }
            Self::Data(member) => {
                let data = code.read(code.context, DATA, 8);
                code.member(data, *member)
            }
            Self::OptionalData { member, flags, fields } => {
                let data = code.read(code.context, DATA, 8);
                let value = code.member(data, *member);
                let flags = code.member(data, *flags);
                code.change(flags, Operation::And, fields.bits());
                code.when(flags.is(0), |code| code.set(value, 0));
                code.plain(value)
            }
            Self::Snoop(data_source) => {
                let word = data_source.write(code);
                let basic = bits(code, word, 19, 31);
                let extended = bits(code, word, 38, 3);
                code.change(extended, Operation::ShiftLeft, 5);
                code.compute(basic, Operation::Or, extended)
            }
            // An inherited event goes by its parent's id.
            Self::EventId { parent, id } => {
                let event = code.read(code.context, EVENT, 8);
                let parent = code.read(event, *parent, 8);
                code.when(parent.is_not(0), |code| code.set(event, parent));
                code.read(event, *id, 8)
            }
        }
    }
}

/// `word >> shift & mask`
pub fn bits(code: &mut Builder, word: Value, shift: u64, mask: u64) -> Value {
    let shifted = if shift == 0 { word } else { code.compute(word, Operation::ShiftRight, shift) };
    if mask == u64::MAX { shifted } else { code.compute(shifted, Operation::And, mask) }
}
