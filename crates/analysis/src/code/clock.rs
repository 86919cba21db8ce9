//! When a recording ended, as a time of day. The date of its file says that only until the file is copied.

use oxperf_format::features::{ClockData, Features};
use oxperf_symbols::jit::waking_boot_time;
use std::time::{Duration, SystemTime};

/// A recording's clock counts from the boot, but starts a little apart from the machine's and then drifts.
const CLOCK_OFFSET: Duration = Duration::from_secs(10);
const CLOCK_DRIFT_ONE_IN: u32 = 1000;
/// A process may write its map on its way out, after its last sample.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);

/// How far a time on a recording's clock may be from the time since the boot.
pub(super) fn clock_error(since_boot: Duration) -> Duration {
    CLOCK_OFFSET + since_boot / CLOCK_DRIFT_ONE_IN
}

/// What tells when a recording ended.
#[derive(Clone, Copy, Default)]
pub(super) struct EndEvidence {
    /// As the recorder noted it.
    pub stored: Option<SystemTime>,
    /// The last sample was no later.
    pub sampled_by: Option<SystemTime>,
    pub file_created: Option<SystemTime>,
    pub file_modified: Option<SystemTime>,
}

impl EndEvidence {
    /// The recording was over by then.
    pub fn end(self) -> Option<SystemTime> {
        // A recording can go on long after its last sample, so that counts only for a file that was made later still.
        let is_copy = |sampled_by: &SystemTime| self.file_created.is_some_and(|created| created > *sampled_by);
        // A copy that is older than its own file has kept the original's date.
        let has_lost_date = self.file_modified >= self.file_created;
        let by_samples = self.sampled_by.filter(is_copy).filter(|_| has_lost_date);
        self.stored
            .or(by_samples.and_then(|time| time.checked_add(TIME_TO_EXIT)))
            .into_iter()
            .chain(self.file_modified)
            .min()
    }
}

/// Reads decimal nanoseconds since 1970.
pub(super) fn parse_time(text: &[u8]) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(str::from_utf8(text).ok()?.parse().ok()?))
}

/// The latest that the last sample can have been. For a recording of an earlier boot it is later than need be.
pub(super) fn sampled_by(features: &Features, is_this_host: bool) -> Option<SystemTime> {
    let (_first, last) = features.sample_times()?;
    if let Some(ClockData { time_of_day, time_on_clock }) = features.clock_data() {
        let elapsed = Duration::from_nanos(last.saturating_sub(time_on_clock));
        return SystemTime::UNIX_EPOCH
            .checked_add(Duration::from_nanos(time_of_day) + elapsed + elapsed / CLOCK_DRIFT_ONE_IN);
    }
    let since_boot = Duration::from_nanos(last);
    waking_boot_time().checked_add(since_boot + clock_error(since_boot)).filter(|_| is_this_host)
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_format::bytes::Put;
    use oxperf_format::features::feature;

    const SECOND: u64 = 1_000_000_000;

    fn at(seconds: u64) -> Option<SystemTime> {
        Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
    }

    #[test]
    fn a_copy_ends_when_its_original_did() {
        let original = EndEvidence { stored: None, sampled_by: at(100), file_created: at(50), file_modified: at(200) };
        assert_eq!(original.end(), at(200));
        assert_eq!(EndEvidence { file_created: at(900), ..original }.end(), at(200));
        let copy = EndEvidence { file_created: at(900), file_modified: at(900), ..original };
        assert_eq!(copy.end(), at(101));
        assert_eq!(EndEvidence { stored: parse_time(b"199000000000"), ..copy }.end(), at(199));
        assert_eq!(EndEvidence { sampled_by: None, ..copy }.end(), at(900));
        assert_eq!(EndEvidence::default().end(), None);
    }

    #[test]
    fn the_last_sample_is_dated_by_clock_data_or_else_by_the_boot_of_this_host() {
        let mut features = Features::default();
        features.replace(feature::SAMPLE_TIME).put_words(&[SECOND, 3000 * SECOND]);
        assert_eq!(sampled_by(&features, false), None);
        let since_boot = sampled_by(&features, true).unwrap().duration_since(waking_boot_time()).unwrap();
        assert_eq!(since_boot.as_secs_f64().round(), 3013.0);
        features.replace(feature::CLOCK_DATA).put_u32(1).put_u32(1).put_words(&[50_000 * SECOND, 2000 * SECOND]);
        assert_eq!(sampled_by(&features, false), at(51_001));
    }
}
