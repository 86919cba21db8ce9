//! Names for those who wait and those who wake, and for lengths of time.

use oxperf_analysis::profile::{FunctionId, SumId};
use oxperf_analysis::waits::{Timelines, Waker, WakerKind};
use oxperf_base::Nanos;
use std::borrow::Cow;

const INTERRUPT: &str = "[interrupt]";

/// A thread, or an interrupt, which has the ids of no process.
pub struct Party<'a> {
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// The thread's name at the time.
    pub comm: &'a str,
    /// The innermost that is the user's own. An interrupt has none.
    pub function: Option<Cow<'a, str>>,
}

impl<'a> Party<'a> {
    /// Of a sample.
    pub fn of(timelines: &'a Timelines, sum: SumId) -> Self {
        let thread = timelines.profile.context(timelines.sum(sum));
        let function = Some(name_of(timelines, timelines.own_function(sum)));
        Self { pid: thread.pid.signed(), tid: thread.tid.signed(), comm: &thread.comm, function }
    }

    /// Of whoever has ended a wait.
    pub fn of_waker(timelines: &'a Timelines, waker: &Waker) -> Self {
        match waker.kind {
            WakerKind::Interrupt => Self { pid: 0, tid: 0, comm: INTERRUPT, function: None },
            WakerKind::Exit => Self { function: Some("[exit]".into()), ..Self::of(timelines, waker.sum) },
            WakerKind::Thread | WakerKind::HolderOfCpu => Self::of(timelines, waker.sum),
        }
    }

    /// Its name, and its thread's id.
    pub fn label(&self) -> String {
        if self.function.is_some() { format!("{} ({})", self.comm, self.tid) } else { self.comm.to_owned() }
    }
}

/// Also where the stack was missed.
pub fn name_of(timelines: &Timelines, function: Option<FunctionId>) -> Cow<'_, str> {
    function.map_or(Cow::Borrowed("[no stack]"), |function| timelines.profile.functions[function.index()].label())
}

/// In the unit that suits it.
pub(super) fn length(Nanos(nanoseconds): Nanos) -> String {
    match nanoseconds as f64 {
        time @ ..1e6 => format!("{:.3} ms", time / 1e6),
        time @ ..1e9 => format!("{:.1} ms", time / 1e6),
        time => format!("{:.3} s", time / 1e9),
    }
}
