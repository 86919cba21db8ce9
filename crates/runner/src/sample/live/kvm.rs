//! The exits of virtual machines, summed at intervals.

use super::run::{NoForeground, Pace, Reading, RefreshFlag, run_live};
use crate::Launch;
use crate::sample::SamplingPlan;
use crate::sample::drain::SamplingRun;
use oxperf_analysis::Analysis;
use oxperf_analysis::tracing::kvm::Exits;
use oxperf_base::{Ledger, Pid, Result};
use oxperf_capture::sample::SampleConfig;
use oxperf_capture::target::Target;
use oxperf_capture::{Host, Notify};
use oxperf_symbols::cache::Cache;
use std::time::Duration;

/// The tracepoints that tell of exits.
pub const EVENTS: &str = "kvm:kvm_entry,kvm:kvm_exit";
const TICK: Duration = Duration::from_millis(100);

/// Whose exits to sum, and for how long at a time.
pub struct ExitSettings {
    /// What runs the virtual machines.
    pub target: Target,
    /// Only this virtual CPU.
    pub vcpu: Option<u64>,
    /// Between tables.
    pub interval: Duration,
    /// Where copies of files are.
    pub cache: Option<Cache>,
}

/// Runs to the end, and gives the command's exit code. `show` gets the exits of each interval, and the losses so far.
pub fn watch_exits(
    settings: ExitSettings,
    host: &Host,
    launch: Launch,
    mut show: impl FnMut(&Exits, &Ledger) -> Result<()> + Send,
    notify: Notify,
) -> Result<u8> {
    let ExitSettings { target, vcpu, interval, cache } = settings;
    let pids: Vec<Pid> = match &target {
        Target::Processes(pids) => pids.all(host.machine()),
        _ => Vec::new(),
    };
    let plan = SamplingPlan::of(SampleConfig::new(host.catalog.parse(EVENTS)?, target));
    let run = SamplingRun::open(plan, host, launch, notify)?;
    let analyse = |analysis: &Analysis, refresh: &RefreshFlag| {
        let mut exits = Exits::new(analysis)?;
        exits.select(pids, vcpu)?;
        analysis.run_sequentially(|_, batch| {
            exits.add_batch(batch);
            if refresh.take() {
                show(&exits, &analysis.ledger())?;
                exits.by_reason.clear();
            }
            Ok(())
        })?;
        show(&exits, &analysis.ledger())
    };
    let pace = Pace { tick: TICK, refresh: Some(interval) };
    Ok(run_live(run, pace, Reading::with(cache), analyse, &mut NoForeground, notify)?.exit_code)
}
