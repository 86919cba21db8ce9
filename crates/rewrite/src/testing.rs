//! Recordings that tests build record by record, as the recorder hands them over.

use crate::waits::{Helper, Look, Note, NoteWriter};
use crate::{OutputFile, RecordingWriter, Rewrite, copy};
use oxperf_analysis::{Analysis, Options};
use oxperf_base::{Address, Ledger, Nanos, Pid, Tid};
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use oxperf_format::bytes::Put;
use oxperf_format::features::feature;
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::read::Reader;
use oxperf_format::record::{self, kind, misc};
use oxperf_format::sample::{Origin, Sample};
use oxperf_format::sideband::{Lineage, Sideband};
use oxperf_format::tracepoint::tracing_data;
use std::path::Path;

pub const CLOCK_ID: u64 = 1;
pub const SWITCH_ID: u64 = 2;
pub const SPARSE_ID: u64 = 3;
const WAKING_ID: u64 = 4;
const GLOBAL_IDS_ID: u64 = 5;
/// Times here are microseconds.
pub const CLOCK_PERIOD: u64 = 1000;

const WAKING_FORMAT: &str = "name: sched_waking\nID: 9\nformat:\n\
    \tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n\
    \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\
    \tfield:pid_t pid;\toffset:8;\tsize:4;\tsigned:1;\n\nprint fmt: \"pid=%d\", REC->pid\n";

pub fn microseconds(time: u64) -> Nanos {
    Nanos(1000 * time)
}

pub fn origin(tid: u32, time: u64, id: u64) -> Origin {
    Origin { pid: Pid(tid), tid: Tid(tid), time: microseconds(time), id, ..Origin::default() }
}

/// The records of a run that samples a clock, switches and wakings.
pub struct Records {
    metadata: Metadata,
    notes: NoteWriter,
    bytes: Vec<u8>,
}

impl Records {
    pub fn new() -> Self {
        Self::in_namespace(false)
    }

    pub fn in_namespace(is_in_one: bool) -> Self {
        let mut metadata = Metadata::default();
        let events = [
            ("cpu-clock", pmu_type::SOFTWARE, software::CPU_CLOCK),
            (Helper::Switches.name(), pmu_type::SOFTWARE, software::CONTEXT_SWITCHES),
            (Helper::SparseSwitches.name(), pmu_type::SOFTWARE, software::CONTEXT_SWITCHES),
            (Helper::Wakings.name(), pmu_type::TRACEPOINT, 9),
            (Helper::GlobalIds.name(), pmu_type::TRACEPOINT, 9),
        ];
        for (id, (name, pmu, config)) in (1..).zip(events).filter(|(id, _)| is_in_one || *id != GLOBAL_IDS_ID) {
            let fields = SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::PERIOD;
            let raw = if pmu == pmu_type::TRACEPOINT { SampleType::RAW } else { SampleType::empty() };
            let attr = Attr {
                sample_type: SampleType::IDENTIFIER | SampleType::CALLCHAIN | fields | raw,
                sample_period: microseconds(CLOCK_PERIOD).0,
                flags: AttrFlags::SAMPLE_ID_ALL,
                ..Attr::new(pmu, config)
            };
            metadata.add_event(Event { name: name.to_owned(), attr, ids: vec![id] });
        }
        let formats = tracing_data::encode(vec![("sched".to_owned(), WAKING_FORMAT.into())], &[], &[], 4096);
        metadata.features.sections.insert(feature::TRACING_DATA, formats);
        Self { notes: NoteWriter::add_to(&mut metadata), metadata, bytes: Vec::new() }
    }

    fn add_sample(&mut self, origin: Origin, ip: u64, rest: impl FnOnce(&Attr, &mut Vec<u8>)) -> &mut Self {
        let attr = self.metadata.events()[origin.id as usize - 1].attr;
        let mut sample = Sample::default();
        (sample.origin, sample.ip, sample.period) = (origin, Address(ip), attr.sample_period);
        record::append(&mut self.bytes, kind::SAMPLE, misc::USER, |out| {
            sample.append_head(&attr, out);
            rest(&attr, out);
        });
        self
    }

    /// Its callchain is only its address.
    pub fn sample(&mut self, origin: Origin, ip: u64) -> &mut Self {
        self.add_sample(origin, ip, |attr, out| Sample::append_rest(attr, &[ip], &[], out))
    }

    /// It says that it has more frames than it has.
    pub fn damaged_sample(&mut self, origin: Origin) -> &mut Self {
        self.add_sample(origin, 1, |_, out| _ = out.put_u64(9))
    }

    fn tracepoint(&mut self, origin: Origin, ip: u64, flags: u8, ids: [u32; 2]) -> &mut Self {
        let mut raw = vec![0, 0, flags, 0];
        raw.put_u32(ids[0]).put_u32(ids[1]);
        self.add_sample(origin, ip, |attr, out| Sample::append_rest(attr, &[ip], &raw, out))
    }

    /// `flags` are those of the tracepoint, which tell an interrupt.
    pub fn wakes(&mut self, waker: u32, time: u64, woken: u32, ip: u64, flags: u8) -> &mut Self {
        self.tracepoint(origin(waker, time, WAKING_ID), ip, flags, [0, woken])
    }

    pub fn has_global_id(&mut self, tid: u32, time: u64, global: u32) -> &mut Self {
        self.tracepoint(origin(tid, time, GLOBAL_IDS_ID), 1, 0, [global, 0])
    }

    pub fn add(&mut self, sideband: Sideband, tid: u32, time: u64) -> &mut Self {
        sideband.append(misc::USER, &self.metadata.events()[0].attr, origin(tid, time, CLOCK_ID), &mut self.bytes);
        self
    }

    pub fn blocks(&mut self, tid: u32, time: u64) -> &mut Self {
        self.add(Sideband::Switch { is_out: true, preempted: false, other: None }, tid, time)
    }

    /// With the sample that comes before the switch.
    pub fn blocks_at(&mut self, tid: u32, time: u64, ip: u64) -> &mut Self {
        self.sample(origin(tid, time, SWITCH_ID), ip).blocks(tid, time)
    }

    pub fn is_preempted(&mut self, tid: u32, time: u64) -> &mut Self {
        self.add(Sideband::Switch { is_out: true, preempted: true, other: None }, tid, time)
    }

    pub fn returns(&mut self, tid: u32, time: u64) -> &mut Self {
        self.add(Sideband::Switch { is_out: false, preempted: false, other: None }, tid, time)
    }

    fn lineage(tid: u32) -> Lineage {
        Lineage { pid: Pid(tid), tid: Tid(tid), parent_pid: Pid(1), parent_tid: Tid(1) }
    }

    pub fn is_forked(&mut self, tid: u32, time: u64) -> &mut Self {
        self.add(Sideband::Fork(Self::lineage(tid)), 1, time)
    }

    pub fn exits(&mut self, tid: u32, time: u64) -> &mut Self {
        self.add(Sideband::Exit(Self::lineage(tid)), tid, time)
    }

    pub fn note(&mut self, note: Note, tid: u32, time: u64, look: Option<&Look>) -> &mut Self {
        self.notes.append(note, (Pid(tid), Tid(tid)), microseconds(time), look, &mut self.bytes);
        self
    }

    pub fn store(&self, path: &Path, also_lost: &Ledger) {
        let (mut file, destination) = OutputFile::create(path).unwrap();
        let mut writer = RecordingWriter::create(destination, &self.metadata, "test", None).unwrap();
        writer.write(&self.bytes).unwrap();
        writer.ledger.add(also_lost);
        writer.finish().unwrap();
        file.publish().unwrap();
    }
}

pub fn open(path: &Path) -> Analysis {
    Analysis::new(Reader::open(path).unwrap(), Options::default())
}

pub fn rewrite_in_place(path: &Path, rewrite: &Rewrite) {
    copy(&open(path), path, rewrite, path, None).unwrap().publish().unwrap();
}
