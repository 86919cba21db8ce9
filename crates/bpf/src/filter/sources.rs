//! Where a program finds each term's value in this kernel.

use super::terms::Source;
use crate::Kernel;
use crate::btf::Member;
use crate::builder::{Builder, Helper, Operation, Value};
use oxperf_base::{Error, Result};
use oxperf_format::attr::{Attr, AttrFlags, SampleType};

/// The kernel's own context of a sample's program is three pointers.
const REGISTERS: u32 = 0;
const DATA: u32 = 8;
const EVENT: u32 = 16;

pub enum Reader {
    /// A helper's result, shifted down.
    Helper(Helper, u64, u64),
    /// Pointers to follow from the running task.
    FromTask(Vec<u32>),
    Register(Member),
    /// With the sample's flags and the bit of them without which the member holds nothing.
    Data(Member, Option<(Member, u64)>),
    Snoop(Box<Reader>),
    EventId {
        parent: u32,
        id: u32,
    },
}

impl Reader {
    /// `attr` is `None` for a tracepoint, which has no sample to look at.
    pub fn new(source: Source, attr: Option<&Attr>, kernel: &Kernel) -> Result<Self> {
        const LOW_HALF: u64 = u32::MAX as u64;
        const MONOTONIC: i32 = 1;
        let member = |name: &str| kernel.btf.require(&[&format!("perf_sample_data.{name}")]);
        // Before 6.3 the program runs before the kernel has filled in most of the sample.
        let is_prepared = attr.is_some() && member("dyn_size").is_ok();
        let data = |name| Ok::<_, Error>(Self::Data(member(name)?, None));
        let from_pmu = |name, fields: SampleType| {
            Ok::<_, Error>(Self::Data(member(name)?, member("sample_flags").ok().map(|flags| (flags, fields.bits()))))
        };
        let too_early =
            |cure| Err(Error::new("this kernel runs filters before it has worked out that term").help(cure));
        Ok(match (source, is_prepared) {
            (Source::Ip, true) => data("ip")?,
            (Source::Ip, false) => Self::Register(kernel.btf.require(&["pt_regs.ip", "pt_regs.pc"])?),
            (Source::Tid, true) => data("tid_entry.tid")?,
            (Source::Tid, false) => Self::Helper(Helper::ProcessAndThread, 0, LOW_HALF),
            (Source::Pid, true) => data("tid_entry.pid")?,
            (Source::Pid, false) => Self::Helper(Helper::ProcessAndThread, 32, LOW_HALF),
            (Source::Time, true) => data("time")?,
            (Source::Time, false)
                if attr.is_some_and(|attr| !attr.has(AttrFlags::USE_CLOCKID) || attr.clockid != MONOTONIC) =>
            {
                return too_early("add `-k monotonic`");
            }
            (Source::Time, false) => Self::Helper(Helper::MonotonicTime, 0, u64::MAX),
            (Source::Cpu, _) => Self::Helper(Helper::Cpu, 0, LOW_HALF),
            (Source::User, _) => Self::Helper(Helper::GroupAndUser, 0, LOW_HALF),
            (Source::Group, _) => Self::Helper(Helper::GroupAndUser, 32, LOW_HALF),
            (Source::Cgroup, _) => Self::FromTask([kernel.way_to_cgroup()?, kernel.way_to_cgroup_id()?].concat()),
            (Source::Id, _) => Self::EventId {
                parent: kernel.btf.require(&["perf_event.parent"])?.offset,
                id: kernel.btf.require(&["perf_event.id"])?.offset,
            },
            (Source::Period, _) => data("period")?,
            (Source::Address, _) => from_pmu("addr", SampleType::ADDR)?,
            (Source::Transaction, _) => from_pmu("txn", SampleType::TRANSACTION)?,
            (Source::Weight, _) => from_pmu("weight", SampleType::WEIGHT | SampleType::WEIGHT_STRUCT)?,
            (Source::Memory, _) => from_pmu("data_src", SampleType::DATA_SRC)?,
            (Source::Snoop, _) => Self::Snoop(Box::new(Self::new(Source::Memory, attr, kernel)?)),
            (Source::PhysicalAddress, true) => from_pmu("phys_addr", SampleType::PHYS_ADDR)?,
            (Source::CodePageSize, true) => from_pmu("code_page_size", SampleType::CODE_PAGE_SIZE)?,
            (Source::DataPageSize, true) => from_pmu("data_page_size", SampleType::DATA_PAGE_SIZE)?,
            (_, false) => return too_early("it takes Linux 6.3"),
        })
    }

    pub fn write(&self, code: &mut Builder) -> Value {
        match self {
            Self::Helper(helper, shift, mask) => {
                let word = code.call(*helper, &[]);
                bits(code, word, *shift, *mask)
            }
            Self::FromTask(way) => {
                let task = code.call(Helper::Task, &[]);
                code.follow(task, way)
            }
            Self::Register(member) => {
                let registers = code.read(code.context, REGISTERS, 8);
                code.member(registers, *member)
            }
            Self::Data(member, guard) => {
                let data = code.read(code.context, DATA, 8);
                let value = code.member(data, *member);
                let Some((flags, bit)) = guard else { return value };
                let flags = code.member(data, *flags);
                code.change(flags, Operation::And, *bit);
                code.when(flags.is(0), |code| code.set(value, 0));
                code.plain(value)
            }
            Self::Snoop(source) => {
                let word = source.write(code);
                let (basic, extended) = (bits(code, word, 19, 31), bits(code, word, 38, 3));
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

pub fn bits(code: &mut Builder, word: Value, shift: u64, mask: u64) -> Value {
    let shifted = if shift == 0 { word } else { code.compute(word, Operation::ShiftRight, shift) };
    if mask == u64::MAX { shifted } else { code.compute(shifted, Operation::And, mask) }
}
