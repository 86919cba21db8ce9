//! What each thread did with its time, and whether it was idle.

use crate::profile::{FrameId, FrameKind, FunctionId, Profile, Waiting};
use crate::query::own_code::OwnCode;
use crate::query::purpose::Purpose;
use crate::sums::Weight;
use foldhash::HashMap;
use oxperf_base::{Nanos, Tid};
use oxperf_format::metadata::EventIndex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// An idle thread runs for at most this share of its life.
const MOST_RUNNING: f64 = 0.05;
/// It is blocked in one place for at least this share.
const LEAST_IN_ONE_PLACE: f64 = 0.9;
/// Waits for this share are a stall, unless they are as short as the ticks of a timer or a poll.
const LEAST_STALL: f64 = 0.8;
const LONGEST_TICK: Nanos = Nanos::from_millis(150);
/// So many threads that wait for all their lives in one function are a pool.
const SMALLEST_POOL: usize = 3;

/// Elapsed time, by what a thread was doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Split {
    /// On a CPU.
    pub running: Nanos,
    /// Waiting for something to happen.
    pub blocked: Nanos,
    /// Waiting for a CPU.
    pub preempted: Nanos,
}

impl Split {
    /// All three.
    pub fn total(self) -> Nanos {
        self.running + self.blocked + self.preempted
    }

    fn of(waiting: Option<Waiting>, time: Nanos) -> Self {
        match waiting {
            None => Self { running: time, ..Self::default() },
            Some(Waiting::Blocked) => Self { blocked: time, ..Self::default() },
            Some(Waiting::Preempted) => Self { preempted: time, ..Self::default() },
        }
    }
}

impl std::ops::AddAssign for Split {
    fn add_assign(&mut self, other: Self) {
        self.running += other.running;
        self.blocked += other.blocked;
        self.preempted += other.preempted;
    }
}

/// The time of one thread.
pub struct ThreadTimes {
    /// Its id.
    pub tid: Tid,
    /// The last name that it had.
    pub name: Arc<str>,
    /// Its whole life, as far as it was recorded.
    pub split: Split,
    /// A frame of the user's function in which it was blocked for nearly all that time, if there is one.
    pub waits_in: Option<FrameId>,
}

/// The time of one thread that is attributed to one function.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub frame: FrameId,
    pub is_own: bool,
    pub split: Split,
    joining: Nanos,
}

impl Place {
    pub fn time_without_joins(&self) -> Nanos {
        self.split.total() - self.joining
    }
}

/// A thread, with where its time went.
pub(super) struct Activity {
    pub times: ThreadTimes,
    pub places: BTreeMap<FunctionId, Place>,
    pub is_in_pool: bool,
    /// Its long waits in the user's code that were not for work, a lock or another thread.
    stalled: Nanos,
    /// Its waits there for locks.
    locked_out: Nanos,
}

impl Activity {
    fn share(&self, time: Nanos) -> f64 {
        time.0 as f64 / self.times.split.total().0.max(1) as f64
    }

    /// In the user's code and below it, without joins.
    pub fn own_time(&self) -> Nanos {
        self.places.values().filter(|place| place.is_own).map(Place::time_without_joins).sum()
    }

    pub fn is_idle(&self) -> bool {
        // To the user, all of a runtime is one place.
        let in_runtime = self.places.values().filter(|place| !place.is_own).map(|place| place.split.blocked).sum();
        self.share(self.times.split.running) <= MOST_RUNNING
            && (self.times.waits_in.is_some() || self.share(in_runtime) >= LEAST_IN_ONE_PLACE)
            && self.share(self.locked_out + if self.is_in_pool { Nanos::ZERO } else { self.stalled }) < LEAST_STALL
    }

    fn add(
        &mut self,
        profile: &Profile,
        own_code: &OwnCode,
        stack: &[FrameId],
        waiting: Option<Waiting>,
        weight: Weight,
    ) {
        let mut outside_kernel =
            stack.iter().copied().filter(|frame| profile.function(*frame).kind() != FrameKind::Kernel);
        let own = own_code.innermost(stack);
        // What was inlined into a library's function means nothing to its callers.
        let in_library = || outside_kernel.find(|frame| !profile.function(*frame).is_inlined);
        let Some(frame) = own.or_else(in_library).or(stack.last().copied()) else { return };
        let time = Nanos(weight.period);
        let split = Split::of(waiting, time);
        self.times.split += split;
        let empty = Place { frame, is_own: false, split: Split::default(), joining: Nanos::ZERO };
        let place = self.places.entry(profile.frame(frame).function).or_insert(empty);
        place.frame = place.frame.min(frame);
        place.is_own |= own.is_some();
        place.split += split;
        if own.is_some() && waiting == Some(Waiting::Blocked) {
            let is_long = weight.samples == 1 || weight.period / weight.samples.max(1) > LONGEST_TICK.0;
            match Purpose::of_frames(profile, own_code.called(stack)) {
                Purpose::Join => place.joining += time,
                Purpose::Lock => self.locked_out += time,
                Purpose::Other | Purpose::Sleep if is_long => self.stalled += time,
                Purpose::Other | Purpose::Sleep | Purpose::Work => {}
            }
        }
    }
}

/// Of every thread that has samples of these events, in the order of their ids.
pub(super) fn activities(profile: &Profile, events: &[EventIndex], own_code: &OwnCode) -> Vec<Activity> {
    // Each worker has sums of its own, and it matters how often a wait came.
    let mut weights = HashMap::<(Tid, EventIndex, &[FrameId]), Weight>::default();
    let mut last_names = BTreeMap::new();
    for sum in profile.sums_of(events) {
        let context = profile.context(sum);
        *weights.entry((context.tid, sum.event, profile.stack_or_leaf(sum))).or_default() += sum.weight;
        let last = last_names.entry(context.tid).or_insert(context);
        *last = std::cmp::max_by_key(*last, context, |context| (context.comm_serial, &context.comm));
    }
    let mut threads = BTreeMap::new();
    for ((tid, event, stack), weight) in weights {
        let thread = threads.entry(tid).or_insert_with(|| Activity {
            times: ThreadTimes { tid, name: last_names[&tid].comm.clone(), split: Split::default(), waits_in: None },
            places: BTreeMap::new(),
            is_in_pool: false,
            stalled: Nanos::ZERO,
            locked_out: Nanos::ZERO,
        });
        thread.add(profile, own_code, stack, profile.waiting(event), weight);
    }
    for thread in threads.values_mut() {
        let is_sole_wait = |place: &&Place| place.is_own && thread.share(place.split.blocked) >= LEAST_IN_ONE_PLACE;
        thread.times.waits_in = thread.places.values().find(is_sole_wait).map(|place| place.frame);
    }
    let function_of = |thread: &Activity| Some(profile.frame(thread.times.waits_in?).function);
    let mut waiters = HashMap::<FunctionId, usize>::default();
    for function in threads.values().filter_map(function_of) {
        *waiters.entry(function).or_default() += 1;
    }
    for thread in threads.values_mut() {
        thread.is_in_pool = function_of(thread).is_some_and(|function| waiters[&function] >= SMALLEST_POOL);
    }
    threads.into_values().collect()
}
