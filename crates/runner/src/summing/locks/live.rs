//! Sums waits or holds in the kernel, as they happen.

use super::config::{LockConfig, LockReport};
use crate::launch::Launch;
use crate::summing::run::{Attached, CgroupNames, SummingRun, SummingScope, durations};
use oxperf_analysis::tracing::Durations;
use oxperf_analysis::tracing::locks::{KernelNames, Query, Wait, summarize};
use oxperf_base::{Address, Result, Tid};
use oxperf_bpf::Kernel;
use oxperf_bpf::locks::Names;
use oxperf_bpf::locks::contention::{self, Contention};
use oxperf_bpf::locks::holds::{self, Holds};
use oxperf_bpf::locks::sums::{Keys, Sum, Summed};
use oxperf_capture::{Host, Notice, Notify, bpf};
use oxperf_symbols::kernel::Kallsyms;

/// What a live run has measured.
pub struct LockOutcome {
    /// The rows.
    pub report: LockReport,
    /// That of the command, or 0.
    pub exit_code: u8,
}

enum Timed {
    Waits(contention::Plan),
    Holds(holds::Plan),
}

/// How the running kernel can answer a question.
pub struct LockPlan<'a> {
    config: &'a LockConfig,
    host: &'a Host,
    kernel: Kernel,
    timed: Timed,
    query: Query,
}

impl<'a> LockPlan<'a> {
    /// Tells of the types of lock that it will miss.
    pub fn for_waits(config: &'a LockConfig, host: &'a Host, notify: Notify) -> Result<Self> {
        let kernel = bpf::kernel(host.machine())?;
        for lock in &config.locks {
            lock.find(&kernel)?;
        }
        let plan = contention::Plan::new(&kernel, &config.types)?;
        if let Some(caveat) = plan.caveat() {
            notify(Notice::warning(caveat));
        }
        Ok(Self { config, host, kernel, timed: Timed::Waits(plan), query: config.query() })
    }

    /// Tells of the holds that it will miss.
    pub fn for_holds(config: &'a LockConfig, host: &'a Host, notify: Notify) -> Result<Self> {
        let kernel = bpf::kernel(host.machine())?;
        let plan = holds::Plan::new(&kernel, &config.types, &config.locks)?;
        for caveat in &plan.caveats {
            notify(Notice::warning(caveat));
        }
        let query = Query {
            // The kernel sums only the chosen locks.
            locks: Vec::new(),
            lock_functions: plan.functions(&kernel),
            distinct_frames: config.frames,
            ..config.query()
        };
        Ok(Self { config, host, kernel, timed: Timed::Holds(plan), query })
    }

    /// Measures from start to end.
    pub fn measure(&self, scope: &SummingScope, launch: Launch, notify: Notify) -> Result<LockOutcome> {
        let kernel = &self.kernel;
        let keys = self.config.keys(&self.query);
        let (run, observed) = SummingRun::prepare(scope, keys.cgroup, launch, self.host, kernel)?;
        let completed = match &self.timed {
            Timed::Waits(plan) => {
                run.complete(Contention::attach(kernel, plan, keys, &observed)?, &observed, notify)?
            }
            Timed::Holds(plan) => run.complete(Holds::attach(kernel, plan, keys, &observed)?, &observed, notify)?,
        };
        let Summed { sums, ledger } = completed.sums;
        let waits = self.name_sums(sums, keys, &completed.cgroup_names);
        let symbols = Kallsyms::open(&self.host.machine().proc.join("kallsyms"));
        let mut rows = summarize(waits, &symbols.map_or(KernelNames::None, KernelNames::Running), &self.query);
        self.config.ranking.apply(&mut rows);
        Ok(LockOutcome { report: LockReport { rows, ledger }, exit_code: completed.exit_code })
    }

    fn name_sums(&self, sums: Vec<Sum>, keys: Keys, cgroups: &CgroupNames) -> Vec<(Wait, Durations)> {
        let lock_names = keys.lock.then(|| Names::new(&self.kernel));
        let mut waits = Vec::new();
        for sum in sums {
            let wait = Wait {
                lock: Address(sum.lock),
                lock_name: sum.own_lock.or_else(|| lock_names.as_ref()?.get(sum.lock)).map(str::to_owned),
                flags: sum.flags,
                stack: sum.stack.into_iter().map(Address).collect(),
                thread: sum.thread.map(|(tid, name)| (Tid(tid), name.into())),
                cgroup: keys.cgroup.then(|| cgroups.get(sum.cgroup)),
                bucket: sum.lengths.bucket,
            };
            waits.push((wait, durations(&sum.lengths)));
        }
        waits
    }
}

impl Attached for Contention<'_> {
    type Sums = Summed;

    fn start(&self) {
        Contention::start(self);
    }

    fn finish(self) -> Summed {
        Contention::finish(self)
    }
}

impl Attached for Holds<'_> {
    type Sums = Summed;

    fn start(&self) {
        Holds::start(self);
    }

    fn finish(self) -> Summed {
        Holds::finish(self)
    }
}
