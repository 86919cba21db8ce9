//! An ELF file with its unwind rules, which then run on the file itself as a stack.
#![no_main]

use oxperf_symbols::Binary;
use oxperf_symbols::elf::Elf;
use oxperf_symbols::unwind::{Walker, X86_64};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Ok(elf) = Elf::parse(data.to_vec().into(), "input".as_ref()) else { return };
    let binary = Binary::new(elf, Default::default());
    let starts: Vec<u64> = binary.symbols().iter().take(16).map(|symbol| symbol.start).collect();
    for address in starts.into_iter().flat_map(|start| [start, start.wrapping_add(9)]) {
        _ = (binary.inlines(address, true), binary.line(address));
        if let Some((rule, mut walker)) = binary.unwind_rule(address).zip(Walker::new(&X86_64, |_| Some(0x1000), data))
        {
            _ = walker.step(&rule).and_then(|()| walker.step(&rule));
        }
    }
});
