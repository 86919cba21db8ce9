//! What the reader tells of a recording that is not whole.

use oxperf_format::attr::{Attr, SampleType, pmu_type};
use oxperf_format::bytes::Put;
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::record::{self, kind, misc};
use oxperf_format::write::{Destination, Writer};

#[test]
fn losses_and_damaged_samples_are_counted_and_warned_of() {
    let mut attr = Attr::new(pmu_type::SOFTWARE, 0);
    attr.sample_type = SampleType::IP | SampleType::PERIOD;
    let mut metadata = Metadata::default();
    metadata.add_event(Event { name: "cpu-clock".to_owned(), attr, ids: vec![1] });
    let mut records = Vec::new();
    // The second sample ends before its period.
    for (kind, body) in [(kind::SAMPLE, &[0x1000, 5][..]), (kind::SAMPLE, &[0x1000]), (kind::LOST, &[1, 3])] {
        record::append(&mut records, kind, misc::USER, |out| _ = out.put_words(body));
    }
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("damaged.data");
    let mut writer = Writer::create(Destination::File(std::fs::File::create(&path).unwrap()), &metadata, None).unwrap();
    writer.write(&records).unwrap();
    writer.finish().unwrap();

    let mut recording = oxperf::Recording::open(&path).unwrap();
    let periods: Vec<u64> = recording.by_ref().map(|sample| sample.unwrap().period()).collect();
    assert_eq!((periods, recording.lost(), recording.damaged_samples()), (vec![5], 3, 1));
    let warnings = recording.warnings();
    assert!(warnings[0].ends_with("skipped 1 damaged samples"), "{warnings:?}");
    assert!(warnings[1].starts_with("3 samples or other records"), "{warnings:?}");
}
