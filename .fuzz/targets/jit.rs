//! jitdump and perf map files.
#![no_main]

use oxperf_symbols::jit::JitCode;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for code in [JitCode::from_dump(data), JitCode::from_map(&oxperf_base::text::decode_text(data))] {
        code.functions.iter().take(8).for_each(|function| _ = code.find(function.start, function.time));
    }
});
