//! `diff`

use crate::command::{Invocation, Run};
use crate::output::unless_reader_left;
use crate::shared::input::{InputFlags, ReadingFlags, VerboseFlag, without_input_flag};
use crate::shared::name_lists::split_functions;
use crate::shared::selection;
use crate::shared::sources::Sources;
use crate::shared::tables::TableFlags;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::code::Detail;
use oxperf_analysis::query::histogram::{CodeKey, Grouping, Key};
use oxperf_analysis::query::requirements::{check_cpus, warn_of_missing_cpus};
use oxperf_analysis::query::table_requirements::{Part, check_key, check_selection};
use oxperf_analysis::query::verdict::{DiffRequest, Verdict};
use oxperf_analysis::selection::Selection;
use oxperf_analysis::sums::ProfileRequest;
use oxperf_base::{Error, Pid, Result, Tid};
use oxperf_fleet::scope::Kept;
use oxperf_format::metadata::Metadata;
use oxperf_views::diff::{Compute, Diff, describe_regression};
use oxperf_views::report::Column;
use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

const REGRESSION: u8 = 1;
const NO_VERDICT: u8 = 2;

/// Gives any error of a `diff --fail-above` a status of its own, even one that comes before the flags are read.
/// `command` is the command line from the command's name on.
pub fn keep_apart_from_verdict(error: Error, command: &[OsString]) -> Error {
    // `--f` might also be another flag.
    let is_flag = |name: &str| name.starts_with("--fa") && "--fail-above".starts_with(name);
    let mut words = command.iter().map(|word| word.to_string_lossy());
    let wants_verdict = words.next().is_some_and(|name| name == "diff")
        && words.any(|word| word.split('=').next().is_some_and(is_flag));
    if wants_verdict { error.with_exit_code(NO_VERDICT) } else { error }
}

/// Compare recordings
#[derive(Parser)]
pub struct Flags {
    /// The baseline, and those to compare with it [default: perf.data.old perf.data]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    tables: TableFlags,
    /// Compare only this event [default: each that all recordings have]
    #[arg(short, long, value_name = "EVENT")]
    event: Option<String>,
    /// Show the change in the share (delta), the same ordered by its size (delta-abs), the ratio of the periods
    /// (ratio), or their weighted difference (wdiff:OLD,NEW) [default: delta-abs]
    #[arg(short, long, value_name = "METHOD", value_parser = parse_method)]
    compute: Option<Compute>,
    /// Add a column that says how each change was worked out
    #[arg(short = 'F', long)]
    formula: bool,
    /// Show the change in the event's own unit, which is the default for heaps
    #[arg(long, conflicts_with = "compute")]
    absolute: bool,
    /// Exit with 1 if a row or the total grows, beyond noise, by more than this share of the baseline's total, and with
    /// 2 on an error
    #[arg(long, value_name = "PERCENT", value_parser = crate::shared::values::percent)]
    fail_above: Option<f64>,
    /// Group by these keys [default: dso,symbol]
    #[arg(short, long, value_name = "KEY,...")]
    sort: Option<String>,
    /// Only threads with these names
    #[arg(short = 'C', long, value_name = "NAME,...", value_delimiter = ',')]
    comms: Vec<String>,
    /// Only samples in these programs and libraries
    #[arg(short, long, value_name = "NAME,...", value_delimiter = ',')]
    dsos: Vec<String>,
    /// Only samples in these functions
    #[arg(short = 'S', long, value_name = "NAME,...")]
    symbols: Vec<String>,
    /// Only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',')]
    pid: Vec<Pid>,
    /// Only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',')]
    tid: Vec<Tid>,
    /// Only these CPUs
    #[arg(long, value_name = "LIST")]
    cpu: Option<String>,
    /// Only this time, as `report` takes it; colons set apart a range for each recording
    #[arg(long, value_name = "RANGES")]
    time: Option<String>,
    /// Whether shares are of all samples, or of those that the filters show
    #[arg(long, value_name = "BASE", value_parser = ["absolute", "relative"], conflicts_with = "fail_above")]
    percentage: Option<String>,
    /// Add columns with the periods
    #[arg(short, long)]
    period: bool,
    /// Only rows that the baseline has
    #[arg(short, long)]
    baseline_only: bool,
    /// Order by the change in this recording; 0 is the baseline
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    order: usize,
    /// Set columns apart by this
    #[arg(short = 't', long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    field_separator: Option<String>,
    /// Print no headings
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    verbose: VerboseFlag,
}

fn parse_method(text: &str) -> std::result::Result<Compute, &'static str> {
    let weighted = || {
        let (old, new) = text.strip_prefix("wdiff:")?.split_once(',')?;
        Some(Compute::Weighted(old.parse().ok()?, new.parse().ok()?))
    };
    match text {
        "delta" => Ok(Compute::Delta),
        "delta-abs" => Ok(Compute::DeltaAbs),
        "ratio" => Ok(Compute::Ratio),
        _ => weighted().ok_or("give delta, delta-abs, ratio, or wdiff with two weights, such as wdiff:1,2"),
    }
}

impl Flags {
    /// The times and the CPUs that count in the recording at a place on the command line.
    fn counted(&self, place: usize, metadata: &Metadata) -> Result<Selection> {
        let paths = self.paths();
        let ranges: Vec<&str> = self.time.iter().flat_map(|text| text.split(':')).collect();
        if ranges.len() > 1 && ranges.len() != paths.len() {
            return Err(Error::new(format!("`--time` has {} ranges for {} recordings", ranges.len(), paths.len()))
                .help("give one for all, or one for each with `:` between them"));
        }
        if self.cpu.is_some() {
            check_cpus(metadata)?;
        }
        let range = ranges.get(place).or(ranges.first()).copied().filter(|range| !range.is_empty());
        let times = selection::times(range, &InputFlags::of(&paths[place]), metadata)?;
        Ok(Selection { times, cpus: selection::cpus(self.cpu.as_deref())?, ..Selection::default() })
    }

    /// As in perf, the defaults stand in for the first of the two files.
    fn paths(&self) -> Vec<PathBuf> {
        match &self.files[..] {
            [] => vec!["perf.data.old".into(), "perf.data".into()],
            [only] => vec!["perf.data.old".into(), only.clone()],
            all => all.to_vec(),
        }
    }

    fn grouping(&self) -> Result<Grouping> {
        let selection = Selection {
            comms: self.comms.clone(),
            dsos: self.dsos.clone(),
            symbols: split_functions(&self.symbols),
            pids: self.pid.clone(),
            tids: self.tid.clone(),
            ..Selection::default()
        };
        Ok(Grouping {
            keys: Column::parse_keys(self.sort.as_deref().unwrap_or("dso,symbol"))?,
            selection,
            ..Grouping::default()
        })
    }

    /// By default, libraries are compared only if every table of stacks has them.
    fn fit_to(&self, metadata: &Metadata, grouping: &mut Grouping) -> Result<()> {
        if self.sort.is_none() && !Part::Libraries.is_in(metadata) {
            grouping.keys = vec![Key::Code(CodeKey::Symbol)];
        }
        if self.fail_above.is_some() {
            Part::Samples.check("`--fail-above`", metadata)?;
        }
        check_selection(&grouping.selection, metadata)?;
        for key in &grouping.keys {
            check_key(key, metadata)?;
        }
        Ok(())
    }

    fn view<'a>(&'a self, keys: &'a [Key], is_of_heaps: bool) -> Diff<'a> {
        Diff {
            compute: self.compute.unwrap_or(if self.absolute || is_of_heaps {
                Compute::Absolute
            } else {
                Compute::DeltaAbs
            }),
            shows_formulas: self.formula,
            keys,
            shows_periods: self.period,
            is_baseline_only: self.baseline_only,
            order: self.order,
            separator: self.field_separator.as_deref(),
            is_quiet: self.quiet,
            has_verdict: self.fail_above.is_some(),
        }
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "D|dump-raw-trace cycles-hist stream";
    const INERT: &'static str = "m|modules";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let paths = self.paths();
        if self.order >= paths.len() {
            return Err(
                Error::new(format!("there is no recording {} to order by", self.order)).help("the baseline is 0")
            );
        }
        let mut grouping = self.grouping()?;
        let request = ProfileRequest {
            detail: Detail { inlines: false, lines: grouping.keys.iter().any(Key::needs_lines) },
            ..ProfileRequest::default()
        };
        let kept =
            Kept { lines: request.detail.lines, ids: !self.pid.is_empty() || !self.tid.is_empty(), ..Kept::default() };
        let sources = Sources::new(&self.reading, &self.tables, kept, invocation)?;
        let recordings = sources.open_all(&Vec::from_iter(paths.iter().map(|path| &**path)));
        let recordings = recordings.map_err(|error| without_input_flag(error, "oxperf diff OLD NEW"))?;
        for recording in &recordings {
            let metadata = recording.analysis.metadata();
            self.fit_to(&metadata, &mut grouping)
                .map_err(|error| error.prefixed(format_args!("{}:", recording.analysis.name())))?;
            warn_of_missing_cpus(&grouping.keys, &metadata);
        }
        // The blocks of each heap are judged by the longest interval of any.
        let request =
            recordings.iter().fold(request, |request, recording| request.with_margins(&recording.analysis.metadata()));
        let mut profiles = Vec::new();
        for (place, recording) in recordings.iter().enumerate() {
            let selection = self.counted(place, &recording.analysis.metadata())?;
            profiles.push(recording.profile(&ProfileRequest { selection, ..request.clone() })?);
        }
        let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();

        let analyses: Vec<_> = recordings.iter().map(|recording| &recording.analysis).collect();
        let request = DiffRequest {
            grouping: &grouping,
            event: self.event.as_deref(),
            is_relative: self.percentage.as_deref() == Some("relative"),
            limit: self.fail_above,
        };
        let verdict = Verdict::new(&analyses, &profiles, &names, &request)?;

        let mut tables = Vec::new();
        for (measure, comparison) in &verdict.comparisons {
            self.view(&grouping.keys, comparison.heap.is_some()).print(comparison, measure, &mut tables)?;
        }
        unless_reader_left(terminal::print(|out| Ok(out.write_all(&tables)?)))?;
        for recording in recordings {
            recording.finish()?;
        }
        let regressions = verdict.regressions();
        for (measure, regression) in &regressions {
            terminal::say("regression", &describe_regression(regression, measure));
        }
        Ok(if regressions.is_empty() { 0 } else { REGRESSION })
    }
}
