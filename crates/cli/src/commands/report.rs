//! `report`

use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, OpenRecording, VerboseFlag};
use crate::shared::screen;
use crate::shared::selection::SelectionFlags;
use crate::shared::sources::Sources;
use crate::shared::tables::TableFlags;
use crate::shared::values::numbers;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::query::matching::warn_of_unknown_functions;
use oxperf_analysis::query::requirements::warn_of_missing_cpus;
use oxperf_analysis::selection::Selection;
use oxperf_analysis::sums::{Quantum, Weighting};
use oxperf_base::{Error, Result};
use oxperf_fleet::scope::Kept;
use oxperf_views::browser::Browser;
use oxperf_views::header::print_statistics;
use oxperf_views::report::{Figure, Report, ReportOptions, ReportPlan};
use oxperf_views::script::Dump;
use std::io::Write;

/// Show where a recording's samples fell
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    pub(super) input: InputFlags,
    #[command(flatten)]
    pub(super) selection: SelectionFlags,
    #[command(flatten)]
    tables: TableFlags,
    /// Show only this event [default: each in turn]
    #[arg(short, long, value_name = "EVENT", conflicts_with_all = ["group", "stats", "dump_raw_trace"])]
    event: Option<String>,
    /// Print text, even on a terminal
    #[arg(long, overrides_with = "tui")]
    stdio: bool,
    /// Open the browser, which is the default on a terminal
    #[arg(long, conflicts_with_all = ["hierarchy", "header", "field_separator"])]
    tui: bool,
    /// Group by these keys, such as comm,dso,symbol, srcline, time or a label; `+KEY` adds to the default
    #[arg(short, long, value_name = "KEY,...")]
    sort: Option<String>,
    /// The steps of the key `time`, in s, ms, us or ns [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = Quantum::parse)]
    time_quantum: Option<Quantum>,
    /// Show these columns, such as overhead,sample,symbol
    #[arg(short = 'F', long, value_name = "KEY,...")]
    fields: Option<String>,
    /// Add a column with the number of samples
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Add a column with the sum of periods
    #[arg(long)]
    show_total_period: bool,
    /// Add columns with the kernel's and the user's share
    #[arg(long)]
    show_cpu_utilization: bool,
    /// Give callers the samples of what they call, which is the default with call graphs
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Count only a function's own samples
    #[arg(long)]
    no_children: bool,
    /// How to show call graphs: none, graph, fractal, flat or folded, a threshold, and caller or callee [default: graph,0.5]
    #[arg(short = 'g', long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "graph", action = clap::ArgAction::Append)]
    call_graph: Vec<String>,
    /// Show call graphs from callers down
    #[arg(short = 'G', long)]
    inverted: bool,
    /// Leave inlined functions out of call graphs
    #[arg(long)]
    no_inline: bool,
    /// Nest the rows, one level for each key
    #[arg(short = 'H', long, conflicts_with = "fields")]
    hierarchy: bool,
    /// Hide rows and branches under this share
    #[arg(long, value_name = "PERCENT", value_parser = crate::shared::values::percent)]
    percent_limit: Option<f64>,
    /// Whether shares are of all samples, or of those that the filters show
    #[arg(long, value_name = "BASE", value_parser = ["absolute", "relative"])]
    percentage: Option<String>,
    /// Set columns apart by this
    #[arg(short = 't', long, value_name = "TEXT")]
    pub(super) field_separator: Option<String>,
    /// The widths of the columns; 0 fits the contents
    #[arg(short = 'w', long, value_name = "N,...", value_delimiter = ',')]
    column_widths: Vec<usize>,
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
    /// Demangle names, which oxperf always does
    #[arg(long)]
    demangle: bool,
    /// When to colour the text; oxperf never does
    #[arg(long, value_name = "WHEN", value_parser = ["never", "auto"])]
    stdio_color: Option<String>,
    /// Print no headings
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    verbose: VerboseFlag,
}

/// For a pair of flags such as `--group` and `--no-group`; `None` if neither is given.
fn choice(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}

impl Flags {
    fn more_figures(&self) -> Vec<Figure> {
        let figures = [
            (self.show_cpu_utilization, Figure::Kernel),
            (self.show_cpu_utilization, Figure::User),
            (self.show_nr_samples, Figure::Samples),
            (self.show_total_period, Figure::Period),
        ];
        figures.into_iter().filter(|(is_shown, _)| *is_shown).map(|(_, figure)| figure).collect()
    }

    fn options(&self, selection: Selection) -> Result<ReportOptions> {
        Ok(ReportOptions {
            sort: self.sort.clone(),
            fields: self.fields.clone(),
            more_figures: self.more_figures(),
            children: choice(self.children, self.no_children),
            by_latency: self.latency,
            graph_styles: self.call_graph.clone(),
            is_inverted: self.inverted,
            inlines: !self.no_inline,
            percent_limit: self.percent_limit,
            weighting: match choice(self.branch_stack, self.no_branch_stack) {
                _ if self.mem_mode => Some(Weighting::MemoryLatency),
                Some(true) => Some(Weighting::Branches),
                Some(false) => Some(Weighting::Period),
                None => None,
            },
            selection: Selection { parallelism: numbers(self.parallelism.as_deref())?, ..selection },
            quantum: self.time_quantum.unwrap_or_default(),
            memory_keys: None,
            full_paths: self.full_source_path,
            hide_unresolved: self.hide_unresolved,
            layout: Report {
                separator: self.field_separator.clone(),
                widths: self.column_widths.clone(),
                is_relative: self.percentage.as_deref() == Some("relative"),
                is_hierarchy: self.hierarchy,
                joins_events: choice(self.group, self.no_group),
                merges_events: self.hybrid_merge,
                is_quiet: self.quiet,
                time_slices: self.selection.time.clone(),
                ..Report::default()
            },
        })
    }

    /// What a table's rows must keep for these keys. More does no harm.
    fn kept(&self) -> Kept {
        let lists = self.sort.iter().chain(&self.fields).chain(&self.call_graph);
        let words: Vec<String> = lists.flat_map(|list| list.split([',', ' ', '+'])).map(str::to_lowercase).collect();
        let lines = words.iter().any(|word| word.starts_with("sr") || word.starts_with("ad"));
        Kept { origins: false, ids: self.selection.needs_ids(), labels: words, lines }
    }

    fn print_records(&self, opened: OpenRecording) -> Result<u8> {
        let analysis = &opened.analysis;
        terminal::print(|out| {
            if self.dump_raw_trace {
                analysis.write_text(&Dump::default(), out)?;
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
    const REFUSED: &'static str = "M|disassembler-style m|modules p|parent T|threads x|exclude-other addr2line addr2line-style asm-raw \
        branch-history no-demangle demangle-kernel disable-order group-sort-idx gtk ignore-callees ignore-vmlinux itrace mmaps ns objdump \
        percent-type prefix prefix-strip pretty raw-trace samples show-on-off-events show-ref-call-graph skip-empty socket-filter source \
        stitch-lbr switch-off switch-on symbol-filter tasks total-cycles unwind-style";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        self.report(invocation, |_| {})
    }
}

impl Flags {
    /// Runs `report`, or a command that is `report` with other options.
    pub(super) fn report(self, invocation: &Invocation, adjust: impl FnOnce(&mut ReportOptions)) -> Result<u8> {
        let opened =
            Sources::new(&self.input.reading, &self.tables, self.kept(), invocation)?.open(self.input.path())?;
        if self.header || self.header_only || self.stats || self.dump_raw_trace {
            opened.require_recording("each of `--header`, `--stats` and `-D`", "a header and records")?;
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
        warn_of_missing_cpus(&report.grouping.keys, &metadata);
        let is_for_text = self.stdio || self.header || self.hierarchy || self.field_separator.is_some();
        if self.tui && report.has_breakdowns() {
            return Err(Error::new("the browser has no breakdowns of memory accesses").help("leave out `--tui`"));
        }
        let keyboard = screen::keyboard((is_for_text && !self.tui) || report.has_breakdowns(), self.tui)?;
        let profile = opened.profile(&request)?;
        if self.event.is_some() {
            report.only_measure = Some(opened.choose_measure(&profile, self.event.as_deref())?);
        }
        warn_of_unknown_functions(&profile, &report.grouping.selection.symbols);
        if let Some(keyboard) = keyboard {
            let mut browser = Browser::new(profile, report, opened.threads());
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
            Ok(report.print(&profile, opened.threads(), out)?)
        })?;
        std::mem::forget(profile);
        opened.finish()
    }
}
