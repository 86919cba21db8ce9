//! `lock contention`

use super::live::LiveRun;
use super::table::{Found, Look, TableFlags, USUAL_FRAMES};
use crate::commands::Run;
use crate::invocation::Invocation;
use crate::shared::input::InputFlags;
use crate::shared::target::TargetFlags;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::tracing::locks::{self, By, KernelNames, Query};
use oxperf_base::{Error, Machine, Result};
use oxperf_bpf::locks::{Names, contention, real_time};
use oxperf_capture::Notice;
use oxperf_capture::locks::Plan;
use oxperf_views::tracing::locks::{Gaps, LockActivity};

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
    fn measure(&self, query: &Query, look: &Look) -> Result<Found> {
        let machine = Machine::running();
        let kernel = oxperf_capture::bpf::kernel(&machine)?;
        for lock in self.table.locks()? {
            lock.find(&kernel)?;
        }
        let plan = contention::Plan::new(&kernel, &self.table.types()?)?;
        let run = LiveRun { table: &self.table, target: &self.target, query, look };
        if let Some(caveat) = plan.caveat() {
            run.voice().tell(Notice::Warning(caveat));
        }
        run.measure(&Plan::Waits(plan), &machine, &kernel)
    }

    fn read(&self, query: &Query, invocation: &Invocation) -> Result<Found> {
        let is_live_lock = |name: &str| ["mmap_lock", "siglock", "rcu"].contains(&name);
        let has_cgroups = self.table.lock_cgroup || !self.table.cgroup_filter.is_empty();
        if self.target.require("").is_ok() || has_cgroups || query.locks.iter().any(|lock| is_live_lock(&lock.name)) {
            return Err(Error::new("a target, cgroups, a task's own locks and RCU are for a live run").help("add `-b`"));
        }
        let opened = self.input.open(invocation)?;
        let locks::Recorded { mut waits, kernel } = locks::read(&opened.analysis)?;
        let needs_locks = query.by == By::Lock || !query.locks.is_empty();
        // The locks that have no symbol can be found only while their kernel runs.
        let running = kernel
            .as_ref()
            .filter(|kernel| needs_locks && kernel.is_running_kernel())
            .and_then(|_| oxperf_capture::bpf::kernel(&Machine::running()).ok());
        let (lock_names, names) =
            (running.as_ref().map(Names::new), kernel.map_or(KernelNames::None, KernelNames::Recorded));
        let is_known = |name: &str| {
            ["rq_lock", "zone_lock"].contains(&name)
                || u64::from_str_radix(name.trim_start_matches("0x"), 16).is_ok()
                || names.address_of(name).is_some()
        };
        if let Some(lock) = query.locks.iter().find(|lock| !is_known(&lock.name)) {
            return Err(Error::new(format!("the recorded kernel has no lock `{}`", lock.name))
                .help("`-l` shows the locks that were waited for"));
        }
        if names.address_of(real_time::TELLTALE).is_some() {
            waits.retain_mut(|(wait, _)| {
                let functions: Vec<String> =
                    wait.stack.iter().filter_map(|address| Some(names.find(*address)?.name)).collect();
                let Some((lock, flags)) = real_time::interpret(wait.lock.0, wait.flags, &functions) else {
                    return false;
                };
                (wait.lock, wait.flags) = (oxperf_base::Address(lock), flags);
                true
            });
        }
        for (wait, _) in waits.iter_mut().filter(|_| needs_locks) {
            let by_symbol = || names.find(wait.lock).filter(|place| place.bytes == 0).map(|place| place.name);
            wait.lock_name =
                lock_names.as_ref().map_or_else(by_symbol, |names| names.get(wait.lock.0).map(str::to_owned));
        }
        let gaps = Gaps::of(&opened.analysis.ledger());
        Ok(Found { waits, names, gaps, exit_code: opened.finish()? })
    }
}

impl Run for ContentionFlags {
    const REFUSED: &'static str = "D|dump-raw-trace J|inject-delay";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let mut query = self.table.query()?;
        if self.lock_owner {
            query.by = By::Thread;
        }
        let frames = self.input.reading.max_stack.unwrap_or(USUAL_FRAMES);
        let look = Look { subject: LockActivity::Waits, is_owner: self.lock_owner, frames, buckets: None };
        let out = terminal::file_or_standard_error(self.table.output.as_deref())?;
        let found = if self.use_bpf { self.measure(&query, &look)? } else { self.read(&query, invocation)? };
        self.table.print(found, &query, &look, out)
    }
}
