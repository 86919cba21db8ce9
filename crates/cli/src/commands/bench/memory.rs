//! `bench mem`

use super::common::CommonFlags;
use crate::command::{Invocation, Run};
use crate::flags::usage;
use crate::shared::values::with_unit;
use clap::{Args, Parser};
use oxperf_base::{Error, Result};
use oxperf_bench::memory::{COPIES, FILLS, Function, MAPPINGS, Pages, Settings};
use oxperf_views::bench::Throughput;
use std::io::Write;

/// Such as `1MB` or `4k`.
fn size(text: &str) -> Result<usize> {
    #[rustfmt::skip]
    const UNITS: [(&str, u64); 10] = [
        ("", 1), ("B", 1), ("K", 1 << 10), ("KB", 1 << 10), ("M", 1 << 20), ("MB", 1 << 20),
        ("G", 1 << 30), ("GB", 1 << 30), ("T", 1 << 40), ("TB", 1 << 40),
    ];
    let bytes = with_unit(&text.to_uppercase(), &UNITS).filter(|bytes| *bytes < 1 << 56);
    bytes.map(|bytes| bytes as usize).ok_or_else(|| {
        usage(Error::at("invalid size", text, 0..text.len()).help("write a whole number with B, KB, MB, GB or TB"))
    })
}

#[derive(Args)]
struct MemoryFlags {
    #[command(flatten)]
    common: CommonFlags,
    /// The size of a buffer
    #[arg(short, long, value_name = "SIZE", default_value = "1MB")]
    size: String,
    /// The size of its pages: 4KB, 2MB or 1GB
    #[arg(short, long, value_name = "SIZE", default_value = "4KB")]
    page: String,
    /// Run only this function; `help` lists them
    #[arg(short, long, value_name = "NAME", default_value = "all")]
    function: String,
    /// How many times
    #[arg(
        short = 'l',
        long = "nr_loops",
        value_name = "N",
        default_value_t = 1,
        value_parser = clap::value_parser!(u64).range(1..)
    )]
    loops: u64,
    /// Count cycles rather than time
    #[arg(short, long)]
    cycles: bool,
}

impl MemoryFlags {
    /// `chunk` is 0 for the whole buffer.
    fn settings(&self, chunk: &str) -> Result<Settings> {
        let pages = match size(&self.page)? {
            0x1000 => Pages::Small,
            0x20_0000 => Pages::Huge,
            0x4000_0000 => Pages::Gigantic,
            _ => {
                return Err(usage(
                    Error::at("no such page", &self.page, 0..self.page.len()).help("use 4KB, 2MB or 1GB"),
                ));
            }
        };
        let buffer = size(&self.size)?;
        let chunk = size(chunk)?;
        if buffer == 0 {
            return Err(usage(Error::new("the buffer has no bytes").help("give `-s` a size such as `1MB`")));
        }
        let chunk = if chunk == 0 { buffer } else { chunk };
        Ok(Settings { size: buffer, pages, chunk, loops: self.loops, threads: 1, seed: 0, counts_cycles: self.cycles })
    }

    fn run(&self, name: &str, functions: &[Function], settings: &Settings) -> Result<u8> {
        let asked = self.function.as_str();
        let names = functions.iter().map(|function| function.name);
        if !["all", "help"].contains(&asked) && !names.clone().any(|name| name == asked) {
            let error = Error::at("unknown function", asked, 0..asked.len());
            return Err(usage(error.suggest(asked, names, "`-f help` lists them")));
        }
        self.common.run(name, |out| {
            if asked == "help" {
                writeln!(out, "Available functions:")?;
                for function in functions {
                    writeln!(out, "\t{} ... {}", function.name, function.description)?;
                }
            }
            for function in functions.iter().filter(|function| asked == "all" || asked == function.name) {
                let costs = settings.run(function)?;
                let bytes = settings.size as f64 * settings.loops as f64;
                let throughput = Throughput { bytes, costs: &costs, is_in_cycles: self.cycles };
                writeln!(out, "# function '{}' ({})", function.name, function.description)?;
                if self.common.is_simple() {
                    writeln!(out, "{:.6}", throughput.figure().0)?;
                } else {
                    writeln!(out, "# Copying {} bytes ...\n", self.size)?;
                    throughput.print(out)?;
                }
                out.flush()?;
            }
            Ok(())
        })
    }
}

/// Time ways to copy memory
#[derive(Parser)]
pub struct CopyFlags {
    #[command(flatten)]
    memory: MemoryFlags,
    /// The most for one call; 0 is the whole buffer
    #[arg(short = 'k', long, value_name = "SIZE", default_value = "0")]
    chunk: String,
}

impl Run for CopyFlags {
    fn run(self, _: &Invocation) -> Result<u8> {
        self.memory.run("mem/memcpy", COPIES, &self.memory.settings(&self.chunk)?)
    }
}

#[derive(Parser)]
#[command(about = "Time ways to fill memory")]
pub struct FillFlags {
    #[command(flatten)]
    flags: CopyFlags,
}

impl Run for FillFlags {
    fn run(self, _: &Invocation) -> Result<u8> {
        let CopyFlags { memory, chunk } = &self.flags;
        memory.run("mem/memset", FILLS, &memory.settings(chunk)?)
    }
}

/// Time the mapping of memory, and the first touch of each page
#[derive(Parser)]
pub struct MapFlags {
    #[command(flatten)]
    memory: MemoryFlags,
    /// Touch each page at a random place, from this seed
    #[arg(short, long, value_name = "N", default_value_t = 0)]
    randomize: u64,
    /// This many threads at once
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
}

impl Run for MapFlags {
    fn run(self, _: &Invocation) -> Result<u8> {
        let settings = Settings { threads: self.threads.into(), seed: self.randomize, ..self.memory.settings("0")? };
        self.memory.run("mem/mmap", MAPPINGS, &settings)
    }
}
