//! Attributes and single records come back, whichever fields their event has.

use oxperf_base::{Address, Cpu, FileOffset, Nanos, Pid, Tid};
use oxperf_format::attr::{Attr, AttrFlags, FULL_ATTR_SIZE, ReadFormat, SampleType};
use oxperf_format::bytes::{Cursor, Put};
use oxperf_format::metadata::{Event, EventIndex, Metadata};
use oxperf_format::record::{self, Record, kind, misc};
use oxperf_format::sample::{Origin, ReadValue, Reading, Sample};
use oxperf_format::sideband::{FileIdentity, Lineage, MAP_PRIVATE, Mmap, PROT_EXEC, PROT_READ, Sideband};
use oxperf_format::stat::{Aggregation, Count, StatRecord};
use proptest::collection::vec;
use proptest::prelude::*;

prop_compose! {
    fn origin()(pid: u32, tid: u32, time: u64, id in 2..u64::MAX, cpu: u32) -> Origin {
        Origin { pid: Pid(pid), tid: Tid(tid), time: Nanos(time), id, cpu: Cpu(cpu) }
    }
}

/// An event with some of the fields that come up to the period.
fn attr() -> impl Strategy<Value = Attr> {
    use SampleType as Field;
    let head = Field::IDENTIFIER
        | Field::IP
        | Field::TID
        | Field::TIME
        | Field::ADDR
        | Field::ID
        | Field::STREAM_ID
        | Field::CPU
        | Field::PERIOD;
    any::<u64>().prop_map(move |bits| Attr {
        sample_type: head & SampleType::from_bits_retain(bits),
        flags: AttrFlags::SAMPLE_ID_ALL,
        sample_period: 7,
        ..Attr::default()
    })
}

/// What is left of an origin in a record of this event.
fn as_stored(origin: Origin, attr: &Attr) -> Origin {
    let of = |fields| if attr.samples(fields) { origin } else { Origin::default() };
    Origin {
        pid: of(SampleType::TID).pid,
        tid: of(SampleType::TID).tid,
        time: of(SampleType::TIME).time,
        id: of(SampleType::ID | SampleType::IDENTIFIER).id,
        cpu: of(SampleType::CPU).cpu,
    }
}

fn head_of_sample(attr: &Attr, origin: Origin) -> Vec<u8> {
    let mut sample = Sample::default();
    sample.origin = origin;
    sample.ip = Address(0x1000);
    sample.addr = Address(0x2000);
    sample.period = 3;
    let mut body = Vec::new();
    sample.append_head(attr, &mut body);
    body
}

/// One of each kind, made of the same few values.
fn sidebands<'a>(words: [u64; 5], flags: [bool; 2], text: &'a [u8]) -> Vec<Sideband<'a>> {
    let [a, b, c, d, e] = words;
    let [is_set, is_also_set] = flags;
    let pid = Pid(a as u32);
    let tid = Tid(b as u32);
    let lineage = Lineage { pid, parent_pid: Pid(c as u32), tid, parent_tid: Tid(d as u32) };
    let old = Mmap {
        pid,
        tid,
        start: Address(c),
        length: d,
        offset: FileOffset(e),
        identity: FileIdentity::None,
        protection: if is_set { PROT_READ | PROT_EXEC } else { PROT_READ },
        flags: MAP_PRIVATE,
        path: text,
    };
    let inode = FileIdentity::Inode { major: c as u32, minor: d as u32, inode: a, generation: b };
    vec![
        Sideband::Mmap(old),
        Sideband::Mmap(Mmap { identity: inode, protection: e as u32, flags: a as u32, ..old }),
        Sideband::Mmap(Mmap { identity: FileIdentity::BuildId(&text[..text.len().min(20)]), ..old }),
        Sideband::Comm { pid, tid, name: text, is_exec: is_set },
        Sideband::Fork(lineage),
        Sideband::Exit(lineage),
        Sideband::Lost { id: a, count: b },
        Sideband::LostSamples { count: a, filtered: is_set },
        Sideband::Switch { is_out: is_set, preempted: is_also_set, other: None },
        Sideband::Switch { is_out: is_set, preempted: is_also_set, other: Some((pid, tid)) },
        Sideband::LanguageFrame { number: b as u32, description: text },
        Sideband::Heap { contents: text },
        Sideband::Ksymbol { address: Address(a), length: b as u32, removed: is_set, name: text },
        Sideband::Cgroup { id: a, path: text },
    ]
}

fn stat_record() -> impl Strategy<Value = StatRecord> {
    use Aggregation::{Core, Cpu, Die, Global, Node, Socket, Thread};
    let aggregation = prop::sample::select(vec![Cpu, Global, Socket, Die, Core, Thread, Node]);
    let count = any::<[u64; 3]>().prop_map(|[value, enabled, running]| Count { value, enabled, running });
    prop_oneof![
        vec((any::<u32>(), "[a-z]{0,15}"), 0..5).prop_map(StatRecord::Threads),
        vec(0..65535u32, 0..9).prop_map(StatRecord::Cpus),
        (aggregation, any::<(u64, bool)>()).prop_map(|(aggregation, (interval_ms, scales))| StatRecord::Config {
            aggregation,
            interval_ms,
            scales
        }),
        (any::<(u64, u32, u32)>(), count).prop_map(|((id, cpu, thread), count)| StatRecord::Count {
            id,
            cpu,
            thread,
            count
        }),
        any::<(bool, u64)>().prop_map(|(is_final, elapsed_ns)| StatRecord::Round { is_final, elapsed_ns }),
        (any::<u64>(), "[a-zA-Z]{0,17}").prop_map(|(id, unit)| StatRecord::Unit { id, unit }),
        (any::<u64>(), 0.0..1e9).prop_map(|(id, scale)| StatRecord::Scale { id, scale }),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn attributes(mut bytes in vec(any::<u8>(), FULL_ATTR_SIZE)) {
        const RESERVED: std::ops::Range<usize> = 110..112;
        bytes[4..8].copy_from_slice(&(FULL_ATTR_SIZE as u32).to_ne_bytes());
        bytes[RESERVED].fill(0);
        prop_assert_eq!(Attr::parse(Cursor::new(&bytes)).unwrap().to_bytes(FULL_ATTR_SIZE), bytes);
    }

    #[test]
    fn heads_of_samples(attr in attr(), origin in origin()) {
        let body = head_of_sample(&attr, origin);
        let sample = Sample::parse(&attr, &body).unwrap();
        prop_assert_eq!(sample.origin, as_stored(origin, &attr));
        prop_assert_eq!(sample.ip, Address(if attr.samples(SampleType::IP) { 0x1000 } else { 0 }));
        prop_assert_eq!(sample.addr, Address(if attr.samples(SampleType::ADDR) { 0x2000 } else { 0 }));
        prop_assert_eq!(sample.period, if attr.samples(SampleType::PERIOD) { 3 } else { 7 });
        for length in 0..body.len() {
            prop_assert!(Sample::parse(&attr, &body[..length]).is_none());
        }
    }

    #[test]
    fn records_find_their_event(attr in attr(), origin in origin()) {
        let mut metadata = Metadata::default();
        for id in [1, origin.id] {
            metadata.add_event(Event { name: String::new(), attr, ids: vec![id] });
        }
        let mut bytes = Vec::new();
        record::append(&mut bytes, kind::SAMPLE, 0, |out| out.extend(head_of_sample(&attr, origin)));
        Sideband::Lost { id: 0, count: 1 }.append(0, &attr, origin, &mut bytes);
        let expected = EventIndex(attr.samples(SampleType::ID | SampleType::IDENTIFIER).into());
        prop_assert_eq!(Record::split(&bytes).count(), 2);
        for record in Record::split(&bytes) {
            let (event, read) = metadata.identify(record).unwrap();
            prop_assert_eq!((event, read.time), (expected, as_stored(origin, &attr).time));
        }
    }

    #[test]
    fn trimming_and_unwinding_keep_the_other_fields(
        mut attr in attr(),
        origin in origin(),
        chain in vec(any::<u64>(), 0..5),
        snapshot in vec(any::<u8>(), 64),
        valid in 0..=64usize,
        most in 0..80usize,
    ) {
        let snapshot_fields = SampleType::REGS_USER | SampleType::STACK_USER;
        attr.sample_type |= SampleType::CALLCHAIN | SampleType::RAW | SampleType::WEIGHT | snapshot_fields;
        attr.sample_regs_user = 0b101;
        let mut body = head_of_sample(&attr, origin);
        body.put_words(&[1, 0xc0de]).put_blob(b"data").put_words(&[2, 10, 12]);
        body.put_u64(64).put(&snapshot).put_u64(valid as u64).put_u64(99);
        let sample = Sample::parse(&attr, &body).unwrap();

        let mut out = Vec::new();
        sample.append_trimmed(&body, most, &mut out);
        let trimmed = Sample::parse(&attr, &out).unwrap();
        prop_assert_eq!(trimmed.user_stack, &snapshot[..valid.min(most) / 8 * 8]);
        prop_assert_eq!([0, 1, 2].map(|number| trimmed.user_registers.get(number)), [Some(10), None, Some(12)]);
        prop_assert_eq!((trimmed.origin, trimmed.raw, trimmed.weight), (sample.origin, &b"data"[..], 99));

        let mut out = Vec::new();
        sample.append_unwound(&body, &chain, &mut out);
        attr.sample_type -= snapshot_fields;
        let unwound = Sample::parse(&attr, &out).unwrap();
        prop_assert_eq!(unwound.callchain.iter().collect::<Vec<_>>(), chain);
        prop_assert_eq!((unwound.origin, unwound.raw, unwound.weight), (sample.origin, &b"data"[..], 99));
    }

    #[test]
    fn readings(bits in 0..32u64, mut members in vec(any::<[u64; 3]>(), 1..4)) {
        let format = ReadFormat::from_bits_retain(bits);
        let if_asked = |field, word| format.contains(field).then_some(word);
        let times = [if_asked(ReadFormat::TOTAL_TIME_ENABLED, 20), if_asked(ReadFormat::TOTAL_TIME_RUNNING, 10)];
        let is_group = format.contains(ReadFormat::GROUP);
        let mut words = Vec::new();
        if is_group {
            words.push(members.len() as u64);
            words.extend(times.iter().flatten());
        } else {
            members.truncate(1);
        }
        let mut expected = Vec::new();
        for [value, id, lost] in members {
            words.push(value);
            if !is_group {
                words.extend(times.iter().flatten());
            }
            let id = if_asked(ReadFormat::ID, id);
            let lost = if_asked(ReadFormat::LOST, lost);
            words.extend(id.into_iter().chain(lost));
            expected.push(ReadValue { value, id: id.unwrap_or(0), lost: lost.unwrap_or(0) });
        }
        let mut bytes = Vec::new();
        let mut input = Cursor::new(bytes.put_words(&words));
        let reading = Reading::parse(format, &mut input).unwrap();
        prop_assert!(input.rest().is_empty());
        prop_assert_eq!([reading.enabled, reading.running], times.map(|time| time.unwrap_or(0)));
        prop_assert_eq!(reading.values().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn sideband_records(
        attr in attr(),
        origin in origin(),
        words: [u64; 5],
        flags: [bool; 2],
        text in vec(1..=255u8, 0..40),
    ) {
        for sideband in sidebands(words, flags, &text) {
            let mut bytes = Vec::new();
            sideband.append(misc::USER, &attr, origin, &mut bytes);
            let record = Record::first(&bytes).unwrap();
            prop_assert_eq!((record.bytes.len(), record.mode()), (bytes.len(), misc::USER));
            prop_assert_eq!(Sideband::parse(record), Some(sideband));
            prop_assert_eq!(Origin::from_trailer(&attr, record.body()), Some(as_stored(origin, &attr)));
        }
    }

    #[test]
    fn stat_records(written in stat_record()) {
        let mut bytes = Vec::new();
        written.append(&mut bytes);
        prop_assert_eq!(StatRecord::parse(Record::first(&bytes).unwrap()), Some(written));
    }
}
