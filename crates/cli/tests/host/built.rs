//! Recordings of what no machine at hand can do, built record by record.

use oxperf_format::attr::{Attr, AttrFlags, SampleType, pmu_type};
use oxperf_format::bytes::Put;
use oxperf_format::features::feature;
use oxperf_format::metadata::{Event, Metadata};
use oxperf_format::record::{self, kind, misc};
use oxperf_format::sample::context;
use oxperf_format::tracepoint::tracing_data;
use oxperf_format::write::{Destination, Writer};

use crate::support::{Lab, line, number, numbers};
use crate::{lab, lab_with};

const FIELDS: SampleType = SampleType::IDENTIFIER
    .union(SampleType::IP)
    .union(SampleType::TID)
    .union(SampleType::TIME)
    .union(SampleType::PERIOD);

fn events(events: &[(&str, Attr)]) -> Metadata {
    let mut metadata = Metadata::default();
    for (id, (name, attr)) in (1..).zip(events) {
        metadata.add_event(Event { name: (*name).to_owned(), attr: *attr, ids: vec![id] });
    }
    metadata
}

fn sample(out: &mut Vec<u8>, id: u64, time: u64, rest: &[u8]) {
    record::append(out, kind::SAMPLE, misc::USER, |out| {
        _ = out.put_words(&[id, 0x1000, 7 << 32 | 7, time, 1]).put(rest)
    });
}

fn write(lab: &Lab, name: &str, metadata: &Metadata, records: &[u8]) {
    let mut writer =
        Writer::create(Destination::File(std::fs::File::create(lab.path(name)).unwrap()), metadata, None).unwrap();
    writer.write(records).unwrap();
    writer.finish().unwrap();
}

#[test]
fn exits_are_summed_by_reason() {
    let tracepoint = |id| Attr { sample_type: FIELDS | SampleType::RAW, ..Attr::new(pmu_type::TRACEPOINT, id) };
    let mut metadata = events(&[("kvm:kvm_exit", tracepoint(1)), ("kvm:kvm_entry", tracepoint(2))]);
    let format = |name, id, field, print| {
        format!(
            "name: {name}\nID: {id}\nformat:\n\tfield:unsigned int {field};\toffset:8;\tsize:4;\tsigned:0;\n\nprint fmt: {print}\n"
        )
    };
    let exit = format(
        "kvm_exit",
        1,
        "exit_reason",
        r#""vcpu 0 reason %s rip 0x0", __print_symbolic(REC->exit_reason, { 12, "HLT" }, { 32, "MSR_WRITE" })"#,
    );
    let formats = [exit, format("kvm_entry", 2, "vcpu_id", r#""vcpu %u", REC->vcpu_id"#)]
        .map(|text| ("kvm".to_owned(), text.into_bytes()));
    metadata.features.sections.insert(feature::TRACING_DATA, tracing_data::encode(formats.into(), b"", b"", 4096));
    let mut records = Vec::new();
    for (turn, (reason, length)) in (1..).zip([(12, 9000), (32, 1000), (32, 3000), (32, 2000)]) {
        sample(&mut records, 1, turn * 100_000, Vec::new().put_u32(12).put_u64(1).put_u32(reason));
        sample(&mut records, 2, turn * 100_000 + length, Vec::new().put_u32(12).put_u64(2).put_u32(0));
    }
    let lab = lab();
    write(&lab, "perf.data.guest", &metadata, &records);
    let table = lab.out("oxperf kvm stat report").replace("us", " ");
    assert_eq!(numbers(line(&table, "MSR_WRITE"))[..6], [3.0, 75.0, 40.0, 1.0, 3.0, 2.0]);
    assert_eq!(numbers(line(&table, "HLT"))[..3], [1.0, 25.0, 60.0]);
    assert_eq!(number(&lab.out("oxperf report -i perf.data.guest -s exit_reason"), " 32"), 75.0);
    lab.refuse("oxperf sched latency -i perf.data.guest", "sched record");
}

#[test]
fn deferred_frames_join_their_samples_and_unknown_records_are_skipped() {
    let flags = AttrFlags::DEFER_CALLCHAIN | AttrFlags::SAMPLE_ID_ALL;
    let metadata = events(&[(
        "cycles",
        Attr { sample_type: FIELDS | SampleType::CALLCHAIN, flags, ..Attr::new(pmu_type::HARDWARE, 0) },
    )]);
    let mut records = Vec::new();
    for time in [10, 20] {
        sample(&mut records, 1, time, Vec::new().put_words(&[4, context::KERNEL, 0xaaa, context::USER_DEFERRED, 99]));
    }
    record::append(&mut records, 150, 0, |out| _ = out.put_u64(0));
    record::append(&mut records, kind::CALLCHAIN_DEFERRED, 0, |out| {
        _ = out.put_words(&[99, 2, 0xbbb, 0xccc, 7 << 32 | 7, 30, 1])
    });
    let lab = lab();
    write(&lab, "perf.data", &metadata, &records);
    let ran = lab.succeed("oxperf script -F ip");
    assert_eq!(ran.out.split_whitespace().collect::<Vec<_>>(), ["aaa", "bbb", "ccc", "aaa", "bbb", "ccc"]);
    assert!(ran.err.contains("unknown type 150"));
}

#[test]
fn both_halves_of_a_hybrid_event_are_kept() {
    let half = |pmu: u64| Attr { sample_type: FIELDS, ..Attr::new(pmu_type::HARDWARE, pmu << 32) };
    let mut records = Vec::new();
    for id in [1, 2, 2] {
        sample(&mut records, id, 1, &[]);
    }
    let lab = lab();
    write(&lab, "perf.data", &events(&[("cpu_core/cycles/", half(4)), ("cpu_atom/cycles/", half(8))]), &records);
    assert_eq!(crate::support::weight(&lab.out("oxperf export"), ""), 3.0);
    assert_eq!(number(&lab.out("oxperf report --hybrid-merge"), "Event count"), 3.0);
}

#[test]
fn the_other_byte_order_is_read() {
    let words = |words: &[u64]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<u8>>();
    let header = words(&[u64::from_le_bytes(*b"PERFILE2"), 104, 80, 104, 80, 184, 40, 0, 0, 0, 0, 0, 0]);
    let attr = words(&[1 << 32 | 64, 0, 1000, FIELDS.difference(SampleType::IDENTIFIER).bits(), 0, 0, 0, 0, 0, 0]);
    let sample = words(&[9 << 32 | 2 << 16 | 40, 0xabc, 5 << 32 | 6, 1_500_000_000, 77]);
    let lab = lab();
    lab.write("perf.data", [header, attr, sample].concat());
    assert_eq!(
        crate::support::squeezed(&lab.out("oxperf script -F pid,tid,time,period,event,ip")),
        ["5/6 1.500000: 77 cpu-clock: abc"]
    );
}

#[test]
fn a_directory_of_threads_is_one_recording() {
    let Some(lab) = lab_with("perf") else { return };
    lab.succeed("perf record -o perf.data --threads -e cpu-clock --no-bpf-event workload threads 2 150");
    let times = lab.out("oxperf script -F time --ns | tr -d ' '");
    assert!(!times.is_empty());
    assert_eq!(times, lab.out("perf script -F time --ns | tr -d ' ' | sort -n"));
}
