//! An ELF file: its symbols, DWARF, Go's table, instructions, and its unwind rules, which run on the file as a stack.
//!
//! The file is also its own `.dwp` package and its own `.dwo` file.
#![no_main]

use oxperf_base::{Address, FileOffset};
use oxperf_fuzz::{empty_finder, follow_type};
use oxperf_runner::probes::Program;
use oxperf_symbols::Binary;
use oxperf_symbols::disassemble::disassemble;
use oxperf_symbols::elf::Elf;
use oxperf_symbols::unwind::{Position, Walker, X86_64};

fn read_code(binary: &Binary, address: Address) {
    _ = (binary.symbol_by_jump(address), binary.function_around(address), binary.code_around(address));
    _ = (binary.follows_call(address), binary.callees_before(address), binary.is_only_called_directly(address));
    _ = (binary.calls_like(address), binary.calls_around(address), binary.distance_to_base(address, 6));
    if let Some(code) = binary.elf.bytes_from(address) {
        disassemble(binary.elf.instruction_set, &code[..code.len().min(32)], address, false);
    }
}

fn unwind(binary: &Binary, address: Address, stack: &[u8]) {
    _ = (binary.keeps_frame_pointer(address), binary.unwind_rule(address, Position::Interrupted));
    if let Some(rule) = binary.unwind_rule(address, Position::Calling)
        && let Some(mut walker) = Walker::new(&X86_64, |_| Some(0x1000), stack)
    {
        _ = walker.step(&rule).and_then(|()| walker.step(&rule));
    }
}

fn read_sources(binary: &Binary, addresses: &[Address]) {
    let scopes = binary.scopes();
    for &address in addresses {
        _ = binary.inlines(address, true);
        if let Some(line) = binary.line(address) {
            _ = binary.addresses_of_line(&line.path, line.line);
            _ = scopes.as_ref().map(|scopes| scopes.statements_of(&line.path));
        }
        let Some(scopes) = &scopes else { continue };
        _ = (scopes.rows_in(address..address.end_of(64)), scopes.inlined_copies("b"));
        let scope_of = |function| scopes.at(address, function, binary.frame_address(address));
        for scope in [None, Some("b")].into_iter().filter_map(scope_of) {
            scope.variables.iter().take(16).for_each(|variable| follow_type(scope.types(), variable.of, 4));
        }
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input");
    let Ok(elf) = Elf::parse(data.to_vec().into(), &path) else { return };
    std::fs::write(&path, data).unwrap();
    for extension in ["dwp", "dwo"] {
        std::os::unix::fs::symlink(&path, path.with_extension(extension)).unwrap();
    }
    _ = (elf.fingerprint(), elf.exports_with("b"), elf.full_table_with("b"), elf.symbols_starting_with(&["b"]));
    _ = (elf.bias_of_code(Address(0x1000)..Address(0x9000), FileOffset(0)), elf.embedded().count());
    _ = Program::open(&path).map(|program| program.markers());
    let binary = Binary::new(elf, empty_finder().into());
    let starts = binary.symbols().iter().take(12).map(|symbol| symbol.start);
    let addresses = Vec::from_iter(starts.flat_map(|start| [start, start.plus(9)]));
    for &address in &addresses {
        read_code(&binary, address);
        unwind(&binary, address, data);
    }
    read_sources(&binary, &addresses);
    _ = (binary.at_offset(FileOffset(data.len() as u64 * 3 / 4)), binary.is_stripped(), binary.damage());
});
