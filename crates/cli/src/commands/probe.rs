//! `probe`

use crate::command::{Invocation, Run};
use crate::flags::usage;
use crate::terminal;
use clap::Parser;
use oxperf_base::text::printable;
use oxperf_base::{Error, Machine, Pattern, Result};
use oxperf_capture::probes::ProbeDefinition;
use oxperf_events::tracefs::Tracefs;
use oxperf_runner::probes::{self, ProbedCode};
use std::io::Write;
use std::path::PathBuf;

/// Add, list and delete probes in the kernel and in programs
#[derive(Parser)]
pub struct Flags {
    /// [[GROUP:]EVENT=]PLACE[%return] [NAME=%REGISTER[:TYPE]...]; a place is FUNCTION[+OFFSET], FILE:LINE or sdt_PROVIDER:MARKER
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
    #[arg(short = 'F', long, value_name = "PATTERN", num_args = 0..=1, default_missing_value = "*", conflicts_with_all = ["words", "add", "del", "list", "vmlinux"])]
    funcs: Option<String>,
    /// Probe this program or library, not the kernel
    #[arg(short = 'x', long, value_name = "FILE")]
    exec: Option<PathBuf>,
    /// Take the kernel's lines from this image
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

fn describe(probe: &ProbeDefinition) -> String {
    let mut place = probes::describe_place(probe);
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
        match &self.exec {
            Some(path) => ProbedCode::Program(path.clone()),
            None => ProbedCode::Kernel { image: self.vmlinux.clone() },
        }
    }

    /// The places of each event that is to be added.
    fn additions(&self, machine: &Machine) -> Result<Vec<Vec<ProbeDefinition>>> {
        let mut texts = self.add.clone();
        if !self.words.is_empty() {
            texts.push(self.words.join(" "));
        }
        texts.iter().map(|text| self.code().resolve(text, machine)).collect()
    }

    fn say_added(&self, places: &[ProbeDefinition]) {
        let lines = places.iter().map(describe).collect::<Vec<_>>().join("\n");
        let name = places[0].name();
        self.say(&format!("Added new event:\n{lines}\n\nRecord it with:\n\n\toxperf record -e {name} -a sleep 1\n"));
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "D|definition L|line m|module s|source V|vars bootconfig cache demangle demangle-kernel externs filter max-probes \
        no-inlines range symfs target-ns";

    fn run(self, _: &Invocation) -> Result<u8> {
        let machine = Machine::running();
        if let Some(pattern) = &self.funcs {
            return print_lines(self.code().places(&Pattern::ignoring_case(pattern)?, &machine)?);
        }
        let additions = self.additions(&machine)?;
        if additions.is_empty() && self.del.is_empty() && self.list.is_none() {
            let cure = "name a function, as in `oxperf probe -x ./program main`, or give `-l` or `-d`";
            return Err(usage(Error::new("there is nothing to do").help(cure)));
        }
        if self.dry_run {
            return print_lines(additions.iter().flatten().map(ProbeDefinition::to_line));
        }
        let tracefs = Tracefs::open(&machine)?;
        for pattern in &self.del {
            probes::delete(pattern, &tracefs, |name| self.say(&format!("Removed event: {name}")))?;
        }
        for mut places in additions {
            probes::add(&mut places, self.force, &tracefs)?;
            self.say_added(&places);
        }
        let Some(pattern) = &self.list else { return Ok(0) };
        print_lines(ProbeDefinition::matching(&tracefs, &Pattern::ignoring_case(pattern)?).iter().map(describe))
    }
}
