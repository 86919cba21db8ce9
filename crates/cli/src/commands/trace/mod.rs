//! `trace` and `trace record`

mod flags;

pub use flags::Flags;

use super::record::Preset;
use crate::command::{Invocation, Run};
use crate::output::Output;
use crate::shared::input::InputFlags;
use crate::terminal;
use oxperf_analysis::tracing::trace::{TraceFollower, Traced};
use oxperf_base::{Ledger, Result};
use oxperf_capture::Host;
use oxperf_runner::Launch;
use oxperf_runner::sample::live::Reading;
use oxperf_runner::sample::live::trace::{
    CALL_EVENTS, TraceListener, TraceRun, check_architecture, describe_calls, pass_on,
};
use oxperf_views::tracing::print_losses;
use oxperf_views::tracing::syscalls::Trace;
use std::io::Write;
use std::ops::ControlFlow;

struct TracePrinter {
    view: Trace,
    out: Output,
    /// How many more lines are wanted.
    left: u64,
}

impl TraceListener for TracePrinter {
    fn add(&mut self, traced: &[Traced]) -> Result<ControlFlow<()>> {
        for traced in traced {
            if self.left > 0 && self.view.add_traced(traced, &mut self.out)? {
                self.left -= 1;
            }
        }
        self.out.flush()?;
        Ok(if self.left > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    }

    fn finish(&mut self, losses: &Ledger) -> Result<()> {
        if self.view.shows_summary {
            self.view.summary.print(&mut self.out)?;
        }
        print_losses(losses, &mut self.out)?;
        Ok(self.out.flush()?)
    }
}

impl Flags {
    fn printer(&self, view: Trace, invocation: &Invocation) -> Result<TracePrinter> {
        let mut out = Output::file_or_standard_error(self.output.as_deref(), &invocation.inputs)?
            .beside_command(self.target.has_command());
        out.publish()?;
        Ok(TracePrinter { view, out, left: self.max_events.unwrap_or(u64::MAX) })
    }

    fn replay(&self, host: &Host, invocation: &Invocation) -> Result<u8> {
        let mut input = InputFlags::bare(self.input.clone(), self.force);
        input.reading.max_stack = self.max_stack;
        let opened = input.reading.open(input.path(), invocation, false)?;
        let follower = TraceFollower::new(&opened.analysis, self.prints_as_kernel)?;
        check_architecture(&follower, &opened.analysis.metadata())?;
        opened.switch_by(&self.switching)?;
        let list = self.calls().filter(|_| follower.has_calls());
        let syscalls = list.map_or(Ok(Vec::new()), |list| describe_calls(&list, &host.catalog))?;
        pass_on(&opened.analysis, follower, &mut self.printer(self.view(&syscalls), invocation)?)?;
        opened.finish()
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "force-btf print-sample sched tool_stats";
    const INERT: &'static str = "bpf-summary proc-map-timeout= sort-events";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let host = Host::running();
        if self.input.is_some() {
            return self.replay(&host, invocation);
        }
        let request = self.request(host.machine(), invocation)?;
        let run = TraceRun::open(&request, &host, Launch::new(self.target.command()), &mut terminal::print_notice)?;
        let switch = self.switching.switch(run.metadata())?;
        let reading = Reading { max_stack: self.max_stack, switch, ..Reading::with(invocation.cache.clone()) };
        let mut printer = self.printer(self.view(&run.syscalls), invocation)?;
        run.follow(&mut printer, reading, self.prints_as_kernel, &mut terminal::print_notice)
    }
}

/// `trace record`
pub struct Record;

impl Preset for Record {
    const ABOUT: &'static str = "Record system calls, for `trace -i`";
    const EVENTS: &'static str = CALL_EVENTS;
}
