//! `bench`

mod common;
mod futex;
mod memory;
mod sched;

use crate::command::{Commands, Entry, Invocation, Run};
use crate::flags::usage;
use crate::terminal;
use clap::Parser;
use common::CommonFlags;
use oxperf_base::{Error, Result};
use oxperf_views::bench as view;
use std::ffi::OsString;
use std::io::Write;

pub use common::move_common_flags;
pub use futex::{HashFlags, WakeFlags};
pub use memory::{CopyFlags, FillFlags, MapFlags};
pub use sched::{MessagingFlags, PipeFlags};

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
fn benchmarks(commands: Commands, collection: &str) -> Vec<&'static Entry> {
    let prefix = format!("bench {collection}");
    let prefix = format!("{} ", prefix.trim_end());
    commands.entries.iter().filter(|entry| entry.name.starts_with(&prefix)).collect()
}

impl Flags {
    fn run_all(&self, entries: &[&Entry], invocation: &Invocation) -> Result<u8> {
        let format = if self.common.is_simple() { "simple" } else { "default" };
        for entry in entries {
            let common = [format!("--format={format}"), format!("--repeat={}", self.common.repeat)];
            entry.run(common.map(OsString::from).into(), invocation.commands, || Ok(None))?;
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
    fn run(self, invocation: &Invocation) -> Result<u8> {
        let benchmarks = |collection| benchmarks(invocation.commands, collection);
        match &self.words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => list(&benchmarks("")),
            ["all"] => self.run_all(&benchmarks(""), invocation),
            [collection] if !benchmarks(collection).is_empty() => list(&benchmarks(collection)),
            [collection, "all"] if !benchmarks(collection).is_empty() => {
                self.run_all(&benchmarks(collection), invocation)
            }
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
    #[arg(
        short,
        long = "loop",
        value_name = "N",
        default_value_t = 10_000_000,
        value_parser = clap::value_parser!(u64).range(1..)
    )]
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
