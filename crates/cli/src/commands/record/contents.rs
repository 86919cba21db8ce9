//! The flags that say what a recording holds besides samples' addresses and stacks.

use crate::shared::values::named_bits;
use clap::Args;
use oxperf_base::Result;
use oxperf_format::attr::{AttrFlags, BranchType, SampleType};
use oxperf_runner::sample::SampleContents;

#[derive(Args, Clone, Debug, Default)]
pub struct ContentFlags {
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
    /// Record the cgroup of each sample
    #[arg(long)]
    all_cgroups: bool,
    /// Record every context switch
    #[arg(long)]
    switch_events: bool,
    /// Record context switches, for `report --latency`
    #[arg(long, conflicts_with_all = ["all_cpus", "cpu"])]
    latency: bool,
    /// Record changes of namespace
    #[arg(long)]
    namespaces: bool,
    /// Keep only the user part of call graphs
    #[arg(long, conflicts_with = "kernel_callchains")]
    user_callchains: bool,
    /// Keep only the kernel part of call graphs
    #[arg(long)]
    kernel_callchains: bool,
    /// Record the last taken branches with each sample
    #[arg(short, long, conflicts_with = "branch_filter")]
    branch_any: bool,
    /// Record the last branches of these kinds, such as any_call,u
    #[arg(short = 'j', long, value_name = "KIND,...")]
    branch_filter: Option<String>,
    /// Take times from this clock: monotonic, monotonic_raw, realtime, boottime or tai
    #[arg(short = 'k', long, value_name = "CLOCK")]
    clockid: Option<String>,
}

#[rustfmt::skip]
const BRANCH_KINDS: &[(&str, BranchType)] = &[
    ("any", BranchType::ANY), ("any_call", BranchType::ANY_CALL), ("any_ret", BranchType::ANY_RETURN), ("ind_call", BranchType::IND_CALL),
    ("ind_jmp", BranchType::IND_JUMP), ("call", BranchType::CALL), ("cond", BranchType::COND), ("stack", BranchType::CALL_STACK),
    ("u", BranchType::USER), ("k", BranchType::KERNEL), ("hv", BranchType::HV), ("in_tx", BranchType::IN_TX), ("no_tx", BranchType::NO_TX),
    ("abort_tx", BranchType::ABORT_TX), ("no_flags", BranchType::NO_FLAGS), ("no_cycles", BranchType::NO_CYCLES),
    ("save_type", BranchType::TYPE_SAVE), ("hw_index", BranchType::HW_INDEX), ("priv", BranchType::PRIV_SAVE), ("counter", BranchType::COUNTERS),
];

#[rustfmt::skip]
const CLOCKS: &[(&str, i32)] =
    &[("realtime", 0), ("real", 0), ("monotonic", 1), ("mono", 1), ("monotonic_raw", 4), ("raw", 4), ("boottime", 7), ("boot", 7), ("tai", 11)];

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
            (self.all_cgroups, SampleType::CGROUP),
        ]);
        contents.tracking_flags |= chosen(&[
            (self.switch_events || self.latency, AttrFlags::CONTEXT_SWITCH),
            (self.namespaces, AttrFlags::NAMESPACES),
            (self.all_cgroups, AttrFlags::CGROUP),
        ]);
        contents.flags |= chosen(&[
            (self.user_callchains, AttrFlags::EXCLUDE_CALLCHAIN_KERNEL),
            (self.kernel_callchains, AttrFlags::EXCLUDE_CALLCHAIN_USER),
        ]);
        contents.branch_filter = self.branch_kinds()?;
        contents.clock = self.clockid.as_deref().map(parse_clock).transpose()?;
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

/// A clock's number, or its name with or without `CLOCK_`.
fn parse_clock(text: &str) -> Result<i32> {
    text.parse().or_else(|_| named_bits(text.to_lowercase().trim_start_matches("clock_"), "clock", CLOCKS))
}
