//! Tests of Go's table, through the questions that a binary answers.

mod table;

use super::Problem;
use super::header::Version;
use super::runs::{Run, Runs};
use crate::elf::InstructionSet;
use crate::testing::{ElfBuilder, SectionSpec, function, note, seeded};
use crate::unwind::{ARM64, Arch, Position, Walker, X86_64};
use crate::{Binary, Finder, SourceLine};
use object::elf;
use oxperf_base::Address;
use proptest::prelude::*;
use std::sync::Arc;
use table::{CALLS_OFFSET, END, LEAF, OUTER, Program, TABLE, TEXT};

const VERSIONS: [Version; 3] = [Version::Go116, Version::Go118, Version::Go120];
const IN_INNER: u64 = OUTER + 24;
const INNER_IN_FULL: &str = "/src/b.go:31 main.inner /src/b.go:21 main.middle /src/a.go:11 main.outer";

fn binary(file: ElfBuilder) -> Binary {
    Binary::new(file.parse(), Arc::new(Finder::default()))
}

/// From the inside out, each line and then the function that it is in.
fn describe(binary: &Binary, address: u64) -> String {
    let address = Address(address);
    let place = |source: SourceLine| format!("{}:{}", source.path, source.line);
    let mut words = Vec::from_iter(binary.line(address).map(place));
    for inline in binary.inlines(address, true) {
        words.push(inline.name.to_string());
        words.extend(inline.site.map(place));
    }
    words.extend(binary.symbol(address).map(|symbol| symbol.name));
    words.join(" ")
}

#[track_caller]
fn assert_is_read(file: ElfBuilder) {
    let binary = binary(file);
    let expected = [
        (TEXT, ""),
        (OUTER, "/src/a.go:10 main.outer"),
        (OUTER + 16, "/src/b.go:21 main.middle /src/a.go:11 main.outer"),
        (IN_INNER, INNER_IN_FULL),
        (OUTER + 55, "/src/a.go:12 main.outer"),
        (OUTER + 56, ""),
        (LEAF, "/src/a.go:40 main.leaf.1"),
        (END, ""),
    ];
    for (address, description) in expected {
        assert_eq!(describe(&binary, address), description, "at {address:#x}");
    }
    assert_eq!(binary.function_around(Address(IN_INNER)), Some(Address(OUTER)..Address(OUTER + 56)));
    assert_eq!(binary.addresses_of_line("b.go", 31), [Address(IN_INNER)]);
    assert_eq!(binary.addresses_of_line("a.go", 31), []);
    assert_eq!(binary.damage(), None);
}

/// What is left of the answer in `main.inner`, and why.
fn outcome(file: ElfBuilder) -> (String, Option<&'static str>) {
    let binary = binary(file);
    (describe(&binary, IN_INNER), binary.damage())
}

#[test]
fn each_version_gives_names_lines_and_inlined_calls_on_each_machine() {
    for version in VERSIONS {
        for machine in [InstructionSet::X86_64, InstructionSet::Arm64, InstructionSet::X86] {
            assert_is_read(Program::for_machine(machine, version).file());
        }
    }
}

#[test]
fn pointers_may_be_only_in_the_relocations() {
    for version in VERSIONS {
        let program = Program::relocated(version);
        let file = program.file_without_table().section(".go.buildinfo", &[]);
        assert_is_read(file.data(".data.rel.ro.gopclntab", TABLE, &program.table));
    }
}

#[test]
fn a_table_without_a_section_of_its_own_is_searched_for_but_only_in_a_file_of_go() {
    let program = Program::new(Version::Go120);
    // Something that only begins like a table comes first.
    let merged = [&program.table[..8], &[0; 8], &program.table].concat();
    let file = program.file_without_table().data(".data.rel.ro", TABLE - 16, &merged);
    assert_eq!(outcome(file.clone()), (String::new(), None));
    assert_is_read(file.clone().section(".go.buildinfo", &[]));
    let go_note = SectionSpec { kind: elf::SHT_NOTE, ..SectionSpec::new(".note", &note("Go", 4, b"id")) };
    assert_is_read(file.with(go_note).without_section_headers());
}

#[test]
fn the_linkers_symbols_come_first_and_are_named_as_the_runtime_names_them() {
    let file = Program::new(Version::Go120).file().symbols(elf::SHT_SYMTAB, &[function("main.own.abi0", OUTER, 56)]);
    let binary = binary(file);
    assert_eq!(Vec::from_iter(binary.symbols().iter().map(|symbol| symbol.name)), ["main.own", "main.leaf.1"]);
    assert_eq!(binary.symbols().named("main.own.abi0").count(), 1);
}

#[test]
fn another_version_is_named_and_not_read() {
    for (magic, problem) in [(0xfb, Problem::TooOld), (0xf2, Problem::UnknownVersion)] {
        let mut program = Program::new(Version::Go120);
        program.table[0] = magic;
        assert_eq!(outcome(program.file()), (String::new(), Some(problem.text())));
    }
    let without_table = Program::new(Version::Go120).file_without_table().section(".go.buildinfo", &[]);
    assert_eq!(outcome(without_table), (String::new(), Some(Problem::NotFound.text())));
}

#[test]
fn a_module_with_other_fields_costs_only_the_inlined_calls() {
    let mut program = Program::new(Version::Go120);
    // A length, where the end of the types was.
    program.set_module_field(38, 0x100);
    assert_eq!(outcome(program.file()), ("/src/b.go:31 main.outer".into(), Some(Problem::UnknownModule.text())));
}

#[test]
fn code_that_a_linker_has_spread_out_gets_no_false_names() {
    let mut program = Program::new(Version::Go120);
    program.set_module_field(21, END + 16);
    assert_eq!(outcome(program.file()), (String::new(), Some(Problem::SplitCode.text())));
}

#[test]
fn an_inlined_call_inside_itself_or_with_half_a_name_is_damage() {
    let second_call = CALLS_OFFSET + 16;
    for (field, value) in [(8, 24), (4, 1)] {
        let mut program = Program::new(Version::Go120);
        program.function_data[second_call + field] = value;
        assert_eq!(outcome(program.file()), ("/src/b.go:31 main.outer".into(), Some(Problem::Damaged.text())));
    }
}

#[test]
fn runs_have_numbers_of_several_bytes_and_end_with_their_function() {
    let runs = |bytes| Vec::from_iter(Runs::new(bytes, 4, Address(0)..Address(0x404)));
    let run = |start, end, value| Run { code: Address(start)..Address(end), value };
    // No change at first, then 300 more for 0x100 instructions, then one instruction too many.
    assert_eq!(runs(&[0, 1, 0xd8, 4, 0x80, 2, 2, 1]), [run(0, 4, -1), run(4, 0x404, 299)]);
    assert_eq!(runs(&[3, 1, 0, 1]), [run(0, 4, -3)]);
    assert_eq!(runs(&[0x80; 9]), []);
}

/// The return address, the growth of the stack pointer and the frame pointer after steps from these addresses.
///
/// Each word of the stack holds 100 more than its index, and each other register holds its number.
fn unwind(machine: InstructionSet, addresses: &[u64]) -> (u64, u64, u64) {
    const STACK: u64 = 0x7000;
    let binary = binary(Program::for_machine(machine, Version::Go120).file());
    let (arch, stack_pointer): (&Arch, _) = if machine == InstructionSet::Arm64 { (&ARM64, 31) } else { (&X86_64, 7) };
    let stack = Vec::from_iter((100..116u64).flat_map(u64::to_le_bytes));
    let register = |number: u8| Some(if number == stack_pointer { STACK } else { number.into() });
    let mut walker = Walker::new(arch, register, &stack).unwrap();
    for address in addresses {
        walker.step(&binary.unwind_rule(Address(*address), Position::Interrupted).unwrap()).unwrap();
    }
    (walker.ip.0, walker.stack_pointer().0 - STACK, walker.frame_pointer().unwrap().0)
}

#[test]
fn on_x86_64_the_return_address_is_above_the_frame() {
    assert_eq!(unwind(InstructionSet::X86_64, &[OUTER]), (100, 8, 6));
    assert_eq!(unwind(InstructionSet::X86_64, &[IN_INNER]), (104, 40, 103));
    assert_eq!(unwind(InstructionSet::X86_64, &[LEAF, IN_INNER]), (105, 48, 104));
}

#[test]
fn on_arm64_it_is_in_its_register_or_at_the_bottom_of_the_frame() {
    assert_eq!(unwind(InstructionSet::Arm64, &[LEAF]), (30, 0, 29));
    assert_eq!(unwind(InstructionSet::Arm64, &[IN_INNER, IN_INNER]), (104, 64, 103));
}

#[test]
fn only_a_function_without_a_frame_is_known_to_keep_no_frame_pointer() {
    let binary = binary(Program::new(Version::Go120).file());
    assert_eq!([OUTER, LEAF].map(|address| binary.keeps_frame_pointer(Address(address))), [None, Some(false)]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_the_damage_a_function_holds_the_address_that_led_to_it(
        version in prop::sample::select(&VERSIONS),
        changes in prop::collection::vec((0..4, any::<prop::sample::Index>(), any::<u8>()), 1..24),
        cut in prop::option::weighted(0.1, any::<prop::sample::Index>()),
    ) {
        let mut program = Program::new(version);
        for (part, place, value) in changes {
            let bytes = match part {
                0 => &mut program.function_data,
                1 => &mut program.module,
                _ => &mut program.table,
            };
            *place.get_mut(bytes) = value;
        }
        if let Some(cut) = cut {
            program.table.truncate(cut.index(program.table.len()));
        }
        let binary = binary(program.file());
        for address in (TEXT..END).step_by(4).map(Address) {
            describe(&binary, address.0);
            binary.unwind_rule(address, Position::Calling);
            prop_assert!(binary.function_around(address).is_none_or(|function| function.contains(&address)));
        }
    }
}
