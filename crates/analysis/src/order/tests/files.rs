//! Recordings that are read block by block.

use super::*;
use crate::testing::APP;
use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::FileExt;

fn file_of(recording: &Recording) -> File {
    let mut file = tempfile::tempfile().unwrap();
    let mut writer = Writer::create(Destination::File(file.try_clone().unwrap()), &recording.metadata, None).unwrap();
    writer.write(&recording.chunks.concat()).unwrap();
    writer.finish().unwrap();
    file.rewind().unwrap();
    file
}

fn open(file: &File) -> Orderer {
    let mut file = file.try_clone().unwrap();
    file.rewind().unwrap();
    Orderer::new(Source::new(Reader::from_file(file, "test").unwrap()))
}

/// What has come of reading a whole file.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    samples: Vec<(Nanos, Tid)>,
    from_blocks: usize,
    most_held_bytes: usize,
}

/// Asks for up to so many blocks at a time, and delivers the last first.
fn read_all(orderer: &mut Orderer, workers: usize) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    loop {
        let requests: Vec<_> = (0..workers).map_while(|_| orderer.source.request()).collect();
        for request in requests.into_iter().rev() {
            orderer.source.deliver(request.read());
        }
        if !orderer.advance()? {
            return Ok(outcome);
        }
        while let Some(run) = orderer.take(100)? {
            let samples = run.entries().iter().filter(|entry| entry.is_sample);
            outcome.samples.extend(samples.map(|entry| (entry.time, entry.tid)));
            outcome.from_blocks += if run.scanned.is_block { run.entries().len() } else { 0 };
            outcome.most_held_bytes = outcome.most_held_bytes.max(orderer.held_bytes);
        }
    }
}

/// Each ring's samples, one ring after another.
fn rings_in_turn() -> Recording {
    let mut recording = Recording::empty();
    for ring in 0..3 {
        for time in 1..30_000 {
            recording.add(SampleSpec { tid: ring, ..sample_at(time) });
        }
    }
    recording
}

#[test]
fn a_file_without_rounds_is_ordered_without_being_held() {
    let recording = rings_in_turn();
    let mut orderer = open(&file_of(&recording));
    orderer.held_bytes_without_rounds = 0;
    let outcome = read_all(&mut orderer, 2).unwrap();
    let expected: Vec<_> = (1..30_000).flat_map(|time| (0..3).map(move |ring| (Nanos(time), Tid(ring)))).collect();
    assert!(outcome.samples == expected);
    assert!(outcome.most_held_bytes < recording.chunks[0].len() / 5, "{}", outcome.most_held_bytes);
    assert_eq!((orderer.held_bytes, orderer.ledger), (0, Ledger::default()));
}

#[test]
fn a_file_that_changes_before_its_second_reading_is_an_error() {
    let file = file_of(&rings_in_turn());
    let mut orderer = open(&file);
    orderer.held_bytes_without_rounds = 0;
    for _ in 0..10 {
        let block = orderer.source.request().unwrap().read();
        orderer.source.deliver(block);
        orderer.advance().unwrap();
    }
    file.write_all_at(&[0; 200], 1 << 20).unwrap();
    assert!(read_all(&mut orderer, 1).unwrap_err().to_string().contains("could not be read a second time"));
}

#[test]
fn blocks_give_each_sound_record_once_whatever_the_samples_hold() {
    let mut recording = Recording::empty();
    recording.attr().sample_type |= SampleType::RAW;
    // It reads as a sample of 64 bytes, so a guess within such data finds records.
    let lookalike = [64 << 48 | u64::from(kind::SAMPLE), 1, 0, 77 << 32, 5, 0, 1, 0];
    for time in 1..4000 {
        let words = if time / 500 % 2 == 0 { vec![0; 125] } else { lookalike.repeat(time as usize % 31) };
        recording.add(SampleSpec { tail: [&[8 * words.len() as u64 + 4], &words[..]].concat(), ..sample_at(time) });
        match time % 900 {
            0 => recording.end_round(),
            1 => recording.raw(kind::THREAD_MAP, 0, &[0]),
            _ => &mut recording,
        };
    }
    let file = file_of(&recording);
    // Among the samples of zeros, this costs the two whose headers it covers.
    file.write_all_at(&[0xff; 2 * 1080], 300_000).unwrap();
    let outcomes = [0, 1, 3, 100].map(|workers| {
        let mut orderer = open(&file);
        let outcome = read_all(&mut orderer, workers).unwrap();
        assert_eq!(orderer.source.reader.damage.findings.len(), 1);
        outcome
    });
    let Outcome { samples, from_blocks, .. } = &outcomes[0];
    assert_eq!(samples.len(), 3999 - 2);
    assert!(samples.is_sorted_by(|a, b| a < b) && samples.iter().all(|(_, tid)| *tid == Tid(APP)));
    assert!((1000..3900).contains(from_blocks), "{from_blocks}");
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]));
}

#[test]
fn a_pipe_that_was_saved_is_read_by_blocks_too() {
    let recording = rings_in_turn();
    let file = tempfile::tempfile().unwrap();
    let pipe = Destination::Pipe(Box::new(file.try_clone().unwrap()));
    let mut writer = Writer::create(pipe, &recording.metadata, None).unwrap();
    writer.write(&recording.chunks.concat()).unwrap();
    writer.finish().unwrap();
    let outcome = read_all(&mut open(&file), 2).unwrap();
    assert!(outcome.samples.is_sorted() && outcome.samples.len() == 3 * 29_999 && outcome.from_blocks > 70_000);
}

#[test]
fn what_is_held_of_a_pipe_is_counted_with_its_empty_room_which_is_small() {
    let recording = rings_in_turn();
    let size = recording.chunks[0].len();
    let (input, output) = std::io::pipe().unwrap();
    let Recording { metadata, chunks, .. } = recording;
    let writing = std::thread::spawn(move || {
        let mut writer = Writer::create(Destination::Pipe(Box::new(output)), &metadata, None).unwrap();
        writer.write(&chunks.concat()).unwrap();
        writer.finish().unwrap();
    });
    let reader = Reader::from_file(std::os::fd::OwnedFd::from(input).into(), "test").unwrap();
    let mut orderer = Orderer::new(Source::new(reader));
    while orderer.advance().unwrap() {}
    writing.join().unwrap();
    // How much each read gives is up to the scheduler, but a chunk is what one has given.
    let chunks = orderer.slots.iter().filter(|slot| matches!(slot, Some(HeldRun::InMemory { .. }))).count();
    assert!((size + 1..(1 << 20) + chunks * (129 << 10)).contains(&orderer.held_bytes), "{}", orderer.held_bytes);
}
