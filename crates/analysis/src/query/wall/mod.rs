//! Where the elapsed time of a wall-clock profile went: by the user's own functions, and by thread.

mod threads;

pub use threads::{Split, ThreadTimes};

use super::own_code::OwnCode;
use crate::profile::{FrameId, FunctionId, Profile};
use oxperf_base::{Nanos, Tid};
use oxperf_format::metadata::EventIndex;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use threads::{Activity, Place};

/// The time that is attributed to one function.
pub struct FunctionTimes {
    /// One of its frames.
    pub frame: FrameId,
    /// Whether it is the user's own. If not, it is the innermost function of stacks that have none of those.
    pub is_own: bool,
    /// Its own time, and that of the libraries and the kernel below it.
    pub split: Split,
    /// The threads that spent it, with their names, the one with the most time first.
    pub threads: Vec<(Tid, Arc<str>)>,
}

/// The summary of a wall-clock profile.
pub struct WallSummary {
    /// Of the threads that are shown: the user's own first, and of those the ones with the most time. Time spent
    /// waiting for another thread or process to end does not count for that, since what that one does explains it.
    pub functions: Vec<FunctionTimes>,
    /// The threads that are shown, those with the most time in the user's own code first.
    pub threads: Vec<ThreadTimes>,
    /// The threads that are left out of both, since they hardly ran and waited in one place.
    pub idle_threads: Vec<ThreadTimes>,
}

impl WallSummary {
    /// `events` are those of the wall clock.
    pub fn new(profile: &Profile, events: &[EventIndex]) -> Self {
        let (mut shown, idle) = leave_out_idle(threads::activities(profile, events, &OwnCode::new(profile)));
        shown.sort_by_key(|thread| Reverse((thread.own_time(), thread.times.split.running)));
        let times = |threads: Vec<Activity>| threads.into_iter().map(|thread| thread.times).collect();
        Self { functions: by_function(&shown), threads: times(shown), idle_threads: times(idle) }
    }
}

/// Gives the threads to show, and the others. Idle threads are shown where nothing else would tell what the user's code
/// does: those that wait in it, pools last, and in a process that is wholly idle without any such, all.
fn leave_out_idle(threads: Vec<Activity>) -> (Vec<Activity>, Vec<Activity>) {
    /// A thread that spends less than this part of the longest life in the user's code tells nothing of it.
    const TELLING_PART: u64 = 100;
    let longest = threads.iter().map(|thread| thread.times.split.total().0).max().unwrap_or(0);
    let tells = |thread: &Activity| thread.own_time().0 > longest / TELLING_PART;
    let (mut shown, mut idle): (Vec<_>, Vec<_>) = threads.into_iter().partition(|thread| !thread.is_idle());
    if !shown.iter().any(tells) {
        shown.extend(idle.extract_if(.., |thread| thread.times.waits_in.is_some() && !thread.is_in_pool));
    }
    if !shown.iter().any(tells) {
        shown.extend(idle.extract_if(.., |thread| thread.times.waits_in.is_some()));
    }
    if shown.is_empty() { (idle, shown) } else { (shown, idle) }
}

fn by_function(threads: &[Activity]) -> Vec<FunctionTimes> {
    let mut visits = BTreeMap::<FunctionId, Vec<(&Place, &ThreadTimes)>>::new();
    for thread in threads {
        for (function, place) in &thread.places {
            visits.entry(*function).or_default().push((place, &thread.times));
        }
    }
    let mut ranked = Vec::new();
    for mut visits in visits.into_values() {
        visits.sort_by_key(|(place, thread)| (Reverse(place.split.total()), thread.tid));
        let mut split = Split::default();
        for (place, _) in &visits {
            split += place.split;
        }
        let rank: Nanos = visits.iter().map(|(place, _)| place.time_without_joins()).sum();
        let threads = visits.iter().map(|(_, thread)| (thread.tid, thread.name.clone())).collect();
        let Place { frame, is_own, .. } = *visits[0].0;
        ranked.push((rank, FunctionTimes { frame, is_own, split, threads }));
    }
    ranked.sort_by_key(|(rank, function)| Reverse((function.is_own, *rank, function.split.total())));
    ranked.into_iter().map(|(_, function)| function).collect()
}
