//! A recording from start to end.

use super::{Config, OutputFile, Sampler};
use crate::control::{self, Channel};
use crate::driver::{Driver, Happening};
use crate::workload::{self, Exit};
use crate::{Notice, Notify};
use oxperf_base::Result;
use oxperf_events::Catalog;
use oxperf_format::metadata::Metadata;
use oxperf_format::write::{Destination, Sink, Stored};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

/// How often the rings are drained, however empty. That bounds what a killed recorder loses, and lets the files of a
/// short-lived process be taken while it lives.
pub const TICK: Duration = Duration::from_millis(25);

/// When to finish a file and start the next.
#[derive(Clone, Debug, Default)]
pub struct Rotation {
    pub on_signal: bool,
    pub interval: Option<Duration>,
    pub size: Option<u64>,
    pub most_files: Option<usize>,
    /// Whether finished files get the time added to their name, as they must if there are several.
    pub stamps: bool,
}

pub struct Outcome {
    pub exit: Option<Exit>,
    pub stored: Stored,
    /// The name of the last file.
    pub path: PathBuf,
    pub lost: u64,
    pub rings_were_full: bool,
    /// By filters.
    pub dropped: u64,
    pub wakeups: u64,
    pub lacks_kernel: bool,
}

/// Starts a file of the recording.
pub type OpenSink<'a> = &'a dyn Fn(Destination, &Metadata) -> Result<Box<dyn Sink>>;

pub struct Recording<'a> {
    pub config: &'a Config,
    pub command: Option<&'a workload::Command>,
    pub control: Option<Channel>,
    pub path: PathBuf,
    pub rotation: Rotation,
    /// Stops the run when a file has grown to this.
    pub largest_file: Option<u64>,
    pub open_sink: OpenSink<'a>,
}

struct Run<'a> {
    recording: &'a Recording<'a>,
    driver: Driver,
    sampler: Sampler,
    file: OutputFile,
    sink: Box<dyn Sink>,
    buffer: Vec<u8>,
    finished_files: VecDeque<PathBuf>,
    wakeups: u64,
    was_idle: bool,
}

impl Recording<'_> {
    pub fn run(mut self, catalog: &Catalog, notify: Notify) -> Result<Outcome> {
        let mut driver = Driver::new(self.command)?;
        workload::raise_descriptor_limit();
        self.control.take().map_or(Ok(()), |channel| driver.listen(channel))?;
        let workload = driver.workload.as_ref().map(|workload| workload.pid);
        let mut sampler = Sampler::open(self.config, catalog, workload, notify)?;
        sampler.watch(&mut driver)?;
        let (file, destination) = OutputFile::create(&self.path)?;
        let sink = (self.open_sink)(destination, &sampler.metadata)?;
        let mut run = Run {
            recording: &self,
            driver,
            sampler,
            file,
            sink,
            buffer: Vec::new(),
            finished_files: VecDeque::new(),
            wakeups: 0,
            was_idle: false,
        };

        let schedule = &self.config.schedule;
        run.sampler.start(!schedule.starts_disabled, workload, &mut run.buffer);
        run.sink.write(&std::mem::take(&mut run.buffer))?;
        if schedule.starts_disabled {
            notify(control::announce_switch(false, None));
        }
        if run.sampler.starts_among_forks() {
            run.driver.repeat_switches_soon()?;
        }
        run.driver.start(schedule)?;
        run.file.publish()?;
        run.serve(notify)?;
        run.finish(notify)
    }
}

impl Run<'_> {
    fn serve(&mut self, notify: Notify) -> Result<()> {
        let Recording { config, rotation, largest_file, .. } = self.recording;
        self.driver.every(TICK)?;
        let rotation_timer = rotation.interval.map(|interval| self.driver.every(interval)).transpose()?;
        while let Some(happening) = self.driver.wait()? {
            match happening {
                Happening::Timer(timer) if Some(timer) == rotation_timer => self.rotate(notify)?,
                Happening::Timer(_) => self.drain(false)?,
                Happening::Ring { ring, has_hung_up: true } => self.sampler.watch_next(ring, &mut self.driver)?,
                Happening::Ring { .. } => self.drain(false)?,
                Happening::UserSignal if rotation.on_signal => self.rotate(notify)?,
                Happening::UserSignal => self.drain(config.overwrites)?,
                Happening::Switch { on } => _ = self.switch(on, None, notify)?,
                Happening::RepeatSwitches => self.sampler.repeat_switches(),
                Happening::CpusMayHaveChanged => self.follow_cpus(notify)?,
                Happening::Command(command) => {
                    let is_handled = self.obey(command, notify)?;
                    self.driver.answer(is_handled);
                }
                Happening::Resized | Happening::Ready(_) => {}
            }
            if rotation.size.is_some_and(|size| self.sink.size() >= size) {
                self.rotate(notify)?;
            }
            if largest_file.is_some_and(|size| self.sink.size() >= size) {
                notify(Notice::Status(format!(
                    "[ perf record: perf size limit reached ({} KB), stopping session ]",
                    self.sink.size() >> 10
                )));
                self.driver.stop();
            }
        }
        Ok(())
    }

    fn follow_cpus(&mut self, notify: Notify) -> Result<()> {
        self.buffer.clear();
        self.sampler.follow_cpus(&mut self.driver, &mut self.buffer, notify)?;
        if !self.buffer.is_empty() {
            // They are part of the next round.
            self.was_idle = false;
            self.sink.write(&self.buffer)?;
        }
        Ok(())
    }

    fn switch(&mut self, on: bool, event: Option<&str>, notify: Notify) -> Result<bool> {
        let exists = self.sampler.switch(on, event);
        self.driver.repeat_switches_soon()?;
        notify(if exists { control::announce_switch(on, event) } else { control::no_such_event(event) });
        Ok(exists)
    }

    fn obey(&mut self, command: control::Command, notify: Notify) -> Result<bool> {
        match command {
            control::Command::Switch { on, event } => return self.switch(on, event.as_deref(), notify),
            control::Command::List(listing) => {
                notify(Notice::Status(oxperf_format::naming::list_events(&self.sampler.metadata, listing)))
            }
            control::Command::Snapshot => self.drain(true)?,
            control::Command::Stop => self.driver.stop(),
            control::Command::Ping => {}
            control::Command::Unknown(text) => {
                notify(control::unknown_command(&text));
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn drain(&mut self, dumps: bool) -> Result<()> {
        self.buffer.clear();
        self.sampler.drain_trimmed(dumps, &|sample| self.sink.useful_snapshot(sample), &mut self.buffer);
        // A reader holds records back until a further round has ended, so one empty round follows the last records.
        if std::mem::replace(&mut self.was_idle, self.buffer.is_empty()) && self.was_idle {
            return Ok(());
        }
        self.wakeups += u64::from(!self.was_idle);
        // A dump holds samples from long before the last round, so such a recording has no rounds.
        if self.recording.config.overwrites {
            self.sink.write(&self.buffer)
        } else {
            self.sink.write_round(&mut self.buffer)
        }
    }

    fn rotate(&mut self, notify: Notify) -> Result<()> {
        self.drain(true)?;
        let (file, destination) = OutputFile::create(&self.recording.path)?;
        let sink = (self.recording.open_sink)(destination, &self.sampler.metadata)?;
        let stored = std::mem::replace(&mut self.sink, sink).finish()?;
        stored.warnings.into_iter().for_each(|warning| notify(Notice::Warning(warning)));
        let finished = std::mem::replace(&mut self.file, file).stamp()?;
        keep_last(&mut self.finished_files, finished, &self.recording.rotation, notify);
        self.file.publish()?;
        self.buffer.clear();
        self.sampler.describe_existing(None, &mut self.buffer);
        self.sink.write(&self.buffer)
    }

    fn finish(mut self, notify: Notify) -> Result<Outcome> {
        self.sampler.stop();
        self.drain(true)?;
        self.buffer.clear();
        let lost = self.sampler.account_for_losses(&mut self.buffer);
        let dropped = self.sampler.account_for_filters(&mut self.buffer);
        self.sampler.warn(notify);
        self.sink.write(&self.buffer)?;
        // The file is made safe first, since the workload may be slow to end.
        let stored = self.sink.finish()?;
        let mut path = self.recording.path.clone();
        if self.recording.rotation.stamps {
            path = self.file.stamp()?;
            keep_last(&mut self.finished_files, path.clone(), &self.recording.rotation, notify);
        }
        Ok(Outcome {
            exit: self.driver.finish(),
            stored,
            path,
            lost,
            rings_were_full: self.sampler.blames_rings_for(lost),
            dropped,
            wakeups: self.wakeups.max(1),
            lacks_kernel: self.sampler.lacks_kernel(),
        })
    }
}

fn keep_last(files: &mut VecDeque<PathBuf>, finished: PathBuf, rotation: &Rotation, notify: Notify) {
    notify(Notice::Status(format!("[ perf record: Dump {} ]", finished.display())));
    let Some(most) = rotation.most_files else { return };
    files.push_back(finished);
    files.drain(..files.len().saturating_sub(most)).for_each(|oldest| _ = std::fs::remove_file(oldest));
}
