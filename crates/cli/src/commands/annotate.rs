//! `annotate`

use crate::command::{Invocation, Run};
use crate::shared::input::{InputFlags, VerboseFlag};
use crate::shared::screen;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::query::annotate::choose_functions;
use oxperf_analysis::selection::Selection;
use oxperf_analysis::sums::ProfileRequest;
use oxperf_base::Result;
use oxperf_views::annotate::{Annotate, Content, Heat};
use oxperf_views::browser::Browser;

/// Show a function's samples by instruction and by source line
#[derive(Parser)]
pub struct Flags {
    /// The function, whose scopes may be left out [default: each that has samples, the hottest first]
    #[arg(value_name = "SYMBOL", conflicts_with = "symbol")]
    name: Option<String>,
    #[command(flatten)]
    input: InputFlags,
    /// The same as SYMBOL
    #[arg(short, long, value_name = "SYMBOL")]
    symbol: Option<String>,
    /// Only functions in these programs and libraries
    #[arg(short, long, value_name = "NAME,...", value_delimiter = ',')]
    dsos: Vec<String>,
    /// Show this event [default: the first]
    #[arg(short, long, value_name = "EVENT")]
    event: Option<String>,
    /// Leave out the source lines
    #[arg(long, conflicts_with = "source_only")]
    no_source: bool,
    /// Show only the source, with the heat of each line
    #[arg(long)]
    source_only: bool,
    /// The syntax for x86
    #[arg(short = 'M', long, value_name = "STYLE", value_parser = ["att", "intel"])]
    disassembler_style: Option<String>,
    /// Print numbers of samples instead of percentages
    #[arg(short = 'n', long, conflicts_with = "show_total_period")]
    show_nr_samples: bool,
    /// Print sums of periods instead of percentages
    #[arg(long)]
    show_total_period: bool,
    /// Leave out functions under this share
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0, value_parser = crate::shared::values::percent)]
    percent_limit: f64,
    /// Say nothing about functions whose code is missing
    #[arg(long)]
    skip_missing: bool,
    /// Print text, even on a terminal
    #[arg(long, overrides_with = "tui")]
    stdio: bool,
    /// Open the browser, which is the default on a terminal
    #[arg(long, conflicts_with_all = ["show_nr_samples", "show_total_period"])]
    tui: bool,
    #[command(flatten)]
    verbose: VerboseFlag,
}

impl Flags {
    fn view(&self) -> Annotate {
        let content = if self.source_only {
            Content::Source
        } else if self.no_source {
            Content::Assembly
        } else {
            Content::Mixed
        };
        let heat = if self.show_nr_samples {
            Heat::Samples
        } else if self.show_total_period {
            Heat::Period
        } else {
            Heat::Percent
        };
        let is_intel_syntax = self.disassembler_style.as_deref() == Some("intel");
        Annotate { content, heat, is_intel_syntax, skips_missing: self.skip_missing }
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "C|cpu D|dump-raw-trace l|print-line m|modules P|full-paths q|quiet addr2line asm-raw code-with-type data-type \
        demangle demangle-kernel group gtk ignore-vmlinux insn-stat itrace objdump percent-type prefix prefix-strip skip-empty stdio-color stdio2 type-stat";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let keyboard = screen::keyboard(self.stdio || self.show_nr_samples || self.show_total_period, self.tui)?;
        let opened = self.input.open(invocation)?;
        // The line of a language that called the sampled code is further out in its stack.
        let stacks = opened.analysis.metadata().features.language_gaps().is_some();
        let request = ProfileRequest { stacks, ..ProfileRequest::default() };
        let mut profile = opened.profile(&request.with_margins(&opened.analysis.metadata()))?;
        let measure = opened.choose_measure(&profile, self.event.as_deref())?;
        profile.retain(&Selection { dsos: self.dsos.clone(), ..Selection::default() });
        let wanted = self.name.as_deref().or(self.symbol.as_deref());
        let frames = choose_functions(&profile, &measure.events, wanted, self.percent_limit)?;
        let view = self.view();
        if let Some(keyboard) = keyboard {
            screen::browse(Browser::annotating(profile, &measure, frames[0], view, opened.threads()), keyboard)?;
            return opened.finish();
        }
        let mut notes = Vec::new();
        terminal::print(|out| {
            notes = view.print(&profile, &measure, &frames, out)?;
            Ok(())
        })?;
        for note in notes {
            log::info!("{note}");
        }
        opened.finish()
    }
}
