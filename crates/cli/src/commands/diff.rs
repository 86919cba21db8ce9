//! `diff`

use super::{Invocation, Run};
use crate::shared::input::ReadingFlags;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::diff::{Comparison, counterparts};
use oxperf_analysis::histogram::{Grouping, Key};
use oxperf_analysis::module::Detail;
use oxperf_analysis::profile::{Measure, Profile, Request};
use oxperf_analysis::selection::Selection;
use oxperf_base::{Error, Result};
use oxperf_views::diff::{Compute, Diff};
use oxperf_views::report::Column;
use std::io::Write;
use std::path::PathBuf;

/// Compare recordings
#[derive(Parser)]
pub struct Flags {
    /// The baseline, and those to compare with it [default: perf.data.old perf.data]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    reading: ReadingFlags,
    /// Show the change in the share, the same ordered by its size, or the ratio of the periods
    #[arg(short, long, value_name = "METHOD", default_value = "delta-abs", value_parser = ["delta", "delta-abs", "ratio"])]
    compute: String,
    /// Show the change in the event's own unit
    #[arg(long, conflicts_with = "compute")]
    absolute: bool,
    /// Exit with 1 if a row or the total grows, beyond noise, by more than this share of the baseline's total
    #[arg(long, value_name = "PERCENT", value_parser = crate::shared::values::percent)]
    fail_above: Option<f64>,
    /// Group by these keys
    #[arg(short, long, value_name = "KEY,...", default_value = "dso,symbol")]
    sort: String,
    /// Only threads with these names
    #[arg(short = 'C', long, value_name = "NAME,...", value_delimiter = ',')]
    comms: Vec<String>,
    /// Only samples in these programs and libraries
    #[arg(short, long, value_name = "NAME,...", value_delimiter = ',')]
    dsos: Vec<String>,
    /// Only samples in these functions
    #[arg(short = 'S', long, value_name = "NAME,...", value_delimiter = ',')]
    symbols: Vec<String>,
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
}

impl Run for Flags {
    const REFUSED: &'static str =
        "D|dump-raw-trace F|formula m|modules v|verbose cpu cycles-hist percentage pid stream tid time";

    fn run(mut self, invocation: &Invocation) -> Result<u8> {
        self.files.splice(
            ..0,
            ["perf.data.old", "perf.data"].into_iter().take(2usize.saturating_sub(self.files.len())).map(PathBuf::from),
        );
        if self.order >= self.files.len() {
            return Err(
                Error::new(format!("there is no recording {} to order by", self.order)).help("the baseline is 0")
            );
        }
        let selection = Selection { comms: self.comms, dsos: self.dsos, symbols: self.symbols, ..Selection::default() };
        let grouping = Grouping { keys: Column::parse_keys(&self.sort)?, selection, ..Grouping::default() };
        let request = Request {
            detail: Detail { inlines: false, lines: grouping.keys.iter().any(Key::needs_lines) },
            ..Request::default()
        };
        let opened =
            self.files.iter().map(|path| self.reading.open(path, invocation, true)).collect::<Result<Vec<_>>>()?;
        let profiles = opened.iter().map(|opened| opened.profile(&request)).collect::<Result<Vec<_>>>()?;
        let measures: Vec<Vec<Measure>> =
            profiles[0].measures().iter().filter_map(|baseline| counterparts(baseline, &profiles)).collect();
        if measures.is_empty() {
            let names = |profile: &Profile| {
                profile.measures().into_iter().map(|measure| measure.name).collect::<Vec<_>>().join(", ")
            };
            let contents: Vec<String> = self
                .files
                .iter()
                .zip(&profiles)
                .map(|(path, profile)| format!("{} has {}", path.display(), names(profile)))
                .collect();
            return Err(Error::new(format!("the recordings have no event in common: {}", contents.join("; ")))
                .help("record each with the same `-e`"));
        }
        let compute = match &*self.compute {
            _ if self.absolute => Compute::Absolute,
            "delta" => Compute::Delta,
            "ratio" => Compute::Ratio,
            _ => Compute::DeltaAbs,
        };
        let (shows_periods, is_baseline_only, separator) =
            (self.period, self.baseline_only, self.field_separator.as_deref());
        let view = Diff {
            compute,
            keys: &grouping.keys,
            shows_periods,
            is_baseline_only,
            order: self.order,
            separator,
            is_quiet: self.quiet,
        };
        let (mut out, mut regressions) = (Vec::new(), Vec::new());
        for measures in &measures {
            let sides: Vec<_> =
                profiles.iter().zip(measures).map(|(profile, measure)| (profile, &measure.events[..])).collect();
            let comparison = Comparison::new(&sides, &grouping, opened[0].threads());
            view.print(&comparison, &measures[0], &mut out)?;
            regressions.extend(self.fail_above.iter().flat_map(|limit| comparison.regressions(*limit)).map(
                |(cells, growth)| {
                    format!(
                        "{} grew by {growth:.1}% of the baseline's {}",
                        if cells.is_empty() { "the total".to_owned() } else { cells.join(" ") },
                        measures[0].name
                    )
                },
            ));
        }
        // The verdict stands even if nobody reads the table to its end.
        terminal::print(|stdout| Ok(stdout.write_all(&out)?))
            .or_else(|error| if error.is_broken_pipe() { Ok(0) } else { Err(error) })?;
        opened.into_iter().try_for_each(|opened| opened.finish().map(drop))?;
        regressions.iter().for_each(|regression| terminal::say("regression", regression));
        Ok((!regressions.is_empty()).into())
    }
}
