//! A Perfetto trace: each thread's stacks and states in time, and its samples.

mod protos;
mod samples;
mod slices;

use super::code::Code;
use super::timeline::Timeline;
use oxperf_analysis::profile::{Measure, Profile};
use oxperf_analysis::samples::SampleList;
use protos::{Defaults, SampleDefaults, Sequence, Timebase};
use std::io::{self, Write};

/// Perfetto's own service has the sequence 1. Each measure's samples have one of those after this.
const SLICES_SEQUENCE: u32 = 2;

/// Writes the samples of a profile that keeps CPUs.
pub fn write(profile: &Profile, samples: SampleList, measures: &[Measure], out: &mut dyn Write) -> io::Result<()> {
    let code = Code::new(profile);
    let timeline = Timeline::new(profile, samples, measures);
    slices::write(profile, &code, &timeline, Sequence::start(SLICES_SEQUENCE, timeline.start, None, out)?)?;
    let mut by_measure = vec![Vec::new(); measures.len()];
    for track in &timeline.tracks {
        by_measure[track.key.measure].push(track);
    }
    for ((measure, tracks), id) in measures.iter().zip(by_measure).zip(SLICES_SEQUENCE + 1..) {
        let name = if measure.is_wall_clock { "running".to_owned() } else { measure.name.clone() };
        let defaults = Defaults { samples: Some(SampleDefaults { timebase: Some(Timebase { name }) }) };
        samples::write(profile, &code, &tracks, Sequence::start(id, timeline.start, Some(defaults), out)?)?;
    }
    Ok(())
}
