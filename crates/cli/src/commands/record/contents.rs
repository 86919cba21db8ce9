//! The flags that say what a recording holds besides samples' addresses and stacks.

use crate::flags::usage;
use crate::shared::values::{choice, named_bits};
use clap::Args;
use oxperf_base::{Error, Result};
use oxperf_capture::sample::RecordDetails;
use oxperf_format::attr::{AttrFlags, BranchType, SampleType};
use oxperf_format::sample::Registers;
use oxperf_runner::sample::SampleContents;

#[derive(Args, Clone, Debug, Default)]
pub struct ContentFlags {
    #[command(flatten)]
    extras: ExtraRecordFlags,
    /// Record these registers of user code, or all; `?` lists them
    #[arg(long, value_name = "NAME,...", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    user_regs: Option<String>,
    /// The same for wherever the sample interrupted
    #[arg(
        short = 'I',
        long,
        value_name = "NAME,...",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = ""
    )]
    intr_regs: Option<String>,
    /// Record what each thread that is started has counted, for `report -T`
    #[arg(short, long)]
    stat: bool,
    /// Take no samples, and only count and track processes
    #[arg(short, long, conflicts_with_all = ["wall", "heap", "off_cpu"])]
    no_samples: bool,
    /// Record how long events that samples read were enabled and running
    #[arg(long)]
    running_time: bool,
    /// Record where each sample's data was served from
    #[arg(long)]
    sample_mem_info: bool,
    /// Record mappings that hold no code too, as -d does
    #[arg(long, overrides_with = "no_data_mmap")]
    data_mmap: bool,
    /// Do not, even with -d
    #[arg(long)]
    no_data_mmap: bool,
    /// Put build ids into the records of mappings, which is the default
    #[arg(long, overrides_with = "no_buildid_mmap")]
    buildid_mmap: bool,
    /// Put inodes there instead, for older readers
    #[arg(long)]
    no_buildid_mmap: bool,
    /// Record the data address of each sample, and where it was served from
    #[arg(short, long)]
    data: bool,
    /// Record the time of each sample, which oxperf always does
    #[arg(short = 'T', long)]
    timestamp: bool,
    /// Record the period of each sample, even where it is fixed
    #[arg(short = 'P', long)]
    period: bool,
    /// Record raw data with each sample
    #[arg(short = 'R', long)]
    raw_samples: bool,
    /// Record the weight of each sample, such as a load's latency
    #[arg(short = 'W', long)]
    weight: bool,
    /// Record the CPU of each sample
    #[arg(long)]
    sample_cpu: bool,
    /// Record the event's id in each sample
    #[arg(long)]
    sample_identifier: bool,
    /// Record the physical data address of each sample
    #[arg(long)]
    phys_data: bool,
    /// Record transaction flags
    #[arg(long)]
    transaction: bool,
    /// Record the size of the page of each sampled instruction
    #[arg(long)]
    code_page_size: bool,
    /// Record the size of the page of each data address
    #[arg(long)]
    data_page_size: bool,
    /// Record every context switch
    #[arg(long)]
    switch_events: bool,
    /// Record context switches, for `report --latency`
    #[arg(long, conflicts_with_all = ["all_cpus", "cpu"])]
    latency: bool,
    /// Keep only the user part of call graphs
    #[arg(long, conflicts_with = "kernel_callchains")]
    user_callchains: bool,
    /// Keep only the kernel part of call graphs
    #[arg(long)]
    kernel_callchains: bool,
    /// Take times from this clock: monotonic, monotonic_raw, realtime, boottime or tai
    #[arg(short = 'k', long, value_name = "CLOCK")]
    clockid: Option<String>,
}

/// Those that `top` has too.
#[derive(Args, Clone, Debug, Default)]
pub struct ExtraRecordFlags {
    /// Record the cgroup of each sample
    #[arg(long)]
    all_cgroups: bool,
    /// Record changes of namespace
    #[arg(long)]
    namespaces: bool,
    /// Record the last taken branches with each sample
    #[arg(short, long, conflicts_with = "branch_filter")]
    branch_any: bool,
    /// Record the last branches of these kinds, such as any_call,u
    #[arg(short = 'j', long, value_name = "KIND,...")]
    branch_filter: Option<String>,
}

#[rustfmt::skip]
const BRANCH_KINDS: &[(&str, BranchType)] = &[
    ("any", BranchType::ANY), ("any_call", BranchType::ANY_CALL), ("any_ret", BranchType::ANY_RETURN),
    ("ind_call", BranchType::IND_CALL), ("ind_jmp", BranchType::IND_JUMP), ("call", BranchType::CALL),
    ("cond", BranchType::COND), ("stack", BranchType::CALL_STACK), ("u", BranchType::USER), ("k", BranchType::KERNEL),
    ("hv", BranchType::HV), ("in_tx", BranchType::IN_TX), ("no_tx", BranchType::NO_TX),
    ("abort_tx", BranchType::ABORT_TX), ("no_flags", BranchType::NO_FLAGS), ("no_cycles", BranchType::NO_CYCLES),
    ("save_type", BranchType::TYPE_SAVE), ("hw_index", BranchType::HW_INDEX), ("priv", BranchType::PRIV_SAVE),
    ("counter", BranchType::COUNTERS),
];

#[rustfmt::skip]
const CLOCKS: &[(&str, i32)] = &[
    ("realtime", 0), ("real", 0), ("monotonic", 1), ("mono", 1), ("monotonic_raw", 4), ("raw", 4), ("boottime", 7),
    ("boot", 7), ("tai", 11),
];

fn chosen<T: Copy + FromIterator<T>>(choices: &[(bool, T)]) -> T {
    choices.iter().filter(|(is_chosen, _)| *is_chosen).map(|(_, bits)| *bits).collect()
}

impl ContentFlags {
    /// Adds what the flags ask for.
    pub fn add_to(&self, contents: &mut SampleContents) -> Result<()> {
        contents.fields |= chosen(&[
            (self.data, SampleType::ADDR | SampleType::DATA_SRC),
            (self.timestamp, SampleType::TIME),
            (self.period, SampleType::PERIOD),
            (self.raw_samples, SampleType::RAW | SampleType::CPU),
            (self.weight, SampleType::WEIGHT_STRUCT),
            (self.sample_cpu, SampleType::CPU),
            (self.sample_identifier, SampleType::IDENTIFIER),
            (self.phys_data, SampleType::PHYS_ADDR),
            (self.transaction, SampleType::TRANSACTION),
            (self.code_page_size, SampleType::CODE_PAGE_SIZE),
            (self.data_page_size, SampleType::DATA_PAGE_SIZE),
            (self.sample_mem_info, SampleType::DATA_SRC),
        ]);
        contents.tracking_flags |= chosen(&[(self.switch_events || self.latency, AttrFlags::CONTEXT_SWITCH)]);
        contents.flags |= chosen(&[
            (self.user_callchains, AttrFlags::EXCLUDE_CALLCHAIN_KERNEL),
            (self.kernel_callchains, AttrFlags::EXCLUDE_CALLCHAIN_USER),
            (self.stat, AttrFlags::INHERIT_STAT),
        ]);
        contents.clock = self.clockid.as_deref().map(parse_clock).transpose()?;
        contents.details = RecordDetails {
            user_registers: parse_registers(self.user_regs.as_deref())?,
            interrupt_registers: parse_registers(self.intr_regs.as_deref())?,
            takes_no_samples: self.no_samples,
            reads_times: self.running_time || self.stat,
            maps_data: choice(self.data_mmap, self.no_data_mmap),
            maps_by_inode: self.no_buildid_mmap,
        };
        self.extras.add_to(contents)
    }
}

impl ExtraRecordFlags {
    /// Adds what the flags ask for.
    pub fn add_to(&self, contents: &mut SampleContents) -> Result<()> {
        contents.fields |= chosen(&[(self.all_cgroups, SampleType::CGROUP)]);
        contents.tracking_flags |=
            chosen(&[(self.namespaces, AttrFlags::NAMESPACES), (self.all_cgroups, AttrFlags::CGROUP)]);
        contents.branch_filter = self.branch_kinds()?;
        Ok(())
    }

    fn branch_kinds(&self) -> Result<BranchType> {
        let Some(list) = &self.branch_filter else { return Ok(chosen(&[(self.branch_any, BranchType::ANY)])) };
        let kinds = named_bits(list, "kind of branch", BRANCH_KINDS)?;
        // Levels alone mean every branch at those levels.
        let levels = BranchType::USER | BranchType::KERNEL | BranchType::HV;
        Ok(if levels.contains(kinds) { kinds | BranchType::ANY } else { kinds })
    }
}

/// A bit for each. An empty list stands for all.
fn parse_registers(list: Option<&str>) -> Result<u64> {
    let numbers = (0..64).filter(|number| Registers::ALL_HERE >> number & 1 != 0);
    let names: Vec<(String, u64)> =
        numbers.map(|number| (Registers::name(number, cfg!(target_arch = "x86_64")), 1 << number)).collect();
    let known: Vec<(&str, u64)> = names.iter().map(|(name, bit)| (&**name, *bit)).collect();
    match list {
        None => Ok(0),
        Some("") => Ok(Registers::ALL_HERE),
        Some("?") => {
            let names: Vec<&str> = known.iter().map(|(name, _)| *name).collect();
            Err(usage(Error::new(format!("available registers: {}", names.join(" ")))))
        }
        Some(list) => named_bits(list, "register", &known).map_err(usage),
    }
}

/// A clock's number, or its name with or without `CLOCK_`.
fn parse_clock(text: &str) -> Result<i32> {
    text.parse().or_else(|_| named_bits(text.to_lowercase().trim_start_matches("clock_"), "clock", CLOCKS))
}
