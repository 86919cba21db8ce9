//! Sample filters, and ftrace's.
#![no_main]

use oxperf_bpf::filter::{Filter, Subject, is_for_bpf};
use oxperf_format::attr::Attr;
use oxperf_format::tracepoint::Format;
use oxperf_format::tracepoint::predicate::Predicate;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let format =
        b"name: a\nID: 1\nfield:int pid; offset:0; size:4; signed:1;\nfield:char comm[8]; offset:4; size:8; signed:0;";
    let (format, attr) =
        (Format::parse("a", format, false).unwrap(), Attr { sample_type: u64::MAX, ..Attr::default() });
    _ = Filter::parse(&[text.to_owned()], Subject { attr: &attr, format: None, cgroup_id: &|_| Ok(1) });
    _ = is_for_bpf(text, &format);
    Predicate::parse(text, &format).map(|predicate| predicate.matches(b"1234comm\0\0\0\0", 0));
});
