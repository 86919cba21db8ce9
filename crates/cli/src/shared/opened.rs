//! A recording that a command has opened: its profile, and what is said about its flaws.

use super::recorded_times::TimesOf;
use super::switching::SwitchFlags;
use crate::terminal::Progress;
use oxperf_analysis::Analysis;
use oxperf_analysis::engine::Quality;
use oxperf_analysis::explore::Recording;
use oxperf_analysis::profile::{Measure, Profile};
use oxperf_analysis::query::table_requirements::needs_recording;
use oxperf_analysis::query::times;
use oxperf_analysis::samples::SampleList;
use oxperf_analysis::selection::{RecordedTimes, Selection};
use oxperf_analysis::sums::ProfileRequest;
use oxperf_base::{Error, Nanos, Result};
use oxperf_format::heap::HeapEvent;
use oxperf_format::metadata::EventIndex;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// A recording that is being read.
pub struct OpenRecording {
    pub analysis: Analysis,
    pub(super) progress: Option<Progress>,
    pub(super) is_strict: bool,
    /// Where it can be read once more, if it is a file.
    pub(super) path: Option<PathBuf>,
}

impl OpenRecording {
    /// For the analysis of a table of stacks.
    pub(super) fn of_table(analysis: Analysis, is_strict: bool) -> Self {
        Self { analysis, progress: None, is_strict, path: None }
    }

    /// Fails for a table of stacks. `asker` is a flag, and `what` is what it needs.
    pub fn require_recording(&self, asker: &str, what: &str) -> Result<()> {
        if self.analysis.metadata().table.is_some() { Err(needs_recording(asker, what)) } else { Ok(()) }
    }

    /// Leaves out the samples that come while the flags have them switched off.
    pub fn switch_by(&self, flags: &SwitchFlags) -> Result<()> {
        let Some(switch) = flags.switch(&self.analysis.metadata())? else { return Ok(()) };
        self.require_recording("each of `--switch-on` and `--switch-off`", "samples in order")?;
        self.analysis.switch_by(switch);
        Ok(())
    }

    /// How many may work on it.
    pub fn threads(&self) -> usize {
        self.analysis.options.threads
    }

    /// To be called before anything is printed.
    pub fn clear_progress(&self) {
        if let Some(progress) = &self.progress {
            progress.clear();
        }
    }

    /// Reads it all. Fails if there is nothing to show.
    pub fn profile(&self, request: &ProfileRequest) -> Result<Profile> {
        let profile = Profile::collect(&self.analysis, request);
        self.clear_progress();
        self.checked(profile?, request)
    }

    /// The same, with each of its samples. A table of stacks has none.
    pub fn profile_and_samples(&self, request: &ProfileRequest) -> Result<(Profile, SampleList)> {
        if self.analysis.metadata().table.is_some() {
            return Ok((self.profile(request)?, SampleList::default()));
        }
        let collected = SampleList::collect(&self.analysis, request);
        self.clear_progress();
        let (profile, samples) = collected?;
        Ok((self.checked(profile, request)?, samples))
    }

    fn checked(&self, profile: Profile, request: &ProfileRequest) -> Result<Profile> {
        if profile.sums.is_empty() {
            let error = self.no_samples();
            return Err(self.nothing_at_times(&request.selection).unwrap_or(error));
        }
        if self.is_strict {
            self.analysis.quality().check_strictly()?;
        }
        Ok(profile)
    }

    /// Reads it all, and keeps each sample. Fails if there is nothing to show.
    pub fn recording(&self) -> Result<Recording> {
        let recording = Recording::read(&self.analysis);
        self.clear_progress();
        let recording = recording?;
        if recording.profile().measures().is_empty() { Err(self.no_samples()) } else { Ok(recording) }
    }

    /// The measure of its profile that `-e` names, or else the first.
    pub fn choose_measure(&self, profile: &Profile, name: Option<&str>) -> Result<Measure> {
        // That a heap has nothing of some kind is a finding, which must not be made of a part of it.
        let event = HeapEvent::ALL.into_iter().find(|event| Some(event.name()) == name);
        let index = event.and_then(|event| event.index_in(&profile.metadata));
        profile.choose_measure(name).map_err(|error| match name.zip(index) {
            Some((name, index)) if self.has_samples_of(index) => {
                Error::new(format!("the flags select no samples of `{name}`"))
                    .help("select more; peaks and leaks have the time at which their process ended")
            }
            Some(_) => self.after_warnings(error),
            None => error,
        })
    }

    /// For an error that says that a heap has nothing of some kind: the warnings tell what could not be seen.
    pub fn after_warnings(&self, error: Error) -> Error {
        self.report(&self.analysis.quality());
        error
    }

    /// Among all that has been read, whatever is selected.
    pub fn has_samples_of(&self, event: EventIndex) -> bool {
        self.analysis.tally().samples.get(event.index()).is_some_and(|count| *count > 0)
    }

    /// `None` where it is not known, or samples have no times.
    fn time_span(&self) -> Option<RangeInclusive<Nanos>> {
        let recorded = TimesOf { metadata: &self.analysis.metadata(), path: self.path.as_deref() };
        recorded.span().ok().filter(|span| *span.end() != Nanos::ZERO)
    }

    /// The error for a selection that has left no samples, if it is of times, and theirs are known.
    fn nothing_at_times(&self, selection: &Selection) -> Option<Error> {
        if selection.times.is_all() {
            return None;
        }
        Some(times::nothing_selected(&self.analysis.name(), &self.time_span()?))
    }

    /// For a view that prints samples as they come, and so does not count them. The header is asked first.
    pub fn warn_of_times_outside(&self, selection: &Selection) {
        if let Some((first, last)) = self.analysis.metadata().features.sample_times()
            && selection.times.is_outside(&(Nanos(first)..=Nanos(last)))
            && let Some(span) = self.time_span()
            && selection.times.is_outside(&span)
        {
            log::warn!("{}", times::nothing_selected(&self.analysis.name(), &span));
        }
    }

    /// Says what is wrong with the recording, and gives the error for a view that has nothing to show.
    pub fn no_samples(&self) -> Error {
        let quality = self.analysis.quality();
        self.report(&quality);
        quality.no_samples()
    }

    fn report(&self, quality: &Quality) {
        self.clear_progress();
        log::debug!("{}: read on up to {} threads", self.analysis.name(), self.threads());
        for detail in quality.details() {
            log::debug!("{detail}");
        }
        for note in quality.notes() {
            log::info!("{note}");
        }
        for warning in quality.warnings() {
            log::warn!("{warning}");
        }
    }

    /// Says what the user should know about the result, and gives the exit status.
    pub fn finish(self) -> Result<u8> {
        let quality = self.analysis.quality();
        if self.is_strict {
            quality.check_strictly()?;
        }
        self.report(&quality);
        if quality.is_unreadable() {
            return Err(quality.no_samples());
        }
        // Freeing millions of names one by one would only delay the exit.
        std::mem::forget(self.analysis);
        Ok(0)
    }

    /// The text of `--header`.
    pub fn print_header(&self, shows_topology: bool, out: &mut dyn std::io::Write) -> Result<()> {
        let layout = self.analysis.layout();
        let captured_on = layout
            .and_then(|layout| layout.modified)
            .map(|time| crate::environment::local_time(time, "%a %b %e %H:%M:%S %Y"));
        Ok(oxperf_views::header::print_header(&self.analysis.metadata(), layout, captured_on, shows_topology, out)?)
    }
}
