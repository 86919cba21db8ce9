//! `record`

mod contents;
mod sampling;
mod session;

pub use sampling::{Defaults, SamplingFlags};
pub use session::{Session, StorageFlags};

use super::{Invocation, Run};
use crate::shared::target::ControlFlags;
use crate::shared::values;
use clap::Parser;
use oxperf_base::{Error, Result};
use oxperf_capture::record::Rotation;

/// Sample a command, a process or the machine into perf.data
#[derive(Parser, Debug)]
pub struct Flags {
    #[command(flatten)]
    pub sampling: SamplingFlags,
    #[command(flatten)]
    storage: StorageFlags,
    #[command(flatten)]
    contents: contents::ContentFlags,
    #[command(flatten)]
    control: ControlFlags,
    /// Record only the time that threads spend off their CPU
    #[arg(long, conflicts_with_all = ["wall", "overwrite"])]
    off_cpu: bool,
    /// Keep only the latest samples, and write them on SIGUSR2 and at the end
    #[arg(long, conflicts_with = "wall")]
    overwrite: bool,
    /// Start a new file on `signal` (SIGUSR2), at a size such as 100M, or after a time such as 30s
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true, default_missing_value = "signal")]
    switch_output: Option<String>,
    /// Keep only the last N files
    #[arg(long, value_name = "N", requires = "switch_output", value_parser = clap::value_parser!(u32).range(1..))]
    switch_max_files: Option<u32>,
    /// Add the time to the file's name
    #[arg(long)]
    timestamp_filename: bool,
    /// Stop when the file has this size
    #[arg(long, value_name = "SIZE")]
    max_size: Option<String>,
    /// As root: let other users filter their samples, or take that back
    #[arg(long, value_name = "ACTION", value_parser = ["pin", "unpin"], conflicts_with = "dry_run")]
    setup_filter: Option<String>,
    /// Record no descriptions of BPF programs, which oxperf never does
    #[arg(long)]
    no_bpf_event: bool,
    /// Put build ids into the records of mappings, which oxperf always does
    #[arg(long)]
    buildid_mmap: bool,
    /// Check the flags, and do nothing
    #[arg(long)]
    dry_run: bool,
}

impl Flags {
    fn rotation(&self) -> Result<Rotation> {
        let stamps = self.timestamp_filename || self.switch_output.is_some();
        let mut rotation =
            Rotation { stamps, most_files: self.switch_max_files.map(|most| most as usize), ..Rotation::default() };
        for when in self.switch_output.iter().flat_map(|list| list.split(',')) {
            match (when, values::duration(when), values::size(when)) {
                ("signal", ..) => rotation.on_signal = true,
                (_, Some(interval), _) => rotation.interval = Some(interval),
                (_, _, Ok(size @ 1..)) if when.ends_with(char::is_alphabetic) => rotation.size = Some(size),
                _ => {
                    return Err(Error::at("invalid moment to switch files", when, 0..when.len())
                        .help("write `signal`, a size such as `100M`, or a time such as `30s`"));
                }
            }
        }
        if stamps && self.storage.output.exists() && !self.storage.output.is_file() || stamps && self.storage.is_piped()
        {
            return Err(Error::new("only a regular file can be switched or renamed").help("name one with `-o FILE`"));
        }
        Ok(rotation)
    }
}

impl Run for Flags {
    const REFUSED: &'static str = "I|intr-regs n|no-samples r|realtime S|snapshot s|stat affinity aio aux-sample bpf-event no-buildid-mmap data-mmap \
        debuginfod exclude-perf kcore mmap-flush no-buffering num-thread-synthesize off-cpu-thresh per-thread proc-map-timeout \
        running-time sample-mem-info switch-output-event synth tail-synthesize threads timestamp-boundary user-regs vmlinux";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        self.record(Defaults::default(), invocation)
    }
}

impl Flags {
    pub fn record(self, defaults: Defaults, invocation: &Invocation) -> Result<u8> {
        if let Some(action) = &self.setup_filter {
            return oxperf_capture::bpf::share_filters(&oxperf_base::Machine::running(), action == "pin").map(|()| 0);
        }
        let mut session = Session::new(&self.sampling, &self.storage, defaults, self.off_cpu, invocation)?;
        self.contents.apply(&mut session.config)?;
        (session.config.schedule, session.config.is_controlled) =
            (self.control.schedule()?, self.control.control.is_some());
        session.config.overwrites = self.overwrite;
        (session.rotation, session.largest_file) =
            (self.rotation()?, self.max_size.as_deref().map(values::size).transpose()?);
        if self.dry_run {
            return Ok(0);
        }
        session.control = self.control.channel()?;
        session.run().map(|outcome| outcome.exit.map_or(0, |exit| exit.code))
    }
}
