mod files;

use super::*;
use crate::testing::{Recording, SampleSpec, sample_at, seeded};
use oxperf_base::Tid;
use oxperf_format::attr::{AttrFlags, SampleType};
use oxperf_format::features::feature;
use oxperf_format::read::Reader;
use oxperf_format::record::{kind, misc};
use oxperf_format::write::{Destination, Writer, write_features};
use proptest::collection::vec;
use proptest::prelude::*;

const MILLISECOND: u64 = 1_000_000;

fn add_ring(recording: &mut Recording, times: &[u64]) {
    for time in times {
        recording.add(sample_at(*time));
    }
}

fn orderer_of(recording: &Recording) -> Orderer {
    Orderer::new(Source::new(recording.reader()))
}

/// The samples that can be taken without reading on, `most` at a time.
fn take_known(orderer: &mut Orderer, most: usize) -> Vec<Entry> {
    let mut entries = Vec::new();
    while let Some(run) = orderer.take(most).unwrap() {
        assert!((1..=most).contains(&run.entries().len()));
        entries.extend(run.entries().iter().filter(|entry| entry.is_sample));
    }
    entries
}

/// The times of the samples that each read lets go.
fn times_by_read(orderer: &mut Orderer) -> Vec<Vec<u64>> {
    let mut reads = Vec::new();
    while orderer.advance().unwrap() {
        reads.push(take_known(orderer, 100).iter().map(|entry| entry.time.0).collect());
        assert!(reads.len() < 20, "it reads past the end");
    }
    reads
}

#[test]
fn a_record_is_held_until_the_round_after_its_own_has_ended() {
    let mut recording = Recording::empty();
    for times in [&[10, 30, 20][..], &[40, 25, 30, 31], &[35, 50]] {
        add_ring(&mut recording, times);
        recording.end_round();
    }
    let mut orderer = orderer_of(&recording);
    assert_eq!(times_by_read(&mut orderer), [vec![], vec![10, 20, 25, 30, 30], vec![31, 35, 40], vec![], vec![50]]);
    assert_eq!(orderer.ledger, Ledger::default());
    assert_eq!(orderer.held_bytes, 0);
}

#[test]
fn without_rounds_nothing_is_let_go_before_the_end() {
    let mut recording = Recording::empty();
    add_ring(&mut recording, &[5, 6]);
    add_ring(recording.end_chunk(), &[1]);
    assert_eq!(times_by_read(&mut orderer_of(&recording)), [vec![], vec![], vec![1, 5, 6]]);
}

#[test]
fn a_long_recording_without_rounds_is_still_ordered() {
    let mut recording = Recording::empty();
    add_ring(&mut recording, &Vec::from_iter(2..20_000));
    add_ring(recording.end_chunk(), &[1]);
    assert!(recording.chunks[0].len() > 1 << 20);
    assert!(times_by_read(&mut orderer_of(&recording)).concat().is_sorted());
}

#[test]
fn what_comes_after_later_records_were_let_go_is_counted() {
    let mut recording = Recording::empty();
    add_ring(&mut recording, &[0, 7]);
    add_ring(recording.end_chunk(), &[5, 9]);
    add_ring(recording.end_chunk(), &[1, 8]);
    let mut orderer = orderer_of(&recording);
    orderer.most_held_bytes = recording.chunks[0].len();
    assert_eq!(times_by_read(&mut orderer), [vec![0], vec![5, 7], vec![1, 8], vec![9]]);
    assert_eq!(orderer.ledger.count(Loss::NotOrdered), 1);

    let mut orderer = orderer_of(&recording);
    orderer.most_held_bytes = 0;
    times_by_read(&mut orderer);
    assert_eq!(orderer.ledger.count(Loss::NotOrdered), 3);
}

#[test]
fn what_may_be_held_follows_what_has_been_read() {
    let mut recording = Recording::empty();
    add_ring(&mut recording, &[5, 7]);
    let mut file = tempfile::tempfile().unwrap();
    let mut writer =
        Writer::create(Destination::File(file.try_clone().unwrap()), &recording.metadata, Some(1)).unwrap();
    writer.write(&recording.chunks[0]).unwrap();
    let size = std::io::Seek::stream_position(&mut file).unwrap();
    writer.finish().unwrap();
    std::io::Seek::rewind(&mut file).unwrap();
    let mut orderer = Orderer::new(Source::new(Reader::from_file(file, "test").unwrap()));
    orderer.advance().unwrap();
    assert_eq!(orderer.allowed_by_size, (128 << 20) + 1024 * size);
    for (allowed, taken) in [(orderer.held_bytes, 0), (orderer.held_bytes - 1, 2)] {
        orderer.allowed_by_size = allowed as u64;
        assert_eq!(take_known(&mut orderer, 10).iter().filter(|entry| entry.is_sample).count(), taken);
    }
}

#[test]
fn a_run_is_given_whole_where_nothing_comes_between() {
    let mut recording = Recording::empty();
    add_ring(&mut recording, &[1, 2, 2, 3, 9, 4]);
    let mut orderer = orderer_of(&recording);
    while orderer.advance().unwrap() {}
    let lengths: Vec<usize> =
        std::iter::from_fn(|| orderer.take(100).unwrap()).take(9).map(|run| run.entries().len()).collect();
    assert_eq!(lengths, [4, 1, 1]);
}

#[test]
fn the_room_of_a_finished_run_is_used_again() {
    let mut recording = Recording::empty();
    for time in 1..15 {
        recording.add(sample_at(time)).end_round();
    }
    let mut orderer = orderer_of(&recording);
    times_by_read(&mut orderer);
    assert!(orderer.slots.len() <= 4, "{}", orderer.slots.len());
}

#[test]
fn records_stay_in_the_order_of_the_file_where_times_are_missing_or_ignored() {
    let threads = |change: fn(&mut Recording), ignores_times| {
        let mut recording = Recording::empty();
        recording.add(SampleSpec { tid: 1, ..sample_at(9) }).add(SampleSpec { tid: 2, ..sample_at(3) });
        change(&mut recording);
        let mut orderer = orderer_of(&recording);
        orderer.source.ignores_times = ignores_times;
        while orderer.advance().unwrap() {}
        take_known(&mut orderer, 9).iter().map(|entry| entry.tid.0).collect::<Vec<_>>()
    };
    assert_eq!(threads(|_| {}, false), [2, 1]);
    assert_eq!(threads(|_| {}, true), [1, 2]);
    assert_eq!(threads(|recording| recording.attr().set(AttrFlags::SAMPLE_ID_ALL, false), false), [1, 2]);
    assert_eq!(threads(|recording| recording.attr().sample_type.remove(SampleType::TIME), false), [1, 2]);
}

#[test]
fn a_record_without_a_time_is_taken_at_once() {
    let mut recording = Recording::empty();
    recording.add(sample_at(5)).add(sample_at(u64::MAX));
    // The recorder's own records have no trailer, whatever their last bytes look like.
    recording.raw(kind::ATTR, 0, &[7, 7, 7, 1]);
    let mut orderer = orderer_of(&recording);
    orderer.advance().unwrap();
    let run = orderer.take(9).unwrap().unwrap();
    assert_eq!(run.entries().iter().map(|entry| entry.is_sample).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn a_sample_of_no_event_is_counted_as_damaged() {
    let mut recording = Recording::empty();
    recording.add(SampleSpec { event: 7, ..sample_at(1) }).raw(kind::SAMPLE, misc::USER, &[1]).add(sample_at(2));
    let mut orderer = orderer_of(&recording);
    assert_eq!(times_by_read(&mut orderer).concat(), [2]);
    assert_eq!(orderer.source.ledger.count(Loss::DamagedSample), 2);
}

#[test]
fn the_streams_of_a_directory_are_merged_as_far_as_the_slowest_has_come() {
    let folder = tempfile::tempdir().unwrap();
    for (number, milliseconds) in [[5, 20, 45], [1, 22, 30]].into_iter().enumerate() {
        let mut ring = Recording::empty();
        add_ring(&mut ring, &milliseconds.map(|time| time * MILLISECOND));
        // These say nothing of the other streams.
        ring.end_round().end_round();
        std::fs::write(folder.path().join(format!("data.{number}")), ring.chunks.concat()).unwrap();
    }
    let mut header = Recording::empty().metadata;
    let path = folder.path().join("data");
    let file = std::fs::File::create(&path).unwrap();
    Writer::create(Destination::File(file.try_clone().unwrap()), &header, None).unwrap().finish().unwrap();
    // Our writer makes no directories, and leaves this feature out.
    header.features.replace(feature::DIR_FORMAT).extend(1u64.to_ne_bytes());
    write_features(&file, Reader::open(&path).unwrap().layout().unwrap().data_offset, &header.features).unwrap();

    let mut orderer = Orderer::new(Source::new(Reader::open(folder.path()).unwrap()));
    let reads = times_by_read(&mut orderer).into_iter().filter(|times| !times.is_empty());
    let reads: Vec<Vec<u64>> = reads.map(|times| times.iter().map(|time| time / MILLISECOND).collect()).collect();
    assert_eq!(reads, [vec![1, 5, 20], vec![22, 30], vec![45]]);
}

proptest! {
    #![proptest_config(seeded(100))]

    /// A round's records may be as old as the end of the round before the last, as they are when rings are drained in
    /// turn.
    #[test]
    fn any_rounds_come_out_as_a_stable_sort_gives_them(
        rounds in vec(vec(vec(1..20u64, 0..8), 0..4), 1..8),
        most in 1..6usize,
    ) {
        let mut recording = Recording::empty();
        let mut written = Vec::new();
        let (mut settled, mut latest) = (0, 0);
        for rings in rounds {
            let latest_before = latest;
            for mut ring in rings {
                ring.sort_unstable();
                for time in ring.into_iter().map(|delay| settled + delay) {
                    let tid = written.len() as u32;
                    recording.add(SampleSpec { tid, ..sample_at(time) });
                    written.push((Nanos(time), Tid(tid)));
                    latest = latest.max(time);
                }
            }
            recording.end_round();
            settled = latest_before;
        }
        let mut orderer = orderer_of(&recording);
        let mut read = Vec::new();
        while orderer.advance().unwrap() {
            read.extend(take_known(&mut orderer, most).iter().map(|entry| (entry.time, entry.tid)));
        }
        written.sort_unstable();
        prop_assert_eq!(read, written);
    }
}
