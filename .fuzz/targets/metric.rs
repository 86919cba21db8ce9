//! The expressions of metrics.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = oxperf_events::metric::Expression::parse(text).map(|expression| expression.evaluate(&|_| 1.0));
});
