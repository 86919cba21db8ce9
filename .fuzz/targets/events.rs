//! The text of `-e`.
#![no_main]

use oxperf_base::Machine;
use oxperf_events::Catalog;

thread_local!(static CATALOG: Catalog = Catalog::new(Machine { sys: "/dev/null".into(), proc: "/dev/null".into() }));

libfuzzer_sys::fuzz_target!(|text: &str| {
    _ = CATALOG.with(|catalog| catalog.parse(text));
});
