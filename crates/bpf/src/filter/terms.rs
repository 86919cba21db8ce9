//! What a filter can compare.

use oxperf_format::attr::SampleType;

/// A word that a program gets from the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Ip,
    Tid,
    Pid,
    Period,
    Id,
    Cpu,
    Time,
    Address,
    PhysicalAddress,
    Transaction,
    Weight,
    CodePageSize,
    DataPageSize,
    /// The data source.
    Memory,
    /// The two fields of the data source that tell of snooping, put together.
    Snoop,
    Cgroup,
    User,
    Group,
}

impl Source {
    /// The sample fields of which it needs one, and the flag that adds them.
    pub fn needs(self) -> Option<(SampleType, &'static str)> {
        Some(match self {
            Self::Id => (SampleType::ID | SampleType::IDENTIFIER, "--sample-identifier"),
            Self::Cpu => (SampleType::CPU, "--sample-cpu"),
            Self::Address => (SampleType::ADDR, "-d"),
            Self::PhysicalAddress => (SampleType::PHYS_ADDR, "--phys-data"),
            Self::Transaction => (SampleType::TRANSACTION, "--transaction"),
            Self::Weight => (SampleType::WEIGHT | SampleType::WEIGHT_STRUCT, "-W"),
            Self::CodePageSize => (SampleType::CODE_PAGE_SIZE, "--code-page-size"),
            Self::DataPageSize => (SampleType::DATA_PAGE_SIZE, "--data-page-size"),
            Self::Memory | Self::Snoop => (SampleType::DATA_SRC, "-d"),
            Self::Cgroup => (SampleType::CGROUP, "--all-cgroups"),
            Self::Ip | Self::Tid | Self::Pid | Self::Period | Self::Time | Self::User | Self::Group => return None,
        })
    }

    /// Whether it describes the running task, and so is there without a sample.
    pub fn is_of_task(self) -> bool {
        matches!(self, Self::Tid | Self::Pid | Self::Cpu | Self::Time | Self::Cgroup | Self::User | Self::Group)
    }
}

#[derive(Debug, PartialEq)]
pub struct Term {
    pub names: &'static [&'static str],
    pub source: Source,
    pub shift: u64,
    pub bits: u32,
    pub constants: &'static [(&'static str, u64)],
}

impl Term {
    pub fn named(name: &str) -> Option<&'static Self> {
        TERMS.iter().find(|term| term.names.contains(&name))
    }

    pub fn largest(&self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }
}

const fn plain(names: &'static [&'static str], source: Source, shift: u64, bits: u32) -> Term {
    Term { names, source, shift, bits, constants: &[] }
}

const fn memory(
    names: &'static [&'static str],
    shift: u64,
    bits: u32,
    constants: &'static [(&'static str, u64)],
) -> Term {
    Term { names, source: Source::Memory, shift, bits, constants }
}

#[rustfmt::skip]
pub static TERMS: [Term; 27] = [
    plain(&["ip"], Source::Ip, 0, 64),
    plain(&["tid"], Source::Tid, 0, 32),
    plain(&["pid"], Source::Pid, 0, 32),
    plain(&["period"], Source::Period, 0, 64),
    plain(&["id"], Source::Id, 0, 64),
    plain(&["cpu"], Source::Cpu, 0, 32),
    plain(&["time"], Source::Time, 0, 64),
    plain(&["addr"], Source::Address, 0, 64),
    plain(&["phys_addr"], Source::PhysicalAddress, 0, 64),
    plain(&["txn"], Source::Transaction, 0, 64),
    plain(&["weight"], Source::Weight, 0, 64),
    plain(&["weight1"], Source::Weight, 0, 32),
    plain(&["weight2", "ins_lat"], Source::Weight, 32, 16),
    plain(&["weight3", "p_stage_cyc", "retire_lat"], Source::Weight, 48, 16),
    plain(&["code_pgsz"], Source::CodePageSize, 0, 64),
    plain(&["data_pgsz"], Source::DataPageSize, 0, 64),
    plain(&["cgroup"], Source::Cgroup, 0, 64),
    plain(&["uid", "task_uid"], Source::User, 0, 32),
    plain(&["gid"], Source::Group, 0, 32),
    memory(&["mem_op"], 0, 5, &[("na", 1), ("load", 2), ("store", 4), ("pfetch", 8), ("exec", 16)]),
    memory(&["mem_lvl", "mem_lvlnum"], 33, 4, &[
        ("l1", 1), ("l2", 2), ("l3", 3), ("l4", 4), ("cxl", 9), ("io", 10), ("any_cache", 11), ("lfb", 12), ("ram", 13), ("pmem", 14), ("na", 15),
    ]),
    Term { source: Source::Snoop, ..memory(&["mem_snoop"], 0, 7, &[
        ("na", 1), ("none", 2), ("hit", 4), ("miss", 8), ("hitm", 16), ("fwd", 32), ("peer", 64),
    ]) },
    memory(&["mem_remote"], 37, 1, &[("remote", 1)]),
    memory(&["mem_lock"], 24, 2, &[("na", 1), ("locked", 2)]),
    memory(&["mem_dtlb"], 26, 7, &[
        ("na", 1), ("any_hit", 2), ("any_miss", 4), ("l1_hit", 10), ("l1_miss", 12), ("l2_hit", 18), ("l2_miss", 20), ("walk", 32), ("os", 64), ("fault", 64),
    ]),
    memory(&["mem_blk"], 40, 3, &[("na", 1), ("by_data", 2), ("by_addr", 4)]),
    memory(&["mem_hops"], 43, 3, &[("hops0", 1), ("hops1", 2), ("hops2", 3), ("hops3", 4)]),
];
