//! `kvm stat record`, `kvm stat report` and `kvm stat live`

use super::record::Preset;
use crate::command::{Invocation, Run};
use crate::output::Output;
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::shared::target::TargetFlags;
use crate::shared::values;
use crate::terminal;
use clap::{Args, Parser};
use oxperf_analysis::tracing::kvm::Exits;
use oxperf_base::{Ledger, Pid, Result};
use oxperf_capture::Host;
use oxperf_runner::Launch;
use oxperf_runner::sample::live::kvm::{EVENTS, ExitSettings, watch_exits};
use oxperf_views::tracing::{kvm, print_losses};
use std::io::Write;
use std::time::Duration;

/// perf's name for it.
const RECORDING: &str = "perf.data.guest";

/// `kvm stat record`
pub struct Record;

impl Preset for Record {
    const ABOUT: &'static str = "Record the exits of virtual machines into perf.data.guest";
    const EVENTS: &'static str = EVENTS;
    const OUTPUT: Option<&'static str> = Some(RECORDING);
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
    /// `before` is written first.
    fn print(&self, before: &str, exits: &Exits, losses: &Ledger, out: &mut Output) -> Result<()> {
        out.send(|out| {
            out.write_all(before.as_bytes())?;
            kvm::print(exits, self.key == "time", out)?;
            Ok(print_losses(losses, out)?)
        })
    }
}

/// Show the recorded exits of virtual machines, by reason
#[derive(Parser)]
#[command(
    mut_arg("vmlinux", |flag| flag.short(None)),
    mut_arg("input", |flag| flag.default_value(RECORDING).help("The recording"))
)]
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
        let mut exits = Exits::new(&opened.analysis)?;
        exits.select(self.pid.into_iter().map(Pid).collect(), self.table.vcpu)?;
        exits.add_recording(&opened.analysis)?;
        opened.clear_progress();
        self.table.print("", &exits, &opened.analysis.ledger(), &mut Output::standard_output()?)?;
        opened.finish()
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
    /// Show the attributes and the rings
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

impl Run for LiveFlags {
    const REFUSED: &'static str = "m|mmap-pages duration proc-map-timeout";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let host = Host::running();
        let settings = ExitSettings {
            target: self.target.target(host.machine())?,
            vcpu: self.table.vcpu,
            interval: self.display,
            cache: invocation.cache.clone(),
        };
        let mut out = Output::standard_output()?.beside_command(self.target.has_command());
        let show = |exits: &Exits, losses: &Ledger| {
            self.table.print(terminal::clear_screen().unwrap_or(""), exits, losses, &mut out)
        };
        watch_exits(settings, &host, Launch::new(self.target.command()), show, &mut terminal::print_notice)
    }
}
