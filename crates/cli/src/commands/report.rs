//! `report`

use super::{Invocation, Run};
use crate::shared::input::{InputFlags, OpenRecording};
use crate::shared::selection::SelectionFlags;
use crate::shared::values::numbers;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::code::Detail;
use oxperf_analysis::profile;
use oxperf_analysis::query::callgraph::Order;
use oxperf_analysis::query::histogram::{CodeKey, Grouping, Key};
use oxperf_analysis::selection::Selection;
use oxperf_analysis::sums::{Dimension, ProfileRequest, Weighting};
use oxperf_base::{Error, Result};
use oxperf_format::attr::{AttrFlags, SampleType, pmu_type, software};
use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_views::report::{Column, Figure, Form, GraphStyle, Report};
use std::io::Write;

/// Show where a recording's samples fell
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    /// Print text, even on a terminal
    #[arg(long, overrides_with = "tui")]
    stdio: bool,
    /// Open the browser, which is the default on a terminal
    #[arg(long, conflicts_with_all = ["hierarchy", "header", "field_separator"])]
    tui: bool,
    /// Group by these keys, such as comm,dso,symbol or srcline; `+KEY` adds to the default
    #[arg(short, long, value_name = "KEY,...")]
    sort: Option<String>,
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
    field_separator: Option<String>,
    /// The widths of the columns; 0 fits the contents
    #[arg(short = 'w', long, value_name = "N,...", value_delimiter = ',')]
    column_widths: Vec<usize>,
    /// Hide addresses that have no name
    #[arg(short = 'U', long)]
    hide_unresolved: bool,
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
    dump_raw_trace: bool,
    /// Demangle names, which oxperf always does
    #[arg(long)]
    demangle: bool,
    /// When to colour the text; oxperf never does
    #[arg(long, value_name = "WHEN", value_parser = ["never", "auto"])]
    stdio_color: Option<String>,
    /// Print no headings
    #[arg(short, long)]
    quiet: bool,
}

impl Flags {
    fn weighting(&self, metadata: &Metadata) -> Result<Weighting> {
        let require = |fields, what: &str, option: &str| {
            let has_them = metadata.events().iter().any(|event| event.attr.samples(fields));
            has_them.then_some(()).ok_or_else(|| {
                Error::new(format!("the samples have no {what}")).help(format!("record with `{option}`"))
            })
        };
        if self.mem_mode {
            require(SampleType::DATA_SRC, "data addresses", "-d -W").map(|()| Weighting::MemoryLatency)
        } else if self.branch_stack {
            require(SampleType::BRANCH_STACK, "branches", "-b").map(|()| Weighting::Branches)
        } else {
            let is_default = !self.no_branch_stack
                && metadata.features.has(feature::BRANCH_STACK)
                && require(SampleType::BRANCH_STACK, "", "").is_ok();
            Ok(if is_default { Weighting::Branches } else { Weighting::Period })
        }
    }

    fn sort_keys(&self, metadata: &Metadata, weighting: Weighting) -> String {
        let is_trace = |attr: &oxperf_format::attr::Attr| {
            attr.pmu_type == pmu_type::TRACEPOINT || attr.is_software(software::DUMMY)
        };
        let default = match weighting {
            Weighting::Branches => "comm,dso_from,symbol_from,symbol_to,cycles",
            Weighting::MemoryLatency => {
                "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,local_ins_lat"
            }
            Weighting::Period
                if metadata.events().iter().all(|event| is_trace(&event.attr))
                    && metadata.features.has(feature::TRACING_DATA) =>
            {
                "trace"
            }
            Weighting::Period => "comm,dso,symbol",
        };
        match self.sort.as_deref().map(|keys| (keys, keys.strip_prefix('+'))) {
            Some((_, Some(more))) => format!("{default},{more}"),
            Some((keys, None)) => keys.to_owned(),
            None if self.fields.as_ref().is_some_and(|fields| !fields.starts_with('+')) => String::new(),
            None => default.to_owned(),
        }
    }

    fn usual_figures(&self, children: bool) -> Vec<Column> {
        let figures = [
            (self.latency && children, Figure::LatencyChildren),
            (self.latency, Figure::Latency),
            (children, Figure::Children),
            (true, Figure::Overhead),
            (self.show_cpu_utilization, Figure::Kernel),
            (self.show_cpu_utilization, Figure::User),
            (self.show_nr_samples, Figure::Samples),
            (self.show_total_period, Figure::Period),
        ];
        figures.into_iter().filter(|(is_shown, _)| *is_shown).map(|(_, figure)| Column::Figure(figure)).collect()
    }

    fn plan(&self, metadata: &Metadata, selection: Selection) -> Result<(Report, ProfileRequest)> {
        let (formats, weighting) = (metadata.tracepoint_formats(), self.weighting(metadata)?);
        let has_stacks = profile::records_stacks(metadata) && weighting != Weighting::Branches;
        let sorted = Column::parse_list(&self.sort_keys(metadata, weighting), &formats)?;
        let fields = Column::parse_list(self.fields.as_deref().unwrap_or_default().trim_start_matches('+'), &formats)?;
        let is_strict = self.fields.as_ref().is_some_and(|fields| !fields.starts_with('+'));
        let wants_children =
            if is_strict { fields.contains(&Column::Figure(Figure::Children)) } else { !self.no_children };
        let children = has_stacks && wants_children && !self.hierarchy;

        let (mut columns, mut keys) = (Vec::new(), Vec::new());
        let usual = if is_strict { Vec::new() } else { self.usual_figures(children) };
        let is_figure = |column: &&Column| matches!(column, Column::Figure(_));
        let listed: Vec<&Column> =
            if is_strict { fields.iter().chain(&sorted).collect() } else { sorted.iter().chain(&fields).collect() };
        for column in usual
            .iter()
            .chain(listed.iter().copied().filter(|column| !is_strict && is_figure(column)))
            .chain(listed.iter().copied())
        {
            if !columns.contains(column) {
                columns.push(column.clone());
                keys.extend(if let Column::Key(key) = column { Some(key.clone()) } else { None });
            }
        }
        // As in perf, a column that a filter has made the same in every row is left out.
        let is_constant = |key: &Key| match key {
            Key::Comm => selection.comms.len() == 1,
            Key::Code(CodeKey::Dso) => selection.dsos.len() == 1 && !children,
            Key::Code(CodeKey::Symbol) => selection.symbols.len() == 1 && !children,
            _ => false,
        };
        if !keys.iter().all(is_constant) {
            columns.retain(|column| !matches!(column, Column::Key(key) if is_constant(key)));
        }
        let order = match () {
            _ if is_strict && sorted.is_empty() => fields.clone(),
            _ if is_strict || sorted.first().is_some_and(|first| is_figure(&first)) => sorted.clone(),
            _ => usual.into_iter().take(usize::from(self.latency)).collect(),
        };

        let limit = self
            .percent_limit
            .map(|limit| limit.min(100.0).to_string())
            .filter(|_| !self.call_graph.iter().any(|style| style.contains(char::is_numeric)));
        let mut graph = self
            .call_graph
            .iter()
            .chain(&limit)
            .try_fold(GraphStyle::default(), |style, text| style.changed_by(text))?;
        graph.order = graph.order.or(self.inverted.then_some(Order::Caller));
        if !has_stacks && graph.form != Form::None && (self.inverted || self.children) && weighting == Weighting::Period
        {
            terminal::say("note", "the recording has no call graphs; record with `--call-graph auto` or `-g`");
        }
        let mut dimensions: Vec<Dimension> = keys.iter().filter_map(Key::dimension).cloned().collect();
        let needs_parallelism = self.latency
            || self.parallelism.is_some()
            || columns.iter().any(|column| matches!(column, Column::Figure(Figure::Latency | Figure::LatencyChildren)));
        dimensions.extend(needs_parallelism.then_some(Dimension::Parallelism));
        check_dimensions(&dimensions, weighting, metadata)?;

        let stacks = has_stacks && (children || graph.form != Form::None);
        let detail =
            Detail { inlines: stacks && !self.no_inline, lines: graph.by_line || keys.iter().any(Key::needs_lines) };
        let selection = Selection { parallelism: numbers(self.parallelism.as_deref())?, ..selection };
        let report = Report {
            grouping: Grouping {
                keys,
                children,
                selection: selection.clone(),
                full_paths: self.full_source_path,
                hide_unresolved: self.hide_unresolved,
                hide_kernel: false,
            },
            columns,
            order,
            graph,
            separator: self.field_separator.clone(),
            widths: self.column_widths.clone(),
            percent_limit: self.percent_limit.unwrap_or(0.0),
            most_rows: None,
            is_relative: self.percentage.as_deref() == Some("relative"),
            is_hierarchy: self.hierarchy,
            joins_events: (self.group || self.no_group).then_some(self.group),
            merges_events: self.hybrid_merge
                || (!self.group
                    && !self.no_group
                    && metadata.events().iter().any(|event| event.name == profile::PREEMPTED_EVENT)),
            weighting,
            is_quiet: self.quiet,
            time_slices: self.selection.time.clone(),
        };
        Ok((report, ProfileRequest { stacks, detail, dimensions, selection, weighting, formats }))
    }

    fn print_records(&self, opened: OpenRecording) -> Result<u8> {
        terminal::print(|out| {
            if self.dump_raw_trace {
                opened.analysis.write_text(&oxperf_views::script::Dump::default(), out)?;
            } else {
                opened.analysis.run_sequentially(|_, _| Ok(()))?;
            }
            opened.clear_progress();
            Ok(oxperf_views::header::print_statistics(
                &opened.analysis.metadata(),
                &opened.analysis.tally(),
                &opened.analysis.ledger(),
                out,
            )?)
        })?;
        opened.finish()
    }
}

/// Refuses keys that would be the same, and say nothing, in every row.
fn check_dimensions(dimensions: &[Dimension], weighting: Weighting, metadata: &Metadata) -> Result<()> {
    let any =
        |test: &dyn Fn(&oxperf_format::attr::Attr) -> bool| metadata.events().iter().any(|event| test(&event.attr));
    for dimension in dimensions {
        let (is_there, what, cure) = match dimension {
            Dimension::Cgroup => {
                (any(&|attr| attr.samples(SampleType::CGROUP)), "cgroups", "record with `--all-cgroups`")
            }
            Dimension::Parallelism => {
                (any(&|attr| attr.has(AttrFlags::CONTEXT_SWITCH)), "context switches", "record with `--latency`")
            }
            Dimension::BranchSource | Dimension::BranchTarget => {
                (weighting == Weighting::Branches, "branches", "record and report with `-b`")
            }
            Dimension::DataAddress | Dimension::Memory(_) => {
                (any(&|attr| attr.samples(SampleType::ADDR)), "data addresses", "record with `-d`")
            }
            _ => continue,
        };
        is_there
            .then_some(())
            .ok_or_else(|| Error::new(format!("this report needs {what}, which the samples do not have")).help(cure))?;
    }
    Ok(())
}

impl Run for Flags {
    const REFUSED: &'static str = "M|disassembler-style m|modules p|parent T|threads v|verbose x|exclude-other addr2line addr2line-style asm-raw \
        branch-history no-demangle demangle-kernel disable-order group-sort-idx gtk ignore-callees ignore-vmlinux itrace mmaps ns objdump \
        percent-type prefix prefix-strip pretty raw-trace samples show-on-off-events show-ref-call-graph skip-empty socket-filter source \
        stitch-lbr switch-off switch-on symbol-filter tasks time-quantum total-cycles unwind-style";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let opened = self.input.open(invocation)?;
        if self.header_only {
            return terminal::print(|out| opened.print_header(self.show_info, out));
        }
        if self.stats || self.dump_raw_trace {
            return self.print_records(opened);
        }
        let metadata = opened.analysis.metadata();
        let (report, request) = self.plan(&metadata, self.selection.selection(&self.input, &metadata, invocation)?)?;
        let is_for_text = self.stdio || self.header || self.hierarchy || self.field_separator.is_some();
        let keyboard = crate::shared::screen::keyboard(is_for_text && !self.tui, self.tui)?;
        let profile = opened.profile(&request)?;
        if let Some(keyboard) = keyboard {
            let mut browser = oxperf_views::browser::Browser::new(profile, report, opened.threads());
            browser.message = opened
                .analysis
                .quality()
                .warnings()
                .first()
                .map(|warning| warning.to_string().replace("\nhelp:", ";"))
                .unwrap_or_default();
            return crate::shared::screen::browse(browser, keyboard).and_then(|()| opened.finish());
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
