//! The driver of the unwinder. The rules themselves are tested where they are made.

use super::*;
use crate::testing::program::{BASE, SIZE, at, start_of};
use crate::testing::{APP, Recording, SampleSpec, mapping, owned, periods_by_stack, sample};
use crate::timeline::Space;
use oxperf_base::{Address, StackFlaw};
use oxperf_format::attr::SampleType;
use oxperf_format::sample::Sample;
use oxperf_format::sideband::{Mmap, PROT_READ, Sideband};
use oxperf_symbols::unwind::End;

mod assembler;
mod recovery;
mod resolver;

const TOP: u64 = 0x7000_0000;
const JIT: u64 = 0x50_0000;
const DATA: u64 = 0x60_0000;
const MISSING: u64 = 0x70_0000;
const OTHER: u64 = 0x80_0000;

/// The address of a word of the snapshot.
fn word(index: u64) -> u64 {
    TOP + 8 * index
}

/// A thread's registers and stack, whose pointer is at [`TOP`].
#[derive(Clone)]
struct Snapshot {
    abi: u64,
    ip: u64,
    frame_pointer: u64,
    stack: Vec<u64>,
}

fn snapshot(ip: u64, frame_pointer: u64, stack: &[u64]) -> Snapshot {
    Snapshot { abi: 2, ip, frame_pointer, stack: stack.to_vec() }
}

fn recording_of(snapshots: &[Snapshot]) -> Recording {
    let mut recording = Recording::of_program("app");
    recording.attr().sample_type |= SampleType::REGS_USER | SampleType::STACK_USER;
    // The frame pointer, the stack pointer and the instruction pointer.
    recording.attr().sample_regs_user = 0b111 << 6;
    for (start, path) in [(JIT, "//anon"), (MISSING, "/missing"), (OTHER, "/other")] {
        recording.note(0, Sideband::Mmap(mapping(APP, start, SIZE, path)));
    }
    recording.note(0, Sideband::Mmap(Mmap { protection: PROT_READ, ..mapping(APP, DATA, SIZE, "/data") }));
    for Snapshot { abi, ip, frame_pointer, stack } in snapshots {
        let registers = if *abi == 0 { vec![0] } else { vec![*abi, *frame_pointer, TOP, *ip] };
        let size = [8 * stack.len() as u64];
        let tail = [&registers, &size[..], stack, &size].concat();
        // The kernel's own walk of the user stack is to be passed over.
        recording.add(SampleSpec { ip: *ip, tail, ..sample("parse", 1) });
    }
    recording
}

fn with_sample<R>(snapshot: Snapshot, test: impl FnOnce(&Sample, &Space) -> R) -> R {
    let recording = recording_of(&[snapshot]);
    let batch = recording.analysis(1).next_batch().unwrap().unwrap();
    let observation = batch.observations().next().unwrap();
    test(&observation.sample, &observation.task.user)
}

fn unwind(snapshot: Snapshot) -> (Vec<u64>, Option<End>) {
    with_sample(snapshot, |sample, space| {
        let mut unwinder = Unwinder::new("x86_64");
        let end = unwinder.unwind(sample, space);
        (unwinder.frames.iter().map(|frame| frame.address.0).collect(), end)
    })
}

/// `start` has called `main`, that `work`, and that `leaf`.
fn whole_stack() -> Snapshot {
    snapshot(at("leaf"), word(1), &[at("work"), word(3), at("main"), 0, at("start")])
}

#[test]
fn each_caller_is_inside_its_call_and_knows_its_function_and_its_stack_pointer() {
    with_sample(whole_stack(), |sample, space| {
        let mut unwinder = Unwinder::new("x86_64");
        let frame = |name, step_back, index| UnwoundFrame {
            address: Address(at(name) - step_back),
            stack_pointer: Address(word(index)),
            function: Address(start_of(name)),
        };
        // The second time the rules are cached.
        for _ in 0..2 {
            assert_eq!(unwinder.unwind(sample, space), Some(End::Root));
            assert_eq!(
                unwinder.frames,
                [frame("leaf", 0, 0), frame("work", 1, 1), frame("main", 1, 3), frame("start", 1, 5)]
            );
        }
    });
}

#[test]
fn a_stack_that_goes_past_its_snapshot_is_cut() {
    let short = Snapshot { stack: whole_stack().stack[..3].to_vec(), ..whole_stack() };
    assert_eq!(unwind(short), (vec![at("leaf"), at("work") - 1, at("main") - 1], Some(End::Cut)));
}

#[test]
fn a_stack_that_leads_to_anything_but_code_is_broken() {
    for wrong in [DATA + 8, 0x1234] {
        assert_eq!(unwind(snapshot(at("leaf"), 0, &[wrong])), (vec![at("leaf")], Some(End::Broken)));
        assert_eq!(unwind(snapshot(wrong, 0, &[at("start")])), (vec![wrong], Some(End::Broken)));
    }
}

#[test]
fn a_caller_in_another_file_is_unwound_by_that_files_rules() {
    let start = at("start") - BASE + OTHER;
    assert_eq!(unwind(snapshot(at("leaf"), 0, &[start])), (vec![at("leaf"), start - 1], Some(End::Root)));
}

#[test]
fn an_interrupted_instruction_is_not_stepped_back_from() {
    let stack = snapshot(at("leaf"), 0, &[at("on_signal"), start_of("leaf"), at("start")]);
    // No call leads to the code that the handler returns to, either.
    let addresses = vec![at("leaf"), at("on_signal"), start_of("leaf"), at("start") - 1];
    assert_eq!(unwind(stack), (addresses, Some(End::Root)));
}

#[test]
fn code_without_rules_is_left_by_its_frame_pointer() {
    for ip in [JIT + 8, at("bare"), MISSING + 8] {
        let stack = snapshot(ip, word(1), &[at("leaf"), 0, at("start")]);
        assert_eq!(unwind(stack), (vec![ip, at("start") - 1], Some(End::Root)));
    }
}

#[test]
fn the_sampled_function_may_not_have_made_its_frame_yet() {
    // The frame pointer is no address in the stack, or leads to no code.
    for frame_pointer in [3, word(1)] {
        let stack = snapshot(at("bare"), frame_pointer, &[at("start"), 0, DATA + 8]);
        assert_eq!(unwind(stack), (vec![at("bare"), at("start") - 1], Some(End::Root)));
    }
}

#[test]
fn no_other_function_is_taken_to_be_without_its_frame() {
    let caller = snapshot(at("leaf"), 3, &[at("bare"), at("start")]);
    assert_eq!(unwind(caller), (vec![at("leaf"), at("bare") - 1], Some(End::Broken)));
    assert_eq!(unwind(snapshot(MISSING + 8, 3, &[at("start")])), (vec![MISSING + 8], Some(End::Broken)));
    // A frame beyond the snapshot is no sign of a missing one.
    assert_eq!(unwind(snapshot(at("bare"), word(9), &[at("start")])), (vec![at("bare")], Some(End::Cut)));
    assert_eq!(unwind(snapshot(at("bare"), 3, &[DATA + 8])), (vec![at("bare")], Some(End::Broken)));
}

#[test]
fn registers_are_read_by_the_recorded_machine_and_the_tasks_word_size() {
    assert_eq!(unwind(Snapshot { abi: 0, ..whole_stack() }), (Vec::new(), None));
    // Two words of four bytes are one frame.
    let narrow = Snapshot { abi: 1, ..snapshot(JIT, TOP, &[(JIT + 9) << 32]) };
    assert_eq!(unwind(narrow), (vec![JIT, JIT + 8], Some(End::Broken)));
    with_sample(whole_stack(), |sample, space| {
        assert_eq!(Unwinder::new("riscv64").unwind(sample, space), None);
        let mut of_kernel_thread = *sample;
        of_kernel_thread.user_registers.abi = 0;
        assert_eq!(Unwinder::new("x86_64").unwind(&of_kernel_thread, space), None);
        let mut on_arm = *sample;
        // There the stack pointer and the instruction pointer are the last two.
        on_arm.user_registers.mask = 1 << 29 | 0b11 << 31;
        assert!(Unwinder::new("aarch64").unwind(&on_arm, space).is_some());
    });
}

/// The callers that the kernel's `chain` adds to a stack that is cut in `work`, which has called `parse`.
fn further_callers(chain: &[u64]) -> Option<Vec<u64>> {
    with_sample(snapshot(at("parse"), word(0), &[word(8), at("work")]), |sample, space| {
        let mut unwinder = Unwinder::new("x86_64");
        assert_eq!(unwinder.unwind(sample, space), Some(End::Cut));
        let callers = unwinder.follow_frame_pointers(sample, chain, space)?;
        Some(callers.into_iter().map(|caller| caller.0 + 1).collect())
    })
}

#[test]
fn the_kernels_chain_carries_a_cut_stack_on_while_its_functions_keep_frame_pointers() {
    let after_work = |rest: &[u64]| further_callers(&[&[at("parse"), at("work")], rest].concat()).unwrap();
    assert_eq!(after_work(&[JIT + 8, at("main"), at("start")]), [JIT + 8, at("main"), at("start")]);
    assert_eq!(after_work(&[at("leaf"), at("main")]), [at("leaf")]);
    assert_eq!(after_work(&[at("main"), DATA + 8, at("start")]), [at("main")]);
    assert_eq!(further_callers(&[at("parse"), at("main"), at("start")]), None, "it is the walk of another stack");
}

#[test]
fn a_snapshot_takes_the_place_of_the_user_callchain_and_its_end_is_counted() {
    let cut = snapshot(at("work"), word(8), &[0]);
    let broken = snapshot(at("leaf"), 0, &[DATA + 8]);
    let recording = recording_of(&[whole_stack(), cut.clone(), cut, broken.clone(), broken.clone(), broken]);
    let profile = recording.profile();
    assert_eq!(periods_by_stack(&profile), owned(&[("leaf", 3), ("start;main;work;leaf", 1), ("work", 2)]));
    let counts = profile.ledger.unwound;
    assert_eq!([counts.whole, counts.cut, counts.broken, profile.ledger.chained.total()], [1, 2, 3, 0]);
}

#[test]
fn each_way_of_ending_early_is_entered_with_its_own_reason() {
    let flaw_of = |snapshot| {
        let mut recording = recording_of(&[snapshot]);
        recording.attr().sample_stack_user = 8192;
        let ledger = recording.profile().ledger;
        ledger.flaws.entries().next().map(|(flaw, file, _)| (flaw, file.to_owned())).unwrap()
    };
    for (snapshot, flaw, file) in [
        (snapshot(at("work"), word(8), &[0]), StackFlaw::SnapshotTooShort, ""),
        (snapshot(at("work"), word(600), &[0; 512]), StackFlaw::PageNotCopied, ""),
        (snapshot(at("leaf"), 0, &[DATA + 8]), StackFlaw::RuleLeadsNowhere, "/app"),
        (snapshot(at("leaf"), 3, &[at("bare"), 0]), StackFlaw::NoRule, "/app"),
        (snapshot(at("bare"), word(9), &[0]), StackFlaw::NoRule, "/app"),
        (snapshot(at("leaf"), 3, &[MISSING + 8, 0]), StackFlaw::FileGone, "/missing"),
        (snapshot(at("leaf"), 3, &[JIT + 8, 0]), StackFlaw::InJitCode, ""),
        (snapshot(0x1234, 3, &[0]), StackFlaw::NotMapped, ""),
    ] {
        assert_eq!(flaw_of(snapshot), (flaw, file.to_owned()));
    }
}
