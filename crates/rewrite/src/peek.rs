//! Reads on in a live thread's stack, past a frame that is larger than any snapshot. rustc has one of half a megabyte.
//!
//! The thread has moved on since its sample, so frames count only if two looks, some time apart, agree on them. They
//! then serve as an earlier stack to join to.

use foldhash::HashMap;
use oxperf_analysis::feed::Observation;
use oxperf_analysis::stacks::{Unwinder, UnwoundFrame};
use oxperf_symbols::unwind::End;
use std::os::unix::fs::FileExt;

/// In nanoseconds. Longer than samples usually take to get here, so that the second is from after the first look.
const BETWEEN_LOOKS: u64 = 100_000_000;
/// Between the looks at any threads. With the most that one reads, it bounds their cost.
const PAUSE: u64 = 25_000_000;
const MOST_BYTES: u64 = 2 << 20;

pub struct Peeker {
    unwinder: Unwinder,
    /// By thread: the time of the last look's sample, and its frames.
    looks: HashMap<u32, (u64, Vec<UnwoundFrame>)>,
    last_time: u64,
    stack: Vec<u8>,
}

impl Peeker {
    pub fn new(unwinder: Unwinder) -> Self {
        Self { unwinder, looks: HashMap::default(), last_time: 0, stack: Vec::new() }
    }

    pub fn forget(&mut self, tid: u32) {
        self.looks.remove(&tid);
    }

    /// For a sample whose stack is cut. Gives the outer frames that are confirmed, the innermost first.
    pub fn look(&mut self, observation: &Observation, stack_pointer: u64) -> Option<Vec<UnwoundFrame>> {
        let (time, tid) = (observation.sample.origin.time.0, observation.task.tid.0);
        let is_due = |last: u64, wait| time >= last.saturating_add(wait);
        if !is_due(self.last_time, PAUSE) || self.looks.get(&tid).is_some_and(|(last, _)| !is_due(*last, BETWEEN_LOOKS))
        {
            return None;
        }
        self.last_time = time;
        let frames = self.unwind_further(observation, stack_pointer).unwrap_or_default();
        let (_, earlier) = self.looks.insert(tid, (time, frames.clone()))?;
        let pairs = || frames.iter().rev().zip(earlier.iter().rev());
        let same = pairs().take_while(|(now, before)| now == before).count();
        // The innermost of them may have gone on to another call.
        let place = |frame: &UnwoundFrame| (frame.function, frame.stack_pointer);
        let agreed = same + usize::from(pairs().nth(same).is_some_and(|(now, before)| place(now) == place(before)));
        Some(frames[frames.len() - agreed..].to_vec())
    }

    fn unwind_further(&mut self, observation: &Observation, stack_pointer: u64) -> Option<Vec<UnwoundFrame>> {
        let (mut sample, task) = (observation.sample, observation.task);
        let start = stack_pointer.checked_add(sample.user_stack.len() as u64)?;
        // Only the stack's own mapping is read: its neighbour may be a device's.
        let maps = std::fs::read(format!("/proc/{}/maps", task.tid)).ok()?;
        let end = String::from_utf8_lossy(&maps).lines().find_map(|line| {
            let (low, high) = line.split(' ').next()?.split_once('-')?;
            let [low, high] = [low, high].map(|bound| u64::from_str_radix(bound, 16).ok());
            high.filter(|high| (low.unwrap_or(u64::MAX)..*high).contains(&stack_pointer))
        })?;
        self.stack.clear();
        self.stack.extend_from_slice(sample.user_stack);
        self.stack.resize(sample.user_stack.len() + end.checked_sub(start)?.min(MOST_BYTES) as usize, 0);
        let memory = std::fs::File::open(format!("/proc/{}/mem", task.tid)).ok()?;
        memory.read_exact_at(&mut self.stack[sample.user_stack.len()..], start).ok()?;
        sample.user_stack = &self.stack;
        (self.unwinder.unwind(&sample, &task.user)? == End::Root).then(|| self.unwinder.frames.clone())
    }
}
