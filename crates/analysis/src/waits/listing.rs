//! Chooses the waits that a person is shown, so that one stall is not lost among idle threads or repetitions.

use super::causes::Wait;
use super::summary::{Pairing, summarize};
use super::timelines::Timelines;
use oxperf_base::Nanos;
use std::cmp::Reverse;

/// So few waits that last throughout drown nothing.
const MOST_IDLE_SHOWN: usize = 3;
/// A wait lasts throughout if it takes this many tenths of the time.
const TENTHS_OF_IDLE: u64 = 9;
/// Without any other wait of this length, the idle ones are the story: the program hangs.
const NOTABLE: Nanos = Nanos::from_millis(1);

/// The waits to show.
pub struct Listing {
    /// Each stands for those like it, and is the longest of them. The longest is first.
    pub entries: Vec<Pairing>,
    /// Those that are left out since they last throughout, and nobody ends them.
    pub idle: Vec<Wait>,
}

impl Listing {
    /// `waits` are the longest first, and `elapsed` is the time that they were chosen from.
    pub fn new(timelines: &Timelines, waits: &[Wait], elapsed: Nanos, shows_idle: bool) -> Self {
        let is_idle = |wait: &Wait| wait.waker.is_none() && wait.length.0 >= elapsed.0 / 10 * TENTHS_OF_IDLE;
        let single = waits.iter().filter(|wait| wait.details.summed == 0).cloned();
        let (mut idle, mut shown): (Vec<Wait>, Vec<Wait>) = single.partition(is_idle);
        if shows_idle || idle.len() <= MOST_IDLE_SHOWN || shown.first().is_none_or(|wait| wait.length < NOTABLE) {
            shown.splice(..0, idle.drain(..));
        }
        let mut entries = summarize(timelines, &shown);
        entries.sort_by_key(|entry| Reverse(entry.example.length));
        Self { entries, idle }
    }
}
