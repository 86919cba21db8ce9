//! jitdump and perf map files, the names in them, and the ELF files that are made of them.
#![no_main]

use oxperf_symbols::jit::{JitCode, JitName};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for code in [JitCode::from_dump(data), JitCode::from_map(&String::from_utf8_lossy(data))] {
        for (index, function) in code.functions.iter().enumerate().take(8) {
            code.find(function.start, function.time);
            _ = (JitName::parse(&function.name), function.line_at(1));
            _ = (code.image_of(index), code.unwind_rule(index, 1), code.replaces_on_stack(index));
        }
    }
});
