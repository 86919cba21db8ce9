//! When a recording was made: from its header, or else by reading it once more.

use oxperf_analysis::feed::records_waits;
use oxperf_analysis::selection::RecordedTimes;
use oxperf_analysis::{Analysis, Options};
use oxperf_base::{Error, Nanos, Result};
use oxperf_format::metadata::Metadata;
use oxperf_format::read::Reader;
use std::ops::RangeInclusive;
use std::path::Path;

/// A recording that is open already.
pub struct TimesOf<'a> {
    pub metadata: &'a Metadata,
    /// What it was opened by.
    pub path: Option<&'a Path>,
}

impl TimesOf<'_> {
    fn open_again(&self) -> Result<Analysis> {
        let can_be_read_twice = |path: &&Path| *path != Path::new("-") && (path.is_file() || path.is_dir());
        let Some(path) = self.path.filter(can_be_read_twice) else {
            return Err(Error::new("the start and the length of a recording in a pipe are not known in advance")
                .help("give `--time` in seconds as `script` prints them, or save the recording to a file"));
        };
        Ok(Analysis::new(Reader::open(path)?, Options::default()))
    }
}

impl RecordedTimes for TimesOf<'_> {
    fn first_sample(&self) -> Option<Nanos> {
        match self.metadata.features.sample_times() {
            Some((first, _)) => Some(Nanos(first)),
            None => self.open_again().ok()?.first_sample_time().ok()?,
        }
    }

    fn span(&self) -> Result<RangeInclusive<Nanos>> {
        // A header tells when the first wait ended, but not when it began.
        if let Some((first, last)) = self.metadata.features.sample_times()
            && !records_waits(self.metadata)
        {
            return Ok(Nanos(first)..=Nanos(last));
        }
        log::debug!("the header does not give the recording's length, so it is read twice for `--time`");
        self.open_again()?.time_span()
    }
}
