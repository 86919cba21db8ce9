//! Parquet, pprof and folded text, from their bytes to a profile and back to Parquet.
#![no_main]

use oxperf_analysis::profile::Profile;
use oxperf_analysis::sums::ProfileRequest;
use oxperf_analysis::{Analysis, Options};
use oxperf_fleet::input::Input;
use oxperf_fleet::scope::{Kept, Scope};

// This replaces libFuzzer's hook, which would abort at a panic that the reader catches. Any other still ends the run.
libfuzzer_sys::fuzz_target!(init: drop(std::panic::take_hook()), |data: &[u8]| {
    let scope = Scope { kept: Kept { origins: true, lines: true, ..Kept::default() }, ..Scope::default() };
    let Ok(input) = Input::of_file(data, "input".as_ref(), &scope) else { return };
    _ = oxperf_fleet::parquet::encode(&input.contents.table, &[]);
    let Ok(analysis) = Analysis::of_table(input, "input", Options { threads: 1, ..Options::default() }) else { return };
    _ = Profile::collect(&analysis, &ProfileRequest { stacks: true, ..ProfileRequest::default() });
});
