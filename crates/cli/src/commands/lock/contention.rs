//! `lock contention`

use super::table::{TableFlags, USUAL_FRAMES};
use crate::command::{Invocation, Run};
use crate::output::Output;
use crate::shared::input::InputFlags;
use crate::shared::target::TargetFlags;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::tracing::locks::By;
use oxperf_base::{Error, Machine, Result};
use oxperf_capture::Host;
use oxperf_runner::Launch;
use oxperf_runner::summing::locks::{self, LockConfig, LockOutcome, LockPlan};
use oxperf_views::tracing::locks::LockActivity;

/// Show the waits for the kernel's locks, from a recording or with BPF
#[derive(Parser)]
#[command(mut_arg("tid", |flag| flag.short(None)), mut_arg("vmlinux", |flag| flag.short(None)))]
#[command(mut_arg("map_nr_entries", |flag| flag.requires("use_bpf")))]
pub struct ContentionFlags {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    target: TargetFlags,
    /// Sum the waits in the kernel as they happen, also those for RCU and SRCU
    #[arg(short = 'b', long, conflicts_with_all = ["input", "vmlinux", "kallsyms", "symfs", "strict", "jobs"])]
    use_bpf: bool,
    /// Show the threads that held the locks, where a lock tells
    #[arg(short = 'o', long, requires = "use_bpf", conflicts_with_all = ["lock_addr", "lock_cgroup"])]
    lock_owner: bool,
    #[command(flatten)]
    table: TableFlags,
}

impl ContentionFlags {
    fn measure(&self, config: &LockConfig) -> Result<LockOutcome> {
        let host = Host::running();
        let mut notify = terminal::notice_printer(self.table.quiet);
        let plan = LockPlan::for_waits(config, &host, &mut notify)?;
        let scope = self.table.scope(&self.target, host.machine())?;
        plan.measure(&scope, Launch::new(self.target.command()), &mut notify)
    }

    fn read(&self, config: &LockConfig, invocation: &Invocation) -> Result<LockOutcome> {
        let has_cgroups = self.table.lock_cgroup || !self.table.cgroup_filter.is_empty();
        if self.target.is_given() || has_cgroups || config.needs_live_run() {
            return Err(Error::new("a target, cgroups, a task's own locks and RCU are for a live run").help("add `-b`"));
        }
        let recording = self.input.open(invocation)?;
        let report = locks::read_waits(config, &recording.analysis, &Machine::running())?;
        Ok(LockOutcome { report, exit_code: recording.finish()? })
    }
}

impl Run for ContentionFlags {
    const REFUSED: &'static str = "D|dump-raw-trace J|inject-delay";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let mut config = self.table.config(self.input.reading.max_stack.unwrap_or(USUAL_FRAMES))?;
        if self.lock_owner {
            config.by = By::Thread;
            config.is_by_owner = true;
        }
        let out = Output::file_or_standard_error(self.table.output.as_deref(), &invocation.inputs)?;
        let outcome = if self.use_bpf { self.measure(&config)? } else { self.read(&config, invocation)? };
        self.table.print(&outcome.report, &config, LockActivity::Waits, out)?;
        Ok(outcome.exit_code)
    }
}
