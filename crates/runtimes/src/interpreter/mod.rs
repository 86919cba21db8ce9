//! Runtimes that keep their frames on the heap, where no snapshot of the stack has them.
//!
//! A thread is read as soon as it has been sampled, and mostly before it runs again. The sample shows which thread
//! state is its own, and whether what was read is what it was running.

#[cfg(test)]
mod tests;
mod thread;

pub use thread::SampledThread;

use crate::blocks::Blocks;
use crate::{Image, LoopCall, Memory, Plumbing, Reading, Unreadable};
use foldhash::HashMap;
use oxperf_base::{Address, LanguageFrame, Tid};
use std::ops::Range;

/// Of one thread. Twice the depth to which Python recurses unless it is told otherwise.
pub(crate) const MOST_FRAMES: usize = 2048;
/// So many of the innermost frames are read again, to tell whether the thread has run meanwhile.
const WATCHED_FRAMES: usize = 3;
/// Past this many, all are forgotten, and those that still run are found again.
const MOST_THREADS: usize = 16 << 10;
/// After searches for a thread's state have failed, at most 2 to the power of this many samples go by without one.
const MOST_FAILURES: u32 = 6;

/// A runtime of this kind.
pub struct InterpreterRuntime {
    /// What messages call it while its version is not known.
    pub name: &'static str,
    /// A symbol that its file has, and no other file.
    pub marker: &'static str,
    pub(crate) open: Open,
}

type Open = fn(&Image, &dyn Memory) -> Result<Box<dyn Interpreter>, Unreadable>;

impl InterpreterRuntime {
    /// `code` is where the process has mapped the instructions of its file.
    pub fn open(
        &self,
        image: &Image,
        code: Range<Address>,
        memory: &dyn Memory,
    ) -> Result<InterpreterProcess, Unreadable> {
        Ok(InterpreterProcess { interpreter: (self.open)(image, memory)?, code, threads: HashMap::default() })
    }
}

/// A frame as the interpreter keeps it.
pub(crate) struct HeapFrame {
    /// `None` for one that runs no function of the user's, such as one for a call of C.
    pub frame: Option<LanguageFrame>,
    pub address: Address,
    /// Where its instructions are, or whatever else the loop points to while it runs them.
    pub code: Range<Address>,
    /// Whether the loop was called for it, so that it is the outermost of that call.
    pub is_entry: bool,
    /// For such a frame: see [`LoopCall::anchor`].
    pub anchor: Option<Address>,
}

/// What one language's folder knows.
pub(crate) trait Interpreter: Send {
    /// With its version.
    fn name(&self) -> String;

    fn plumbing(&self) -> &'static Plumbing;

    /// The bytes of a frame that are read, which include its place in its code.
    fn frame_size(&self) -> u64;

    /// An instruction of its loop. That may be known only once a frame has been read.
    fn loop_address(&self) -> Option<Address>;

    /// Whether the state of this thread is at an address.
    fn is_state(&self, address: Address, thread: &SampledThread, memory: &dyn Memory) -> bool;

    /// The frames of the thread with that state, the innermost first, up to [`MOST_FRAMES`]. What changes all the
    /// time is read from `near`, and what is read once for a function from `memory`.
    fn frames(&mut self, state: Address, near: &dyn Memory, memory: &dyn Memory) -> Option<Vec<HeapFrame>>;
}

#[derive(Default)]
struct KnownThread {
    state: Option<Address>,
    /// What its last reading needed.
    blocks: Vec<Address>,
    failures: u32,
    samples_until_search: u32,
}

/// The interpreter of one process.
pub struct InterpreterProcess {
    interpreter: Box<dyn Interpreter>,
    code: Range<Address>,
    threads: HashMap<Tid, KnownThread>,
}

impl InterpreterProcess {
    /// With its version, as in `Python 3.12`.
    pub fn name(&self) -> String {
        self.interpreter.name()
    }

    /// The frames of a thread that has just been sampled. It has none where nothing agrees with the sample.
    pub fn read(&mut self, thread: &SampledThread, memory: &dyn Memory) -> Option<Reading> {
        if self.threads.len() == MOST_THREADS {
            self.threads.clear();
        }
        let mut known = self.threads.remove(&thread.own_id).unwrap_or_default();
        let looked = self.look_twice(&mut known, thread, memory);
        self.threads.insert(thread.own_id, known);

        let (mut frames, is_steady) = looked.unwrap_or_default();
        let frames_read = frames.len();
        let is_cut = frames_read >= MOST_FRAMES;
        // The calls that it has entered since are further down the stack than the sample.
        let entered_since =
            frames.iter().rposition(|frame| frame.anchor.is_some_and(|anchor| anchor < thread.stack.start));
        let is_still = is_steady && entered_since.is_none() && thread.is_still(memory);
        frames.drain(..entered_since.map_or(0, |index| index + 1));
        if !is_still {
            let running =
                frames.iter().position(|frame| frame.frame.is_some() && thread.was_running(frame.address, &frame.code));
            frames.drain(..running.unwrap_or(frames.len()));
        }
        let has_moved_on = !is_steady || frames.len() < frames_read;
        let (loop_address, plumbing) = (self.interpreter.loop_address()?, self.interpreter.plumbing());
        Some(Reading { calls: group(frames), is_still, has_moved_on, is_cut, loop_address, plumbing })
    }

    /// The outer frames that two looks agree on, and whether that is all of them. One look at a thread that is
    /// running may have a frame from before a return, and its caller from after.
    fn look_twice(
        &mut self,
        known: &mut KnownThread,
        thread: &SampledThread,
        memory: &dyn Memory,
    ) -> Option<(Vec<HeapFrame>, bool)> {
        let near = Blocks::new(memory, &std::mem::take(&mut known.blocks));
        let is_current = |state: &Address| thread.holds(*state) && self.interpreter.is_state(*state, thread, &near);
        let state = match known.state.filter(is_current) {
            Some(state) => state,
            None => self.search(known, thread, memory)?,
        };
        let mut first = self.interpreter.frames(state, &near, memory)?;
        known.blocks = near.used();
        // It can hardly have run without changing one of its innermost frames.
        let innermost = first
            .iter()
            .take(WATCHED_FRAMES)
            .flat_map(|frame| [frame.address, frame.address.plus(self.interpreter.frame_size() - 1)]);
        if thread.is_waiting || near.are_current(&Vec::from_iter(innermost)) {
            return Some((first, true));
        }
        let second = self.interpreter.frames(state, &Blocks::new(memory, &known.blocks), memory)?;
        let is_same = |(a, b): &(&HeapFrame, &HeapFrame)| a.address == b.address && a.code == b.code;
        let agreed = first.iter().rev().zip(second.iter().rev()).take_while(is_same).count();
        let is_steady = agreed == first.len() && agreed == second.len();
        first.drain(..first.len() - agreed);
        Some((first, is_steady))
    }

    /// The loop keeps the thread's state in a register or on the stack.
    fn search(&self, known: &mut KnownThread, thread: &SampledThread, memory: &dyn Memory) -> Option<Address> {
        let mut candidates = thread.pointers_held_by(&self.code)?;
        if known.samples_until_search > 0 {
            known.samples_until_search -= 1;
            return None;
        }
        let found = candidates.find(|address| self.interpreter.is_state(*address, thread, memory));
        known.failures = if found.is_some() { 0 } else { (known.failures + 1).min(MOST_FAILURES) };
        known.samples_until_search = (1 << known.failures) - 1;
        known.state = found.or(known.state);
        found
    }
}

/// A call of the loop that has no frame of the user's yet still takes its native frame.
fn group(frames: Vec<HeapFrame>) -> Vec<LoopCall> {
    let mut calls = Vec::new();
    let mut of_call = Vec::new();
    for HeapFrame { frame, is_entry, anchor, .. } in frames {
        of_call.extend(frame);
        if is_entry {
            calls.push(LoopCall { frames: std::mem::take(&mut of_call), anchor });
        }
    }
    if !of_call.is_empty() {
        calls.push(LoopCall { frames: of_call, anchor: None });
    }
    calls
}
