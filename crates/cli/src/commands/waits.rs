//! `waits`

use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::shared::selection::SelectionFlags;
use crate::terminal;
use clap::Parser;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use oxperf_analysis::selection::Selection;
use oxperf_analysis::waits::{Coverage, Listing, Timelines, Wait, summarize};
use oxperf_base::{Error, Result};
use oxperf_format::waits::Reason;
use oxperf_views::waits::list::WaitList;
use oxperf_views::waits::{json, summary};
use std::io::Write;

const USUAL_WAITS: usize = 10;
const USUAL_ROWS: usize = 40;

fn reason_parser() -> impl TypedValueParser<Value = Reason> {
    let named = |name: String| Reason::ALL.into_iter().find(|reason| reason.name() == name).unwrap_or_default();
    PossibleValuesParser::new(Reason::ALL.map(Reason::name)).map(named)
}

/// List the longest waits of a `--wall` recording, and who ended them
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    /// Only waits for these
    #[arg(long, value_name = "REASON,...", value_delimiter = ',', value_parser = reason_parser())]
    reason: Vec<Reason>,
    /// Sum the waits by waiter and waker
    #[arg(short, long)]
    summary: bool,
    /// Print one JSON object a line
    #[arg(short, long)]
    json: bool,
    /// Print this many [default: 10 waits, 40 sums, and all in JSON]
    #[arg(short = 'n', long, value_name = "N")]
    top: Option<usize>,
    /// Also list the waits of idle threads, and of a runtime's own
    #[arg(long)]
    idle: bool,
    /// Show whole stacks, with the frames of the kernel and the runtime
    #[arg(long)]
    full_stacks: bool,
    #[command(flatten)]
    verbose: VerboseFlag,
}

impl Flags {
    fn print_summary(&self, timelines: &Timelines, waits: &[Wait], out: &mut dyn Write) -> Result<()> {
        let pairings = summarize(timelines, waits);
        let count = self.top.unwrap_or(if self.json { usize::MAX } else { USUAL_ROWS }).min(pairings.len());
        if self.json {
            return Ok(json::write_pairings(timelines, &pairings[..count], out)?);
        }
        summary::print(timelines, &pairings[..count], out)?;
        if let more @ 1.. = pairings.len() - count {
            writeln!(out, "... and {more} more, which `--top` shows")?;
        }
        Ok(())
    }

    fn print_list(
        &self,
        timelines: &Timelines,
        waits: &[Wait],
        selection: &Selection,
        out: &mut dyn Write,
    ) -> Result<()> {
        if waits.iter().all(|wait| wait.details.summed > 0) {
            log::info!("all these waits were short, and are stored only as sums, which `--summary` shows");
        }
        if self.json {
            let single = waits.iter().filter(|wait| wait.details.summed == 0);
            return Ok(json::write_waits(timelines, single.take(self.top.unwrap_or(usize::MAX)), out)?);
        }
        let elapsed = selection.selected_time(timelines.span.clone());
        let shows_idle = self.idle || !selection.comms.is_empty() || !selection.tids.is_empty();
        let Listing { mut entries, idle } = Listing::new(timelines, waits, elapsed, shows_idle);
        entries.truncate(self.top.unwrap_or(USUAL_WAITS));
        WaitList { timelines, has_all_frames: self.full_stacks }.print(&entries, out)?;
        if !idle.is_empty() {
            writeln!(
                out,
                "\n{} kinds of wait of idle threads and runtimes are left out, which `--idle` shows.",
                idle.len()
            )?;
        }
        Ok(())
    }
}

impl Run for Flags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        let opened = self.input.open(invocation)?;
        let selection = self.selection.selection(&self.input, &opened.analysis.metadata())?;
        let timelines = Timelines::read(&opened.analysis);
        opened.clear_progress();
        let timelines = timelines?;
        if timelines.profile.sums.is_empty() {
            return Err(opened.no_samples());
        }
        let mut waits = timelines.waits(&selection);
        waits.retain(|wait| self.reason.is_empty() || self.reason.contains(&wait.reason));
        if waits.is_empty() {
            return Err(Error::new(format!("{} has no waits that the flags select", opened.analysis.name()))
                .help("`oxperf waits --summary`, without them, shows who waited for what"));
        }
        terminal::print(|out| {
            if self.summary {
                self.print_summary(&timelines, &waits, out)
            } else {
                self.print_list(&timelines, &waits, &selection, out)
            }
        })?;
        match timelines.coverage {
            Coverage::None => log::info!(
                "the recording has no wakers; record with `--wall` as root to get them, \
                 and after a filter with `--all-wakers`"
            ),
            Coverage::Recorded if waits[0].waker.is_none() && !self.json => {
                log::info!(
                    "interrupts and other processes are not recorded as wakers; `record --all-wakers` adds them"
                );
            }
            _ => {}
        }
        opened.finish()
    }
}
