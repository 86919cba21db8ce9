//! What was written against version 0.1.0 keeps working. The three files beside this one are its examples, word for
//! word: if one stops compiling, mend the library and not the example.

#[expect(dead_code, reason = "it only has to compile")]
mod count;
#[expect(dead_code, reason = "it only has to compile")]
mod read;
#[expect(dead_code, reason = "it only has to compile")]
mod sample;

#[test]
fn a_recording_of_that_version_gives_its_samples_and_stored_names() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/tests/recordings/named.data");
    let mut recording = oxperf::Recording::open(path).unwrap();
    let samples: Vec<oxperf::Sample> = recording.by_ref().map(Result::unwrap).collect();
    assert_eq!(recording.warnings(), [""; 0]);
    assert_eq!(samples.len(), 42);
    assert_eq!(samples.iter().map(oxperf::Sample::period).sum::<u64>(), 84_168_336);

    let in_worker = samples.iter().find(|sample| sample.thread_name() == "worker").unwrap();
    let functions: Vec<_> = in_worker.stack().iter().map(oxperf::Frame::function).collect();
    assert_eq!(functions, ["inlined_loop", "hot_leaf", "run", "_start"].map(Some));
}
