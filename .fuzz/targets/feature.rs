//! One feature of a stored recording's header: its number, then its contents.
//!
//! oxperf's own features are compressed and have checksums, so damage to a whole recording never gets into them.
#![no_main]

use oxperf_format::features::feature;
use oxperf_format::metadata::Metadata;
use oxperf_format::read::Reader;
use oxperf_fuzz::{analyse, reader_of, show, stored};
use std::sync::LazyLock;

static STORED: LazyLock<(Metadata, Vec<u8>)> = LazyLock::new(|| {
    let mut reader = Reader::open(&stored("named.data")).unwrap();
    let mut records = Vec::new();
    while let Some(chunk) = reader.next_chunk(0).unwrap() {
        records.extend(chunk.records().flat_map(|(_, record)| record.bytes));
    }
    (Metadata::clone(reader.metadata()), records)
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&number, contents)) = data.split_first() else { return };
    let mut metadata = STORED.0.clone();
    let features = &mut metadata.features;
    if number >= feature::FINGERPRINTS {
        features.set_extension(number, contents).unwrap();
    } else {
        features.replace(number).extend_from_slice(contents);
    }
    _ = (features.activity(), features.heap_closing(), features.topology(), features.cpus_of_nodes());
    _ = features.memory_nodes().map(|nodes| nodes.node_of(1 << 30));
    if let Some(reader) = reader_of(&metadata, &STORED.1) {
        show(&analyse(reader));
    }
});
