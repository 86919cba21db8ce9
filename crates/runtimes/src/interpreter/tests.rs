use super::*;
use crate::Snapshot;
use crate::testing::BuiltMemory;
use oxperf_base::{Language, LanguageFunction, Tier};
use std::cell::Cell;
use std::sync::Arc;

const STATE: u64 = 0x2_0000;
const STACK: u64 = 0x9_0000;
const LOOP: u64 = 0x5_0000;
const THREAD: Tid = Tid(7);

/// A state is a thread's id and its innermost frame. A frame is its caller, its code and an anchor, and its line is the
/// address of its code.
struct Toy;

impl Interpreter for Toy {
    fn name(&self) -> String {
        String::new()
    }

    fn plumbing(&self) -> &'static Plumbing {
        &Plumbing { files: &[], functions: &[], telling_functions: &[] }
    }

    fn frame_size(&self) -> u64 {
        24
    }

    fn loop_address(&self) -> Option<Address> {
        Some(Address(LOOP))
    }

    fn is_state(&self, address: Address, thread: &SampledThread, memory: &dyn Memory) -> bool {
        memory.u32(address) == Some(thread.own_id.0)
    }

    fn frames(&mut self, state: Address, near: &dyn Memory, _: &dyn Memory) -> Option<Vec<HeapFrame>> {
        let (name, file) = (String::new(), String::new());
        let function =
            Arc::new(LanguageFunction { language: Language::Ruby, name, signature: None, file, first_line: 0 });
        let read = |address: Address| {
            let (code, anchor) = (near.pointer(address.plus(8))?, near.pointer(address.plus(16)));
            let frame =
                Some(LanguageFrame { function: function.clone(), line: code.0 as u32, tier: Tier::Interpreted });
            Some(HeapFrame { frame, address, code: code..code.plus(10), is_entry: anchor.is_some(), anchor })
        };
        std::iter::successors(near.pointer(state.plus(8)), |frame| near.pointer(*frame)).map(read).collect()
    }
}

/// The code at 100 has called that at 200, and that the one at 300.
fn process() -> BuiltMemory {
    let mut memory = BuiltMemory::default();
    memory.put_words(STATE, &[THREAD.0.into(), 0x3_0200]).put_words(0x3_0000, &[0, 100, STACK + 16]);
    memory.put_words(0x3_0100, &[0x3_0000, 200]).put_words(0x3_0200, &[0x3_0100, 300]).put_words(STACK, &[1, STATE]);
    memory
}

/// For a sample whose stack begins with a word.
fn reading(memory: &dyn Memory, top_of_stack: u64, registers: &[u64]) -> Reading {
    let mut process = InterpreterProcess {
        interpreter: Box::new(Toy),
        code: Address(LOOP)..Address(LOOP + 9),
        threads: HashMap::default(),
    };
    let bytes = [top_of_stack, STATE].map(u64::to_le_bytes).concat();
    let stack = Snapshot { start: Address(STACK), bytes: &bytes };
    let thread =
        SampledThread { own_id: THREAD, registers: &[&[LOOP + 1], registers].concat(), stack, is_waiting: false };
    process.read(&thread, memory).unwrap()
}

/// Those of each call.
fn lines(memory: &dyn Memory, top_of_stack: u64, registers: &[u64]) -> Vec<Vec<u32>> {
    let calls = reading(memory, top_of_stack, registers).calls;
    calls.iter().map(|call| call.frames.iter().map(|frame| frame.line).collect()).collect()
}

#[test]
fn a_thread_whose_stack_is_unchanged_has_the_frames_that_are_read() {
    assert_eq!(lines(&process(), 1, &[]), [[300, 200, 100]]);
}

#[test]
fn one_that_has_moved_on_has_them_from_the_frame_that_its_sample_was_running() {
    assert_eq!(lines(&process(), 2, &[0x3_0200, 304]), [[300, 200, 100]]);
    assert_eq!(lines(&process(), 2, &[0x3_0100, 204]), [[200, 100]]);
    // Another function has the frame's address now.
    assert!(lines(&process(), 2, &[0x3_0200, 404]).is_empty());
    assert!(lines(&process(), 2, &[304]).is_empty());
}

#[test]
fn it_has_moved_on_only_if_frames_are_left_out() {
    assert!(!reading(&process(), 1, &[]).has_moved_on);
    assert!(!reading(&process(), 2, &[0x3_0200, 304]).has_moved_on);
    assert!(reading(&process(), 2, &[0x3_0100, 204]).has_moved_on);
}

#[test]
fn a_call_of_the_loop_below_the_sampled_stack_came_after_the_sample() {
    let mut memory = process();
    memory.put_words(0x3_0210, &[STACK - 8]);
    assert_eq!(lines(&memory, 1, &[0x3_0200, 304, 0x3_0100, 204]), [[200, 100]]);
}

#[test]
fn the_state_of_another_thread_is_not_taken() {
    let mut memory = process();
    memory.put_words(STATE, &[8]);
    assert!(lines(&memory, 1, &[]).is_empty());
}

/// Is one process until the innermost frame has been read, and another from then on.
struct Changing(BuiltMemory, BuiltMemory, Cell<bool>);

impl Memory for Changing {
    fn read(&self, address: Address, out: &mut [u8]) -> Option<()> {
        // The search for the state reads only a word of it.
        let is_innermost = address == Address(0x3_0200) && out.len() > 8;
        let has_changed = self.2.replace(self.2.get() || is_innermost);
        if has_changed { self.1.read(address, out) } else { self.0.read(address, out) }
    }
}

#[test]
fn a_leaf_from_before_a_return_is_never_put_under_a_caller_from_after() {
    let mut after = process();
    after.put_words(0x3_0108, &[500]).put_words(0x3_0208, &[600]);
    let changing = Changing(process(), after, Cell::new(false));
    assert!(lines(&changing, 1, &[0x3_0200, 304]).is_empty());
}
