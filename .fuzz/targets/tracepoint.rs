//! A tracepoint's format, printing itself as its record.
#![no_main]

use oxperf_format::tracepoint::{Format, tracing_data};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    for format in Format::parse("system", data, false).into_iter().chain(tracing_data::decode(data)) {
        format.print(data, &mut |_| None, &mut Vec::new());
        format.print_fields(data, &mut Vec::new());
    }
});
