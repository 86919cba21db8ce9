//! `sched map`

use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::shared::selection;
use crate::terminal;
use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use oxperf_analysis::selection::Selection;
use oxperf_analysis::tracing::sched::Schedule;
use oxperf_base::{Diagnostic, Result, Tid};
use oxperf_views::tracing::sched_map::{CpuMap, MapSettings};
use std::io::{IsTerminal, Write};

/// Show what ran on each CPU, with a line for every switch
#[derive(Parser)]
pub struct MapFlags {
    #[command(flatten)]
    input: InputFlags,
    /// Give columns only to the CPUs that switch tasks
    #[arg(long)]
    compact: bool,
    /// Only the switches on these CPUs
    #[arg(long, value_name = "LIST")]
    cpus: Option<String>,
    /// On a terminal, highlight the switches on these CPUs
    #[arg(long, value_name = "LIST")]
    color_cpus: Option<String>,
    /// On a terminal, highlight these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    color_pids: Vec<Tid>,
    /// Only the tasks with these names; `*-` marks their leaving, and `-` any other task
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    task_name: Vec<String>,
    /// Take a part of a task's name as a match
    #[arg(long, requires = "task_name")]
    fuzzy_name: bool,
    #[command(flatten)]
    verbose: VerboseFlag,
}

impl MapFlags {
    fn settings(&self) -> Result<MapSettings> {
        let mut settings = MapSettings {
            is_compact: self.compact,
            cpus: selection::cpus(self.cpus.as_deref())?,
            names: self.task_name.clone(),
            is_fuzzy: self.fuzzy_name,
            coloured_cpus: selection::cpus(self.color_cpus.as_deref())?,
            coloured_threads: self.color_pids.clone(),
        };
        if !std::io::stdout().is_terminal() {
            settings.coloured_cpus.clear();
            settings.coloured_threads.clear();
        }
        Ok(settings)
    }
}

impl Run for MapFlags {
    const REFUSED: &'static str = "D|dump-raw-trace";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let mut map = CpuMap::new(self.settings()?);
        let opened = self.input.reading.open(self.input.path(), invocation, false)?;
        terminal::print(|out| {
            let mut lines = Vec::new();
            let schedule = Schedule::read(&opened.analysis, &Selection::default(), &mut |step| {
                lines.clear();
                map.append(step, &mut lines);
                out.write_all(&lines)
            })?;
            if map.is_empty() && schedule.switches > 0 {
                let cause = format!("none of the {} switches is of the chosen tasks and CPUs", schedule.switches);
                log::warn!("{}", Diagnostic::new(cause, "`oxperf sched timehist -s` lists those of the recording"));
            }
            Ok(map.print_losses(&opened.analysis.ledger(), out)?)
        })?;
        opened.finish()
    }
}
