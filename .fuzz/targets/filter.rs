//! Sample filters, and ftrace's.
#![no_main]

use oxperf_bpf::filter::{Filter, Subject, is_for_bpf};
use oxperf_format::attr::{Attr, SampleType};
use oxperf_format::tracepoint::Format;
use oxperf_format::tracepoint::predicate::Predicate;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let format =
        b"name: a\nID: 1\nfield:int pid; offset:0; size:4; signed:1;\nfield:char comm[8]; offset:4; size:8; signed:0;";
    let format = Format::parse("a", format, false).unwrap();
    let attr = Attr { sample_type: SampleType::all(), ..Attr::default() };
    _ = Filter::parse(&[text.to_owned()], Subject { attr: &attr, format: None, cgroup_id: &|_| Ok(1) });
    _ = is_for_bpf(text, &format);
    if let Some(predicate) = Predicate::parse(text, &format) {
        predicate.matches(b"1234comm\0\0\0\0", 0);
    }
});
