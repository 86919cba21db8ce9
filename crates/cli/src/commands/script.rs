//! `script`

use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::shared::selection::SelectionFlags;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::counts;
use oxperf_analysis::profile::{events_called, nothing_sampled};
use oxperf_base::Result;
use oxperf_format::features::feature;
use oxperf_format::record::kind;
use oxperf_views::script::{self, Dump, Script, TimeBase};
use std::io::IsTerminal;

/// Print every sample of a recording
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    /// Print only the samples of this event
    #[arg(short, long, value_name = "EVENT", conflicts_with_all = ["dump_raw_trace", "dump_unsorted_raw_trace"])]
    event: Option<String>,
    /// Print these fields, such as comm,tid,time,ip,sym; or change the default ones, as in +cpu,-period
    #[arg(short = 'F', long, value_name = "FIELD,...")]
    fields: Vec<String>,
    /// Print times in nanoseconds
    #[arg(long)]
    ns: bool,
    /// Print times from the first sample
    #[arg(long, conflicts_with = "deltatime")]
    reltime: bool,
    /// Print times from the sample before
    #[arg(long)]
    deltatime: bool,
    /// Print no call graphs
    #[arg(short = 'G', long)]
    hide_call_graph: bool,
    /// Leave inlined functions out of call graphs
    #[arg(long)]
    no_inline: bool,
    /// Show whole paths of source files
    #[arg(long)]
    full_source_path: bool,
    /// Leave deferred user frames apart from their samples
    #[arg(long)]
    no_merge_callchains: bool,
    /// Demangle names, which oxperf always does
    #[arg(long)]
    demangle: bool,
    /// Decode no processor traces, which oxperf never does
    #[arg(long)]
    no_itrace: bool,
    /// Also print forks, exits and new names
    #[arg(long)]
    show_task_events: bool,
    /// Also print mappings
    #[arg(long)]
    show_mmap_events: bool,
    /// Also print context switches
    #[arg(long)]
    show_switch_events: bool,
    /// Also print losses
    #[arg(long)]
    show_lost_events: bool,
    /// Also print changes of namespace
    #[arg(long)]
    show_namespace_events: bool,
    /// Also print new cgroups
    #[arg(long)]
    show_cgroup_events: bool,
    /// Also print BPF programs as they come and go
    #[arg(long)]
    show_bpf_events: bool,
    /// Also print changes to the kernel's code
    #[arg(long)]
    show_text_poke_events: bool,
    /// Also print the ends of rounds
    #[arg(long)]
    show_round_events: bool,
    /// Print the recording's header first
    #[arg(long)]
    header: bool,
    /// Print only the recording's header
    #[arg(long)]
    header_only: bool,
    /// Add the place of each CPU to the header
    #[arg(short = 'I', long)]
    show_info: bool,
    /// Print every record, byte by byte
    #[arg(short = 'D', long)]
    dump_raw_trace: bool,
    /// Print every record, in the order of the file
    #[arg(long)]
    dump_unsorted_raw_trace: bool,
    #[command(flatten)]
    verbose: VerboseFlag,
}

impl Flags {
    fn shown_records(&self) -> Vec<u32> {
        let choices: [(bool, &[u32]); 10] = [
            (self.show_task_events, &[kind::COMM, kind::FORK, kind::EXIT]),
            (self.show_mmap_events, &[kind::MMAP, kind::MMAP2]),
            (self.show_switch_events, &[kind::SWITCH, kind::SWITCH_CPU_WIDE]),
            (self.show_lost_events, &[kind::LOST, kind::LOST_SAMPLES]),
            (self.show_namespace_events, &[kind::NAMESPACES]),
            (self.show_cgroup_events, &[kind::CGROUP]),
            (self.show_bpf_events, &[kind::KSYMBOL, kind::BPF_EVENT]),
            (self.show_text_poke_events, &[kind::TEXT_POKE]),
            (self.show_round_events, &[kind::FINISHED_ROUND]),
            (self.no_merge_callchains, &[kind::CALLCHAIN_DEFERRED]),
        ];
        choices.into_iter().filter(|(is_shown, _)| *is_shown).flat_map(|(_, kinds)| kinds).copied().collect()
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "a|all-cpus g|gen-script L|Latency l|list s|script addr-range addr2line call-ret-trace call-trace \
        debug-mode no-demangle demangle-kernel dlarg dlfilter graph-function guest-code guestkallsyms guestmodules guestmount guestvmlinux \
        insn-trace itrace list-dlfilters max-blocks per-event-dump show-kernel-path show-on-off-events stitch-lbr stop-bt switch-off switch-on \
        unwind-style xed";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let mut fields = script::Fields::default();
        for list in &self.fields {
            fields.change(list)?;
        }
        // On a terminal the output itself shows progress.
        let opened = self.input.reading.open(self.input.path(), invocation, !std::io::stdout().is_terminal())?;
        let analysis = &opened.analysis;
        let metadata = analysis.metadata();
        let script = Script {
            fields,
            selection: self.selection.selection(&self.input, &metadata)?,
            only_events: self.event.as_deref().map(|name| events_called(name, &metadata)).transpose()?,
            hides_stacks: self.hide_call_graph,
            inlines: !self.no_inline,
            full_paths: self.full_source_path,
            nanoseconds: self.ns,
            time_base: if self.reltime {
                TimeBase::FirstSample
            } else if self.deltatime {
                TimeBase::PreviousSample
            } else {
                TimeBase::Clock
            },
            shown_records: self.shown_records(),
            is_verbatim: self.no_merge_callchains,
        };
        if self.header_only {
            return terminal::print(|out| opened.print_header(self.show_info, out));
        }
        opened.warn_of_times_outside(&script.selection);
        terminal::print(|out| {
            if self.header {
                opened.print_header(self.show_info, out)?;
            }
            if self.dump_raw_trace || self.dump_unsorted_raw_trace {
                analysis.write_text(&Dump { is_in_file_order: self.dump_unsorted_raw_trace }, out)
            } else if metadata.features.has(feature::STAT) {
                script::counts::print_headings(out)?;
                counts::replay(analysis, |setup, round| Ok(script::counts::print_round(&metadata, setup, round, out)?))
            } else {
                analysis.write_text(&script, out)
            }
        })?;
        if let Some((name, events)) = self.event.as_deref().zip(script.only_events)
            && !events.into_iter().any(|event| opened.has_samples_of(event))
            && let Some(finding) = nothing_sampled(name, &metadata)
        {
            return Err(opened.after_warnings(finding));
        }
        opened.finish()
    }
}
