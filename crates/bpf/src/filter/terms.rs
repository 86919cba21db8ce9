//! What a filter can compare.

use oxperf_format::attr::SampleType;

/// A word that a program gets from the kernel. The pinned tables store these by number, so the order is fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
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

/// What an event must sample for a quantity to be there.
pub struct Requirement {
    /// Any one of these will do.
    pub fields: SampleType,
    /// The flag that adds them.
    pub flag: &'static str,
}

impl Quantity {
    /// `None` if a program can read it whatever the samples carry.
    pub fn requirement(self) -> Option<Requirement> {
        let (fields, flag) = match self {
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
        };
        Some(Requirement { fields, flag })
    }

    /// Whether it describes the running task, and so is there without a sample.
    pub fn is_of_task(self) -> bool {
        matches!(self, Self::Tid | Self::Pid | Self::Cpu | Self::Time | Self::Cgroup | Self::User | Self::Group)
    }
}

/// Some bits of a quantity, under the name that a filter calls them by.
#[derive(Debug, PartialEq)]
pub struct Term {
    /// The first is the usual one.
    pub names: &'static [&'static str],
    pub quantity: Quantity,
    pub shift: u64,
    pub bits: u32,
    /// The values that have names.
    pub constants: &'static [(&'static str, u64)],
}

impl Term {
    /// By any of its names.
    pub fn named(name: &str) -> Option<&'static Self> {
        TERMS.iter().find(|term| term.names.contains(&name))
    }

    /// The value with all its bits set.
    pub fn largest(&self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }
}

const fn plain(names: &'static [&'static str], quantity: Quantity, shift: u64, bits: u32) -> Term {
    Term { names, quantity, shift, bits, constants: &[] }
}

const fn memory(
    names: &'static [&'static str],
    shift: u64,
    bits: u32,
    constants: &'static [(&'static str, u64)],
) -> Term {
    Term { names, quantity: Quantity::Memory, shift, bits, constants }
}

/// The fields of the data source are those of `union perf_mem_data_src`.
#[rustfmt::skip]
pub static TERMS: [Term; 27] = [
    plain(&["ip"], Quantity::Ip, 0, 64),
    plain(&["tid"], Quantity::Tid, 0, 32),
    plain(&["pid"], Quantity::Pid, 0, 32),
    plain(&["period"], Quantity::Period, 0, 64),
    plain(&["id"], Quantity::Id, 0, 64),
    plain(&["cpu"], Quantity::Cpu, 0, 32),
    plain(&["time"], Quantity::Time, 0, 64),
    plain(&["addr"], Quantity::Address, 0, 64),
    plain(&["phys_addr"], Quantity::PhysicalAddress, 0, 64),
    plain(&["txn"], Quantity::Transaction, 0, 64),
    plain(&["weight"], Quantity::Weight, 0, 64),
    plain(&["weight1"], Quantity::Weight, 0, 32),
    plain(&["weight2", "ins_lat"], Quantity::Weight, 32, 16),
    plain(&["weight3", "p_stage_cyc", "retire_lat"], Quantity::Weight, 48, 16),
    plain(&["code_pgsz"], Quantity::CodePageSize, 0, 64),
    plain(&["data_pgsz"], Quantity::DataPageSize, 0, 64),
    plain(&["cgroup"], Quantity::Cgroup, 0, 64),
    plain(&["uid", "task_uid"], Quantity::User, 0, 32),
    plain(&["gid"], Quantity::Group, 0, 32),
    memory(&["mem_op"], 0, 5, &[("na", 1), ("load", 2), ("store", 4), ("pfetch", 8), ("exec", 16)]),
    memory(&["mem_lvl", "mem_lvlnum"], 33, 4, &[
        ("l1", 1), ("l2", 2), ("l3", 3), ("l4", 4), ("cxl", 9), ("io", 10), ("any_cache", 11), ("lfb", 12), ("ram", 13),
        ("pmem", 14), ("na", 15),
    ]),
    Term { quantity: Quantity::Snoop, ..memory(&["mem_snoop"], 0, 7, &[
        ("na", 1), ("none", 2), ("hit", 4), ("miss", 8), ("hitm", 16), ("fwd", 32), ("peer", 64),
    ]) },
    memory(&["mem_remote"], 37, 1, &[("remote", 1)]),
    memory(&["mem_lock"], 24, 2, &[("na", 1), ("locked", 2)]),
    memory(&["mem_dtlb"], 26, 7, &[
        ("na", 1), ("any_hit", 2), ("any_miss", 4), ("l1_hit", 10), ("l1_miss", 12), ("l2_hit", 18), ("l2_miss", 20),
        ("walk", 32), ("os", 64), ("fault", 64),
    ]),
    memory(&["mem_blk"], 40, 3, &[("na", 1), ("by_data", 2), ("by_addr", 4)]),
    memory(&["mem_hops"], 43, 3, &[("hops0", 1), ("hops1", 2), ("hops2", 3), ("hops3", 4)]),
];
