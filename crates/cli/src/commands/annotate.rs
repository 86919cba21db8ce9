//! `annotate`

use super::{Invocation, Run};
use crate::shared::input::{InputFlags, choose_measure};
use crate::shared::screen;
use crate::terminal;
use clap::Parser;
use oxperf_analysis::annotate::{self, Annotation};
use oxperf_analysis::histogram::{CodeKey, Grouping, Key};
use oxperf_analysis::profile::{Profile, Request};
use oxperf_analysis::selection::Selection;
use oxperf_base::{Error, Result};
use oxperf_views::annotate::{Content, Figure};
use oxperf_views::browser::Browser;
use oxperf_views::report::Report;

/// Show a function's samples by instruction and by source line
#[derive(Parser)]
pub struct Flags {
    /// The function [default: each that has samples, the hottest first]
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
}

impl Flags {
    /// A frame of each function to show. Never empty.
    fn choose(&self, profile: &Profile, events: &[usize]) -> Result<Vec<u32>> {
        let (mut functions, wanted) =
            (annotate::sampled_functions(profile, events), self.name.as_ref().or(self.symbol.as_ref()));
        let least = profile.total(events).period as f64 * self.percent_limit / 100.0;
        functions.retain(|(_, weight)| weight.period as f64 >= least);
        let name = |frame: &u32| profile.function(*frame).name.as_deref().unwrap_or_default();
        let frames = functions.iter().map(|(frame, _)| *frame);
        let chosen: Vec<u32> = frames
            .filter(|frame| {
                wanted.is_none_or(|wanted| [Some(name(frame)), name(frame).split('@').next()].contains(&Some(wanted)))
            })
            .collect();
        let cure = "`oxperf report --no-children` lists those that have; an inlined function's are those of the function around it";
        match wanted {
            _ if !chosen.is_empty() => Ok(chosen),
            Some(wanted) => Err(Error::new(format!("no function `{wanted}` has samples of its own")).suggest(
                wanted,
                functions.iter().map(|(frame, _)| name(frame)),
                cure,
            )),
            None => Err(Error::new("no function with a name has samples").help("`oxperf report` says what is missing")),
        }
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "C|cpu D|dump-raw-trace l|print-line m|modules P|full-paths q|quiet v|verbose addr2line asm-raw code-with-type data-type \
        demangle demangle-kernel group gtk ignore-vmlinux insn-stat itrace objdump percent-type prefix prefix-strip skip-empty stdio-color stdio2 type-stat";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let keyboard = screen::keyboard(self.stdio || self.show_nr_samples || self.show_total_period, self.tui)?;
        let opened = self.input.open(invocation)?;
        let mut profile = opened.profile(&Request::default())?;
        let measure = choose_measure(&profile, self.event.as_deref())?;
        profile.retain(&Selection { dsos: self.dsos.clone(), ..Selection::default() });
        let (frames, is_intel_syntax) =
            (self.choose(&profile, &measure.events)?, self.disassembler_style.as_deref() == Some("intel"));
        let content = if self.source_only {
            Content::Source
        } else if self.no_source {
            Content::Assembly
        } else {
            Content::Mixed
        };
        if let Some(keyboard) = keyboard {
            let grouping =
                Grouping { keys: vec![Key::Code(CodeKey::Dso), Key::Code(CodeKey::Symbol)], ..Grouping::default() };
            let mut browser =
                Browser::new(profile, Report { merges_events: true, ..Report::of(grouping) }, opened.threads());
            browser.show_events(&measure.events);
            browser.is_intel_syntax = is_intel_syntax;
            browser.annotate(frames[0], content);
            return screen::browse(browser, keyboard).and_then(|()| opened.finish());
        }
        let count: Option<Figure> = if self.show_nr_samples {
            Some(("Samples", |weight| weight.samples))
        } else if self.show_total_period {
            Some(("Period", |weight| weight.period))
        } else {
            None
        };
        let (mut remarks, mut failures) = (Vec::new(), Vec::new());
        terminal::print(|out| {
            for frame in &frames {
                match Annotation::new(&profile, *frame, &measure.events, is_intel_syntax) {
                    Ok(annotation) => {
                        oxperf_views::annotate::print(&annotation, &measure.name, content, count, out)?;
                        remarks.extend(
                            annotation
                                .notes
                                .into_iter()
                                .filter(|note| content != Content::Assembly && !remarks.contains(note))
                                .collect::<Vec<_>>(),
                        );
                    }
                    Err(error) => failures.push(error),
                }
            }
            Ok(())
        })?;
        if failures.len() == frames.len() {
            return Err(failures.swap_remove(0));
        }
        remarks.extend(
            failures
                .first()
                .filter(|_| !self.skip_missing)
                .map(|first| format!("{} functions are left out; {first}", failures.len())),
        );
        remarks.iter().for_each(|remark| terminal::say("note", remark));
        opened.finish()
    }
}
