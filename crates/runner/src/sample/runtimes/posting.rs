//! Chooses where a lookout waits. From afar it costs less, but sees only the calls that outlast its waking.

use oxperf_capture::sample::Post;
use oxperf_runtimes::Reading;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

/// The readings that one choice is made from.
const WINDOW: u32 = 32;
/// With at most so many of them in other functions than the one before, calls last for several samples.
const MOST_CHANGES: u32 = 6;
/// So many that do not agree with their samples bring it back at once.
const MOST_MISSES: u32 = 2;
/// It then stays for so many windows.
const WINDOWS_AFTER_MISSES: u32 = 16;

/// That of one lookout.
#[derive(Default)]
pub struct Posting {
    is_far: bool,
    last_functions: Option<u64>,
    readings: u32,
    changes: u32,
    misses: u32,
    windows_to_stay: u32,
}

/// Tells stacks of different functions apart. `None` for a reading without any, or that came too late for the
/// innermost.
pub fn functions_of(reading: &Reading) -> Option<u64> {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    for frame in reading.calls.iter().flat_map(|call| &call.frames) {
        Arc::as_ptr(&frame.function).hash(&mut hasher);
    }
    (!reading.calls.is_empty() && !reading.has_moved_on).then(|| hasher.finish())
}

impl Posting {
    pub fn post(&self) -> Post {
        if self.is_far { Post::Far } else { Post::Near }
    }

    /// Takes what [`functions_of`] gave for the next reading.
    pub fn note(&mut self, functions: Option<u64>) {
        self.readings += 1;
        self.misses += u32::from(functions.is_none());
        self.changes += u32::from(functions.is_none() || functions != self.last_functions);
        self.last_functions = functions;
        if self.is_far && self.misses == MOST_MISSES {
            *self = Self { windows_to_stay: WINDOWS_AFTER_MISSES, ..Self::default() };
        } else if self.readings == WINDOW {
            let is_far = self.windows_to_stay == 0 && (self.is_far || self.changes <= MOST_CHANGES);
            let windows_to_stay = self.windows_to_stay.saturating_sub(1);
            *self = Self { is_far, windows_to_stay, last_functions: functions, ..Self::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use oxperf_base::Address;
    use oxperf_runtimes::{LoopCall, Plumbing};

    /// After so many more readings, in functions that each last for `length` of them.
    fn after(posting: &mut Posting, readings: u32, length: u32) -> Post {
        for index in 0..readings {
            posting.note(Some((index / length).into()));
        }
        posting.post()
    }

    #[test]
    fn it_goes_far_only_from_calls_that_last() {
        assert_eq!(after(&mut Posting::default(), 100 * WINDOW, 2), Post::Near);
        assert_eq!(after(&mut Posting::default(), WINDOW - 1, 10), Post::Near);
        assert_eq!(after(&mut Posting::default(), WINDOW, 10), Post::Far);
    }

    #[test]
    fn a_reading_that_kept_only_outer_calls_is_a_miss() {
        let reading = |has_moved_on| Reading {
            calls: vec![LoopCall { frames: Vec::new(), anchor: None }],
            is_still: false,
            has_moved_on,
            is_cut: false,
            loop_address: Address(0),
            plumbing: &Plumbing { files: &[], functions: &[], telling_functions: &[] },
        };
        assert!(functions_of(&reading(false)).is_some());
        assert_eq!(functions_of(&reading(true)), None);
    }

    #[test]
    fn misses_bring_it_back_at_once_and_for_long() {
        let mut posting = Posting::default();
        after(&mut posting, WINDOW, 10);
        posting.note(None);
        assert_eq!(posting.post(), Post::Far);
        posting.note(None);
        assert_eq!(after(&mut posting, WINDOWS_AFTER_MISSES * WINDOW, 10), Post::Near);
        assert_eq!(after(&mut posting, WINDOW, 10), Post::Far);
    }
}
