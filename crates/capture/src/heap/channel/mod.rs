//! Takes the messages of the recorded processes out of their lanes, and trusts none of it.

mod questions;

use super::layout::{LANE_COUNT, LANE_SIZE, Layout, SECRET_SIZE};
use crate::sys::shared::{SharedFile, append_words};
use oxperf_base::Nanos;
use oxperf_format::bytes::u64_at;
use oxperf_format::heap::{MessageEvent, SamplingInterval};
use oxperf_format::record::{Record, kind};
use rustix::io::Errno;
use rustix::thread::futex;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};

const WORD_SIZE: usize = size_of::<u64>();

/// How a drain went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drained {
    /// All is well.
    Sound,
    /// The processes have given up waiting for room, and send nothing more.
    Stalled,
    /// A lane held something that is no message, so the processes have been told to send nothing more.
    Overwritten,
}

/// One thread drains it, and others answer its questions.
pub struct Channel {
    memory: SharedFile<Layout>,
    is_closed: AtomicBool,
}

fn wake_all(word: &AtomicU32) {
    _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
}

impl Channel {
    /// Nothing is sent before [`Self::answer_questions`] runs.
    pub(super) fn create(interval: SamplingInterval, proof: &[u8; SECRET_SIZE]) -> Result<Self, Errno> {
        let memory = SharedFile::<Layout>::create("oxperf-heap")?;
        memory.get().interval.store(interval.0, Relaxed);
        for (place, byte) in memory.get().proof.iter().zip(proof) {
            place.store(*byte, Relaxed);
        }
        Ok(Self { memory, is_closed: AtomicBool::new(false) })
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.memory.descriptor()
    }

    /// Has a thread that is picked ask whether its frames are read, unless its process was told no under this `epoch`,
    /// or that is 0.
    pub fn set_interpreter_epoch(&self, epoch: u32) {
        self.memory.get().interpreter_epoch.store(epoch, SeqCst);
    }

    /// Appends the message that starts at a position of a lane, and gives its size. `None` if there is none.
    fn copy_message(&self, lane: usize, position: u64, event: &MessageEvent, out: &mut Vec<u8>) -> Option<u64> {
        let words = &self.memory.get().messages[lane].0[(position % LANE_SIZE) as usize / WORD_SIZE..];
        // The size is the last field of a record's header.
        let [.., low, high] = words[0].load(Relaxed).to_ne_bytes();
        let size = usize::from(u16::from_ne_bytes([low, high]));
        let start = out.len();
        append_words(words.get(..size / WORD_SIZE)?, out);
        let is_message = |record: Record| {
            record.kind == kind::SAMPLE && record.bytes.len() == size && u64_at(record.body(), 0) == Some(event.id)
        };
        if Record::first(&out[start..]).is_some_and(is_message) {
            return Some(size as u64);
        }
        out.truncate(start);
        None
    }

    fn drain_lane(&self, index: usize, event: &MessageEvent, out: &mut Vec<u8>) -> Option<()> {
        let lane = &self.memory.get().lanes[index];
        let (mut taken, written) = (lane.taken.0.load(Relaxed), lane.written.load(Acquire));
        let mut unread = Some(written.wrapping_sub(taken)).filter(|unread| *unread <= LANE_SIZE)?;
        while unread > 0 {
            let size = self.copy_message(index, taken, event, out)?;
            unread = unread.checked_sub(size)?;
            taken = taken.wrapping_add(size);
        }
        lane.taken.0.store(taken, Release);
        Some(())
    }

    /// Appends what every lane holds.
    pub fn drain(&self, event: &MessageEvent, out: &mut Vec<u8>) -> Drained {
        let shared = self.memory.get();
        // What was sent before that is then all in this drain.
        let has_given_up = shared.has_given_up.load(SeqCst) != 0;
        let before = out.len();
        let sound_lanes = (0..LANE_COUNT).filter_map(|lane| self.drain_lane(lane, event, out)).count();
        self.free_abandoned_lanes();
        shared.drains.fetch_add(1, SeqCst);
        if out.len() > before {
            wake_all(&shared.drains);
        }
        if sound_lanes < LANE_COUNT {
            self.close();
            Drained::Overwritten
        } else if has_given_up {
            Drained::Stalled
        } else {
            Drained::Sound
        }
    }

    /// That of the latest message, as the processes have it.
    pub fn last_time(&self) -> Nanos {
        Nanos(self.memory.get().last_time.0.load(SeqCst))
    }

    /// A thread can be killed while it writes, as all but one are when their process exits.
    fn free_abandoned_lanes(&self) {
        for lane in &self.memory.get().lanes {
            let owner = lane.owner.load(SeqCst);
            let thread = i32::try_from(owner).ok().and_then(rustix::process::Pid::from_raw);
            if thread.is_some_and(|thread| rustix::process::test_kill_process(thread) == Err(Errno::SRCH)) {
                _ = lane.owner.compare_exchange(owner, 0, SeqCst, SeqCst);
            }
        }
    }

    /// The processes send nothing more, and run on as if there were no library.
    pub fn close(&self) {
        let shared = self.memory.get();
        self.is_closed.store(true, SeqCst);
        shared.recorder.store(0, SeqCst);
        let neighbours = shared.neighbours_doorbells.iter().filter(|doorbell| doorbell.load(SeqCst) != 0);
        for word in [&shared.doorbell.0, &shared.drains].into_iter().chain(neighbours) {
            word.fetch_add(2, SeqCst);
            wake_all(word);
        }
    }
}

#[cfg(test)]
mod tests;
