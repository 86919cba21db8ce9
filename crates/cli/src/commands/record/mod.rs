//! `record`

mod contents;
mod heap;
mod preset;
mod priority;
mod sampling;
mod storage;

pub use contents::ExtraRecordFlags;
pub use oxperf_runner::sample::SamplingDefaults;
pub use preset::{Preset, PresetFlags};
pub use priority::PriorityFlag;
pub use sampling::SamplingFlags;
pub use storage::StorageFlags;

use crate::command::{Invocation, Run};
use crate::shared::target::ControlFlags;
use crate::shared::values;
use crate::terminal;
use clap::Parser;
use oxperf_base::{Error, Machine, Result, parse_size};
use oxperf_runner::Launch;
use oxperf_runner::sample::SamplingRequest;
use oxperf_runner::sample::record::{RecordRun, RecordSettings, Rotation};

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
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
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
    /// Start a new file whenever one of these events occurs; they are not recorded
    #[arg(long, value_name = "EVENTS")]
    switch_output_event: Vec<String>,
    /// Keep oxperf's own doings out of the tracepoints of the last -e
    #[arg(long)]
    exclude_perf: bool,
    /// Sample only the threads that the target has, and none that they start
    #[arg(long, conflicts_with = "descendants")]
    per_thread: bool,
    /// Make the recording a folder, with a copy of the kernel's code and names
    #[arg(long, conflicts_with_all = ["switch_output", "switch_output_event", "timestamp_filename"])]
    kcore: bool,
    #[command(flatten)]
    priority: PriorityFlag,
    /// Check the flags, and do nothing
    #[arg(long)]
    dry_run: bool,
}

/// Whether `path` is a regular file, or will be one.
pub fn is_regular_file(settings: &RecordSettings) -> bool {
    !settings.is_piped() && (settings.path.is_file() || !settings.path.exists())
}

fn parse_rotation(list: &str) -> Result<Rotation> {
    let mut rotation = Rotation::default();
    for when in list.split(',') {
        if when == "signal" {
            rotation.on_signal = true;
        } else if let Some(interval) = values::duration(when) {
            rotation.interval = Some(interval);
        } else if let Ok(size @ 1..) = parse_size(when)
            // As in perf, `m` is minutes here.
            && when.ends_with(|unit: char| unit.is_alphabetic() && unit != 'm')
        {
            rotation.size = Some(size);
        } else {
            return Err(Error::at("invalid moment to switch files", when, 0..when.len())
                .help("write `signal`, a size such as `100M`, or a time such as `30s`"));
        }
    }
    Ok(rotation)
}

impl Run for Flags {
    const REFUSED: &'static str = "S|snapshot aux-sample bpf-event synth";
    const INERT: &'static str = "affinity= aio=? debuginfod=? mmap-flush= no-bpf-event no-buffering \
        num-thread-synthesize= proc-map-timeout= tail-synthesize threads=? timestamp-boundary vmlinux=";

    fn run(self, invocation: &Invocation) -> Result<u8> {
        self.record(SamplingDefaults::default(), invocation)
    }
}

impl Flags {
    fn request<'a>(
        &self,
        defaults: SamplingDefaults<'a>,
        machine: &Machine,
        invocation: &Invocation,
    ) -> Result<SamplingRequest<'a>> {
        let mut request = self.sampling.request(defaults, machine, invocation)?;
        self.contents.add_to(&mut request.contents)?;
        self.storage.ask_for_waits(self.off_cpu, &mut request)?;
        request.schedule = self.control.schedule()?;
        request.overwrites = self.overwrite;
        if self.per_thread && request.target.is_cpus() {
            log::warn!("`--per-thread` does nothing where whole CPUs are sampled");
        }
        request.inherits &= !self.per_thread;
        self.storage.ask_for_heap(&mut request)?;
        match request.heap {
            Some(_) if self.switch_output.is_some() || !self.switch_output_event.is_empty() => {
                Err(heap::refuse("`--switch-output`"))
            }
            Some(_) if self.control.control.is_some() => Err(heap::refuse("`--control`")),
            _ => Ok(request),
        }
    }

    fn settings(&self, invocation: &Invocation) -> Result<RecordSettings> {
        let mut settings = self.storage.settings(invocation);
        if let Some(list) = &self.switch_output {
            settings.rotation = parse_rotation(list)?;
        }
        if !self.switch_output_event.is_empty() {
            settings.rotation.events = Some(self.switch_output_event.join(","));
            settings.rotation.on_signal = true;
        }
        if self.switch_max_files.is_some() && !settings.rotation.is_possible() {
            let error = Error::new("`--switch-max-files` needs more than one file").help("add `--switch-output`");
            return Err(crate::flags::usage(error));
        }
        settings.copies_kernel = self.kcore;
        settings.rotation.most_files = self.switch_max_files.map(|most| most as usize);
        settings.outlives_reader = self.sampling.target.has_command();
        settings.adds_time_to_name = self.timestamp_filename;
        settings.largest_file = self.max_size.as_deref().map(parse_size).transpose()?;
        let replaces_folder = !settings.renames_files() && settings.path.join("data").is_file();
        if (settings.renames_files() || self.kcore) && !is_regular_file(&settings) && !replaces_folder {
            return Err(Error::new("only a regular file can be switched, renamed or made a folder")
                .help("name one with `-o FILE`"));
        }
        Ok(settings)
    }

    /// Runs `record`, or a command that is `record` with other defaults.
    fn record(self, defaults: SamplingDefaults, invocation: &Invocation) -> Result<u8> {
        if let Some(action) = &self.setup_filter {
            oxperf_capture::bpf::share_filters(&Machine::running(), action == "pin")?;
            return Ok(0);
        }
        let host = self.sampling.events.files.host()?;
        let plan = self.request(defaults, host.machine(), invocation)?.plan(&host.catalog)?;
        let settings = self.settings(invocation)?;
        if self.dry_run {
            return Ok(0);
        }
        let mut command = self.sampling.target.command();
        if let Some(command) = &mut command {
            command.redirects_output = settings.is_piped();
        }
        self.priority.apply()?;
        let launch = Launch { control: self.control.channel()?, ..Launch::new(command) };
        let notify = &mut terminal::notice_printer(self.storage.quiet);
        Ok(RecordRun::start(plan, settings, &host, launch, notify)?.complete(notify)?.exit_code())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn files_are_switched_by_signal_time_and_size() {
        let rotation = parse_rotation("signal,100m,1.5G").unwrap();
        assert!(rotation.on_signal);
        assert_eq!((rotation.interval, rotation.size), (Some(Duration::from_secs(6000)), Some(3 << 29)));
        for list in ["100", "0K", "1.5m", "0s", "signal,"] {
            assert!(parse_rotation(list).is_err(), "{list}");
        }
    }
}
