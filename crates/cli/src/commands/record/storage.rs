//! The flags that say where and how a recording is stored, which `record` and `profile` share.

use crate::command::Invocation;
use clap::Args;
use oxperf_base::{Error, Result};
use oxperf_runner::sample::record::RecordSettings;
use oxperf_runner::sample::{SamplingRequest, WaitOptions, Waits};
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args, Clone, Debug)]
pub struct StorageFlags {
    /// Where to write; `-` is standard output
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub output: PathBuf,
    /// Record waiting as well as running, each weighted by its nanoseconds
    #[arg(long, conflicts_with = "event")]
    pub wall: bool,
    /// Record who allocates, holds the peak and leaks, sampling every BYTES on average; 1 records all [default: 512K]
    #[arg(long, value_name = "BYTES", num_args = 0..=1, require_equals = true, default_missing_value = "512K")]
    heap: Option<String>,
    /// Also record other processes and interrupts, when they end a wait; this observes the whole machine
    #[arg(long)]
    all_wakers: bool,
    /// Store waits of less than this many milliseconds as sums; 0 takes the stack of every wait, at any cost
    #[arg(long, value_name = "MS")]
    off_cpu_thresh: Option<u32>,
    /// With `--call-graph auto`, never complete a cut stack from an earlier one
    #[arg(long)]
    no_join: bool,
    /// Compress with zstd, at a level from 1 to 22
    #[arg(
        short = 'z',
        long,
        value_name = "LEVEL",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "1",
        value_parser = clap::value_parser!(i32).range(0..=22)
    )]
    compression_level: Option<i32>,
    /// Keep no copies of the sampled files
    #[arg(short = 'N', long)]
    no_buildid_cache: bool,
    /// Leave out the table of build ids, and keep no copies
    #[arg(short = 'B', long)]
    no_buildid: bool,
    /// Note and copy every mapped file, sampled or not
    #[arg(long)]
    buildid_all: bool,
    /// Print no messages but errors
    #[arg(short, long)]
    pub quiet: bool,
    /// Show the attributes, the rings and how filters work
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
}

impl StorageFlags {
    /// `is_off_cpu` asks for the waits alone.
    pub fn ask_for_waits(&self, is_off_cpu: bool, request: &mut SamplingRequest) -> Result<()> {
        request.waits = match (is_off_cpu, self.wall) {
            (true, _) => Waits::Alone,
            (false, true) => Waits::BesideRunning,
            (false, false) if self.all_wakers || self.off_cpu_thresh.is_some() => {
                let flag = if self.all_wakers { "--all-wakers" } else { "--off-cpu-thresh" };
                let error = Error::new(format!("`{flag}` is about waits, and none are recorded")).help("add `--wall`");
                return Err(crate::flags::usage(error));
            }
            (false, false) => Waits::Ignored,
        };
        let threshold = self.off_cpu_thresh.map(|milliseconds| Duration::from_millis(milliseconds.into()));
        request.wait_options = WaitOptions { threshold, all_wakers: self.all_wakers };
        Ok(())
    }

    /// It comes last, since it refuses much of what other flags ask for.
    pub fn ask_for_heap(&self, request: &mut SamplingRequest) -> Result<()> {
        self.heap.as_deref().map_or(Ok(()), |interval| super::heap::ask_for(interval, request))
    }

    pub fn settings(&self, invocation: &Invocation) -> RecordSettings {
        RecordSettings {
            compression: self.compression_level.filter(|level| *level > 0),
            keeps_copies: !self.no_buildid_cache && !self.no_buildid,
            keeps_all_files: self.buildid_all,
            omits_build_ids: self.no_buildid,
            joins_stacks: !self.no_join,
            ..RecordSettings::new(self.output.clone(), invocation.cache.clone())
        }
    }
}
