//! Confines programs that see the whole machine to the threads that a run observes.

use crate::builder::Builder;
use crate::cgroups::{CgroupLayout, CgroupPlace};
use crate::coordination::Copies;
use crate::kernel::Kernel;
use crate::map::Map;
use crate::program::Hook;
use crate::value::{Helper, Operation, Value};
use oxperf_base::{Cpu, Diagnostic, Error, Result, Tid};

const MOST_THREADS: usize = 1 << 16;
const MOST_CGROUPS: usize = 256;

/// The tasks whose events count. By default, all.
#[derive(Default)]
pub struct ObservedTasks {
    /// By thread id: whether it has started its program. `None` for everyone.
    threads: Option<Map>,
    /// By CPU: whether it is observed. `None` for all.
    cpus: Option<Map>,
    /// The cgroups, in one of which a task must be as well.
    cgroups: Option<(CgroupLayout, Vec<CgroupPlace>)>,
    /// Counts the threads for which there was no room.
    overflows: Option<Map>,
    hooks: Vec<Copies>,
}

fn write_thread_id(code: &mut Builder) -> Value {
    let ids = code.call(Helper::ProcessAndThread, &[]);
    code.compute(ids, Operation::And, u64::from(u32::MAX))
}

fn write_add_thread(code: &mut Builder, threads: &Map, overflows: &Map, tid: Value) {
    let failure = code.update(threads, &[tid], &[1.into()]);
    code.when(failure.is_not(0), |code| code.count(overflows, 0));
}

impl ObservedTasks {
    /// Whichever tasks run on these CPUs.
    pub fn of_cpus(cpus: &[Cpu]) -> Result<Self> {
        let map = Map::array(1, cpus.iter().max().map_or(1, |last| last.index() + 1))?;
        for cpu in cpus {
            map.set(&[cpu.0.into()], &[1])?;
        }
        Ok(Self { cpus: Some(map), ..Self::default() })
    }

    /// `list` is called once children are being followed. A thread that is held before its `exec` counts from there.
    pub fn of_threads(kernel: &Kernel, list: impl FnOnce() -> Vec<Tid>, is_held: bool, inherits: bool) -> Result<Self> {
        const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";
        if std::fs::read_link("/proc/self/ns/pid").is_ok_and(|namespace| namespace.as_os_str() != FIRST_PID_NAMESPACE) {
            return Err(Error::new("inside a pid namespace, BPF cannot tell which threads are ours")
                .help("add `-a`, or run outside the container"));
        }
        let threads = Map::hash(1, 1, MOST_THREADS)?;
        let tid = kernel.btf.require(&["task_struct.pid"])?;
        let overflows = Map::per_cpu(1, 1)?;
        let mut hooks = vec![
            // An id is not given out again before its task is freed, and until then the task may still take locks.
            Copies::one(Hook::Tracepoint(c"sched_process_free"), |code| {
                let task = code.load(code.context, 0);
                let tid = code.member(task, tid);
                code.delete(&threads, &[tid]);
            })?,
            Copies::twins(Hook::Tracepoint(c"sched_process_exec"), |code| {
                let old = code.load(code.context, 1);
                let new = write_thread_id(code);
                code.with_entry(&threads, old, |code, _| write_add_thread(code, &threads, &overflows, new));
            })?,
        ];
        if inherits {
            hooks.push(Copies::twins(Hook::Tracepoint(c"sched_process_fork"), |code| {
                let parent = write_thread_id(code);
                let child = code.load(code.context, 1);
                let child = code.member(child, tid);
                code.with_entry(&threads, parent, |code, _| write_add_thread(code, &threads, &overflows, child));
            })?);
        }
        for tid in list() {
            threads.set(&[tid.0.into()], &[(!is_held).into()])?;
        }
        Ok(Self { threads: Some(threads), overflows: Some(overflows), hooks, ..Self::default() })
    }

    /// Confines it further, to the tasks in these cgroups and in those below them.
    pub fn within(self, kernel: &Kernel, cgroups: Vec<CgroupPlace>) -> Result<Self> {
        if cgroups.len() > MOST_CGROUPS {
            return Err(Error::new(format!("up to {MOST_CGROUPS} cgroups can be chosen")).help("name one around them"));
        }
        Ok(Self { cgroups: Some((CgroupLayout::new(kernel)?, cgroups)), ..self })
    }

    /// Says so if some threads may not have been followed.
    pub fn warning(&self) -> Option<Diagnostic> {
        let skipped: u64 = self.hooks.iter().map(Copies::skipped_runs).sum();
        let cause = if skipped > 0 {
            format!("the kernel skipped up to {skipped} runs of the programs that follow new threads")
        } else if self.overflows.as_ref()?.total(0) > 0 {
            format!("not all threads fit into the table of {MOST_THREADS} that are followed")
        } else {
            return None;
        };
        Some(Diagnostic::new(format!("{cause}, so the events of some may be missing"), "`-a` needs no following"))
    }

    /// Leaves the program with `result` unless the running task is observed.
    pub(crate) fn write_check(&self, code: &mut Builder, result: u64) {
        if let Some((layout, cgroups)) = &self.cgroups {
            code.block(|code, inside| {
                layout.write_is_within(code, cgroups, inside);
                code.exit(result);
            });
        }
        let Some(map) = self.threads.as_ref().or(self.cpus.as_ref()) else { return };
        code.block(|code, observed| {
            let key = if self.threads.is_some() { write_thread_id(code) } else { code.call(Helper::Cpu, &[]) };
            code.with_entry(map, key, |code, entry| {
                let is_observed = code.load(entry, 0);
                code.jump_if(is_observed.is_not(0), observed);
            });
            code.exit(result);
        });
    }
}
