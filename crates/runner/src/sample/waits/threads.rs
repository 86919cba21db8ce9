//! Which threads are off their CPU right now. Records come ring by ring and so out of order, and only the latest count.

use foldhash::HashMap;
use oxperf_base::{Nanos, Pid, Tid};
use oxperf_format::sample::Origin;

/// A thread is busy if it has blocked so often within this time.
const BUSY_SWITCHES: u32 = 16;
const BUSY_TIME: Nanos = Nanos::from_millis(50);
/// A busy thread has stalled once it has been blocked for the first, and has only gone idle after the second.
const STALL: std::ops::Range<Nanos> = Nanos::from_millis(20)..Nanos::from_millis(10_000);
/// A quota holds a thread up for longer than this.
const LONG_PREEMPTION: Nanos = Nanos::from_millis(2);

#[derive(Default)]
struct Thread {
    pid: Pid,
    left_at: Nanos,
    came_at: Nanos,
    /// When the kernel last took the stack of its switch.
    sampled_at: Nanos,
    is_preempted: bool,
    /// Whether its latest wait has been handed on.
    is_handed_on: bool,
    is_listed: bool,
    /// The switches since then, up to the number that makes it busy.
    counted_from: Nanos,
    count: u32,
    /// When it last had that many.
    busy_at: Option<Nanos>,
}

/// What the threads that are waiting call for.
#[derive(Default)]
pub(super) struct Due {
    /// Blocked threads whose stack the kernel has not given.
    pub looks: Vec<(Pid, Tid)>,
    /// Processes with a thread that has long wanted a CPU.
    pub held_up: Vec<Pid>,
    /// See [`super::budget::Traffic::has_stall`].
    pub has_stall: bool,
}

#[derive(Default)]
pub(super) struct WaitingThreads {
    by_id: HashMap<Tid, Thread>,
    /// Those that may call for something.
    listed: Vec<Tid>,
}

impl WaitingThreads {
    pub fn leave(&mut self, Origin { pid, tid, time, .. }: Origin, is_preempted: bool) {
        if matches!(tid, Tid::IDLE | Tid::UNKNOWN) {
            return;
        }
        let thread = self.by_id.entry(tid).or_default();
        thread.count += 1;
        if time - thread.counted_from > BUSY_TIME {
            (thread.counted_from, thread.count) = (time, 1);
        } else if thread.count >= BUSY_SWITCHES {
            thread.busy_at = Some(time);
        }
        if time > thread.left_at {
            (thread.pid, thread.left_at) = (pid, time);
            thread.is_preempted = is_preempted;
            thread.is_handed_on = false;
        }
        if !std::mem::replace(&mut thread.is_listed, true) {
            self.listed.push(tid);
        }
    }

    pub fn come_back(&mut self, origin: Origin) {
        let thread = self.by_id.entry(origin.tid).or_default();
        thread.came_at = thread.came_at.max(origin.time);
    }

    pub fn note_stack(&mut self, origin: Origin) {
        let thread = self.by_id.entry(origin.tid).or_default();
        thread.sampled_at = thread.sampled_at.max(origin.time);
    }

    pub fn forget(&mut self, tid: Tid) {
        self.by_id.remove(&tid);
    }

    /// Each wait is given once, when it is `age` old. Without an age none is given yet.
    pub fn due(&mut self, now: Nanos, age: Option<Nanos>) -> Due {
        let mut due = Due::default();
        self.listed.retain(|tid| {
            let Some(thread) = self.by_id.get_mut(tid) else { return false };
            thread.is_listed = thread.left_at > thread.came_at && thread.examine(*tid, now, age, &mut due);
            thread.is_listed
        });
        due
    }
}

impl Thread {
    /// For one that is waiting. Says whether this wait may call for more later.
    fn examine(&mut self, tid: Tid, now: Nanos, age_for_look: Option<Nanos>, due: &mut Due) -> bool {
        let age = now - self.left_at;
        if self.is_preempted {
            if age_for_look.is_some() && age >= LONG_PREEMPTION {
                due.held_up.push(self.pid);
                return false;
            }
            return true;
        }
        self.is_handed_on |= self.sampled_at > self.came_at;
        if !self.is_handed_on && age_for_look.is_some_and(|wanted| age >= wanted) {
            due.looks.push((self.pid, tid));
            self.is_handed_on = true;
        }
        let was_busy = self.busy_at.is_some_and(|time| self.left_at - time <= BUSY_TIME);
        due.has_stall |= was_busy && STALL.contains(&age);
        !self.is_handed_on || (was_busy && age < STALL.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AGE: Option<Nanos> = Some(Nanos::from_millis(5));

    fn at(tid: u32, milliseconds: u64) -> Origin {
        Origin { pid: Pid(1), tid: Tid(tid), time: Nanos::from_millis(milliseconds), ..Origin::default() }
    }

    fn looks(threads: &mut WaitingThreads, milliseconds: u64) -> Vec<u32> {
        threads.due(Nanos::from_millis(milliseconds), AGE).looks.iter().map(|(_, tid)| tid.0).collect()
    }

    #[test]
    fn a_blocked_thread_without_a_stack_is_looked_at_once_whatever_the_order_of_the_records() {
        let threads = &mut WaitingThreads::default();
        threads.come_back(at(2, 101));
        threads.note_stack(at(3, 99));
        for tid in 1..=3 {
            threads.leave(at(tid, 100), false);
        }
        threads.come_back(at(1, 90));
        threads.leave(at(4, 100), true);
        assert_eq!(threads.due(Nanos::from_millis(104), AGE).held_up, [Pid(1)]);
        assert!(threads.due(Nanos::from_millis(105), None).looks.is_empty());
        assert_eq!([looks(threads, 105), looks(threads, 200)], [vec![1], vec![]]);
        threads.come_back(at(3, 201));
        threads.leave(at(3, 202), false);
        assert_eq!(looks(threads, 300), [3]);
    }

    #[test]
    fn only_a_thread_that_was_busy_stalls() {
        let stalls = |switches: u64, after: u64| {
            let mut threads = WaitingThreads::default();
            for time in 1000..1000 + switches {
                threads.leave(at(1, time), false);
            }
            threads.due(Nanos::from_millis(1000 + switches + after), AGE).has_stall
        };
        assert_eq!([stalls(16, 30), stalls(15, 30), stalls(16, 10), stalls(16, 20_000)], [true, false, false, false]);
    }
}
