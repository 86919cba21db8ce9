//! Files of a recording, fed with built records.

use super::open_file::{FileRecipe, OpenFile};
use super::series::FileSeries;
use super::settings::{RecordSettings, Rotation};
use crate::sample::handover::{BacklogLimits, Handover};
use oxperf_analysis::{Analysis, Options};
use oxperf_base::machine::list_folder;
use oxperf_base::{Ledger, Loss, Machine, Nanos, Pid, Tid};
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use oxperf_format::bytes::Put;
use oxperf_format::features::feature;
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::read::Reader;
use oxperf_format::record::{self, kind, misc};
use oxperf_format::sample::{Origin, Sample};
use oxperf_format::sideband::Sideband;
use oxperf_format::write::Destination;
use oxperf_rewrite::OutputFile;
use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

const SNAPSHOT_BYTES: usize = 1000;

fn metadata() -> Metadata {
    let attr = Attr {
        sample_type: SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::STACK_USER,
        sample_stack_user: SNAPSHOT_BYTES as u32,
        sample_period: 1,
        flags: AttrFlags::SAMPLE_ID_ALL,
        ..Attr::new(pmu_type::SOFTWARE, software::CPU_CLOCK)
    };
    let mut metadata = Metadata::default();
    metadata.add_event(Event { name: "cpu-clock".to_owned(), attr, ids: vec![1] });
    metadata.features.replace(feature::VERSION).put_string("oxperf-test");
    metadata
}

/// So many samples with snapshots, and then a thread's name.
fn samples(count: u64) -> Vec<u8> {
    let attr = metadata().events()[0].attr;
    let mut sample = Sample::default();
    sample.origin = Origin { pid: Pid(5), tid: Tid(5), time: Nanos(100), ..Origin::default() };
    let mut records = Vec::new();
    for _ in 0..count {
        record::append(&mut records, kind::SAMPLE, misc::USER, |out| {
            sample.append_head(&attr, out);
            out.put_u64(SNAPSHOT_BYTES as u64).put(&[1; SNAPSHOT_BYTES]).put_u64(SNAPSHOT_BYTES as u64);
        });
    }
    let name = Sideband::Comm { pid: Pid(5), tid: Tid(5), name: b"kept", is_exec: false };
    name.append(misc::USER, &attr, sample.origin, &mut records);
    records
}

fn recipe(settings: RecordSettings) -> FileRecipe {
    let backlog_limits = BacklogLimits::default();
    FileRecipe {
        settings,
        machine: Machine::running(),
        unwinds: true,
        runtimes: None,
        waits: None,
        heap: None,
        has_rounds: true,
        backlog_limits,
    }
}

fn read(path: &Path) -> Analysis {
    let analysis = Analysis::new(Reader::open(path).unwrap(), Options::default());
    analysis.read_to_end().unwrap();
    analysis
}

/// Room for 3 samples with their snapshots, and then for 5 without.
fn small_limits() -> BacklogLimits {
    let whole = samples(1).len() - samples(0).len();
    let trimmed = whole - SNAPSHOT_BYTES - size_of::<u64>();
    BacklogLimits { with_snapshots: 3 * whole - 1, with_samples: 3 * whole + 5 * trimmed - 1 }
}

#[test]
fn a_backlog_costs_first_snapshots_and_then_samples_but_no_other_record() {
    let (mut handover, analysis) = Handover::new(&metadata(), None, small_limits());
    handover.write_round(&mut samples(2)).unwrap();
    handover.write_round(&mut Vec::new()).unwrap();
    assert_eq!(analysis.next_batch().unwrap().unwrap().items.len(), 2);
    // What has been read no longer counts.
    handover.write_round(&mut samples(20)).unwrap();
    assert_eq!(handover.close().count(Loss::SnapshotDropped), 5);

    let mut snapshots = Vec::new();
    while let Some(batch) = analysis.next_batch().unwrap() {
        snapshots.extend(batch.observations().map(|seen| seen.sample.user_stack.len()));
    }
    assert_eq!(snapshots, [SNAPSHOT_BYTES, SNAPSHOT_BYTES, SNAPSHOT_BYTES, 0, 0, 0, 0, 0]);
    assert_eq!(analysis.ledger().count(Loss::Backlog), 12);
    assert_eq!(analysis.tally().records[&kind::COMM], 2);
}

#[test]
fn the_recorder_and_a_reader_agree_on_what_the_backlog_lost() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("perf.data");
    let recipe = FileRecipe { backlog_limits: small_limits(), ..recipe(RecordSettings::new(path.clone(), None)) };
    let (mut output, destination) = OutputFile::create(&path).unwrap();
    let mut file = OpenFile::create(destination, &metadata(), &recipe).unwrap();
    file.write_round(&mut samples(20)).unwrap();
    let written = file.close(Ledger::default()).finish(&recipe.settings).unwrap().written;
    output.publish().unwrap();

    assert_eq!((written.samples, written.ledger.lost(), written.ledger.count(Loss::SnapshotDropped)), (8, 12, 5));
    let analysis = read(&path);
    assert_eq!(analysis.tally().samples, [8]);
    assert_eq!(analysis.ledger(), written.ledger);
}

/// Takes a header at once, and all else only when it is let go.
struct SlowPipe {
    has_header: bool,
    let_go: Receiver<()>,
}

impl Write for SlowPipe {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.has_header {
            _ = self.let_go.recv();
        }
        self.has_header = true;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn files_are_finished_in_turn_beside_the_next_and_get_their_times_only_when_they_are_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("perf.data");
    let rotation = Rotation { on_signal: true, ..Rotation::default() };
    let recipe = recipe(RecordSettings { rotation, ..RecordSettings::new(path.clone(), None) });
    let mut series = FileSeries::new(OutputFile::create(&path).unwrap().0, recipe.settings.clone());
    series.publish_first().unwrap();
    let (hold, let_go) = channel();
    let slow = Destination::Pipe(Box::new(SlowPipe { has_header: false, let_go }));
    let mut first = OpenFile::create(slow, &metadata(), &recipe).unwrap();
    first.write_round(&mut samples(3)).unwrap();

    let (output, destination) = OutputFile::create(&path).unwrap();
    let mut second = OpenFile::create(destination, &metadata(), &recipe).unwrap();
    series.finish_in_background(first.close(Ledger::default()), output).unwrap();
    second.write_round(&mut samples(4)).unwrap();
    let (output, destination) = OutputFile::create(&path).unwrap();
    let mut third = OpenFile::create(destination, &metadata(), &recipe).unwrap();
    series.finish_in_background(second.close(Ledger::default()), output).unwrap();
    third.write_round(&mut samples(5)).unwrap();
    assert!(series.poll().unwrap().is_none());
    assert_eq!(series.unfinished(), 2);
    let names = list_folder(folder.path());
    assert!(names.len() == 3 && names.iter().all(|name| name == "perf.data" || name.ends_with(".new")), "{names:?}");

    drop(hold);
    let first = series.wait().unwrap().unwrap();
    let second = series.wait().unwrap().unwrap();
    assert_eq!(series.unfinished(), 0);
    let third = series.finish_last(third.close(Ledger::default())).unwrap();
    assert_eq!(first.finished.written.samples, 3);
    assert_eq!(read(&second.path).tally().samples, [4]);
    assert_eq!(read(&third.path).tally().samples, [5]);
    assert!(first.path < second.path && second.path < third.path && first.path.exists() && !path.exists());
    assert_eq!(list_folder(folder.path()).len(), 3);
}

#[test]
fn later_files_survive_a_failure_to_finish_an_earlier_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("perf.data");
    let rotation = Rotation { on_signal: true, ..Rotation::default() };
    let recipe = recipe(RecordSettings { rotation, ..RecordSettings::new(path.clone(), None) });
    let (output, destination) = OutputFile::create(&path).unwrap();
    let first = OpenFile::create(destination, &metadata(), &recipe).unwrap();
    let mut series = FileSeries::new(output, recipe.settings.clone());
    series.publish_first().unwrap();
    std::fs::remove_file(&path).unwrap();

    let mut file = first;
    let mut drafts = Vec::new();
    for _ in 0..2 {
        let (output, destination) = OutputFile::create(&path).unwrap();
        drafts.push(output.draft().unwrap());
        let next = file.create_next(destination, &metadata(), &recipe).unwrap();
        series.finish_in_background(file.close(Ledger::default()), output).unwrap();
        file = next;
    }
    let error = series.wait().err().unwrap().to_string();
    drop(series);
    for draft in drafts {
        assert!(draft.exists() && error.contains(&*draft.to_string_lossy()), "{error}");
    }
}
