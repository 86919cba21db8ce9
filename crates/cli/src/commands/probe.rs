//! `probe`

use crate::command::{Invocation, Run};
use crate::flags::usage;
use crate::shared::input::check_paths;
use crate::terminal;
use clap::Parser;
use oxperf_base::text::printable;
use oxperf_base::{Error, Machine, Pattern, Result};
use oxperf_capture::probes::ProbeDefinition;
use oxperf_events::tracefs::Tracefs;
use oxperf_runner::probes::{self, AvailableVariables, Listing, PlaceNames, ProbedCode};
use oxperf_symbols::{Finder, Preferences};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

/// Add, list and delete probes in the kernel and in programs
#[derive(Parser)]
pub struct Flags {
    /// [[GROUP:]EVENT=]PLACE[%return] [[NAME=]VARIABLE|%REGISTER[:TYPE]...]; a place is FUNCTION[+OFFSET|:LINE],
    /// FILE:LINE or sdt_PROVIDER:MARKER
    #[arg(value_name = "PROBE")]
    words: Vec<String>,
    /// Add this probe
    #[arg(short, long, value_name = "PROBE")]
    add: Vec<String>,
    /// Delete the probes that match
    #[arg(short, long, value_name = "[GROUP:]EVENT")]
    del: Vec<String>,
    /// List the probes
    #[arg(short, long, value_name = "PATTERN", num_args = 0..=1, default_missing_value = "*")]
    list: Option<String>,
    /// List the functions and markers that can be probed
    #[arg(
        short = 'F',
        long,
        value_name = "PATTERN",
        num_args = 0..=1,
        default_missing_value = "*",
        conflicts_with_all = ["words", "add", "del", "list", "vmlinux"]
    )]
    funcs: Option<String>,
    /// Print this probe as the kernel would be told it
    #[arg(short = 'D', long, value_name = "PROBE", conflicts_with_all = ["words", "add", "del", "list", "funcs"])]
    definition: Vec<String>,
    /// Number the lines that can be probed: FUNCTION[:FIRST[+COUNT|-LAST]], or the same of a FILE
    #[arg(
        short = 'L',
        long,
        value_name = "LINES",
        conflicts_with_all = ["words", "add", "del", "list", "funcs", "definition"]
    )]
    line: Option<String>,
    /// List the variables at a place
    #[arg(
        short = 'V',
        long,
        value_name = "PLACE",
        conflicts_with_all = ["words", "add", "del", "list", "funcs", "definition", "line"]
    )]
    vars: Option<String>,
    /// With -V, list global variables too
    #[arg(long, requires = "vars")]
    externs: bool,
    /// With -l, -F and -V, only names that pass, such as `vfs_*&!*.cold`
    #[arg(long, value_name = "FILTER", conflicts_with_all = ["words", "add", "del"])]
    filter: Option<String>,
    /// Probe this loaded module
    #[arg(short, long, value_name = "NAME", conflicts_with = "exec")]
    module: Option<String>,
    /// Look for source files below this folder
    #[arg(short, long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// Look for debug files below this folder
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// Leave a function's inlined copies alone
    #[arg(long)]
    no_inlines: bool,
    /// The most places that one event may have
    #[arg(long, value_name = "N", default_value_t = 128)]
    max_probes: usize,
    /// Demangle names, which is the default
    #[arg(long, overrides_with = "no_demangle")]
    demangle: bool,
    /// Take and show names as the linker has them
    #[arg(long)]
    no_demangle: bool,
    /// Probe this program or library, not the kernel
    #[arg(short = 'x', long, value_name = "FILE")]
    exec: Option<PathBuf>,
    /// Take the kernel's lines and variables from this image
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// Add a probe whose name is taken, with a number after it
    #[arg(short, long)]
    force: bool,
    /// Print what the kernel would be told, and change nothing
    #[arg(short = 'n', long, conflicts_with_all = ["del", "list"])]
    dry_run: bool,
    /// Print no messages but errors
    #[arg(short, long)]
    quiet: bool,
    /// Say what each probe comes to
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

/// Patterns with `!`, `&` and `|`, which bind in that order.
struct NameFilter(Vec<Vec<(bool, Pattern)>>);

impl NameFilter {
    fn parse(text: Option<&str>) -> Result<Self> {
        let term = |term: &str| match term.trim().strip_prefix('!') {
            Some(pattern) => Ok((false, Pattern::ignoring_case(pattern.trim())?)),
            None => Ok((true, Pattern::ignoring_case(term.trim())?)),
        };
        let choices = text.unwrap_or("*").split('|').map(|choice| choice.split('&').map(term).collect());
        Ok(Self(choices.collect::<Result<_>>()?))
    }

    fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|choice| choice.iter().all(|(is_wanted, pattern)| pattern.matches(name) == *is_wanted))
    }
}

fn describe(probe: &ProbeDefinition, names: &mut PlaceNames) -> String {
    let mut place = names.describe(probe);
    if !probe.arguments.is_empty() {
        place += &format!(" with {}", probe.arguments);
    }
    printable(&format!("  {:<20} (on {place})", probe.name())).into_owned()
}

fn print_lines(lines: impl IntoIterator<Item = String>) -> Result<u8> {
    terminal::print(|out| {
        for line in lines {
            writeln!(out, "{}", printable(&line))?;
        }
        Ok(())
    })
}

impl Flags {
    fn say(&self, text: &str) {
        if !self.quiet {
            terminal::status(text);
        }
    }

    fn code(&self) -> ProbedCode {
        let preferences = Preferences { keeps_mangled: self.no_demangle, ..Preferences::default() };
        let finder = Finder {
            vmlinux: self.vmlinux.clone(),
            symfs: self.symfs.clone(),
            preferences,
            ..Finder::from_environment()
        };
        // A module may be given by its file, whose dashes the kernel makes underscores.
        let module_name =
            |module: &String| module.rsplit('/').next()?.split(".ko").next().map(|name| name.replace('-', "_"));
        ProbedCode {
            program: self.exec.clone(),
            module: self.module.as_ref().and_then(module_name),
            finder: Arc::new(finder),
            probes_inlined_copies: !self.no_inlines,
            machine: Machine::running(),
        }
    }

    /// The places of each event that is to be added.
    fn additions(&self, code: &ProbedCode) -> Result<Vec<Vec<ProbeDefinition>>> {
        let words = (!self.words.is_empty()).then(|| self.words.join(" "));
        let mut events = Vec::new();
        for text in self.add.iter().chain(&self.definition).chain(&words) {
            events.extend(code.resolve(text)?);
        }
        match events.iter().find(|places| places.len() > self.max_probes) {
            Some(places) => Err(Error::new(format!("`{}` would be at {} places", places[0].name(), places.len()))
                .help("raise `--max-probes`, or add `--no-inlines`")),
            None => Ok(events),
        }
    }

    fn print_variables(&self, place: &str, code: &ProbedCode) -> Result<u8> {
        let filter = NameFilter::parse(self.filter.as_deref())?;
        let mut lines = vec![format!("Available variables at {}", printable(place))];
        for AvailableVariables { place, variables } in code.variables(place, self.externs)? {
            lines.push(format!("\t@<{}>", printable(&place)));
            let shown = variables.iter().filter(|(_, name)| filter.matches(name));
            lines.extend(shown.map(|(of, name)| format!("\t\t{}\t{}", printable(of), printable(name))));
        }
        terminal::print(|out| Ok(writeln!(out, "{}", lines.join("\n"))?))
    }

    fn say_added(&self, places: &[ProbeDefinition], names: &mut PlaceNames) {
        let lines = places.iter().map(|place| describe(place, names)).collect::<Vec<_>>().join("\n");
        let name = places[0].name();
        self.say(&format!("Added new event:\n{lines}\n\nRecord it with:\n\n\toxperf record -e {name} -a sleep 1\n"));
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "bootconfig cache range target-ns";
    const INERT: &'static str = "demangle-kernel";

    fn run(self, _: &Invocation) -> Result<u8> {
        check_paths(&[&self.symfs, &self.vmlinux, &self.source])?;
        let code = self.code();
        if let Some(pattern) = &self.funcs {
            let (wanted, filter) = (NameFilter::parse(Some(pattern))?, NameFilter::parse(self.filter.as_deref())?);
            // A name such as `operator|` is not meant as a filter.
            let whole = Pattern::ignoring_case(pattern)?;
            let is_listed = |name: &String| (wanted.matches(name) || whole.matches(name)) && filter.matches(name);
            return print_lines(code.places()?.into_iter().filter(is_listed));
        }
        if let Some(place) = &self.vars {
            return self.print_variables(place, &code);
        }
        if let Some(lines) = &self.line {
            let Listing { title, lines } = code.listing(lines, self.source.as_deref())?;
            let number = |number: Option<u32>| number.map_or(String::new(), |number| number.to_string());
            let lines = lines.into_iter().map(|(probed_by, text)| format!("{:>7}  {text}", number(probed_by)));
            return print_lines(std::iter::once(format!("<{title}>")).chain(lines));
        }
        let additions = self.additions(&code)?;
        if additions.is_empty() && self.del.is_empty() && self.list.is_none() {
            let cure = "name a function, as in `oxperf probe -x ./program main`, or give `-l` or `-d`";
            return Err(usage(Error::new("there is nothing to do").help(cure)));
        }
        if self.dry_run || !self.definition.is_empty() {
            return print_lines(additions.iter().flatten().map(ProbeDefinition::to_line));
        }
        let tracefs = Tracefs::open(&code.machine)?;
        for pattern in &self.del {
            probes::delete(pattern, &tracefs, |name| self.say(&format!("Removed event: {name}")))?;
        }
        let mut names = PlaceNames::default();
        for mut places in additions {
            probes::add(&mut places, self.force, &tracefs)?;
            self.say_added(&places, &mut names);
        }
        let Some(pattern) = &self.list else { return Ok(0) };
        let filter = NameFilter::parse(self.filter.as_deref())?;
        let probes = ProbeDefinition::matching(&tracefs, &Pattern::ignoring_case(pattern)?);
        print_lines(
            probes.iter().filter(|probe| filter.matches(&probe.name())).map(|probe| describe(probe, &mut names)),
        )
    }
}
