//! `top`

use super::record::{SamplingDefaults, SamplingFlags};
use crate::command::{Invocation, Run};
use crate::output::Output;
use crate::shared::name_lists::split_functions;
use crate::shared::{screen, values};
use crate::terminal;
use clap::Parser;
use oxperf_analysis::code::Detail;
use oxperf_analysis::profile::Profile;
use oxperf_analysis::query::histogram::{Grouping, Key};
use oxperf_analysis::selection::Selection;
use oxperf_analysis::sums::ProfileRequest;
use oxperf_base::Result;
use oxperf_runner::Launch;
use oxperf_runner::sample::live::top::{ProfileScreen, TopRun, TopSettings};
use oxperf_views::browser::{self, Browser, Terminal};
use oxperf_views::hottest;
use oxperf_views::report::{Column, Figure, Report};
use std::fs::File;
use std::io::Write;
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

const DEFAULT_ROWS: usize = 20;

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
    #[arg(long, value_name = "NAME,...")]
    symbols: Vec<String>,
    /// Show an interpreter's own native frames too, beside those of its language
    #[arg(long)]
    native: bool,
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

/// Prints each profile as text.
struct TextScreen {
    report: Report,
    out: Output,
}

impl ProfileScreen for TextScreen {
    fn show(&mut self, profile: Profile) -> Result<()> {
        self.out.send(|out| {
            out.write_all(terminal::clear_screen().unwrap_or("\n").as_bytes())?;
            hottest::print_refresh(&self.report, &profile, out)
        })
    }

    fn show_last(&mut self, profile: Profile) -> Result<()> {
        self.show(profile)
    }
}

/// Shows each profile in the browser.
struct BrowserScreen {
    report: Report,
    /// Until the run has started.
    keyboard: Option<File>,
    /// While it runs.
    terminal: Option<Terminal>,
    /// From the first profile on.
    browser: Option<Browser>,
}

impl ProfileScreen for BrowserScreen {
    fn open(&mut self) -> Result<Option<OwnedFd>> {
        let Some(keyboard) = self.keyboard.take() else { return Ok(None) };
        Ok(Some(self.terminal.insert(Terminal::take_over(keyboard)?).keyboard()?))
    }

    fn show(&mut self, profile: Profile) -> Result<()> {
        match &mut self.browser {
            Some(browser) => browser.replace_profile(profile),
            None => self.browser = Some(Browser::new(profile, self.report.clone(), 1)),
        }
        self.redraw()
    }

    fn press(&mut self, typed: &[u8]) -> Result<ControlFlow<()>> {
        for key in browser::decode_keys(typed) {
            let stays = match &mut self.browser {
                Some(browser) => browser.press(key),
                None => !matches!(key, browser::Key::Char('q') | browser::Key::Interrupt),
            };
            if !stays {
                return Ok(ControlFlow::Break(()));
            }
        }
        self.redraw()?;
        Ok(ControlFlow::Continue(()))
    }

    fn redraw(&mut self) -> Result<()> {
        if let (Some(browser), Some(terminal)) = (&mut self.browser, &mut self.terminal) {
            browser.draw(terminal)?;
        }
        Ok(())
    }

    fn close(&mut self) {
        self.terminal = None;
    }
}

impl Flags {
    fn report(&self, keys: Vec<Key>, has_stacks: bool) -> Report {
        let selection = Selection {
            comms: self.comms.clone(),
            dsos: self.dsos.clone(),
            symbols: split_functions(&self.symbols),
            ..Selection::default()
        };
        let children = has_stacks && !self.no_children;
        let mut report =
            Report::of(Grouping { keys, children, selection, hide_kernel: self.hide_kernel, ..Grouping::default() });
        if self.show_nr_samples {
            let first_key = report.columns.len() - report.grouping.keys.len();
            report.columns.insert(first_key, Column::Figure(Figure::Samples));
        }
        report.percent_limit = self.percent_limit;
        report.most_rows = Some(self.entries.unwrap_or(DEFAULT_ROWS));
        report
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "b|branch-any D|dump-symtab f|count-filter H|hierarchy j|branch-filter k|vmlinux M|disassembler-style r|realtime \
        U|hide_user_symbols w|column-widths addr2line all-cgroups asm-raw branch-history demangle-kernel fields force group-sort-idx ignore-callees \
        ignore-vmlinux kallsyms max-stack namespaces no-bpf-event num-thread-synthesize objdump overwrite percentage prefix prefix-strip \
        proc-map-timeout raw-trace show-on-off-events show-total-period source stitch-lbr switch-off switch-on sym-annotate";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        let host = self.sampling.events.files.host()?;
        let keyboard = screen::keyboard(self.stdio, self.tui)?;
        let command = self.sampling.target.command();
        let mut request = self.sampling.request(SamplingDefaults::default(), host.machine(), invocation)?;
        let program = command.as_ref().map(|command| Path::new(&command.words[0]));
        let wants_only_leaves = request.take_stacks_of_runtime(program, host.machine());
        let plan = request.plan(&host.catalog)?;
        let keys = Column::parse_keys(&self.sort)?;
        let run = TopRun::open(plan, &host, Launch::new(command), &mut terminal::print_notice)?;

        let stacks = run.has_stacks() && !wants_only_leaves;
        let detail = Detail { inlines: stacks, lines: keys.iter().any(Key::needs_lines) };
        let settings = TopSettings {
            request: ProfileRequest { stacks, detail, ..ProfileRequest::default() },
            interval: self.delay,
            starts_at_once: keyboard.is_some(),
            forgets: self.zero,
            keeps_plumbing: self.native,
            cache: invocation.cache.clone(),
        };
        let report = self.report(keys, stacks);
        let screen: &mut dyn ProfileScreen = match keyboard {
            Some(_) => &mut BrowserScreen { report, keyboard, terminal: None, browser: None },
            None => &mut TextScreen {
                report,
                out: Output::standard_output()?.beside_command(self.sampling.target.has_command()),
            },
        };
        run.show(&settings, screen, &mut terminal::print_notice)
    }
}
