//! jitdump and perf map files.
#![no_main]

use oxperf_symbols::jit::JitCode;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for code in [JitCode::from_dump(data), JitCode::from_map(&String::from_utf8_lossy(data))] {
        for function in code.functions.iter().take(8) {
            code.find(function.start, function.time);
        }
    }
});
