//! JVMs that are not ready, not known, changing, gone or damaged.

use super::jvm::{CODE_HEAP, Jvm};
use super::{STACK, Sample, caller};
use crate::testing::BuiltMemory;
use crate::{Memory, Step, Unreadable};
use oxperf_base::Address;

#[test]
fn a_jvm_that_is_starting_is_asked_again() {
    let mut jvm = Jvm::without(17, "_compile_id");
    jvm.memory.put_words(jvm.call_stub_return, &[0]);
    assert_eq!(jvm.open().err(), Some(Unreadable::NotYet));
    jvm.memory = BuiltMemory::default();
    assert_eq!(jvm.open().err(), Some(Unreadable::NotYet));
}

#[test]
fn a_layout_is_never_guessed() {
    let unknown = |version: &str| Some(Unreadable::UnknownVersion(version.to_owned()));
    assert_eq!(Jvm::new(11).open().err(), unknown("HotSpot 11.0.1+2"));
    assert_eq!(Jvm::without(40, "_scopes_data_offset").open().err(), unknown("HotSpot 40.0.1+2"));
}

#[test]
fn code_that_is_replaced_is_read_again_and_doubted_for_a_while() {
    let mut jvm = Jvm::new(17);
    let (old, new) = (jvm.method("old", 10), jvm.method("new", 20));
    let code = jvm.compiled(old, 1, &[], &[(0x30, &[(old, 0)])]);
    let mut reader = jvm.open().unwrap();
    let mut name = |jvm: &Jvm, sample: &Sample, milliseconds| {
        Sample { milliseconds, ..sample.clone() }.step(&mut *reader, &jvm.memory).0
    };
    let leaf = Sample::interrupted_at(code + 0x20, &[]);
    assert_eq!(name(&jvm, &leaf, 1000), "old:10 baseline");

    jvm.free(code);
    assert_eq!(name(&jvm, &leaf, 1020), "old:10 baseline");
    jvm.next_block = CODE_HEAP;
    assert_eq!(jvm.compiled(new, 4, &[], &[(0x40, &[(new, 0)])]), code);
    assert_eq!(name(&jvm, &leaf, 1005), "old:10 baseline");
    assert_eq!(name(&jvm, &leaf, 1030), "doubt");
    // A return address says which of the two it was.
    assert_eq!(name(&jvm, &Sample::returning_to(code + 0x30, &[]), 1031), "doubt");
    assert_eq!(name(&jvm, &Sample::returning_to(code + 0x40, &[]), 1032), "new:20 optimized");
    assert_eq!(name(&jvm, &leaf, 1200), "new:20 optimized");

    jvm.free(code);
    assert_eq!(name(&jvm, &leaf, 2000), "doubt");
}

#[test]
fn a_method_that_takes_the_place_of_an_unloaded_one_has_its_own_name() {
    let mut jvm = Jvm::new(17);
    let (old, new) = (jvm.method("old", 10), jvm.method("new", 20));
    let code = jvm.compiled(old, 1, &[], &[]);
    let mut reader = jvm.open().unwrap();
    assert_eq!(Sample::interrupted_at(code, &[]).step(&mut *reader, &jvm.memory).0, "old:0 baseline");

    jvm.memory.put_words(old + 8, &[jvm.bytecode_of(new) - 48]);
    let later = Sample { milliseconds: 500, ..Sample::interrupted_at(jvm.compiled(old, 1, &[], &[]), &[]) };
    assert_eq!(later.step(&mut *reader, &jvm.memory).0, "new:0 baseline");
}

#[test]
fn what_was_read_outlives_the_process() {
    for version in [17, 25] {
        let mut jvm = Jvm::new(version);
        let work = jvm.method("work", 10);
        let code = jvm.compiled(work, 4, &[], &[(0x30, &[(work, 0)]), (0x40, &[(work, 8)])]);
        let mut reader = jvm.open().unwrap();
        Sample::returning_to(code + 0x30, &[]).step(&mut *reader, &jvm.memory);

        let later = Sample { milliseconds: 500, ..Sample::returning_to(code + 0x40, &[0, 0, 5, 6]) };
        assert_eq!(later.step(&mut *reader, &BuiltMemory::default()), ("work:11 optimized".into(), caller(6, 4, 5)));
    }
}

#[test]
fn code_outside_the_code_cache_is_left_to_the_unwinder() {
    let jvm = Jvm::new(17);
    let step = Sample::interrupted_at(CODE_HEAP - 1, &[]).step(&mut *jvm.open().unwrap(), &jvm.memory);
    assert_eq!(step, (String::new(), Step::Unwind));
}

#[test]
fn no_damaged_word_makes_a_step_panic_hang_or_go_down_the_stack() {
    for version in [17, 25] {
        let mut jvm = Jvm::new(version);
        let work = jvm.method("work", 10);
        let code = jvm.compiled(work, 4, &[], &[(0x30, &[(work, 0), (work, 8)])]);
        let intact = jvm.memory.clone();
        let mut callers = 0;
        for place in (CODE_HEAP..code).chain(code + 0x100..code + 0x130).chain(work - 136..work + 16).step_by(8) {
            for damage in [0, u64::MAX, 0x0101_0101_0101_0101, place] {
                jvm.memory = intact.clone();
                let mut reader = jvm.open().unwrap();
                jvm.memory.put_words(place, &[damage]);
                let (_, step) = Sample::interrupted_at(code + 0x20, &[code + 0x30; 16]).step(&mut *reader, &jvm.memory);
                if let Step::Caller(caller) = step {
                    assert!(caller.stack_pointer.0 >= STACK, "{place:x} = {damage:x}");
                    callers += 1;
                }
            }
        }
        assert!(callers > 0);
    }
}

#[test]
fn a_method_whose_pool_is_too_short_for_its_source_file_is_named() {
    let mut jvm = Jvm::new(21);
    let intrinsic = jvm.method("invokeBasic", 0);
    let code = jvm.compiled(intrinsic, 0, &[], &[]);
    let pool = jvm.memory.word(Address(jvm.bytecode_of(intrinsic) - 48)).unwrap();
    jvm.memory.put(pool + 8, &500u16.to_le_bytes());
    let (name, _) = Sample::interrupted_at(code, &[]).step(&mut *jvm.open().unwrap(), &jvm.memory);
    assert_eq!(name, "invokeBasic:0 compiled");
}
