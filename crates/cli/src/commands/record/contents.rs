//! The flags that say what a recording holds besides samples' addresses and stacks.

use crate::shared::values::named_bits;
use clap::Args;
use oxperf_base::Result;
use oxperf_capture::record::Config;
use oxperf_format::attr::{branch_type, flag, sample_type as field};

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
const BRANCH_KINDS: &[(&str, u64)] = &[
    ("any", branch_type::ANY), ("any_call", branch_type::ANY_CALL), ("any_ret", branch_type::ANY_RETURN), ("ind_call", branch_type::IND_CALL),
    ("ind_jmp", branch_type::IND_JUMP), ("call", branch_type::CALL), ("cond", branch_type::COND), ("stack", branch_type::CALL_STACK),
    ("u", branch_type::USER), ("k", branch_type::KERNEL), ("hv", branch_type::HV), ("in_tx", branch_type::IN_TX), ("no_tx", branch_type::NO_TX),
    ("abort_tx", branch_type::ABORT_TX), ("no_flags", branch_type::NO_FLAGS), ("no_cycles", branch_type::NO_CYCLES),
    ("save_type", branch_type::TYPE_SAVE), ("hw_index", branch_type::HW_INDEX), ("priv", branch_type::PRIV_SAVE), ("counter", branch_type::COUNTERS),
];

#[rustfmt::skip]
const CLOCKS: &[(&str, u64)] =
    &[("realtime", 0), ("real", 0), ("monotonic", 1), ("mono", 1), ("monotonic_raw", 4), ("raw", 4), ("boottime", 7), ("boot", 7), ("tai", 11)];

fn chosen(choices: &[(bool, u64)]) -> u64 {
    choices.iter().filter(|(is_chosen, _)| *is_chosen).fold(0, |all, (_, bits)| all | bits)
}

impl ContentFlags {
    pub fn apply(&self, config: &mut Config) -> Result<()> {
        config.fields |= chosen(&[
            (self.data, field::ADDR | field::DATA_SRC),
            (self.timestamp, field::TIME),
            (self.period, field::PERIOD),
            (self.raw_samples, field::RAW | field::CPU),
            (self.weight, field::WEIGHT_STRUCT),
            (self.sample_cpu, field::CPU),
            (self.sample_identifier, field::IDENTIFIER),
            (self.phys_data, field::PHYS_ADDR),
            (self.transaction, field::TRANSACTION),
            (self.code_page_size, field::CODE_PAGE_SIZE),
            (self.data_page_size, field::DATA_PAGE_SIZE),
            (self.all_cgroups, field::CGROUP),
        ]);
        config.tracking_flags |= chosen(&[
            (self.switch_events || self.latency, flag::CONTEXT_SWITCH),
            (self.namespaces, flag::NAMESPACES),
            (self.all_cgroups, flag::CGROUP),
        ]);
        config.flags |= chosen(&[
            (self.user_callchains, flag::EXCLUDE_CALLCHAIN_KERNEL),
            (self.kernel_callchains, flag::EXCLUDE_CALLCHAIN_USER),
        ]);
        if let Some(kinds) = self.branch_filter.as_deref().or(self.branch_any.then_some("any")) {
            config.branch_filter = named_bits(kinds, "kind of branch", BRANCH_KINDS)?;
            // Levels alone mean every branch at those levels.
            config.branch_filter |= if config.branch_filter < branch_type::ANY { branch_type::ANY } else { 0 };
        }
        let clock = |text: &String| {
            text.parse().or_else(|_| {
                named_bits(text.to_lowercase().trim_start_matches("clock_"), "clock", CLOCKS).map(|clock| clock as i32)
            })
        };
        config.clock = self.clockid.as_ref().map(clock).transpose()?;
        Ok(())
    }
}
