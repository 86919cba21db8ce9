//! Unwinds real blocked threads from the stack pointer and the instruction pointer alone, as `/proc` gives them, and
//! compares that with what all their registers give.

use crate::lab_with;
use oxperf_analysis::stacks::UnwoundFrame;
use oxperf_analysis::{Analysis, Options};
use oxperf_format::bytes::Cursor;
use oxperf_format::read::Reader;
use std::path::Path;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/blocked.c");
/// The kernel's number for the stack pointer. The instruction pointer has the next.
const STACK_POINTER: u8 = if cfg!(target_arch = "aarch64") { 31 } else { 7 };

/// How many stacks are the same, and how many end early. None may have another frame.
fn compare(recording: &Path) -> (u32, u32) {
    let analysis = Analysis::new(Reader::open(recording).unwrap(), Options::default());
    let (mut with_all, mut with_two) = (analysis.unwinder(), analysis.unwinder());
    let (mut same, mut shorter) = (0, 0);
    while let Some(batch) = analysis.next_batch().unwrap() {
        for observation in batch.observations() {
            let (sample, space) = (observation.sample, &observation.task.user);
            if with_all.unwind(&sample, space).is_none() {
                continue;
            }
            let values = [0, 1].map(|index| sample.user_registers.get(STACK_POINTER + index).unwrap().to_ne_bytes());
            let mut masked = sample;
            masked.user_registers.mask = 0b11 << STACK_POINTER;
            masked.user_registers.values = Cursor::new(values.as_flattened()).words(2).unwrap();
            with_two.unwind(&masked, space).unwrap();

            let (truth, found) = (&with_all.frames, &with_two.frames);
            for (index, frame) in found.iter().enumerate() {
                let expected = truth.get(index).unwrap_or_else(|| panic!("{found:x?} is longer than {truth:x?}"));
                let has_only_function = *frame == UnwoundFrame { address: expected.function, ..*expected };
                assert!(frame == expected || has_only_function, "{found:x?} departs from {truth:x?}");
            }
            *(if found.len() == truth.len() { &mut same } else { &mut shorter }) += 1;
        }
    }
    (same, shorter)
}

#[test]
fn two_registers_give_the_callers_that_all_of_them_give() {
    let Some(lab) = lab_with("gcc clang") else { return };
    for compiler in ["gcc -O2 -fno-omit-frame-pointer -fstack-clash-protection", "clang -O0"] {
        lab.succeed(&format!(
            "{compiler} -pthread '{SOURCE}' -o blocked
             oxperf record -e context-switches -c 1 --call-graph dwarf,40000 -o perf.data -- ./blocked"
        ));
        let (same, shorter) = compare(&lab.path("perf.data"));
        // Only a frame of varying size that was called through a pointer may end a stack, and at most one in eight is
        // such.
        // On arm64 so may the two ways in five that can block in a leaf.
        let most_shorter = (same + shorter) / if cfg!(target_arch = "aarch64") { 2 } else { 8 };
        assert!(same > 100 && shorter <= most_shorter, "{compiler}: {same} are the same, {shorter} shorter");
    }
}
