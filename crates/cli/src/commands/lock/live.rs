//! The run that `lock contention -b` and `lock hold` share.

use super::table::{Found, Look, TableFlags};
use crate::shared::target::TargetFlags;
use crate::shared::values::durations;
use crate::terminal::Voice;
use oxperf_analysis::tracing::locks::{By, KernelNames, Query, Wait};
use oxperf_base::{Machine, Result};
use oxperf_bpf::Kernel;
use oxperf_bpf::locks::Names;
use oxperf_bpf::locks::sums::Keys;
use oxperf_capture::locks::Plan;
use oxperf_capture::summing::Scope;
use oxperf_symbols::kernel::Kallsyms;
use oxperf_views::tracing::locks::Gaps;

pub struct LiveRun<'a> {
    pub table: &'a TableFlags,
    pub target: &'a TargetFlags,
    pub query: &'a Query,
    pub look: &'a Look,
}

impl LiveRun<'_> {
    fn keys(&self) -> Keys {
        /// Enough for the tracing, the lock's own functions, and what `-S` looks for.
        const LEAST_FRAMES: usize = 32;
        /// The kernel's usual limit.
        const MOST_FRAMES: usize = 127;
        const BEFORE_THE_CALLER: usize = 12;
        let query = self.query;
        let frames = (query.skipped_frames + BEFORE_THE_CALLER).saturating_add(self.look.frames);
        let needs_stacks = query.by == By::Caller || !query.callers.is_empty();
        Keys {
            lock: query.by == By::Lock || !query.locks.is_empty(),
            stack: if needs_stacks { frames.clamp(LEAST_FRAMES, MOST_FRAMES) } else { 0 },
            thread: query.by == By::Thread,
            is_owner: self.look.is_owner,
            cgroup: query.by == By::Cgroup,
            bucket: self.look.buckets.is_some(),
            most_sums: self.table.map_nr_entries as usize,
        }
    }

    pub fn voice(&self) -> Voice {
        Voice { is_quiet: self.table.quiet, is_verbose: false }
    }

    pub fn measure(&self, plan: &Plan, machine: &Machine, kernel: &Kernel) -> Result<Found> {
        let keys = self.keys();
        let scope = Scope {
            target: self.target.target(machine)?,
            command: self.target.command(),
            cgroups: self.table.cgroup_filter.clone(),
            names_cgroups: keys.cgroup,
        };
        let outcome = oxperf_capture::locks::measure(plan, keys, &scope, machine, kernel, &mut |notice| {
            self.voice().tell(notice)
        })?;
        let (summed, names) = (outcome.measured, keys.lock.then(|| Names::new(kernel)));
        let mut waits = Vec::new();
        for sum in summed.sums {
            let wait = Wait {
                lock: oxperf_base::Address(sum.lock),
                lock_name: sum.own_lock.or_else(|| names.as_ref()?.get(sum.lock)).map(str::to_owned),
                flags: sum.flags,
                stack: sum.stack.into_iter().map(oxperf_base::Address).collect(),
                thread: sum.thread.map(|(tid, name)| (oxperf_base::Tid(tid), name.into())),
                cgroup: keys.cgroup.then(|| outcome.cgroup_names.get(sum.cgroup)),
                bucket: sum.lengths.bucket,
            };
            waits.push((wait, durations(&sum.lengths)));
        }
        Ok(Found {
            waits,
            names: Kallsyms::open(&machine.proc.join("kallsyms")).map_or(KernelNames::None, KernelNames::Running),
            gaps: Gaps { missing: summed.missing, overflows: summed.overflows, skipped: summed.skipped },
            exit_code: outcome.exit.map_or(0, |exit| exit.code),
        })
    }
}
