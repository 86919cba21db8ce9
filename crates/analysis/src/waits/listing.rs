//! Chooses the waits that a person is shown, so that one stall is not lost among idle threads or repetitions.

use super::causes::{Wait, WakerKind};
use super::summary::{Pairing, summarize};
use super::timelines::Timelines;
use crate::query::purpose::Purpose;
use oxperf_base::Nanos;
use oxperf_format::waits::Reason;
use std::borrow::Borrow;
use std::cmp::Reverse;

/// So few idle threads drown nothing.
const MOST_IDLE_SHOWN: usize = 3;
/// An idle thread of the user's waits in one way for this many tenths of the time.
const TENTHS_OF_IDLE: u64 = 8;
/// Without any other wait of this length, the idle ones are the story: the program hangs.
const NOTABLE: Nanos = Nanos::from_millis(1);

/// The waits to show.
pub struct Listing {
    /// Each stands for those like it, and is the longest of them. The longest is first.
    pub entries: Vec<Pairing>,
    /// Those that are left out.
    pub idle: Vec<Pairing>,
}

fn is_in_own_code(timelines: &Timelines, wait: &Wait) -> bool {
    timelines.own_code.innermost(timelines.stack(wait.sum)).is_some()
}

/// Whether they are a runtime's own waits, or those of a thread that has nothing to do, and no thread has ended them.
fn is_idle(timelines: &Timelines, Pairing { example: wait, count, total }: &Pairing, elapsed: Nanos) -> bool {
    let is_answered =
        wait.waker.is_some_and(|waker| waker.kind != WakerKind::Interrupt && !timelines.is_ending_process(&waker));
    if is_answered
        || timelines.stack(wait.sum).is_empty()
        || matches!(wait.reason, Reason::Cpu | Reason::Quota | Reason::File)
    {
        return false;
    }
    let wants_work = match timelines.purpose(wait.sum) {
        Purpose::Work | Purpose::Join => true,
        Purpose::Lock => false,
        Purpose::Other | Purpose::Sleep => *count > 1 || matches!(wait.reason, Reason::Poll | Reason::Signal),
    };
    !is_in_own_code(timelines, wait) || (wants_work && total.0 >= elapsed.0 / 10 * TENTHS_OF_IDLE)
}

impl Listing {
    /// `elapsed` is the time that the waits were chosen from.
    pub fn new(
        timelines: &Timelines,
        waits: impl IntoIterator<Item = impl Borrow<Wait>>,
        elapsed: Nanos,
        shows_idle: bool,
    ) -> Self {
        let single = waits.into_iter().filter(|wait| wait.borrow().details.summed == 0);
        let (mut idle, mut entries): (Vec<_>, Vec<_>) =
            summarize(timelines, single).into_iter().partition(|entry| is_idle(timelines, entry, elapsed));
        let is_notable = |entry: &Pairing| entry.example.length >= NOTABLE;
        if !entries.iter().any(is_notable) {
            entries.extend(idle.extract_if(.., |entry| is_in_own_code(timelines, &entry.example)));
        }
        if shows_idle || idle.len() <= MOST_IDLE_SHOWN || !entries.iter().any(is_notable) {
            entries.append(&mut idle);
        }
        entries.sort_by_key(|entry| Reverse(entry.example.length));
        Self { entries, idle }
    }
}
