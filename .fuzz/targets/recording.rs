//! perf.data, from its header to its views.
#![no_main]

use oxperf_analysis::counts::replay;
use oxperf_format::features::feature;
use oxperf_format::read::Reader;
use oxperf_fuzz::{analyse, show};
use std::io::{Seek, Write};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(data).and_then(|()| file.rewind()).unwrap();
    let Ok(analysis) = Reader::from_file(file, "input").map(analyse) else { return };
    if analysis.metadata().features.has(feature::STAT) {
        _ = replay(&analysis, |_, _| Ok(()));
    } else {
        show(&analysis);
    }
});
