//! The runs of `lock contention -b` and `lock hold`.

use crate::Notify;
use crate::summing::{Attached, Outcome, Run, Scope};
use oxperf_base::{Error, Machine, Result};
use oxperf_bpf::Kernel;
use oxperf_bpf::locks::contention::{self, Contention};
use oxperf_bpf::locks::holds::{self, Holds};
use oxperf_bpf::locks::sums::{Keys, Summed};
use oxperf_events::Catalog;

/// Refuses a kernel whose waits cannot be recorded.
pub fn check_tracepoints(catalog: &Catalog) -> Result<()> {
    if catalog.tracefs()?.matching("lock", "contention_begin").is_empty() {
        return Err(Error::new("this kernel has no tracepoint `lock:contention_begin`")
            .help("it came with Linux 5.19; `oxperf lock contention -b` works without"));
    }
    Ok(())
}

/// What is timed.
pub enum Plan {
    Waits(contention::Plan),
    Holds(holds::Plan),
}

enum Programs<'a> {
    Waits(Contention<'a>),
    Holds(Holds<'a>),
}

impl Attached for Programs<'_> {
    type Measured = Summed;

    fn start(&self) {
        match self {
            Self::Waits(waits) => waits.start(),
            Self::Holds(holds) => holds.start(),
        }
    }

    fn finish(self) -> Summed {
        match self {
            Self::Waits(waits) => waits.finish(),
            Self::Holds(holds) => holds.finish(),
        }
    }
}

pub fn measure(
    plan: &Plan,
    keys: Keys,
    scope: &Scope,
    machine: &Machine,
    kernel: &Kernel,
    notify: Notify,
) -> Result<Outcome<Summed>> {
    let (run, audience) = Run::prepare(scope, machine, kernel)?;
    let programs = match plan {
        Plan::Waits(plan) => Programs::Waits(Contention::attach(kernel, plan, keys, &audience)?),
        Plan::Holds(plan) => Programs::Holds(Holds::attach(kernel, plan, keys, &audience)?),
    };
    run.complete(programs, &audience, notify)
}
