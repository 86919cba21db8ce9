//! Each kind of frame on x86-64: its names and its caller.

use super::jvm::{DEOPT_HANDLER, Jvm, LIBRARY};
use super::{STACK, Sample, caller};
use crate::{FrameReader, Step};

/// What the caller had in `rbp`.
const RBP: u64 = 0xf00;
/// Where a call in `main` returns to.
const AFTER_CALL: u64 = 0x30;

struct Scene {
    jvm: Jvm,
    reader: Box<dyn FrameReader>,
    work: u64,
    /// An address that `main`, which is compiled, is returned to.
    in_main: u64,
}

impl Scene {
    fn new(version: u64) -> Self {
        let mut jvm = Jvm::new(version);
        let (main, work) = (jvm.method("main", 30), jvm.method("work", 10));
        let in_main = jvm.compiled(main, 4, &[], &[(AFTER_CALL as u32, &[(main, 0)])]) + AFTER_CALL;
        Self { reader: jvm.open().unwrap(), jvm, work, in_main }
    }

    fn step(&mut self, sample: &Sample) -> (String, Step) {
        sample.step(&mut *self.reader, &self.jvm.memory)
    }

    fn let_main_call(&mut self, target: u64) {
        let offset = target.wrapping_sub(self.in_main) as u32;
        self.jvm.memory.put(self.in_main - 5, &[0xe8]).put(self.in_main - 4, &offset.to_le_bytes());
    }

    /// Checks that `main` is found from each instruction. With each come the words that are below the return address
    /// when it is next, and what is in `rbp`.
    #[track_caller]
    fn assert_unwinds(&mut self, code: u64, instructions: &[Instruction]) {
        let mut ip = code;
        for (bytes, below, frame_pointer) in instructions {
            // Should the wrong size be assumed, there is a return address for that too.
            let stack = [below, &[self.in_main; 5][..]].concat();
            let sample = Sample { frame_pointer: *frame_pointer, ..Sample::interrupted_at(ip, &stack) };
            assert_eq!(self.step(&sample).1, caller(self.in_main, below.len() as u64 + 1, RBP), "at {bytes:x?}");
            ip += bytes.len() as u64;
        }
    }
}

type Instruction<'a> = (&'a [u8], &'a [u64], u64);

fn code_of(instructions: &[Instruction]) -> Vec<u8> {
    instructions.iter().flat_map(|(bytes, ..)| bytes.to_vec()).collect()
}

#[test]
fn compiled_code_has_its_inlined_methods_and_lines() {
    for version in [17, 21, 25] {
        let mut scene = Scene::new(version);
        let (work, inner, in_main) = (scene.work, scene.jvm.method("inner", 50), scene.in_main);
        let code = scene.jvm.compiled(work, 4, &[], &[(0x20, &[(work, 8), (inner, 7)]), (0x40, &[(work, 0)])]);
        let (stack, main) = ([0, code + 0x20, RBP, in_main], caller(in_main, 4, RBP));
        let both = "inner:50 inlined, work:11 optimized";

        assert_eq!(scene.step(&Sample::returning_to(code + 0x20, &stack)), (both.into(), main));
        assert_eq!(scene.step(&Sample::interrupted_at(code + 0x1f, &stack)), (both.into(), main));
        assert_eq!(scene.step(&Sample::interrupted_at(code + 0x20, &stack)), ("work:10 optimized".into(), main));
        assert_eq!(scene.step(&Sample::interrupted_at(code + 0x50, &stack)), ("work:0 optimized".into(), main));
        assert_eq!(scene.step(&Sample::returning_to(code + DEOPT_HANDLER, &stack)), (both.into(), main));
        assert_eq!(scene.step(&Sample::returning_to(code + 0x20, &stack[..3])), (both.into(), Step::Cut));
        assert_eq!(scene.step(&Sample::returning_to(code + 0x21, &stack)), ("doubt".into(), Step::Unwind));
    }
}

#[test]
fn a_compiled_method_is_unwound_from_every_instruction() {
    let whole: &[u64] = &[0, 0, RBP];
    let pushing: &[Instruction] = &[
        (&[0x89, 0x84, 0x24, 0, 0xc0, 0xfe, 0xff], &[], RBP),
        (&[0x55], &[], RBP),
        (&[0x48, 0x8b, 0xec], &[RBP], RBP),
        (&[0x48, 0x83, 0xec, 16], &[RBP], STACK),
        (&[0x48, 0x83, 0xc4, 16], whole, 1),
        (&[0x5d], &[RBP], 1),
        (&[0x49, 0x3b, 0x67, 0x28], &[], RBP),
        (&[0x66, 0x90], &[], RBP),
        (&[0x0f, 0x87, 0xc3, 0, 0, 0], &[], RBP),
        (&[0xc3], &[], RBP),
        (&[0x48, 0x83, 0xc4, 16], whole, 1),
        (&[0x5d], &[RBP], 1),
        (&[0xe9, 0, 0, 0, 0], &[], RBP),
        (&[0x90], whole, 1),
    ];
    let storing: &[Instruction] = &[
        (&[0x48, 0x81, 0xec, 24, 0, 0, 0], &[], RBP),
        (&[0x48, 0x89, 0x6c, 0x24, 16], &[0, 0, 0], RBP),
        (&[0x90], whole, 1),
    ];
    for instructions in [pushing, storing] {
        let mut scene = Scene::new(17);
        let code = scene.jvm.compiled(scene.work, 4, &code_of(instructions), &[]);
        scene.assert_unwinds(code, instructions);
    }
}

#[test]
fn a_native_methods_wrapper_is_unwound_from_every_instruction() {
    let instructions: &[Instruction] = &[
        (&[0x55], &[], RBP),
        (&[0x48, 0x8b, 0xec], &[RBP], RBP),
        (&[0x48, 0x83, 0xec, 16], &[RBP], STACK),
        (&[0xc9], &[0, 0, RBP], STACK + 16),
        (&[0xc3], &[], RBP),
    ];
    let mut scene = Scene::new(17);
    let code = scene.jvm.compiled(scene.work, 0, &code_of(instructions), &[]);
    scene.assert_unwinds(code, instructions);
    assert_eq!(scene.step(&Sample::interrupted_at(code, &[])).0, "work:0 compiled");
}

#[test]
fn registers_that_a_compiled_method_has_pushed_are_passed_over() {
    let mut scene = Scene::new(25);
    let code = scene.jvm.compiled(scene.work, 4, &[], &[]);
    // A stub has left a return address in the frame, but stubs call no methods.
    let in_stub = scene.jvm.blob("stub", 0, &[0xe8, 0, 0, 0, 0]) + 5;
    let sample = Sample::interrupted_at(code + 0x20, &[1, 2, 0, in_stub, RBP, scene.in_main]);
    assert_eq!(scene.step(&sample).1, caller(scene.in_main, 6, RBP));
}

#[test]
fn an_interpreted_method_is_read_from_its_frame() {
    let mut scene = Scene::new(17);
    let (_, in_routine) = scene.jvm.interpreter(&[]);
    let (work, bytecode, in_main) = (scene.work, scene.jvm.bytecode_of(scene.work), scene.in_main);
    let stack = [bytecode + 2, 0, 0, 0, 0, work, 0, STACK + 12 * 8, RBP, in_main, 0, 0, 0];
    let sample = Sample { frame_pointer: STACK + 8 * 8, ..Sample::returning_to(in_routine, &stack) };
    assert_eq!(scene.step(&sample), ("work:10 interpreted".into(), caller(in_main, 12, RBP)));

    // The slot is only brought up to date for a call.
    let running = Sample { is_interrupted: true, registers: vec![(13, bytecode + 8)], ..sample.clone() };
    assert_eq!(scene.step(&running).0, "work:11 interpreted");
    let cut = Sample { stack: stack[..9].to_vec(), ..sample.clone() };
    assert_eq!(scene.step(&cut), ("work:10 interpreted".into(), Step::Cut));
    let mut of_another_method = sample;
    of_another_method.stack[0] = bytecode + 16;
    assert_eq!(scene.step(&of_another_method), ("doubt".into(), caller(in_main, 12, RBP)));
}

#[test]
fn the_interpreter_is_unwound_before_and_after_it_has_a_frame() {
    let mut scene = Scene::new(17);
    let (entry, in_routine) = scene.jvm.interpreter(&[0x58, 0x50, 0x55, 0x48, 0x8b, 0xec, 0x41, 0x55]);
    let (work, in_main, top) = (scene.work, scene.in_main, STACK + 3 * 8);
    for (ip, stack, frame_pointer, rax) in [
        (entry, [in_main, 0, 0, 0], RBP, 0),
        (entry + 1, [0, 0, 0, 0], RBP, in_main),
        (entry + 3, [RBP, in_main, 0, 0], RBP, 0),
        (entry + 6, [RBP, in_main, 0, 0], STACK, 0),
    ] {
        let registers = vec![(0, rax), (3, work), (13, top)];
        let sample = Sample { frame_pointer, registers, ..Sample::interrupted_at(ip, &stack) };
        assert_eq!(scene.step(&sample), ("work:10 interpreted".into(), caller(in_main, 3, RBP)));
    }
    let registers = vec![(3, top), (13, in_main)];
    let leaving = Sample { frame_pointer: RBP, registers, ..Sample::interrupted_at(in_routine, &[0; 4]) };
    assert_eq!(scene.step(&leaving), ("Interpreter:0 compiled".into(), caller(in_main, 3, RBP)));
}

#[test]
fn a_stub_is_unwound_with_or_without_a_frame_and_named_by_its_entry() {
    let mut scene = Scene::new(17);
    let in_main = scene.in_main;
    let [vtable, routines] = ["vtable chunks", "StubRoutines (2)"].map(|name| scene.jvm.blob(name, 0, &[]));
    let runtime = scene.jvm.blob("_new_array_Java", 16, &[]);
    scene.jvm.memory.put_words(scene.jvm.copy_stub, &[routines + 8]);
    scene.let_main_call(routines + 8);

    let bare = Sample { frame_pointer: RBP, ..Sample::interrupted_at(vtable, &[in_main]) };
    assert_eq!(scene.step(&bare), ("vtable chunks:0 compiled".into(), caller(in_main, 1, RBP)));
    // What an earlier call has left in the frame does not mislead.
    let linked = Sample { frame_pointer: STACK + 8, ..Sample::interrupted_at(routines + 32, &[in_main, RBP, in_main]) };
    assert_eq!(scene.step(&linked), ("jbyte_arraycopy:0 compiled".into(), caller(in_main, 3, RBP)));
    let pushed = Sample { frame_pointer: RBP, ..Sample::interrupted_at(vtable, &[1, 2, in_main]) };
    assert_eq!(scene.step(&pushed).1, caller(in_main, 3, RBP));
    let with_arguments = Sample::interrupted_at(routines + 32, &[1, in_main, 2, 3, 0, 0, RBP, in_main]);
    assert_eq!(scene.step(&with_arguments).1, caller(in_main, 2, 0));
    let through_vtable = scene.jvm.compiled(scene.work, 4, &[0xe8, 0, 0, 0, 0], &[]) + 5;
    scene.jvm.memory.put(through_vtable - 4, &(vtable.wrapping_sub(through_vtable) as u32).to_le_bytes());
    let nested = Sample { frame_pointer: STACK + 8, ..Sample::interrupted_at(vtable, &[in_main, 0, through_vtable]) };
    assert_eq!(scene.step(&nested).1, caller(in_main, 1, STACK + 8));
    let sized = Sample::returning_to(runtime + 8, &[RBP, in_main]);
    assert_eq!(scene.step(&sized), ("_new_array_Java:0 compiled".into(), caller(in_main, 2, RBP)));
}

#[test]
fn the_call_stub_leads_to_the_native_code_that_called_java() {
    let mut jvm = Jvm::new(17);
    let call_stub = jvm.blob("StubRoutines (1)", 0, &[]) + 40;
    jvm.memory.put_words(jvm.call_stub_return, &[call_stub]);
    let sample = Sample { frame_pointer: STACK + 8, ..Sample::returning_to(call_stub, &[0, RBP, LIBRARY + 9]) };
    let step = sample.step(&mut *jvm.open().unwrap(), &jvm.memory);
    assert_eq!(step, ("call_stub:0 compiled".into(), caller(LIBRARY + 9, 3, RBP)));
}

#[test]
fn a_virtual_thread_goes_on_in_its_carrier_where_its_mounted_frames_end() {
    let mut scene = Scene::new(25);
    let barrier = scene.jvm.blob("StubRoutines (continuationstubs)", 0, &[]) + 40;
    let sample = Sample { frame_pointer: STACK + 8, ..Sample::returning_to(barrier, &[0, RBP, scene.in_main]) };
    assert_eq!(scene.step(&sample), ("[unmounted frames]:0 compiled".into(), caller(scene.in_main, 3, RBP)));
}

#[test]
fn an_adapter_that_has_a_call_patched_is_unwound_past_what_earlier_calls_left() {
    let mut scene = Scene::new(17);
    let adapter = scene.jvm.blob("I2C/C2I adapters", 0, &[]) + 40;
    let (registers, stack) = (vec![(13, STACK + 16)], [scene.in_main, 0, scene.in_main]);
    let sample = Sample { frame_pointer: RBP, registers, ..Sample::returning_to(adapter, &stack) };
    assert_eq!(scene.step(&sample).1, caller(scene.in_main, 3, RBP));
}
