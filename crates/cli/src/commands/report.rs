//! `report`

use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::shared::listing::{ListingFlags, PreferenceFlags};
use crate::shared::opened::OpenRecording;
use crate::shared::rows::RowFlags;
use crate::shared::screen;
use crate::shared::selection::SelectionFlags;
use crate::shared::sources::Sources;
use crate::shared::switching::SwitchFlags;
use crate::shared::tables::TableFlags;
use crate::shared::values::{choice, numbers};
use crate::terminal;
use clap::Parser;
use oxperf_analysis::query::histogram::Grouping;
use oxperf_analysis::query::matching::warn_of_unknown_functions;
use oxperf_analysis::query::requirements::warn_of_missing_cpus;
use oxperf_analysis::query::tasks::read_tasks;
use oxperf_analysis::selection::Selection;
use oxperf_analysis::sums::{Quantum, Weighting};
use oxperf_base::{Error, Result};
use oxperf_fleet::scope::Kept;
use oxperf_views::browser::Browser;
use oxperf_views::header::print_statistics;
use oxperf_views::report::{Figure, Report, ReportOptions, ReportPlan};
use oxperf_views::script::Dump;
use oxperf_views::tasks::{print_tasks, print_thread_counts};
use regex_lite::Regex;
use std::io::Write;

/// Show where a recording's samples fell
#[derive(Parser, Debug)]
#[command(mut_arg("fields", |flag| flag.short('F')))]
pub struct Flags {
    /// The same as --symbol-filter
    #[arg(value_name = "TEXT")]
    part_of_name: Option<String>,
    #[command(flatten)]
    pub(super) input: InputFlags,
    #[command(flatten)]
    pub(super) selection: SelectionFlags,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    rows: RowFlags,
    #[command(flatten)]
    switching: SwitchFlags,
    #[command(flatten)]
    preferences: PreferenceFlags,
    #[command(flatten)]
    listing: ListingFlags,
    /// Only functions that have this in their name
    #[arg(long, value_name = "TEXT")]
    symbol_filter: Option<String>,
    /// Only the samples of this socket
    #[arg(long, value_name = "N")]
    socket_filter: Option<u32>,
    /// Add the key `parent`: the innermost function of each stack that matches [default: ^sys_|^do_page_fault]
    #[arg(short, long, value_name = "REGEX")]
    parent: Option<Regex>,
    /// Hide the samples that have no parent
    #[arg(short = 'x', long)]
    exclude_other: bool,
    /// Show the key `time` in nanoseconds
    #[arg(long)]
    ns: bool,
    /// Add what each thread has counted, for a recording made with `-s`
    #[arg(short = 'T', long)]
    threads: bool,
    /// Give those counts a column for each event, or with `raw` a row
    #[arg(long, value_name = "STYLE", value_parser = ["normal", "raw"])]
    pretty: Option<String>,
    /// Print the recording's threads as a tree
    #[arg(long)]
    tasks: bool,
    /// The same, with what each has mapped
    #[arg(long)]
    mmaps: bool,
    /// With -D, print records in the order of the file
    #[arg(long)]
    disable_order: bool,
    /// Show only this event [default: each in turn]
    #[arg(short, long, value_name = "EVENT", conflicts_with_all = ["group", "stats", "dump_raw_trace"])]
    event: Option<String>,
    /// Print text, even on a terminal
    #[arg(long, overrides_with = "tui")]
    stdio: bool,
    /// Open the browser, which is the default on a terminal
    #[arg(long, conflicts_with_all = ["header", "field_separator", "threads"])]
    tui: bool,
    /// The steps of the key `time`, in s, ms, us or ns [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = Quantum::parse)]
    time_quantum: Option<Quantum>,
    /// Add columns with the kernel's and the user's share
    #[arg(long)]
    show_cpu_utilization: bool,
    /// How to show call graphs: none, graph, fractal, flat or folded, a threshold, and caller or callee [default:
    /// graph,0.5]
    #[arg(short = 'g', long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "graph", action = clap::ArgAction::Append)]
    call_graph: Vec<String>,
    /// Show call graphs from callers down
    #[arg(short = 'G', long)]
    inverted: bool,
    /// Leave inlined functions out of call graphs
    #[arg(long)]
    no_inline: bool,
    /// Set columns apart by this
    #[arg(short = 't', long, value_name = "TEXT")]
    pub(super) field_separator: Option<String>,
    /// Hide addresses that have no name
    #[arg(short = 'U', long)]
    pub(super) hide_unresolved: bool,
    /// Show whole paths of source files
    #[arg(long)]
    full_source_path: bool,
    /// Show all events side by side
    #[arg(long, overrides_with = "no_group")]
    group: bool,
    /// Show the events of a group one after another
    #[arg(long, alias = "no-default-group")]
    no_group: bool,
    #[arg(long, hide = true, overrides_with = "no_group")]
    default_group: bool,
    /// Add up the halves of each event of a hybrid CPU
    #[arg(long)]
    hybrid_merge: bool,
    /// Count branches instead of samples, which is the default for `record -b`
    #[arg(short, long, overrides_with = "no_branch_stack", conflicts_with = "mem_mode")]
    branch_stack: bool,
    /// Count samples, even if they have branches
    #[arg(long)]
    no_branch_stack: bool,
    /// Show memory accesses, weighted by their latency
    #[arg(long)]
    mem_mode: bool,
    /// Weigh each sample by the elapsed time that it stands for
    #[arg(long)]
    latency: bool,
    /// Only samples taken while this many threads ran
    #[arg(long, value_name = "LIST")]
    parallelism: Option<String>,
    /// Print the recording's header first
    #[arg(long)]
    header: bool,
    /// Print only the recording's header
    #[arg(long)]
    header_only: bool,
    /// Add the place of each CPU to the header
    #[arg(short = 'I', long)]
    show_info: bool,
    /// Count the records of each type
    #[arg(long)]
    stats: bool,
    /// Print every record
    #[arg(short = 'D', long)]
    pub(super) dump_raw_trace: bool,
    /// When to colour the text; oxperf never does
    #[arg(long, value_name = "WHEN", value_parser = ["never", "auto"])]
    stdio_color: Option<String>,
    /// Print no headings
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    verbose: VerboseFlag,
}

impl Flags {
    fn options(&self, selection: Selection) -> Result<ReportOptions> {
        let mut shared = self.rows.options();
        if self.show_cpu_utilization {
            shared.more_figures.splice(..0, [Figure::Kernel, Figure::User]);
        }
        let grouping = Grouping {
            full_paths: self.full_source_path,
            hide_unresolved: self.hide_unresolved,
            part_of_name: self.symbol_filter.clone().or_else(|| self.part_of_name.clone()),
            hide_orphans: self.exclude_other,
            socket: self.socket_filter,
            nanoseconds: self.ns,
            ..Grouping::default()
        };
        Ok(ReportOptions {
            by_latency: self.latency,
            graph_styles: self.call_graph.clone(),
            is_inverted: self.inverted,
            inlines: !self.no_inline,
            weighting: match choice(self.branch_stack, self.no_branch_stack) {
                _ if self.mem_mode => Some(Weighting::MemoryLatency),
                Some(true) => Some(Weighting::Branches),
                Some(false) => Some(Weighting::Period),
                None => None,
            },
            selection: Selection { parallelism: numbers(self.parallelism.as_deref())?, ..selection },
            quantum: self.time_quantum.unwrap_or_default(),
            parent: self.parent.clone(),
            layout: Report {
                grouping,
                separator: self.field_separator.clone(),
                joins_events: choice(self.group, self.no_group),
                merges_events: self.hybrid_merge,
                is_quiet: self.quiet,
                time_slices: self.selection.time.clone(),
                ..shared.layout
            },
            ..shared
        })
    }

    /// What a table's rows must keep for these keys. More does no harm.
    fn kept(&self) -> Kept {
        let lists = self.rows.sort.iter().chain(&self.rows.fields).chain(&self.call_graph);
        let words: Vec<String> = lists.flat_map(|list| list.split([',', ' ', '+'])).map(str::to_lowercase).collect();
        let lines = words.iter().any(|word| word.starts_with("sr") || word.starts_with("ad"));
        Kept { origins: false, ids: self.selection.needs_ids(), labels: words, lines }
    }

    fn print_thread_counts(&self, opened: &OpenRecording, out: &mut dyn Write) -> Result<()> {
        let is_raw = self.pretty.as_deref() == Some("raw");
        if self.threads {
            log::info!("the kernel reports no count for one of the threads, which is not always the first");
            print_thread_counts(&opened.analysis.tally(), &opened.analysis.metadata(), is_raw, out)?;
        }
        Ok(())
    }

    fn print_records(&self, opened: OpenRecording) -> Result<u8> {
        let analysis = &opened.analysis;
        terminal::print(|out| {
            if self.dump_raw_trace {
                analysis.write_text(&Dump { is_in_file_order: self.disable_order }, out)?;
            } else {
                analysis.read_to_end()?;
            }
            opened.clear_progress();
            Ok(print_statistics(&analysis.metadata(), &analysis.tally(), &analysis.ledger(), out)?)
        })?;
        opened.finish()
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "gtk itrace samples show-ref-call-graph stitch-lbr total-cycles";
    const INERT: &'static str = "m|modules addr2line= addr2line-style= demangle-kernel objdump= skip-empty \
        unwind-style=";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        self.report(invocation, |_| {})
    }
}

impl Flags {
    /// Runs `report`, or a command that is `report` with other options.
    pub(super) fn report(mut self, invocation: &Invocation, adjust: impl FnOnce(&mut ReportOptions)) -> Result<u8> {
        crate::sys::grow_heaps_in_large_steps();
        self.input.reading.preferences = self.preferences.preferences();
        let mut opened =
            Sources::new(&self.input.reading, &self.tables, self.kept(), invocation)?.open(self.input.path())?;
        if self.header || self.header_only || self.stats || self.dump_raw_trace || self.tasks || self.mmaps {
            opened.require_recording("each of `--header`, `--stats`, `--tasks` and `-D`", "a header and records")?;
        }
        if self.tasks || self.mmaps {
            let tasks = read_tasks(&opened.analysis)?;
            opened.clear_progress();
            terminal::print(|out| Ok(print_tasks(&tasks, self.mmaps, out)?))?;
            return opened.finish();
        }
        if self.header_only {
            return terminal::print(|out| opened.print_header(self.show_info, out));
        }
        if self.stats || self.dump_raw_trace {
            return self.print_records(opened);
        }
        let metadata = opened.analysis.metadata();
        let selection = self.selection.selection(&self.input, &metadata)?;
        let mut options = self.options(selection)?;
        adjust(&mut options);
        let ReportPlan { mut report, request } = options.plan(&metadata)?;
        opened.analysis.options.has_branch_history = self.rows.branch_history;
        opened.switch_by(&self.switching)?;
        warn_of_missing_cpus(&report.grouping.keys, &metadata);
        let is_for_text =
            self.stdio || self.header || self.threads || self.rows.hierarchy || self.field_separator.is_some();
        if self.tui && report.has_breakdowns() {
            return Err(Error::new("the browser has no breakdowns of memory accesses").help("leave out `--tui`"));
        }
        let keyboard = screen::keyboard((is_for_text && !self.tui) || report.has_breakdowns(), self.tui)?;
        if self.threads && metadata.events().iter().all(|event| event.attr.sample_period == 0) {
            // It was recorded with `-n`.
            opened.analysis.read_to_end()?;
            opened.clear_progress();
            return terminal::print(|out| self.print_thread_counts(&opened, out));
        }
        let profile = opened.profile(&request)?;
        if self.event.is_some() {
            report.only_measure = Some(opened.choose_measure(&profile, self.event.as_deref())?);
        }
        warn_of_unknown_functions(&profile, &report.grouping.selection.symbols);
        if let Some(keyboard) = keyboard {
            let mut browser = Browser::new(profile, report, opened.threads());
            browser.listing = self.listing.view();
            if let Some(gravest) = opened.analysis.quality().warnings().first() {
                browser.show_diagnostic(gravest);
            }
            screen::browse(browser, keyboard)?;
            return opened.finish();
        }
        terminal::print(|out| {
            if self.header {
                opened.print_header(self.show_info, out)?;
            } else if !self.quiet {
                writeln!(out, "# To display the perf.data header info, please use --header/--header-only options.\n#")?;
            }
            report.print(&profile, opened.threads(), out)?;
            self.print_thread_counts(&opened, out)
        })?;
        std::mem::forget(profile);
        opened.finish()
    }
}
