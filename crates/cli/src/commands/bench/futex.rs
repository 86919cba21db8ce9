//! `bench futex`

use super::common::CommonFlags;
use crate::command::{Invocation, Run};
use crate::output::Output;
use clap::{Args, Parser};
use oxperf_base::Result;
use oxperf_bench::futex::{self, Settings};
use oxperf_views::bench::{mean_and_spread, print_futex_table};
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::{Duration, Instant};

#[derive(Args)]
struct FutexFlags {
    #[command(flatten)]
    common: CommonFlags,
    /// How many threads; 0 is one for each CPU
    #[arg(short, long, value_name = "N", default_value_t = 0)]
    threads: u16,
    /// Use futexes that processes could share
    #[arg(short = 'S', long)]
    shared: bool,
    /// Print only the summary
    #[arg(short, long)]
    silent: bool,
    /// Lock all our memory
    #[arg(short, long)]
    mlockall: bool,
    /// The size of the process's own table of futexes; 0 is the kernel's one table
    #[arg(short, long, value_name = "N")]
    buckets: Option<u32>,
}

impl FutexFlags {
    fn kind(&self) -> &'static str {
        if self.shared { "shared" } else { "private" }
    }

    fn run(&self, name: &str, benchmark: impl FnOnce(&Settings, &mut Output) -> Result<()>) -> Result<u8> {
        let threads = if self.threads == 0 { futex::allowed_cpus().len().max(1) } else { self.threads.into() };
        let settings = Settings { threads, is_shared: self.shared, locks_memory: self.mlockall, buckets: self.buckets };
        settings.prepare()?;
        self.common.run(name, |out| {
            write!(out, "Run summary [PID {}]: ", std::process::id())?;
            benchmark(&settings, out)?;
            Ok(print_futex_table(futex::buckets(), self.buckets.is_some(), out)?)
        })
    }
}

/// Count look-ups in the kernel's table of futexes
#[derive(Parser)]
pub struct HashFlags {
    #[command(flatten)]
    futex: FutexFlags,
    /// How many futexes each thread has
    #[arg(
        short,
        long,
        value_name = "N",
        default_value_t = 1024,
        value_parser = clap::value_parser!(u32).range(1..=1 << 24)
    )]
    futexes: u32,
    /// For how many seconds
    #[arg(short, long, value_name = "N", default_value_t = 10)]
    runtime: u32,
}

impl Run for HashFlags {
    fn run(self, _: &Invocation) -> Result<u8> {
        let Self { futexes, runtime: seconds, .. } = self;
        let kind = self.futex.kind();
        self.futex.run("futex/hash", |settings, out| {
            writeln!(
                out,
                "{} threads, each operating on {futexes} [{kind}] futexes for {seconds} secs.\n",
                settings.threads
            )?;
            out.flush()?;
            let start = Instant::now();
            let threads = settings.hash(futexes as usize, Duration::from_secs(seconds.into()))?;
            if !self.futex.silent {
                for (number, thread) in threads.iter().enumerate() {
                    let addresses = format!("{:#x} ... {:#x}", thread.addresses.start(), thread.addresses.end());
                    let rate = thread.per_second as u64;
                    writeln!(out, "[thread {number:2}] futexes: {addresses} [ {rate} ops/sec ]")?;
                }
                writeln!(out)?;
            }
            let (mean, spread) = mean_and_spread(&threads.iter().map(|thread| thread.per_second).collect::<Vec<_>>());
            let total = start.elapsed().as_secs();
            Ok(writeln!(out, "Averaged {} operations/sec (+- {spread:.2}%), total secs = {total}", mean as u64)?)
        })
    }
}

/// Time the waking of threads that wait on one futex
#[derive(Parser)]
pub struct WakeFlags {
    #[command(flatten)]
    futex: FutexFlags,
    /// How many to wake with one call
    #[arg(
        short = 'w',
        long,
        value_name = "N",
        default_value_t = 1,
        value_parser = clap::value_parser!(u32).range(1..=i32::MAX as i64)
    )]
    nwakes: u32,
}

impl Run for WakeFlags {
    fn run(self, _: &Invocation) -> Result<u8> {
        let word = Arc::new(AtomicU32::new(0));
        let kind = self.futex.kind();
        let at_once = self.nwakes;
        self.futex.run("futex/wake", |settings, out| {
            let threads = settings.threads;
            let mut milliseconds = Vec::new();
            writeln!(
                out,
                "blocking on {threads} threads (at [{kind}] futex {word:p}), waking up {at_once} at a time.\n"
            )?;
            for run in 1..=self.futex.common.repeat {
                out.flush()?;
                let time = 1e3 * settings.wake(&word, at_once)?.as_secs_f64();
                milliseconds.push(time);
                if !self.futex.silent {
                    writeln!(out, "[Run {run}]: Wokeup {threads} of {threads} threads in {time:.4} ms")?;
                }
            }
            let (mean, spread) = mean_and_spread(&milliseconds);
            Ok(writeln!(out, "Wokeup {threads} of {threads} threads in {mean:.4} ms (+-{spread:.2}%)")?)
        })
    }
}
