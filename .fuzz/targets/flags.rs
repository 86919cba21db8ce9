//! The text of probes, `--where`, times, sizes, labels, cgroups and patterns.
#![no_main]

use oxperf_analysis::selection::{RecordedTimes, parse_length, parse_times};
use oxperf_base::{Machine, Nanos, Pattern, Result, parse_size};
use oxperf_capture::cgroup::Selector;
use oxperf_fleet::labels;
use oxperf_fleet::scope::{Conditions, parse_time};
use oxperf_fuzz::{empty_finder, stored};
use oxperf_runner::probes::ProbedCode;
use std::ops::RangeInclusive;

struct Minute;

impl RecordedTimes for Minute {
    fn first_sample(&self) -> Option<Nanos> {
        Some(Nanos::from_millis(1000))
    }

    fn span(&self) -> Result<RangeInclusive<Nanos>> {
        Ok(Nanos::from_millis(1000)..=Nanos::from_millis(61_000))
    }
}

/// Only works out the definitions. Nothing is added to the kernel.
fn resolve_probe(text: &str) {
    for program in [None, Some(stored("app"))] {
        let machine = Machine { sys: "/dev/null".into(), proc: "/dev/null".into() };
        let finder = empty_finder().into();
        let code = ProbedCode { program, module: None, finder, probes_inlined_copies: true, machine };
        for definition in code.resolve(text).into_iter().flatten().flatten() {
            _ = (definition.to_line(), definition.in_program());
        }
        _ = code.variables(text, true);
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    resolve_probe(text);
    _ = parse_times(text, &Minute).map(|times| times.parts_of(Nanos::ZERO..Nanos(u64::MAX)).count());
    _ = (parse_length(text, Nanos(1000)), parse_size(text), parse_time(text), Conditions::default().require(text));
    _ = (labels::parse(text), labels::of_cgroup(text), Selector::parse(text));
    _ = Pattern::new(text).map(|pattern| pattern.matches(text));
});
