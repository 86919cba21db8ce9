//! `sched timehist`

use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::shared::selection;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::selection::Selection;
use oxperf_analysis::tracing::sched::Schedule;
use oxperf_base::{Diagnostic, Error, Pid, Result, Tid};
use oxperf_views::tracing::print_losses;
use oxperf_views::tracing::sched::History;
use std::io::Write;

/// Show every switch, with the task's wait, delay and run
#[derive(Parser)]
pub struct HistoryFlags {
    #[command(flatten)]
    input: InputFlags,
    /// Print only the totals of each task
    #[arg(short, long)]
    summary: bool,
    /// Print the totals after the switches
    #[arg(short = 'S', long)]
    with_summary: bool,
    /// Show wake-ups
    #[arg(short, long)]
    wakeups: bool,
    /// Show migrations
    #[arg(short = 'M', long)]
    migrations: bool,
    /// Mark each line's CPU in a column: s for a switch, i for one from the idle task, m for a migration
    #[arg(short = 'V', long)]
    cpu_visual: bool,
    /// Show the next task
    #[arg(short, long)]
    next: bool,
    /// Show the state in which each task left its CPU
    #[arg(long)]
    state: bool,
    /// Show the functions that each task left its CPU in, up to --max-stack or 5; the default if they were recorded
    #[arg(short = 'g', long, overrides_with = "no_call_graph")]
    call_graph: bool,
    /// Leave those out
    #[arg(long)]
    no_call_graph: bool,
    /// Only these processes
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<Pid>,
    /// Only these threads
    #[arg(short, long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<Tid>,
    /// Only these CPUs
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Option<String>,
    /// Only this time: START,END from the start (+0.5,+1.5 or 500ms,2s) or in the clock's seconds
    #[arg(long, value_name = "RANGE")]
    time: Option<String>,
    #[command(flatten)]
    verbose: VerboseFlag,
}

impl Run for HistoryFlags {
    const REFUSED: &'static str = "D|dump-raw-trace I|idle-hist P|pre-migrations prio show-prio";

    fn run(mut self, invocation: &Invocation) -> Result<u8> {
        const USUAL_DEPTH: usize = 5;
        // The limit is for what is shown, so it must not count the scheduler's own frames as the reader would.
        let depth = self.input.reading.max_stack.take().unwrap_or(USUAL_DEPTH);
        let depth = if self.no_call_graph || self.summary { 0 } else { depth };
        let opened = self.input.reading.open(self.input.path(), invocation, self.summary)?;
        let selection = Selection {
            times: selection::times(self.time.as_deref(), &self.input, &opened.analysis.metadata())?,
            cpus: selection::cpus(self.cpu.as_deref())?,
            pids: self.pid,
            tids: self.tid,
            ..Selection::default()
        };
        let count_cpus = || {
            let places = opened.analysis.metadata().features.topology();
            let unknown = || Error::new("the recording does not list its machine's CPUs").help("leave out `-V`");
            places.map(|places| places.len()).ok_or_else(unknown)
        };
        let history = History {
            drawn_cpus: self.cpu_visual.then(count_cpus).transpose()?,
            selection: &selection,
            shows_wakeups: self.wakeups,
            shows_migrations: self.migrations,
            shows_state: self.state,
            shows_next: self.next,
        };
        terminal::print(|out| {
            // The headings wait for the first line, so that a wrong file gives nothing but its error.
            let mut line = Vec::new();
            history.print_headings(&mut line)?;
            let schedule = Schedule::read_with_callers(&opened.analysis, &selection, depth, &mut |step| {
                if self.summary {
                    return Ok(());
                }
                history.append(step, &mut line);
                out.write_all(&line)?;
                line.clear();
                Ok(())
            })?;
            opened.clear_progress();
            if self.call_graph && !schedule.has_stacks {
                log::warn!("{}", Diagnostic::new("the recording has no call graphs", "record with `sched record -g`"));
            }
            if self.summary || self.with_summary {
                history.print_summary(&schedule, out)?;
            }
            Ok(print_losses(&opened.analysis.ledger(), out)?)
        })?;
        opened.finish()
    }
}
