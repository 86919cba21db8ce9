//! `sched latency`

use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::shared::selection;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::selection::Selection;
use oxperf_analysis::tracing::sched::Schedule;
use oxperf_base::Result;
use oxperf_views::tracing::print_losses;
use oxperf_views::tracing::sched::{self, Order};

/// Show how long each task waited for a CPU
#[derive(Parser)]
pub struct LatencyFlags {
    #[command(flatten)]
    input: InputFlags,
    /// Order by these
    #[arg(
        short,
        long,
        value_name = "KEY,...",
        value_delimiter = ',',
        default_value = "avg,max,switch,runtime",
        value_parser = ORDERS.map(|(name, _)| name)
    )]
    sort: Vec<String>,
    /// Show each thread, rather than all of one name together
    #[arg(short, long)]
    pids: bool,
    /// Only these CPUs
    #[arg(short = 'C', long = "CPU", value_name = "LIST")]
    cpu: Option<String>,
    #[command(flatten)]
    verbose: VerboseFlag,
}

const ORDERS: [(&str, Order); 5] = [
    ("avg", Order::Average),
    ("max", Order::Longest),
    ("switch", Order::Switches),
    ("runtime", Order::Runtime),
    ("pid", Order::Id),
];

impl Run for LatencyFlags {
    const REFUSED: &'static str = "D|dump-raw-trace histogram";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let opened = self.input.open(invocation)?;
        let selection = Selection { cpus: selection::cpus(self.cpu.as_deref())?, ..Selection::default() };
        let schedule = Schedule::read(&opened.analysis, &selection, &mut |_| Ok(()))?;
        let order: Vec<Order> = self
            .sort
            .iter()
            .filter_map(|key| ORDERS.into_iter().find(|(name, _)| name == key))
            .map(|(_, order)| order)
            .collect();
        opened.clear_progress();
        terminal::print(|out| {
            sched::print_latency(&schedule, &order, !self.pids, out)?;
            Ok(print_losses(&opened.analysis.ledger(), out)?)
        })?;
        opened.finish()
    }
}
