//! When a recording was made, found by reading it.

use super::Analysis;
use oxperf_base::{Nanos, Result};
use std::ops::RangeInclusive;

impl Analysis {
    /// The time of the first sample. It reads no further.
    pub fn first_sample_time(&self) -> Result<Option<Nanos>> {
        while let Some(batch) = self.next_batch()? {
            if let Some(first) = batch.observations().next() {
                return Ok(Some(first.sample.origin.time));
            }
        }
        Ok(None)
    }

    /// From the first sample, or the beginning of the earliest wait, to the last sample. It reads them all.
    pub fn time_span(&self) -> Result<RangeInclusive<Nanos>> {
        let mut first = Nanos::MAX;
        let mut last = Nanos::ZERO;
        while let Some(batch) = self.next_batch()? {
            for observation in batch.observations().filter(|observation| !observation.has_made_up_time()) {
                let time = observation.sample.origin.time;
                first = first.min(observation.wait().map_or(time, |wait| wait.start));
                last = last.max(time);
            }
        }
        Ok(first.min(last)..=last)
    }
}
