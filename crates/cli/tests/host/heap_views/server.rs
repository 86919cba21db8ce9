//! A built recording of the heap of a server that runs for ten seconds.
//!
//! `load` keeps 4 MiB from the start. Every 100 ms `serve` frees the 1 MiB of its last request and takes that of the
//! next, and `remember` leaks a little. At 3 s, `compact` holds 16 MiB for one millisecond.

use crate::support::Lab;
use oxperf_base::{Address, FileOffset, Nanos, Pid, Tid};
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use oxperf_format::bytes::Put;
use oxperf_format::features::feature;
use oxperf_format::heap::HeapEvent::{self, AllocatedBytes, Allocations, LeakedBytes, PeakBytes};
use oxperf_format::heap::{Ending, HeapClosing, HeapNote, Release};
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::record::{self, kind, misc};
use oxperf_format::sample::{Origin, context};
use oxperf_format::sideband::{FileIdentity, MAP_PRIVATE, Mmap, PROT_EXEC, Sideband};
use oxperf_format::write::{Destination, Writer};

const PID: u32 = 7;
/// The program is JIT code, whose names a recording can hold itself.
const JIT_MAP: &str = "1000 100 main\n1100 100 load\n1200 100 serve\n1300 100 remember\n1400 100 compact\n";
const MAIN: u64 = 0x1010;
const LOAD: u64 = 0x1110;
const SERVE: u64 = 0x1210;
const REMEMBER: u64 = 0x1310;
const COMPACT: u64 = 0x1410;

const MIB: u64 = 1 << 20;
/// The size of every block.
const BLOCK: u64 = 1024;
const MILLISECOND: u64 = 1_000_000;
const START: u64 = 1000 * MILLISECOND;
const REQUESTS: u64 = 100;

struct Records {
    attr: Attr,
    bytes: Vec<u8>,
}

impl Records {
    fn sideband(&mut self, time: u64, sideband: Sideband) {
        let origin = Origin { pid: Pid(PID), tid: Tid(PID), time: Nanos(time), id: 1, ..Origin::default() };
        sideband.append(misc::USER, &self.attr, origin, &mut self.bytes);
    }

    fn sample(&mut self, event: HeapEvent, time: u64, function: u64, period: u64) {
        if period == 0 {
            return;
        }
        record::append(&mut self.bytes, kind::SAMPLE, misc::USER, |out| {
            out.put_words(&[event as u64 + 1, function]).put_u32(PID).put_u32(PID);
            out.put_words(&[time, period, 3, context::USER, function, MAIN, BLOCK]);
        });
    }

    fn allocate(&mut self, time: u64, function: u64, bytes: u64) -> Release {
        self.sample(AllocatedBytes, time, function, bytes);
        self.sample(Allocations, time, function, bytes / BLOCK);
        Release { lot: Nanos(time), bytes }
    }

    fn end_slice(&mut self, time: u64, freed: Option<Release>) {
        let note = HeapNote::Released { releases: freed.into_iter().collect(), ends_slice: true };
        self.sideband(time, Sideband::Heap { contents: &note.to_bytes() });
    }

    fn start(&mut self) {
        let (pid, tid) = (Pid(PID), Tid(PID));
        self.sideband(1, Sideband::Comm { pid, tid, name: b"server", is_exec: true });
        let code = Mmap {
            pid,
            tid,
            start: Address(0x1000),
            length: 0x1000,
            offset: FileOffset(0),
            identity: FileIdentity::None,
            protection: PROT_EXEC,
            flags: MAP_PRIVATE,
            path: b"//anon",
        };
        self.sideband(2, Sideband::Mmap(code));
    }

    fn run(&mut self, leak: u64) {
        let loaded = self.allocate(START, LOAD, 4 * MIB);
        self.end_slice(START + 1, None);
        let mut request = None;
        for turn in 0..REQUESTS {
            let time = START + (100 * turn + 50) * MILLISECOND;
            let earlier = request.replace(self.allocate(time, SERVE, MIB));
            self.allocate(time + 1, REMEMBER, leak);
            self.end_slice(time + 2, earlier);
            if turn == 29 {
                let copy = self.allocate(START + 3000 * MILLISECOND, COMPACT, 16 * MIB);
                self.end_slice(copy.lot.0 + 1, None);
                self.end_slice(copy.lot.0 + MILLISECOND, Some(copy));
            }
        }
        let end = START + 100 * REQUESTS * MILLISECOND - 1;
        self.end_slice(end - 2, request);
        self.end_slice(end - 1, Some(loaded));
        for (function, bytes) in [(LOAD, 4 * MIB), (SERVE, MIB), (REMEMBER, 30 * leak), (COMPACT, 16 * MIB)] {
            self.sample(PeakBytes, end, function, bytes);
        }
        self.sample(LeakedBytes, end, REMEMBER, REQUESTS * leak);
        self.sideband(end, Sideband::Heap { contents: &HeapNote::Closed(Ending::Exited).to_bytes() });
    }
}

/// Writes it as if it had been sampled every `interval` bytes, with a `leak` of so many in each request.
pub fn write(lab: &Lab, name: &str, interval: u64, leak: u64) {
    let mut attr = Attr { sample_period: interval, ..Attr::new(pmu_type::SOFTWARE, software::BPF_OUTPUT) };
    attr.sample_type = SampleType::IDENTIFIER | SampleType::IP | SampleType::TID | SampleType::TIME;
    attr.sample_type |= SampleType::PERIOD | SampleType::CALLCHAIN | SampleType::WEIGHT;
    attr.set(AttrFlags::SAMPLE_ID_ALL, true);
    let mut metadata = Metadata::default();
    for event in HeapEvent::ALL {
        metadata.add_event(Event { name: event.name().to_owned(), attr, ids: vec![event as u64 + 1] });
    }
    metadata.features.set_pairs(feature::JIT_FILES, &vec![(format!("{PID}.map").into(), JIT_MAP.into())]).unwrap();
    metadata.features.set_heap_closing(HeapClosing::default()).unwrap();
    let mut records = Records { attr, bytes: Vec::new() };
    records.start();
    records.run(leak);
    let file = std::fs::File::create(lab.path(name)).unwrap();
    let mut writer = Writer::create(Destination::File(file), &metadata, None).unwrap();
    writer.write(&records.bytes).unwrap();
    writer.finish().unwrap();
}
