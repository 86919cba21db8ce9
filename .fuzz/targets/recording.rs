//! perf.data, from its header to named stacks.
#![no_main]

use oxperf_analysis::profile::Profile;
use oxperf_analysis::sums::ProfileRequest;
use oxperf_analysis::{Analysis, Options};
use oxperf_format::read::Reader;
use std::io::{Seek, Write};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(data).and_then(|()| file.rewind()).unwrap();
    let Ok(reader) = Reader::from_file(file, "input") else { return };
    // Below an empty root, no file that the input names is opened.
    let finder = oxperf_symbols::Finder {
        symfs: Some("/dev/null".into()),
        kallsyms: Some("/dev/null".into()),
        ..Default::default()
    };
    let analysis = Analysis::new(reader, Options { threads: 1, finder: finder.into(), ..Options::default() });
    _ = Profile::collect(&analysis, &ProfileRequest { stacks: true, ..ProfileRequest::default() });
    _ = (analysis.quality().warnings(), analysis.metadata().tracepoint_formats(), analysis.metadata().groups());
});
