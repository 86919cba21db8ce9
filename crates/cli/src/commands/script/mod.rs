//! `script`

mod by_event;
mod flags;
mod named;
mod python;

pub use flags::Flags;
pub use python::exec_path;

use crate::command::{Invocation, Run};
use crate::shared::opened::OpenRecording;
use crate::terminal;
use oxperf_analysis::counts;
use oxperf_analysis::profile::nothing_sampled;
use oxperf_base::{Loss, Result};
use oxperf_format::features::feature;
use oxperf_views::script::{self, Dump, Script};
use python::PythonScript;
use std::io::{IsTerminal, Write};

impl Run for Flags {
    const REFUSED: &'static str = "call-ret-trace call-trace dlarg dlfilter graph-function guest-code \
        guestkallsyms guestmodules guestmount guestvmlinux insn-trace itrace list-dlfilters max-blocks \
        stitch-lbr xed";
    const INERT: &'static str = "addr2line= demangle-kernel unwind-style=";

    fn run(mut self, invocation: &Invocation) -> Result<u8> {
        crate::sys::grow_heaps_in_large_steps();
        if self.list {
            return terminal::print(|out| Ok(named::print_list(out)?));
        }
        if self.script.as_deref().is_some_and(|script| script == "lang") {
            return terminal::print(|out| Ok(writeln!(out, "{}", python::LANGUAGES)?));
        }
        if self.script.is_none() && !self.arguments.is_empty() {
            named::refuse_other_flags(&invocation.command_line)?;
            return named::run(&self.arguments, self.input.input.as_deref(), self.all_cpus);
        }
        let python = self.script.as_deref().map(|script| PythonScript::find(script, &self.arguments)).transpose()?;
        let fields = self.fields()?;
        self.input.reading.preferences = self.preferences.preferences();
        // On a terminal the output itself shows progress.
        let opened = self.input.reading.open(self.input.path(), invocation, !std::io::stdout().is_terminal())?;
        let metadata = opened.analysis.metadata();
        if let Some(language) = &self.gen_script {
            return python::write_starter(language, &metadata, invocation);
        }
        let script = self.view(fields, &metadata)?;
        if self.header || self.header_only {
            terminal::print(|out| opened.print_header(self.show_info, out))?;
        }
        if self.header_only {
            return Ok(0);
        }
        opened.switch_by(&self.switching)?;
        opened.warn_of_times_outside(&script.selection);
        match python {
            Some(python) => match python.run(&opened.analysis, &script)? {
                0 => {}
                failure => return Ok(failure),
            },
            None if self.per_event_dump => by_event::write_files(&opened, &script, self.input.path())?,
            None => _ = terminal::print(|out| self.print(&opened, &script, out))?,
        }
        if let Some((name, events)) = self.event.as_deref().zip(script.only_events)
            && !events.into_iter().any(|event| opened.has_samples_of(event))
            && let Some(finding) = nothing_sampled(name, &metadata)
        {
            return Err(opened.after_warnings(finding));
        }
        opened.finish()
    }
}

impl Flags {
    fn print(&self, opened: &OpenRecording, script: &Script, out: &mut (dyn Write + Send)) -> Result<()> {
        let analysis = &opened.analysis;
        let metadata = analysis.metadata();
        if self.debug_mode {
            analysis.read_to_end()?;
            Ok(writeln!(out, "Misordered timestamps: {}", analysis.ledger().count(Loss::NotOrdered))?)
        } else if self.dump_raw_trace || self.dump_unsorted_raw_trace {
            analysis.write_text(&Dump { is_in_file_order: self.dump_unsorted_raw_trace }, out)
        } else if metadata.features.has(feature::STAT) {
            script::counts::print_headings(out)?;
            counts::replay(analysis, |setup, round| Ok(script::counts::print_round(&metadata, setup, round, out)?))
        } else {
            analysis.write_text(script, out)
        }
    }
}
