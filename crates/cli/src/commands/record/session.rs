//! Puts a recording together from its flags, runs it, and says how it went.

use super::{Defaults, SamplingFlags};
use crate::invocation::Invocation;
use crate::terminal::Voice;
use clap::Args;
use oxperf_analysis::Options;
use oxperf_analysis::profile::BLOCKED_EVENT;
use oxperf_base::{Error, Result};
use oxperf_capture::control::Channel;
use oxperf_capture::record::{Config, Outcome, Recording, Rotation};
use oxperf_capture::target::Target;
use oxperf_capture::workload::Command;
use oxperf_capture::{Notice, diagnosis, monotonic_time};
use oxperf_events::{CallGraph, Catalog};
use oxperf_format::attr::{AttrFlags, SampleType};
use oxperf_format::metadata::Metadata;
use oxperf_format::write::Sink;
use oxperf_rewrite::live::RewritingSink;
use oxperf_rewrite::store::{PlainSink, Settings};
use oxperf_rewrite::{Rewrite, WallClock};
use std::path::{Path, PathBuf};

#[derive(Args, Clone, Debug)]
pub struct StorageFlags {
    /// Where to write; `-` is standard output
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    pub output: PathBuf,
    /// Record waiting as well as running, each weighted by its nanoseconds
    #[arg(long, conflicts_with = "event")]
    pub wall: bool,
    /// With `--call-graph auto`, never complete a cut stack from an earlier one
    #[arg(long)]
    no_join: bool,
    /// Compress with zstd, at a level from 1 to 22
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = clap::value_parser!(i32).range(0..=22))]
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
    pub fn is_piped(&self) -> bool {
        self.output == Path::new("-")
    }
}

pub struct Session {
    pub catalog: Catalog,
    pub config: Config,
    pub command: Option<Command>,
    pub control: Option<Channel>,
    pub rotation: Rotation,
    pub largest_file: Option<u64>,
    pub voice: Voice,
    path: PathBuf,
    settings: Settings,
    options: Options,
    joins: bool,
    is_wall_clock: bool,
}

impl Session {
    /// `is_off_cpu` records waiting alone.
    pub fn new(
        sampling: &SamplingFlags,
        storage: &StorageFlags,
        defaults: Defaults,
        is_off_cpu: bool,
        invocation: &Invocation,
    ) -> Result<Self> {
        let (catalog, is_wall_clock) = (sampling.events.files.catalog()?, storage.wall || is_off_cpu);
        let switches = format!("context-switches/period=1,name={BLOCKED_EVENT}/");
        let event = if is_off_cpu { &switches } else { "cpu-clock" };
        let defaults =
            if is_wall_clock { Defaults { event, call_graph: CallGraph::AUTO, ..defaults } } else { defaults };
        let mut config = sampling.config(&defaults, &catalog, invocation)?;
        if is_wall_clock {
            if !is_off_cpu || !sampling.events.event.is_empty() {
                // What chooses among the samples of running chooses among the waits too.
                let mut waits = catalog.parse(&switches)?;
                let (running, waiting) = (config.groups[0].leader(), &mut waits[0].members[0]);
                waiting.cgroup.clone_from(&running.cgroup);
                waiting.filters =
                    if is_off_cpu { Vec::from_iter(sampling.user_filter()?) } else { running.filters.clone() };
                waiting.filters.retain(|text| oxperf_bpf::filter::is_about_task(text));
                config.groups.append(&mut waits);
            }
            (config.tracking_flags, config.fields) =
                (config.tracking_flags | AttrFlags::CONTEXT_SWITCH, config.fields | SampleType::IDENTIFIER);
        }
        let settings = Settings {
            name: if storage.is_piped() { "standard output".to_owned() } else { storage.output.display().to_string() },
            compression: storage.compression_level.filter(|level| *level > 0),
            cache: invocation.cache.clone().filter(|_| !storage.no_buildid_cache && !storage.no_buildid),
            keeps_all_files: storage.buildid_all,
            omits_build_ids: storage.no_buildid,
        };
        let mut command = sampling.target.command();
        command.iter_mut().for_each(|command| command.redirects_output = storage.is_piped());
        let mut options = crate::shared::input::ReadingFlags::default().options(invocation)?;
        // Unwinding must keep up, so it does not wait for a server.
        std::sync::Arc::get_mut(&mut options.finder).into_iter().for_each(|finder| finder.debuginfod = None);
        let (voice, path) =
            (Voice { is_quiet: storage.quiet, is_verbose: storage.verbose > 0 }, storage.output.clone());
        let (control, rotation, largest_file) = Default::default();
        Ok(Self {
            catalog,
            config,
            command,
            control,
            rotation,
            largest_file,
            voice,
            path,
            settings,
            options,
            joins: !storage.no_join,
            is_wall_clock,
        })
    }

    fn selects_waits(&self) -> bool {
        let mut specs = self.config.groups.iter().flat_map(|group| &group.members);
        let has_some_cpus =
            matches!(&self.config.target, Target::Cpus(cpus) if *cpus != self.catalog.machine.all_cpus());
        has_some_cpus
            || specs.any(|spec| spec.name == BLOCKED_EVENT && (spec.cgroup.is_some() || !spec.filters.is_empty()))
    }

    fn open_sink(&self, destination: oxperf_format::write::Destination, metadata: &Metadata) -> Result<Box<dyn Sink>> {
        let unwinds = self.config.unwinds_while_recording();
        if !unwinds && !self.is_wall_clock {
            return Ok(Box::new(PlainSink::create(destination, metadata, &self.settings)?));
        }
        let clock = WallClock {
            start: matches!(self.config.target, Target::Processes(_)).then(monotonic_time),
            is_selective: self.selects_waits(),
            ..WallClock::default()
        };
        let end = clock.end.clone();
        let on_finish = Box::new(move || end.store(monotonic_time(), std::sync::atomic::Ordering::Relaxed));
        let rewrite = Rewrite {
            unwinds,
            joins: self.joins,
            adds_build_ids: false,
            wall_clock: self.is_wall_clock.then_some(clock),
        };
        Ok(Box::new(RewritingSink::create(
            destination,
            metadata,
            &self.settings,
            rewrite,
            self.options.clone(),
            on_finish,
        )?))
    }

    pub fn run(mut self) -> Result<Outcome> {
        const MONOTONIC: i32 = 1;
        if self.is_wall_clock {
            if *self.config.clock.get_or_insert(MONOTONIC) != MONOTONIC {
                return Err(Error::new("waiting is measured on the monotonic clock").help("leave out `-k`"));
            }
            if self.config.is_controlled || self.config.schedule.starts_disabled {
                return Err(Error::new("waiting is measured for a whole run")
                    .help("leave out `-D` and `--control`, and choose a part later with `--time`"));
            }
        }
        if self.is_wall_clock && self.selects_waits() {
            diagnosis::require_kernel_activity(
                &self.catalog.machine,
                "a filter chooses waits by their samples, which are taken in the kernel",
            )?;
        }
        let (voice, control) = (self.voice, self.control.take());
        let open_sink = |destination, metadata: &Metadata| self.open_sink(destination, metadata);
        let (rotation, largest_file, path) = (self.rotation.clone(), self.largest_file, self.path.clone());
        let recording = Recording {
            config: &self.config,
            command: self.command.as_ref(),
            control,
            path,
            rotation,
            largest_file,
            open_sink: &open_sink,
        };
        let outcome = recording.run(&self.catalog, &mut |notice| voice.tell(notice))?;
        self.summarize(&outcome).into_iter().for_each(|notice| voice.tell(notice));
        Ok(outcome)
    }

    fn summarize(&self, outcome: &Outcome) -> Vec<Notice> {
        let Outcome { stored, lost, dropped, .. } = outcome;
        let mut notices: Vec<Notice> = stored.warnings.iter().cloned().map(Notice::Warning).collect();
        if outcome.lacks_kernel {
            let stacks = if self.is_wall_clock { "waiting is timed, but has no stacks, and " } else { "" };
            notices.push(Notice::Note(format!(
                "{stacks}{}",
                diagnosis::kernel_left_out(&self.catalog.machine, outcome.exit)
            )));
        }
        if *lost > 0 {
            let share = 100.0 * *lost as f64 / (lost + stored.samples) as f64;
            let cause = if outcome.rings_were_full {
                "a ring was full\nhelp: use larger rings (`-m 8M`) or a lower rate (`-F`)"
            } else {
                "the kernel was too late to take them\nhelp: use a lower rate (`-F`) or a longer period (`-c`)"
            };
            notices.push(Notice::Warning(format!("{lost} samples ({share:.1}%) were lost because {cause}")));
        }
        notices.extend(
            outcome
                .exit
                .and_then(|exit| exit.signal)
                .map(|signal| Notice::Warning(format!("the command was ended by signal {signal}"))),
        );
        let megabytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
        let dropped = if *dropped > 0 { format!(", {dropped} dropped by filters") } else { String::new() };
        let compression = stored.compression.map(|(before, after)| {
            format!(
                ", compressed (original {:.3} MB, ratio is {:.3})",
                megabytes(before),
                before as f64 / after.max(1) as f64
            )
        });
        let (size, name) =
            (megabytes(stored.bytes), oxperf_base::text::printable(&outcome.path.to_string_lossy()).into_owned());
        notices.push(Notice::Status(format!("[ perf record: Woken up {} times to write data ]", outcome.wakeups)));
        notices.push(Notice::Status(format!(
            "[ perf record: Captured and wrote {size:.3} MB {name} ({} samples{dropped}){} ]",
            stored.samples,
            compression.unwrap_or_default()
        )));
        notices
    }
}
