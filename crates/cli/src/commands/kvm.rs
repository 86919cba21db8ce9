//! `kvm stat record`, `kvm stat report` and `kvm stat live`

use super::record::{self, Defaults};
use super::{Invocation, Run};
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::shared::live::Analysed;
use crate::shared::target::TargetFlags;
use crate::shared::values;
use crate::terminal::{self, Voice};
use clap::{Args, Parser};
use oxperf_analysis::Analysis;
use oxperf_analysis::tracing::kvm::Exits;
use oxperf_base::{Machine, Result};
use oxperf_capture::driver::Happening;
use oxperf_capture::record::{Config, Live};
use oxperf_events::Catalog;
use oxperf_views::tracing::{kvm, print_losses};
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const EVENTS: &str = "kvm:kvm_entry,kvm:kvm_exit";
/// perf's name for it.
const RECORDING: &str = "perf.data.guest";

/// Record the exits of virtual machines into perf.data.guest
#[derive(Parser)]
#[command(mut_arg("output", |flag| flag.default_value(RECORDING)))]
pub struct RecordFlags {
    #[command(flatten)]
    flags: record::Flags,
}

impl Run for RecordFlags {
    const REFUSED: &'static str = record::Flags::REFUSED;

    fn run(self, invocation: &Invocation) -> Result<u8> {
        self.flags.record(Defaults { event: EVENTS, keeps_event: true, ..Defaults::default() }, invocation)
    }
}

#[derive(Args)]
struct TableFlags {
    /// What to show
    #[arg(long, value_name = "KIND", default_value = "vmexit", value_parser = ["vmexit"])]
    event: String,
    /// Only this virtual CPU
    #[arg(long, value_name = "N")]
    vcpu: Option<u64>,
    /// Order by this
    #[arg(short, long, value_name = "KEY", default_value = "sample", value_parser = ["sample", "time"])]
    key: String,
    /// Print text, which oxperf always does here
    #[arg(long)]
    stdio: bool,
}

impl TableFlags {
    fn exits(&self, analysis: &Analysis, pids: Vec<u32>) -> Result<Exits> {
        let mut exits = Exits::new(analysis)?;
        exits.select(pids.into_iter().map(oxperf_base::Pid).collect(), self.vcpu)?;
        Ok(exits)
    }

    fn print(&self, exits: &Exits, analysis: &Analysis, clears: bool) -> Result<u8> {
        terminal::print(|out| {
            write!(out, "{}", if clears && std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" })?;
            Ok(kvm::print(exits, self.key == "time", out).and_then(|()| print_losses(&analysis.ledger(), out))?)
        })
    }
}

/// Show the recorded exits of virtual machines, by reason
#[derive(Parser)]
#[command(mut_arg("vmlinux", |flag| flag.short(None)), mut_arg("input", |flag| flag.default_value(RECORDING).help("The recording")))]
pub struct ReportFlags {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    table: TableFlags,
    /// Only these processes
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<u32>,
    #[command(flatten)]
    verbose: VerboseFlag,
}

impl Run for ReportFlags {
    fn run(self, invocation: &Invocation) -> Result<u8> {
        let opened = self.input.open(invocation)?;
        let mut exits = self.table.exits(&opened.analysis, self.pid)?;
        opened.analysis.run_sequentially(|_, batch| {
            exits.add_batch(batch);
            Ok(())
        })?;
        opened.clear_progress();
        self.table.print(&exits, &opened.analysis, false).and_then(|_| opened.finish())
    }
}

/// Show the exits of virtual machines, live
#[derive(Parser)]
pub struct LiveFlags {
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    table: TableFlags,
    /// Refresh after this many seconds
    #[arg(short, long, value_name = "SECONDS", default_value = "1", value_parser = values::seconds)]
    display: Duration,
}

impl Run for LiveFlags {
    const REFUSED: &'static str = "m|mmap-pages v|verbose duration proc-map-timeout";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let (catalog, Self { target, table, display }) = (Catalog::new(Machine::running()), self);
        let config = Config::new(catalog.parse(EVENTS)?, target.target(&catalog.machine)?);
        let live =
            Live::open(&config, target.command().as_ref(), Duration::from_millis(100), &catalog, &mut |notice| {
                Voice::default().tell(notice)
            })?;
        let is_due = Arc::new(AtomicBool::new(false));
        let shared = is_due.clone();
        let mut run = Analysed::start(live, invocation, move |analysis| {
            let mut exits = table.exits(analysis, target.pid)?;
            analysis.run_sequentially(|_, batch| {
                exits.add_batch(batch);
                if shared.swap(false, Ordering::Relaxed) {
                    table.print(&exits, analysis, true)?;
                    exits.by_reason.clear();
                }
                Ok(())
            })?;
            table.print(&exits, analysis, true)
        })?;
        run.live.driver.every(display)?;
        while let Some(happening) = run.wait()? {
            is_due.fetch_or(matches!(happening, Some(Happening::Timer(_))), Ordering::Relaxed);
        }
        run.finish().map(|(_, code)| code)
    }
}
