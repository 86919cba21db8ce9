//! The messages of the heap's library, which a process may overwrite, from the recorder to the views.
#![no_main]

use oxperf_base::{Nanos, Pid, Tid};
use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type, software};
use oxperf_format::bytes::Put;
use oxperf_format::heap::{MessageEvent, SamplingInterval};
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::read::Reader;
use oxperf_format::record::{self, kind, misc};
use oxperf_format::sample::{Origin, Sample};
use oxperf_format::sideband::{Lineage, Sideband};
use oxperf_fuzz::{analyse, reader_of, show};
use oxperf_rewrite::heap::HeapSettings;
use oxperf_rewrite::{Rewrite, copy};

/// Few numbers, so that messages meet, but of every size and close to the largest.
fn number(value: u8, shift: u8) -> u64 {
    (i64::from(value.cast_signed()) << (shift % 64)).cast_unsigned()
}

/// As the library writes it, with its registers and an empty stack.
fn append_message(event: &MessageEvent, origin: Origin, message_kind: u8, words: [u64; 2], out: &mut Vec<u8>) {
    const ABI_OF_64_BITS: u64 = 2;
    let mut sample = Sample::default();
    sample.origin = Origin { id: event.id, ..origin };
    let registers = vec![words[0] | 0x1000; event.attr.sample_regs_user.count_ones() as usize];
    record::append(out, kind::SAMPLE, misc::USER, |out| {
        sample.append_head(&event.attr, out);
        out.put_u32(20).put_u32(message_kind.into()).put_words(&words);
        out.put_u64(ABI_OF_64_BITS).put_words(&registers).put_u64(0);
    });
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((interval, steps)) = data.split_first() else { return };
    let sample_type = SampleType::IDENTIFIER | SampleType::TID | SampleType::TIME;
    let attr = Attr { sample_type, flags: AttrFlags::SAMPLE_ID_ALL, ..Attr::new(pmu_type::SOFTWARE, software::DUMMY) };
    let mut metadata = Metadata::default();
    metadata.add_event(Event { name: "dummy".to_owned(), attr, ids: vec![1] });
    let messages = MessageEvent::add_to(&mut metadata);
    let mut records = Vec::new();
    for (count, &[what, who, ref numbers @ ..]) in (1..).zip(steps.as_chunks::<8>().0) {
        let [address, length, lateness] = [0, 2, 4].map(|at| number(numbers[at], numbers[at + 1]));
        let first = if who & 4 == 0 { 100 } else { u32::MAX - 1 };
        let (pid, tid) = (Pid(first.wrapping_add((who & 2).into())), Tid(first.wrapping_add((who & 3).into())));
        let origin = Origin { pid, tid, time: Nanos(count * 100_000), id: 1, ..Origin::default() };
        let lineage = Lineage { pid, tid, parent_pid: Pid(100), parent_tid: Tid(100) };
        let sideband = match what % 20 {
            16 => Sideband::Fork(lineage),
            17 => Sideband::Exit(lineage),
            18 | 19 => Sideband::Comm { pid, tid, name: b"app", is_exec: true },
            kind => {
                let origin = Origin { time: Nanos(origin.time.0.wrapping_add(lateness)), ..origin };
                append_message(&messages, origin, kind, [address, length], &mut records);
                continue;
            }
        };
        sideband.append(misc::USER, &attr, origin, &mut records);
    }
    let settings = HeapSettings {
        interval: SamplingInterval(1 << (interval % 24)),
        page_size: 4096,
        library: String::new(),
        unseen_command: None,
        end: Default::default(),
    };
    let rewrite = Rewrite { heap: Some(settings), ..Rewrite::default() };
    let folder = tempfile::tempdir().unwrap();
    let (source, path) = (folder.path().join("input"), folder.path().join("output"));
    let original = analyse(reader_of(&metadata, &records).unwrap());
    copy(&original, &source, &rewrite, &path, None).unwrap().publish().unwrap();
    show(&analyse(Reader::open(&path).unwrap()));
});
