//! `bench`

mod futex;
mod memory;
mod sched;

use super::{COMMANDS, Entry, Invocation, Run};
use crate::flags::usage;
use crate::terminal::{self, Output};
use clap::{Args, Parser};
use oxperf_base::{Error, Result};
use oxperf_views::bench as view;
use std::ffi::OsString;
use std::io::Write;

pub use futex::{HashFlags, WakeFlags};
pub use memory::{CopyFlags, FillFlags, MapFlags};
pub use sched::{MessagingFlags, PipeFlags};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Style {
    Default,
    Simple,
}

/// perf takes these before the collection, as `-f` and `-r`: see [`move_common_flags`].
#[derive(Args, Clone, Copy)]
pub struct CommonFlags {
    /// `simple` prints bare figures; before the collection it is also -f
    #[arg(long, value_name = "STYLE", default_value = "default")]
    format: Style,
    /// How often `futex wake` runs; before the collection it is also -r
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
}

impl CommonFlags {
    fn is_simple(&self) -> bool {
        self.format == Style::Simple
    }

    /// Says which benchmark begins, before it takes its time.
    fn run(&self, name: &str, benchmark: impl FnOnce(&mut Output) -> Result<()>) -> Result<u8> {
        terminal::print(|out| {
            if !self.is_simple() {
                writeln!(out, "# Running '{name}' benchmark:")?;
                out.flush()?;
            }
            benchmark(out)
        })
    }
}

/// Turns `bench -f simple mem memcpy -f all` into `bench mem memcpy --format=simple -f all`.
pub fn move_common_flags(words: &mut Vec<OsString>) {
    let mut common = Vec::new();
    while let Some(word) = words.get(1).and_then(|word| word.to_str()).map(str::to_owned) {
        let spellings = [("--format", "--format"), ("--repeat", "--repeat"), ("-f", "--format"), ("-r", "--repeat")];
        let Some((value, long)) = spellings.iter().find_map(|(start, long)| Some((word.strip_prefix(start)?, long)))
        else {
            break;
        };
        words.remove(1);
        common.push(OsString::from(match value.trim_start_matches('=') {
            "" if words.len() > 1 => format!("{long}={}", words.remove(1).to_string_lossy()),
            value => format!("{long}={value}"),
        }));
    }
    let place = super::find(words).map_or(1, |entry| entry.name.split(' ').count());
    words.splice(place..place, common);
}

/// List the benchmarks, or run all of them or of a collection
#[derive(Parser)]
pub struct Flags {
    #[command(flatten)]
    common: CommonFlags,
    /// `all`, a collection, or a collection and `all`
    #[arg(trailing_var_arg = true, value_name = "WORD")]
    words: Vec<String>,
}

/// The benchmarks of a collection, or for "" of all.
fn benchmarks(collection: &str) -> Vec<&'static Entry> {
    let prefix = format!("bench {collection}");
    let prefix = format!("{} ", prefix.trim_end());
    COMMANDS.iter().filter(|entry| entry.name.starts_with(&prefix)).collect()
}

impl Flags {
    fn run_all(&self, entries: &[&Entry]) -> Result<u8> {
        let format = if self.common.is_simple() { "simple" } else { "default" };
        for entry in entries {
            let common = [format!("--format={format}"), format!("--repeat={}", self.common.repeat)];
            super::dispatch(entry.name.split(' ').map(str::to_owned).chain(common).map(OsString::from).collect())?;
            terminal::print(|out| Ok(writeln!(out)?))?;
        }
        Ok(0)
    }
}

fn list(entries: &[&Entry]) -> Result<u8> {
    terminal::print(|out| {
        for entry in entries {
            writeln!(out, "  {:<21} {}", entry.name, entry.command().get_about().unwrap_or_default())?;
        }
        Ok(())
    })
}

impl Run for Flags {
    fn run(self, _: &Invocation) -> Result<u8> {
        match &self.words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => list(&benchmarks("")),
            ["all"] => self.run_all(&benchmarks("")),
            [collection] if !benchmarks(collection).is_empty() => list(&benchmarks(collection)),
            [collection, "all"] if !benchmarks(collection).is_empty() => self.run_all(&benchmarks(collection)),
            words => {
                let name = format!("bench {}", words[..words.len().min(2)].join(" "));
                let known: Vec<&str> = benchmarks("").iter().map(|entry| entry.name).collect();
                let error = Error::new(format!("oxperf has no `{name}`"));
                Err(usage(error.suggest(&name, known, "`oxperf bench` lists the benchmarks")))
            }
        }
    }
}

/// Time a system call that does next to nothing
#[derive(Parser)]
pub struct SyscallFlags {
    #[command(flatten)]
    common: CommonFlags,
    /// How many calls
    #[arg(short, long = "loop", value_name = "N", default_value_t = 10_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    loops: u64,
}

impl Run for SyscallFlags {
    fn run(self, _: &Invocation) -> Result<u8> {
        self.common.run("syscall/basic", |out| {
            let time = oxperf_bench::system_calls(self.loops);
            if self.common.is_simple() {
                return Ok(writeln!(out, "{}", view::seconds(time))?);
            }
            writeln!(out, "# Executed {} getppid() calls", self.loops)?;
            Ok(view::print_operations(self.loops, time, out)?)
        })
    }
}
