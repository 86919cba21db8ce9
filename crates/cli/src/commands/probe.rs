//! `probe`

use super::{Invocation, Run};
use crate::terminal;
use clap::Parser;
use oxperf_base::text::printable;
use oxperf_base::{Error, Machine, Pattern, Result};
use oxperf_capture::probes::Probe;
use oxperf_events::tracefs::Tracefs;
use oxperf_runner::probe_points::Program;
use oxperf_runner::probe_request::{Located, Request};
use oxperf_symbols::kernel::Kallsyms;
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
}

fn kernel_symbols() -> oxperf_symbols::SymbolTable {
    Kallsyms::open("/proc/kallsyms".as_ref()).map(Kallsyms::into_table).unwrap_or_default()
}

fn describe(probe: &Probe) -> String {
    let (suffix, arguments) = (
        if probe.is_return { "%return" } else { "" },
        if probe.arguments.is_empty() { String::new() } else { format!(" with {}", probe.arguments) },
    );
    let place = match probe.in_program() {
        Some((path, offset)) => {
            let point = Program::open(path.as_ref()).ok().and_then(|program| program.point_at(offset));
            format!(
                "{}{suffix} in {path}",
                point
                    .map_or(format!("{offset:#x}"), |point| format!("{}+{}", point.function, point.function_offset))
                    .trim_end_matches("+0")
            )
        }
        None => format!("{}{suffix}", probe.place.trim_end_matches("+0")),
    };
    printable(&format!("  {:<20} (on {place}{arguments})", probe.name())).into_owned()
}

impl Flags {
    fn say(&self, text: &str) {
        (!self.quiet).then(|| terminal::status(text));
    }

    fn functions(&self) -> Result<Vec<String>> {
        let Some(path) = &self.exec else { return Ok(kernel_symbols().iter().map(|symbol| symbol.name).collect()) };
        let program = Program::open(path)?;
        Ok(program
            .function_names()
            .into_iter()
            .chain(program.markers().iter().map(|marker| format!("sdt_{}:{}", marker.provider, marker.name)))
            .collect())
    }

    /// One for each place. All have one name, and so are one event.
    fn resolve(&self, text: &str) -> Result<Vec<Probe>> {
        let request = Request::parse(text)?;
        let Located { group, event, places } = match &self.exec {
            Some(path) => request.in_program(path)?,
            None => request.in_kernel(&kernel_symbols(), self.vmlinux.as_deref())?,
        };
        Ok(places
            .into_iter()
            .map(|place| Probe {
                group: group.clone(),
                event: event.clone(),
                is_return: request.is_return,
                place,
                arguments: request.arguments.clone(),
            })
            .collect())
    }

    fn add(&self, mut probes: Vec<Probe>, tracefs: &Tracefs) -> Result<()> {
        let (event, first) = (probes[0].free_name(tracefs), probes[0].clone());
        if event != first.event && !self.force {
            return Err(Error::new(format!("the probe {} exists", first.name()))
                .help("delete it with `-d`, name this one with `NAME=`, or add `-f`"));
        }
        probes.iter_mut().for_each(|probe| probe.event = event.clone());
        probes.iter().try_for_each(|probe| probe.add(tracefs)).inspect_err(|_| _ = probes[0].delete(tracefs))?;
        let lines: Vec<String> = probes.iter().map(describe).collect();
        self.say(&format!(
            "Added new event:\n{}\n\nRecord it with:\n\n\toxperf record -e {} -a sleep 1\n",
            lines.join("\n"),
            probes[0].name()
        ));
        Ok(())
    }

    fn delete(&self, pattern: &str, tracefs: &Tracefs) -> Result<()> {
        let mut probes = Probe::matching(tracefs, &Pattern::ignoring_case(pattern)?);
        probes.dedup_by_key(|probe| probe.name());
        if probes.is_empty() {
            return Err(Error::new(format!("no probe matches `{pattern}`")).help("`oxperf probe -l` lists them"));
        }
        probes
            .iter()
            .try_for_each(|probe| probe.delete(tracefs).map(|()| self.say(&format!("Removed event: {}", probe.name()))))
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "D|definition L|line m|module s|source V|vars v|verbose bootconfig cache demangle demangle-kernel externs filter max-probes \
        no-inlines range symfs target-ns";

    fn run(self, _: &Invocation) -> Result<u8> {
        let print = |lines: Vec<String>| {
            terminal::print(|out| Ok(lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?))
        };
        if let Some(pattern) = &self.funcs {
            let pattern = Pattern::ignoring_case(pattern)?;
            return print(self.functions()?.into_iter().filter(|name| pattern.matches(name)).collect());
        }
        let texts = self.add.iter().cloned().chain((!self.words.is_empty()).then(|| self.words.join(" ")));
        let added = texts.map(|text| self.resolve(&text)).collect::<Result<Vec<_>>>()?;
        if added.is_empty() && self.del.is_empty() && self.list.is_none() {
            return Err(crate::flags::usage(
                Error::new("there is nothing to do")
                    .help("name a function, as in `oxperf probe -x ./program main`, or give `-l` or `-d`"),
            ));
        }
        if self.dry_run {
            return print(added.iter().flatten().map(Probe::definition).collect());
        }
        let tracefs = Tracefs::open(&Machine::running())?;
        self.del.iter().try_for_each(|pattern| self.delete(pattern, &tracefs))?;
        added.into_iter().try_for_each(|probes| self.add(probes, &tracefs))?;
        let Some(pattern) = &self.list else { return Ok(0) };
        print(Probe::matching(&tracefs, &Pattern::ignoring_case(pattern)?).iter().map(describe).collect())
    }
}
