//! The sink that stores records, and starts a new file when it is time.

use super::activity::ActivityWatch;
use super::open_file::{FileRecipe, OpenFile};
use super::series::{FileSeries, NamedFile};
use super::summary::RecordOutcome;
use super::trigger::Trigger;
use crate::sample::drain::{OpenEvents, Sink};
use oxperf_analysis::engine::Yield;
use oxperf_base::{Diagnostic, Ledger, Result};
use oxperf_capture::wait::{Driver, TimerId, Wakeup};
use oxperf_capture::{Notice, Notify};
use oxperf_format::activity::Activity;
use oxperf_format::heap::HeapClosing;
use oxperf_format::metadata::Metadata;
use oxperf_format::sample::Sample;
use oxperf_rewrite::{OutputFile, outliving_reader};
use std::ops::ControlFlow;

/// Each file that is not yet whole may hold a backlog, so past this many a rotation is put off.
const MOST_UNFINISHED_FILES: usize = 4;
/// Enough for the seconds that reading a large program's tables can take, and far below where samples are shortened.
const PATIENT_BACKLOG: usize = 32 << 20;

/// Writes one file after another, and keeps the account of all.
pub struct FileSink {
    /// For a run of one file that sees all of its target.
    pub watch: Option<ActivityWatch>,
    /// Asks for a new file.
    pub trigger: Option<Trigger>,
    recipe: FileRecipe,
    file: OpenFile,
    series: FileSeries,
    rotation_timer: Option<TimerId>,
    /// Whether the timer or a signal has asked for a new file.
    is_rotation_due: bool,
    /// Whether nothing has been written since the end of a round that was empty itself.
    is_idle: bool,
    outcome: RecordOutcome,
}

impl FileSink {
    /// The first file is a draft until [`Self::begin`].
    pub fn create(recipe: FileRecipe, metadata: &Metadata) -> Result<Self> {
        let (output, destination) = OutputFile::create(&recipe.settings.path)?;
        let destination = if recipe.settings.outlives_reader { outliving_reader(destination) } else { destination };
        Ok(Self {
            file: OpenFile::create(destination, metadata, &recipe)?,
            series: FileSeries::new(output, recipe.settings.clone()),
            recipe,
            watch: None,
            trigger: None,
            rotation_timer: None,
            is_rotation_due: false,
            is_idle: false,
            outcome: RecordOutcome::default(),
        })
    }

    /// To be called once the run has started.
    pub fn begin(&mut self, driver: &mut Driver) -> Result<()> {
        self.series.publish_first()?;
        if let Some(watch) = &mut self.watch {
            watch.note_start();
        }
        if let Some(interval) = self.recipe.settings.rotation.interval {
            self.rotation_timer = Some(driver.every(interval)?);
        }
        Ok(())
    }

    fn has_reached(&self, size: Option<u64>) -> bool {
        size.is_some_and(|size| self.file.size() >= size)
    }

    fn rotate(&mut self, events: &mut OpenEvents) -> Result<()> {
        let losses = events.end_file(self)?;
        let (output, destination) = OutputFile::create(&self.recipe.settings.path)?;
        let next = self.file.create_next(destination, &events.metadata, &self.recipe)?;
        let ended = std::mem::replace(&mut self.file, next);
        self.series.finish_in_background(ended.close(losses), output)?;
        self.is_rotation_due = false;
        events.begin_file(self)
    }

    /// Has the file keep what its tasks did, if that explains why it has few samples or none. Gives the warning, if
    /// any.
    pub fn explain_scarcity(&mut self, activity: Activity, metadata: &Metadata) -> Option<Diagnostic> {
        let watch = self.watch.as_ref()?;
        let found = Yield { activity: &activity, metadata, samples: watch.samples + watch.lost };
        let warning = found.warning();
        if warning.is_some() || found.note().is_some() || watch.samples == 0 {
            self.file.activity = Some(activity);
        }
        warning
    }

    /// Has the file of a heap say that it is whole.
    pub fn close_heap(&mut self, closing: HeapClosing) {
        self.file.heap_closing = Some(closing);
    }

    /// Finishes the last file. `losses` are those of it that no record tells of.
    pub fn finish(self, losses: Ledger, notify: Notify) -> Result<RecordOutcome> {
        let Self { recipe, file, mut series, mut outcome, .. } = self;
        let last = file.close(losses);
        while let Some(earlier) = series.wait()? {
            add_earlier_file(earlier, &mut outcome, notify);
        }
        let last = series.finish_last(last)?;
        if recipe.settings.renames_files() {
            notify(announce(&last));
        }
        outcome.copy_warning = last.finished.warning;
        outcome.add_file(last.path, last.finished.written);
        Ok(outcome)
    }
}

fn announce(file: &NamedFile) -> Notice {
    Notice::Status(format!("[ perf record: Dump {} ]", oxperf_base::text::printable(&file.path.to_string_lossy())))
}

fn add_earlier_file(file: NamedFile, outcome: &mut RecordOutcome, notify: Notify) {
    let announcement = announce(&file);
    if let Some(warning) = file.finished.warning {
        notify(Notice::Warning(warning));
    }
    notify(announcement);
    outcome.add_file(file.path, file.finished.written);
}

impl Sink for FileSink {
    fn write(&mut self, records: &[u8]) -> Result<()> {
        self.is_idle = false;
        if let Some(watch) = &mut self.watch {
            watch.follow(records);
        }
        self.file.write(records)
    }

    fn write_round(&mut self, records: &mut Vec<u8>) -> Result<()> {
        // A reader holds records back until a further round has ended, so one empty round follows the last records.
        if records.is_empty() && self.is_idle {
            return Ok(());
        }
        self.is_idle = records.is_empty();
        if !records.is_empty() {
            self.outcome.wakeups += 1;
        }
        if let Some(watch) = &mut self.watch {
            watch.follow(records);
        }
        if self.recipe.has_rounds { self.file.write_round(records) } else { self.file.write(records) }
    }

    fn useful_snapshot(&self, sample: &Sample) -> usize {
        self.file.useful_snapshot(sample)
    }

    fn is_behind(&self) -> bool {
        self.file.backlog() > PATIENT_BACKLOG
    }

    fn after_wakeup(&mut self, wakeup: &Wakeup, events: &mut OpenEvents, notify: Notify) -> Result<ControlFlow<()>> {
        match wakeup {
            Wakeup::Timer(timer) if Some(*timer) == self.rotation_timer => self.is_rotation_due = true,
            Wakeup::UserSignal if self.recipe.settings.rotation.on_signal => self.is_rotation_due = true,
            Wakeup::UserSignal => events.dump(self)?,
            _ => {}
        }
        if let (Some(trigger), Wakeup::Timer(_)) = (&mut self.trigger, wakeup) {
            self.is_rotation_due |= trigger.has_fired()?;
        }
        if let Some(earlier) = self.series.poll()? {
            add_earlier_file(earlier, &mut self.outcome, notify);
        }
        let wants_new_file = self.is_rotation_due || self.has_reached(self.recipe.settings.rotation.size);
        if wants_new_file {
            // The limit is not held against a file that only waits for its turn to end.
            if self.series.unfinished() < MOST_UNFINISHED_FILES {
                self.rotate(events)?;
            }
        } else if self.has_reached(self.recipe.settings.largest_file) {
            let kilobytes = self.file.size() >> 10;
            notify(Notice::Status(format!(
                "[ perf record: perf size limit reached ({kilobytes} KB), stopping session ]"
            )));
            return Ok(ControlFlow::Break(()));
        }
        Ok(ControlFlow::Continue(()))
    }
}
