//! `top`

use super::record::{Defaults, SamplingFlags};
use super::{Invocation, Run};
use crate::shared::live::Analysed;
use crate::shared::{screen, values};
use crate::terminal::{self, Voice};
use clap::Parser;
use oxperf_analysis::Analysis;
use oxperf_analysis::code::Detail;
use oxperf_analysis::profile::{self, Profile};
use oxperf_analysis::query::histogram::{Grouper, Grouping, Key};
use oxperf_analysis::selection::Selection;
use oxperf_analysis::sums::{Collector, ProfileRequest};
use oxperf_base::Result;
use oxperf_capture::driver::Happening;
use oxperf_capture::record::Live;
use oxperf_views::browser::{self, Browser};
use oxperf_views::report::{Column, Figure, Report, abbreviate};
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

/// Show where samples fall, live
#[derive(Parser)]
pub struct Flags {
    #[command(flatten)]
    sampling: SamplingFlags,
    /// Refresh after this many seconds
    #[arg(short, long, value_name = "SECONDS", default_value = "2", value_parser = values::seconds)]
    delay: Duration,
    /// Print this many rows
    #[arg(short = 'E', long, value_name = "N")]
    entries: Option<usize>,
    /// Group by these keys
    #[arg(short, long, value_name = "KEY,...", default_value = "dso,symbol")]
    sort: String,
    /// Forget all samples at each refresh, instead of letting them fade
    #[arg(short, long)]
    zero: bool,
    /// Give callers the samples of what they call, which is the default with call graphs
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Count only a function's own samples
    #[arg(long)]
    no_children: bool,
    /// Add a column with the number of samples
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Hide the kernel's functions
    #[arg(short = 'K', long = "hide_kernel_symbols")]
    hide_kernel: bool,
    /// Hide rows under this share
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0, value_parser = crate::shared::values::percent)]
    percent_limit: f64,
    /// Only threads with these names
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    comms: Vec<String>,
    /// Only samples in these programs and libraries
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    dsos: Vec<String>,
    /// Only samples in these functions
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    symbols: Vec<String>,
    /// Print text, even on a terminal
    #[arg(long, overrides_with = "tui")]
    stdio: bool,
    /// Open the browser, which is the default on a terminal
    #[arg(long)]
    tui: bool,
    /// Show the attributes, the rings and how filters work
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

/// Sends a profile whenever one is due, and gives the last.
fn collect(
    analysis: &Analysis,
    request: &ProfileRequest,
    zeroes: bool,
    is_due: &AtomicBool,
    profiles: &Sender<Profile>,
) -> Result<Profile> {
    let mut collector = Collector::default();
    analysis.run_sequentially(|resolver, batch| {
        collector.add_batch(request, resolver, batch);
        if is_due.swap(false, Ordering::Relaxed) {
            _ = profiles.send(Profile::from_collectors(analysis, request, vec![collector.clone()])?);
            if zeroes { collector = Collector::default() } else { collector.decay() }
        }
        Ok(())
    })?;
    Profile::from_collectors(analysis, request, vec![collector])
}

fn print(report: &Report, profile: &Profile) -> Result<u8> {
    terminal::print(|out| {
        write!(out, "{}", if std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "\n" })?;
        let (grouper, sections) = (Grouper::new(profile, &report.grouping, 1), report.sections(profile));
        for section in &sections {
            let samples = abbreviate(profile.total(&section.sides.concat()).samples);
            writeln!(out, "# Samples: {samples} of {}, lost: {}\n#", section.title, profile.ledger.lost())?;
            report.print_section(&grouper, section, 1, out)?;
        }
        if sections.is_empty() {
            writeln!(out, "# Samples: 0, lost: {}", profile.ledger.lost())?;
        }
        Ok(())
    })
}

impl Run for Flags {
    const REFUSED: &'static str = "b|branch-any D|dump-symtab f|count-filter H|hierarchy j|branch-filter k|vmlinux M|disassembler-style r|realtime \
        U|hide_user_symbols w|column-widths addr2line all-cgroups asm-raw branch-history demangle-kernel fields force group-sort-idx ignore-callees \
        ignore-vmlinux kallsyms max-stack namespaces no-bpf-event num-thread-synthesize objdump overwrite percentage prefix prefix-strip \
        proc-map-timeout raw-trace show-on-off-events show-total-period source stitch-lbr switch-off switch-on sym-annotate";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let (catalog, keyboard) = (self.sampling.events.files.catalog()?, screen::keyboard(self.stdio, self.tui)?);
        let (config, keys) =
            (self.sampling.config(&Defaults::default(), &catalog, invocation)?, Column::parse_keys(&self.sort)?);
        let (voice, tick) =
            (Voice { is_quiet: false, is_verbose: self.verbose > 0 }, (self.delay / 4).min(Duration::from_millis(250)));
        let live = Live::open(&config, self.sampling.target.command().as_ref(), tick, &catalog, &mut |notice| {
            voice.tell(notice)
        })?;
        let stacks = profile::records_stacks(&live.sampler.metadata);
        let request = ProfileRequest {
            stacks,
            detail: Detail { inlines: stacks, lines: keys.iter().any(Key::needs_lines) },
            ..ProfileRequest::default()
        };
        let selection = Selection { comms: self.comms, dsos: self.dsos, symbols: self.symbols, ..Selection::default() };
        let mut report = Report::of(Grouping {
            keys,
            children: stacks && !self.no_children,
            selection,
            hide_kernel: self.hide_kernel,
            ..Grouping::default()
        });
        let place = report.columns.len() - report.grouping.keys.len();
        report.columns.splice(place..place, self.show_nr_samples.then_some(Column::Figure(Figure::Samples)));
        (report.percent_limit, report.most_rows) = (self.percent_limit, self.entries.or(Some(20)));
        let (is_due, (sender, profiles)) = (Arc::new(AtomicBool::new(keyboard.is_some())), channel());
        let (shared, zeroes) = (is_due.clone(), self.zero);
        let mut run =
            Analysed::start(live, invocation, move |analysis| collect(analysis, &request, zeroes, &shared, &sender))?;
        run.live.driver.every(self.delay)?;
        let mut screen = keyboard
            .map(|keyboard| screen::take_over(keyboard, &mut run.live.driver))
            .transpose()?
            .map(|terminal| (terminal, None::<Browser>));
        let prints = screen.is_none();
        while let Some(happening) = run.wait()? {
            is_due.fetch_or(matches!(happening, Some(Happening::Timer(_))), Ordering::Relaxed);
            let profile = profiles.try_iter().last();
            let Some((terminal, browser)) = &mut screen else {
                profile.map(|profile| print(&report, &profile)).transpose()?;
                continue;
            };
            let has_changed = profile.is_some() || happening.is_some();
            match (profile, &mut *browser) {
                (Some(profile), Some(browser)) => browser.replace_profile(profile),
                (profile, None) => *browser = profile.map(|profile| Browser::new(profile, report.clone(), 1)),
                (None, _) => {}
            }
            let keys = if matches!(happening, Some(Happening::Ready(_))) { terminal.read_keys() } else { Vec::new() };
            if !keys.into_iter().all(|key| {
                browser.as_mut().map_or(!matches!(key, browser::Key::Char('q') | browser::Key::Interrupt), |browser| {
                    browser.press(key)
                })
            }) {
                break;
            }
            browser.as_mut().filter(|_| has_changed).map(|browser| browser.draw(terminal)).transpose()?;
        }
        drop(screen);
        let (last, code) = run.finish()?;
        if prints { print(&report, &last).map(|_| code) } else { Ok(code) }
    }
}
