//! `lock hold`

use super::live::LiveRun;
use super::table::{Look, TableFlags, USUAL_FRAMES};
use crate::commands::Run;
use crate::invocation::Invocation;
use crate::shared::target::TargetFlags;
use crate::terminal;
use clap::Parser;
use oxperf_base::{Machine, Result};
use oxperf_bpf::locks::{holds, sums};
use oxperf_capture::Notice;
use oxperf_capture::locks::Plan;
use oxperf_views::tracing::locks::LockActivity;

/// Show how long the kernel's locks are held, and by whom
#[derive(Parser)]
#[command(mut_arg("tid", |flag| flag.short(None)))]
pub struct HoldFlags {
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    table: TableFlags,
    /// Print the distribution of the holds under each row
    #[arg(long)]
    histogram: bool,
    /// Tell stacks apart by this many frames, from the caller outwards
    #[arg(long, value_name = "N", default_value_t = USUAL_FRAMES)]
    max_stack: usize,
    /// Sum the holds in the kernel, which is the only way
    #[arg(short = 'b', long)]
    use_bpf: bool,
}

impl Run for HoldFlags {
    fn run(self, _: &Invocation) -> Result<u8> {
        let (machine, mut query) = (Machine::running(), self.table.query()?);
        let kernel = oxperf_capture::bpf::kernel(&machine)?;
        let plan = holds::Plan::new(&kernel, &self.table.types()?, &self.table.locks()?)?;
        // The kernel sums only the chosen locks.
        query.locks.clear();
        query.lock_functions = plan.functions(&kernel);
        query.distinct_frames = self.max_stack;
        let buckets = self.histogram.then_some(sums::BUCKETS);
        let look = Look { subject: LockActivity::Holds, is_owner: false, frames: self.max_stack, buckets };
        let out = terminal::file_or_standard_error(self.table.output.as_deref())?;
        let run = LiveRun { table: &self.table, target: &self.target, query: &query, look: &look };
        for caveat in &plan.caveats {
            run.voice().tell(Notice::Warning(caveat.clone()));
        }
        let found = run.measure(&Plan::Holds(plan), &machine, &kernel)?;
        self.table.print(found, &query, &look, out)
    }
}
